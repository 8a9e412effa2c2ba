"""Dynamic time warping, as `librosa.sequence.dtw` has it: an op, a primitive, and kernels for CPUs and GPUs.

in x: tensor<f32>[K, N]           # N frames of K features
in y: tensor<f32>[K, M]
out total = dtw(x, y)             # [N, M]; the last value is the distance
"""

import math
from dataclasses import dataclass, replace

import numpy as np

# isort: off
from kairo_tool.api import (
    BLOCK, F32, TASK, THREAD, Along, Kernel, Mismatch, Node, Op, Operand, Point, Primitive, Spread, Tensor,
    apply, common_type, divided, hookimpl, node, plan, select, share, size,
)  # fmt: skip

KAIRO_API = 4


def cheapest_paths(costs):
    """In NumPy, for a batch of matrices. The points of an anti-diagonal do not depend on each other."""
    instances, rows, columns = costs.shape
    total = np.full((instances, rows + 1, columns + 1), np.inf, costs.dtype)
    total[:, 0, 0] = 0
    for diagonal in range(rows + columns - 1):
        i = np.arange(max(diagonal - columns + 1, 0), min(diagonal + 1, rows))
        j = diagonal - i
        best = np.minimum(np.minimum(total[:, i, j], total[:, i, j + 1]), total[:, i + 1, j])
        total[:, i + 1, j + 1] = costs[:, i, j] + best
    return total[:, 1:, 1:]


class Dtw(Op):
    """The least cost of a path from the first pair of frames to each other pair. A pair costs the distance
    between a column of `x` and one of `y`. Without `y`, `x` is the matrix of those costs."""

    name = "dtw"
    qualified_name = "kairo.dtw.dtw"
    signature = (Operand("x", (Tensor,), real=True), Operand("y", (Tensor,), default=None, real=True))
    spread = Spread.NONE

    def infer(self, site, x, y):
        types = {name: value.type for name, value in (("x", x), ("y", y)) if value is not None}
        for name, type_ in types.items():
            if type_.rank != 2:
                raise Mismatch(f"dtw takes matrices, not a {type_}", argument=name)
        shape = x.type.shape if y is None else (x.type.shape[1], y.type.shape[1])
        return common_type([replace(t, shape=shape, frame_rate=None) for t in types.values()], floating=True)

    def reference(self, run, site, x, y):
        return cheapest_paths(1.0 * x if y is None else np.linalg.norm(x[..., None] - y[:, :, None], axis=1))

    def expand(self, builder, site, x, y):
        dtype = site.result.element.dtype
        # A long path would lose too much in f16.
        wide = dtype if dtype.bits > 16 else F32
        costs = builder.untimed(x).cast(wide)
        if y is not None:
            costs = distances(builder, costs, builder.untimed(y).cast(wide))
        return node(CheapestPaths(), wide, costs.space, costs).cast(dtype)


def distances(builder, x, y):
    """Kairo's own primitives can say this, so it needs no kernel of ours."""
    (features, rows), (others, columns) = x.space, y.space
    builder.require(size.equal(features, others), "'x' has %ld features, but 'y' has %ld", features, others)
    k = builder.index((features, 1, 1), 0)
    i, j = builder.index((1, rows, 1), 1), builder.index((1, 1, columns), 2)
    difference = builder.take(x, [k, i], "inside") - builder.take(y, [k, j], "inside")
    return apply("sqrt", builder.reduce(difference * difference, "sum", axis=0))


@dataclass(frozen=True)
class CheapestPaths(Primitive):
    """`total[i, j] = cost[i, j] + min(total[i - 1, j - 1], total[i - 1, j], total[i, j - 1])`."""

    def verify(self, value):
        (costs,) = value.operands
        self.require(len(costs.space) == 2 and costs.dtype.is_float, "it takes a matrix of floats")
        self.require(
            (value.space, value.dtype) == (costs.space, costs.dtype), "it gives one of the same type"
        )

    def reads(self, value):
        return [Along((0, 1))]

    def evaluate(self, call, value, costs):
        return cheapest_paths(costs)


class Wavefront(Kernel):
    """A tile needs those above it and to its left. So each launch takes one anti-diagonal of tiles."""

    primitives = (CheapestPaths,)
    height, width, threads, task = 0, 0, 1, TASK

    def steps(self, emitter, group):
        storage, code, value = emitter.storage, emitter.code(), group.anchor
        (rows, columns), diagonal = value.space, storage.fresh_name()
        down, across = size.ceil_divide(rows, self.height), size.ceil_divide(columns, self.width)
        first = size.maximum(size.subtract(size.add(diagonal, 1), across), 0)
        tiles = size.subtract(size.minimum(size.add(diagonal, 1), down), first)

        instance, number = divided(self.task, code.size(tiles))
        band = code.size(first) + number
        top, bottom = share(code, band, self.height, 0, rows)
        left, right = share(code, code.size(diagonal) - band, self.width, 0, columns)
        self.tile(
            code, lambda i, j: Cell(Point(storage, code, instance, [i, j]), value), top, bottom, left, right
        )

        launch = emitter.launch(code, "wavefront", size.multiply(plan.BATCH, tiles), self.threads)
        return [plan.Loop(diagonal, size.subtract(size.add(down, across), 1), (launch,))]


class CpuWavefront(Wavefront):
    """A task goes through its tile row by row, with the total to the left in a register."""

    processors = ("cpu",)
    height, width = 64, 256

    def tile(self, code, cell_at, top, bottom, left, right):
        with code.loop(top, bottom) as i:
            start = cell_at(i, left)
            corner, beside = code.variables([start.earlier(1, 1), start.earlier(0, 1)])
            with code.loop(left, right) as j:
                cell = cell_at(i, j)
                above = cell.earlier(1, 0)
                total = cell.total(corner, above, beside)
                code.assign([corner, beside], [above, total], [cell.store(total)])


class GpuWavefront(Wavefront):
    """A block takes a tile, and each thread a row. A thread keeps one column behind the one above it."""

    processors = ("gpu",)
    height, width, threads, task = 64, 128, 64, BLOCK

    def tile(self, code, cell_at, top, bottom, left, right):
        with code.loop(left, right + (bottom - top - 1)) as front:
            i, j = top + THREAD, front - THREAD
            with code.when((i < bottom) & (j >= left) & (j < right)):
                cell = cell_at(i, j)
                code.store(cell.store(cell.total(cell.earlier(1, 1), cell.earlier(1, 0), cell.earlier(0, 1))))
            code.barrier()


@dataclass
class Cell:
    """The code at one point of the matrix."""

    point: Point
    value: Node

    def earlier(self, up, back):
        """The total so many rows up and columns back. Paths start before the corner, and nowhere else."""
        i, j = (at - steps for at, steps in zip(self.point.coordinates, (up, back), strict=True))
        inside = (i >= 0) & (j >= 0)
        stored = self.point.element(self.value, [i, j], inside=inside)
        return select(inside | ((i < 0) & (j < 0)), stored, math.inf)

    def total(self, corner, above, beside):
        return self.point.read(self.value.operands[0]) + apply("min", apply("min", corner, above), beside)

    def store(self, total):
        return self.point.store(self.point.storage.homes[self.value], self.value.space, None, [total])


@hookimpl
def kairo_ops():
    return [Dtw()]


@hookimpl
def kairo_primitives():
    return [CheapestPaths]


@hookimpl
def kairo_kernels():
    return [CpuWavefront, GpuWavefront]
