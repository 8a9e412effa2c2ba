"""What the routines share: the layout of floats, and exact operations on their bits."""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_tool.ir.dtype import F32, F64, I32, I64, DType
from kairo_tool.ir.node import Node, apply, constant, mul_add, polynomial, select


@dataclass(frozen=True)
class Layout:
    integer: DType
    """The integer type of the same width."""
    fraction_bits: int
    bias: int

    @property
    def sign_position(self) -> int:
        return self.integer.bits - 1

    @property
    def whole(self) -> float:
        """From here up floats are integers, and up to twice this they are one apart."""
        return 2.0**self.fraction_bits


LAYOUTS = {F32: Layout(I32, 23, 127), F64: Layout(I64, 52, 1023)}

# The first part is short, so that its product with any exponent is exact.
LN2_PARTS = {F32: (0.693145751953125, 1.4286068e-06), F64: (0.6931471806019545, -4.2009150726810846e-11)}


def bits_of(x: Node) -> Node:
    return x.bitcast(LAYOUTS[x.dtype].integer)


def shift_right_unsigned(bits: Node, by: int) -> Node:
    return apply("shift_right_unsigned", bits, by)


def copysign(magnitude: Node | float, sign: Node) -> Node:
    return apply("copysign", magnitude, sign)


def flip_sign(x: Node, bits: Node) -> Node:
    """`x`, negated where the top bit of the integer `bits` is set."""
    return (bits_of(x) ^ (bits & (1 << LAYOUTS[x.dtype].sign_position))).bitcast(x.dtype)


def at_most(x: Node, limit: float) -> Node:
    """A minimum that is cheaper than `min`, and still passes on a NaN in `x`."""
    return select(x > limit, limit, x)


def leading_bits(x: Node, count: int) -> Node:
    """`x` cut towards zero to `count` significant bits."""
    dropped = LAYOUTS[x.dtype].fraction_bits + 1 - count
    return (bits_of(x) & (-1 << dropped)).bitcast(x.dtype)


def halves(x: Node) -> tuple[Node, Node]:
    """Two floats that add up to `x`. The first has an exact product with either half of another."""
    high = leading_bits(x, (LAYOUTS[x.dtype].fraction_bits + 1) // 2)
    return high, x - high


def round_product(x: Node, factor: float, offset: int = 0) -> tuple[Node, Node]:
    """The integer n nearest to `x * factor` as a float, and an integer whose low bits are `n + offset`.

    Adding a large number pushes the fraction out and leaves n in the low bits, with no conversion.
    """
    shifter = constant(1.5 * LAYOUTS[x.dtype].whole + offset, x.dtype)
    shifted = mul_add(x, factor, shifter)
    return shifted - shifter, bits_of(shifted)


def subtract_multiple(x: Node, count: Node, parts: Sequence[float]) -> Node:
    """`x - count * sum(parts)`, a part at a time, so that cancellation loses nothing."""
    for part in parts:
        x = mul_add(count, -part, x)
    return x


def series(x: Node, coefficients: Sequence[float]) -> Node:
    """A polynomial, in two interleaved chains if one would be long enough to stall the processor."""
    if len(coefficients) < 10:
        return polynomial(x, coefficients)
    # The lowest powers decide the rounding error, so they stay with Horner's rule.
    lower, higher = coefficients[:3], coefficients[3:]
    square = x * x
    total = mul_add(polynomial(square, higher[1::2]), x, polynomial(square, higher[::2]))
    for coefficient in reversed(lower):
        total = mul_add(total, x, coefficient)
    return total
