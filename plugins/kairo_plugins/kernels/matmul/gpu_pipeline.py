"""Dense products of halves on NVIDIA's GPUs. A block computes 128 rows of up to 128 columns.

Shared memory has room for two slices of each factor. While the tensor cores take one, the next is on its way.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from kairo_plugins.kernels.matmul.gpu_slices import HAS_PIPELINE, THREADS, Finish, Slice, Stage, await_slices
from kairo_plugins.kernels.matmul.gpu_warps import GROUP, MEMBER, WARP_NUMBER, mma
from kairo_plugins.kernels.matmul.multiplication import LEFT, RIGHT, Multiplication
from kairo_tool.api import (
    F16,
    F32,
    THREAD,
    GpuEmitter,
    Node,
    Size,
    Store,
    apply,
    constant,
    divided_in_32_bits,
    mul_add,
    plan,
    size,
    vectors,
)

_HEIGHT, _DEPTH, _WARP_WIDTH = 128, 32, 32


def is_pipelined(emitter: GpuEmitter, product: Multiplication) -> Size:
    is_dense = product.tiles is None and not product.two_of_four
    if not (is_dense and product.factor_dtype is F16 and emitter.costs.has_tensor_cores):
        return 0
    return size.both(size.less(_WARP_WIDTH, product.sheet), size.less(_WARP_WIDTH, product.columns))


class PipelinedProduct:
    def __init__(self, emitter: GpuEmitter, product: Multiplication) -> None:
        self.emitter, self.product, self.code = emitter, product, emitter.code()
        self.width = _HEIGHT // (2 if size.less(_HEIGHT // 2, product.columns) == 0 else 1)
        left = Slice(product, LEFT, _HEIGHT, _DEPTH)
        self.slices = left, Slice(product, RIGHT, self.width, _DEPTH, left.end)
        self.halves = self.code.array(F16, 2 * self.slices[RIGHT].end)
        self.blocks, self.first_row, self.corner = product.block(self.code, _HEIGHT, self.width)

        # Each band of rows has 16 for each row of warps.
        across = self.width // _WARP_WIDTH
        self.band = 16 * THREADS // emitter.costs.warp // across
        down, right = divided_in_32_bits(WARP_NUMBER, self.code.size(across))
        self.warp_corner = down * 16, right * _WARP_WIDTH
        self.tiles = list(itertools.product(range(0, _HEIGHT, self.band), range(0, _WARP_WIDTH, 8)))
        """A warp's, of 16 by 8, from its corner."""

    def steps(self) -> Sequence[plan.Step]:
        code, turns = self.code, self.code.size(size.ceil_divide(self.product.depth, _DEPTH))
        sums = code.variables([constant(0, F32)] * 4 * len(self.tiles))
        with code.loop(0, turns + 1, unroll=1) as turn:
            with code.when(turn < turns, guards=False):
                for each in self.slices:
                    self._stage(turn).fetch(each, self.corner[each.side], turn * _DEPTH)
            with code.when(turn > 0, guards=False):
                self._multiply(sums, self._stage(turn - 1))
            await_slices(code)
        self._finish(sums)
        return [self.emitter.launch(code, "product", self.blocks, THREADS)]

    def _stage(self, turn: Node) -> Stage:
        return Stage(self.code, self.halves, self.first_row, (turn & 1) * self.slices[RIGHT].end)

    def _multiply(self, sums: Sequence[Node], stage: Stage) -> None:
        code = self.code
        with code.when(HAS_PIPELINE, guards=False):
            for inner in range(0, _DEPTH, 16):
                results = (
                    self._mma(stage, tile, inner, sums[4 * k : 4 * k + 4])
                    for k, tile in enumerate(self.tiles)
                )
                code.assign(sums, [vectors.extract(result, k) for result in results for k in range(4)])
        with code.otherwise(), code.loop(0, _DEPTH, unroll=1) as k:
            pairs = (
                [
                    code.load(self.halves, stage.start + own.distance(at, k) + own.start).cast(F32)
                    for own, at in zip(self.slices, place, strict=True)
                ]
                for place in self._places()
            )
            code.assign(sums, [mul_add(a, b, total) for (a, b), total in zip(pairs, sums, strict=True)])

    def _mma(self, stage: Stage, tile: tuple[int, int], inner: int, sums: Sequence[Node]) -> Node:
        left, right = (
            stage.fragments(own, self.warp_corner[own.side], tile[own.side] & -16, inner)
            for own in self.slices
        )
        return mma(left, right[tile[RIGHT] // 8 % 2 :: 2], sums)

    def _places(self) -> list[tuple[Node, Node]]:
        """The row and the column of each of a thread's sums."""
        top, left = self.warp_corner[0] + GROUP, self.warp_corner[1] + 2 * MEMBER
        return [
            (top + (row + y), left + (column + x))
            for row, column in self.tiles
            for y in (0, 8)
            for x in (0, 1)
        ]

    def _finish(self, sums: Sequence[Node]) -> None:
        """Each band goes through shared memory, so that what follows the product is written once."""
        code, product, pitch = self.code, self.product, self.width + 8
        totals, across = replace(self.halves, dtype=F32), self.width // self.emitter.costs.lanes
        (top, left), (first, x), count = (
            self.corner,
            divided_in_32_bits(THREAD, code.size(across)),
            len(sums) * self.band // _HEIGHT,
        )
        places = [row * pitch + column for row, column in self._places()[:count:2]]
        with code.loop(0, _HEIGHT, self.band, unroll=1) as start:
            for k, band in enumerate(range(0, _HEIGHT, self.band)):
                pairs = (vectors.pack(sums[j : j + 2]) for j in range(k * count, (k + 1) * count, 2))
                with code.when(start.equal(band), guards=False):
                    code.store(
                        *(
                            Store(totals, at, (pair,), 2, aligned=True)
                            for at, pair in zip(places, pairs, strict=True)
                        )
                    )
            code.barrier()
            with code.loop(
                first, apply("min", code.size(product.sheet) - top - start, self.band), THREADS // across
            ) as y:
                work = Finish(product.storage, product, totals, y * pitch - left)
                right = apply("min", left + self.width, code.size(product.columns))
                self.emitter.side_by_side(
                    code, work, self.first_row + top + start + y, left, right, x, code.size(across)
                )
            code.barrier()
