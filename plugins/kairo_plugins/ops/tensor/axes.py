"""Ops that reorder, add or stretch a tensor's axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kairo_tool.api import (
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
    constant,
    masks,
    node,
    primitives,
    size,
)

Axes = Sequence[int | None]


class Rearrange(Op):
    """`axes` lists, for each axis of the result, that of `x`, or "_" for a new one of length 1: "1 _ 0".
    Of an axis that it leaves out, the first position is taken."""

    name: str | None = None
    qualified_name = "kairo.tensor.rearrange"
    signature: tuple[Operand | Attribute, ...] = (Operand("x", (Tensor,)), Attribute("axes", str))
    foldable = True

    def axes(self, site: Site, *stated: str) -> Axes:
        words, known = stated[0].split(), [str(k) for k in range(site.types["x"].rank)]
        if any(word != "_" and (word not in known or words.count(word) > 1) for word in words):
            raise Mismatch(f"'{stated[0]}' are not axes of a {site.types['x']}", argument="axes")
        return [None if word == "_" else int(word) for word in words]

    def infer(self, site: Site, x: Value, *stated: str) -> Type:
        source = site.types["x"]
        shape = tuple(1 if axis is None else source.shape[axis] for axis in self.axes(site, *stated))
        strength = source.strength
        return (
            Tensor(source.element, shape, strength=strength)
            if shape
            else Scalar(source.element, strength=strength)
        )

    def sparsity(self, site: Site, x: Sparsity, *stated: str) -> Sparsity:
        return x.moved(site.types["x"].rank, self.axes(site, *stated), site.result)

    def liveness(self, site: Site, x: Sparsity, *stated: str) -> tuple[Sparsity]:
        source, axes = site.types["x"], self.axes(site, *stated)
        back = [axes.index(k) if k in axes else None for k in range(source.rank)]
        return (site.known.live.moved(len(axes), back, source),)

    def reference(self, run: Run | None, site: Site, x: np.ndarray, *stated: str) -> np.ndarray:
        axes, rank = self.axes(site, *stated), site.types["x"].rank
        kept = [axis for axis in axes if axis is not None]
        x = x[(slice(None), *(slice(None) if k in kept else 0 for k in range(rank)))]
        x = np.moveaxis(x, [1 + sorted(kept).index(axis) for axis in kept], range(1, 1 + len(kept)))
        return np.expand_dims(x, [1 + k for k, axis in enumerate(axes) if axis is None])

    def expand(self, builder: Builder, site: Site, x: Node, *stated: str) -> Node:
        return rearranged(builder, x, self.axes(site, *stated))


class Transpose(Rearrange):
    """`x` with its last two axes exchanged."""

    name = "transpose"
    qualified_name = "kairo.tensor.transpose"
    signature = (Operand("x", (Tensor,)),)

    def axes(self, site: Site, *stated: str) -> Axes:
        rank = site.types["x"].rank
        if rank < 2:
            raise Mismatch(f"transpose needs two axes or more, not a {site.types['x']}", argument="x")
        return [*range(rank - 2), rank - 1, rank - 2]


def rearranged(builder: Builder, x: Node, axes: Axes) -> Node:
    rank = len(x.space)
    space = tuple(1 if axis is None else builder.length(x, axis) for axis in axes)
    if [axis for axis in axes if axis is not None] == list(range(rank)) == list(axes[len(axes) - rank :]):
        return broadcast(x, space)
    for left_out in (k for k in range(rank) if k not in axes):
        builder.require(size.less(0, builder.length(x, left_out)), "an empty axis has no first position")
    indices = [builder.index(space, axes.index(k)) if k in axes else constant(0, I64) for k in range(rank)]
    return broadcast(builder.take(x, indices, "inside"), space)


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
