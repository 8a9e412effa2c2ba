"""pow, as `e^(y log |x|)`.

The absolute error of the exponent is the relative error of the result, so the logarithm and the
product carry about a dozen bits more than their type has.
"""

import math

from kairo_tool.codegen.vector_math.coefficients import EXTENDED_LOG, WIDENED_LOG
from kairo_tool.codegen.vector_math.exponential import exp_in_range, saturate
from kairo_tool.codegen.vector_math.floats import (
    LAYOUTS,
    LN2_PARTS,
    bits_of,
    flip_sign,
    halves,
    leading_bits,
    series,
)
from kairo_tool.codegen.vector_math.logarithm import decompose
from kairo_tool.ir.dtype import F32, F64
from kairo_tool.ir.node import Node, constant, mul_add, select

# The series' 2/3 in 8 bits, which leaves 45 for an exact product with the cube of 15 bits.
_SHORT_TWO_THIRDS = 171 / 256
_CUBED_BITS = 15


def power(x: Node, y: Node) -> Node:
    base = abs(x)
    n, f = decompose(base)
    # An infinite or NaN n carries through the logarithm, and the exponential does the rest.
    n = select(base.equal(0), -math.inf, select(base < math.inf, n, base))
    magnitude = _power_f32(n, f, y) if x.dtype is F32 else _power_f64(n, f, y)
    return _with_sign(select(base.equal(1) | y.equal(0), 1, magnitude), x, y)


def _power_f32(n: Node, f: Node, y: Node) -> Node:
    n, f, y = n.cast(F64), f.cast(F64), y.cast(F64)
    s = f / (f + 2)
    logarithm = mul_add(n, math.log(2), s * series(s * s, (2, *WIDENED_LOG[F64])))
    exponent = y * logarithm
    rounded = exponent.cast(F32)
    return saturate(rounded, exp_in_range(rounded, (exponent - rounded.cast(F64)).cast(F32)))


def _power_f64(n: Node, f: Node, y: Node) -> Node:
    log_high, log_low = _extended_log(n, f)
    y_high, y_low = halves(y)
    correction = mul_add(y, log_low, y_low * log_high)
    return saturate(y * log_high, exp_in_range(y_high * log_high, correction))


def _extended_log(n: Node, f: Node) -> tuple[Node, Node]:
    """`log(2^n (1 + f))` as a float of half the usual bits, and what remains."""
    reciprocal = 1 / (f + 2)
    s_high = leading_bits(f * reciprocal, _CUBED_BITS)
    f_high, f_low = halves(f)
    linear = 2 * s_high
    s_low = mul_add(-s_high, f_low, mul_add(-s_high, f_high, f - linear)) * reciprocal
    s = s_high + s_low
    square = s * s

    # The three large terms are exact, and the rest is too small for its rounding to matter.
    ln2_high, ln2_low = LN2_PARTS[F64]
    octaves = n * ln2_high
    cubic = (s_high * s_high) * (s_high * _SHORT_TWO_THIRDS)
    # s^3 - s_high^3 = s_low (s^2 + s s_high + s_high^2)
    slope = mul_add(mul_add(s_high, s + s_high, square), _SHORT_TWO_THIRDS, 2)
    rest = mul_add(s * square, series(square, EXTENDED_LOG[F64]), s_low * slope)

    high, _ = halves(mul_add(n, math.log(2), linear + cubic + rest))
    return high, octaves - high + linear + cubic + mul_add(n, ln2_low, rest)


def _with_sign(magnitude: Node, x: Node, y: Node) -> Node:
    """`x^y` from `|x|^y`: a negative base needs an integer exponent, and keeps its sign if that is odd."""
    layout = LAYOUTS[y.dtype]
    size = abs(y)
    shifter = select(size < layout.whole, constant(layout.whole, y.dtype), 0)
    shifted = size + shifter
    is_integer = (shifted - shifter).equal(size)
    parity = select(is_integer & (size < 2 * layout.whole), bits_of(shifted) << layout.sign_position, 0)
    is_undefined = (x < 0) & (x > -math.inf) & ~is_integer
    return select(is_undefined, math.nan, flip_sign(magnitude, bits_of(x) & parity))
