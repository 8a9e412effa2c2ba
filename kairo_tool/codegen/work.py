"""The work that kernels do: a number of rows, and what to store at each column of one. An emitter supplies
the loops."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kairo_tool.codegen import plan
from kairo_tool.codegen.buffer import Buffer
from kairo_tool.codegen.costs import Level
from kairo_tool.codegen.groups import Body
from kairo_tool.codegen.loops.code import Code, divided
from kairo_tool.codegen.loops.statements import Store
from kairo_tool.codegen.point import Point
from kairo_tool.codegen.storage import Positions, Storage
from kairo_tool.ir import size
from kairo_tool.ir.access import SAME_POINT
from kairo_tool.ir.dtype import I64
from kairo_tool.ir.node import Node, constant, select
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Space, sizes_of


@dataclass
class Work:
    """What to do at each point of a range. An emitter writes the loops around it."""

    storage: Storage
    when: Size = field(default=1, kw_only=True)
    """It is skipped if this is 0."""
    name: str = field(init=False)
    outer: Sequence[Size] = field(default=(), init=False)
    """The extents of the axes between the batch and the columns."""
    top: Size = field(default=0, init=False)
    """Where the first of those axes starts."""
    instances: Size = field(default=plan.BATCH, init=False)
    first: Size = field(default=0, init=False)
    last: Size = field(default=1, init=False)
    flat: bool = field(default=False, init=False)
    vectorises: bool = field(default=False, init=False)
    repeatable: bool = field(default=True, init=False)
    """Whether doing a point twice does no harm, so that vectors may overlap."""
    accumulates: bool = field(default=False, init=False)
    """Whether it does none either if `point.is_new` says which lanes come for the first time."""
    in_place: bool = field(default=False, init=False)
    """Whether two of its buffers may be the same."""
    versions: tuple[Level, ...] = field(default=(Level.BASELINE, Level.AVX2), init=False)
    """The processors that it is worth compiling for."""
    decays: bool = field(default=False, init=False)
    """Whether its values may die away through the subnormals, which are then taken as 0."""
    sums: bool = field(default=False, init=False)
    """Whether its states are plain sums, which are more accurate if taken in blocks."""

    def cover(self, space: Space, positions: Positions | None, flat: bool) -> None:
        """Go over every point of a space, or a stream's segment."""
        if positions and len(space) > 1:
            self.top = positions.first
            *self.outer, self.last = size.subtract(positions.last, positions.first), *sizes_of(space)
        elif positions:
            self.first, self.last = positions.first, positions.last
        elif space:
            extents, self.flat = self.storage.extents(space, None), flat
            *self.outer, self.last = (size.multiply(*extents),) if flat else extents
        self.vectorises = self.last != 1

    @property
    def rows(self) -> Size:
        return size.multiply(self.instances, *self.outer)

    @property
    def columns(self) -> Size:
        return size.subtract(self.last, self.first)

    @property
    def may_be_narrow(self) -> bool:
        """Whether many rows that are shorter than a vector are likely enough to get code of their own."""
        return self.repeatable and bool(self.outer)

    @property
    def is_due(self) -> Size:
        return size.both(self.when, size.less(0, self.columns))

    def point(self, code: Code, row: Node, column: Node, lanes: int = 1, aligned: bool = False) -> Point:
        coordinates = [column]
        for extent in map(code.size, reversed(self.outer)):
            row, coordinate = divided(row, extent)
            coordinates.insert(0, coordinate)
        coordinates[0] += code.size(self.top)
        return Point(self.storage, code, row, coordinates, lanes, self.first, aligned, self.flat)

    def next_row(self, point: Point, moves: Node) -> Point:
        """The same column of the next row if it `moves`, with no division."""
        coordinates, starts = [*point.coordinates], [self.top, *[0] * len(self.outer)]
        for axis, extent in reversed(list(enumerate(self.outer))):
            moved, start = coordinates[axis] + moves.cast(I64), point.size(starts[axis])
            moves = moved.equal(start + point.size(extent))
            coordinates[axis] = select(moves, start, moved)
        return replace(point, instance=point.instance + moves.cast(I64), coordinates=coordinates)

    def interior(self, point: Point) -> tuple[Node, Node]:
        """The columns from and up to which the statements that were made for a vector hold."""
        return point.interior(self.first, self.last)

    def emit(self, point: Point) -> None:
        """Its statements at a point."""
        point.code.store(*self.stores(point))

    def stores(self, point: Point) -> list[Store]:
        """What it writes at a point, if that is all that it does."""
        raise NotImplementedError

    # Work that goes along each row with values in registers has these three instead.

    def begin(self, point: Point) -> list[Node]:
        return []

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[Store], list[Node]]:
        """What to store at the point, and the states at the next."""
        return self.stores(point), []

    def end(self, point: Point, states: Sequence[Node]) -> list[Store]:
        return []

    def first_column(self, point: Point) -> Node:
        """Where such a row starts."""
        return point.size(self.first)


@dataclass
class Compute(Work):
    """A body of fused primitives."""

    body: Body
    may_flatten: bool = field(default=False, kw_only=True)
    """Whether all axes may be taken as one, if no value tells them apart."""

    def __post_init__(self) -> None:
        body, storage = self.body, self.storage
        self.name = "map"
        self.positions = storage.clocks[body.timing] if body.timing else None
        self.nodes = storage.fusion.computed(body)
        self.updates = [storage.program.updates[state] for state in body.states]
        self.cover(body.space, self.positions, self.may_flatten and all(map(self.is_uniform, self.nodes)))
        self.in_place, self.repeatable, self.decays = body.in_place, not body.in_place, body.in_place

    def is_uniform(self, value: Node) -> bool:
        """Whether it cannot tell the axes apart."""
        if not value.space or self.storage.fusion.is_loaded(value, self.body):
            return value.space in ((), self.body.space)
        is_pointwise = value.primitive.is_map or value.primitive.is_sink
        return (
            value.space == self.body.space and is_pointwise and all(a == SAME_POINT for _, a in value.reads)
        )

    def evaluate(
        self, point: Point, roots: Iterable[Node], given: Mapping[Node, Node] = {}
    ) -> dict[Node, Node]:
        """The code for each value that `roots` need, apart from those that are `given`."""
        fusion, values = self.storage.fusion, dict(given)
        for value in fusion.computed(self.body, roots, given):
            if value in given:
                continue
            if fusion.is_loaded(value, self.body):
                values[value] = point.read(value).cast(value.dtype)
            else:
                operands = [values[operand] for operand in fusion.local_operands(value)]
                values[value] = fusion.kernels.of(value).value(point, value, operands).cast(value.dtype)
                point.code.attribute(values[value], fusion.program.places.get(value))
        return values

    def operand(self, point: Point, given: Mapping[Node, Node] = {}) -> Node:
        """What a prologue gives."""
        assert self.body.operand is not None
        return self.evaluate(point, [self.body.operand], given)[self.body.operand]

    def stores(self, point: Point, given: Mapping[Node, Node] = {}) -> list[Store]:
        values = self.evaluate(point, self.body.stored, given)
        return [store for value in self.body.stored for store in self.store(point, value, values)]

    def store(self, point: Point, value: Node, values: Mapping[Node, Node]) -> list[Store]:
        parts = [values[part] for part in (value.operands if value.primitive.is_sink else (value,))]
        return [point.store(self.storage.homes[value], value.space, self.positions, parts)]

    def begin(self, point: Point) -> list[Node]:
        return [point.slot(*self.storage.slots[state]) for state in self.body.states]

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[Store], list[Node]]:
        values = self.evaluate(point, self.updates, dict(zip(self.body.states, states, strict=True)))
        return self.stores(point, values), [values[update] for update in self.updates]

    def end(self, point: Point, states: Sequence[Node]) -> list[Store]:
        slots = zip((self.storage.slots[state] for state in self.body.states), states, strict=True)
        return [Store(buffer, point.slot_offset(row), (value,)) for (buffer, row), value in slots]


@dataclass
class Clear(Work):
    """Sets `count` elements of a buffer of the state to 0, from `start` on."""

    buffer: Buffer
    start: Size
    count: Size

    def __post_init__(self) -> None:
        self.name, self.instances, self.last = "clear", 1, self.count

    def stores(self, point: Point) -> list[Store]:
        return [
            Store(
                self.buffer, point.size(self.start) + point.coordinates[-1], (constant(0, self.buffer.dtype),)
            )
        ]
