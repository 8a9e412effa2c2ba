"""Lists whose items are not all constants."""

from dataclasses import replace

import numpy as np

from kairo_tool.api import (
    Builder,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Tensor,
    Value,
    common_type,
    scenes,
    select,
)


class MakeList(Op):
    """`[a, b, ...]`: a tensor of scalars, or of such lists."""

    name = None
    qualified_name = scenes.LIST
    signature = (Operand("items", (Scalar, Tensor), real=True, variadic=True),)
    foldable = True

    def infer(self, site: Site, items: tuple[Value, ...]) -> Tensor:
        shapes = {item.type.shape if isinstance(item.type, Tensor) else () for item in items}
        if len(shapes) > 1 or not all(isinstance(n, int) for n in next(iter(shapes))):
            raise Mismatch("the rows of a list must be equally long")
        item = common_type([item.type for item in items])
        return replace(Tensor(item.element, (len(items), *shapes.pop())), strength=item.strength)

    def reference(self, run: Run | None, site: Site, items: tuple[np.ndarray, ...]) -> np.ndarray:
        return np.stack(np.broadcast_arrays(*items), axis=1)

    def expand(self, builder: Builder, site: Site, items: tuple[Node, ...]) -> Node:
        position = builder.index((len(items), *items[0].space), 0)
        numbers = [item.cast(site.result.working_dtype) for item in items]
        result = numbers[0]
        for k, number in enumerate(numbers):
            result = select(position.equal(k), number, result)
        return result
