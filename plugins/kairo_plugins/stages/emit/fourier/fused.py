"""A scene's own chains of transforms as jobs, and the steps around an overlap-add."""

from collections.abc import Mapping
from dataclasses import dataclass

from kairo_plugins.stages.emit.fourier.lines import Lines, Transform
from kairo_plugins.stages.emit.kernel import code
from kairo_plugins.stages.emit.kernel.point import Point
from kairo_plugins.stages.emit.kernel.work import Compute, Work
from kairo_plugins.stages.emit.schedule import plan
from kairo_plugins.stages.emit.schedule.fusion import Chain
from kairo_plugins.stages.emit.schedule.storage import Storage
from kairo_tool.api import F64, LEAST_WEIGHT, Node, Size, apply, constant, select, size


class Link(Compute):
    def store(self, point: Point, value: Node, values: Mapping[Node, Node]) -> list[code.Store]:
        if value.op == "fft_input":
            assert point.line
            parts = self.evaluate(point, value.operands, values)
            return point.line.write([parts[operand] for operand in value.operands])
        if value.op != "addend":
            return super().store(point, value, values)
        total = sum_of(self.storage, value)
        home, (frame, column) = self.storage.homes[total], point.coordinates
        offset = (
            point.start(home)
            + frame * value.attributes[0]
            - point.size(self.storage.window(total).origin)
            + column
        )
        return [
            code.Store(
                home,
                offset,
                (point.arguments.load(home, offset, 0, point.lanes) + values[value],),
                point.lanes,
            )
        ]


def sum_of(storage: Storage, addend: Node) -> Node:
    return next(total for total in storage.tails if total.operands[0] is addend)


def chain_job(storage: Storage, chain: Chain) -> tuple[Lines, Node | None]:
    """With the overlap-add that it ends in, if any."""
    phases = [Link(storage, kernel) for kernel in chain.links]
    feeds = [value for kernel in chain.links for value in kernel.stored if value.op == "fft_input"]
    transforms = [Transform(feed.attributes[0], size.from_json(feed.attributes[2])) for feed in feeds]
    total = next((sum_of(storage, value) for value in chain.links[-1].stored if value.op == "addend"), None)
    if total is None and feeds[0].attributes[1] == -2:
        return Lines(phases, transforms, feeds[0].dtype, across=True), None
    if total is None:
        first, last = phases[0], phases[-1]
        loaded = (
            v
            for v in first.nodes
            if storage.is_loaded(v, first.kernel) and len(v.space) == len(first.kernel.space)
        )
        reads, writes = (
            next((storage.homes[v] for v in values), None) for values in (loaded, last.kernel.stored)
        )
        return Lines(phases, transforms, feeds[0].dtype, reads=reads, writes=writes), None
    _, length, hop = total.attributes
    phases[-1].repeatable = False
    return Lines(phases, transforms, total.dtype, overlap=-(-length // hop)), total


@dataclass
class _SumWork(Work):
    """Frames add to positions up to one frame's length past those that are complete."""

    total: Node

    def __post_init__(self) -> None:
        self.window, self.home = self.storage.window(self.total), self.storage.homes[self.total]
        self.tail, (_, self.length, self.hop) = self.storage.tails[self.total], self.total.attributes
        self.name, self.vectorises = type(self).__name__.lower(), True
        self.first, self.last = self.positions()

    def positions(self) -> tuple[Size, Size]:
        raise NotImplementedError

    def offset(self, point: Point) -> Node:
        return point.start(self.home) - point.size(self.window.origin) + point.coordinates[-1]


class Resume(_SumWork):
    """A call starts from the sums that the last one left."""

    def positions(self) -> tuple[Size, Size]:
        self.when = size.equal(self.window.first, self.window.origin)
        return self.window.origin, size.add(self.window.origin, self.length)

    def stores(self, point: Point) -> list[code.Store]:
        offset = point.start(self.tail) - point.size(self.first) + point.coordinates[-1]
        return [
            code.Store(
                self.home,
                self.offset(point),
                (point.arguments.load(self.tail, offset, 0, point.lanes),),
                point.lanes,
            )
        ]


class Clear(_SumWork):
    """The positions that this segment's frames are the first to reach."""

    def positions(self) -> tuple[Size, Size]:
        return size.add(self.window.first, self.length), size.add(self.window.last, self.length)

    def stores(self, point: Point) -> list[code.Store]:
        return [code.Store(self.home, self.offset(point), (constant(0, self.home.dtype),), point.lanes)]


class Suspend(_SumWork):
    def positions(self) -> tuple[Size, Size]:
        self.when = size.negate(plan.FINAL)
        return self.window.end, size.add(self.window.end, self.length)

    def stores(self, point: Point) -> list[code.Store]:
        offset = point.start(self.tail) - point.size(self.first) + point.coordinates[-1]
        return [
            code.Store(
                self.tail,
                offset,
                (point.arguments.load(self.home, self.offset(point), 0, point.lanes),),
                point.lanes,
            )
        ]


@dataclass
class MendEnd(_SumWork):
    """The frames are weighted for the middle of the stream. Near its ends fewer of them overlap."""

    is_start: bool

    def positions(self) -> tuple[Size, Size]:
        self.vectorises, (addend,), window = False, self.total.operands, self.window
        timing = self.storage.fusion.timings.get(addend)
        # Until the streams end, no position that is complete lies past the frames so far.
        self.frames = (
            self.storage.windows[timing].available if timing else self.storage.extents(addend.space, None)[0]
        )
        ramp = self.length - self.hop
        if self.is_start:
            return window.first, size.minimum(window.last, ramp)
        start = size.maximum(size.multiply(self.frames, self.hop), ramp)
        return size.maximum(window.first, start), size.minimum(window.last, size.add(start, self.length))

    def stores(self, point: Point) -> list[code.Store]:
        name, position = self.total.attributes[0], point.coordinates[-1]
        sums = self.storage.table(name, self.storage.fusion.program.tables[name], F64)
        newest, place = (apply(op, position, self.hop) for op in ("quotient", "remainder"))
        most = -(-self.length // self.hop)

        def of_nearest(frames: Node | int) -> Node:
            """The squared window here, summed over so many frames back from the newest that could reach."""
            row = apply("min", apply("max", frames + 0 * newest, 0), most)
            return point.arguments.load(sums, row * self.hop + place)

        weight = of_nearest(newest + 1) - of_nearest(newest + 1 - point.size(self.frames))
        value = point.arguments.load(self.home, self.offset(point)).cast(F64) * (of_nearest(most) / weight)
        return [
            code.Store(
                self.home,
                self.offset(point),
                (select(weight < LEAST_WEIGHT, 0, value).cast(self.home.dtype),),
            )
        ]
