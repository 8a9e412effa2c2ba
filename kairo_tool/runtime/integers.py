"""The integer expressions of a plan: a number, a variable's name, or `[operation, *operands]`."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": min,
    "max": max,
    "<": lambda a, b: int(a < b),
    "==": lambda a, b: int(a == b),
}


def evaluate(expression: Any, variables: Mapping[str, int]) -> int:
    if isinstance(expression, int):
        return expression
    if isinstance(expression, str):
        return variables[expression]
    if expression[0] == "select":
        _, condition, if_true, if_false = expression
        return evaluate(if_true if evaluate(condition, variables) else if_false, variables)
    operation, left, right = expression
    return OPERATIONS[operation](evaluate(left, variables), evaluate(right, variables))
