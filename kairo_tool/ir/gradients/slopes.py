"""The derivatives of the map primitive's functions."""

import math
from collections.abc import Callable, Sequence

from kairo_tool.ir.node import Node, Operand, apply, constant, mul_add, select


def _sign(x: Node) -> Node:
    return (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


def _share(own: Node, other: Node) -> Node:
    """Of a maximum."""
    return select(own.equal(other), 0.5, (own > other).cast(own.dtype))


def _of_power(y: Node, base: Node, exponent: Node) -> Sequence[Node]:
    by_base = select(exponent.equal(0), 0, exponent * apply("pow", base, exponent - 1))
    return by_base, select(y.equal(0), 0, y * apply("log", base))


def _of_angle(angle: Node, y: Node, x: Node) -> Sequence[Node]:
    # With the larger side taken out, the squares neither overflow nor vanish.
    larger = apply("max", abs(x), abs(y))
    across, up = x / larger, y / larger
    norm = larger * mul_add(across, across, up * up)
    return select(larger.equal(0), 0, across / norm), select(larger.equal(0), 0, -up / norm)


SLOPES: dict[str, Callable[..., Sequence[Operand]]] = {
    "add": lambda y, a, b: (1, 1),
    "sub": lambda y, a, b: (1, -1),
    "mul": lambda y, a, b: (b, a),
    "div": lambda y, a, b: (1 / b, -y / b),
    "neg": lambda y, x: (-1,),
    "abs": lambda y, x: (_sign(x),),
    "mul_add": lambda y, a, b, c: (b, a, 1),
    "min": lambda y, a, b: (_share(b, a), _share(a, b)),
    "max": lambda y, a, b: (_share(a, b), _share(b, a)),
    "sqrt": lambda y, x: (0.5 / y,),
    "copysign": lambda y, a, b: (_sign(a) * apply("copysign", constant(1, b.dtype), b), 0),
    "sin": lambda y, x: (apply("cos", x),),
    "cos": lambda y, x: (-apply("sin", x),),
    "tan": lambda y, x: (mul_add(y, y, 1),),
    "tanh": lambda y, x: (mul_add(-y, y, 1),),
    "exp": lambda y, x: (y,),
    "expm1": lambda y, x: (apply("exp", x),),
    "log": lambda y, x: (1 / x,),
    "log1p": lambda y, x: (1 / (1 + x),),
    "log10": lambda y, x: (math.log10(math.e) / x,),
    "erf": lambda y, x: (apply("exp", -(x * x)) * (2 / math.sqrt(math.pi)),),
    "pow": _of_power,
    "atan2": _of_angle,
    "fmod": lambda y, a, b: (1, -apply("floor", (a - y) / b + 0.5)),
}
"""Each takes the function's result, and then its operands."""
