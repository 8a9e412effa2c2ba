"""Lets temporary buffers share memory where their live ranges do not overlap."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kairo_tool import graph
from kairo_tool.codegen.plan import (
    BATCH,
    WORKERS,
    Allocate,
    Launch,
    Plan,
    Search,
    Set,
    Step,
    nested_steps,
    variables_read,
)
from kairo_tool.ir import size
from kairo_tool.ir.size import Size

_TYPICAL_EXTENT = 256


@dataclass
class _Block:
    """Memory that several buffers have in turn."""

    members: dict[str, range] = field(default_factory=dict)

    def is_free(self, live: range) -> bool:
        return all(own.stop <= live.start or live.stop <= own.start for own in self.members.values())


def share_memory(plan: Plan, temporaries: Mapping[str, Size]) -> None:
    """A live range goes from the first of the segment's steps that uses the buffer to the last. `temporaries`
    has the condition for needing each. One that no step uses gets no memory."""
    reached = _Addresses(plan, temporaries)
    pinned = reached.by(variables_read([*plan.prepare, *plan.vet, *plan.finish]))
    ranges: dict[str, range] = {}
    for position, step in enumerate(plan.segment):
        uses = (inner for inner in nested_steps([step]) if isinstance(inner, Launch | Search))
        for name in sorted(reached.by(variables_read(uses)) - pinned):
            ranges[name] = range(ranges[name].start if name in ranges else position, position + 1)

    shared = {
        s.variable: s
        for s in plan.prepare
        if isinstance(s, Allocate) and s.variable in temporaries.keys() - pinned
    }
    typical, blocks = _typical_bytes(plan, temporaries), list[_Block]()
    # The largest go first, so that they share with each other, and the small ones fill their gaps.
    for name in sorted(ranges, key=lambda name: -typical[name]):
        block = next((each for each in blocks if each.is_free(ranges[name])), None)
        if block is None:
            blocks.append(block := _Block())
        block.members[name] = ranges[name]
    plan.prepare = _reallocated(
        plan.prepare, shared, blocks, temporaries, reached.by(variables_read(plan.segment))
    )


def _typical_bytes(plan: Plan, conditions: Mapping[str, Size]) -> dict[str, int]:
    """Of each allocation, in a call of one instance whose unknown extents are all alike."""
    known = {BATCH: 1, WORKERS: 2}

    def typical(value: Size) -> int:
        number = size.substitute(
            value, {name: known.get(name, _TYPICAL_EXTENT) for name in size.variables(value)}
        )
        return number if isinstance(number, int) else 0

    needs = {}
    for step in (*plan.measure, *plan.prepare):
        if isinstance(step, Set):
            known[step.variable] = typical(step.value)
        elif isinstance(step, Allocate):
            needs[step.variable] = typical(step.bytes) * typical(conditions.get(step.variable, 1))
    return needs


def _reallocated(
    steps: Sequence[Step],
    shared: Mapping[str, Allocate],
    blocks: Sequence[_Block],
    conditions: Mapping[str, Size],
    named: set[str],
) -> list[Step]:
    """Each size is evaluated where it stood, since the number of instances may differ there."""
    block_of = {name: block for block in blocks for name in block.members}
    prepare: list[Step] = []
    for step in steps:
        if not isinstance(step, Allocate) or step.variable not in shared:
            prepare.append(step)
        elif step.variable in block_of:
            name, needed = step.variable, size.multiply(step.bytes, conditions[step.variable])
            prepare.append(
                Set(f"{name}.needs", needed) if len(block_of[name].members) > 1 else Allocate(name, needed)
            )
        elif step.variable in named:
            prepare.append(Set(step.variable, 0))
    for first, *others in (block.members for block in blocks if len(block.members) > 1):
        needs: list[Size] = [f"{name}.needs" for name in (first, *others)]
        prepare += [
            Allocate(first, functools.reduce(size.maximum, needs)),
            *(Set(name, first) for name in others),
        ]
    return prepare


class _Addresses:
    """Which buffers a variable may point into."""

    def __init__(self, plan: Plan, buffers: Iterable[str]) -> None:
        self.buffers, self.sources = set(buffers), defaultdict[str, list[str]](list)
        for step in nested_steps([*plan.prepare, *plan.vet, *plan.segment, *plan.finish]):
            if isinstance(step, Set):
                self.sources[step.variable] += size.variables(step.value)

    def by(self, variables: Iterable[str]) -> set[str]:
        return self.buffers.intersection(graph.walk(variables, self.sources.__getitem__))
