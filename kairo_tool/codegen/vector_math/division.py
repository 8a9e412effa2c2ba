"""IEEE 754's division, for a target whose own may be inexact.

Vulkan allows an error of 2.5 ulp, and in f64 promises no more digits than in f32. `floor(n / n)` could be 0.
"""

from kairo_tool.codegen.loops.instructions import InexactQuotient
from kairo_tool.codegen.vector_math.floats import LAYOUTS, bits_of, flip_sign
from kairo_tool.ir.dtype import F16, F32, F64, DType
from kairo_tool.ir.node import Node, node, select

_MOST_ULPS = 3


def estimate(a: Node, b: Node) -> Node:
    """The target's own quotient."""
    return node(InexactQuotient(), a.dtype, a.space, a, b)


def exact_quotient(a: Node, b: Node) -> Node:
    """Correctly rounded wherever the operands and the quotient are normal numbers."""
    if a.dtype is F16:
        return exact_quotient(a.cast(F32), b.cast(F32)).cast(F16)
    layout = LAYOUTS[a.dtype]
    digits, one, top = layout.fraction_bits, 1 << layout.fraction_bits, 2 * layout.bias + 1
    a_exponent, b_exponent = ((bits_of(x) >> digits) & top for x in (a, b))
    dividend, divisor = ((bits_of(x) & (one - 1)) | one for x in (a, b))
    is_smaller = dividend < divisor
    significand = _rounded_quotient(select(is_smaller, dividend * 2, dividend), divisor, a.dtype)
    exponent = a_exponent - b_exponent + layout.bias
    exponent = select(is_smaller, exponent - 1, exponent)
    exact = flip_sign((((exponent - 1) << digits) + significand).bitcast(a.dtype), bits_of(a) ^ bits_of(b))
    a_is_normal, b_is_normal, is_normal = ((e > 0) & (e < top) for e in (a_exponent, b_exponent, exponent))
    return select(a_is_normal & b_is_normal & is_normal, exact, estimate(a, b))


def _rounded_quotient(dividend: Node, divisor: Node, dtype: DType) -> Node:
    """The significand of a quotient from 1 to 2, of two significands. All three are integers."""
    layout = LAYOUTS[dtype]
    a, b = dividend.cast(dtype), divisor.cast(dtype)
    quotient = estimate(a, b)
    for _ in range(2 if dtype is F64 else 0):  # each step adds as many digits as f32 has
        quotient = quotient + estimate(a - quotient * b, b)
    rounded = (quotient * layout.whole).cast(layout.integer)
    # Both terms wrap, but their difference is small, and so exact. No quotient lies just between two floats.
    twice_remainder = ((dividend << layout.fraction_bits) - rounded * divisor) * 2
    for halves in range(1, 2 * _MOST_ULPS, 2):
        rounded = select(twice_remainder > divisor * halves, rounded + 1, rounded)
        rounded = select(twice_remainder < divisor * -halves, rounded - 1, rounded)
    return rounded
