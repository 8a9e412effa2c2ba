"""`-6dB` is the factor 0.5, not the level -6. This follows both through a scene, to refuse a mix-up.

They are no kinds of unit: either may scale a frequency or a time, which then keeps its own.
"""

from collections.abc import Sequence
from enum import Enum, auto

from kairo_tool.api import Mismatch, Op, Strength, Unit, Value


class Decibels(Enum):
    FACTOR = auto()
    """Written in dB; or a product of such numbers, or a choice among them."""
    SCALED = auto()
    """Computed from a factor and plain numbers. It is no level, but may be added to another, as in a fade."""
    LEVEL = auto()
    """A number of decibels: it has passed `as_level`."""


Marks = Sequence[Decibels | None]

_SUMS = ("kairo.add", "kairo.sub", "kairo.stream.mix")
_PRODUCTS = ("kairo.mul", "kairo.div", "kairo.stream.amplify", "kairo.stream.multiply")
# Two units that have nothing to do with each other, to ask an op what it does with its operands' units.
_STAND_INS = {Decibels.FACTOR: Unit.SAMPLES, Decibels.SCALED: Unit.SAMPLES, Decibels.LEVEL: Unit.RADIANS}


def factor_for_level() -> Mismatch:
    hint = "leave the unit out, as in -20 for -20dB, or write decibels(factor)"
    return Mismatch("a number in dB is a factor, but a level in decibels is wanted here", hint)


def of_result(op: Op, marks: Marks, operands: Sequence[Value], result: Value) -> Decibels | None:
    if not any(marks):
        return None
    if op.qualified_name in _PRODUCTS:
        return _of_product(op, marks, operands, result)
    if op.qualified_name in _SUMS and marks.count(Decibels.FACTOR) > 1:
        hint = "-6dB * -3dB is 9 dB down and -6dB / -3dB is 3; for the sum of two factors, write 1 * a + b"
        raise Mismatch(
            "numbers in dB are factors, so adding or subtracting them does not add their levels", hint
        )
    return of_choice(_kept(op, marks), result)


def of_choice(marks: Marks, result: Value) -> Decibels | None:
    """Of a value that is made of such values, with no change of scale."""
    if Decibels.LEVEL in marks:
        if {Decibels.FACTOR, Decibels.SCALED}.intersection(marks):
            raise factor_for_level()
        return Decibels.LEVEL
    return _of_factors(marks, result) if any(marks) else None


def meets_a_level(op: Op, marks: Marks, position: int) -> bool:
    """Whether a factor would be refused as that operand."""
    if Decibels.LEVEL not in marks or op.qualified_name in _PRODUCTS:
        return False
    try:
        _kept(op, [Decibels.FACTOR if k == position else mark for k, mark in enumerate(marks)])
    except Mismatch:
        return True
    return False


def _kept(op: Op, marks: Marks) -> Marks:
    """Those of the operands whose unit the result has. Where units must agree, a factor and a level clash."""
    units = [_STAND_INS[mark] if mark else None for mark in marks]
    try:
        op.unit(units)
    except Mismatch:
        if len(set(units) - {None}) > 1:
            raise factor_for_level() from None
    return [mark for position, mark in enumerate(marks) if _passes_unit(op, position, len(marks))]


def _passes_unit(op: Op, position: int, count: int) -> bool:
    try:
        return all(
            op.unit([unit if k == position else None for k in range(count)]) is unit
            for unit in (Unit.SAMPLES, Unit.RADIANS)
        )
    except Mismatch:
        return False


def _of_product(op: Op, marks: Marks, operands: Sequence[Value], result: Value) -> Decibels | None:
    if Decibels.LEVEL not in marks:
        return _of_factors(marks, result)
    # A level stays one when a number scales it, but not when it scales a signal or divides something.
    level = marks.index(Decibels.LEVEL)
    is_scaled = marks[1 - level] is not Decibels.LEVEL and _is_setting(operands[1 - level])
    return Decibels.LEVEL if is_scaled and _passes_unit(op, level, 2) else None


def _of_factors(marks: Marks, result: Value) -> Decibels | None:
    if all(mark is Decibels.FACTOR for mark in marks) and _is_setting(result):
        return Decibels.FACTOR
    return Decibels.SCALED if all(marks) or _is_setting(result) else None


def _is_setting(value: Value) -> bool:
    """Whether it is a single number or a table of constants and params, and so no signal."""
    return value.type.kind == "scalar" or value.constant is not None or value.type.strength <= Strength.PARAM
