"""Matrix products on a CPU. A task is a block of the result.

For each stretch of the inner axis it packs the right factor into panels of 16 columns, which stay in the
second-level cache. A few rows of the left factor at a time are then packed and multiplied with all panels, in
tiles that fit the registers. Packing computes whatever element-wise work makes a factor, and what follows the
product is done on each few rows as soon as they are complete.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kairo_plugins.kernels.matmul.cpu_tasks import Finish, LeftRows, Piece, Tasks
from kairo_plugins.kernels.matmul.cpu_tiles import (
    DEPTH,
    PANEL,
    PITCH,
    WIDEST,
    Operands,
    multiply_steps,
    reads_in_place,
    takes_wide_tiles,
)
from kairo_plugins.kernels.matmul.multiplication import LEFT, RIGHT
from kairo_tool.api import Buffer, Node, Point, Size, Store, apply, plan, size, vectors

ROWS_AT_A_TIME = 48
MOST_ROWS = 1024
ROWS_AHEAD = 3
"""A panel takes too little of each row for the processor to see what comes next."""


@dataclass
class _Panels(Piece):
    """Columns beyond the last repeat it, since memory that is left as it was might hold slow subnormals."""

    number: Size
    stride: Size

    def __post_init__(self) -> None:
        super().__post_init__()
        self.repeatable = False

    def stores(self, point: Point) -> list[Store]:
        product, (row, y, x), column = self.product, self.place(point), point.coordinates[-1]
        if point.lanes == 1:
            column = apply("min", column, point.size(product.columns) - 1)
        inner = product.right_point(point.code, point.size(self.number), row, column, point.lanes)
        value = product.right.operand(inner).cast(product.dtype)
        # No vector may straddle two panels.
        point.lowest += [
            (bound + (PANEL - 1)) & -PANEL if isinstance(bound, Node) else size.round_up(bound, PANEL)
            for bound in inner.lowest
        ]
        point.limits += [*inner.limits, product.columns]
        offset = (x >> (PANEL.bit_length() - 1)) * point.size(self.stride) + y * PANEL + (x & (PANEL - 1))
        stores = [Store(self.buffer, offset, (value,), point.lanes)]
        if point.lanes > 1:
            later = apply("min", row + ROWS_AHEAD, point.size(product.depth) - 1)
            ahead = product.right_point(point.code, point.size(self.number), later, column, point.lanes)
            stores += vectors.prefetches(product.right.operand(ahead), later)
        return stores


class CpuProduct(Tasks):
    def steps(self) -> Sequence[plan.Step]:
        product, name = self.product, self.name
        height, width = self._block()
        down, across = (
            name(size.ceil_divide(product.sheet, height)),
            name(size.ceil_divide(product.columns, width)),
        )
        tasks = size.multiply(product.sheets, down, across)
        shared = self.flushed()
        # Neighbouring tasks have the same columns, so they find a constant's panels in the last-level cache.
        sheet, block = (
            size.floor_divide(plan.TASK, size.multiply(down, across)),
            size.floor_divide(plan.TASK, down),
        )
        self.top = name(size.multiply(size.remainder(plan.TASK, down), height))
        self.row = name(size.add(size.multiply(sheet, product.sheet), self.top))
        self.rows = name(size.minimum(size.subtract(product.sheet, self.top), height))
        self.left = name(size.multiply(size.remainder(block, across), width))
        self.right = name(size.minimum(size.add(self.left, width), product.columns))
        return [*shared, plan.Team(tasks, tuple(self._task()))]

    def _block(self) -> tuple[Size, Size]:
        """As large as the caches allow, and then smaller until all threads have work. No sum depends on
        it."""
        product, name = self.product, self.name
        columns = self.emitter.costs.cached_bytes(1 / 2) // (DEPTH * product.dtype.size)
        self.widest = size.minimum(size.round_up(product.columns, WIDEST), columns)
        work = size.multiply(
            size.maximum(product.sheet, 8), size.maximum(product.columns, PANEL), size.add(product.depth, 16)
        )
        busy = size.ceil_divide(
            size.multiply(plan.WORKERS, self.emitter.costs.tasks_a_thread), size.maximum(product.sheets, 1)
        )
        # A multiply-add runs in wider vectors than other work.
        least = self.emitter.costs.worth_a_task(instructions=1 / 2)
        wanted = name(size.maximum(size.minimum(busy, size.floor_divide(work, least)), 1))
        # Each cut across one factor makes the other be read once more, so the dearer one gets the cuts.
        left, right = (
            size.multiply(self._price(side), n)
            for side, n in ((LEFT, product.sheet), (RIGHT, product.columns))
        )
        cuts: Size = 1
        for doubled in (2**power for power in range(1, 7)):
            pays = size.less(size.multiply(left, doubled**2 // 2), size.multiply(right, wanted))
            cuts = size.select(pays, doubled, cuts)
        least_down = size.maximum(size.ceil_divide(product.sheet, MOST_ROWS), 1)
        cuts = size.minimum(cuts, size.ceil_divide(wanted, least_down))
        cuts = size.minimum(cuts, size.ceil_divide(product.columns, WIDEST))
        across = name(size.maximum(size.maximum(size.ceil_divide(product.columns, columns), cuts), 1))
        down = size.maximum(size.ceil_divide(wanted, across), least_down)
        height = size.round_up(size.maximum(size.ceil_divide(product.sheet, down), 1), PANEL)
        return name(height), name(
            size.round_up(size.maximum(size.ceil_divide(product.columns, across), 1), WIDEST)
        )

    def _price(self, side: int) -> int:
        """What getting a value of that factor costs, compared with the other."""
        product = self.product
        is_free = product.constant(side) is not None or (side == LEFT and reads_in_place(product))
        return 1 if is_free else 3 if product.gathers_columns(side) else 2

    def _task(self) -> list[plan.Step]:
        product, name, stretch, part = (
            self.product,
            self.name,
            self.storage.fresh_name(),
            self.storage.fresh_name(),
        )
        stretches = size.maximum(size.ceil_divide(product.depth, DEPTH), 1)
        # With one stretch, each few rows are complete at once, so all can use the same memory.
        is_long = size.less(1, stretches)
        tallest = size.minimum(
            self.storage.in_any_segment(product.left.rows), size.select(is_long, MOST_ROWS, ROWS_AT_A_TIME)
        )
        pitch = self.storage.prepared(size.add(self.widest, PANEL))
        sums = self.own(size.multiply(tallest, pitch))
        head = self.flushed()

        start = name(size.multiply(stretch, DEPTH))
        depth = name(size.minimum(size.subtract(product.depth, start), DEPTH))
        panels, packing = self._panels(stretch, start, depth)
        outer = [*self.flushed(), *packing]

        skipped = name(size.multiply(part, ROWS_AT_A_TIME))
        row, count = (
            name(size.add(self.row, skipped)),
            name(size.minimum(size.subtract(self.rows, skipped), ROWS_AT_A_TIME)),
        )
        own_sums = self.at(sums, size.multiply(skipped, is_long, pitch), pitch)
        rows, packing = (
            (None, ()) if reads_in_place(product) else self._rows(stretch, row, count, start, depth)
        )
        first_tile = size.add(self.top, skipped) if product.sparse == LEFT else self.left
        operands = Operands(
            rows,
            row,
            panels,
            own_sums,
            count,
            size.subtract(self.right, self.left),
            depth,
            stretch,
            first_tile,
        )
        finish = Finish(self.storage, product, own_sums, row, count, self.left, self.right)
        inner = [
            *self.flushed(),
            *packing,
            *multiply_steps(self.emitter, product, operands),
            *plan.only_if(size.equal(size.add(stretch, 1), stretches), self.emitter.map(finish)),
        ]
        parts = plan.Loop(part, size.ceil_divide(self.rows, ROWS_AT_A_TIME), tuple(inner))
        return [*head, plan.Loop(stretch, stretches, (*outer, parts))]

    def _panels(self, stretch: Size, start: Size, depth: Size) -> tuple[Buffer, Sequence[plan.Step]]:
        """The buffer's stride is that from one panel to the next."""
        product = self.product
        if (values := product.constant(RIGHT)) is not None:
            padded = np.pad(values, ((0, 0), (0, -values.shape[1] % WIDEST)))
            stretches = (padded[k : k + DEPTH] for k in range(0, len(padded) or 1, DEPTH))
            panels = [
                part.reshape(len(part), padded.shape[1] // PANEL, PANEL).swapaxes(0, 1).ravel()
                for part in stretches
            ]
            offset = size.add(size.multiply(start, padded.shape[1]), size.multiply(self.left, depth))
            return self.at(
                product.packed(np.concatenate(panels), product.dtype), offset, size.multiply(depth, PANEL)
            ), ()
        # One row more, so that a row's pieces do not all compete for one set of the cache.
        stride = self.storage.prepared(size.multiply(size.add(size.minimum(product.depth, DEPTH), 1), PANEL))
        buffer = self.own(size.multiply(size.floor_divide(self.widest, PANEL), stride), stride)
        number, right = (
            size.floor_divide(self.row, size.maximum(product.sharing, 1)),
            size.round_up(self.right, size.select(takes_wide_tiles(product), WIDEST, PANEL)),
        )
        work = _Panels(self.storage, product, buffer, start, depth, self.left, right, number, stride)
        return buffer, self._transposing(work) if product.is_right_transposed else self.emitter.map(work)

    def _transposing(self, work: _Panels) -> Sequence[plan.Step]:
        """Squares are loaded along the inner axis, and turned in registers. Single values fill the rest."""
        product, code, side = self.product, self.emitter.code(), self.emitter.costs.lanes
        start, depth, first, number = map(code.size, (work.row, work.count, work.first, work.number))
        whole, last = depth & -side, code.size(product.columns) - 1
        with code.loop(0, size.subtract(work.last, work.first), side) as x:
            columns = [apply("min", first + x + k, last) for k in range(side)]
            corner = (x >> (PANEL.bit_length() - 1)) * code.size(work.stride) + (x & (PANEL - 1))
            with code.loop(0, whole, side) as y:
                lines = vectors.transposed(
                    [product.down_right(code, number, start + y, at, side) for at in columns]
                )
                code.store(
                    *(
                        Store(work.buffer, corner + (y + k) * PANEL, (line,), side)
                        for k, line in enumerate(lines)
                    )
                )
            with code.loop(whole, depth) as y, code.loop(0, side) as k:
                value = product.down_right(code, number, start + y, apply("min", first + x + k, last), 1)
                code.store(Store(work.buffer, corner + y * PANEL + k, (value,)))
        return [self.emitter.launch(code, work.name, 1, like=work)]

    def _rows(
        self, stretch: Size, row: Size, count: Size, start: Size, depth: Size
    ) -> tuple[Buffer, Sequence[plan.Step]]:
        product = self.product
        values = product.constant(LEFT)
        if values is None:
            buffer = self.own(ROWS_AT_A_TIME * PITCH)
            return buffer, self.emitter.map(
                LeftRows(self.storage, product, buffer, row, count, start, size.add(start, depth))
            )
        height, length = values.shape
        packed = np.zeros((-(-length // DEPTH), height, PITCH), values.dtype)
        for k, part in enumerate(packed):
            part[:, : min(length - k * DEPTH, DEPTH)] = values[:, k * DEPTH : (k + 1) * DEPTH]
        offset = size.multiply(
            size.add(size.multiply(stretch, height), size.remainder(row, max(height, 1))), PITCH
        )
        return self.at(product.packed(packed, product.dtype), offset, 0), ()
