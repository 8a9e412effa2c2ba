"""A program as text for people: `kairo opt --until lower` prints it."""

from collections.abc import Iterator, Mapping
from dataclasses import fields

from kairo_tool.ir.node import Node
from kairo_tool.ir.program import Program
from kairo_tool.ir.space import Axis, Clock, Pace


def print_program(program: Program) -> str:
    return "".join(f"{line}\n" for line in (f"scene {program.name} {{", *_lines(program), "}"))


def print_node(value: Node, names: Mapping[Node, str]) -> str:
    """Fields that have their defaults are left out."""
    primitive = value.primitive
    stated = ((field, getattr(primitive, field.name)) for field in fields(primitive))
    settings = ", ".join(f"{field.name}={given!r}" for field, given in stated if given != field.default)
    operands = ", ".join(names[operand] for operand in value.operands)
    axes = f"[{', '.join(map(_axis, value.space))}]" if value.space else ""
    parts = (
        primitive.label or primitive.name,
        operands,
        "" if primitive.label else settings and f"{{{settings}}}",
    )
    return f"{names[value]} = {' '.join(filter(None, parts))} : {value.dtype}{axes}"


def node_names(program: Program) -> dict[Node, str]:
    return {value: f"%{number}" for number, value in enumerate(program.nodes)}


def _lines(program: Program) -> Iterator[str]:
    names = node_names(program)
    for requirement in program.requirements:
        yield f"  require {requirement.condition} else {requirement.message!r}"
    for sample, param, given in program.fences:
        yield f"  at {sample} samples {param} = {given}"
    for number, loop in enumerate(program.loops):
        yield f"  loop {number} of {loop.steps} steps" + f" in loop {loop.parent}" * (loop.parent is not None)
    for value in names:
        update = f", next {names[program.updates[value]]}" if value in program.updates else ""
        depth = len(list(program.enclosing(program.scopes[value])))
        yield f"{'  ' * (1 + depth)}{print_node(value, names)}{update}"


def _axis(axis: Axis) -> str:
    if not isinstance(axis, Clock):
        return str(axis)
    pace = "" if axis.pace is Pace.LIVE else f" {axis.pace.name.lower()}"
    return f"{'endless' if axis.length is None else axis.length} @ {axis.rate} Hz{pace}"
