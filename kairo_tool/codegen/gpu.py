"""Loops for GPUs. A kernel is the work of one thread in a grid of blocks."""

import math
from collections.abc import Sequence
from dataclasses import replace

from kairo_tool.codegen.costs import GpuCosts
from kairo_tool.codegen.emitter import COLUMN, ROW, Emitter, Module, written_aside
from kairo_tool.codegen.loops import vectors
from kairo_tool.codegen.loops.code import BLOCK, THREAD, Code, divided_in_32_bits
from kairo_tool.codegen.loops.instructions import WIDEST_ACCESS, Load
from kairo_tool.codegen.loops.statements import values_in
from kairo_tool.codegen.plan import BATCH, Launch, Step
from kairo_tool.codegen.storage import Storage
from kairo_tool.codegen.work import Work
from kairo_tool.ir import size
from kairo_tool.ir.dtype import BOOL
from kairo_tool.ir.node import Node, apply, constant, node, select, walk
from kairo_tool.ir.size import Size


class GpuEmitter(Emitter):
    """The emitter for a GPU: blocks of threads."""

    def __init__(self, storage: Storage, module: Module, costs: GpuCosts) -> None:
        super().__init__(storage, module)
        self.costs = costs

    def launch(
        self, code: Code, name: str, tasks: Size, threads: int = 1, like: Work | None = None
    ) -> Launch:
        needed = sum(-(-count // WIDEST_ACCESS) * WIDEST_ACCESS for count in code.arrays.values())
        asks = self.costs.shared_bytes < needed <= self.costs.most_shared_bytes
        return replace(super().launch(code, name, tasks, threads, like), shared=needed * asks)

    def lanes_for(self, work: Work) -> int:
        return self.costs.lanes_for(self.footprint(work)) if work.vectorises else 1

    def map(self, work: Work) -> Sequence[Step]:
        """A block covers a stretch of one row, or several short rows. Where the arrays are aligned, a thread
        takes neighbouring points as one vector; where not, points a row of threads apart, which coalesces
        too."""
        code, costs, lanes = self.code(), self.costs, self.lanes_for(work)
        scalar = written_aside(work, work.point(code, ROW, COLUMN))
        width, bits = costs.threads_a_row(size.ceil_divide(work.columns, lanes))
        spans = size.ceil_divide(work.columns, size.multiply(width, lanes))
        spare = size.floor_divide(size.multiply(work.rows, work.columns), lanes * costs.threads_to_fill)
        starts_slowly = any(v.primitive.is_costly and COLUMN not in walk([v]) for v in values_in(scalar))
        passes = costs.most_passes if starts_slowly else size.minimum(spare, costs.most_passes)
        passes = size.maximum(size.minimum(passes, spans), 1)
        tiles = size.ceil_divide(spans, passes)

        band, tile = divided_in_32_bits(BLOCK, code.size(tiles))
        row, x, across = place_in_row(band * costs.threads + THREAD, code.size(bits))
        code.define(ROW, row)
        with code.when(code.size(work.rows) > ROW), code.loop(0, passes) as turn:
            span, last = across * lanes, code.size(work.last)
            left = (code.size(work.first) + tile * code.size(passes) * span) + turn * span
            if lanes == 1:
                with code.when(left + x < last, guards=False):
                    code.define(COLUMN, left + x)
                    code.extend(scalar)
            else:
                point = work.point(code, ROW, COLUMN, lanes, aligned=True)
                vector, own = written_aside(work, point), left + x * lanes
                start, stop = point.interior(work.first, work.last)
                is_aligned = code.size(size.both(*point.alignment)).differs(0)
                with code.when(is_aligned & (own >= start) & (own + lanes <= stop), guards=False):
                    code.define(COLUMN, own)
                    code.extend(vector)
                first, stride = select(is_aligned, own, left + x), select(is_aligned, code.size(1), across)
                with (
                    code.otherwise(),
                    code.loop(first, apply("min", first + stride * lanes, last), stride, COLUMN),
                ):
                    code.extend(scalar)
        blocks = size.multiply(tiles, size.ceil_divide(work.rows, size.floor_divide(costs.threads, width)))
        return [self.launch(code, work.name, blocks, costs.threads, work)]

    def side_by_side(
        self, code: Code, work: Work, row: Node, left: Node, right: Node, x: Node, across: Node, most: int = 4
    ) -> None:
        """A stretch of a row, along which `across` threads lie. This one is at `x`. They take vectors if all
        of it can be, and else single points. It starts a whole number of vectors into the row."""
        lanes = min(self.costs.lanes, most) if work.vectorises else 1
        is_whole = constant(False, BOOL)
        if lanes > 1:
            point = work.point(code, row, COLUMN, lanes, aligned=True)
            vector, (start, stop) = written_aside(work, point), point.interior(work.first, work.last)
            is_whole = code.size(size.both(size.divides(lanes, work.columns), *point.alignment)).differs(0)
            is_whole &= (start <= left) & (right <= stop)
            with code.when(is_whole), code.loop(left + x * lanes, right, across * lanes, COLUMN):
                code.extend(vector)
        with code.when(~is_whole), code.loop(left + x, right, across) as column:
            work.emit(work.point(code, row, column))

    def sequential(self, work: Work, threads: int | None = None) -> Sequence[Step]:
        """A thread for each row. By default blocks are small, which spreads few rows over the whole GPU."""
        code, threads = self.code(), threads or self.costs.warp
        code.define(ROW, BLOCK * threads + THREAD)
        with code.when(code.size(work.rows) > ROW):
            self.along_row(code, work, ROW)
        return [self.launch(code, work.name, size.ceil_divide(work.rows, threads), threads, work)]

    def window(self, work: Work, width: int) -> Sequence[Step]:
        """A block goes along each row, `width` columns at a time."""
        code, warp = self.code(), self.costs.warp
        threads = min(-(-width // warp) * warp, 2 * self.costs.threads)
        with code.loop(work.first, work.last, width) as left:
            with code.loop(
                left + THREAD, apply("min", left + width, code.size(work.last)), threads
            ) as column:
                work.emit(work.point(code, BLOCK, column))
            code.barrier()
        return [self.launch(code, work.name, work.rows, threads, work)]


def with_aligned_loads(code: Code, vector: Node) -> tuple[Node, Node]:
    """The same value, with each run of elements loaded at once; and the condition for that."""
    new, holds = dict[Node, Node](), constant(True, BOOL)
    for value in walk([vector]):
        new[value] = value.with_operands(new[operand] for operand in value.operands)
        if not (
            isinstance(load := value.primitive, Load)
            and value.space
            and (address := code.address(load.pointer))
        ):
            continue
        (offset,) = value.operands
        line = vectors.progression(offset) if offset.space else (offset, constant(1, offset.dtype))
        if line and line[1].value == 1:
            at_once = math.gcd(WIDEST_ACCESS // value.dtype.size, vectors.lanes_of(value) * load.width)
            holds &= code.size(size.divides(WIDEST_ACCESS, address)).differs(0)
            holds &= ((line[0] * load.width) & (at_once - 1)).equal(0)
            new[value] = node(replace(load, aligned=True), value.dtype, value.space, line[0])
    return new[vector], holds


def corner_of_block(code: Code, sizes: Sequence[Size], sides: Sequence[int]) -> tuple[Size, Node, list[Node]]:
    """Where blocks take boxes with these sides of each instance's array: how many there are, and this one's
    instance and first point."""
    counts, instance, corner = list(map(size.ceil_divide, sizes, sides)), BLOCK, list[Node]()
    for count, side in reversed(list(zip(counts, sides, strict=True))):
        instance, number = divided_in_32_bits(instance, code.size(count))
        corner.insert(0, number * side)
    return size.multiply(BATCH, *counts), instance, corner


def place_in_row(thread: Node, bits: Node) -> tuple[Node, Node, Node]:
    """Where `2 ** bits` threads lie along each row: a thread's row, its place there, and that number."""
    across = apply("shift_left", 1, bits)
    return thread >> bits, thread & (across - 1), across
