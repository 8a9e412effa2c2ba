"""Reads and writes stored values at one point of a kernel, or at a vector of consecutive points.

A vector is asked for in the interior, where no read meets an edge or a stream's history, or at a row's end.
A single point may be anywhere.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from kairo_tool.codegen import plan
from kairo_tool.codegen.buffer import Buffer
from kairo_tool.codegen.loops import vectors
from kairo_tool.codegen.loops.code import Code
from kairo_tool.codegen.loops.statements import Store
from kairo_tool.codegen.storage import Positions, Storage
from kairo_tool.ir import size
from kairo_tool.ir.dtype import BOOL, I64
from kairo_tool.ir.node import Node, apply, constant, select
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Space, clock_of
from kairo_tool.ir.variables import GROUP


class Rows(Protocol):
    """A few rows of a value that its kernel keeps for itself."""

    @property
    def buffer(self) -> Buffer: ...

    def start(self, down: Node | int) -> Node:
        """The offset of the one that is so many below the point's."""


class Line(Protocol):
    """A point's place in a line that goes through transforms."""

    def read(self, part: int) -> Node:
        """Of the result of the transform before."""

    def write(self, parts: Sequence[Node]) -> list[Store]:
        """The input of the next."""


@dataclass
class Point:
    """One place in a kernel's loops, or a vector of them. It reads and stores the scene's values there."""

    storage: Storage
    code: Code
    instance: Node
    coordinates: Sequence[Node]
    """The last is the column: that of the first lane, and for a stream its absolute position."""
    lanes: int = 1
    first: Size = 0
    """The column at which rows start."""
    wants_alignment: bool = False
    flat: bool = False
    """Whether the axes of every array are taken as one."""
    lowest: list[Size | Node] = field(default_factory=list)
    limits: list[Size | Node] = field(default_factory=list)
    """The interior runs from the greatest of `lowest` up to the least of `limits`. Nodes vary by row."""
    alignment: list[Size] = field(default_factory=list)
    """The conditions under which the accesses that are marked as aligned are so."""
    line: Line | None = None
    in_inner_row: bool = False
    """Whether all neighbours on the axes before the last lie within the array."""
    below: int = 0
    """Its row is so many after the first of those that are computed together. They read relative to that."""
    jammed_axis: int = -2
    """The axis on which they follow each other."""
    side: int = 0
    """-1 or 1 for the vector at a row's very start or end, in a row of two vectors or more."""
    is_new: Node | None = None
    """For a vector that overlaps the one before, the lanes that do not."""
    kept: Mapping[Node, Rows] = field(default_factory=dict)
    """The values that are read from the kernel's own rows, and not from their homes."""

    def interior(self, first: Size, last: Size) -> tuple[Node, Node]:
        """The columns, within those, from and up to which the code that was made for this point holds."""

        def sizes(bounds: Sequence[Size | Node]) -> list[Size]:
            return list(dict.fromkeys(bound for bound in bounds if not isinstance(bound, Node)))

        least = size.minimum(functools.reduce(size.maximum, sizes(self.lowest), first), last)
        most = size.maximum(functools.reduce(size.minimum, sizes(self.limits), last), least)
        start, stop = self.size(least), self.size(most)
        for bound in dict.fromkeys(bound for bound in self.lowest if isinstance(bound, Node)):
            start = apply("max", start, bound)
        for bound in dict.fromkeys(bound for bound in self.limits if isinstance(bound, Node)):
            stop = apply("min", stop, bound)
        return start, stop

    def size(self, value: Size) -> Node:
        return self.code.size(value)

    def index(self, axis: int) -> Node:
        """Each lane's coordinate, on an axis counted from the last."""
        return self.coordinates[axis] + (vectors.lane(self.lanes) if axis == -1 else 0)

    def instance_of(self, value: Node | None) -> Node:
        """Which of a value's instances belongs here. A group has that of its first member."""
        if value is None or (value in self.storage.fusion.per_group) == self.storage.by_groups:
            return self.instance
        group = self.size(GROUP)
        return self.instance * group if self.storage.by_groups else apply("quotient", self.instance, group)

    def start(self, buffer: Buffer, value: Node | None = None) -> Node:
        """Where this instance's part of a buffer begins."""
        return constant(0, I64) if buffer.stride == 0 else self.instance_of(value) * self.size(buffer.stride)

    def slot_offset(self, row: int, value: Node | None = None) -> Node:
        """In a buffer that has a row of instances for each of several scalars."""
        return self.size(plan.INSTANCES) * row + self.instance_of(value) if row else self.instance_of(value)

    def slot(self, buffer: Buffer, row: int, value: Node | None = None) -> Node:
        return self.code.load(buffer, self.slot_offset(row, value))

    def read(
        self,
        value: Node,
        offsets: Sequence[int] | None = None,
        boundary: str = "zero",
        home: Buffer | None = None,
    ) -> Node:
        """A stored value at this point, or at a neighbour."""
        rows = self.kept.get(value)
        buffer, part = home or (rows.buffer if rows else self.storage.homes[value]), _part(value)
        offsets = offsets or (0,) * len(value.space)
        if clock_of(value.space[-1:]):
            return self._read_stream(value, buffer, part, offsets[0])
        if clock_of(value.space):
            sizes = zip(value.space, self.coordinates, strict=True)
            place = [constant(0, I64) if extent == 1 else coordinate for extent, coordinate in sizes]
            return self.element(value, place, 1 if value.space[-1] == 1 else self.lanes, home=buffer)
        extents = self._extents(value.space)
        coordinates = list(self.coordinates[len(self.coordinates) - len(extents) :])
        inside = constant(True, BOOL)
        for axis, (extent, offset) in enumerate(zip(extents, offsets, strict=False)):
            if extent == 1:
                coordinates[axis] = constant(0, I64)
                inside &= not offset or boundary != "zero"
            elif offset and axis == len(extents) - 1 and self.lanes > 1:
                if not self.side or abs(offset) >= self.lanes:
                    self.lowest.append(max(-offset, 0))
                    self.limits.append(size.subtract(extent, max(offset, 0)))
            elif self.in_inner_row and axis < len(extents) - 1:
                coordinates[axis] += offset
            else:
                below = self.below * (axis == len(extents) + self.jammed_axis)
                first = vectors.moved(coordinates[axis], -below) if below else coordinates[axis]
                distance = offset + below
                if boundary == "zero" and offset and distance:
                    moved = first + distance
                    inside &= moved >= 0 if distance < 0 else moved < self.size(extent)
                coordinates[axis] = self._neighbour(first, distance, extent, boundary) if distance else first
        if not rows:
            offset_node = self._offset(self.start(buffer, value), extents, coordinates)
        elif len(offsets) < 2 or not offsets[-2] or boundary == "periodic":
            offset_node = rows.start(offsets[-2] if len(offsets) > 1 else 0) + coordinates[-1]
        else:
            offset_node = rows.start(coordinates[-2] - self.coordinates[-2]) + coordinates[-1]
        if self.lanes == 1 or not extents or extents[-1] == 1:
            return select(inside, self.code.load(buffer, offset_node, part), 0)
        if 0 < self.side * offsets[-1] < self.lanes:
            across = self.size(size.multiply(size.add(extents[-1], -self.lanes), -self.side))
            own, opposite = (self.code.load(buffer, offset_node + k, part, self.lanes) for k in (0, across))
            return select(inside, vectors.shifted_over_edge(own, opposite, offsets[-1], boundary), 0)
        row_length = extents[-1] if len(extents) > 1 else 0
        return select(inside, self._load_vector(buffer, offset_node, part, offsets[-1], row_length), 0)

    def element(
        self,
        value: Node,
        place: Sequence[Node],
        lanes: int = 1,
        inside: Node | None = None,
        home: Buffer | None = None,
    ) -> Node:
        """A stored value anywhere: one for each lane of the coordinates, or `lanes` consecutive ones.
        Where `inside` fails, it is 0 and nothing is read."""
        storage, part = self.storage, _part(value)
        buffer, timing = home or storage.homes[value], storage.fusion.timings.get(value)
        extents, ring = storage.extents(value.space, timing), storage.rings.get(value)
        if ring and lanes > 1 and buffer.width > 1:
            return self.element(value, [*place[:-1], place[-1] + vectors.lane(lanes)], 1, inside, home)
        if ring and inside is not None:
            safe = [select(inside, coordinate, 0) for coordinate in place[1:]]
            position = select(inside, place[0], self.size(storage.positions(value).origin) - 1)
            return select(inside, self.element(value, [position, *safe], lanes, home=home), 0)
        origin = self.size(storage.positions(value).origin if timing else 0)
        offset = self._offset(self.start(buffer, value), extents, [place[0] - origin, *place[1:]])
        real_offset = offset * buffer.width + part
        if ring:
            slot = [place[0] & (ring.length - 1), *place[1:]]
            in_ring = self._offset(self.start(ring.buffer, value), extents, slot)
            return self.code.load_either(place[0] < origin, ring.buffer, in_ring, buffer, real_offset, lanes)
        if inside is None:
            return self.code.load(buffer, offset, part, lanes)
        zero = storage.table("zero", bytes(8), buffer.dtype)
        return self.code.load_either(inside, buffer, real_offset, zero, constant(0, I64))

    def store(
        self, buffer: Buffer, space: Space, positions: Positions | None, parts: Sequence[Node]
    ) -> Store:
        if positions and len(space) == 1:
            offset = self._stream_offset(buffer, positions, self.coordinates[-1])
            skew = size.subtract(self.first, positions.origin)
        elif positions:
            extents, (frame, *others) = self.storage.extents(space, positions.timing), self.coordinates
            offset = self._offset(self.start(buffer), extents, [frame - self.size(positions.origin), *others])
            skew = extents[-1]
        else:
            extents = self._extents(space)
            offset = self._offset(self.start(buffer), extents, self.coordinates)
            skew = extents[-1] if len(extents) > 1 else 0
        stored = tuple(part.cast(buffer.dtype) for part in parts)
        return Store(buffer, offset, stored, self.lanes, self._aligned(buffer, skew))

    def _extents(self, space: Space) -> tuple[Size, ...]:
        extents = self.storage.extents(space, None)
        return (size.multiply(*extents),) if self.flat and extents else extents

    def _offset(self, start: Node, extents: Sequence[Size], coordinates: Sequence[Node]) -> Node:
        if not extents:
            return start
        row = constant(0, I64)
        for coordinate, next_extent in zip(coordinates, extents[1:], strict=False):
            row = (row + coordinate) * self.size(next_extent)
        return start + row + coordinates[-1]

    def _neighbour(self, coordinate: Node, offset: int, extent: Size, boundary: str) -> Node:
        n = self.size(extent)
        if boundary in ("clamp", "zero"):
            return (
                apply("max", coordinate + offset, 0)
                if offset < 0
                else apply("min", coordinate + offset, n - 1)
            )
        # The plan brings the offset within one period, so no kernel divides, however small the field.
        periods = {
            "periodic": extent,
            "reflect": size.multiply(extent, 2),
            "mirror": size.add(size.multiply(extent, 2), -2),
        }
        period = size.maximum(periods[boundary], 1)
        moved = coordinate + self.size(size.remainder(offset, period))
        moved = select(moved < self.size(period), moved, moved - self.size(period))
        if boundary == "periodic":
            return moved
        return select(moved < n, moved, self.size(period) - int(boundary == "reflect") - moved)

    def _aligned(self, buffer: Buffer, skew: Size) -> bool:
        """Ask that this buffer's rows start on a whole vector, and that `skew` is a whole number of them."""
        if self.wants_alignment and self.lanes > 1 and not buffer.is_local:
            self.alignment += [
                size.equal(size.remainder(buffer.address, 16), 0),
                size.equal(
                    size.remainder(size.select(size.less(1, plan.BATCH), buffer.stride, 0), self.lanes), 0
                ),
                size.equal(size.remainder(skew, self.lanes), 0),
            ]
        return self.wants_alignment and self.lanes > 1

    def _load_vector(self, buffer: Buffer, offset: Node, part: int, shift: int, skew: Size) -> Node:
        lanes, load = self.lanes, self.code.load
        if not self.wants_alignment or shift % lanes == 0:
            return load(buffer, offset + shift, part, lanes, self._aligned(buffer, skew))
        # A near neighbour shares most of its lanes with the aligned vector at this point.
        return vectors.pack([
            vectors.extract(load(buffer, offset, part, lanes, self._aligned(buffer, skew)), k)
            if 0 <= k < lanes
            else load(buffer, offset + k, part)
            for k in range(shift, shift + lanes)
        ])  # fmt: skip

    def _stream_offset(
        self, buffer: Buffer, positions: Positions, position: Node, value: Node | None = None
    ) -> Node:
        return self.start(buffer, value) - self.size(positions.origin) + position

    def _read_stream(self, value: Node, buffer: Buffer, part: int, shift: int) -> Node:
        positions, position = self.storage.positions(value), self.coordinates[-1]
        if self.lanes == 1:
            current = not shift and self.first == positions.first
            return (
                self.recent_sample(value, position, buffer)
                if current
                else self.sample(value, position + shift)
            )
        self.lowest.append(size.subtract(positions.origin, shift))
        if shift and self.wants_alignment:
            # The aligned vector at this point is read too, and a source that lags has not got that far.
            self.limits.append(positions.last)
        offset = self._stream_offset(buffer, positions, position, value)
        return self._load_vector(buffer, offset, part, shift, size.subtract(self.first, positions.origin))

    def recent_sample(self, value: Node, position: Node, home: Buffer | None = None, lanes: int = 1) -> Node:
        """A stream at a position within this call."""
        buffer = home or self.storage.homes[value]
        offset = self._stream_offset(buffer, self.storage.positions(value), position, value)
        return self.code.load(buffer, offset, _part(value), lanes)

    def sample(self, value: Node, position: Node) -> Node:
        """A stream at any position that it has: in this call, or in its history."""
        return self.element(value, [position])

    def recent_samples(self, value: Node, shift: Node, limit: Size) -> Node:
        """A vector of a stream's samples, `shift` on from the columns. The interior is where they lie
        within this call and before `limit`."""
        positions, buffer = self.storage.positions(value), self.storage.homes[value]
        self.lowest.append(self.size(positions.origin) - shift)
        self.limits.append(self.size(limit) - shift)
        offset = self._stream_offset(buffer, positions, shift, value) + self.coordinates[-1]
        return self.code.load(buffer, offset, _part(value), self.lanes)


def _part(value: Node) -> int:
    """Which real number of each element in memory it is."""
    port = value.primitive.port(value)
    return port.part if port else 0
