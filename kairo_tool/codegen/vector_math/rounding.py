"""floor and fmod, both exact."""

from kairo_tool.codegen.vector_math.escape import rarely
from kairo_tool.codegen.vector_math.floats import LAYOUTS, copysign, halves
from kairo_tool.ir.node import Node, mul_add, select


def floor(x: Node) -> Node:
    """For targets that have no instruction for it."""
    whole = LAYOUTS[x.dtype].whole
    shifter = copysign(whole, x)
    nearest = (x + shifter) - shifter
    below = select(nearest > x, nearest - 1, nearest)
    return select(abs(x) < whole, copysign(below, x), x)


def fmod(x: Node, y: Node) -> Node:
    layout = LAYOUTS[x.dtype]
    dividend, divisor = abs(x), abs(y)
    quotient = dividend / divisor
    nearest = (quotient + layout.whole) - layout.whole

    # Taken from the largest down, each partial product is exact, and so is each difference.
    remainder = dividend
    for count in halves(-nearest):
        for step in halves(divisor):
            remainder = mul_add(count, step, remainder)
    remainder = select(remainder < 0, remainder + divisor, remainder)
    result = select(dividend < divisor, x, copysign(remainder, x))

    # In the top binade, the nearest multiple of the divisor may overflow.
    is_huge = (quotient > layout.whole / 4) | (dividend >= 2.0**layout.bias)
    return rarely(is_huge, "fmod", x, y, usual=result)
