"""Merged loops on a GPU. Some threads of a block lie along each row, and keep what passes between the loops
in shared memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kairo_plugins.kernels.loops.accumulators import Accumulator, Operation, across_threads
from kairo_plugins.kernels.loops.rows import Nest, PassWork, merged
from kairo_tool.api import (
    BLOCK,
    COLUMN,
    F64,
    ROW,
    THREAD,
    Buffer,
    Code,
    GpuEmitter,
    Group,
    Kernel,
    Node,
    Schedule,
    Size,
    Storage,
    apply,
    place_in_row,
    plan,
    size,
    written_aside,
)


@dataclass(frozen=True)
class _Row:
    buffer: Buffer
    origin: Node

    def start(self, down: Node | int) -> Node:
        return self.origin


class GpuRows(Kernel[GpuEmitter]):
    processors = ("gpu",)

    def merge(self, storage: Storage, schedule: Schedule) -> Schedule:
        return merged(storage, schedule, slides=False)

    def claims(self, emitter: GpuEmitter, group: Group) -> Size:
        if not group.parts or not (
            columns := _columns_a_thread(emitter, nest := Nest(emitter.storage, group.parts))
        ):
            return 0
        return size.less(nest.longest, emitter.costs.threads * columns + 1)

    def steps(self, emitter: GpuEmitter, group: Group) -> Sequence[plan.Step]:
        storage, costs, nest, code = (
            emitter.storage,
            emitter.costs,
            Nest(emitter.storage, group.parts),
            emitter.code(),
        )
        storage.temporaries |= {
            storage.homes[v].address: size.negate(self.claims(emitter, group)) for v in nest.private
        }
        most, rows = _columns_a_thread(emitter, nest), size.multiply(plan.BATCH, *nest.outer)
        # A row has up to a warp if each thread then has a vector, and more where it needs their memory.
        bits = size.maximum(
            size.ceil_log2(size.ceil_divide(nest.longest, 4), costs.warp.bit_length() - 1),
            size.ceil_log2(size.ceil_divide(nest.longest, most), costs.threads.bit_length() - 1),
        )
        if isinstance(nest.longest, int) and isinstance(bits, int):
            most = max(-(-nest.longest // (4 << bits)) * 4, 4)
        wanted, x, across = place_in_row(BLOCK * costs.threads + THREAD, code.size(bits))
        # Spare threads do no work, but must reach the barriers.
        code.define(ROW, apply("min", wanted, code.size(rows) - 1))
        is_real, origin = wanted < code.size(rows), (THREAD - x) * most
        kept = {
            v: _Row(code.array(storage.homes[v].dtype, costs.threads * most), origin) for v in nest.arrays
        }
        exchange, scalars = code.array(F64, costs.threads), dict[Node, Node]()
        for each in nest.passes:
            work = PassWork(storage, nest, each, scalars, kept)
            if each.columns != 1:
                _along_row(emitter, code, work, is_real, x, across)
            work.is_ours = is_real & x.equal(0)
            if each.columns == 1:
                work.single_column(code, ROW)
                continue
            totals = {
                value: across_threads(
                    code, own.operation, own.total, code.size(bits), replace(exchange, dtype=value.dtype)
                )
                for value, own in work.accumulators.items()
            }
            work.conclude(code, ROW, totals)
            if not kept.keys().isdisjoint(each.made):
                code.barrier()
        threads = size.multiply(rows, size.two_to_the(bits, costs.threads.bit_length() - 1))
        return [emitter.launch(code, "rows", size.ceil_divide(threads, costs.threads), costs.threads)]


def _columns_a_thread(emitter: GpuEmitter, nest: Nest) -> int:
    """As many as shared memory has room for; 0 if that is less than a vector."""
    costs, column_bytes = emitter.costs, sum(emitter.storage.homes[value].dtype.size for value in nest.arrays)
    fitting = (costs.shared_bytes // costs.threads - F64.size) // max(column_bytes, 1)
    return min(fitting - fitting % 4, costs.most_columns_a_thread)


def _along_row(emitter: GpuEmitter, code: Code, work: PassWork, is_real: Node, x: Node, across: Node) -> None:
    """As vectors if all of the row can be, and else as single points."""
    lanes, last = emitter.costs.lanes, code.size(work.last)
    work.accumulators = {value: Accumulator(code, Operation(value), lanes) for value in work.operands}
    is_scalar = is_real
    if lanes > 1:
        point = work.point(code, ROW, COLUMN, lanes, aligned=True)
        vector, (start, stop) = written_aside(work, point), point.interior(0, work.last)
        is_whole = code.size(size.both(size.divides(lanes, work.last), *point.alignment)).differs(0)
        is_whole &= start.equal(0) & stop.equal(last)
        with code.when(is_real & is_whole), code.loop(x * lanes, last, across * lanes, COLUMN):
            code.extend(vector)
        is_scalar &= ~is_whole
    with code.when(is_scalar), code.loop(x, last, across) as column:
        work.emit(work.point(code, ROW, column))
