"""The primitives of matrix products, and of leaving out rows and columns."""

import functools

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
        self, a: Node, b: Node, sparse: int = 0, tiles: np.ndarray | None = None, two_of_four: bool = False
    ) -> Node:
        """`a @ b`, in f32 if they are f16. `a` may be a single row, and the caller requires their inner sizes
        to agree. Of the factor `sparse`, 0 or 1, only the flagged `tiles` count; or it has at most two values
        that are not zero in each four along the inner axis."""
        if a.dtype is not b.dtype or not a.space or len(b.space) < 2 or clock_of(b.space):
            raise TypeError(f"cannot multiply {a} and {b}")
        if len(b.space) > 2:
            leading = common_space((a.space[:-2], b.space[:-2]))
            a, b = (broadcast(x, (*leading, *x.space[-2:])) for x in (a, b))
        lines = () if tiles is None else tuple(map(masks.spell, tiles.T if sparse else tiles))
        dtype, space = F32 if a.dtype is F16 else a.dtype, (*a.space[:-1], b.space[-1])
        return node(Matmul(sparse, lines, two_of_four), dtype, space, a, b)

    def pick(self, x: Node, rows: Mask, cols: Mask, counts: tuple[Size, Size]) -> Node:
        """Only the flagged rows and columns, of which there are `counts`; see `flagged`."""
        return _resized(Pick, x, rows, cols, counts)

    def spread(self, x: Node, rows: Mask, cols: Mask, lengths: tuple[Size, Size]) -> Node:
        """The reverse, with zeros between. What a later `pick` takes of it is never spread."""
        return _resized(Spread, x, rows, cols, lengths)

    def masked(self, x: Node, sparsity: Sparsity) -> Node:
        """`x`, but 0 where `sparsity` is, even in place of an infinity or NaN."""
        for axis, mask in ((-1, sparsity.cols), (-2, sparsity.rows)):
            x = select(flags(x.space, axis, mask), x, 0)
        if sparsity.tiles is not None:
            places = [self.index(x.space[-2:], axis) >> (TILE.bit_length() - 1) for axis in (0, 1)]
            x = select(self.take(self.table(sparsity.tiles, I32), places, "inside").differs(0), x, 0)
        return x


def flags(space: Space, axis: int, mask: Mask) -> Node:
    """A mask as truth values, along the last axis of a space or the one before."""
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


def _resized(how: type[Pick | Spread], x: Node, rows: Mask, cols: Mask, sizes: tuple[Size, Size]) -> Node:
    space = list(x.space)
    for axis, mask in ((-2, rows), (-1, cols)):
        if not mask.all():
            space[axis] = sizes[axis]
    if rows.all() and cols.all():
        return x
    patterns = tuple(masks.spell(EVERY if mask.all() else mask) for mask in (rows, cols))
    return node(how(*patterns), x.dtype, tuple(space), x)
