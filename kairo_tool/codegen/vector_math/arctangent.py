"""atan2, from the angle to the nearer axis, whose tangent is at most 1."""

import math

from kairo_tool.codegen.vector_math.coefficients import ATAN
from kairo_tool.codegen.vector_math.floats import bits_of, copysign, flip_sign, series
from kairo_tool.ir.node import Node, constant, mul_add, select


def atan2(y: Node, x: Node) -> Node:
    width, height = abs(x), abs(y)
    is_steep = height > width
    ratio = select(is_steep, -width, height) / select(is_steep, height, width)
    # Two zeros lie on an axis and two infinities on a diagonal, though both divide to NaN.
    ratio = select(width.equal(height), select(width.equal(0), width, 1), ratio)
    tangent = flip_sign(ratio, bits_of(x))
    square = tangent * tangent
    from_axis = mul_add(tangent * square, series(square, ATAN[x.dtype]), tangent)

    right_angle = constant(math.pi / 2, x.dtype)
    axis = right_angle - select(is_steep, 0, copysign(right_angle, x))
    return copysign(axis + from_axis, y)
