"""One pass of a reduction. It cuts the axis into chunks, and gives a partial result for each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kairo_plugins.kernels.loops.accumulators import Accumulator, Operation, narrow
from kairo_tool.api import (
    SUMMED_AT_ONCE,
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
    instructions,
    select,
    share,
    size,
    unravelled,
    vectors,
    walk,
)

_TURN = vectors.variable("turn")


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
        return self.source.point(code, row, column, lanes, aligned)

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
    axes: tuple[int, int] | None = None
    """Where the layers' axes start and stop; None if they are instances."""


@dataclass
class FoldLayers(Work):
    """Along any other axis, or the batch: each point of a chunk takes `turns` layers in turn."""

    source: Compute | Partials
    operation: Operation
    stack: Stack
    result: Buffer

    most_turns = 64

    def __post_init__(self) -> None:
        stack, self.name = self.stack, "fold_layers"
        self.chunks = size.maximum(size.ceil_divide(stack.depth, self.most_turns), 1)
        self.turns = size.maximum(size.ceil_divide(stack.depth, self.chunks), 1)
        self.instances, self.outer = stack.instances, [stack.before, self.chunks, stack.after]
        self.arrange()

    def arrange(self) -> None:
        """Add the turns and the source's columns to the axes."""

    def layer(self, point: Point, turn: Node, column: Node) -> Node:
        """The source at one turn."""
        (before, chunk, after), stack, source = point.coordinates[:3], self.stack, self.source
        number = chunk * point.size(self.turns) + turn
        if stack.axes is None:
            run = point.instance * point.size(stack.before) + before
            row = (run * point.size(stack.depth) + number) * point.size(stack.after) + after
            inner = source.point(point.code, row, column, point.lanes)
        else:
            # Each of the three is taken apart by itself, so that only the turn's part is done in its loop.
            inner, (first, last) = source.point(point.code, point.instance, column, point.lanes), stack.axes
            parts = zip(
                (before, number, after),
                (source.outer[:first], source.outer[first:last], source.outer[last:]),
                strict=True,
            )
            top, *others = [x for flat, extents in parts for x in unravelled(point.code, flat, extents)]
            inner.instance, inner.coordinates = (
                point.instance,
                [top + point.size(source.top), *others, column],
            )
        inner.lowest, inner.limits = point.lowest, point.limits
        return source.operand(inner)

    def offset(self, point: Point, column: Node) -> Node:
        before, chunk, after = point.coordinates[:3]
        row = (before * point.size(self.chunks) + chunk) * point.size(self.stack.after) + after
        start = (
            point.start(self.result) + row * point.size(self.source.columns) - point.size(self.source.first)
        )
        return start + column


class FoldLayersInRuns(FoldLayers):
    """A row for each run of turns, which is a loop at each point, and adds to what the runs before it have
    stored. One thread must take them in order."""

    STREAMS = 8
    """So many rows of an array are read side by side, which a processor's prefetcher can follow."""

    def __post_init__(self) -> None:
        self.is_streamed = isinstance(self.source, Partials) or any(
            set(self.source.body.space) - {1} <= set(value.space)
            for value, _ in self.storage.fusion.reads(self.source.body)
        )
        self.most_turns = self.most_turns if self.is_streamed else SUMMED_AT_ONCE
        super().__post_init__()

    def arrange(self) -> None:
        self.run = self.STREAMS if self.is_streamed else self.most_turns
        self.runs = size.ceil_divide(self.turns, self.run) if self.is_streamed else 1
        self.outer, self.first, self.last = [*self.outer, self.runs], self.source.first, self.source.last
        self.vectorises, self.repeatable = self.source.vectorises, not self.is_streamed
        self.accumulates = True

    def emit(self, point: Point) -> None:
        code, (*_, run, column) = point.code, point.coordinates
        is_narrow = self.is_streamed and self.operation.widens_late and isinstance(self.source, Compute)
        offset, identity = self.offset(point, column), self.operation.identity
        total = code.variable(narrow(identity) if is_narrow else identity, point.lanes)
        with code.loop(*self._turns(point), counter=_TURN):
            term = self.layer(point, _TURN, column)
            code.assign([total], [self.operation(total, narrow(term) if is_narrow else term)])
        total = total.cast(identity.dtype)
        if self.is_streamed:
            stored = code.load(self.result, offset, 0, point.lanes)
            total = self.operation(select(run > 0, stored, self.operation.identity), total)
            total = total if point.is_new is None else select(point.is_new, total, stored)
        code.store(Store(self.result, offset, (total,), point.lanes))

    def interior(self, point: Point) -> tuple[Node, Node]:
        """That of all turns."""
        code, bounds = point.code, super().interior(point)
        if _TURN not in walk(bounds):
            return bounds
        start, stop = code.variables(map(code.size, (self.first, self.last)))
        with code.loop(*self._turns(point), counter=_TURN):
            code.assign([start, stop], [apply("max", start, bounds[0]), apply("min", stop, bounds[1])])
        return start, stop

    def _turns(self, point: Point) -> tuple[Node, Node]:
        (_, chunk, _, run), turns = point.coordinates[:4], point.size(self.turns)
        left = apply("min", turns, point.size(self.stack.depth) - chunk * turns)
        first = run * self.run if self.is_streamed else point.size(0)
        return first, apply("min", first + self.run, left)


class FoldLayersInRegisters(FoldLayers):
    """The turns are one loop at each point. A thread takes a single column, which makes for more threads."""

    def arrange(self) -> None:
        self.first, self.last = self.source.first, self.source.last

    def emit(self, point: Point) -> None:
        code, (_, chunk, _, column), turns = point.code, point.coordinates, point.size(self.turns)
        total = code.variable(self.operation.identity)
        term, last = self.layer(point, _TURN, column), point.size(self.stack.depth) - chunk * turns
        # Loads that are written out are in flight together.
        unroll = max(8 // max(sum(value.is_a(instructions.Load) for value in walk([term])), 1), 1)
        with code.loop(0, apply("min", turns, last), counter=_TURN, unroll=unroll):
            code.assign([total], [self.operation(total, term)])
        code.store(Store(self.result, self.offset(point, column), (total,)))


@dataclass
class FoldLast(Compute):
    """A map at a reduction's points, which first joins the few partial results of each."""

    operation: Operation
    partials: Buffer
    count: Size
    layer_size: Size

    MOST_TURNS = 64

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.vectorises = "fold_last", False

    def emit(self, point: Point) -> None:
        code, value, layer = point.code, self.operation.value, point.size(self.layer_size)
        home, total = self.storage.homes[value], code.variable(self.operation.identity)
        run, place = divided(point.store(replace(home, stride=0), value.space, None, ()).offset, layer)
        start = point.start(self.partials) + run * code.size(self.count) * layer + place
        with code.loop(0, self.count, unroll=8) as turn:
            code.assign([total], [self.operation(total, code.load(self.partials, start + turn * layer))])
        code.store(point.store(home, value.space, None, [total]), *self.stores(point, {value: total}))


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
