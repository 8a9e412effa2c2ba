"""Counts a row's coordinates up from those of the row before, in place of dividing its number."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from kairo_tool.codegen.loops import vectors
from kairo_tool.codegen.loops.instructions import Argument
from kairo_tool.codegen.loops.statements import (
    Block,
    Define,
    For,
    Statement,
    Update,
    statements_in,
    substituted,
    values_in,
)
from kairo_tool.ir.dtype import BOOL, I64
from kairo_tool.ir.maps import Apply
from kairo_tool.ir.node import Node, apply, constant, select

_DIVISIONS = (Apply("quotient"), Apply("remainder"))


def with_odometers(block: Block, row: Node) -> Iterator[Statement]:
    """For each outermost loop whose counter is `row`, where no number that is divided is ever negative."""
    for statement in block:
        if isinstance(statement, For) and statement.counter is row and statement.step.value == 1:
            yield from _counted(statement)
        else:
            yield statement.with_blocks([tuple(with_odometers(inner, row)) for inner in statement.blocks])


def _counted(loop: For) -> Iterator[Statement]:
    inner = (vars(statement) for statement in statements_in(loop.body))
    if any(loop.counter in (own.get("counter"), own.get("variable")) for own in inner):
        yield loop
        return
    # For each number that counts up: its first value, and whether it does so at the end of this turn.
    counting: dict[Node, tuple[Node, Node]] = {loop.counter: (loop.start, constant(True, BOOL))}
    variables: dict[Node, Node] = {}
    following: dict[Node, Node] = {}
    for value in values_in(loop.body):
        if value.primitive == Apply("add"):
            fixed, moving = sorted(value.operands, key=counting.__contains__)
            if moving in counting and fixed.is_a(Argument):
                counting[value] = (fixed + counting[moving][0], counting[moving][1])
        if value.primitive not in _DIVISIONS or value in variables:
            continue
        number, divisor = value.operands
        if number in counting and (divisor.is_a(Argument) or divisor.value):
            (first, moves), divisor = counting[number], apply("max", divisor, 1)
            quotient, remainder = (vectors.variable(f"wheel{len(variables) + k}") for k in (0, 1))
            for name, variable in (("quotient", quotient), ("remainder", remainder)):
                variables[apply(name, *value.operands)] = variable
                yield Define(variable, apply(name, first, divisor))
            wraps = moves & (remainder + 1).equal(divisor)
            following[quotient] = quotient + wraps.cast(I64)
            following[remainder] = select(wraps, 0, remainder + moves.cast(I64))
            counting[apply("quotient", *value.operands)] = (apply("quotient", first, divisor), wraps)
    yield _advanced(loop, variables, following) if variables else loop


def _advanced(loop: For, variables: Mapping[Node, Node], following: Mapping[Node, Node]) -> For:
    return replace(loop, body=(*substituted(loop.body, variables), Update((), tuple(following.items()))))
