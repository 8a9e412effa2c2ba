"""How a value depends on the states of a recurrence."""

from collections.abc import Mapping
from enum import IntEnum

from kairo_tool.api import BOOL, Node
from kairo_tool.api import primitives as p


class Linearity(IntEnum):
    FREE = 0
    """Not at all."""
    INVARIANT = 1
    """As a weighted sum, whose weights are scalars."""
    VARYING = 2
    """As one whose weights are streams."""
    NONLINEAR = 3


def linearity(value: Node, known: Mapping[Node, Linearity]) -> Linearity:
    """From that of its operands; those not in `known` are free."""
    kinds = [known.get(operand, Linearity.FREE) for operand in value.operands]
    if not any(kinds):
        return Linearity.FREE

    def weighted_by(*positions: int) -> Linearity:
        """The operands at these positions are weights."""
        if any(kinds[k] for k in positions):
            return Linearity.NONLINEAR
        varies = any(value.operands[k].space for k in positions)
        return max(Linearity.VARYING if varies else Linearity.INVARIANT, *kinds)

    match value.primitive:
        case p.Apply("add" | "sub" | "neg") | p.Broadcast():
            return max(kinds)
        case p.Cast() if value.dtype.is_float and value.operands[0].dtype.is_float:
            return kinds[0]
        case p.Apply("mul" | "mul_add"):
            return weighted_by(int(bool(kinds[0]))) if any(kinds[:2]) else kinds[2]
        case p.Apply("div"):
            return weighted_by(1)
        case p.Select() if value.dtype is not BOOL:
            return weighted_by(0)
    return Linearity.NONLINEAR
