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

from kairo_plugins.kernels.matmul.gpu_warps import SIDE, THREADS, WARP_NUMBER, Cores, TensorCores, Warps
from kairo_plugins.kernels.matmul.multiplication import LEFT, Multiplication
from kairo_plugins.kernels.matmul.two_of_four import compressed, compressed_values
from kairo_tool.api import (
    BOOL,
    F16,
    I32,
    I64,
    THREAD,
    GpuEmitter,
    Node,
    Size,
    Store,
    apply,
    constant,
    masks,
    plan,
    size,
    vectors,
)

_TURN = vectors.variable("turn")
_WARPS = SIDE // masks.TILE
_RESULT_PITCH = SIDE + 4


@dataclass
class GpuProduct:
    emitter: GpuEmitter
    product: Multiplication

    def __post_init__(self) -> None:
        product, self.code, self.near = self.product, self.emitter.code(), self.product.sparse
        uses_tensor_cores = product.factor_dtype is F16 and self.emitter.costs.has_tensor_cores
        self.totals = self.code.array(product.dtype, (SIDE + 1) * _RESULT_PITCH)
        """The slices lie in the same memory, which is larger than they need."""
        self.warps: Warps = (
            TensorCores(self.code, self.totals, product.two_of_four)
            if uses_tensor_cores
            else Cores(self.code, self.totals)
        )
        self.lengths: tuple[Size, Size] = (product.sheet, product.columns)
        self.blocks, self.first_row, self.corner = product.block(self.code, SIDE, SIDE)

    def steps(self) -> Sequence[plan.Step]:
        """In each turn the block loads a slice of both factors, and each warp multiplies its part."""
        code, warps, (turns, start, is_needed) = self.code, self.warps, self._turns()
        sums = code.variables(warps.zeros())
        with code.loop(0, turns, counter=_TURN):
            code.store(*self._slice(self.near, start), *self._slice(1 - self.near, start))
            code.barrier()
            with code.when(is_needed, guards=False):
                warps.multiply(sums)
            code.barrier()
        places = ((near, far) if self.near == LEFT else (far, near) for near, far in warps.places())
        values = [vectors.extract(vector, k) for vector in sums for k in range(vectors.lanes_of(vector))]
        code.store(
            *(Store(self.totals, _in_result(*place), (v,)) for place, v in zip(places, values, strict=True))
        )
        code.barrier()
        self._finish()
        return [self.emitter.launch(code, "product", self.blocks, THREADS)]

    def _turns(self) -> tuple[Node, Node, Node]:
        """How many slices the block takes; and of the present one, its start and whether this warp needs
        it."""
        product, step = self.product, self.warps.depth
        if product.tiles is None:
            return self.code.size(size.ceil_divide(product.depth, step)), _TURN * step, constant(True, BOOL)
        # For each block: a count, then each slice's number with a bit for each warp below it.
        flags = np.pad(product.tiles, ((0, -len(product.tiles) % _WARPS), (0, 0))).reshape(
            -1, _WARPS, product.tiles.shape[1]
        )
        table = np.zeros((len(flags), 1 + flags.shape[2]), np.int32)
        for row, bits in zip(table, (1 << np.arange(_WARPS)) @ flags, strict=True):
            (used,) = bits.nonzero()
            row[: 1 + len(used)] = len(used), *(used << _WARPS | bits[used])
        buffer, first = (
            product.packed(table, I32),
            apply("quotient", self.corner[self.near], SIDE) * table.shape[1],
        )
        count, entry = (self.code.load(buffer, first + k).cast(I64) for k in (0, _TURN + 1))
        return count, (entry >> _WARPS) * step, ((entry >> WARP_NUMBER) & 1).equal(1)

    def _slice(self, side: int, start: Node) -> list[Store]:
        """Neighbouring threads read neighbouring addresses: along a left factor's lines, and across all
        others."""
        product, warps, is_near, depth = self.product, self.warps, side == self.near, self.warps.depth
        is_compressed = is_near and product.two_of_four and isinstance(warps, TensorCores)
        values = product.constant(side)
        if side == LEFT and values is None and not is_compressed:
            places = [
                ((THREAD >> 3) + y, (THREAD & 7) + k)
                for y in range(0, SIDE, THREADS // 8)
                for k in range(0, depth, 8)
            ]
            return [warps.put(is_near, line, k, self._value(side, line, start + k)) for line, k in places]
        line, half = THREAD & (SIDE - 1), apply("quotient", THREAD, SIDE)
        inner = [half * (depth // 2) + k for k in range(depth // 2)]
        if values is None:
            numbers = [self._value(side, line, start + k) for k in inner]
            if not is_compressed:
                return [warps.put(is_near, line, k, number) for k, number in zip(inner, numbers, strict=True)]
            kept, positions = compressed(numbers)
        else:
            lines = values.T if side == LEFT else values
            lines = np.pad(lines, ((0, -len(lines) % depth), (0, -lines.shape[1] % SIDE)))

            def read(table: np.ndarray, dtype: Any, row: Node) -> Node:
                return self.code.load(
                    product.packed(table, dtype), row * lines.shape[1] + (self.corner[side] + line)
                )

            if not is_compressed:
                return [
                    warps.put(is_near, line, k, read(lines, product.factor_dtype, start + k)) for k in inner
                ]
            halves, words = compressed_values(lines)
            kept = [read(halves, F16, (start >> 1) + half * (depth // 4) + k) for k in range(depth // 4)]
            positions = read(words, I32, (start >> 4) + half)
        assert isinstance(warps, TensorCores)
        return warps.put_compressed(line, half, kept, positions)

    def _value(self, side: int, line: Node, inner: Node) -> Node:
        return self.product.padded(self.code, side, self.first_row, self.corner[side] + line, inner)

    def _finish(self) -> None:
        """A thread keeps to one column, and takes every other row."""
        code, x = self.code, THREAD & (SIDE - 1)
        rows, columns = (
            code.size(length) - corner for length, corner in zip(self.lengths, self.corner, strict=True)
        )
        with (
            code.when(x < columns),
            code.loop(apply("quotient", THREAD, SIDE), apply("min", rows, SIDE), THREADS // SIDE) as y,
        ):
            point = self.product.result.point(code, self.first_row + self.corner[0] + y, self.corner[1] + x)
            code.store(*self.product.stores(point, code.load(self.totals, _in_result(y, x))))


def _in_result(row: Node, column: Node) -> Node:
    """Skewed, so that threads whose rows are four apart write to different banks."""
    return row * _RESULT_PITCH + (row >> 2) + column
