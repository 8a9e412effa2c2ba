"""The steps of a polyphase filter.

Its kernel computes whole tiles, and tests for no edge. Tiles in the middle of a segment go straight from
the source to the result. For those at its ends, the inputs are first copied to one padded run, history
and zeros included, and the outputs that belong to the segment are then copied out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kairo_plugins.stages.emit.kernel import code
from kairo_plugins.stages.emit.kernel.point import Point
from kairo_plugins.stages.emit.kernel.polyphase import Filter
from kairo_plugins.stages.emit.kernel.work import Work
from kairo_plugins.stages.emit.schedule import plan
from kairo_plugins.stages.emit.schedule.plan import Set, Step
from kairo_plugins.stages.emit.schedule.storage import Buffer, aim
from kairo_tool.api import Size, select, size

Launcher = Callable[[Work], Sequence[Step]]


def filter_steps(job: Filter, copy: Launcher, run: Launcher) -> Sequence[Step]:
    storage, source = job.storage, job.value.operands[0]
    window, source_window = storage.window(job.value), storage.window(source)
    most_tiles = size.ceil_divide(size.add(size.subtract(window.end, window.origin), job.alignment), job.tile)
    padded_inputs = storage.reserve(job.inputs_for(most_tiles), job.value.dtype)
    padded_outputs = storage.reserve(
        size.add(size.multiply(most_tiles, job.tile), job.overrun), job.value.dtype
    )

    start = size.subtract(window.first, size.remainder(window.first, job.alignment))
    tiles = storage.name(
        size.select(
            size.less(window.first, window.last),
            size.ceil_divide(size.subtract(window.last, start), job.tile),
            0,
        )
    )
    first, last = _middle(job, start)
    has_middle = size.both(int(storage.homes[source].width == 1), size.less(first, last))
    middle_first, middle_last = (
        storage.name(size.select(has_middle, bound, tiles.variable)) for bound in (first, last)
    )

    part = f"{job.variables}.part"
    direct, staged = size.equal(part, 1), size.subtract(1, size.equal(part, 1))
    first_tile = size.select(part, size.select(direct, middle_first.variable, middle_last.variable), 0)
    last_tile = size.select(
        part, size.select(direct, middle_last.variable, tiles.variable), middle_first.variable
    )
    copies = size.both(staged, size.less(0, job.tiles))
    body = [
        Set(job.origin, size.add(start, size.multiply(first_tile, job.tile))),
        Set(job.tiles, size.subtract(last_tile, first_tile)),
        *aim(job.source, direct, storage.homes[source], padded_inputs),
        *aim(job.result, direct, storage.homes[job.value], padded_outputs),
        Set(job.source_skip, size.select(direct, size.subtract(job.source_origin, source_window.origin), 0)),
        Set(job.result_skip, size.select(direct, size.subtract(job.origin, window.origin), 0)),
        *copy(CopyIn(storage, job, padded_inputs, when=copies)),
        *run(job),
        *copy(CopyOut(storage, job, padded_outputs, when=copies)),
    ]
    return [tiles, middle_first, middle_last, plan.Loop(part, 3, tuple(body))]


def _present(job: Filter) -> Size:
    """How far the source has been computed, or where it ended."""
    window = job.storage.window(job.value.operands[0])
    return size.minimum(window.available, window.last)


def _middle(job: Filter, start: Size) -> tuple[Size, Size]:
    """The range of tiles whose inputs all lie in this call's buffer, and whose outputs in this segment."""
    window, source_window = job.storage.window(job.value), job.storage.window(job.value.operands[0])

    def tiles_before(source_position: Size) -> Size:
        position = size.rescale(size.subtract(source_position, job.start), job.advance_by, job.period)
        return size.ceil_divide(size.subtract(position, start), job.tile)

    first = size.maximum(tiles_before(source_window.origin), size.less(start, window.first))
    whole = size.floor_divide(size.subtract(size.subtract(window.last, job.overrun), start), job.tile)
    return first, size.minimum(tiles_before(size.subtract(_present(job), job.span)), whole)


@dataclass
class CopyIn(Work):
    filter: Filter
    padded: Buffer

    def __post_init__(self) -> None:
        self.name, self.vectorises = "copy_in", True
        self.first = self.filter.source_origin
        self.last = size.add(self.first, self.filter.inputs_for(self.filter.tiles))

    def stores(self, point: Point) -> list[code.Store]:
        source, position, present = (
            self.filter.value.operands[0],
            point.coordinates[-1],
            _present(self.filter),
        )
        if point.lanes > 1:
            point.limits.append(present)
            sample = point.read(source)
        else:
            # What lies before the history, or is not there yet, feeds only outputs that are thrown away.
            oldest = point.size(self.storage.window(source).origin) - self.storage.rings[source].length
            exists = (position >= oldest) & (position < point.size(present))
            sample = select(exists, point.sample(source, select(exists, position, oldest)), 0)
        offset = point.instance * point.size(self.padded.stride) - point.size(self.first) + position
        return [code.Store(self.padded, offset, (sample,), point.lanes)]


@dataclass
class CopyOut(Work):
    filter: Filter
    padded: Buffer

    def __post_init__(self) -> None:
        job, self.window = self.filter, self.storage.window(self.filter.value)
        self.name, self.vectorises = "copy_out", True
        self.first = size.maximum(job.origin, self.window.first)
        self.last = size.minimum(size.add(job.origin, size.multiply(job.tiles, job.tile)), self.window.last)

    def stores(self, point: Point) -> list[code.Store]:
        value, start = self.filter.value, point.instance * point.size(self.padded.stride)
        offset = start - point.size(self.filter.origin) + point.coordinates[-1]
        sample = point.arguments.load(self.padded, offset, 0, point.lanes)
        return [point.store(self.storage.homes[value], value.space, self.window, [sample])]
