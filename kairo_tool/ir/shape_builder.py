"""The primitives that move an array's values, or go through them in order."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

from kairo_tool.ir import size
from kairo_tool.ir.array_builder import ArrayBuilder
from kairo_tool.ir.boundaries import Sides, within_sides
from kairo_tool.ir.dtype import F32, I32, I64
from kairo_tool.ir.gradients.marks import differentiated_as
from kairo_tool.ir.maps import Broadcast
from kairo_tool.ir.node import Node, apply, broadcast, constant, node, select, walk
from kairo_tool.ir.primitives import (
    Cumulative,
    Fresh,
    Index,
    Overwrite,
    Reshape,
    Scatter,
    Sort,
    Table,
    Take,
)
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Clock, Pace, Rate, Space, clock_of, common_space


class ShapeBuilder(ArrayBuilder):
    def __init__(self, sample_rate: int = 1) -> None:
        super().__init__(sample_rate)
        self._serial = itertools.count()
        self._arrays: set[Node] = set()
        """Those that `transpose` has been given. `reindexed` reads them, and does not compute them again."""

    def serial(self) -> int:
        """A number that tells a state or a copy from all others."""
        return next(self._serial)

    def positions(self, space: Space) -> list[Node]:
        """Along each axis. Each has only its own axis, so that what follows from it is computed once
        there."""
        return [self.index((*[1] * k, n, *[1] * (len(space) - k - 1)), k) for k, n in enumerate(space)]

    def with_axes(self, x: Node, count: int) -> Node:
        """With so many more axes of 1 at its end."""
        return node(Take("inside"), x.dtype, (*x.space, *[1] * count), x) if count and x.space else x

    def transpose(self, x: Node, axes: Sequence[int | None]) -> Node:
        """For each axis of the result, that of `x`, or None for a new one of length 1. Of an axis that is
        left out, the first position is taken. Time stays time if it stays first."""
        self._arrays.add(x)
        rank, keeps_time = len(x.space), bool(axes and axes[0] == 0 and clock_of(x.space))
        space: Space = tuple(1 if axis is None else self.length(x, axis) for axis in axes)
        space = (x.space[0], *space[1:]) if keeps_time else space
        if list(axes) == [None] * (len(axes) - rank) + list(range(rank)):
            return broadcast(x if keeps_time else self.untimed(x), space)
        for left_out in (k for k in range(rank) if k not in axes):
            self.require(size.less(0, self.length(x, left_out)), "an empty axis has no first position")
        if (values := self.table_values(x)) is not None and len({*axes} - {None}) == rank:
            values = values.transpose([axis for axis in axes if axis is not None])
            return self.reshape(self.table(values, x.dtype), [n for n in space if isinstance(n, int)])
        indices = [self.index(space, axes.index(k)) if k in axes else constant(0, I64) for k in range(rank)]
        return self.gather(x, indices[keeps_time:], space)

    def along_last(self, x: Node, axis: int, function: Callable[[Node], Node]) -> Node:
        """Applies what works along the last axis, and cannot take time, along any other."""
        axis %= len(x.space)
        x, order = x if axis else self.untimed(x), [*range(len(x.space))]
        order[axis], order[-1] = order[-1], axis
        return self.transpose(function(self.transpose(x, order)), order)

    def gather(self, x: Node, indices: Sequence[Node], space: Space, boundary: str = "inside") -> Node:
        """`take`, with a result on that space."""
        if not indices:
            return broadcast(self.with_axes(x, len(space) - len(x.space)), space)
        *others, last = indices
        return broadcast(self.take(x, [*others, broadcast(last, (1,) * len(space))], boundary), space)

    def timed(self, x: Node, rate: Rate) -> Node:
        """The reverse of `untimed`. It is computed all at once."""
        return (
            x
            if clock_of(x.space)
            else broadcast(x, (Clock(rate, self.length(x, 0), Pace.WHOLE), *x.space[1:]))
        )

    def take_from_grid(self, x: Node, indices: Sequence[Node], sides: Sequence[Sides]) -> Node:
        """`take`, with a boundary for each side of each axis."""
        if len(boundaries := {side for pair in sides for side in pair}) == 1:
            return self.take(x, indices, boundaries.pop())
        extents = (self.extent(x, axis).cast(index.dtype) for axis, index in enumerate(indices))
        places, counts = zip(*map(within_sides, indices, extents, sides), strict=True)
        return select(functools.reduce(Node.__and__, counts), self.take(x, places, "inside"), 0)

    def reshape(self, x: Node, shape: Sequence[Size], keeps_time: bool = False) -> Node:
        """The caller requires that it has as many values. If it `keeps_time`, `shape` is that of one
        sample."""
        if keeps_time:
            space = (x.space[0], *shape)
            flat = self.flat_index(space, first_axis=1)
            lengths = [self.length(x, axis) for axis in range(1, len(x.space))]
            return x if space == x.space else self.gather(x, self.unravelled(flat, lengths), space)
        x, space = self.untimed(x), tuple(shape)
        while x.is_a(Reshape) or (x.is_a(Broadcast) and _adds_only_ones(x)) or _keeps_order(x):
            x = x.operands[0]
        if space[len(space) - len(x.space) :] == x.space:
            return broadcast(x, space)
        if x.is_a(Table) and all(isinstance(n, int) for n in space):
            return node(x.primitive, x.dtype, space)
        return node(Reshape(), x.dtype, space, x) if space else self.entry(x, *[0] * len(x.space))

    def flat_index(self, space: Space, first_axis: int = 0) -> Node:
        """Each point's position in C order, over the axes from that one on."""
        flat = constant(0, I64)
        for axis, position in list(enumerate(self.positions(space)))[first_axis:]:
            flat = flat * self.extent(position, axis) + position if axis > first_axis else position
        return flat

    def unravelled(self, flat: Node, lengths: Sequence[Size]) -> list[Node]:
        """The coordinates of a position in C order."""
        indices: list[Node] = []
        for length in (self.number(size.maximum(n, 1)) for n in reversed(lengths[1:])):
            indices.insert(0, apply("remainder", flat, length))
            flat = apply("quotient", flat, length)
        return [flat, *indices][: len(lengths)]

    def reindexed(self, x: Node, axes: Sequence[int | None], fixed: Mapping[int, int] = {}) -> Node:
        """`transpose`, applied to the positions that `x` is computed from, so that nothing more is stored.
        Axes that are left out have the position that `fixed` gives, or else the first."""
        rank, new = len(x.space), dict[Node, Node]()

        def inputs(value: Node) -> Sequence[Node]:
            if value in self._arrays:
                return ()
            if value.primitive.is_map:
                return value.operands if value.space else ()
            kept = len(value.operands[0].space) - len(value.operands) + 1 if value.is_a(Take) else rank + 1
            return value.operands[1:] if value.space and list(axes[:kept]) == [*range(kept)] else ()

        for value in walk([x], inputs):
            own = (1,) * (rank - len(value.space)) + value.space
            space = tuple(1 if axis is None else own[axis] for axis in axes)
            indices = [
                self.index(space, axes.index(k))
                if k in axes and n != 1
                else constant(fixed.get(k, 0) * (n != 1), I64)
                for k, n in enumerate(own)
            ][rank - len(value.space) :]
            operands = [new.get(operand, operand) for operand in value.operands]
            if not value.space:
                new[value] = value
            elif value.is_a(Index):
                new[value] = broadcast(indices[Index.of(value).axis], space)
            elif value.primitive.is_map and value not in self._arrays:
                new[value] = node(value.primitive, value.dtype, space, *operands)
            elif inputs(value):
                new[value] = self._simplified(
                    node(value.primitive, value.dtype, space, value.operands[0], *operands[1:])
                )
            else:
                keeps_time = bool(clock_of(space) and clock_of(value.space))
                new[value] = self.gather(value, indices[keeps_time:], space)
        return new[x]

    def _simplified(self, take: Node) -> Node:
        """One that only reorders axes is a `transpose`, which knows when it need do nothing."""
        (source, *indices), follows = take.operands, Take.of(take).follows(take)
        is_plain = all(index.is_a(Index) for index in indices) and len({*follows} - {None}) == len(follows)
        if not is_plain or any(
            take.space[axis or 0] != n for axis, n in zip(follows, source.space, strict=True)
        ):
            return take
        rank = len(take.space)
        return broadcast(
            self.transpose(source, [follows.index(k) if k in follows else None for k in range(-rank, 0)]),
            take.space,
        )

    def overwrite(self, x: Node, values: Node, starts: Sequence[Node], steps: Sequence[int]) -> Node:
        """`x` with `values` in the part that has these starts and steps. Its memory serves if nothing needs
        it later."""
        start = self._fresh(self.untimed(x))
        return node(Overwrite(tuple(steps)), x.dtype, start.space, start, self.untimed(values), *starts)

    def concatenate(self, parts: Sequence[Node], axis: int) -> Node:
        """The caller requires that their other axes agree. Time stays time if it is not the axis."""
        ends = list(itertools.accumulate([0, *(self.length(part, axis) for part in parts)], size.add))
        keeps_time = bool(axis and any(clock_of(part.space) for part in parts))
        parts = parts if keeps_time else list(map(self.untimed, parts))
        space = common_space((*part.space[:axis], ends[-1], *part.space[axis + 1 :]) for part in parts)
        result = broadcast(constant(0, parts[0].dtype), space)
        # Written one by one, each would go through all the memory.
        are_components = axis == len(space) - 1 and ends == list(range(len(parts) + 1)) and len(parts) <= 4
        for part, first in zip(parts, map(self.number, ends), strict=False):
            if are_components:
                result = select(self.positions(space)[axis].equal(first), part, result)
            elif keeps_time:
                indices = self.positions(space)
                indices[axis] -= first
                own = self.gather(part, indices[bool(clock_of(part.space)) :], space, "zero")
                result = select(indices[axis] >= 0, own, result)
            else:
                starts = [first if k == axis else constant(0, I64) for k in range(len(space))]
                result = self.overwrite(result, part, starts, [1] * len(space))
        return result

    def scatter_add(self, x: Node, places: Node, values: Node) -> Node:
        """`x` with `values[k]` added at the flat position `places[k]`, in order. One below 0 is skipped."""
        if len(places.space) != 1 or places.dtype is not I64 or values.dtype is not x.dtype:
            raise TypeError(f"cannot add {values} to {x} at {places}")
        start = self._fresh(self.untimed(x))
        return node(Scatter(), x.dtype, start.space, start, places, broadcast(values, places.space))

    def _fresh(self, x: Node) -> Node:
        return node(Fresh(self.serial()), x.dtype, x.space, x)

    def cumulative(self, x: Node, axis: int) -> Node:
        """`numpy.cumsum` along an axis that is not time, with a sum of 64 bits."""
        return node(Cumulative(axis % len(x.space)), x.dtype, x.space, x)

    def argsort(self, x: Node) -> Node:
        """Along the last axis, which is not time. It is stable, and puts NaN last."""
        return node(Sort(gives_positions=True), I32, x.space, sort_key(x))

    def sort(self, x: Node) -> Node:
        """Along the last axis, which is not time. It puts NaN last, and -0 before 0."""
        if not x.dtype.is_float:
            return node(Sort(gives_positions=False), x.dtype, x.space, x)
        wide = x.cast(F32) if x.dtype.bits < 32 else x
        integer = I32 if wide.dtype is F32 else I64
        greatest: int = 2 ** (integer.bits - 1) - 1

        def flipped(bits: Node) -> Node:
            return bits ^ ((bits >> (integer.bits - 1)) & greatest)

        keys = flipped(select(wide.differs(wide), greatest, wide.bitcast(integer)))
        ordered = flipped(self.sort(keys)).bitcast(wide.dtype).cast(x.dtype)
        return differentiated_as(ordered, self.take(x, [self.argsort(x)], "inside"))


def _adds_only_ones(stretched: Node) -> bool:
    own = stretched.operands[0].space
    return bool(own) and stretched.space == (1,) * (len(stretched.space) - len(own)) + own


def sort_key(x: Node) -> Node:
    """Integers in the order of the values, with NaN last."""
    if not x.dtype.is_float:
        return x
    x = x.cast(F32) if x.dtype.bits < 32 else x
    integer = I32 if x.dtype is F32 else I64
    magnitude = abs(x).bitcast(integer)
    return select(x.differs(x), 2 ** (integer.bits - 1) - 1, select(x < 0, -magnitude, magnitude))


def _keeps_order(x: Node) -> bool:
    """Whether it is all of its source, with axes of 1 put between the others."""
    if x.primitive != Take("inside") or clock_of(x.operands[0].space):
        return False
    source, long = x.operands[0], [axis for axis, n in enumerate(x.space) if n != 1]
    followed = [axis for axis, n in zip(Take.of(x).follows(x), source.space, strict=True) if n != 1]
    return (
        all(index.is_a(Index) for index in x.operands[1:])
        and followed == [axis - len(x.space) for axis in long]
        and [n for n in source.space if n != 1] == [x.space[axis] for axis in long]
    )
