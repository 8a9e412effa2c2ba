"""Between a register's bits and the numbers in it, under the modifiers that all floats share."""

from collections.abc import Sequence

from kairo_tool.sim.isa.datatypes import TYPES, DataType, Modifiers
from kairo_tool.sim.jit.vectors import F32, F64, U32, U64, Vector, where

SMALLEST_NORMAL = {F32: 2.0**-126, F64: 2.0**-1022}


def unpack(operand: Vector, data_type: DataType, flush: bool = False) -> list[Vector]:
    """The one or two numbers in an operand, low first. Minifloats become f64."""
    minifloat = data_type.minifloat
    if data_type.name == "f32x2":
        return [unpack((operand >> at).to(U32).view(F32), TYPES["f32"], flush)[0] for at in (0, 32)]
    if minifloat is None:
        return [flushed(operand) if flush and data_type.is_float else operand]
    codes = [operand >> index * minifloat.bits for index in range(data_type.count)]
    return [minifloat.decode(minifloat.flush(code) if flush else code) for code in codes]


def pack(numbers: Sequence[Vector], data_type: DataType, modifiers: Modifiers, flush: bool) -> Vector:
    """Clamp and round results, and put them in one register."""
    if data_type.name == "f32x2":
        first, second = (pack([number], TYPES["f32"], modifiers, flush).bits() for number in numbers)
        return second.to(U64) << 32 | first
    clamped = [_clamped(number, modifiers) for number in numbers]
    minifloat = data_type.minifloat
    if minifloat is None:
        result = clamped[0].to(data_type.scalar)
        return flushed(result) if flush else result
    codes = [
        minifloat.encode(number.to(F64), modifiers.rounding, "satfinite" in modifiers) for number in clamped
    ]
    low, *high = [minifloat.flush(code) if flush else code for code in codes]
    return low | high[0] << minifloat.bits if high else low


def flushed(number: Vector) -> Vector:
    return where(
        abs(number) < SMALLEST_NORMAL[number.type], number.like(0).intrinsic("copysign", number), number
    )


def _clamped(number: Vector, modifiers: Modifiers) -> Vector:
    if "sat" in modifiers:
        return where(number > 0, number.at_most(1), 0)
    if "relu" in modifiers:
        return where(number <= 0, 0, number)
    return number
