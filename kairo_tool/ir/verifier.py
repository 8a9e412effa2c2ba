"""Checks a program, so that a fault is found at the pass that made it."""

from collections import Counter
from collections.abc import Container

from kairo_tool.ir import size
from kairo_tool.ir.access import InPlace
from kairo_tool.ir.node import Node
from kairo_tool.ir.primitive import InvalidNodeError, Primitive
from kairo_tool.ir.printer import node_names, print_node
from kairo_tool.ir.program import Program
from kairo_tool.ir.space import Axis, Clock


class InvalidProgramError(Exception):
    def __init__(self, program: Program, value: Node, rule: str) -> None:
        names = node_names(program)
        shown = (f"\n{print_node(each, names)}" for each in dict.fromkeys((*value.operands, value)))
        super().__init__(f"{names[value]} is not valid: {rule}{''.join(shown)}")
        self.place = program.places.get(value, 0)


def verify_program(program: Program, primitives: Container[type[Primitive]] | None = None) -> None:
    """`primitives` are those that plugins have registered."""
    readers = Counter(operand for value in program.nodes for operand in value.operands)
    # The sizes of a program that refuses every call need not agree.
    can_run = all(requirement.condition != 0 for requirement in program.requirements)
    for value in program.nodes:
        try:
            _verify(program, value, readers, can_run)
            value.primitive.require(
                primitives is None or type(value.primitive) in primitives,
                "no plugin gives its primitive through kairo_primitives",
            )
        except InvalidNodeError as error:
            raise InvalidProgramError(program, value, str(error)) from None


def _verify(program: Program, value: Node, readers: Counter[Node], can_run: bool) -> None:
    primitive, require = value.primitive, value.primitive.require
    require(primitive.arity in (None, len(value.operands)), f"it takes {primitive.arity} operands")
    require(not any(isinstance(axis, Clock) for axis in value.space[1:]), "only a first axis is a clock")
    primitive.verify(value)
    require(all(table in program.tables for table in primitive.tables), "the program lacks its table")
    for operand, access in value.reads:
        if access.aligns and can_run:
            require(_broadcasts(operand, value), "an operand does not broadcast to its space")
        require(access != InPlace() or readers[operand] == 1, "another node reads what it changes in place")
        leaves = program.scopes[operand] not in (None, *program.enclosing(program.scopes[value]))
        require(not leaves or primitive.awaited_loop == program.scopes[operand], "an operand leaves its flow")
    if (update := program.updates.get(value)) is not None:
        require(update.dtype is value.dtype, "its update has another type")
        require(not can_run or _broadcasts(update, value), "its update has another space")


def _broadcasts(operand: Node, result: Node) -> bool:
    """Sizes that may differ are required to agree when the scene is called."""
    pairs = zip(reversed(operand.space), reversed(result.space), strict=False)
    return len(operand.space) <= len(result.space) and all(_fits(*pair) for pair in pairs)


def _fits(own: Axis, wanted: Axis) -> bool:
    if isinstance(own, Clock) or isinstance(wanted, Clock):
        return not (isinstance(own, Clock) and isinstance(wanted, Clock)) or own.rate == wanted.rate
    return own in (1, wanted) or size.is_at_most_one(own) or size.equal(own, wanted) != 0
