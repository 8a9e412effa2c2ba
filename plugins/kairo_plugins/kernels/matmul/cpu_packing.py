"""Copies parts of a product's factors to where its tiles read them, and does the element-wise work that
makes those factors on the way."""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_plugins.kernels.matmul.cpu_tasks import ROWS_AHEAD, Piece
from kairo_plugins.kernels.matmul.cpu_tiles import PANEL, ROWS_AT_A_TIME
from kairo_plugins.kernels.matmul.multiplication import RIGHT
from kairo_tool.api import (
    COLUMN,
    I32,
    ROW,
    TASK,
    CpuEmitter,
    Level,
    Node,
    Point,
    Size,
    Store,
    apply,
    constant,
    plan,
    share,
    size,
    vectors,
)


@dataclass
class Panels(Piece):
    """Of the right factor. Their spare columns are 0 or repeat others, since memory that is left as it was
    might hold slow subnormals."""

    number: Size

    def steps(self, emitter: CpuEmitter) -> Sequence[plan.Step]:
        if self.product.is_transposed(RIGHT):
            self.last = size.round_up(self.last, PANEL)
            return self._transposing(emitter)
        code, costs = emitter.code(), emitter.costs
        self._value(probe := self.point(code, ROW, COLUMN, PANEL), ROW)
        self.repeatable, self.accumulates = False, not (probe.lowest or probe.limits)
        self.versions = tuple(Level)
        band = costs.rows_a_task(self.columns, costs.points_a_task(instructions=4))
        with code.loop(*share(code, TASK, band, 0, self.rows), counter=ROW):
            last_panel = self._offset(
                code.size(self.buffer.stride), ROW, (code.size(self.columns) - 1) & -PANEL
            )
            code.store(Store(self.buffer, last_panel, (constant(0, self.buffer.dtype),), PANEL))
            emitter.row(code, self, ROW, code.size(self.first), code.size(self.last), PANEL)
        return [emitter.launch(code, self.name, size.ceil_divide(self.rows, band), like=self)]

    def _value(self, point: Point, row: Node) -> Node:
        product, column = self.product, point.coordinates[-1]
        inner = product.right_point(point.code, point.size(self.number), row, column, point.lanes)
        value = product.right.operand(inner).cast(product.dtype)
        # No vector may straddle two panels.
        point.lowest += [
            (bound + (PANEL - 1)) & -PANEL if isinstance(bound, Node) else size.round_up(bound, PANEL)
            for bound in inner.lowest
        ]
        point.limits += inner.limits
        return value

    def stores(self, point: Point) -> list[Store]:
        (row, y, x), lanes = self.place(point), point.lanes
        value = vectors.splat(self._value(point, row), lanes)
        if point.is_new is not None:
            repeated = -x & (lanes - 1)
            order = (vectors.lane(lanes, I32) + repeated.cast(I32)) & (lanes - 1)
            value, x = vectors.permute(value, order), x + repeated
        stores = [Store(self.buffer, self._offset(point.size(self.buffer.stride), y, x), (value,), lanes)]
        if lanes > 1:
            later = apply("min", row + ROWS_AHEAD, point.size(self.product.depth) - 1)
            ahead = self.point(point.code, y, point.coordinates[-1], lanes)
            stores += vectors.prefetches(self._value(ahead, later), later)
        return stores

    @staticmethod
    def _offset(stride: Node, y: Node, x: Node) -> Node:
        return (x >> (PANEL.bit_length() - 1)) * stride + (x & (PANEL - 1)) + y * PANEL

    def _transposing(self, emitter: CpuEmitter) -> Sequence[plan.Step]:
        """Squares are loaded along the inner axis, and turned in registers. Single values fill the rest."""
        product, code, side = self.product, emitter.code(), emitter.costs.lanes
        start, depth, first, number = map(code.size, (self.row, self.count, self.first, self.number))
        whole, last, stride = depth & -side, code.size(product.columns) - 1, code.size(self.buffer.stride)
        with code.loop(0, self.columns, side) as x:
            columns, corner = (
                [apply("min", first + x + k, last) for k in range(side)],
                self._offset(stride, code.size(0), x),
            )
            with code.loop(0, whole, side) as y:
                lines = vectors.transposed(
                    [
                        product.down_right(code, number, start + y, at, side).cast(product.dtype)
                        for at in columns
                    ]
                )
                places = (corner + (y + k) * PANEL for k in range(side))
                code.store(
                    *(Store(self.buffer, at, (line,), side) for at, line in zip(places, lines, strict=True))
                )
            with code.loop(whole, depth) as y, code.loop(0, side) as k:
                value = product.down_right(
                    code, number, start + y, apply("min", first + x + k, last), 1
                ).cast(product.dtype)
                code.store(Store(self.buffer, corner + y * PANEL + k, (value,)))
        return [emitter.launch(code, self.name, 1, like=self)]


class LeftColumns(Piece):
    """Some rows of the left factor, transposed. They are all of one matrix."""

    def stores(self, point: Point) -> list[Store]:
        product, (inner, y, x) = self.product, self.place(point)

        def values(down: Node) -> Node:
            return product.down_left(point.code, point.size(self.first), x + down, inner).cast(product.dtype)

        ahead = point.size(product.left.outer[-1]) * 2 * ROWS_AHEAD
        loads = vectors.runs_in(values(point.size(0))) if point.lanes > 1 else ()
        return [
            Store(self.buffer, y * ROWS_AT_A_TIME + x, (values(vectors.lane(point.lanes)),), point.lanes),
            *(vectors.prefetch_of(load, ahead) for load in loads),
        ]
