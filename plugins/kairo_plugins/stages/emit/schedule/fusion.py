"""Groups primitives into kernels.

A value is computed inside each kernel that uses it, unless it has to be stored: because a neighbour
or another rate reads it, because it comes out of a recurrence, or because computing it twice would
cost more. Values that are stored at the same stage, over the same points, share one kernel.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from kairo_plugins.stages.emit.schedule.chains import LINE_SINKS, Chains
from kairo_plugins.stages.emit.schedule.recurrences import Recurrences
from kairo_plugins.stages.emit.schedule.stages import FIRST, Driver, Stage
from kairo_plugins.stages.emit.schedule.timing import Timed, Timing
from kairo_tool.api import FUNCTIONS, CompileError, Node, Size, Space, graph, primitives, sizes_of

MADE_BY_STEPS = ("result", "polyphase", "convolution", "overlap_add", "reduce", "scatter")
IN_MEMORY = ("input", "table", "carried", "loopback", *MADE_BY_STEPS)
SINKS = ("output", "copy", "check", "record")
_READ_THE_PAST = ("shift", "tap", "tick", "polyphase", "convolution", "frame", "overlap_add")
GATHERS = (*_READ_THE_PAST, "take", "fft")
"""Their first operand is read from memory, at other points."""
_TAKE_THEIR_OWN = ("reduce", "matmul", "scatter")
"""They compute their operands in a kernel of their own."""


class Points(NamedTuple):
    """What values must have in common to be stored by one kernel."""

    timing: Timing | None
    sizes: tuple[Size, ...]
    late: bool
    """Whether only a call's last segment computes them."""
    by_groups: bool
    """Whether they come after a reduction over the batch."""


@dataclass(eq=False)
class Kernel:
    driver: Driver
    space: Space
    points: Points
    stored: list[Node] = field(default_factory=list)
    states: list[Node] = field(default_factory=list)
    summands: list[Node] = field(default_factory=list)
    in_place: bool = False
    """Whether it writes over an array that it reads."""

    @property
    def timing(self) -> Timing | None:
        return self.points.timing


@dataclass(eq=False)
class Chain:
    """Kernels that go over the same lines, each line in turn. All but the last end in a transform."""

    links: list[Kernel]


@dataclass(eq=False)
class Reduction:
    value: Node
    kernel: Kernel
    """It computes what is reduced, and stores nothing."""


@dataclass(eq=False)
class Scatter:
    value: Node
    kernel: Kernel
    """It computes the places and what is added there, and stores nothing."""


@dataclass(eq=False)
class Product:
    value: Node
    factors: list[Kernel]
    """They compute its operands, and store nothing."""
    kernel: Kernel
    """What is done with it."""


@dataclass(eq=False)
class Repeat:
    """A flow."""

    loop: int
    variables: list[Node]
    body: "Schedule"


Schedule = list[Kernel | Chain | Reduction | Scatter | Product | Repeat | Node]
"""A node is a `polyphase`, a `convolution` or an `overlap_add`, which have kernels of their own."""
_Step = Kernel | Reduction | Scatter | Repeat | Node


@dataclass
class Fusion:
    program: primitives.Program
    timings: dict[Node, Timing]
    late: set[Node]
    reduced: set[Node]
    """The values that there is one of for each group of the batch."""
    scopes: dict[Node, int | None]
    stored: set[Node] = field(default_factory=set)
    schedule: Schedule = field(default_factory=list)

    def points(self, value: Node) -> Points:
        return Points(
            self.timings.get(value), sizes_of(value.space), value in self.late, value in self.reduced
        )


def fuse(timed: Timed) -> Fusion:
    program = timed.program
    fusion = Fusion(program, timed.timings, timed.late, _reduced(program), program.scopes())
    fusion.schedule = _Fuser(fusion).schedule(None)
    return fusion


def _reduced(program: primitives.Program) -> set[Node]:
    dependencies, reduced = program.dependencies(), set[Node]()

    def is_reduced(value: Node) -> bool:
        if value.op == "regroup":
            return bool(value.attributes[0])
        reduces = value.op == "reduce" and value.attributes[1] == "batch"
        return reduces or not reduced.isdisjoint(dependencies[value])

    for group in graph.components(program.outputs, dependencies.__getitem__):
        if any(map(is_reduced, group)):
            reduced.update(value for value in group if value.op != "regroup" or value.attributes[0])
    return reduced | {value.operands[0] for value in reduced if value.op in ("carried", "scatter")}


class _Fuser:
    def __init__(self, fusion: Fusion) -> None:
        self.program, self.timings = fusion.program, fusion.timings
        self.scopes, self.stored, self._points = fusion.scopes, fusion.stored, fusion.points
        self.dependencies = self.program.dependencies()
        self.nodes = list(self.dependencies)
        self.stages: dict[Node | int, Stage] = {}
        self.recurrences = Recurrences(self.program.updates, self.stages)
        self.chains = Chains()
        self.costly: set[Node] = set()
        """Values that take long to compute from what is stored."""
        self.follows_a_store: set[Node] = set()
        """Values that need one which their own stage stores, and so only that kernel has in time."""
        self.generated: set[Node] = set()
        """Values that read no array."""
        self.timeless: set[Node] = set()
        """Of those, the ones that read no param either, and so can be computed at any moment."""
        for value in self.nodes:
            self._classify(value)
        for value in self.nodes:
            self._store_for(value)

    def _classify(self, value: Node) -> None:
        operands = value.operands
        if value.op not in (*IN_MEMORY, *GATHERS, "state", "matmul") and self.generated.issuperset(operands):
            self.generated.add(value)
            if value.op not in ("param", "step") and self.timeless.issuperset(operands):
                self.timeless.add(value)
        if value.space and value.op not in (*IN_MEMORY, *GATHERS, "matmul"):
            own = value.op == "keep" or (value.op in FUNCTIONS and FUNCTIONS[value.op].costly)
            if own or not self.costly.isdisjoint(operands):
                self.costly.add(value)

    def _store_for(self, reader: Node) -> None:
        if reader.op in SINKS:
            self.stored.add(reader)
        elif reader.op == "loopback":
            self.stored.add(self.program.updates[reader])
        for source in self.program.inputs_of(reader):
            in_blocks = reader in self.timings and not self.timings[reader].whole
            remembers = reader.op in ("state", "ramp", "toggles", "loopback") or (
                reader.op in _READ_THE_PAST and in_blocks
            )
            if remembers and (loop := self.scopes[source]) is not None:
                message = "an op with memory, such as a filter or an oscillator, is fed by this flow's steps"
                hint = "that needs a constant number of steps, 256 at most, and no field or tensor variable"
                raise CompileError.at(self.program.loops[loop].place, message, hint)
            if source.space and source.op not in IN_MEMORY:
                hoisted = self.scopes[source] != self.scopes[reader]
                cheap = source in self.generated and source not in self.costly
                if self._reads_memory(reader, source) or (hoisted and not cheap):
                    self.stored.add(source)

    def _reads_memory(self, reader: Node, source: Node) -> bool:
        """Whether `source` must be complete before `reader`'s kernel starts."""
        if not source.space:
            return False
        if reader.op == "convolution" or (reader.op in GATHERS and source is reader.operands[0]):
            return True
        if reader.op == "scatter":
            return source is reader.operands[0]
        if source in self.timings and reader in self.timings and self.timings[source] != self.timings[reader]:
            return source not in self.timeless
        if reader.op == "matmul":
            # Each of a factor's values is computed again for every block of the result that needs it.
            return source in self.costly
        stretched = reader.op != "reduce" and (source in self.timings, sizes_of(source.space)) != (
            reader in self.timings,
            sizes_of(reader.space),
        )
        return stretched and (source in self.costly or source.op in GATHERS)

    def schedule(self, scope: int | None) -> Schedule:
        """The kernels and inner flows of one flow's body, or of the whole scene, in order."""
        members = [value for value in self.nodes if self.scopes[value] == scope]
        inputs: dict[Node | int, list[Node | int]] = {value: self._inputs(value) for value in members}
        for loop in dict.fromkeys(v.operands[0].attributes[0] for v in members if v.op == "result"):
            inside = (value for value in self.nodes if self._within(self.scopes[value], loop))
            inputs[loop] = list(
                dict.fromkeys(o for v in inside for o in v.operands if self.scopes[o] == scope)
            )
        for group in graph.components(inputs, inputs.__getitem__):
            self._place(group, inputs)
        self._store_shared(members)

        steps: dict[Hashable, tuple[Stage, _Step]] = {
            value: (self.stages[value], self._own_step(value))
            for value in members
            if value.op in MADE_BY_STEPS and value.op != "result"
        }
        for vertex in inputs:
            stage = self.stages[vertex]
            if isinstance(vertex, int):
                variables = [v for v in self.nodes if v.op == "carried" and v.attributes[0] == vertex]
                steps[vertex] = (stage, Repeat(vertex, variables, self.schedule(vertex)))
            elif vertex in self.stored or vertex.op == "state":
                empty = Kernel(stage.driver, vertex.space, self._points(vertex))
                _, kernel = steps.setdefault(self._kernel_key(vertex), (stage, empty))
                assert isinstance(kernel, Kernel)
                kernel.stored += [vertex] * (vertex in self.stored)
                kernel.states += [vertex] * (vertex.op == "state")
        products = {self.stages[value]: value for value in members if value.op == "matmul"}
        return [
            self._product(products[self.stages[step.stored[0]]], step)
            if isinstance(step, Kernel) and step.driver is Driver.PRODUCT
            else step
            for step in _chained(sorted(steps.values(), key=lambda entry: entry[0]))
        ]

    def _product(self, value: Node, kernel: Kernel) -> Product:
        return Product(value, [self._operand_kernel(value, factor) for factor in value.operands], kernel)

    def _own_step(self, value: Node) -> Reduction | Scatter | Node:
        if value.op == "scatter":
            _, places, addends = value.operands
            points = self._points(value)._replace(sizes=sizes_of(places.space))
            return Scatter(value, Kernel(Driver.MAP, places.space, points, summands=[places, addends]))
        return (
            Reduction(value, self._operand_kernel(value, *value.operands)) if value.op == "reduce" else value
        )

    def _operand_kernel(self, value: Node, source: Node) -> Kernel:
        points = self._points(source)._replace(late=self._points(value).late)
        if value in self.timings and source in self.timings:
            points = points._replace(timing=self.timings[value])
        return Kernel(Driver.MAP, source.space, points, summands=[source])

    def _within(self, scope: int | None, loop: int) -> bool:
        return scope is not None and (scope == loop or self._within(self.program.loops[scope].parent, loop))

    def _inputs(self, value: Node) -> list[Node | int]:
        """What it waits for in its own scope; a number stands for an inner flow."""
        if value.op == "result":
            return [value.operands[0].attributes[0]]
        sources = self.dependencies[value] if value.op in ("state", "loopback") else value.operands
        return [source for source in sources if self.scopes[source] == self.scopes[value]]

    def _place(self, group: list[Node | int], inputs: dict[Node | int, list[Node | int]]) -> None:
        waits = (self._earliest(r, source) for r in group for source in inputs[r] if source in self.stages)
        stage = max(waits, default=FIRST)
        nodes = [vertex for vertex in group if isinstance(vertex, Node)]
        if any(value.op in ("state", "loopback") for value in nodes):
            self.stages.update(
                dict.fromkeys(nodes, self.recurrences.place(nodes, stage, self._points(nodes[0])))
            )
            return
        if nodes and nodes[0].op in (*LINE_SINKS, "fft"):
            self.stages[nodes[0]] = self.chains.place(nodes[0], stage, self.stages)
            return
        if nodes and nodes[0].op == "matmul":
            self.stages[nodes[0]] = Stage(stage.level, Driver.PRODUCT, len(self.stages))
            return
        # Slow work leaves a kernel that goes through time in order, to be done in parallel.
        self.stages[group[0]] = (
            stage.after() if stage.driver >= Driver.WINDOW and group[0] in self.costly else stage
        )
        for value in nodes:
            self.recurrences.note(value)
            beside = (
                o
                for o in value.operands
                if self.stages.get(o) == self.stages[value] and o.op not in IN_MEMORY
            )
            if any(operand in self.stored or operand in self.follows_a_store for operand in beside):
                self.follows_a_store.add(value)

    def _earliest(self, reader: Node | int, source: Node | int) -> Stage:
        stage = self.stages[source]
        if isinstance(source, int) or isinstance(reader, int):
            return stage.after()
        if reader.op in (*_TAKE_THEIR_OWN, "record"):
            return stage.after()
        if source.op in IN_MEMORY:
            return stage
        is_placed = source in self.stored or source in self.follows_a_store or stage.driver is not Driver.MAP
        other_points = is_placed and self._points(source) != self._points(reader)
        return stage.after() if other_points or self._reads_memory(reader, source) else stage

    def _kernel_key(self, value: Node) -> tuple[Stage, Hashable]:
        return self.stages[value], value if value.op in ("reduce", "scatter", "record") else self._points(
            value
        )

    def _store_shared(self, members: Iterable[Node]) -> None:
        """Follow each kernel back from what it stores, and stop where a value is better stored."""
        users: defaultdict[Node, set[tuple[Stage, Hashable]]] = defaultdict(set)
        members = list(members)
        for state in (value for value in members if value.op == "state"):
            users[self.program.updates[state]].add(self._kernel_key(state))
        for value in reversed(members):
            own, kernels = self._kernel_key(value), users[value]
            if value.space and value.op not in IN_MEMORY and kernels - {own}:
                stateful = self.stages[value].driver is not Driver.MAP
                serial = any(stage.driver >= Driver.WINDOW for stage, _ in kernels)
                in_time = all(key == own or key[0] > own[0] for key in kernels)
                if stateful or (value in self.costly and in_time and (serial or len(kernels) > 1)):
                    self.stored.add(value)
            for operand in value.operands[value.op in GATHERS :]:
                users[operand] |= {own} if value in self.stored or value.op in _TAKE_THEIR_OWN else kernels


def _chained(steps: Iterable[tuple[Stage, _Step]]) -> Schedule:
    schedule: Schedule = []
    for stage, step in steps:
        if not isinstance(step, Kernel) or stage.driver is not Driver.TRANSFORM:
            schedule.append(step)
        elif stage.link and isinstance(chain := schedule[-1], Chain):
            chain.links.append(step)
        else:
            schedule.append(Chain([step]))
    return schedule
