"""Merged loops on a CPU. A task takes a band of rows, and keeps what passes between the loops in its
cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from kairo_plugins.kernels.loops.accumulators import Accumulator, Operation
from kairo_plugins.kernels.loops.rows import Nest, PassWork, RowPass, merged
from kairo_tool.api import (
    ROW,
    TASK,
    WORKER,
    Buffer,
    Code,
    CpuCosts,
    CpuEmitter,
    Group,
    Kernel,
    Level,
    Neighbour,
    Node,
    Point,
    Prefetch,
    Schedule,
    Size,
    Storage,
    Store,
    Work,
    apply,
    divided,
    instructions_for,
    plan,
    share,
    size,
)

_OVERLAP_A_BAND = 8
"""A band has so many rows for each that its neighbour computes too."""
_Memory = Mapping[Node, tuple[Buffer, Size]]
"""For each kept value, a buffer with a part for each thread, and the distance between its rows."""


@dataclass(frozen=True)
class _Ring:
    """The last few rows of a value, in a thread's own memory."""

    buffer: Buffer
    origin: Node
    """The offset of the column 0."""
    pitch: Node
    rows: int
    row: Node

    def start(self, down: Node | int) -> Node:
        return (
            self.origin + ((self.row + down) & (self.rows - 1)) * self.pitch if self.rows > 1 else self.origin
        )


@dataclass
class _Prefetching(PassWork):
    """While one pass computes, the memory would be idle. So it fetches what the lighter ones will need."""

    upcoming: Mapping[Node, Size] = field(default_factory=dict)

    def stores(self, point: Point) -> list[Store]:
        stores = super().stores(point)
        for value, ahead in self.upcoming.items() if point.lanes > 1 else ():
            home = self.storage.homes[value]
            offset = point.store(home, value.space, None, ()).offset + point.size(ahead)
            lanes_a_line = CpuCosts.cache_line // (home.dtype.size * home.width)
            stores += (Prefetch(home, offset + lane) for lane in range(0, point.lanes, lanes_a_line))
        return stores


class CpuRows(Kernel[CpuEmitter]):
    processors = ("cpu",)

    def merge(self, storage: Storage, schedule: Schedule) -> Schedule:
        return merged(storage, schedule)

    def claims(self, emitter: CpuEmitter, group: Group) -> Size:
        if not group.parts or group.anchor is not None:
            return 0
        if not (nest := Nest(emitter.storage, group.parts)).has_reduction:
            return 1
        return size.less(nest.longest, emitter.costs.longest_fused_row + 1)

    def steps(self, emitter: CpuEmitter, group: Group) -> Sequence[plan.Step]:
        storage, nest = emitter.storage, Nest(emitter.storage, group.parts)
        claim, like = self.claims(emitter, group), Work(storage)
        storage.temporaries |= {storage.homes[value].address: size.negate(claim) for value in nest.private}
        if not nest.has_reduction:
            like.versions, code = tuple(Level), emitter.code()
            return [emitter.launch(code, "rows", _sliding(emitter, code, nest), like=like)]
        memory = _ring_memory(storage, nest, size.multiply(nest.longest, claim))

        def whole_rows(lanes: int, levels: tuple[Level, ...]) -> Sequence[plan.Step]:
            like.versions, code = levels, emitter.code()
            rings = _rings(code, nest, memory, code.size(0))
            return [emitter.launch(code, "rows", _whole_rows(emitter, code, nest, rings, lanes), like=like)]

        # The sums must leave registers for their terms.
        is_crowded = any(
            sum(not Operation(v).widens_late for v in each.reductions) > 2 for each in nest.passes
        )
        return emitter.by_row_length(nest.longest, emitter.costs.row_lanes // (1 + is_crowded), whole_rows)


def _ring_memory(storage: Storage, nest: Nest, columns: Size) -> _Memory:
    # An odd number of cache lines, so that the rows do not compete for the same sets.
    pitch = storage.prepared(size.add(size.round_up(columns, 32), 16))
    return {
        value: (
            storage.reserve(
                size.multiply(nest.rows_of(value), pitch), storage.homes[value].dtype, plan.WORKERS
            ),
            pitch,
        )
        for value in nest.arrays
    }


def _rings(code: Code, nest: Nest, memory: _Memory, left: Node) -> dict[Node, _Ring]:
    return {
        value: _Ring(
            buffer, WORKER * code.size(buffer.stride) - left, code.size(pitch), nest.rows_of(value), ROW
        )
        for value, (buffer, pitch) in memory.items()
    }


def _instructions(emitter: CpuEmitter, passes: Sequence[RowPass]) -> int:
    """At one column."""
    bodies = (body for each in passes for body in (*each.bodies, *each.reductions.values()))
    values = (value for body in bodies for value in emitter.storage.fusion.computed(body))
    return instructions_for(value for value in values if value.space)


def _whole_rows(emitter: CpuEmitter, code: Code, nest: Nest, rings: Mapping[Node, _Ring], lanes: int) -> Size:
    """Gives the number of tasks."""
    costs, rows, scalars = emitter.costs, size.multiply(plan.BATCH, *nest.outer), dict[Node, Node]()
    band = costs.rows_a_task(nest.longest, costs.points_a_task(_instructions(emitter, nest.passes)))
    longest = max(nest.passes, key=lambda each: _instructions(emitter, [each]) * (each.columns != 1))
    with code.loop(*share(code, TASK, band, 0, rows), counter=ROW):
        for each in nest.passes:
            work = _Prefetching(emitter.storage, nest, each, scalars, rings)
            work.upcoming = _upcoming(nest, each) if each is longest else {}
            if each.columns == 1:
                work.single_column(code, ROW)
            else:
                work.conclude(code, ROW, _along_row(emitter, code, work, lanes))
    return size.ceil_divide(rows, band)


def _upcoming(nest: Nest, current: RowPass) -> dict[Node, Size]:
    """What the other passes will need next, and how far that lies beyond this pass's row."""
    turn = nest.passes.index(current)
    return {
        value: each.columns if number < turn else 0
        for number, each in reversed(list(enumerate(nest.passes)))
        if number != turn and each.columns == current.columns
        for value in nest.in_memory(each)
    }


def _along_row(emitter: CpuEmitter, code: Code, work: PassWork, lanes: int) -> dict[Node, Node]:
    operations = {value: Operation(value) for value in work.operands}

    def totals(left: Node, right: Node) -> dict[Node, Node]:
        work.accumulators = {
            value: Accumulator(code, operation, lanes) for value, operation in operations.items()
        }
        emitter.row(code, work, ROW, left, right, lanes)
        return {value: accumulator.total for value, accumulator in work.accumulators.items()}

    if not any(operation.is_delicate for operation in operations.values()):
        return totals(code.size(0), code.size(work.last))
    sums = {value: code.variable(operation.identity) for value, operation in operations.items()}
    chunk = min(operation.chunk(emitter.costs) for operation in operations.values())
    with code.loop(0, work.last, chunk) as left:
        parts = totals(left, apply("min", left + chunk, code.size(work.last)))
        code.assign(list(sums.values()), [operations[value](sums[value], parts[value]) for value in sums])
    return sums


def _sliding(emitter: CpuEmitter, code: Code, nest: Nest) -> Size:
    """A front moves down a tile of the band. Each pass runs as far ahead of it as later ones read. Rows
    beyond the edges are computed only if a periodic boundary reads them. Gives the number of tasks."""
    costs, columns, (*sheets, height) = emitter.costs, nest.longest, nest.outer or (1,)
    ahead, margin = max(each.ahead for each in nest.passes), max(each.margin for each in nest.passes)
    periodic = [a.offsets for _, _, a in nest.reads if isinstance(a, Neighbour) and a.boundary == "periodic"]
    wraps_rows = any(any(offsets[:-1]) for offsets in periodic)
    column_bytes = sum(nest.rows_of(value) * value.dtype.size for value in nest.arrays)
    is_tiled = not any(offsets[-1] for offsets in periodic)
    most = max(costs.cached_bytes(1 / 4) // max(column_bytes, 1), 16 * margin, 256)
    tile = size.round_up(size.evenly(columns, most), 16) if is_tiled else size.maximum(columns, 1)
    wanted = costs.rows_a_task(tile, costs.points_a_task(_instructions(emitter, nest.passes)))
    band = size.evenly(height, size.maximum(wanted, 2 * ahead * _OVERLAP_A_BAND))
    tiles, bands = size.ceil_divide(columns, tile), size.ceil_divide(height, band)

    rest, tile_number = divided(TASK, code.size(tiles))
    sheet, band_number = divided(rest, code.size(bands))
    (left, right), (top, bottom) = (
        share(code, tile_number, tile, 0, columns),
        share(code, band_number, band, 0, height),
    )
    memory = _ring_memory(emitter.storage, nest, size.add(tile, 2 * margin))
    rings, scalars = _rings(code, nest, memory, left - margin), dict[Node, Node]()
    with code.loop(top - 2 * ahead, bottom) as front:
        for each in nest.passes:
            line, count = front + each.ahead, code.size(height)
            is_ours = (line >= top) & (line < bottom) if each.ahead else None
            kept = {value: replace(ring, row=line) for value, ring in rings.items()}
            work = PassWork(emitter.storage, nest, each, scalars, kept, is_ours)
            is_due = line >= top - each.ahead
            with code.when(is_due if wraps_rows else is_due & (line >= 0) & (line < count)):
                actual = (
                    apply("remainder", apply("remainder", line, count) + count, count) if wraps_rows else line
                )
                code.define(ROW, sheet * count + actual)
                first, last = (
                    apply("max", left - each.margin, 0),
                    apply("min", right + each.margin, code.size(each.columns)),
                )
                emitter.row(code, work, ROW, first, last, emitter.costs.lanes * 2, ends=True)
    return size.multiply(plan.BATCH, *sheets, bands, tiles)
