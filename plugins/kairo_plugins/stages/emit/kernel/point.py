"""What the primitives come to at one point of a kernel, or at a vector of consecutive points.

A vector is asked for in the interior, where no read meets an edge or a stream's history, or at a row's end.
A single point may be anywhere.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Protocol

from kairo_plugins.stages.emit.kernel import code
from kairo_plugins.stages.emit.schedule import plan
from kairo_plugins.stages.emit.schedule.storage import Buffer, Storage, Window
from kairo_tool.api import (
    BOOL,
    F64,
    I32,
    I64,
    Node,
    Rate,
    Size,
    Space,
    apply,
    clock_of,
    constant,
    primitives,
    select,
    size,
)


class Line(Protocol):
    """A point's place in a line that goes through transforms."""

    def read(self, part: int) -> Node:
        """Of the result of the transform before."""

    def write(self, parts: Sequence[Node]) -> list[code.Store]:
        """The input of the next."""


@dataclass
class Point:
    storage: Storage
    arguments: code.Arguments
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
    side: int = 0
    """-1 or 1 for the vector at a row's very start or end, in a row of two vectors or more."""

    def value(self, value: Node, operands: Sequence[Node]) -> Node:
        """`value`, from those of its operands that are read at this same point."""
        match value.op:
            case "param":
                names = [param["name"] for param in self.storage.fusion.program.signature["params"]]
                return self.slot(Buffer(plan.PARAMS, 1, F64), names.index(value.attributes[0]), value)
            case "step":
                return self.size(plan.step_variable(value.attributes[0]))
            case "index":
                (axis,) = value.attributes
                # An axis of 1 may be stretched over one of the kernel's that is longer.
                return constant(0, I64) if value.space[axis] == 1 else self.index(axis - len(value.space))
            case "extent":
                return self.size(size.from_json(value.attributes[0]))
            case "fft":
                assert self.line
                return self.line.read(value.attributes[0])
            case "shift":
                return self.read(self.storage.source_of(value), *value.attributes)
            case "tap":
                return self._tap(value, operands[0])
            case "instance":
                return self.instance_of(value)
            case "tick":
                return self._tick(value)
            case "tick_fraction":
                _, rest, period = self._ticks(value.attributes[0], _rate(value))
                return apply("remainder", rest, period).cast(value.dtype) * (1 / period)
            case "ramp":
                return self._ramp(value, operands[0])
            case "toggles":
                # Its slot holds the count of earlier segments, which is odd if the flag was set.
                earlier = self.slot(*self.storage.slots[value], value)
                return earlier + ((earlier ^ operands[0].cast(I64)) & 1)
        return code.like(value, operands)

    def size(self, value: Size) -> Node:
        return self.arguments.size(value)

    def index(self, axis: int) -> Node:
        """Each lane's coordinate, on an axis counted from the last."""
        return self.coordinates[axis] + (code.lane(self.lanes) if axis == -1 else 0)

    def instance_of(self, value: Node | None) -> Node:
        """Which of a value's instances belongs here. A group has that of its first member."""
        if value is None or (value in self.storage.fusion.reduced) == self.storage.by_groups:
            return self.instance
        group = self.size(primitives.GROUP)
        return self.instance * group if self.storage.by_groups else apply("quotient", self.instance, group)

    def start(self, buffer: Buffer, value: Node | None = None) -> Node:
        """Where this instance's part of a buffer begins."""
        return constant(0, I64) if buffer.stride == 0 else self.instance_of(value) * self.size(buffer.stride)

    def slot_offset(self, row: int, value: Node | None = None) -> Node:
        """In a buffer that has a row of instances for each of several scalars."""
        return self.size(plan.INSTANCES) * row + self.instance_of(value) if row else self.instance_of(value)

    def slot(self, buffer: Buffer, row: int, value: Node | None = None) -> Node:
        return self.arguments.load(buffer, self.slot_offset(row, value))

    def read(
        self,
        value: Node,
        offsets: Sequence[int] | None = None,
        boundary: str = "zero",
        home: Buffer | None = None,
    ) -> Node:
        """A stored value at this point, or at a neighbour."""
        buffer, part = home or self.storage.homes[value], _part(value)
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
            elif offset:
                if boundary == "zero":
                    moved = coordinates[axis] + offset
                    inside &= moved >= 0 if offset < 0 else moved < self.size(extent)
                coordinates[axis] = self._neighbour(coordinates[axis], offset, extent, boundary)
        offset_node = self._offset(self.start(buffer, value), extents, coordinates)
        if self.lanes == 1 or not extents or extents[-1] == 1:
            return select(inside, self.arguments.load(buffer, offset_node, part), 0)
        if 0 < self.side * offsets[-1] < self.lanes:
            across = self.size(size.multiply(size.add(extents[-1], -self.lanes), -self.side))
            own, opposite = (
                self.arguments.load(buffer, offset_node + k, part, self.lanes) for k in (0, across)
            )
            return select(inside, code.shifted_over_edge(own, opposite, offsets[-1], boundary), 0)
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
        if ring and inside is not None:
            safe = [select(inside, coordinate, 0) for coordinate in place[1:]]
            position = select(inside, place[0], self.size(storage.window(value).origin) - 1)
            return select(inside, self.element(value, [position, *safe], lanes, home=home), 0)
        origin = self.size(storage.window(value).origin if timing else 0)
        offset = self._offset(self.start(buffer, value), extents, [place[0] - origin, *place[1:]])
        real_offset = offset * buffer.width + part
        if ring and (lanes == 1 or buffer.width == 1):
            slot = [place[0] & (ring.length - 1), *place[1:]]
            in_ring = self._offset(self.start(ring.buffer, value), extents, slot)
            return self.arguments.load_either(
                place[0] < origin, ring.buffer, in_ring, buffer, real_offset, lanes
            )
        if inside is None:
            return self.arguments.load(buffer, offset, part, lanes)
        zero = storage.table("zero", bytes(8), buffer.dtype)
        return self.arguments.load_either(inside, buffer, real_offset, zero, constant(0, I64))

    def store(self, buffer: Buffer, space: Space, window: Window | None, parts: Sequence[Node]) -> code.Store:
        if window and len(space) == 1:
            offset = self._stream_offset(buffer, window, self.coordinates[-1])
            skew = size.subtract(self.first, window.origin)
        elif window:
            extents, (frame, *others) = self.storage.extents(space, window.timing), self.coordinates
            offset = self._offset(self.start(buffer), extents, [frame - self.size(window.origin), *others])
            skew = extents[-1]
        else:
            extents = self._extents(space)
            offset = self._offset(self.start(buffer), extents, self.coordinates)
            skew = extents[-1] if len(extents) > 1 else 0
        stored = tuple(part.cast(buffer.dtype) for part in parts)
        return code.Store(buffer, offset, stored, self.lanes, self._aligned(buffer, skew))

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
        if self.wants_alignment and self.lanes > 1:
            self.alignment += [
                size.equal(size.remainder(buffer.address, 16), 0),
                size.equal(
                    size.remainder(size.select(size.less(1, plan.BATCH), buffer.stride, 0), self.lanes), 0
                ),
                size.equal(size.remainder(skew, self.lanes), 0),
            ]
        return self.wants_alignment and self.lanes > 1

    def _load_vector(self, buffer: Buffer, offset: Node, part: int, shift: int, skew: Size) -> Node:
        lanes, load = self.lanes, self.arguments.load
        if not self.wants_alignment or shift % lanes == 0:
            return load(buffer, offset + shift, part, lanes, self._aligned(buffer, skew))
        # A near neighbour shares most of its lanes with the aligned vector at this point.
        return code.pack([
            code.extract(load(buffer, offset, part, lanes, self._aligned(buffer, skew)), k)
            if 0 <= k < lanes
            else load(buffer, offset + k, part)
            for k in range(shift, shift + lanes)
        ])  # fmt: skip

    def _stream_offset(
        self, buffer: Buffer, window: Window, position: Node, value: Node | None = None
    ) -> Node:
        return self.start(buffer, value) - self.size(window.origin) + position

    def _read_stream(self, value: Node, buffer: Buffer, part: int, shift: int) -> Node:
        window, position = self.storage.window(value), self.coordinates[-1]
        if self.lanes == 1:
            current = not shift and self.first == window.first
            return (
                self.recent_sample(value, position, buffer)
                if current
                else self.sample(value, position + shift)
            )
        self.lowest.append(size.subtract(window.origin, shift))
        if shift and self.wants_alignment:
            # The aligned vector at this point is read too, and a source that lags has not got that far.
            self.limits.append(window.last)
        offset = self._stream_offset(buffer, window, position, value)
        return self._load_vector(buffer, offset, part, shift, size.subtract(self.first, window.origin))

    def recent_sample(self, value: Node, position: Node, home: Buffer | None = None) -> Node:
        """A stream at a position within this call."""
        buffer = home or self.storage.homes[value]
        return self.arguments.load(
            buffer, self._stream_offset(buffer, self.storage.window(value), position, value), _part(value)
        )

    def sample(self, value: Node, position: Node) -> Node:
        """A stream at any position that it has: in this call, or in its history."""
        return self.element(value, [position])

    def recent_samples(self, value: Node, shift: Node, limit: Size) -> Node:
        """A vector of a stream's samples, `shift` on from the columns. The interior is where they lie
        within this call and before `limit`."""
        window, buffer = self.storage.window(value), self.storage.homes[value]
        self.lowest.append(self.size(window.origin) - shift)
        self.limits.append(self.size(limit) - shift)
        offset = self._stream_offset(buffer, window, shift, value) + self.coordinates[-1]
        return self.arguments.load(buffer, offset, _part(value), self.lanes)

    def _tap(self, tap: Node, delay: Node) -> Node:
        source, position = self.storage.source_of(tap), self.coordinates[-1]
        if self.lanes == 1:
            return self.sample(source, position - delay)
        window, buffer = self.storage.window(source), self.storage.homes[source]
        self.lowest.append(size.add(window.origin, tap.attributes[1]))
        offset = (
            self._stream_offset(buffer, window, position, source)
            - delay
            + (code.lane(self.lanes) if delay.space else 0)
        )
        return self.arguments.load(buffer, offset, _part(source), self.lanes)

    def _ticks(self, source_rate: Rate, rate: Rate) -> tuple[Node, Node, int]:
        """Each lane's position in the source is `whole + rest / period`; only `rest` is a vector."""
        advance, period = Fraction(source_rate, rate).as_integer_ratio()
        scaled = self.coordinates[-1] * advance
        rest = apply("remainder", scaled, period).cast(I32) + code.lane(self.lanes, I32) * advance
        return apply("quotient", scaled, period), rest, period

    def _tick(self, tick: Node) -> Node:
        source, (boundary, offset) = tick.operands[0], tick.attributes
        window, buffer, rate = self.storage.window(source), self.storage.homes[source], _rate(tick)
        whole, rest, period = self._ticks(window.timing.rate, rate)
        available = window.available
        if self.lanes == 1 and boundary == "zero":
            return self.element(source, [whole], inside=whole < self.size(available))
        if self.lanes == 1:
            return self.sample(
                source, apply("min", apply("max", whole + offset, 0), self.size(available) - 1)
            )

        if window.timing.rate == rate:
            return self.recent_samples(source, self.size(offset), size.minimum(available, window.last))
        start = self._stream_offset(buffer, window, whole, source) + offset
        part = _part(source)
        spans_two = window.timing.rate * self.lanes <= rate
        self.lowest.append(size.rescale(size.subtract(window.origin, offset), window.timing.rate, rate))
        self.limits.append(
            size.rescale(
                size.subtract(size.minimum(available, window.last), offset + spans_two),
                window.timing.rate,
                rate,
            )
        )
        if spans_two:
            return select(rest < period, *(self.arguments.load(buffer, start + k, part) for k in (0, 1)))
        return self.arguments.load(buffer, start + apply("quotient", rest, period).cast(I64), part)

    def _ramp(self, ramp: Node, increment: Node) -> Node:
        """Its slot holds the sum of the increments of earlier segments."""
        start, elapsed = constant(0, I64), self.coordinates[-1]
        if ramp in self.storage.slots:
            start = self.slot(*self.storage.slots[ramp], ramp)
            elapsed -= self.size(ramp_position(self.storage.window(ramp), self.storage.window(ramp).first))
        return (start + elapsed * increment) + (code.lane(self.lanes) * increment if self.lanes > 1 else 0)


def ramp_position(window: Window, position: Size) -> Size:
    """A ramp that runs ahead has added one increment fewer than it has samples."""
    return size.maximum(size.subtract(position, window.timing.lead), 0)


def _part(value: Node) -> int:
    """Which real number of each element in memory it is."""
    return value.attributes[1] if value.op == "input" else 0


def _rate(value: Node) -> Rate:
    clock = clock_of(value.space)
    assert clock
    return clock.rate
