"""Cuts a stream into frames, and adds frames up to a stream."""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_tool.api import (
    F64,
    Buffer,
    Emitter,
    Group,
    Kernel,
    Node,
    Point,
    Size,
    Storage,
    Store,
    Work,
    apply,
    constant,
    plan,
    select,
    size,
    within,
)
from kairo_tool.api import primitives as p


class Frames(Kernel[Emitter]):
    primitives, is_standalone = (p.Frame,), False

    def value(self, point: Point, value: Node, operands: Sequence[Node]) -> Node:
        (source,), frame = value.operands, p.Frame.of(value)
        first, available = (
            point.coordinates[-2] * frame.hop(value) + frame.start,
            point.storage.positions(source).available,
        )
        if point.lanes > 1:
            return point.recent_samples(source, first, available)
        position, length = first + point.coordinates[-1], point.size(available)
        if frame.boundary == "mirror":
            # A spare frame reaches past the mirror image, into zeros.
            return point.element(
                source, [within(position, length, "mirror")], inside=position < length - frame.start
            )
        return point.element(source, [position], inside=(position >= 0) & (position < length))


class OverlapAdds(Kernel[Emitter]):
    """The chain that makes the frames has added them up, to one frame's length past the complete samples."""

    primitives = (p.OverlapAdd,)

    def __init__(self) -> None:
        self._tails: dict[Node, Buffer] = {}
        self.finished: set[Node] = set()
        """Those whose chain has rescaled their ends too."""

    def tail(self, storage: Storage, total: Node) -> Buffer:
        """The sums that earlier calls began beyond their end."""
        if total not in self._tails:
            self._tails[total] = storage.lasting(total.dtype, p.OverlapAdd.of(total).length)
        return self._tails[total]

    def overrun(self, value: Node) -> int:
        return p.OverlapAdd.of(value).length

    def steps(self, emitter: Emitter, group: Group) -> Sequence[plan.Step]:
        assert group.anchor is not None
        ends = () if group.anchor in self.finished else ends_of(emitter.storage, group.anchor)
        return [step for work in ends for step in emitter.map(work)]

    def carry_over(self, emitter: Emitter) -> None:
        for total in () if emitter.storage.program.signature["whole"] else self._tails:
            emitter.storage.plan.finish += emitter.map_like(total, _Suspend(emitter.storage, total))


@dataclass
class _SumWork(Work):
    """Frames add to positions up to one frame's length past those that are complete."""

    total: Node

    def __post_init__(self) -> None:
        self.positions, self.home = self.storage.positions(self.total), self.storage.homes[self.total]
        kernel, own = self.storage.fusion.kernels.of(self.total), p.OverlapAdd.of(self.total)
        assert isinstance(kernel, OverlapAdds)
        self.tail, self.length, self.hop = kernel.tail(self.storage, self.total), own.length, own.hop
        self.name, self.vectorises = type(self).__name__.strip("_").lower(), True
        self.first, self.last = self.span()

    def span(self) -> tuple[Size, Size]:
        raise NotImplementedError

    def offset(self, point: Point) -> Node:
        return point.start(self.home) - point.size(self.positions.origin) + point.coordinates[-1]


class Resume(_SumWork):
    """A call starts from the sums that the last one left."""

    def span(self) -> tuple[Size, Size]:
        self.when = size.equal(self.positions.first, self.positions.origin)
        return self.positions.origin, size.add(self.positions.origin, self.length)

    def stores(self, point: Point) -> list[Store]:
        offset = point.start(self.tail) - point.size(self.first) + point.coordinates[-1]
        return [
            Store(
                self.home,
                self.offset(point),
                (point.code.load(self.tail, offset, 0, point.lanes),),
                point.lanes,
            )
        ]


class Clear(_SumWork):
    """The positions that this segment's frames are the first to reach."""

    def span(self) -> tuple[Size, Size]:
        return size.add(self.positions.first, self.length), size.add(self.positions.last, self.length)

    def stores(self, point: Point) -> list[Store]:
        return [Store(self.home, self.offset(point), (constant(0, self.home.dtype),), point.lanes)]


class _Suspend(_SumWork):
    def span(self) -> tuple[Size, Size]:
        self.when = size.negate(plan.FINAL)
        return self.positions.end, size.add(self.positions.end, self.length)

    def stores(self, point: Point) -> list[Store]:
        offset = point.start(self.tail) - point.size(self.first) + point.coordinates[-1]
        return [
            Store(
                self.tail,
                offset,
                (point.code.load(self.home, self.offset(point), 0, point.lanes),),
                point.lanes,
            )
        ]


@dataclass
class RescaleEnd(_SumWork):
    """The frames are weighted for the middle of the stream. Near its ends fewer of them overlap."""

    is_start: bool

    def span(self) -> tuple[Size, Size]:
        self.vectorises, (addend,), positions = False, self.total.operands, self.positions
        timing = self.storage.fusion.timings.get(addend)
        # Until the streams end, no position that is complete lies past the frames so far.
        self.frames = (
            self.storage.clocks[timing].available if timing else self.storage.extents(addend.space, None)[0]
        )
        ramp = self.length - self.hop
        if self.is_start:
            return positions.first, size.minimum(positions.last, ramp)
        start = size.maximum(size.multiply(self.frames, self.hop), ramp)
        return size.maximum(positions.first, start), size.minimum(
            positions.last, size.add(start, self.length)
        )

    def stores(self, point: Point) -> list[Store]:
        offset = self.offset(point)
        return [Store(self.home, offset, (self.rescaled(point, point.code.load(self.home, offset)),))]

    def rescaled(self, point: Point, total: Node) -> Node:
        name, position = p.OverlapAdd.of(self.total).table, point.coordinates[-1]
        sums = self.storage.table(name, self.storage.program.tables[name], F64)
        newest, place = (apply(op, position, self.hop) for op in ("quotient", "remainder"))
        most = -(-self.length // self.hop)

        def of_nearest(frames: Node | int) -> Node:
            """The squared window here, summed over so many frames back from the newest that could reach."""
            row = apply("min", apply("max", frames + 0 * newest, 0), most)
            return point.code.load(sums, row * self.hop + place)

        weight = of_nearest(newest + 1) - of_nearest(newest + 1 - point.size(self.frames))
        value = total.cast(F64) * (of_nearest(most) / weight)
        return select(weight < p.LEAST_WEIGHT, 0, value).cast(self.home.dtype)


def ends_of(storage: Storage, total: Node) -> list[RescaleEnd]:
    return [RescaleEnd(storage, total, is_start) for is_start in (True, False)]
