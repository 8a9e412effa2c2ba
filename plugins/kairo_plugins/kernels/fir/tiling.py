"""The steps of a polyphase filter.

Its kernel computes whole tiles, and tests for no edge. Tiles in the middle of a segment go straight from
the source to the result. For those at its ends, the inputs are first copied to one padded run, history
and zeros included, and the outputs that belong to the segment are then copied out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kairo_plugins.kernels.fir.filters import Filter
from kairo_tool.api import Buffer, Node, Point, Size, Store, Work, plan, select, size

Launcher = Callable[[Work], Sequence[plan.Step]]


def filter_steps(fir: Filter, copy: Launcher, run: Launcher) -> Sequence[plan.Step]:
    storage, source = fir.storage, fir.value.operands[0]
    positions, source_positions = storage.positions(fir.value), storage.positions(source)
    most_tiles = size.ceil_divide(
        size.add(size.subtract(positions.end, positions.origin), fir.alignment), fir.tile
    )
    padded_inputs = storage.reserve(fir.inputs_for(most_tiles), fir.value.dtype)
    padded_outputs = storage.reserve(
        size.add(size.multiply(most_tiles, fir.tile), fir.overrun), fir.value.dtype
    )

    start = size.subtract(positions.first, size.remainder(positions.first, fir.alignment))
    tiles = storage.name(
        size.select(
            size.less(positions.first, positions.last),
            size.ceil_divide(size.subtract(positions.last, start), fir.tile),
            0,
        )
    )
    first, last = _middle(fir, start)
    has_middle = size.both(int(storage.homes[source].width == 1), size.less(first, last))
    middle_first, middle_last = (
        storage.name(size.select(has_middle, bound, tiles.variable)) for bound in (first, last)
    )

    part = f"{fir.variables}.part"
    direct, staged = size.equal(part, 1), size.subtract(1, size.equal(part, 1))
    first_tile = size.select(part, size.select(direct, middle_first.variable, middle_last.variable), 0)
    last_tile = size.select(
        part, size.select(direct, middle_last.variable, tiles.variable), middle_first.variable
    )
    copies = size.both(staged, size.less(0, fir.tiles))
    body = [
        plan.Set(fir.origin, size.add(start, size.multiply(first_tile, fir.tile))),
        plan.Set(fir.tiles, size.subtract(last_tile, first_tile)),
        *fir.source.bind(direct, storage.homes[source], padded_inputs),
        *fir.result.bind(direct, storage.homes[fir.value], padded_outputs),
        plan.Set(
            fir.source_skip, size.select(direct, size.subtract(fir.source_origin, source_positions.origin), 0)
        ),
        plan.Set(fir.result_skip, size.select(direct, size.subtract(fir.origin, positions.origin), 0)),
        *copy(CopyIn(storage, fir, padded_inputs, when=copies)),
        *run(fir),
        *copy(CopyOut(storage, fir, padded_outputs, when=copies)),
    ]
    return [tiles, middle_first, middle_last, plan.Loop(part, 3, tuple(body))]


def _present(fir: Filter) -> Size:
    """How far the source has been computed, or where it ended."""
    positions = fir.storage.positions(fir.value.operands[0])
    return size.minimum(positions.available, positions.last)


def _middle(fir: Filter, start: Size) -> tuple[Size, Size]:
    """The range of tiles whose inputs all lie in this call's buffer, and whose outputs in this segment."""
    positions, source_positions = (
        fir.storage.positions(fir.value),
        fir.storage.positions(fir.value.operands[0]),
    )

    def tiles_before(source_position: Size) -> Size:
        position = size.rescale(size.subtract(source_position, fir.start), fir.advance_by, fir.period)
        return size.ceil_divide(size.subtract(position, start), fir.tile)

    first = size.maximum(tiles_before(source_positions.origin), size.less(start, positions.first))
    whole = size.floor_divide(size.subtract(size.subtract(positions.last, fir.overrun), start), fir.tile)
    return first, size.minimum(tiles_before(size.subtract(_present(fir), fir.span)), whole)


def padded_sample(fir: Filter, point: Point) -> Node:
    source, position, present = fir.value.operands[0], point.coordinates[-1], _present(fir)
    if point.lanes > 1:
        point.limits.append(present)
        return point.read(source)
    # What lies before the history, or is not there yet, feeds only outputs that are thrown away.
    oldest = point.size(fir.storage.positions(source).origin) - fir.storage.rings[source].length
    exists = (position >= oldest) & (position < point.size(present))
    return select(exists, point.sample(source, select(exists, position, oldest)), 0)


@dataclass
class CopyIn(Work):
    filter: Filter
    padded: Buffer

    def __post_init__(self) -> None:
        self.name, self.vectorises = "copy_in", True
        self.first = self.filter.source_origin
        self.last = size.add(self.first, self.filter.inputs_for(self.filter.tiles))

    def stores(self, point: Point) -> list[Store]:
        position, sample = point.coordinates[-1], padded_sample(self.filter, point)
        offset = point.instance * point.size(self.padded.stride) - point.size(self.first) + position
        return [Store(self.padded, offset, (sample,), point.lanes)]


@dataclass
class CopyOut(Work):
    filter: Filter
    padded: Buffer

    def __post_init__(self) -> None:
        fir, self.positions = self.filter, self.storage.positions(self.filter.value)
        self.name, self.vectorises = "copy_out", True
        self.first = size.maximum(fir.origin, self.positions.first)
        self.last = size.minimum(
            size.add(fir.origin, size.multiply(fir.tiles, fir.tile)), self.positions.last
        )

    def stores(self, point: Point) -> list[Store]:
        value, start = self.filter.value, point.instance * point.size(self.padded.stride)
        offset = start - point.size(self.filter.origin) + point.coordinates[-1]
        sample = point.code.load(self.padded, offset, 0, point.lanes)
        return [point.store(self.storage.homes[value], value.space, self.positions, [sample])]
