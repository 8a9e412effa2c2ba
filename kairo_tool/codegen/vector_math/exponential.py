"""exp and expm1, by `e^x = 2^n e^r` with |r| up to log(2) / 2, and the functions built on them."""

import math

from kairo_tool.codegen.vector_math.coefficients import ERF, EXP, EXPM1
from kairo_tool.codegen.vector_math.floats import (
    LAYOUTS,
    LN2_PARTS,
    at_most,
    copysign,
    round_product,
    series,
    shift_right_unsigned,
    subtract_multiple,
)
from kairo_tool.ir.dtype import F32, F64, DType
from kairo_tool.ir.node import Node, mul_add, select

_LOG2_E = 1 / math.log(2)

# Beyond these magnitudes, the rounded result no longer changes.
_EXP_LIMIT = {F32: 105.0, F64: 746.0}
_EXPM1_LIMIT = {F32: 89.0, F64: 710.0}
_TANH_LIMIT = {F32: 10.0, F64: 20.0}
_ERF_LIMIT = {F32: 4.0, F64: 6.0}


def exp(x: Node) -> Node:
    return saturate(x, exp_in_range(x))


def exp_in_range(x: Node, correction: Node | None = None) -> Node:
    """`e^(x + correction)`, for a small correction. Meaningless where `saturate` overrules it."""
    n, exponent = round_product(x, _LOG2_E, offset=2 * LAYOUTS[x.dtype].bias)
    high, low = LN2_PARTS[x.dtype]
    r = mul_add(n, -high, x)
    r = mul_add(n, -low, r) if correction is None else r + mul_add(n, -low, correction)
    near_one = mul_add(r * r, series(r, EXP[x.dtype]), r) + 1
    # 2^n itself may be out of range, and two factors also round a subnormal result correctly.
    half = shift_right_unsigned(exponent, 1)
    return near_one * _power_of_two(half, x.dtype) * _power_of_two(exponent - half, x.dtype)


def saturate(x: Node, exponential: Node) -> Node:
    """`exponential`, which stands for `e^x`, or else the zero or infinity that `x` is sure to give."""
    limit = _EXP_LIMIT[x.dtype]
    return select(x < -limit, 0, select(x > limit, math.inf, exponential))


def expm1(x: Node) -> Node:
    limit = _EXPM1_LIMIT[x.dtype]
    # Work at half the size, because 2^n overflows a little before the result does.
    half_scale, fraction = _split_expm1(at_most(x, limit), scale_by=-1)
    result = mul_add(half_scale, fraction, half_scale - 0.5) * 2
    is_tiny = abs(x) < 0.25 / LAYOUTS[x.dtype].whole
    return select(is_tiny, x, select(x < -limit / 2, -1, result))


def tanh(x: Node) -> Node:
    grown = _expm1_in_range(2 * at_most(abs(x), _TANH_LIMIT[x.dtype]))
    return copysign(grown / (grown + 2), x)


def erf(x: Node) -> Node:
    """One polynomial serves the whole range, since `-log(1 - erf(x))` is close to a parabola."""
    size = at_most(abs(x), _ERF_LIMIT[x.dtype])
    decay = mul_add(size, series(size, ERF[x.dtype]), size)
    return copysign(_expm1_in_range(-decay), x)


def _expm1_in_range(x: Node) -> Node:
    """expm1 where `e^x` is far from the ends of the range, without regard to the sign of zero."""
    scale, fraction = _split_expm1(x)
    return mul_add(scale, fraction, scale - 1)


def _split_expm1(x: Node, scale_by: int = 0) -> tuple[Node, Node]:
    """`2^(n + scale_by)` and `e^r - 1`."""
    n, exponent = round_product(x, _LOG2_E, offset=LAYOUTS[x.dtype].bias + scale_by)
    r = subtract_multiple(x, n, LN2_PARTS[x.dtype])
    return _power_of_two(exponent, x.dtype), mul_add(r * r, series(r, EXPM1[x.dtype]), r)


def _power_of_two(biased_exponent: Node, dtype: DType) -> Node:
    return (biased_exponent << LAYOUTS[dtype].fraction_bits).bitcast(dtype)
