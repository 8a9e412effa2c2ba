"""Ops that stretch or measure a tensor's axes, for MLIR's standard dialects."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kairo_tool.api import (
    I32,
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
    masks,
    node,
    primitives,
    size,
)


class Stretch(Op):
    """`numpy.broadcast_to(x, sizes)`."""

    name = None
    qualified_name = "kairo.tensor.stretch"
    signature = (Operand("x", (Scalar, Tensor)), Operand("sizes", (Scalar,), real=True, variadic=True))

    def infer(self, site: Site, x: Value, sizes: tuple[Value, ...]) -> Type:
        shape = tuple(None if n.constant is None else n.constant.item() for n in sizes)
        own = x.type.shape if isinstance(x.type, Tensor) else ()
        are_sizes = all(n.type.element.dtype is I32 for n in sizes) and all(
            n is None or n >= 0 for n in shape
        )
        clashes = (
            isinstance(m, int) and n is not None and m not in (1, n)
            for m, n in zip(own[::-1], shape[::-1], strict=False)
        )
        if not are_sizes or len(own) > len(shape) or any(clashes):
            raise Mismatch(f"a {x.type} cannot be stretched to the sizes {list(shape)}", argument="sizes")
        return Tensor(x.type.element, shape, strength=x.type.strength)

    def sparsity(self, site: Site, x: Sparsity, sizes: Any) -> Sparsity:
        return x.fitted(site.result)

    def liveness(self, site: Site, x: Sparsity, sizes: Sequence[Sparsity]) -> list[Sparsity]:
        return [site.known.live, *(Sparsity(n.shape) for n in sizes)]

    def reference(self, run: Run, site: Site, x: np.ndarray, sizes: Sequence[np.ndarray]) -> np.ndarray:
        shape = (len(x), *(int(n.flat[0]) for n in sizes), *filter(None, [site.result.element.components]))
        return np.broadcast_to(aligned(x, site.types["x"], site.result), shape)

    def expand(self, builder: Builder, site: Site, x: Node, sizes: Sequence[Node]) -> Node:
        space = tuple(builder.size_of(n, "a tensor's size") for n in sizes)
        for length in space:
            builder.require(size.less(-1, length), "a tensor's size cannot be %ld", length)
        return x if x.space == space else node(primitives.Broadcast(), x.dtype, space, x)


class Extent(Op):
    """The length of a tensor's axis."""

    name = None
    qualified_name = "kairo.tensor.extent"
    signature = (Operand("x", (Tensor,)), Attribute("axis", int))
    spread = Spread.NONE

    def infer(self, site: Site, x: Value, axis: int) -> Type:
        if not 0 <= axis < x.type.rank:
            raise Mismatch(f"a {x.type} has no axis {axis}", argument="axis")
        return Scalar(Element(I32), strength=Strength.PARAM)

    def liveness(self, site: Site, x: Sparsity, axis: int) -> tuple[Sparsity]:
        return (Sparsity(x.shape, masks.NONE, masks.NONE),)

    def reference(self, run: Run, site: Site, x: np.ndarray, axis: int) -> np.ndarray:
        return np.array([x.shape[1 + axis]])

    def expand(self, builder: Builder, site: Site, x: Any, axis: int) -> Node:
        return builder.extent(x if isinstance(x, Node) else x[0], axis)
