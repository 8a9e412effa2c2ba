"""One pass of a reduction. It cuts the axis into chunks, and gives a partial result for each."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kairo_plugins.kernels.loops.accumulators import Accumulator, Operation
from kairo_tool.api import (
    Buffer,
    Code,
    Compute,
    Level,
    Node,
    Point,
    Size,
    Store,
    Work,
    apply,
    divided,
    select,
    share,
    size,
)


@dataclass
class Partials(Work):
    """What a later pass takes: a dense array for each of `count` instances."""

    buffer: Buffer
    count: Size
    shape: Sequence[Size]

    def __post_init__(self) -> None:
        self.instances, self.vectorises = self.count, True
        *self.outer, self.last = self.shape

    def operand(self, point: Point) -> Node:
        offset = point.coordinates[0]
        for extent, coordinate in zip(self.shape[1:], point.coordinates[1:], strict=True):
            offset = offset * point.size(extent) + coordinate
        return point.code.load(self.buffer, point.start(self.buffer) + offset, 0, point.lanes)


@dataclass
class FoldRows(Work):
    """Along the columns. A piece is one chunk of one row."""

    source: Compute | Partials
    operation: Operation
    chunk: int
    result: Buffer
    accumulator: Accumulator = field(init=False)

    def __post_init__(self) -> None:
        source, self.name = self.source, "fold"
        self.instances, self.outer, self.first, self.last = (
            source.instances,
            source.outer,
            source.first,
            source.last,
        )
        self.vectorises, self.repeatable, self.accumulates = source.vectorises, False, True
        self.chunks = size.maximum(size.ceil_divide(self.columns, self.chunk), 1)

    @property
    def is_due(self) -> Size:
        """An empty row has a result too."""
        return self.when

    @property
    def pieces(self) -> Size:
        return size.multiply(self.rows, self.chunks)

    def point(self, code: Code, row: Node, column: Node, lanes: int = 1, aligned: bool = False) -> Point:
        return self.source.point(code, row, column, lanes)

    def emit(self, point: Point) -> None:
        variable, following = self.accumulator.added(point, self.source.operand(point))
        point.code.assign([variable], [following])

    def locate(self, code: Code, piece: Node) -> tuple[Node, Node, Node]:
        """A piece's row, and where its columns start and stop."""
        row, chunk = divided(piece, code.size(self.chunks))
        return row, *share(code, chunk, self.chunk, self.first, self.last)

    def store(self, point: Point, piece: Node, value: Node, when: Node | None = None) -> Store:
        earlier = point.instance * point.size(size.multiply(*self.outer, self.chunks))
        return Store(self.result, point.start(self.result) + (piece - earlier), (value,), when=when)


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

    source: Compute | Partials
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
        inner = self.source.point(point.code, row, column, point.lanes)
        inner.lowest, inner.limits = point.lowest, point.limits
        return select(wanted < depth, self.source.operand(inner), self.operation.identity)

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

    def stores(self, point: Point) -> list[Store]:
        *_, turn, column = point.coordinates
        value, offset = self.layer(point, turn, column), self.offset(point, column)
        so_far = select(
            turn > 0, point.code.load(self.result, offset, 0, point.lanes), self.operation.identity
        )
        return [Store(self.result, offset, (self.operation(so_far, value),), point.lanes)]


class FoldLayersInRegisters(FoldLayers):
    """A row for each point, and a column for each turn."""

    def arrange(self) -> None:
        self.outer, self.last = [*self.outer, self.source.columns], self.turns

    def _column(self, point: Point) -> Node:
        return point.coordinates[-2] + point.size(self.source.first)

    def begin(self, point: Point) -> list[Node]:
        return [self.operation.identity]

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[Store], list[Node]]:
        return [], [self.operation(states[0], self.layer(point, point.coordinates[-1], self._column(point)))]

    def end(self, point: Point, states: Sequence[Node]) -> list[Store]:
        return [Store(self.result, self.offset(point, self._column(point)), (states[0],))]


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

    def stores(self, point: Point) -> list[Store]:
        offset = point.start(self.result) + point.coordinates[-1]
        return [Store(self.result, offset, (self.operation.identity,))]
