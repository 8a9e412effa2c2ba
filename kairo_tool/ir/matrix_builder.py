"""The primitives of matrix products, and of leaving out rows and columns."""

import functools
from collections.abc import Sequence

import numpy as np

from kairo_tool.ir import masks, size
from kairo_tool.ir.array_builder import ArrayBuilder
from kairo_tool.ir.dtype import BOOL, F16, F32, I32
from kairo_tool.ir.masks import EVERY, TILE, Mask
from kairo_tool.ir.node import Node, broadcast, constant, node, select
from kairo_tool.ir.primitives import Flags, Matmul, Pick, Spread
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Space, clock_of, common_space
from kairo_tool.ir.sparsity import Sparsity


class MatrixBuilder(ArrayBuilder):
    def matmul(
        self,
        a: Node,
        b: Node,
        sparse: int = 0,
        tiles: np.ndarray | None = None,
        two_of_four: bool = False,
        scattered: bool = False,
    ) -> Node:
        """`a @ b`, in f32 if they are f16. `a` may be a single row, and the caller requires their inner sizes
        to agree. Of the factor `sparse`, 0 or 1, only the flagged `tiles` count; or it has at most two values
        that are not zero in each four along the inner axis; or it is a constant with many `scattered`
        zeros."""
        if a.dtype is not b.dtype or not a.space or len(b.space) < 2 or clock_of(b.space):
            raise TypeError(f"cannot multiply {a} and {b}")
        if len(b.space) > 2:
            leading = common_space((a.space[:-2], b.space[:-2]))
            a, b = (broadcast(x, (*leading, *x.space[-2:])) for x in (a, b))
        lines = () if tiles is None else tuple(map(masks.spell, tiles.T if sparse else tiles))
        dtype, space = F32 if a.dtype is F16 else a.dtype, (*a.space[:-1], b.space[-1])
        return node(Matmul(sparse, lines, two_of_four, scattered), dtype, space, a, b)

    def pick(self, x: Node, rows: Mask, cols: Mask, counts: tuple[Size, Size], planes: Mask = EVERY) -> Node:
        """Only the flagged rows and columns, of which there are `counts`; see `flagged`. The same goes for
        planes, if `x` has more than one."""
        planes = EVERY if x.space[-3:-2] in ((), (1,)) else planes
        return _resized(Pick, x, (planes, rows, cols), (int(planes.sum()), *counts))

    def spread(
        self, x: Node, rows: Mask, cols: Mask, lengths: tuple[Size, Size], planes: Mask = EVERY
    ) -> Node:
        """The reverse, with zeros between. What a later `pick` takes of it is never spread."""
        return _resized(Spread, x, (planes, rows, cols), (len(planes), *lengths))

    def masked(self, x: Node, sparsity: Sparsity) -> Node:
        """`x`, but 0 where `sparsity` is, even in place of an infinity or NaN."""
        for axis in (-1, -2, -3):
            x = select(flags(x.space, axis, sparsity.along(axis)), x, 0)
        if sparsity.tiles is not None:
            places = [self.index(x.space[-2:], axis) >> (TILE.bit_length() - 1) for axis in (0, 1)]
            x = select(self.take(self.table(sparsity.tiles, I32), places, "inside").differs(0), x, 0)
        return x


def flags(space: Space, axis: int, mask: Mask) -> Node:
    """A mask as truth values, along an axis of a space, which is counted from the last."""
    if mask.all() or not mask.any():
        return constant(mask[0], BOOL)
    return node(Flags(masks.spell(mask)), BOOL, (space[axis], *[1] * (-1 - axis)))


def flagged(mask: Mask, length: Size) -> Size:
    """How many positions of an axis the mask flags."""
    if isinstance(length, int):
        return length // len(mask) * int(mask.sum()) + int(mask[: length % len(mask)].sum())
    rest = size.remainder(length, len(mask))
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()
    runs = (size.minimum(size.maximum(size.subtract(rest, a), 0), b - a) for a, b in edges if rest != 0)
    return functools.reduce(
        size.add, runs, size.multiply(size.floor_divide(length, len(mask)), int(mask.sum()))
    )


def _resized(how: type[Pick | Spread], x: Node, kept: Sequence[Mask], sizes: Sequence[Size]) -> Node:
    """Both are for the last three axes."""
    space = list(x.space)
    for axis in (axis for axis in (-3, -2, -1) if not kept[axis].all()):
        space[axis] = sizes[axis]
    if all(mask.all() for mask in kept):
        return x
    patterns = tuple(masks.spell(EVERY if mask.all() else mask) for mask in kept)
    return node(how(patterns), x.dtype, tuple(space), x)
