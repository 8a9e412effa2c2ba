"""The values that an index takes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.shape.measures import first_part
from kairo_tool.api import (
    ARRAYS,
    I32,
    I64,
    Attribute,
    Builder,
    Element,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Sparsity,
    Spread,
    Strength,
    Tensor,
    Type,
    Value,
    aligned,
    broadcast,
    common_space,
    common_type,
    masks,
    reshaped,
    shape_of,
    size,
    whole_size,
)


class Along(Op):
    """The positions along one axis of each array, whose lengths must agree. If `in_time`, they are a
    stream."""

    name = None
    label = "an index"
    qualified_name = "kairo.index.along"
    signature = (
        Operand("arrays", ARRAYS, variadic=True, precise=True, meets=False),
        Attribute("axes", list),
        Attribute("index", str),
        Attribute("in_time", bool, default=False),
    )
    custom_form = ("arrays",)
    spread = Spread.NONE
    takes_frames = True

    def infer(
        self, site: Site, arrays: tuple[Value, ...], axes: list[int], index: str, in_time: bool
    ) -> Type:
        if (
            not isinstance(axes, list)
            or len(axes) != len(arrays)
            or not all(k in range(x.type.rank) for x, k in zip(arrays, axes, strict=True))
        ):
            raise Mismatch(f"{axes} is not an axis for each array", argument="axes")
        lengths = [shape_of(array.type)[axis] for array, axis in zip(arrays, axes, strict=True)]
        if len(fixed := list(dict.fromkeys(n for n in lengths if isinstance(n, int)))) > 1:
            raise Mismatch(
                _disagreement(index) % tuple(fixed[:2]), f"give it a range, as in {index} < {min(fixed)}"
            )
        carriers = [reshaped(array.type.of(Element(I32)), [None], in_time) for array in arrays]
        result = reshaped(common_type(carriers), fixed or lengths[:1], in_time)
        return replace(result, strength=Strength.INDEX)

    def liveness(self, site: Site, arrays: Sequence[Sparsity], *attributes: Any) -> list[Sparsity]:
        return [Sparsity(x.shape, masks.NONE, masks.NONE) for x in arrays]

    def reference(
        self, run: Run, site: Site, arrays: Sequence[np.ndarray], axes: list[int], index: str, in_time: bool
    ) -> np.ndarray:
        lengths = [array.shape[1 + axis] for array, axis in zip(arrays, axes, strict=True)]
        if not in_time and min(lengths) != max(lengths):
            raise Mismatch(_disagreement(index) % (min(lengths), max(lengths)))
        return np.arange(min(lengths))[None] + (run.window.start if in_time and run.window else 0)

    def expand(
        self, builder: Builder, site: Site, arrays: Sequence[Any], axes: list[int], index: str, in_time: bool
    ) -> Node:
        parts = list(map(first_part, arrays))
        if in_time:
            return builder.index(common_space(part.space[:1] for part in parts), 0)
        first, *others = sorted(map(builder.length, parts, axes), key=lambda n: not isinstance(n, int))
        for other in others:
            builder.require(size.equal(first, other), _disagreement(index).replace("%d", "%ld"), first, other)
        return builder.index((first,), 0)


def _disagreement(index: str) -> str:
    return f"the index '{index.replace('%', '%%')}' subscripts axes of %d and %d, but they must agree"


class Below(Op):
    """The whole numbers from 0 that are under a bound. Of one that depends on other indices, the greatest
    counts."""

    name = None
    label = "an index"
    qualified_name = "kairo.index.below"
    signature = (Operand("bound", (Scalar, Tensor), real=True),)

    def infer(self, site: Site, bound: Value) -> Type:
        length = whole_size(bound, "the range of an index", "bound")
        return Tensor(
            Element(I32), (max(length, 0) if isinstance(length, int) else length,), strength=Strength.INDEX
        )

    def reference(self, run: Run, site: Site, bound: np.ndarray) -> np.ndarray:
        return np.arange(int(bound.max(initial=0)))[None]

    def expand(self, builder: Builder, site: Site, bound: Node) -> Node:
        if (extremes := builder.range_of(bound.cast(I64))) is None:
            raise Mismatch(
                "a range may only apply +, -, * and floor_div to sizes, i32 params, constants and indices"
            )
        return builder.index((size.maximum(extremes[1], 0),), 0)


class Cover(Op):
    """`x` at every point of these indices."""

    name = None
    label = "index notation"
    qualified_name = "kairo.index.cover"
    signature = (Operand("x"), Operand("indices", ARRAYS, real=True, variadic=True))
    takes_planes = True

    def infer(self, site: Site, x: Value, indices: tuple[Value, ...]) -> Type:
        result = common_type([x.type, *(index.type for index in indices)])
        is_literal = x.type.strength is Strength.LITERAL
        return result if is_literal else replace(result, element=x.type.element, strength=x.type.strength)

    def sparsity(self, site: Site, x: Sparsity, indices: Any) -> Sparsity:
        return x.fitted(site.result)

    def liveness(self, site: Site, x: Sparsity, indices: Sequence[Sparsity]) -> list[Sparsity]:
        return [site.known.live, *(Sparsity(index.shape) for index in indices)]

    def reference(self, run: Run, site: Site, x: np.ndarray, indices: Sequence[np.ndarray]) -> np.ndarray:
        x, shape = (
            aligned(x, site.types["x"], site.result),
            np.broadcast_shapes(*(index.shape for index in indices)),
        )
        shape += x.shape[len(shape) :]
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, shape))

    def expand(self, builder: Builder, site: Site, x: Node, indices: Sequence[Node]) -> Node:
        return broadcast(x.cast(site.result.working_dtype), common_space(index.space for index in indices))
