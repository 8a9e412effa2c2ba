"""sin, cos and tan, by `|x| = n pi/2 + r` with |r| up to about pi/4."""

import math

from kairo_tool.codegen.vector_math.coefficients import COS, SIN, TAN
from kairo_tool.codegen.vector_math.escape import rarely
from kairo_tool.codegen.vector_math.floats import (
    LAYOUTS,
    bits_of,
    flip_sign,
    round_product,
    series,
    subtract_multiple,
)
from kairo_tool.ir.dtype import F32, F64
from kairo_tool.ir.node import Node, mul_add, select

# Up to these magnitudes n has at most 16 or 30 bits. All parts of pi/2 but the last have at most
# 8 or 23, so that their products with n are exact.
_LARGEST_ANGLE = {F32: 1e5, F64: 1.6e9}
_HALF_PI_PARTS = {
    F32: (
        1.5703125,
        0.000484466552734375,
        -6.407499313354492e-07,
        9.89530235528946e-10,
        2.5579538487363607e-12,
        5.390303e-15,
    ),
    F64: (
        1.570796251296997,
        7.549789415861596e-08,
        5.390302529957765e-15,
        3.2820036682434026e-22,
        -1.2536990206932499e-29,
    ),
}


def sin(x: Node) -> Node:
    quadrant, r, correction = _reduce(x)
    return _unless_huge("sin", x, flip_sign(_sine(quadrant, r, correction), bits_of(x)))


def cos(x: Node) -> Node:
    quadrant, r, correction = _reduce(x)
    return _unless_huge("cos", x, _sine(quadrant + 1, r, correction))


def tan(x: Node) -> Node:
    quadrant, r, correction = _reduce(x)
    square = r * r
    correction = mul_add(correction, square, correction)  # times the slope, roughly
    tangent = r + mul_add(r * square, series(square, TAN[x.dtype]), correction)
    return _unless_huge("tan", x, flip_sign(select(_is_even(quadrant), tangent, -1 / tangent), bits_of(x)))


def _reduce(x: Node) -> tuple[Node, Node, Node]:
    """An integer whose low bits are those of n, then r, and the rounding error of r."""
    size = abs(x)
    n, quadrant = round_product(size, 2 / math.pi)
    parts = _HALF_PI_PARTS[x.dtype]
    large, small = parts[:2], parts[2:]
    coarse = subtract_multiple(size, n, large)
    # Not a mul_add: `coarse - r` is exact only if the product was rounded first.
    r = coarse - n * sum(small)
    return quadrant, r, subtract_multiple(coarse - r, n, small)


def _sine(quadrant: Node, r: Node, correction: Node) -> Node:
    """`sin(quadrant pi/2 + r + correction)`."""
    square = r * r
    sine = r + mul_add(r * square, series(square, SIN[r.dtype]), correction)
    cosine = mul_add(square, series(square, COS[r.dtype]), 1)
    lower_half = quadrant << (LAYOUTS[r.dtype].sign_position - 1)
    return flip_sign(select(_is_even(quadrant), sine, cosine), lower_half)


def _is_even(quadrant: Node) -> Node:
    return (quadrant & 1).equal(0)


def _unless_huge(function: str, x: Node, result: Node) -> Node:
    return rarely(abs(x) > _LARGEST_ANGLE[x.dtype], function, x, usual=result)
