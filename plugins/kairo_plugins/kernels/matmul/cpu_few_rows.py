"""Products with one row or two, on a CPU. Packing the right factor would take longer than using it, so it is
read where it lies, once."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from kairo_plugins.kernels.matmul.cpu_tasks import Finish, LeftRows, Piece, Tasks
from kairo_plugins.kernels.matmul.multiplication import RIGHT, Multiplication
from kairo_tool.api import (
    I32,
    SUMMED_AT_ONCE,
    Buffer,
    Code,
    Level,
    Point,
    Size,
    Store,
    Work,
    apply,
    constant,
    plan,
    select,
    size,
    vectors,
)

MOST_ROWS = 2
_STREAMS = 8
"""So many rows of the right factor are read side by side."""
_LANES = 16


def has_few_rows(product: Multiplication) -> Size:
    is_dense = product.tiles is None and not product.two_of_four
    if not is_dense or product.constant(RIGHT) is not None or product.left.positions:
        return 0
    return size.both(size.less(product.sheet, MOST_ROWS + 1), size.less(_LANES - 1, product.depth))


class CpuFewRows(Tasks):
    def steps(self) -> Sequence[plan.Step]:
        """A task takes some columns of one row."""
        product, name, costs = self.product, self.name, self.emitter.costs
        worthwhile = size.ceil_divide(costs.worth_a_task(instructions=4), size.maximum(product.depth, 1))
        wanted = size.ceil_divide(
            product.columns, size.ceil_divide(plan.WORKERS, size.maximum(product.left.rows, 1))
        )
        most = costs.first_level_bytes // (2 * product.dtype.size)
        width = size.evenly(product.columns, size.minimum(size.maximum(wanted, worthwhile), most))
        width = name(size.round_up(size.maximum(width, 1), _LANES))
        across = name(size.ceil_divide(product.columns, width))
        shared = self.flushed()
        row, left = (
            name(size.floor_divide(plan.TASK, across)),
            name(size.multiply(size.remainder(plan.TASK, across), width)),
        )
        right = name(size.minimum(size.add(left, width), product.columns))
        number = name(size.floor_divide(row, size.maximum(product.sharing, 1)))
        factors, sums = self.own(self.storage.prepared(product.depth)), self.own(most + _LANES)
        work = _Sums(self.storage, product, sums, row, 1, left, right, factors, number)
        body = [
            *self.flushed(),
            *self.emitter.map(LeftRows(self.storage, product, factors, row, 1, 0, product.depth)),
            *(self._dots(work) if product.is_transposed(RIGHT) else self._in_order(work)),
            *self.emitter.map(Finish(self.storage, product, sums, row, 1, left, right)),
        ]
        return [*shared, plan.Team(size.multiply(product.left.rows, across), tuple(body))]

    def _in_order(self, work: "_Sums") -> Sequence[plan.Step]:
        code = self.emitter.code()
        with code.loop(0, size.ceil_divide(self.product.depth, _STREAMS)) as run:
            self.emitter.row(code, work, run, code.size(work.first), code.size(work.last), 2 * _LANES)
        return [self._launch(code, "combination")]

    def _dots(self, work: "_Sums") -> Sequence[plan.Step]:
        """Several columns at once, each with its vectors along the inner axis. The last overlap."""
        code, product = self.emitter.code(), self.product
        depth, first, last = map(code.size, (product.depth, work.first, work.last))
        zero, stretch = constant(0, product.dtype), SUMMED_AT_ONCE * _LANES
        with code.loop(first, last, _STREAMS) as column:
            columns = [apply("min", column + k, last - 1) for k in range(_STREAMS)]
            totals = code.variables([zero] * _STREAMS)
            with code.loop(0, depth, stretch) as start:
                parts = [code.variable(zero, _LANES) for _ in columns]
                with code.loop(start, apply("min", start + stretch, depth), _LANES) as wanted:
                    inner = apply("min", wanted, depth - _LANES)
                    is_new = vectors.lane(_LANES, I32) >= (wanted - inner).cast(I32)
                    factor = code.load(work.factors, inner, 0, _LANES)
                    rights = (
                        product.down_right(code, code.size(work.number), inner, x, _LANES).cast(product.dtype)
                        for x in columns
                    )
                    pairs = zip(rights, parts, strict=True)
                    code.assign(
                        parts,
                        [select(is_new, vectors.multiply_add(factor, *pair), pair[1]) for pair in pairs],
                    )
                code.assign(
                    totals,
                    [a + vectors.across_lanes(b, operator.add) for a, b in zip(totals, parts, strict=True)],
                )
            code.store(
                *(Store(work.buffer, x - first, (total,)) for x, total in zip(columns, totals, strict=True))
            )
        return [self._launch(code, "dots")]

    def _launch(self, code: Code, name: str) -> plan.Step:
        like = Work(self.storage)
        like.versions = tuple(Level)
        return self.emitter.launch(code, name, 1, like=like)


@dataclass
class _Sums(Piece):
    """Each of its rows is a run of the right factor's, which it adds to the sums."""

    factors: Buffer
    number: Size

    def __post_init__(self) -> None:
        super().__post_init__()
        self.repeatable, self.accumulates = False, True

    def stores(self, point: Point) -> list[Store]:
        code, product, (_, run, x) = point.code, self.product, self.place(point)
        total, last = constant(0, product.dtype), point.size(product.depth) - 1
        for wanted in (run * _STREAMS + k for k in range(_STREAMS)):
            inner = apply("min", wanted, last)
            at = product.right_point(code, point.size(self.number), inner, point.coordinates[-1], point.lanes)
            right = product.right.operand(self.within(point, at)).cast(product.dtype)
            total = select(
                wanted <= last, vectors.multiply_add(code.load(self.factors, inner), right, total), total
            )
        stored = code.load(self.buffer, x, 0, point.lanes)
        total = select(run > 0, stored, 0) + total
        return [
            Store(
                self.buffer,
                x,
                (total if point.is_new is None else select(point.is_new, total, stored),),
                point.lanes,
            )
        ]
