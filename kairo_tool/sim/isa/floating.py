"""Floating-point arithmetic. Approximate instructions are as exact as the host's library."""

import math
from collections.abc import Callable
from functools import reduce

from kairo_tool.sim.isa.datatypes import BRAIN, HALF, ROUNDING, Modifiers
from kairo_tool.sim.isa.reals import SMALLEST_NORMAL, pack, unpack
from kairo_tool.sim.isa.site import Site
from kairo_tool.sim.isa.table import form, lanewise
from kairo_tool.sim.jit.vectors import F32, F64, Vector, where


def _arithmetic(
    opcode: str, patterns: list[str], arity: int, flops: int, operation: Callable[..., Vector]
) -> None:
    """Enter `operation(modifiers, *numbers)` for every element of the operands."""

    @form(opcode, *patterns)
    def translate(site: Site) -> None:
        modifiers, data_type = site.modifiers, site.modifiers.type
        flush = "ftz" in modifiers

        def compute(*operands: Vector) -> Vector:
            columns = zip(*(unpack(operand, data_type, flush) for operand in operands), strict=True)
            return pack([operation(modifiers, *numbers) for numbers in columns], data_type, modifiers, flush)

        site.compute_operands([data_type] * (arity + 1), compute, flops * data_type.count)


def _fused(modifiers: Modifiers, a: Vector, b: Vector, c: Vector) -> Vector:
    if modifiers.type.minifloat is None:
        return a.intrinsic("fma", b, c)
    # The product is exact in f64. Round the sum to odd, so that rounding it again does no harm.
    product = a * b
    total = product + c
    part = total - product
    error = (product - (total - part)) + (c - part)
    bits = total.bits()
    odd = where((error > 0).equals(total > 0), bits, bits - 1) | 1
    return where(error.differs(0), odd.view(F64), total)


def _quotient(modifiers: Modifiers, a: Vector, b: Vector) -> Vector:
    if "approx" in modifiers:
        # It multiplies by a reciprocal, which is 0 if it would be subnormal.
        return where(abs(b) > 2.0**126, a * b.like(0).intrinsic("copysign", b), a / b)
    if "ftz" in modifiers and modifiers.rounding != "rn":
        # What is tiny is flushed before it can be rounded up.
        return where(abs(a.to(F64) / b.to(F64)) < SMALLEST_NORMAL[F32], (a / b) * 0, a / b)
    return a / b


def _approximate(modifiers: Modifiers, function: Callable[[Vector], Vector], a: Vector) -> Vector:
    """The quick forms for f64 read and write only the upper word."""
    if a.type != F64 or "ftz" not in modifiers:
        return function(a)
    return where(a.is_nan(), a, (function((a.bits() >> 32 << 32).view(F64)).bits() >> 32 << 32).view(F64))


def _reciprocal(a: Vector) -> Vector:
    return a.like(1) / a


def _reciprocal_root(a: Vector) -> Vector:
    return _reciprocal(a.to(F64).intrinsic("sqrt"))


def _extreme(modifiers: Modifiers, a: Vector, b: Vector, least: bool) -> Vector:
    sign = (a.bits() ^ b.bits()).view(a.type)
    if "xorsign" in modifiers:
        a, b = abs(a), abs(b)
    # Equal numbers differ only if they are zeros, of which the negative one is less.
    tie = (a.bits() | b.bits() if least else a.bits() & b.bits()).view(a.type)
    result = where(a.equals(b), tie, where((a < b if least else a > b) | b.is_nan(), a, b))
    if "xorsign" in modifiers:
        result = result.intrinsic("copysign", sign)
    return where(a.is_nan() | b.is_nan(), math.nan, result) if "NaN" in modifiers else result


def _test(modifiers: Modifiers, a: Vector) -> Vector:
    is_finite = abs(a) < math.inf
    is_subnormal = a.differs(0) & (abs(a) < SMALLEST_NORMAL[a.type])
    classes = {
        "finite": is_finite,
        "infinite": abs(a).equals(math.inf),
        "number": ~a.is_nan(),
        "notanumber": a.is_nan(),
        "normal": is_finite & ~is_subnormal,  # PTX counts zeros as normal
        "subnormal": is_subnormal,
    }
    return classes[modifiers.among("|".join(classes))]


_BASIC = [f"{ROUNDING}? ftz? sat? f32", f"{ROUNDING}? ftz? f32x2", f"{ROUNDING}? f64"]
_BASIC += [f"rn? ftz? sat? {HALF}", f"rn? {BRAIN}"]
_FUSED = [f"{ROUNDING} ftz? sat? f32", f"{ROUNDING} f64"]
_FUSED_PACKED = [f"{ROUNDING} ftz? f32x2", f"rn ftz? sat|relu? {HALF}", f"rn relu? {BRAIN}"]
_ROOTS = [f"approx|{ROUNDING} ftz? f32", f"{ROUNDING} f64"]
_SIGNS = [f"ftz? f32|{HALF}", f"f64|{BRAIN}"]
_EXTREMES = [f"ftz? NaN? {HALF}", f"ftz? NaN? xorsign abs f32|{HALF}", "f64"]
_EXTREMES += [f"NaN? {BRAIN}", f"NaN? xorsign abs {BRAIN}"]
_APPROXIMATE = ["approx ftz? f32"]

_arithmetic("add", _BASIC, 2, 1, lambda _, a, b: a + b)
_arithmetic("sub", _BASIC, 2, 1, lambda _, a, b: a - b)
_arithmetic("mul", _BASIC, 2, 1, lambda _, a, b: a * b)
_arithmetic("fma", _FUSED + _FUSED_PACKED, 3, 2, _fused)
_arithmetic("mad", _FUSED, 3, 2, _fused)
_arithmetic("div", [*_ROOTS, "full ftz? f32"], 2, 1, _quotient)
_arithmetic("rcp", [*_ROOTS, "approx ftz f64"], 1, 1, lambda m, a: _approximate(m, _reciprocal, a))
_arithmetic("sqrt", _ROOTS, 1, 1, lambda _, a: a.intrinsic("sqrt"))
_arithmetic("rsqrt", ["approx ftz? f32|f64"], 1, 1, lambda m, a: _approximate(m, _reciprocal_root, a))
_arithmetic("sin", _APPROXIMATE, 1, 1, lambda _, a: a.intrinsic("sin"))
_arithmetic("cos", _APPROXIMATE, 1, 1, lambda _, a: a.intrinsic("cos"))
_arithmetic("lg2", _APPROXIMATE, 1, 1, lambda _, a: a.intrinsic("log2"))
_arithmetic(
    "ex2", [*_APPROXIMATE, f"approx {HALF}", f"approx ftz {BRAIN}"], 1, 1, lambda _, a: a.intrinsic("exp2")
)
_arithmetic("tanh", [f"approx f32|{HALF}|{BRAIN}"], 1, 1, lambda _, a: a.intrinsic("tanh"))
_arithmetic("abs", _SIGNS, 1, 0, lambda _, a: abs(a))
_arithmetic("neg", _SIGNS, 1, 0, lambda _, a: -a)
_arithmetic("min", _EXTREMES, 2, 0, lambda m, a, b: _extreme(m, a, b, least=True))
_arithmetic("max", _EXTREMES, 2, 0, lambda m, a, b: _extreme(m, a, b, least=False))
lanewise("copysign", "f32|f64", "T T T", lambda _, sign, magnitude: magnitude.intrinsic("copysign", sign))
lanewise("testp", "finite|infinite|number|notanumber|normal|subnormal f32|f64", "pred T", _test)


@form("add|sub|fma", f"{ROUNDING}? sat? f32 f16|bf16")
def _mixed_precision(site: Site) -> None:
    """The last operand and the result are f32, and the others are narrow."""
    modifiers, opcode = site.modifiers, site.instruction.opcode
    wide, narrow = modifiers.types

    def compute(*operands: Vector) -> Vector:
        a, *factor = (unpack(operand, narrow)[0].to(F32) for operand in operands[:-1])
        c = -operands[-1] if opcode == "sub" else operands[-1]
        return pack([a.intrinsic("fma", *factor, c) if factor else a + c], wide, modifiers, flush=False)

    count = 2 if opcode == "fma" else 1
    site.compute_operands([wide, *[narrow] * count, wide], compute, flops=count)


@form("min|max", "ftz? NaN? f32")
def _extreme_of_two_or_three(site: Site) -> None:
    modifiers, least = site.modifiers, site.instruction.opcode == "min"

    def compute(*operands: Vector) -> Vector:
        numbers = [unpack(operand, modifiers.type, "ftz" in modifiers)[0] for operand in operands]
        return reduce(lambda a, b: _extreme(modifiers, a, b, least), numbers)

    site.compute_operands([modifiers.type] * len(site.operands(3, optional=1)), compute)
