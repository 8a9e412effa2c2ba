"""Lets temporary buffers share memory where their live ranges do not overlap."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kairo_tool import graph
from kairo_tool.codegen.plan import Allocate, Launch, Plan, Search, Set, Step, nested_steps, variables_read
from kairo_tool.ir import size
from kairo_tool.ir.size import Size


@dataclass
class _Block:
    """Memory that several buffers have in turn."""

    free_from: int
    members: dict[str, Size] = field(default_factory=dict)


def share_memory(plan: Plan, temporaries: Mapping[str, Size]) -> None:
    """A live range goes from the first of the segment's steps that uses the buffer to the last. `temporaries`
    has the condition for needing each. One that no step uses gets no memory."""
    reached = _Addresses(plan, temporaries)
    pinned = reached.by(variables_read([*plan.prepare, *plan.vet, *plan.finish]))
    ranges: dict[str, tuple[int, int]] = {}
    for position, step in enumerate(plan.segment):
        uses = (inner for inner in nested_steps([step]) if isinstance(inner, Launch | Search))
        for name in sorted(reached.by(variables_read(uses)) - pinned):
            ranges[name] = ranges.get(name, (position,))[0], position

    shared = {
        s.variable: s
        for s in plan.prepare
        if isinstance(s, Allocate) and s.variable in temporaries.keys() - pinned
    }
    strides = {s.variable: s.value for s in plan.prepare if isinstance(s, Set)}
    blocks: list[_Block] = []
    for name, (first, last) in ranges.items():
        free = [block for block in blocks if block.free_from <= first]
        # Buffers of one size waste nothing together.
        wanted = size.substitute(shared[name].bytes, {f"{name}.stride": strides[f"{name}.stride"]})
        block = next((b for b in free if wanted in b.members.values()), free[0] if free else None)
        if block is None:
            blocks.append(block := _Block(0))
        block.free_from, block.members[name] = last + 1, wanted
    plan.prepare = _reallocated(
        plan.prepare, shared, blocks, temporaries, reached.by(variables_read(plan.segment))
    )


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
