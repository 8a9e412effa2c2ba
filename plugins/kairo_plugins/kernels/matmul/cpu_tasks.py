"""What the tasks of a product on a CPU are made of: rectangles of its matrices, and memory for each
thread."""

from dataclasses import dataclass

from kairo_plugins.kernels.matmul.cpu_tiles import PITCH
from kairo_plugins.kernels.matmul.multiplication import LEFT, Multiplication
from kairo_tool.api import Buffer, CpuEmitter, Node, Point, Size, Store, Work, plan, size, vectors

ROWS_AHEAD = 6
"""A piece takes too little of each row for the processor to see what comes next."""


@dataclass
class Piece(Work):
    """A rectangle of one of the three matrices, and the thread's buffer that holds it."""

    product: Multiplication
    buffer: Buffer
    row: Size
    count: Size
    columns_from: Size
    columns_to: Size

    def __post_init__(self) -> None:
        self.name, self.vectorises = type(self).__name__.strip("_").lower(), True
        self.instances, self.first, self.last = self.count, self.columns_from, self.columns_to

    @property
    def may_be_narrow(self) -> bool:
        return self.count != 1 and not isinstance(self.product.columns, int)

    def place(self, point: Point) -> tuple[Node, Node, Node]:
        """The matrix's row, and the row and column within the piece."""
        return (
            point.size(self.row) + point.instance,
            point.instance,
            point.coordinates[-1] - point.size(self.first),
        )

    @staticmethod
    def within(point: Point, inner: Point) -> Point:
        """The interior is that of the point at which the work is really done."""
        inner.lowest, inner.limits = point.lowest, point.limits
        return inner


class LeftRows(Piece):
    def stores(self, point: Point) -> list[Store]:
        product, (row, y, x) = self.product, self.place(point)
        inner = self.within(point, product.left_point(point.code, row, point.coordinates[-1], point.lanes))
        value = product.left.operand(inner).cast(product.dtype)
        stores = [Store(self.buffer, y * PITCH + x, (value,), point.lanes)]
        if point.lanes > 1 and self.count != 1 and not product.gathers_columns(LEFT):
            ahead = point.size(product.left.columns) * ROWS_AHEAD
            stores += (vectors.prefetch_of(load, ahead) for load in vectors.runs_in(value) if load.space)
        return stores


class Finish(Piece):
    def stores(self, point: Point) -> list[Store]:
        product, (row, y, x) = self.product, self.place(point)
        inner = self.within(point, product.result.point(point.code, row, point.coordinates[-1], point.lanes))
        total = point.code.load(self.buffer, y * point.size(self.buffer.stride) + x, 0, point.lanes)
        return product.stores(inner, total)


class MirroredFinish(Piece):
    """Of a symmetric product. The buffer holds the transpose."""

    def stores(self, point: Point) -> list[Store]:
        product, (row, y, x) = self.product, self.place(point)
        inner = self.within(point, product.result.point(point.code, row, point.coordinates[-1], point.lanes))
        offsets = (x + vectors.lane(point.lanes)) * point.size(self.buffer.stride) + y
        return product.stores(inner, point.code.load(self.buffer, offsets))


@dataclass
class Tasks:
    """Gathers the steps that give a task's sizes and addresses their names."""

    emitter: CpuEmitter
    product: Multiplication

    def __post_init__(self) -> None:
        self.storage = self.product.storage
        self.named: list[plan.Step] = []

    def own(self, count: Size, stride: Size = 0) -> Buffer:
        """Memory for each thread."""
        memory = self.storage.reserve(count, self.product.dtype, plan.WORKERS)
        return self.at(memory, size.multiply(plan.WORKER, memory.stride), stride)

    def at(self, buffer: Buffer, offset: Size, stride: Size) -> Buffer:
        address = self.storage.name(size.add(buffer.address, size.multiply(offset, buffer.dtype.size)))
        self.named.append(address)
        return Buffer(address.variable, stride, buffer.dtype)

    def name(self, value: Size) -> Size:
        if isinstance(value, int | str):
            return value
        self.named.append(step := self.storage.name(value))
        return step.variable

    def flushed(self) -> list[plan.Step]:
        steps, self.named = self.named, []
        return steps
