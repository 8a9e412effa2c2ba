"""Feedback on streams of tensors. One task, or one block of threads, takes an instance sample by sample.

For each sample it goes through the cycle's bodies in order. What one stores, the next reads at any point, so
the cycle may hold slices, sums and matrix products.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_tool.api import (
    BLOCK,
    I64,
    TASK,
    THREAD,
    Code,
    Compute,
    CpuEmitter,
    Emitter,
    GpuEmitter,
    Group,
    Kernel,
    Level,
    Node,
    Point,
    Size,
    constant,
    divided,
    plan,
    size,
    sizes_of,
    unravelled,
    vectors,
)
from kairo_tool.api import primitives as p

LONGEST_VECTOR = 128
"""A row up to this length is one vector or two, so that the sums of all its points advance together."""
_MOST_THREADS = 128


@dataclass
class _Sample(Compute):
    """A body at one sample of one instance. Its rows and columns are those of that sample."""

    instance: Node
    now: Node

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.decays, self.versions = "cycle", True, tuple(Level)
        self.sizes = sizes_of(self.body.space)
        self.first, self.last = 0, size.multiply(*self.sizes[-1:])
        self.vectorises = self.last != 1

    @property
    def rows(self) -> Size:
        return size.multiply(*self.sizes[:-1])

    def point(self, code: Code, row: Node, column: Node, lanes: int = 1, aligned: bool = False) -> Point:
        coordinates = [*unravelled(code, row, self.sizes[:-1]), column] if self.sizes else []
        first = self.positions.first if self.positions and not self.sizes else 0
        return Point(self.storage, code, self.instance, [self.now, *coordinates], lanes, first)


def on_cpu(emitter: CpuEmitter, group: Group) -> Sequence[plan.Step]:
    assert group.domain.timing
    code, at = emitter.code(), emitter.storage.clocks[group.domain.timing]
    with (
        emitter.stretches(code, code.size(at.first), code.size(at.last)) as stretch,
        code.loop(*stretch) as now,
    ):
        for body in group.bodies:
            work = _Sample(emitter.storage, body, TASK, now)
            with code.loop(0, work.rows) as row:
                _row(emitter, code, work, row)
    tasks = size.select(size.less(at.first, at.last), plan.BATCH, 0)
    return [emitter.launch(code, work.name, tasks, like=work)]


def _row(emitter: CpuEmitter, code: Code, work: _Sample, row: Node) -> None:
    if work.last in range(2, LONGEST_VECTOR + 1):
        emitter.fixed_row(code, work, row)
    else:
        emitter.row(code, work, row, code.size(0), code.size(work.last), 2 * emitter.costs.lanes)


def on_gpu(emitter: GpuEmitter, group: Group) -> Sequence[plan.Step]:
    assert group.domain.timing
    code, at, warp = emitter.code(), emitter.storage.clocks[group.domain.timing], emitter.costs.warp
    counts = [size.multiply(*body.domain.sizes) for body in group.bodies]
    most = max(n if isinstance(n, int) else _MOST_THREADS for n in counts)
    threads = min(max(-(-most // warp), 1) * warp, _MOST_THREADS)
    with code.loop(at.first, at.last) as now:
        for body, count in zip(group.bodies, counts, strict=True):
            work = _Sample(emitter.storage, body, BLOCK, now)
            with code.loop(THREAD, count, threads) as number:
                work.emit(work.point(code, *divided(number, code.size(size.maximum(work.last, 1)))))
            code.barrier()
    return [emitter.launch(code, "cycle", size.select(size.less(at.first, at.last), plan.BATCH, 0), threads)]


class SampleLoops(Kernel[Emitter]):
    """A product or a reduction in such a cycle is a loop at each point."""

    primitives, is_standalone = (p.SampleMatmul, p.SampleReduce), False

    def value(self, point: Point, value: Node, operands: Sequence[Node]) -> Node:
        coordinates = point.coordinates[len(point.coordinates) - len(value.space) :]
        own = [constant(0, I64) if n == 1 else at for n, at in zip(value.space, coordinates, strict=True)]
        lanes = 1 if value.space[-1] == 1 else point.lanes
        return (_product if value.is_a(p.SampleMatmul) else _reduction)(point, value, own, lanes)


def _product(point: Point, value: Node, own: Sequence[Node], lanes: int) -> Node:
    code, (a, b) = point.code, value.operands
    total = code.variable(constant(0, value.dtype), lanes)
    with code.loop(0, sizes_of(b.space)[0]) as k:
        x, y = point.element(a, [*own[:-1], k]), point.element(b, [k, own[-1]], lanes)
        code.assign([total], [vectors.multiply_add(x.cast(value.dtype), y.cast(value.dtype), total)])
    return total


def _reduction(point: Point, value: Node, own: Sequence[Node], lanes: int) -> Node:
    code, reduce, (source,) = point.code, p.Reduce.of(value), value.operands
    axes, total = reduce.axes(value), code.variable(reduce.identity(value), lanes)
    lengths = sizes_of(source.space[axes[0] : axes[-1] + 1])
    before, after = own[: axes[0]], own[len(own) - (len(source.space) - 1 - axes[-1]) :]
    if not after and lanes > 1:
        before = [*before[:-1], point.index(-1)]
    with code.loop(0, size.multiply(*lengths)) as number:
        inner = unravelled(code, number, lengths)
        term = point.element(source, [*before, *inner, *after], lanes if after else 1)
        code.assign([total], [reduce.combine(total, term)])
    return total
