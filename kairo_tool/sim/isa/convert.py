"""`cvt`."""

from kairo_tool.sim.isa.datatypes import INTEGER, ROUNDING, DataType, Modifiers
from kairo_tool.sim.isa.minifloats import TO_INTEGER
from kairo_tool.sim.isa.reals import pack, unpack
from kairo_tool.sim.isa.site import Site
from kairo_tool.sim.isa.table import form, lanewise
from kairo_tool.sim.jit.vectors import F32, F64, U32, Scalar, Vector, where

_INTEGER = f"{INTEGER}|s8|u8"
_FLOAT = "f16|bf16|f32|f64"
_WHOLE = "rni|rzi|rmi|rpi"
_EIGHT_BIT_PAIR = "e4m3x2|e5m2x2"


def _clamped(value: Vector, scalar: Scalar) -> Vector:
    lowest, highest = max(scalar.lowest, value.type.lowest), min(scalar.highest, value.type.highest)
    return value.at_least(lowest).at_most(highest).to(scalar)


def _flushes(modifiers: Modifiers, data_type: DataType) -> bool:
    return "ftz" in modifiers and data_type.scalar == F32


def _numbers(modifiers: Modifiers, operand: Vector) -> list[Vector]:
    # On the way to f16, a GPU rounds a subnormal as it is.
    flush = _flushes(modifiers, modifiers.type) and modifiers.types[0].name != "f16"
    numbers = unpack(operand, modifiers.type, flush)
    if whole := modifiers.among(_WHOLE):
        return [number.intrinsic(TO_INTEGER[whole.removesuffix("i")]) for number in numbers]
    return numbers


def _packed(modifiers: Modifiers, numbers: list[Vector]) -> Vector:
    return pack(numbers, modifiers.types[0], modifiers, _flushes(modifiers, modifiers.types[0]))


def _integer_to_integer(modifiers: Modifiers, a: Vector) -> Vector:
    scalar = modifiers.types[0].scalar
    return _clamped(a, scalar) if "sat" in modifiers else a.to(scalar)


def _integer_to_float(modifiers: Modifiers, a: Vector) -> Vector:
    if modifiers.types[0].minifloat and a.type.bits == 64:
        # Keep only a sticky bit of what f64 would round away, so as not to round twice.
        sticky = a & ~0xFFF | (a & 0xFFF).differs(0).to(a.type) << 11
        a = where((abs(a).bits() >> 53).equals(0), a, sticky)
    number = a.to(F32 if modifiers.types[0].scalar == F32 else F64)
    # Hosts convert unsigned numbers by subtracting, which gives -0 when rounding down.
    return _packed(modifiers, [where(a.equals(0), 0, number)])


def _float_to_integer(modifiers: Modifiers, a: Vector) -> Vector:
    scalar = modifiers.types[0].scalar
    (number,) = _numbers(modifiers, a)
    for_nan = 1 << (scalar.bits - 1) if scalar.bits == 64 or a.type == F64 else 0
    return where(number.is_nan(), for_nan, number.to(scalar))


def _float_to_float(modifiers: Modifiers, a: Vector) -> Vector:
    return _packed(modifiers, _numbers(modifiers, a))


def _floats_to_pair(modifiers: Modifiers, high: Vector, low: Vector) -> Vector:
    return _packed(modifiers, [low, high])


lanewise("cvt", f"sat? {_INTEGER} {_INTEGER}", "D T", _integer_to_integer)
lanewise("cvt", f"{ROUNDING} ftz? sat? {_FLOAT} {_INTEGER}", "D T", _integer_to_float)
lanewise("cvt", f"{_WHOLE} ftz? sat? {_INTEGER} {_FLOAT}", "D T", _float_to_integer)
for _name in _FLOAT.split("|"):
    lanewise("cvt", f"{_WHOLE}? ftz? sat? {_name} {_name}", "D T", _float_to_float)
for _widening in ("f32|f64 f16|bf16", "f64 f32"):
    lanewise("cvt", f"ftz? sat? {_widening}", "D T", _float_to_float)
for _narrowing in ("f16|bf16 f32|f64", "f32 f64"):
    lanewise("cvt", f"{ROUNDING} ftz? sat? {_narrowing}", "D T", _float_to_float)
lanewise("cvt", f"{ROUNDING}? f16|bf16 f16|bf16", "D T", _float_to_float)
lanewise("cvt", "rn|rz relu? satfinite? f16|bf16 f32", "D T", _float_to_float)
lanewise("cvt", "rn|rz|rna relu? satfinite? tf32 f32", "D T", _float_to_float)
lanewise("cvt", f"rn relu? satfinite {_EIGHT_BIT_PAIR} f16x2", "D T", _float_to_float)
lanewise("cvt", f"rn relu? f16x2 {_EIGHT_BIT_PAIR}", "D T", _float_to_float)
lanewise("cvt", "rn|rz relu? satfinite? f16x2|bf16x2 f32", "D T T", _floats_to_pair)
lanewise("cvt", f"rn relu? satfinite {_EIGHT_BIT_PAIR} f32", "D T T", _floats_to_pair)


@form("cvt", "pack sat u16|s16 s32", "pack sat u4|s4|u8|s8 s32 b32")
def _pack_integers(site: Site) -> None:
    narrow, wide, *rest = site.modifiers.types

    def compute(high: Vector, low: Vector, *earlier: Vector) -> Vector:
        result = earlier[0] if earlier else high.like(0).to(U32)
        for value in (high, low):
            result = result << narrow.scalar.bits | _clamped(value, narrow.scalar).bits()
        return result

    site.compute_operands([wide, wide, wide, *rest], compute)
