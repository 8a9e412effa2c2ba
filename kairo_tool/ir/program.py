"""A scene in primitives: what `lower` makes and every target reads."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from kairo_tool import graph
from kairo_tool.ir.access import InPlace, Past, Window
from kairo_tool.ir.node import Node, walk
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Pace, clock_of


@dataclass(frozen=True)
class Requirement:
    """What must hold of a call's sizes. Each "%ld" of the message stands for one of `values`."""

    condition: Size
    message: str
    values: tuple[Size, ...] = ()


@dataclass(frozen=True)
class Loop:
    """That of a flow. An inner one has a greater number than those around it."""

    steps: Size
    parent: int | None
    place: int | None
    """The op id, for diagnostics."""


@dataclass(frozen=True)
class Program:
    """A scene as a graph of primitives, which every target starts from."""

    name: str
    signature: Mapping[str, Any]
    outputs: tuple[Node, ...]
    checks: tuple[Node, ...] = ()
    updates: Mapping[Node, Node] = field(default_factory=dict)
    """What closes each cycle: a state's next sample, a delay line's stream, and a variable's next value."""
    loops: tuple[Loop, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    fences: tuple[tuple[int, str, float], ...] = ()
    """Sample, param and value, in order."""
    tables: Mapping[str, bytes] = field(default_factory=dict)
    places: Mapping[Node, int] = field(default_factory=dict)
    """The id of the op that each node was first made for, where that is known."""
    op_names: Mapping[int, str] = field(default_factory=dict)
    """By id."""

    @property
    def rate(self) -> int:
        return int(self.signature["sample_rate"])

    def inputs_of(self, value: Node) -> tuple[Node, ...]:
        """Its operands and its update. Unlike operands alone, these form cycles."""
        return (*value.operands, self.updates[value]) if value in self.updates else value.operands

    @cached_property
    def nodes(self) -> list[Node]:
        """Every node that an output or a check needs, after its operands."""
        return list(walk(walk((*self.outputs, *self.checks), self.inputs_of)))

    @cached_property
    def dependencies(self) -> dict[Node, tuple[Node, ...]]:
        """Each node's inputs, with the partners that must advance together tied into a cycle."""
        dependencies = {value: self.inputs_of(value) for value in self.nodes}
        leaders: dict[Hashable, Node] = {}
        for value in self.nodes:
            if (key := value.primitive.partners(value)) is not None:
                leader = leaders.setdefault(key, value)
                dependencies[leader] += (value,)
                dependencies[value] += (leader,)
        return dependencies

    @cached_property
    def components(self) -> list[list[Node]]:
        """The nodes in order, with those of a cycle together."""
        return graph.components((*self.outputs, *self.checks), self.dependencies.__getitem__)

    @cached_property
    def recurrences(self) -> list[list[Node]]:
        """The same within one step of each flow, so that only feedback in time makes a cycle."""
        return graph.components(self.nodes, self._needed_in_a_step)

    def _needed_in_a_step(self, value: Node) -> tuple[Node, ...]:
        return self.dependencies[value] if value.primitive.keeps_state(value) else value.operands

    @cached_property
    def scopes(self) -> dict[Node, int | None]:
        """The innermost flow that each value changes in. What changes in none is computed before them."""
        scopes: dict[Node, int | None] = dict.fromkeys(self.nodes)
        # A state is in the flow of its update, which comes after it. So each cycle may take another round.
        while self.loops:
            before = dict(scopes)
            for value in self.nodes:
                loops = (loop for x in self._needed_in_a_step(value) if (loop := scopes[x]) is not None)
                scopes[value] = value.primitive.scope(max(loops, default=None), self.loops)
                # What is changed in place must be made anew each time, even from an array that never changes.
                scopes |= {operand: scopes[value] for operand, access in value.reads if access == InPlace()}
            if scopes == before:
                break
        return scopes

    def waits_for_the_end(self, value: Node) -> bool:
        """Whether it needs whole signals: by itself, or because it has memory and each step of a flow starts
        it again."""
        if self.scopes[value] is None or needs_whole(value):
            return needs_whole(value)
        return value.primitive.keeps_state(value) or any(isinstance(a, Past | Window) for _, a in value.reads)

    def variables(self, loop: int | None = None) -> list[Node]:
        """Of one flow, or of all."""
        carried = (v for v in self.nodes if v in self.updates and not v.primitive.keeps_state(v))
        return [value for value in carried if loop is None or self.scopes[value] == loop]

    def enclosing(self, scope: int | None) -> Iterator[int]:
        """A flow and those around it, from the inside out."""
        while scope is not None:
            yield scope
            scope = self.loops[scope].parent

    def waits(self, scope: int | None) -> dict[Node | int, list[Node | int]]:
        """What each value of a flow's body, or of the whole scene, waits for within it. A number stands for
        an inner flow, all of whose steps come before what reads its results."""
        waits: dict[Node | int, list[Node | int]] = {}
        for value in (value for value in self.nodes if self.scopes[value] == scope):
            waits[value] = [x for x in self._needed_in_a_step(value) if self.scopes[x] == scope]
            if (loop := value.primitive.awaited_loop) is not None:
                waits[value] = [loop]
        for loop in dict.fromkeys(
            each for sources in waits.values() for each in sources if isinstance(each, int)
        ):
            inside = (value for value in self.nodes if loop in self.enclosing(self.scopes[value]))
            waits[loop] = list(
                dict.fromkeys(x for v in inside for x in v.operands if self.scopes[x] == scope)
            )
        return waits

    def order(self, scope: int | None) -> list[list[Node] | int]:
        """The same in an order to compute them in. Each list is one value, or a cycle of feedback."""
        if scope not in self._orders:
            waits = self.waits(scope)
            self._orders[scope] = [
                group[0] if isinstance(group[0], int) else [v for v in group if isinstance(v, Node)]
                for group in graph.components(waits, waits.__getitem__)
            ]
        return self._orders[scope]

    @cached_property
    def _orders(self) -> dict[int | None, list[list[Node] | int]]:
        return {}

    def rewrite(self, rule: Callable[[Node, tuple[Node, ...]], Node]) -> "Program":
        """Replace each node by what `rule` makes of it and its rewritten operands."""
        new: dict[Node, Node] = {}
        for old in self.nodes:
            new[old] = rule(old, tuple(new[operand] for operand in old.operands))
        return self.replaced(new, {new[v]: new[update] for v, update in self.updates.items() if v in new})

    def replaced(self, new: Mapping[Node, Node], updates: Mapping[Node, Node]) -> "Program":
        """With the nodes that stand for its own, which keep their places in the source."""
        return replace(
            self,
            outputs=tuple(new[output] for output in self.outputs),
            checks=tuple(dict.fromkeys(new[check] for check in self.checks)),
            updates=updates,
            places={new[old]: self.places[old] for old in reversed(self.nodes) if old in self.places},
        )


@dataclass(frozen=True)
class Rewrite:
    """A pass of `lower` that keeps a program's meaning. The lowest `order` runs first."""

    name: str
    order: int
    run: Callable[[Program], Program]


def needs_whole(value: Node) -> bool:
    """Whether it can only be computed once the streams have ended."""
    clock = clock_of(value.space)
    return (clock is not None and clock.pace is not Pace.LIVE) or value.primitive.needs_whole_signal(value)


def needs_the_call(value: Node) -> bool:
    """Whether it can be computed only by the call itself, and not by a check that goes before it."""
    return not value.primitive.can_run_early or needs_whole(value) or clock_of(value.space) is not None


def is_fixed_by_inputs(check: Node) -> bool:
    """Whether it comes of tensor and field inputs alone, so that it holds for as long as they stay."""
    return not any(
        value.primitive.follows_events or value.primitive.awaited_loop is not None or needs_the_call(value)
        for value in walk([check])
    )
