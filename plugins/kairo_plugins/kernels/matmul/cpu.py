"""Matrix products on a CPU. A task is a block of the result.

For each stretch of the inner axis it packs the right factor into panels of 16 columns, which stay in the
second-level cache. A few rows of the left factor at a time are then packed and multiplied with all panels, in
tiles that fit the registers. Packing computes whatever element-wise work makes a factor, and what follows the
product is done on each few rows as soon as they are complete.
"""

from collections.abc import Sequence

import numpy as np

from kairo_plugins.kernels.matmul.cpu_packing import LeftColumns, Panels
from kairo_plugins.kernels.matmul.cpu_tasks import Finish, LeftRows, MirroredFinish, Tasks
from kairo_plugins.kernels.matmul.cpu_tiles import (
    DEPTH,
    NARROW_HEIGHT,
    PANEL,
    PITCH,
    ROWS_AT_A_TIME,
    WIDEST,
    Operands,
    is_packed_by_columns,
    multiply_steps,
    reads_in_place,
)
from kairo_plugins.kernels.matmul.multiplication import LEFT, RIGHT
from kairo_tool.api import Buffer, Size, plan, size

MOST_ROWS = 1024
_SHALLOWEST_MIRRORED = 64


class CpuProduct(Tasks):
    def steps(self) -> Sequence[plan.Step]:
        product, name = self.product, self.name
        self.mirrors = name(
            size.both(int(product.is_symmetric), size.less(_SHALLOWEST_MIRRORED - 1, product.depth))
        )
        """Whether only the upper triangle is multiplied."""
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
        # In a triangle, the long tasks go first.
        place = size.remainder(block, across)
        self.left = name(
            size.multiply(size.select(self.mirrors, size.subtract(size.add(across, -1), place), place), width)
        )
        self.right = name(size.minimum(size.add(self.left, width), product.columns))
        above = size.round_up(size.subtract(self.right, self.top), ROWS_AT_A_TIME)
        rows = size.minimum(size.subtract(product.sheet, self.top), height)
        self.rows = name(size.select(self.mirrors, size.minimum(rows, above), rows))
        return [*shared, plan.Team(tasks, tuple(self._task()))]

    def _block(self) -> tuple[Size, Size]:
        """As large as the caches allow, and then smaller until all threads have work. No sum depends on
        it."""
        product, name = self.product, self.name
        # Smaller blocks follow a triangle more closely.
        share = 1 / 2 if product.is_symmetric else 3 / 4
        columns = self.emitter.costs.cached_bytes(share) // (DEPTH * product.dtype.size)
        self.widest = size.minimum(size.round_up(product.columns, WIDEST), columns)
        work = size.multiply(
            size.maximum(product.sheet, 8), size.maximum(product.columns, PANEL), size.add(product.depth, 16)
        )
        busy = size.ceil_divide(
            size.multiply(plan.WORKERS, self.emitter.costs.tasks_a_thread, size.add(self.mirrors, 1)),
            size.maximum(product.sheets, 1),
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
            size.round_up(self.storage.in_any_segment(product.left.rows), NARROW_HEIGHT),
            size.select(is_long, MOST_ROWS, ROWS_AT_A_TIME),
        )
        pitch = self.storage.prepared(size.add(self.widest, PANEL))
        sums = self.own(size.multiply(tallest, pitch))
        head = self.flushed()

        start = name(size.multiply(stretch, DEPTH))
        depth = name(size.minimum(size.subtract(product.depth, start), DEPTH))
        panels, packing = self._panels(stretch, start, depth)
        panels, packing, panel_pitch, last_panel = self._unless_at_hand(panels, packing)
        outer = [*self.flushed(), *packing]

        skipped = name(size.multiply(part, ROWS_AT_A_TIME))
        row, count = (
            name(size.add(self.row, skipped)),
            name(size.minimum(size.subtract(self.rows, skipped), ROWS_AT_A_TIME)),
        )
        diagonal = size.add(self.top, skipped)
        left = name(size.select(self.mirrors, size.maximum(self.left, diagonal), self.left))
        own_sums = self.at(sums, size.multiply(skipped, is_long, pitch), pitch)
        rows, packing = (
            (None, ()) if reads_in_place(product) else self._rows(stretch, row, count, start, depth)
        )
        is_last = size.equal(size.add(stretch, 1), stretches)
        skipped_panels = size.multiply(
            size.floor_divide(size.subtract(left, self.left), PANEL), panels.stride
        )
        operands = Operands(
            rows,
            row,
            self.at(panels, skipped_panels, panels.stride),
            own_sums,
            count,
            size.subtract(self.right, left),
            depth,
            stretch,
            diagonal if product.sparse == LEFT else left,
            panel_pitch,
            last_panel,
            self._upcoming(row, left, is_last, own_sums),
        )
        finish = self.emitter.map(Finish(self.storage, product, own_sums, row, count, left, self.right))
        mirrored = self._mirrored(own_sums, diagonal, count, left) if self.mirrors != 0 else ()
        inner = [
            *self.flushed(),
            *packing,
            *multiply_steps(self.emitter, product, operands),
            *plan.only_if(is_last, [*finish, *mirrored]),
        ]
        parts = plan.Loop(part, size.ceil_divide(self.rows, ROWS_AT_A_TIME), tuple(inner))
        due = size.select(self.mirrors, size.multiply(stretches, size.less(0, self.rows)), stretches)
        return [*head, plan.Loop(stretch, due, (*outer, parts))]

    def _mirrored(self, sums: Buffer, top: Size, count: Size, left: Size) -> Sequence[plan.Step]:
        """What lies to the right of these rows' own square gives the columns below it."""
        first, bottom = size.maximum(left, size.add(top, count)), size.add(top, count)
        work = MirroredFinish(
            self.storage,
            self.product,
            self.at(sums, size.subtract(first, left), sums.stride),
            size.add(size.subtract(self.row, self.top), first),
            size.subtract(self.right, first),
            top,
            bottom,
        )
        return plan.only_if(self.mirrors, self.emitter.map(work))

    def _upcoming(self, row: Size, left: Size, is_last: Size, sums: Buffer) -> Buffer:
        """The result's own memory if the instances lie end to end, as they mostly do; or else the sums."""
        product = self.product
        homes = (self.storage.homes[value] for value in product.result.body.stored)
        home = next((each for each in homes if each.dtype.size * each.width == sums.dtype.size), None)
        if not home or product.result.positions:
            return sums
        own = size.add(
            home.address, size.multiply(size.add(size.multiply(row, product.columns), left), sums.dtype.size)
        )
        address = self.name(size.select(is_last, own, sums.address))
        return Buffer(str(address), size.select(is_last, product.columns, sums.stride), sums.dtype)

    def _unless_at_hand(
        self, panels: Buffer, packing: Sequence[plan.Step]
    ) -> tuple[Buffer, Sequence[plan.Step], Size, Size | None]:
        """A small right factor is read where it lies, and its last panel overlaps the one before. With those
        two come the distance between a panel's rows, and the last column at which one starts."""
        product, fusion, factor = self.product, self.storage.fusion, self.product.value.operands[RIGHT]
        is_plain = packing and fusion.is_loaded(factor, product.right.body) and factor.dtype is product.dtype
        if not is_plain or product.tiles is not None or product.is_symmetric or fusion.per_group:
            return panels, packing, PANEL, None
        home, width = self.storage.homes[factor], size.subtract(self.right, self.left)
        count, stacks = (
            size.multiply(product.depth, product.columns),
            size.multiply(*product.right.outer[:-1]),
        )
        at_hand = size.both(
            int(home.width == 1),
            size.less(count, self.emitter.costs.first_level_bytes // (2 * product.dtype.size) + 1),
            size.less(product.depth, DEPTH + 1),
            size.less(self.rows, 2 * ROWS_AT_A_TIME),
            size.less(PANEL - 1, width),
        )
        if (at_hand := self.name(at_hand)) == 0:
            return panels, packing, PANEL, None
        instance, number = size.floor_divide(self._number, stacks), size.remainder(self._number, stacks)
        offset = size.add(
            size.add(size.multiply(instance, home.stride), size.multiply(number, count)), self.left
        )
        own = size.add(home.address, size.multiply(offset, product.dtype.size))
        address = self.name(size.select(at_hand, own, panels.address))
        return (
            Buffer(str(address), size.select(at_hand, PANEL, panels.stride), panels.dtype),
            plan.only_if(size.negate(at_hand), packing),
            size.select(at_hand, product.columns, PANEL),
            size.select(at_hand, size.add(width, -PANEL), width),
        )

    @property
    def _number(self) -> Size:
        """Of the task's right factor."""
        return size.floor_divide(self.row, size.maximum(self.product.sharing, 1))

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
        work = Panels(self.storage, product, buffer, start, depth, self.left, self.right, self._number)
        return buffer, work.steps(self.emitter)

    def _rows(
        self, stretch: Size, row: Size, count: Size, start: Size, depth: Size
    ) -> tuple[Buffer, Sequence[plan.Step]]:
        product = self.product
        values = product.constant(LEFT)
        if is_packed_by_columns(product):
            buffer = self.own(ROWS_AT_A_TIME * DEPTH)
            work = LeftColumns(self.storage, product, buffer, start, depth, row, size.add(row, count))
            return buffer, self.emitter.map(work)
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
