"""Splits a long cascade into loops of a few sections each.

In one loop, the states of eight biquads in eight lanes would not fit in registers. A few sections at
a time do, and between them have enough independent work to hide the latency of each one's cycle.
"""

from dataclasses import dataclass, field

from kairo_plugins.kernels.scan.linear_system import LinearSystem
from kairo_tool.api import Node, graph


@dataclass
class Phase:
    states: list[int] = field(default_factory=list)
    """Positions in the system's summary."""
    takes: dict[Node, int] = field(default_factory=dict)
    """The values that it reads from earlier phases, and the local array that each is in."""
    gives: dict[Node, int] = field(default_factory=dict)
    outputs: list[Node] = field(default_factory=list)


def split_into_phases(system: LinearSystem, most_states: int, summary_length: int) -> list[Phase]:
    if system.varying or not system.joinable:
        return [Phase(list(range(summary_length)), outputs=system.outputs)]
    phases = [Phase()]
    for group in graph.components(
        range(len(system.states)), lambda i: [j for k, j in system.entries if k == i]
    ):
        if phases[-1].states and len(phases[-1].states) + len(group) > most_states:
            phases.append(Phase())
        phases[-1].states += sorted(group)

    # A value belongs to the last phase whose states it depends on. One that depends on none has no phase.
    own = {system.states[k]: number for number, phase in enumerate(phases) for k in phase.states}
    uses = [
        (update, own[state]) for state, update in zip(system.states, system.recurrence.updates, strict=True)
    ]
    for value in system.core:
        if value not in system.inputs and (known := [own[o] for o in value.operands if o in own]):
            own[value] = max(known)
            uses += [(operand, own[value]) for operand in value.operands]
    for value in system.outputs:
        phases[own[value]].outputs.append(value)

    crossing = [(value, number) for value, number in uses if own.get(value, number) < number]
    last_use = {value: max(n for v, n in crossing if v is value) for value, _ in crossing}
    free_from: list[int] = []
    for value in sorted(last_use, key=own.__getitem__):
        # A phase reads each sample before it writes it, so the last to read an array may overwrite it.
        array = next((k for k, number in enumerate(free_from) if number <= own[value]), len(free_from))
        free_from[array : array + 1] = [last_use[value]]
        phases[own[value]].gives[value] = array
    for value, number in crossing:
        phases[number].takes[value] = phases[own[value]].gives[value]
    return phases
