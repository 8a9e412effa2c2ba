"""Merged loops on a GPU. Some threads of a block lie along each row, and keep what passes between the loops
in shared memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kairo_plugins.kernels.loops.accumulators import Operation, ThreadAccumulator, across_threads
from kairo_plugins.kernels.loops.rows import Nest, PassWork, RowPass, merged
from kairo_tool.api import (
    BLOCK,
    F64,
    ROW,
    SAME_POINT,
    THREAD,
    Buffer,
    GpuCosts,
    GpuEmitter,
    Group,
    Kernel,
    Node,
    Point,
    Schedule,
    Size,
    Storage,
    Store,
    apply,
    place_in_row,
    plan,
    size,
)


@dataclass(frozen=True)
class _Row:
    buffer: Buffer
    origin: Node

    def start(self, down: Node | int) -> Node:
        return self.origin


@dataclass
class _Staging(PassWork):
    """It also copies what later passes will read again."""

    staged: Mapping[Node, _Row] = field(default_factory=dict)

    def stores(self, point: Point) -> list[Store]:
        copies = (
            Store(
                row.buffer,
                row.origin + point.coordinates[-1],
                (point.read(value),),
                point.lanes,
                point.wants_alignment,
            )
            for value, row in self.staged.items()
        )
        return [*super().stores(point), *copies]


class GpuRows(Kernel[GpuEmitter]):
    processors = ("gpu",)

    def merge(self, storage: Storage, schedule: Schedule) -> Schedule:
        return merged(storage, schedule)

    def claims(self, emitter: GpuEmitter, group: Group) -> Size:
        if not group.parts or not (nest := Nest(emitter.storage, group.parts)).has_reduction:
            return 0
        columns = _columns_a_thread(emitter.costs, _owners(emitter.costs, nest), nest)
        return columns and size.less(nest.longest, emitter.costs.threads * columns + 1)

    def steps(self, emitter: GpuEmitter, group: Group) -> Sequence[plan.Step]:
        storage, costs, code = emitter.storage, emitter.costs, emitter.code()
        nest, claim = Nest(storage, group.parts), self.claims(emitter, group)
        storage.temporaries |= {storage.homes[v].address: size.negate(claim) for v in nest.private}
        owners, rows = _owners(costs, nest), size.multiply(plan.BATCH, *nest.outer)
        bits = costs.bits_a_row(nest.longest, most := _columns_a_thread(costs, owners, nest))
        if isinstance(nest.longest, int) and isinstance(bits, int):
            most = max(-(-nest.longest // (4 << bits)) * 4, 4)
        wanted, x, across = place_in_row(BLOCK * costs.threads + THREAD, code.size(bits))
        # Spare threads do no work, but must reach the barriers.
        code.define(ROW, apply("min", wanted, code.size(rows) - 1))
        is_real, origin = wanted < code.size(rows), (THREAD - x) * most
        arrays = {
            v: code.array(storage.homes[v].dtype, costs.threads * most)
            for v in dict.fromkeys(owners.values())
        }
        kept = {value: _Row(arrays[owners[value]], origin) for value in nest.arrays}
        exchange, scalars = code.array(F64, costs.threads), dict[Node, Node]()
        for each in nest.passes:
            staged = {v: _Row(arrays[owners[v]], origin) for v in owners if nest.reread.get(v) is each}
            work = _Staging(storage, nest, each, scalars, dict(kept), staged=staged)
            if each.columns == 1:
                work.is_ours = is_real & x.equal(0)
                work.single_column(code, ROW)
                continue
            work.accumulators = {v: ThreadAccumulator(code, Operation(v)) for v in work.operands}
            with code.when(is_real):
                emitter.side_by_side(code, work, ROW, code.size(0), code.size(work.last), x, across)
            work.is_ours = is_real & x.equal(0)
            totals = {
                v: across_threads(code, costs, own, code.size(bits), exchange)
                for v, own in work.accumulators.items()
            }
            work.conclude(code, ROW, totals)
            if each is not nest.passes[-1] and owners:
                code.barrier()
            kept |= staged
        return [emitter.launch(code, "rows", costs.blocks_for(rows, bits), costs.threads)]


def _owners(costs: GpuCosts, nest: Nest) -> dict[Node, Node]:
    """For each value in shared memory, the first that has the same array. Those that could be read again from
    global memory are there only if a thread then takes no fewer columns."""
    least, most = _sharing(nest, {}), _sharing(nest, nest.reread)
    return most if _columns_a_thread(costs, most, nest) == _columns_a_thread(costs, least, nest) else least


def _sharing(nest: Nest, staged: Mapping[Node, RowPass]) -> dict[Node, Node]:
    """The last pass that reads a value may write over it, point by point."""
    makers, homes = {**staged, **{value: nest.kept[value] for value in nest.arrays}}, nest.storage.homes
    owners, free = dict[Node, Node](), list[Node]()
    for each in nest.passes:
        for value, owner in owners.items():
            readers = nest.readers(value)
            if readers[-1][0] is each and all(access == SAME_POINT for _, access in readers):
                free.append(owner)
        for value in (value for value, maker in makers.items() if maker is each):
            owners[value] = next((v for v in free if homes[v].dtype is homes[value].dtype), value)
            free = [v for v in free if v is not owners[value]]
    return owners


def _columns_a_thread(costs: GpuCosts, owners: Mapping[Node, Node], nest: Nest) -> int:
    """As many as shared memory has room for; 0 if that is less than a vector."""
    column_bytes = sum(nest.storage.homes[value].dtype.size for value in set(owners.values()))
    fitting = (costs.shared_bytes // costs.threads - F64.size) // max(column_bytes, 1)
    return min(fitting - fitting % 4, costs.most_columns_a_thread)
