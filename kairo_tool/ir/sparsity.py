"""What is known of where a tensor is zero."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from kairo_tool.ir import masks
from kairo_tool.ir.masks import EVERY, NONE, TILE, Mask
from kairo_tool.ir.types import Scalar, Tensor, Type, shape_of

Plane: TypeAlias = tuple[int | None, int | None]
"""The sizes of the last two axes; None if they are long, or given at run time. A tensor of one axis is one
row."""


class Groups(NamedTuple):
    """At most `n` of each `m` neighbours are not zero, down the columns (axis 0) or along the rows (1)."""

    n: int
    m: int
    axis: int


@dataclass(frozen=True, eq=False)
class Sparsity:
    """Outside its planes, rows, columns and tiles a value is zero, at every position on any earlier axes.
    `a & b` is zero where either is, and `a | b` where both are. Make one with `of`, or from others."""

    shape: Plane
    rows: Mask = field(default_factory=lambda: EVERY)
    cols: Mask = field(default_factory=lambda: EVERY)
    tiles: np.ndarray | None = None
    """A flag for each 16 by 16 values, if that says more than the rows and columns do."""
    groups: frozenset[Groups] = frozenset()
    constant: np.ndarray | None = None
    """An operand's value, if that is known at build time."""
    planes: Mask = field(default_factory=lambda: EVERY, kw_only=True)
    """Along the axis before the rows, such as that of attention's heads, if its length is fixed."""

    @classmethod
    def of(cls, type_: Type, rows: Mask = EVERY, cols: Mask = EVERY, planes: Mask = EVERY) -> "Sparsity":
        """With no masks, nothing is known to be zero."""
        if isinstance(type_, Tensor):
            m, n = map(masks.spelled_length, (1, 1, *type_.shape)[-2:])
            return cls((m, n), rows, cols, planes=_planes_in(type_, planes)).normalised()
        return cls((1, 1), rows, cols).normalised() if isinstance(type_, Scalar) else cls((None, None))

    @classmethod
    def of_values(cls, values: np.ndarray, has_components: bool = False) -> "Sparsity":
        flags = np.atleast_2d((values != 0).any(axis=-1) if has_components else values != 0)
        shape = flags.shape[-2:]
        m, n = map(masks.spelled_length, shape)
        if flags.all():
            return cls((m, n))
        groups = [
            Groups(2, 4, axis)
            for axis in (0, 1)
            if shape[axis] >= 4 and masks.in_groups(flags, axis - 2, 4).max() <= 2
        ]
        stack = np.asarray(flags.reshape(-1, math.prod(flags.shape[-3:-2]), *shape).any(axis=0))
        flags, planes = np.asarray(stack.any(axis=0)), np.asarray(stack.any(axis=(1, 2)))
        tiles = masks.in_groups(masks.in_groups(flags, 1, TILE), 0, TILE) > 0
        rows, cols = (np.asarray(flags.any(axis=axis)) for axis in (1, 0))
        return cls(
            (m, n), rows, cols, tiles if m and n else None, frozenset(groups), planes=planes
        ).normalised()

    @property
    def is_dense(self) -> bool:
        """Whether no place is known to hold a zero. Groups name none."""
        return bool(self.tiles is None and self.rows.all() and self.cols.all() and self.planes.all())

    @property
    def is_zero(self) -> bool:
        return not self.rows.any()

    def along(self, axis: int) -> Mask:
        """The mask of an axis, which is counted from the last."""
        return {-1: self.cols, -2: self.rows, -3: self.planes}.get(axis, EVERY)

    @property
    def density(self) -> float:
        """The share of the places that may not be zero."""
        if self.tiles is None:
            return float(self.planes.mean() * self.rows.mean() * self.cols.mean())
        m, n = self._fixed_shape
        rows, cols = (
            masks.in_groups(masks.repeated(mask, size), 0, TILE) / size
            for mask, size in ((self.rows, m), (self.cols, n))
        )
        return float(self.planes.mean() * (rows @ self.tiles @ cols))

    def has_two_of_four(self, axis: int) -> bool:
        return any(g.axis == axis and ((g.m % 4 == 0 and g.n <= 2) or g[:2] == (1, 2)) for g in self.groups)

    def normalised(self) -> "Sparsity":
        (m, n), rows, cols, tiles = self.shape, self.rows, self.cols, self.tiles
        if tiles is not None and m and n:
            tiles = tiles & _implied_tiles(rows, cols, m, n)
            rows = masks.repeated(rows, m) & tiles.any(axis=1).repeat(TILE)[:m]
            cols = masks.repeated(cols, n) & tiles.any(axis=0).repeat(TILE)[:n]
            tiles = None if np.array_equal(tiles, _implied_tiles(rows, cols, m, n)) else tiles
        rows, cols = masks.fitted(rows, m), masks.fitted(cols, n)
        if rows is NONE or cols is NONE or not self.planes.any():
            return Sparsity(self.shape, NONE, NONE)
        planes = EVERY if self.planes.all() else self.planes
        return Sparsity(self.shape, rows, cols, tiles, self.groups, planes=planes)

    def fitted(self, type_: Type) -> "Sparsity":
        """On the axes of a value that it is broadcast to, or from."""
        if not isinstance(type_, Tensor | Scalar):
            return Sparsity.of(type_)
        shape, planes = Sparsity.of(type_).shape, _planes_in(type_, self.planes)
        if shape == self.shape:
            return replace(self, constant=None, planes=planes)
        return Sparsity(shape, self.rows, self.cols, None, self._groups_in(shape), planes=planes).normalised()

    def transposed(self) -> "Sparsity":
        tiles = None if self.tiles is None else self.tiles.T
        groups = frozenset(group._replace(axis=1 - group.axis) for group in self.groups)
        constant = None if self.constant is None else np.atleast_2d(self.constant).swapaxes(-1, -2)
        return Sparsity(
            (self.shape[1], self.shape[0]), self.cols, self.rows, tiles, groups, constant, planes=self.planes
        )

    def moved(self, rank: int, axes: Sequence[int | None], to: Type) -> "Sparsity":
        """For a value of the type `to` whose axes are those `axes` of this one's `rank`. None is an axis
        of its own, and what is left out may be reduced."""
        last_two = (None, None, *axes)[-2:]
        planes, rows, cols = (
            EVERY if k is None else self.along(k - rank) for k in (None, None, None, *axes)[-3:]
        )
        if rank > 1 and last_two in ((rank - 2, rank - 1), (rank - 1, rank - 2)) and len(axes) >= rank:
            return replace(self if last_two[1] == rank - 1 else self.transposed(), planes=planes).fitted(to)
        return Sparsity.of(to, NONE if self.is_zero else rows, cols, planes)

    def tile_flags(self, shape: tuple[int, int]) -> np.ndarray:
        """For a value of that shape, to which this one may be broadcast."""
        is_own = self.tiles is not None and shape == self.shape
        return np.asarray(self.tiles if is_own else _implied_tiles(self.rows, self.cols, *shape))

    def __and__(self, other: "Sparsity") -> "Sparsity":
        shape = m, n = self._common_shape(other)
        tiles = None
        if m and n and not (self.tiles is None and other.tiles is None):
            tiles = self.tile_flags((m, n)) & other.tile_flags((m, n))
        rows, cols = masks.both(self.rows, other.rows, m), masks.both(self.cols, other.cols, n)
        return Sparsity(
            shape,
            rows,
            cols,
            tiles,
            self._groups_in(shape) | other._groups_in(shape),
            planes=self.planes & other.planes,
        ).normalised()

    def __or__(self, other: "Sparsity") -> "Sparsity":
        shape = m, n = self._common_shape(other)
        if self.is_zero or other.is_zero:
            return Sparsity(shape) & (other if self.is_zero else self)
        if self.is_dense or other.is_dense:
            return Sparsity(shape)
        tiles = None
        if m and n and not any((flags := operand.tile_flags((m, n))).all() for operand in (self, other)):
            tiles = self.tile_flags((m, n)) | flags
        rows, cols = masks.either(self.rows, other.rows, m), masks.either(self.cols, other.cols, n)
        return Sparsity(shape, rows, cols, tiles, planes=self.planes | other.planes).normalised()

    @property
    def _fixed_shape(self) -> tuple[int, int]:
        m, n = self.shape
        assert m is not None and n is not None
        return m, n

    def _common_shape(self, other: "Sparsity") -> Plane:
        m, n = (
            b if a == 1 or (a is None and b != 1) else a for a, b in zip(self.shape, other.shape, strict=True)
        )
        return m, n

    def _groups_in(self, shape: Plane) -> frozenset[Groups]:
        """Stretching an axis of 1 repeats its value, which breaks the groups along it."""
        return frozenset(
            group for group in self.groups if 1 not in (self.shape[group.axis], shape[group.axis])
        )


def _planes_in(type_: Type, planes: Mask) -> Mask:
    """A mask says nothing of an axis that is broadcast."""
    return planes if shape_of(type_)[-3:-2] == (len(planes),) else EVERY


def _implied_tiles(rows: Mask, cols: Mask, m: int, n: int) -> np.ndarray:
    return np.outer(masks.by_tile(rows, m), masks.by_tile(cols, n))


@dataclass(frozen=True)
class Known:
    """What the `spa` stage found at one use of an op. Without it, all is dense and all is needed."""

    operands: tuple[Sparsity, ...]
    result: Sparsity
    live: Sparsity
    """The rows and columns of the result that an output depends on. The others may hold anything."""


@dataclass(frozen=True)
class Cost:
    """An op's line in `kairo spa`."""

    kernel: str
    reason: str
    share: float
    """Of the dense op's arithmetic, the part that it does."""
    flops: int | None
    """That of the dense op, if its sizes are fixed."""
