"""One pass of a reduction. It cuts the axis into chunks, and gives a partial result for each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kairo_plugins.stages.emit.kernel import code
from kairo_plugins.stages.emit.kernel.point import Point
from kairo_plugins.stages.emit.kernel.work import Compute, Work
from kairo_plugins.stages.emit.schedule.plan import Level
from kairo_plugins.stages.emit.schedule.storage import Buffer
from kairo_tool.api import DType, Node, Size, apply, constant, select, size


@dataclass
class Summands(Compute):
    """What the first pass takes, computed as it goes."""

    may_flatten: bool

    def can_flatten(self) -> bool:
        return self.may_flatten and super().can_flatten()

    def value(self, point: Point) -> Node:
        (summand,) = self.kernel.summands
        return self.evaluate(point, [summand])[summand]


@dataclass
class Partials(Work):
    """What a later pass takes: a dense array for each of `count` instances."""

    buffer: Buffer
    count: Size
    shape: Sequence[Size]

    def __post_init__(self) -> None:
        self.instances, self.vectorises = self.count, True
        *self.outer, self.last = self.shape

    def value(self, point: Point) -> Node:
        offset = point.coordinates[0]
        for extent, coordinate in zip(self.shape[1:], point.coordinates[1:], strict=True):
            offset = offset * point.size(extent) + coordinate
        return point.arguments.load(self.buffer, point.start(self.buffer) + offset, 0, point.lanes)


@dataclass(frozen=True)
class Operation:
    name: str
    dtype: DType

    @property
    def identity(self) -> Node:
        if self.name == "sum":
            return constant(0, self.dtype)
        least, most = (
            (-math.inf, math.inf)
            if self.dtype.is_float
            else (-(2 ** (self.dtype.bits - 1)), 2 ** (self.dtype.bits - 1) - 1)
        )
        return constant(least if self.name == "max" else most, self.dtype)

    def __call__(self, a: Node, b: Node) -> Node:
        return apply("add" if self.name == "sum" else self.name, a, b)

    def across_lanes(self, vector: Node) -> Node:
        while (half := code.lanes_of(vector) // 2) > 1:
            vector = self(*(code.shuffle(vector, vector, range(k, k + half)) for k in (0, half)))
        return self(code.extract(vector, 0), code.extract(vector, 1)) if vector.space else vector


@dataclass
class FoldRows(Work):
    """Along the columns. A piece is one chunk of one row."""

    source: Summands | Partials
    operation: Operation
    chunk: int
    result: Buffer

    def __post_init__(self) -> None:
        source, self.name = self.source, "fold"
        self.instances, self.outer, self.first, self.last = (
            source.instances,
            source.outer,
            source.first,
            source.last,
        )
        self.vectorises = source.vectorises
        self.chunks = size.maximum(size.ceil_divide(self.columns, self.chunk), 1)

    @property
    def is_due(self) -> Size:
        """An empty row has a result too."""
        return self.when

    @property
    def pieces(self) -> Size:
        return size.multiply(self.rows, self.chunks)

    def point(
        self, arguments: code.Arguments, row: Node, column: Node, lanes: int = 1, aligned: bool = False
    ) -> Point:
        return self.source.point(arguments, row, column, lanes)

    def store(self, point: Point, piece: Node, value: Node, when: Node | None = None) -> code.Store:
        earlier = point.instance * point.size(size.multiply(*self.outer, self.chunks))
        return code.Store(self.result, point.start(self.result) + (piece - earlier), (value,), when=when)


@dataclass(frozen=True)
class Stack:
    """The rows of an instance as `before` runs of `depth` layers, with `after` rows in each."""

    instances: Size
    before: Size
    depth: Size
    after: Size


@dataclass
class FoldLayers(Work):
    """Along any other axis, or the batch: each point of a chunk takes `turns` layers in turn."""

    source: Summands | Partials
    operation: Operation
    stack: Stack
    result: Buffer

    MOST_TURNS = 64

    def __post_init__(self) -> None:
        stack, self.name = self.stack, "fold_layers"
        self.chunks = size.maximum(size.ceil_divide(stack.depth, self.MOST_TURNS), 1)
        self.turns = size.maximum(size.ceil_divide(stack.depth, self.chunks), 1)
        self.instances, self.outer = stack.instances, [stack.before, self.chunks, stack.after]
        self.arrange()

    def arrange(self) -> None:
        """Add the turns and the source's columns to the axes."""

    def layer(self, point: Point, turn: Node, column: Node) -> Node:
        """The source at one turn; the identity if the last chunk has no such layer."""
        (before, chunk, after), stack = point.coordinates[:3], self.stack
        wanted, depth = chunk * point.size(self.turns) + turn, point.size(stack.depth)
        run = point.instance * point.size(stack.before) + before
        row = (run * depth + apply("min", wanted, depth - 1)) * point.size(stack.after) + after
        inner = self.source.point(point.arguments, row, column, point.lanes)
        inner.lowest, inner.limits = point.lowest, point.limits
        return select(wanted < depth, self.source.value(inner), self.operation.identity)

    def offset(self, point: Point, column: Node) -> Node:
        before, chunk, after = point.coordinates[:3]
        row = (before * point.size(self.chunks) + chunk) * point.size(self.stack.after) + after
        start = (
            point.start(self.result) + row * point.size(self.source.columns) - point.size(self.source.first)
        )
        return start + column


class FoldLayersInMemory(FoldLayers):
    """A row for each turn, which adds to what those before it stored. One thread must take them in order."""

    def arrange(self) -> None:
        self.outer, self.first, self.last = [*self.outer, self.turns], self.source.first, self.source.last
        self.vectorises, self.repeatable = self.source.vectorises, False

    def stores(self, point: Point) -> list[code.Store]:
        *_, turn, column = point.coordinates
        value, offset = self.layer(point, turn, column), self.offset(point, column)
        so_far = select(
            turn > 0, point.arguments.load(self.result, offset, 0, point.lanes), self.operation.identity
        )
        return [code.Store(self.result, offset, (self.operation(so_far, value),), point.lanes)]


class FoldLayersInRegisters(FoldLayers):
    """A row for each point, and a column for each turn."""

    def arrange(self) -> None:
        self.outer, self.last = [*self.outer, self.source.columns], self.turns

    def _column(self, point: Point) -> Node:
        return point.coordinates[-2] + point.size(self.source.first)

    def begin(self, point: Point) -> list[Node]:
        return [self.operation.identity]

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[code.Store], list[Node]]:
        return [], [self.operation(states[0], self.layer(point, point.coordinates[-1], self._column(point)))]

    def end(self, point: Point, states: Sequence[Node]) -> list[code.Store]:
        return [code.Store(self.result, self.offset(point, self._column(point)), (states[0],))]


@dataclass
class FoldNothing(Work):
    """In place of `FoldLayers` where there is no layer to read: `count` identities for each instance."""

    operation: Operation
    stack: Stack
    count: Size
    result: Buffer

    def __post_init__(self) -> None:
        self.name, self.versions = "fold_nothing", (Level.BASELINE,)
        self.instances, self.last = self.stack.instances, self.count

    def stores(self, point: Point) -> list[code.Store]:
        offset = point.start(self.result) + point.coordinates[-1]
        return [code.Store(self.result, offset, (self.operation.identity,))]
