"""Products with a constant factor whose zeros have no pattern, on a CPU. Only its other entries are stored.

The other factor's lines, which are the rows of a left one or the columns of a right one, lie side by side in
a panel. Each entry is then one multiply-add on a few whole vectors.
"""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kairo_plugins.kernels.matmul.cpu_tasks import Finish, LeftRows, Piece, Tasks
from kairo_plugins.kernels.matmul.cpu_tiles import DEPTH, PANEL, PITCH
from kairo_plugins.kernels.matmul.multiplication import LEFT
from kairo_tool.api import (
    I32,
    I64,
    Buffer,
    Level,
    Point,
    Size,
    Store,
    Work,
    constant,
    plan,
    select,
    size,
    vectors,
)

_SIDE = 8
"""Of the squares that are transposed."""
_LINE_BYTES = 256
"""Of a row of a panel, where there are enough lines."""
_TOGETHER = 2
"""So many entries go into sums of their own, which hides the latency of each."""


@dataclass(frozen=True)
class _Entries:
    """By stretch of the inner axis, and then by output."""

    starts: np.ndarray
    positions: np.ndarray
    """Within the stretch. `DEPTH` is a row of zeros, for the entries that fill a run up."""
    values: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray) -> "_Entries":
        """`weights` has a row for each output."""
        padded = np.pad(weights, ((0, 0), (0, -weights.shape[1] % DEPTH)))
        runs = padded.reshape(len(padded), -1, DEPTH).swapaxes(0, 1).reshape(-1, DEPTH)
        fillers = np.arange(_TOGETHER) < -np.count_nonzero(runs, axis=1, keepdims=True) % _TOGETHER
        is_kept = np.hstack([runs != 0, fillers])
        starts, (_, positions) = np.pad(is_kept.sum(axis=1).cumsum(), (1, 0)), np.nonzero(is_kept)
        return cls(starts, np.minimum(positions, DEPTH), np.pad(runs, ((0, 0), (0, _TOGETHER)))[is_kept])


@dataclass
class _RightRows(Piece):
    number: Size

    def stores(self, point: Point) -> list[Store]:
        product, (row, y, x) = self.product, self.place(point)
        inner = product.right_point(
            point.code, point.size(self.number), row, point.coordinates[-1], point.lanes
        )
        value = product.right.operand(self.within(point, inner)).cast(product.dtype)
        return [Store(self.buffer, y * point.size(self.buffer.stride) + x, (value,), point.lanes)]


class CpuEntries(Tasks):
    def steps(self) -> Sequence[plan.Step]:
        product = self.product
        weights = product.constant(product.sparse)
        assert weights is not None
        self.is_left = product.sparse == LEFT
        weights = weights if self.is_left else weights.T
        entries, (self.outputs, self.depth) = _Entries.of(weights), weights.shape
        self.count = len(entries.values)
        self.starts, self.positions = (product.packed(x, I32) for x in (entries.starts, entries.positions))
        self.values = product.packed(entries.values, product.dtype)
        self.lines = product.columns if self.is_left else product.left.rows
        is_few, widest = size.less(self.lines, 2 * _SIDE + 1), _LINE_BYTES // product.dtype.size
        return plan.either(is_few, lambda holds: self._team(_SIDE if holds else widest))

    def _team(self, width: int) -> list[plan.Step]:
        """A task takes one panel of lines, and as many outputs as leaves work for all threads."""
        name, product = self.name, self.product
        across = name(size.ceil_divide(self.lines, width))
        panels = name(size.multiply(across, product.sheets if self.is_left else 1))
        most = max(self.count * width // self.emitter.costs.worth_a_task(instructions=1), 1)
        parts = size.minimum(size.ceil_divide(plan.WORKERS, size.maximum(panels, 1)), most)
        length = name(size.round_up(size.ceil_divide(self.outputs, parts), _SIDE))
        tasks, shared = size.multiply(panels, size.ceil_divide(self.outputs, length)), self.flushed()

        first = name(size.multiply(size.floor_divide(plan.TASK, panels), length))
        last = name(size.minimum(size.add(first, length), self.outputs))
        line = name(size.multiply(size.remainder(plan.TASK, across), width))
        count = name(size.minimum(size.subtract(self.lines, line), width))
        sheet = name(size.floor_divide(size.remainder(plan.TASK, panels), across))
        pitch = self.outputs + -self.outputs % _SIDE + PANEL
        panel, sums = self.own((DEPTH + 1) * width, width), self.own(pitch * width, width)
        rows = sums if self.is_left else self.own(max(pitch, PITCH) * width, PITCH)
        head, stretch = self.flushed(), self.storage.fresh_name()

        start = name(size.multiply(stretch, DEPTH))
        depth = name(size.minimum(size.subtract(self.depth, start), DEPTH))
        storage, emitter, outputs = self.storage, self.emitter, size.subtract(last, first)
        if self.is_left:
            end, row = size.add(line, count), size.add(size.multiply(sheet, self.outputs), first)
            packing = emitter.map(_RightRows(storage, product, panel, start, depth, line, end, sheet))
            finish = emitter.map(Finish(storage, product, sums, row, outputs, line, end))
        else:
            packing = emitter.map(
                LeftRows(storage, product, rows, line, count, start, size.add(start, depth))
            )
            packing = [*packing, self._transposing(rows, panel, count, depth)]
            results = replace(rows, stride=pitch)
            finish = emitter.map(Finish(storage, product, results, line, count, first, last))
            finish = [self._transposing(sums, results, outputs, count), *finish]
        body = (*self.flushed(), *packing, self._multiplying(panel, sums, width, stretch, first, last))
        return [
            *shared,
            plan.Team(tasks, (*head, plan.Loop(stretch, -(-self.depth // DEPTH), body), *finish)),
        ]

    def _transposing(self, source: Buffer, to: Buffer, height: Size, width: Size) -> plan.Step:
        """Whole squares, for which both have room."""
        code = self.emitter.code()
        with code.loop(0, height, _SIDE) as y, code.loop(0, width, _SIDE) as x:
            rows = [code.load(source, (y + k) * code.size(source.stride) + x, 0, _SIDE) for k in range(_SIDE)]
            columns = enumerate(vectors.transposed(rows))
            code.store(*(Store(to, (x + k) * code.size(to.stride) + y, (v,), _SIDE) for k, v in columns))
        return self.emitter.launch(code, "transpose", 1, like=Work(self.storage))

    def _multiplying(
        self, panel: Buffer, sums: Buffer, width: int, stretch: Size, first: Size, last: Size
    ) -> plan.Step:
        code, work, zero = self.emitter.code(), Work(self.storage), constant(0, self.product.dtype)
        work.versions = tuple(Level)
        code.store(Store(panel, code.size(DEPTH * width), (vectors.splat(zero, width),), width))
        with code.loop(first, last) as output:
            run, place = code.size(stretch) * self.outputs + output, (output - code.size(first)) * width
            so_far = select(code.size(stretch) > 0, code.load(sums, place, 0, width), 0)
            totals = [code.variable(so_far), *(code.variable(zero, width) for _ in range(_TOGETHER - 1))]
            start, stop = (code.load(self.starts, run + k).cast(I64) for k in (0, 1))
            with code.loop(start, stop, _TOGETHER, unroll=1) as entry:
                lines = (
                    code.load(panel, code.load(self.positions, entry + k).cast(I64) * width, 0, width)
                    for k in range(_TOGETHER)
                )
                weights = (code.load(self.values, entry + k) for k in range(_TOGETHER))
                code.assign(totals, list(map(vectors.multiply_add, lines, weights, totals)))
            code.store(Store(sums, place, (functools.reduce(operator.add, totals),), width))
        return self.emitter.launch(code, "entries", 1, like=work)
