"""The jobs that kernels do. Each is a number of rows, and what to store at each column of one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kairo_plugins.stages.emit.kernel import code, gathers
from kairo_plugins.stages.emit.kernel.point import Point, ramp_position
from kairo_plugins.stages.emit.schedule import plan
from kairo_plugins.stages.emit.schedule.fusion import GATHERS, IN_MEMORY, Kernel
from kairo_plugins.stages.emit.schedule.plan import Level
from kairo_plugins.stages.emit.schedule.stages import Driver
from kairo_plugins.stages.emit.schedule.storage import Buffer, Storage, Window
from kairo_tool.api import I64, Node, Size, Space, apply, constant, size, sizes_of, walk


@dataclass
class Work:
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
    in_place: bool = field(default=False, init=False)
    """Whether two of its buffers may be the same."""
    versions: tuple[Level, ...] = field(default=(Level.BASELINE, Level.AVX2), init=False)
    """The processors that it is worth compiling for."""
    decays: bool = field(default=False, init=False)
    """Whether its values may die away through the subnormals, which are then taken as 0."""
    sums: bool = field(default=False, init=False)
    """Whether its states are plain sums, which are more accurate if taken in blocks."""
    parts: Sequence["Work"] = field(default=(), init=False)
    """What it does, if it only stands for a kernel of several works."""

    def cover(self, space: Space, window: Window | None, flat: bool) -> None:
        """Go over every point of a space, or a stream's segment."""
        if window and len(space) > 1:
            self.top = window.first
            *self.outer, self.last = size.subtract(window.last, window.first), *sizes_of(space)
        elif window:
            self.first, self.last = window.first, window.last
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
    def is_due(self) -> Size:
        return size.both(self.when, size.less(0, self.columns))

    def point(
        self, arguments: code.Arguments, row: Node, column: Node, lanes: int = 1, aligned: bool = False
    ) -> Point:
        coordinates = [column]
        for extent in map(arguments.size, reversed(self.outer)):
            coordinates.insert(0, apply("remainder", row, extent))
            row = apply("quotient", row, extent)
        coordinates[0] += arguments.size(self.top)
        return Point(self.storage, arguments, row, coordinates, lanes, self.first, aligned, self.flat)

    @property
    def source_place(self) -> int:
        """The id of the op that its own loops count for: the last of those that it serves, or the scene's."""
        places = self.storage.fusion.program.places
        served = (value for member in vars(self).values() for value in _nodes_in(member))
        reached = walk(served, lambda value: () if value in places else value.operands)
        return max([0, *(places.get(value, 0) for value in reached), *(w.source_place for w in self.parts)])

    def stores(self, point: Point) -> list[code.Store]:
        """What it writes at a point, if it has no states."""
        raise NotImplementedError

    # Work that goes along each row with values in registers has these three instead.

    def begin(self, point: Point) -> list[Node]:
        return []

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[code.Store], list[Node]]:
        """What to store at the point, and the states at the next."""
        return self.stores(point), []

    def end(self, point: Point, states: Sequence[Node]) -> list[code.Store]:
        return []

    def first_column(self, point: Point) -> Node:
        """Where such a row starts."""
        return point.size(self.first)


@dataclass
class Compute(Work):
    """A fused kernel."""

    kernel: Kernel

    def __post_init__(self) -> None:
        kernel, storage = self.kernel, self.storage
        self.name, self.decays = (
            kernel.driver.name.lower(),
            kernel.driver > Driver.TRANSFORM or kernel.in_place,
        )
        self.window = storage.windows[kernel.timing] if kernel.timing else None
        self.nodes = storage.computed(kernel)
        self.updates = [storage.fusion.program.updates[state] for state in kernel.states]
        self.cover(kernel.space, self.window, self.can_flatten())
        self.in_place, self.repeatable = kernel.in_place, not kernel.in_place

    def can_flatten(self) -> bool:
        """Whether all axes may be taken as one."""
        kernel = self.kernel
        plain = all(v.op not in (*GATHERS, "index") and v.space in ((), kernel.space) for v in self.nodes)
        return plain and kernel.driver is Driver.MAP

    def evaluate(
        self, point: Point, roots: Iterable[Node], given: Mapping[Node, Node] = {}
    ) -> dict[Node, Node]:
        """The code for each value that `roots` need, apart from those that are `given`."""
        values = dict(given)
        for value in self.storage.computed(self.kernel, roots, given):
            if value in given:
                continue
            if self.storage.is_loaded(value, self.kernel):
                values[value] = point.read(value).cast(value.dtype)
            else:
                operands = [values[operand] for operand in value.operands[value.op in GATHERS :]]
                values[value] = _computed(point, value, operands).cast(value.dtype)
                point.arguments.credit(values[value], self.storage.fusion.program.places.get(value))
        return values

    def stores(self, point: Point, given: Mapping[Node, Node] = {}) -> list[code.Store]:
        values = self.evaluate(point, self.kernel.stored, given)
        return [store for value in self.kernel.stored for store in self.store(point, value, values)]

    def store(self, point: Point, value: Node, values: Mapping[Node, Node]) -> list[code.Store]:
        parts = [values[part] for part in (value.operands if value.op == "output" else (value,))]
        return [point.store(self.storage.homes[value], value.space, self.window, parts)]

    def begin(self, point: Point) -> list[Node]:
        return [point.slot(*self.storage.slots[state]) for state in self.kernel.states]

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[code.Store], list[Node]]:
        values = self.evaluate(point, self.updates, dict(zip(self.kernel.states, states, strict=True)))
        return self.stores(point, values), [values[update] for update in self.updates]

    def end(self, point: Point, states: Sequence[Node]) -> list[code.Store]:
        slots = (self.storage.slots[state] for state in self.kernel.states)
        return [
            code.Store(b, point.slot_offset(row), (value,))
            for (b, row), value in zip(slots, states, strict=True)
        ]


@dataclass
class AddAt(Compute):
    """It goes through the places in order, so that a place which comes twice gets both, the same each
    time."""

    value: Node

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.vectorises, self.versions = "add_at", False, (Level.BASELINE,)

    def stores(self, point: Point, given: Mapping[Node, Node] = {}) -> list[code.Store]:
        values, home = self.evaluate(point, self.kernel.summands), self.storage.homes[self.value]
        place, addend = (values[summand] for summand in self.kernel.summands)
        # The column is added and taken off again so that the load stays in the loop, whatever the place.
        offset = point.start(home) + (place + point.coordinates[-1]) - point.coordinates[-1]
        zero = self.storage.table("zero", bytes(8), home.dtype)
        before = point.arguments.load_either(place >= 0, home, offset, zero, constant(0, I64))
        return [code.Store(home, offset, (before + addend,), when=place >= 0)]


@dataclass
class Copy(Work):
    """For a flow of no steps, whose result is its initial value."""

    variable: Node
    source: Buffer
    destination: Buffer

    def __post_init__(self) -> None:
        self.name = "copy"
        self.window = (
            self.storage.window(self.variable) if self.variable in self.storage.fusion.timings else None
        )
        self.cover(self.variable.space, self.window, flat=True)

    def stores(self, point: Point) -> list[code.Store]:
        value = point.read(self.variable, home=self.source)
        return [point.store(self.destination, self.variable.space, self.window, [value])]


@dataclass
class Remember(Work):
    """Moves the end of a call's samples into the stream's history."""

    stream: Node

    def __post_init__(self) -> None:
        window, self.ring = self.storage.window(self.stream), self.storage.rings[self.stream]
        self.name = "remember"
        oldest = size.maximum(window.origin, size.subtract(window.end, self.ring.length))
        if sizes := sizes_of(self.stream.space):
            self.top, self.outer, self.last = (
                oldest,
                [size.subtract(window.end, oldest)],
                size.multiply(*sizes),
            )
        else:
            self.first, self.last = oldest, window.end

    def stores(self, point: Point) -> list[code.Store]:
        (position, *column), ring, stream = point.coordinates, self.ring, self.stream
        place = position & (ring.length - 1)
        if column:
            home, row = self.storage.homes[stream], position - point.size(self.storage.window(stream).origin)
            sample = point.arguments.load(home, point.start(home) + row * point.size(self.last) + column[0])
            place = place * point.size(self.last) + column[0]
        else:
            sample = point.recent_sample(stream, position)
        return [code.Store(ring.buffer, point.start(ring.buffer) + place, (sample,))]


@dataclass
class AdvanceRamps(Work):
    """Adds a segment's increments to each ramp, and its change to each count of toggles."""

    ramps: Sequence[Node]

    def __post_init__(self) -> None:
        self.name, self.versions = "advance", (Level.BASELINE,)

    def stores(self, point: Point) -> list[code.Store]:
        values: dict[Node, Node] = {}
        increments = [ramp.operands[0] for ramp in self.ramps]
        for value in walk(increments, _inputs):
            operands = [values[operand] for operand in _inputs(value)]
            values[value] = point.read(value) if value.op in IN_MEMORY else _computed(point, value, operands)
        stores = []
        for ramp, increment in zip(self.ramps, increments, strict=True):
            window, (buffer, row) = self.storage.window(ramp), self.storage.slots[ramp]
            count = point.size(
                size.subtract(ramp_position(window, window.last), ramp_position(window, window.first))
            )
            if ramp.op == "toggles":
                total = point.value(ramp, [values[increment]])
            else:
                total = point.slot(buffer, row) + count * values[increment]
            stores.append(code.Store(buffer, point.slot_offset(row), (total,)))
        return stores


def _nodes_in(member: object) -> Sequence[Node]:
    if isinstance(member, Kernel):
        return [*member.stored, *member.states]
    return [member] if isinstance(member, Node) else ()


def _inputs(value: Node) -> tuple[Node, ...]:
    return () if value.op in IN_MEMORY else value.operands[value.op in GATHERS :]


def _computed(point: Point, value: Node, operands: Sequence[Node]) -> Node:
    if value.op == "take":
        return gathers.take(point, value, operands)
    return gathers.frame(point, value) if value.op == "frame" else point.value(value, operands)
