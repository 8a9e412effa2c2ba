"""Says what each kernel computes, and why it is not one with its neighbours."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kairo_tool.codegen.fusion import Fusion
from kairo_tool.codegen.groups import Group, Repeat, bodies_in, groups_in
from kairo_tool.codegen.plan import Launch, Step, nested_steps
from kairo_tool.ir.node import Node
from kairo_tool.ir.size import Size


@dataclass(frozen=True)
class Remark:
    kernels: tuple[str, ...]
    ops: tuple[int, ...]
    """The ids of those that they compute."""
    reason: str


def ops_of(fusion: Fusion, item: Group | Repeat) -> tuple[int, ...]:
    values = [v for body in bodies_in([item]) for v in fusion.computed(body) if not fusion.is_loaded(v, body)]
    values += [group.anchor for group in groups_in([item]) if group.anchor is not None]
    return tuple(sorted({fusion.program.places[value] for value in values if value in fusion.program.places}))


def subject_of(fusion: Fusion, item: Group | Repeat, ops: Sequence[int]) -> str:
    """For the start of a kernel's name: the op that needs a specialist, or else the last, and the outputs."""
    program, anchor = fusion.program, item.anchor if isinstance(item, Group) else None
    own = None if anchor is None else program.places.get(anchor)
    op = program.op_names.get(own or max(ops, default=0), "")
    stored = [value for body in bodies_in([item]) for value in body.stored]
    outputs = [str(value.primitive.argument) for value in stored if value in program.outputs]
    words = re.findall("[A-Za-z][A-Za-z0-9]*", " ".join([*outputs[:1], op]))
    return "".join(f"{word}_" for word in words)


def remark_on(
    fusion: Fusion, item: Group | Repeat, steps: Sequence[Step], ops: tuple[int, ...], when: Size
) -> Remark:
    kernels = dict.fromkeys(step.kernel for step in nested_steps(steps) if isinstance(step, Launch))
    reasons = (
        ["takes several steps of a flow at once"] if isinstance(item, Repeat) else _reasons(fusion, item)
    )
    condition = "" if when == 1 else "; it serves only some sizes"
    return Remark(tuple(kernels), ops, "; ".join(dict.fromkeys(reasons)) + condition)


def _reasons(fusion: Fusion, group: Group) -> Iterator[str]:
    if group.parts:
        yield f"takes each row through {len(group.parts)} passes while it is at hand"
        group = group.parts[-1]
    if group.anchor is not None and not group.bodies:
        yield f"its {group.anchor.primitive.name} must be complete before it is read"
    for value in (value for body in group.bodies for value in body.stored):
        if reason := fusion.stored[value]:
            yield f"stores a value, as {reason}"
        elif fusion.kernels.of(value).needs_buffer(value):
            yield _sink(fusion, value)


def _sink(fusion: Fusion, value: Node) -> str:
    if value in fusion.program.outputs:
        return f"writes the output '{value.primitive.argument}'"
    if value in fusion.program.checks:
        return "makes a check"
    return (
        "ends a step of a flow" if value in fusion.program.updates.values() else "makes a copy to be changed"
    )
