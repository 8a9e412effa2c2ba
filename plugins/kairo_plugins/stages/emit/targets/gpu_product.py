"""Matrix products on a GPU. A block computes 64 by 64 values, from slices of both factors in shared memory.

The two factors are treated alike, as lines that run along the inner axis. Of the `near` one, each of the four
warps takes 16 lines, and so can skip that factor's zero tiles, or hand it to `mma.sp`. All take the 64 lines
of the `far` one. The sums then go through shared memory, so that what follows them is written once, and
coalesces.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kairo_plugins.stages.emit.kernel import code
from kairo_plugins.stages.emit.kernel.products import LEFT, RIGHT, Multiplication
from kairo_plugins.stages.emit.kernel.work import Work
from kairo_plugins.stages.emit.schedule.plan import Step
from kairo_plugins.stages.emit.schedule.storage import Buffer
from kairo_plugins.stages.emit.targets.gpu_warps import (
    BLOCK,
    THREAD,
    THREADS,
    WARP_NUMBER,
    Cores,
    TensorCores,
    Warps,
)
from kairo_plugins.stages.emit.targets.kernels import COLUMN, Kernels
from kairo_plugins.stages.emit.targets.two_of_four import compressed, compressed_values
from kairo_tool.api import F16, I32, I64, Node, Size, apply, constant, masks, select, size

_TURN = code.variable("turn", inner=True)
_WARPS = BLOCK // masks.TILE
_RESULT_PITCH = BLOCK + 4


@dataclass
class GpuProduct:
    kernels: Kernels
    job: Multiplication

    def __post_init__(self) -> None:
        job, work = self.job, Work(self.job.storage)
        work.name, work.parts = "product", [job.result]
        self.draft = self.kernels.draft(work)
        self.named = self.draft.arguments.size
        self.near = job.sparse
        self.warps: Warps = (
            TensorCores(self.draft.arguments, job.two_of_four)
            if job.factor_dtype is F16 and self.kernels.vendor == "nvidia"
            else Cores(self.draft.arguments, job.dtype)
        )
        self.lengths: tuple[Size, Size] = (job.sheet, job.columns)
        down, across = (size.ceil_divide(length, BLOCK) for length in self.lengths)
        self.blocks = size.multiply(job.sheets, down, across)
        band, column = _divided(code.variable("block"), self.named(across))
        sheet, row = _divided(band, self.named(down))
        self.corner, self.first_row = (row * BLOCK, column * BLOCK), sheet * self.named(job.sheet)

    def steps(self) -> Sequence[Step]:
        draft, job, warps, printer = self.draft, self.job, self.warps, self.draft.printer
        turns, start, is_needed = self._turns()
        slices = printer.block([*self._slice(self.near, start), *self._slice(1 - self.near, start)])
        outer = draft.loop("total", warps.zeros(), lambda sums: ([], sums))
        sums = [
            code.variable(f"total{k}", v.dtype, code.lanes_of(v), inner=True)
            for k, v in enumerate(outer.results)
        ]
        loops = []
        for number, (count, advance) in enumerate(warps.ways()):
            loop = draft.loop(f"way{number}_", sums, advance)
            loops.append({"loop": loop, "count": printer.block(results=[select(is_needed, count, 0)])})
            sums = loop.results
        totals = Buffer("%tile", 0, job.dtype)
        places = ((near, far) if self.near == LEFT else (far, near) for near, far in warps.places())
        values = [code.extract(vector, k) for vector in outer.results for k in range(code.lanes_of(vector))]
        publish = [
            code.Store(totals, _in_result(y, x), (v,)) for (y, x), v in zip(places, values, strict=True)
        ]
        described: dict[str, Any] = {
            "turns": printer.block(results=[turns]).results[0],
            "outer": outer,
            "slices": slices,
            "ways": loops,
            "following": printer.block(results=sums).results,
            "publish": printer.block(publish),
            "finish": self._finish(totals),
            "shared": {"%tile": max(warps.shared_bytes, (BLOCK + 1) * _RESULT_PITCH * job.dtype.size)},
            "asks_architecture": isinstance(warps, TensorCores),
        }
        return [draft.launch("product", self.blocks, {}, THREADS, **described)]

    def _turns(self) -> tuple[Node, Node, Node]:
        """How many slices the block takes; and of the present one, its start and whether this warp needs
        it."""
        job, step = self.job, self.warps.depth
        if job.tiles is None:
            return self.named(size.ceil_divide(job.depth, step)), _TURN * step, constant(0, I64).equal(0)
        # For each block: a count, then each slice's number with a bit for each warp below it.
        flags = np.pad(job.tiles, ((0, -len(job.tiles) % _WARPS), (0, 0))).reshape(
            -1, _WARPS, job.tiles.shape[1]
        )
        table = np.zeros((len(flags), 1 + flags.shape[2]), np.int32)
        for row, bits in zip(table, (1 << np.arange(_WARPS)) @ flags, strict=True):
            (used,) = bits.nonzero()
            row[: 1 + len(used)] = len(used), *(used << _WARPS | bits[used])
        buffer, first = (
            job.packed(table, I32),
            apply("quotient", self.corner[self.near], BLOCK) * table.shape[1],
        )
        count, entry = (self.draft.arguments.load(buffer, first + k).cast(I64) for k in (0, _TURN + 1))
        return count, (entry >> _WARPS) * step, ((entry >> WARP_NUMBER) & 1).equal(1)

    def _slice(self, side: int, start: Node) -> list[code.Store]:
        """Neighbouring threads read neighbouring addresses: along a left factor's lines, and across all
        others."""
        job, warps, is_near, depth = self.job, self.warps, side == self.near, self.warps.depth
        is_compressed = is_near and job.two_of_four and isinstance(warps, TensorCores)
        values = job.constant(side)
        if side == LEFT and values is None and not is_compressed:
            places = [
                ((THREAD >> 3) + y, (THREAD & 7) + k)
                for y in range(0, BLOCK, THREADS // 8)
                for k in range(0, depth, 8)
            ]
            return [warps.put(is_near, line, k, self._value(side, line, start + k)) for line, k in places]
        line, half = THREAD & (BLOCK - 1), apply("quotient", THREAD, BLOCK)
        inner = [half * (depth // 2) + k for k in range(depth // 2)]
        if values is None:
            numbers = [self._value(side, line, start + k) for k in inner]
            if not is_compressed:
                return [warps.put(is_near, line, k, number) for k, number in zip(inner, numbers, strict=True)]
            kept, positions = compressed(numbers)
        else:
            lines = values.T if side == LEFT else values
            lines = np.pad(lines, ((0, -len(lines) % depth), (0, -lines.shape[1] % BLOCK)))

            def read(table: np.ndarray, dtype: Any, row: Node) -> Node:
                return self.draft.arguments.load(
                    job.packed(table, dtype), row * lines.shape[1] + (self.corner[side] + line)
                )

            if not is_compressed:
                return [warps.put(is_near, line, k, read(lines, job.factor_dtype, start + k)) for k in inner]
            halves, words = compressed_values(lines)
            kept = [read(halves, F16, (start >> 1) + half * (depth // 4) + k) for k in range(depth // 4)]
            positions = read(words, I32, (start >> 4) + half)
        assert isinstance(warps, TensorCores)
        return warps.put_compressed(line, half, kept, positions)

    def _value(self, side: int, line: Node, inner: Node) -> Node:
        """Beyond the inner axis it is 0. Lines beyond the last repeat that."""
        job, arguments, depth = self.job, self.draft.arguments, self.named(self.job.depth)
        line = apply("min", self.corner[side] + line, self.named(self.lengths[side]) - 1)
        within = apply("min", inner, depth - 1)
        if side == RIGHT:
            number = apply("quotient", self.first_row, self.named(size.maximum(job.sharing, 1)))
            value = job.right.value(job.right_point(arguments, number, within, line))
        else:
            value = job.left.value(job.left_point(arguments, self.first_row + line, within))
        return select(inner < depth, value, 0)

    def _finish(self, totals: Buffer) -> dict[str, Any]:
        """A thread keeps to one column, and takes every other row."""
        printer, arguments, x = self.draft.part(), self.draft.arguments, THREAD & (BLOCK - 1)
        rows, columns = (
            self.named(length) - corner for length, corner in zip(self.lengths, self.corner, strict=True)
        )
        point = self.job.result.point(arguments, self.first_row + self.corner[0] + COLUMN, self.corner[1] + x)
        body = printer.block(self.job.stores(point, arguments.load(totals, _in_result(COLUMN, x))))
        bounds = [
            x < columns,
            apply("quotient", THREAD, BLOCK),
            apply("min", rows, BLOCK),
            constant(THREADS // BLOCK, I64),
        ]
        return {
            "bounds": self.draft.printer.block(results=bounds).results,
            "prologue": printer.prologue,
            "body": body,
        }


def _in_result(row: Node, column: Node) -> Node:
    """Skewed, so that threads whose rows are four apart write to different banks."""
    return row * _RESULT_PITCH + (row >> 2) + column


def _divided(number: Node, divisor: Node) -> tuple[Node, Node]:
    """Counts of blocks fit in 32 bits, in which dividing is far cheaper."""
    a, b = number.cast(I32), apply("max", divisor, 1).cast(I32)
    return apply("quotient", a, b).cast(I64), apply("remainder", a, b).cast(I64)
