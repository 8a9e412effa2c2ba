"""Logarithms, by `x = 2^n (1 + f)` and a series for `log(1 + f)` in `s = f / (2 + f)`."""

import math

from kairo_tool.codegen.vector_math.coefficients import LOG
from kairo_tool.codegen.vector_math.floats import (
    LAYOUTS,
    LN2_PARTS,
    bits_of,
    series,
    shift_right_unsigned,
)
from kairo_tool.ir.dtype import F32, F64
from kairo_tool.ir.node import Node, constant, mul_add, select

# The first part is short, so that its product with any exponent is exact.
_LOG10_2_PARTS = {F32: (0.301025390625, 4.605039e-06), F64: (0.3010299956658855, -1.9043128467164274e-12)}


def log(x: Node) -> Node:
    n, f = decompose(x)
    return _with_special_cases(x, _add_multiple(_log1p_near_zero(f), n, LN2_PARTS[x.dtype]))


def log10(x: Node) -> Node:
    n, f = decompose(x)
    fraction = _log1p_near_zero(f) * math.log10(math.e)
    return _with_special_cases(x, _add_multiple(fraction, n, _LOG10_2_PARTS[x.dtype]))


def log1p(x: Node) -> Node:
    total = x + 1
    lost = x - (total - 1)
    n, f = decompose(total)
    result = _add_multiple(_log1p_near_zero(f) + lost / total, n, LN2_PARTS[x.dtype])
    return select(total.equal(1), x, _with_special_cases(total, result))


def decompose(x: Node) -> tuple[Node, Node]:
    """n and f, with `x = 2^n (1 + f)` exactly and `1 + f` within a factor of sqrt(2) of 1.

    Meaningless unless `x` is positive and finite.
    """
    layout = LAYOUTS[x.dtype]
    is_subnormal = x < 2.0 ** (1 - layout.bias)
    normal = select(is_subnormal, x * layout.whole, x)

    # The offset makes the exponent field step at sqrt(2), not at 2.
    lowest = bits_of(constant(math.sqrt(0.5), x.dtype))
    stepped = bits_of(normal) + (bits_of(constant(1, x.dtype)) - lowest)
    mantissa = ((stepped & ((1 << layout.fraction_bits) - 1)) + lowest).bitcast(x.dtype)

    # An integer in the low bits of `whole` adds to its value, which saves a conversion.
    whole = constant(layout.whole, x.dtype)
    shifted = (shift_right_unsigned(stepped, layout.fraction_bits) | bits_of(whole)).bitcast(x.dtype)
    shifter = whole + layout.bias
    return shifted - select(is_subnormal, shifter + layout.fraction_bits, shifter), mantissa - 1


def _log1p_near_zero(f: Node) -> Node:
    # The series starts with 2 s = f - s f. In that form, the rounding of s reaches only a small term.
    s = f / (f + 2)
    square = s * s
    return mul_add(s, mul_add(square, series(square, LOG[f.dtype]), -f), f)


def _add_multiple(x: Node, count: Node, parts: tuple[float, float]) -> Node:
    high, low = parts
    return mul_add(count, high, mul_add(count, low, x))


def _with_special_cases(x: Node, logarithm: Node) -> Node:
    not_positive = select(x.equal(0), constant(-math.inf, x.dtype), math.nan)
    return select(x > 0, select(x < math.inf, logarithm, x), not_positive)
