"""The arithmetic operators, and the ops that are sums and products under another name."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from kairo_plugins.ops.elementwise import complex_math
from kairo_plugins.ops.elementwise.annihilation import Product, Quotient
from kairo_plugins.ops.elementwise.base import Elementwise, Number, as_complex, each_part, no_unit
from kairo_tool.api import Complex, Node, Op, Type, Unit, apply, constant, mul_add, scenes, select, stating

_QUOTIENT_UNITS = {
    (None, Unit.HERTZ): Unit.SECONDS,
    (None, Unit.SECONDS): Unit.HERTZ,
    (Unit.SAMPLES, Unit.HERTZ): Unit.SECONDS,
    (Unit.SAMPLES, Unit.SECONDS): Unit.HERTZ,
}


def product_unit(units: Sequence[Unit | None]) -> Unit | None:
    a, b = units
    return None if a and b else a or b


def quotient_unit(units: Sequence[Unit | None]) -> Unit | None:
    a, b = units
    return _QUOTIENT_UNITS.get((a, b)) if b else a


def add(a: Number, b: Number) -> Number:
    if isinstance(a, Complex) and isinstance(b, Complex):
        return Complex(a.real + b.real, a.imag + b.imag)
    if isinstance(a, Complex):
        return add(b, a)
    return Complex(a + b.real, b.imag) if isinstance(b, Complex) else a + b


def subtract(a: Complex, b: Complex) -> Complex:
    return Complex(a.real - b.real, a.imag - b.imag)


def multiply(a: Number, b: Number) -> Number:
    if isinstance(a, Node):
        return each_part(a.__mul__, b)
    return complex_math.multiply(a, b) if isinstance(b, Complex) else each_part(b.__mul__, a)


def divide(a: Number, b: Number) -> Number:
    return (
        complex_math.divide(as_complex(a), b)
        if isinstance(b, Complex)
        else each_part(lambda part: part / b, a)
    )


@stating(lambda a, b: [1, -apply("floor", (a - modulo(a, b)) / b + 0.5)])
def modulo(a: Node, b: Node) -> Node:
    """Python's: the result has the sign of `b`."""
    if a.dtype.is_float:
        rest, zero = apply("fmod", a, b), apply("copysign", 0.0, b)
    elif b.value is not None and b.value > 0:
        return a - apply("floor_quotient", a, b) * b  # a form that sizes can take too
    else:
        rest, zero = apply("remainder", a, select(b.equal(0), 1, abs(b))), constant(0, a.dtype)
    return select(rest.equal(0), zero, select((rest < 0).differs(b < 0), rest + b, rest))


def _by_multiplying(base: Any, exponent: Node, times: Any) -> Any:
    """The power for the constant exponents where multiplying is both faster and accurate, else None."""
    if exponent.value == 4:
        square = times(base, base)
        return times(square, square)
    return functools.reduce(times, [base] * int(exponent.value)) if exponent.value in (1, 2, 3) else None


def power(base: Node, exponent: Node) -> Node:
    if exponent.value == 0.5:
        return apply("sqrt", base)
    if exponent.value == -1:
        return 1 / base
    if exponent.value in (-0.5, 1.5, -1.5):
        # As a power, both zeros and both infinities count as positive.
        base = select(base.equal(-np.inf), np.inf, base + 0)
        root = apply("sqrt", base)
        return (
            base * root if exponent.value > 0 else 1 / root if exponent.value == -0.5 else 1 / (base * root)
        )
    product: Node | None = _by_multiplying(base, exponent, operator.mul)
    return apply("pow", base, exponent) if product is None else product


def complex_power(base: Number, exponent: Number) -> Number:
    product: Number | None = _by_multiplying(base, exponent, multiply) if isinstance(exponent, Node) else None
    return complex_math.power(as_complex(base), as_complex(exponent)) if product is None else product


def _sum(*terms: Any) -> Any:
    return functools.reduce(operator.add, terms)


def _product(name: str, operands: str, description: str, namespace: str) -> Elementwise:
    return Product(
        name, operands, description, np.multiply, operator.mul, multiply,
        mixes=True, units=product_unit, namespace=namespace,
    )  # fmt: skip


def _squared_magnitude(z: Complex) -> Node:
    is_infinite = abs(z.real).equal(np.inf) | abs(z.imag).equal(np.inf)
    return select(is_infinite, np.inf, mul_add(z.real, z.real, z.imag * z.imag))


_SQUARED_MAGNITUDE = Elementwise(
    "abs2", "x", "`abs(x) ** 2`, which comes to this too: no root is taken.", lambda x: np.abs(x) ** 2,
    lambda x: x * x, _squared_magnitude, gives_real=True, units=no_unit,
)  # fmt: skip


class _Power(Elementwise):
    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        a, b = given.get("a"), given.get("b")
        is_square = isinstance(b, scenes.Constant) and str(b.type) in ("i32", "f64") and b.constant == 2
        if (
            is_square
            and isinstance(a, scenes.Call)
            and a.op.name == "abs"
            and a.operands[0].type.element.complex
        ):
            return _SQUARED_MAGNITUDE, {"x": a.operands[0]}
        return self, given


OPS = (
    Elementwise("add", "a b", "`a + b`.", np.add, operator.add, add, mixes=True),
    Elementwise("sub", "a b", "`a - b`.", np.subtract, operator.sub, subtract),
    Elementwise("neg", "x", "`-x`.", np.negative, operator.neg, functools.partial(each_part, operator.neg)),
    _product("mul", "a b", "`a * b`.", "kairo"),
    Quotient(
        "div", "a b", "`a / b`, true division.", np.divide, operator.truediv, divide,
        floating=True, mixes=True, units=quotient_unit,
    ),
    Elementwise("mod", "a b", "`a % b`, with the sign of `b`.", np.mod, modulo),
    _SQUARED_MAGNITUDE,
    _Power(
        "pow", "a b", "`a ** b`.", np.power, power, complex_power, floating=True, mixes=True, units=no_unit
    ),
    Elementwise(
        "mix", "*inputs", "The sum of its inputs.", _sum, _sum, lambda *terms: functools.reduce(add, terms),
        mixes=True, namespace="kairo.stream",
    ),
    _product("amplify", "x gain", "`x * gain`.", "kairo.stream"),
    _product("multiply", "a b", "`a * b`.", "kairo.stream"),
)  # fmt: skip
