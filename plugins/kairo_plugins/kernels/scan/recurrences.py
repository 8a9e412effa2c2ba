"""Chooses the method for each recurrence, and which recurrences share a kernel."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import TypeVar

from kairo_plugins.kernels.scan.linearity import Linearity, linearity
from kairo_tool.api import F64, Compute, Emitter, Fusion, Group, Kernel, Node, Past, Placement, plan, walk
from kairo_tool.api import primitives as p

E = TypeVar("E", bound=Emitter)


class Method(IntEnum):
    """As the rank of a placement."""

    VARYING_SCAN = 3
    """The states are linear in themselves, so stretches of time run in parallel, and are joined."""
    SCAN = 4
    """The same with coefficients that only events change, which makes joining far cheaper."""
    WINDOW = 5
    """Feedback with no state: the points within its shortest delay are independent."""
    SEQUENTIAL = 6
    TENSORS = 7
    """A cycle with a stream of tensors in it."""


MOST_JOINED = {Method.SCAN: 16, Method.VARYING_SCAN: 20}
"""The numbers that a scan carries from one stretch to the next. They must fit a GPU's registers."""
SHORTEST_WINDOW = 8


def shortest_delay(nodes: Sequence[Node]) -> int:
    """Of the reads of a cycle's own past."""
    reads = (access for value in nodes for source, access in value.reads if source.is_a(p.DelayLine))
    return min((access.least for access in reads if isinstance(access, Past)), default=0)


@dataclass
class Recurrence(Compute):
    method: Method

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.decays = self.method.name.lower(), True


class Recurrences(Kernel[E]):
    primitives, is_standalone = (p.State, p.DelayLine), False

    def __init__(self) -> None:
        self._linear: dict[Node, Linearity] = {}
        """How each value of a scan's placement depends on the states there."""
        self._joined = Counter[tuple[Placement, Hashable]]()

    def steps(self, emitter: E, group: Group) -> Sequence[plan.Step]:
        if group.placement.rank == Method.TENSORS:
            return self.of_tensors(emitter, group)
        work = Recurrence(emitter.storage, group.bodies[0], Method(group.placement.rank))
        if work.method is Method.WINDOW:
            return emitter.window(work, shortest_delay(work.nodes))
        return self.with_states(emitter, work)

    def with_states(self, emitter: E, work: Recurrence) -> Sequence[plan.Step]:
        raise NotImplementedError

    def of_tensors(self, emitter: E, group: Group) -> Sequence[plan.Step]:
        raise NotImplementedError

    def place(self, fusion: Fusion, cycle: Sequence[Node], earliest: Placement) -> Placement:
        states, updates = [value for value in cycle if value.is_a(p.State)], fusion.program.updates
        method, anchor = _method(cycle, states, updates), next(v for v in cycle if v.is_a(*self.primitives))
        if any(len(value.space) > 1 for value in cycle):
            serial = len(fusion.placements)
            return Placement(
                earliest.level + 1, Method.TENSORS, serial, 0, anchor, is_serial=True, is_closed=True
            )
        numbers = len(states) + len(states) ** 2 * (method is Method.VARYING_SCAN)
        at = Placement(
            earliest.level + (method < earliest.rank),
            method,
            anchor=anchor,
            is_serial=method >= Method.WINDOW,
        )
        if method not in MOST_JOINED:
            return at

        # A cascade is one linear system. Anything else between two scans needs the first to be complete.
        if at == earliest:
            upstream = self._upstream(
                fusion, at, [source for v in cycle for source in fusion.program.inputs_of(v)]
            )
            if (
                method is not Method.SCAN
                or _linearity(cycle, states, updates, upstream) is not Linearity.INVARIANT
            ):
                at = replace(at, level=at.level + 1)
        while self._joined[at, fusion.domain(cycle[0])] + numbers > MOST_JOINED[method]:
            at = replace(at, level=at.level + 1)
        self._joined[at, fusion.domain(cycle[0])] += numbers
        self._linear.update(dict.fromkeys(cycle, Linearity.INVARIANT))
        return at

    def _upstream(self, fusion: Fusion, at: Placement, values: Sequence[Node]) -> dict[Node, Linearity]:
        """Of those that are placed there already."""

        def there(some: Iterable[Node]) -> list[Node]:
            return [value for value in some if fusion.placements.get(value) == at]

        for value in walk(there(values), lambda v: () if v in self._linear else there(v.operands)):
            if value not in self._linear:
                self._linear[value] = linearity(value, {x: self._linear[x] for x in there(value.operands)})
        return {value: self._linear[value] for value in there(values)}


def _method(cycle: Sequence[Node], states: Sequence[Node], updates: Mapping[Node, Node]) -> Method:
    if any(value.is_a(p.DelayLine) for value in cycle):
        return Method.WINDOW if not states and shortest_delay(cycle) >= SHORTEST_WINDOW else Method.SEQUENTIAL
    # Joining multiplies matrices, which loses digits unless the states were chosen with that in mind.
    # An op vouches for the states that it makes together, but not for their coupling with others.
    if len({p.State.of(state).group for state in states}) > 1 or not p.State.of(states[0]).joinable:
        return Method.SEQUENTIAL
    kind = _linearity(cycle, states, updates, {})
    if kind <= Linearity.INVARIANT and all(state.dtype is F64 for state in states):
        return Method.SCAN if len(states) <= MOST_JOINED[Method.SCAN] else Method.SEQUENTIAL
    fits = len(states) + len(states) ** 2 <= MOST_JOINED[Method.VARYING_SCAN]
    return Method.VARYING_SCAN if kind <= Linearity.VARYING and fits else Method.SEQUENTIAL


def _linearity(
    cycle: Sequence[Node],
    states: Sequence[Node],
    updates: Mapping[Node, Node],
    upstream: Mapping[Node, Linearity],
) -> Linearity:
    known = dict(upstream) | dict.fromkeys(states, Linearity.INVARIANT)
    members, following = set(cycle), [updates[state] for state in states]
    for value in walk(following, lambda v: v.operands if v in members else ()):
        if value in members and value not in known:
            known[value] = linearity(value, known)
    return max(Linearity.INVARIANT, *(known.get(update, Linearity.FREE) for update in following))
