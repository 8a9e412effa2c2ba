"""Chooses the driver of each recurrence, and which recurrences share a kernel."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from kairo_plugins.stages.emit.schedule.linearity import Linearity, linearity
from kairo_plugins.stages.emit.schedule.stages import Driver, Stage
from kairo_tool.api import F64, Node, primitives, walk

MOST_JOINED = {Driver.SCAN: 16, Driver.VARYING_SCAN: 20}
"""The numbers that a scan carries from one stretch to the next. They must fit a GPU's registers."""
SHORTEST_WINDOW = 8


def shortest_delay(nodes: Sequence[Node]) -> int:
    """Of the reads of a cycle's own past."""
    reads = (value for value in nodes if value.operands and value.operands[0].op == "loopback")
    return min((primitives.delay_range(read)[0] for read in reads), default=0)


@dataclass
class Recurrences:
    updates: Mapping[Node, Node]
    stages: Mapping[Node | int, Stage]
    linear: dict[Node, Linearity] = field(default_factory=dict)
    """How each value of a SCAN stage depends on the states of that stage."""
    joined: Counter[tuple[Stage, Hashable]] = field(default_factory=Counter)

    def note(self, value: Node) -> None:
        """Call it for each value outside a recurrence, once that has its stage."""
        if (stage := self.stages[value]).driver is Driver.SCAN:
            self.linear[value] = linearity(value, self._within(stage, value.operands))

    def place(self, group: Sequence[Node], earliest: Stage, points: Hashable) -> Stage:
        """The stage of a cycle whose inputs are all there by `earliest`."""
        states = [value for value in group if value.op == "state"]
        driver = self._driver(group, states)
        numbers = len(states) + len(states) ** 2 * (driver is Driver.VARYING_SCAN)
        stage = Stage(earliest.level + (driver < earliest.driver), driver)
        if driver not in MOST_JOINED:
            return stage

        # A cascade is one linear system. Anything else between two scans needs the first to be complete.
        inputs = [source for value in group for source in (*value.operands, self.updates.get(value, value))]
        upstream = self._within(stage, inputs)
        cascades = driver is Driver.SCAN and self._linearity(group, states, upstream) is Linearity.INVARIANT
        if stage == earliest and not cascades:
            stage = Stage(stage.level + 1, driver)
        while self.joined[stage, points] + numbers > MOST_JOINED[driver]:
            stage = Stage(stage.level + 1, driver)
        self.joined[stage, points] += numbers
        self.linear.update(dict.fromkeys(group, Linearity.INVARIANT))
        return stage

    def _within(self, stage: Stage, values: Sequence[Node]) -> dict[Node, Linearity]:
        return {
            value: self.linear[value]
            for value in values
            if value in self.linear and self.stages[value] == stage
        }

    def _driver(self, group: Sequence[Node], states: Sequence[Node]) -> Driver:
        if any(value.op == "loopback" for value in group):
            return (
                Driver.WINDOW
                if not states and shortest_delay(group) >= SHORTEST_WINDOW
                else Driver.SEQUENTIAL
            )
        # Joining multiplies matrices, which loses digits unless the states were chosen with that in mind.
        # An op vouches for the states that it makes together, but not for their coupling with others.
        if len({state.attributes[0] for state in states}) > 1 or not states[0].attributes[2]:
            return Driver.SEQUENTIAL
        kind = self._linearity(group, states, {})
        if kind <= Linearity.INVARIANT and all(state.dtype is F64 for state in states):
            return Driver.SCAN if len(states) <= MOST_JOINED[Driver.SCAN] else Driver.SEQUENTIAL
        fits = len(states) + len(states) ** 2 <= MOST_JOINED[Driver.VARYING_SCAN]
        return Driver.VARYING_SCAN if kind <= Linearity.VARYING and fits else Driver.SEQUENTIAL

    def _linearity(
        self, group: Sequence[Node], states: Sequence[Node], upstream: Mapping[Node, Linearity]
    ) -> Linearity:
        known = dict(upstream) | dict.fromkeys(states, Linearity.INVARIANT)
        members, updates = set(group), [self.updates[state] for state in states]
        for value in walk(updates, lambda v: v.operands if v in members else ()):
            if value in members and value not in known:
                known[value] = linearity(value, known)
        return max(Linearity.INVARIANT, *(known.get(update, Linearity.FREE) for update in updates))
