"""A vector-Jacobian product leaves out the work for the gradients that a call skips."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from kairo_tool.codegen.groups import Group, Repeat, Schedule, bodies_in, groups_in
from kairo_tool.ir import size
from kairo_tool.ir.node import Node, walk
from kairo_tool.ir.program import Program
from kairo_tool.ir.size import Size
from kairo_tool.ir.variables import param_variable
from kairo_tool.runtime.vjp import MOST_SKIPPED

_ALWAYS = MOST_SKIPPED
"""The number of an output that cannot be skipped."""


def conditions(program: Program, schedule: Schedule) -> dict[Group | Repeat, Size]:
    """When each item has to run. One that runs computes all its values, and so needs all their inputs."""
    if not program.signature["is_vjp"]:
        return {}
    needed_by = defaultdict[Node, set[int]](set)

    def need(roots: Iterable[Node], outputs: set[int]) -> None:
        for value in list(walk(roots, lambda v: () if needed_by[v] >= outputs else program.inputs_of(v))):
            needed_by[value] |= outputs

    for number, output in enumerate(program.outputs):
        need([output], {min(number, _ALWAYS)})
    need(program.checks, {_ALWAYS})
    skipped, found = param_variable(program.signature["params"][-1]["name"]), {}
    for item in reversed(schedule):
        values = list(_made_by(program, item))
        need(values, outputs := set[int]().union(*(needed_by[value] for value in values)))
        if _ALWAYS not in outputs and 0 < len(outputs) < len(program.outputs):
            bits = (size.remainder(size.floor_divide(skipped, 2**k), 2) for k in sorted(outputs))
            found[item] = size.negate(size.both(*bits))
    return found


def _made_by(program: Program, item: Group | Repeat) -> Iterator[Node]:
    yield from (group.anchor for group in groups_in([item]) if group.anchor is not None)
    yield from (value for body in bodies_in([item]) for value in (*body.stored, *body.states))
    if isinstance(item, Repeat):
        yield from (value for value in program.nodes if value.primitive.awaited_loop == item.loop)
