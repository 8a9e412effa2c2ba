"""The named mathematical functions."""

import math
from functools import partial
from typing import Any, NoReturn

import numpy as np

from kairo_plugins.ops.elementwise import complex_math
from kairo_plugins.ops.elementwise.base import Elementwise, no_unit
from kairo_tool.api import (
    F64,
    I32,
    I64,
    Complex,
    DType,
    Mismatch,
    Node,
    apply,
    select,
    stating,
    stop_gradient,
)


def _library(name: str, description: str, numpy: Any, on_complex: Any = None) -> Elementwise:
    return Elementwise(
        name, "x", description, numpy, partial(apply, name), on_complex, floating=True, units=no_unit
    )


def _floor(x: Node) -> Node:
    return apply("floor", x) if x.dtype.is_float else x


def _round(x: Node) -> Node:
    if not x.dtype.is_float:
        return x
    # From here up all floats are whole, so adding it rounds, and to even.
    whole = 1 / float(np.finfo(x.dtype.numpy).eps)
    return stop_gradient(select(abs(x) < whole, apply("copysign", abs(x) + whole - whole, x), x))


def _refuse_rounded_time(samples: Node) -> NoReturn:
    hint = "give it in samples, as in delay(x, time * 48000) with no unit on 'time', or use stop_gradient"
    raise Mismatch("a time is rounded to whole samples, so it has no derivative", hint)


class _RoundTime(Elementwise):
    """What the frontend rounds a time with."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name = None  # type: ignore[assignment]


def _ceil(x: Node) -> Node:
    return -_floor(-x)


def _sign(x: Node) -> Node:
    return select(x.equal(x), (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype), x)


def _cathetus(x: Node) -> Node:
    """`sqrt(1 - x ** 2)`, with no cancellation near 1."""
    return apply("sqrt", (1 - x) * (1 + x))


def _is_large(x: Node) -> Node:
    """Whether `exp` of it is near its overflow."""
    return abs(x) > math.log(np.finfo(x.dtype.numpy).max) - 1


@stating(lambda x: [_cosh(x)])
def _sinh(x: Node) -> Node:
    grown = apply("expm1", select(_is_large(x), 0.5 * abs(x), abs(x)))
    return apply(
        "copysign", select(_is_large(x), 0.5 * grown * grown, 0.5 * (grown + grown / (grown + 1))), x
    )


@stating(lambda x: [_sinh(x)])
def _cosh(x: Node) -> Node:
    grown = apply("exp", select(_is_large(x), 0.5 * abs(x), abs(x)))
    return select(_is_large(x), 0.5 * grown * grown, 0.5 * grown + 0.5 / grown)


def _bits_of(x: Node) -> DType:
    return I64 if x.dtype is F64 else I32


@stating(lambda x: [_exp2(x) * math.log(2)])
def _exp2(x: Node) -> Node:
    """It is exact for whole numbers. The power comes in two factors, so that it may overflow or underflow."""
    info = np.finfo(x.dtype.numpy)
    reach = 2 * info.maxexp - 4
    held = select(x < reach, select(x > -reach, x, -reach), reach)
    whole = apply("floor", held + 0.5)
    power, result = whole.cast(I32), apply("exp", (held - whole) * math.log(2))
    for part in (power >> 1, power - (power >> 1)):
        result *= ((part + (info.maxexp - 1)).cast(_bits_of(x)) << info.nmant).bitcast(x.dtype)
    return select(x.equal(x), result, x)


@stating(lambda x: [math.log2(math.e) / x])
def _log2(x: Node) -> Node:
    """It is exact for a power of two, as a `floor` of it needs."""
    fraction = x.bitcast(_bits_of(x)) & ((1 << np.finfo(x.dtype.numpy).nmant) - 1)
    quotient = apply("log", x) / math.log(2)
    return select(fraction.equal(0), apply("floor", quotient + 0.5), quotient)


def _composed(name: str, description: str, numpy: Any, real: Any, operands: str = "x") -> Elementwise:
    return Elementwise(name, operands, description, numpy, real, floating=True, units=no_unit)


@stating(lambda x: [(x > 0).cast(x.dtype)])
def _relu(x: Node) -> Node:
    return apply("max", x, 0)


def _clamp(x: Node, lo: Node, hi: Node) -> Node:
    return apply("min", apply("max", x, lo), hi)


OPS = (
    _library("sin", "The sine of an angle in radians.", np.sin, complex_math.sin),
    _library("cos", "The cosine.", np.cos, complex_math.cos),
    _library("tan", "The tangent.", np.tan, complex_math.tan),
    _library("tanh", "The hyperbolic tangent.", np.tanh, complex_math.tanh),
    _library("exp", "The exponential.", np.exp, complex_math.exp),
    _library("log", "The natural logarithm.", np.log, complex_math.log),
    _library("log10", "The logarithm to base 10.", np.log10, complex_math.log10),
    _library("erf", "The error function, of real values.", np.vectorize(math.erf, otypes=[float])),
    _library("sqrt", "The square root.", np.sqrt, complex_math.sqrt),
    _library("expm1", "`exp(x) - 1`, accurate near 0.", np.expm1),
    _library("log1p", "`log(1 + x)`, accurate near 0.", np.log1p),
    _composed("exp2", "`2 ** x`.", np.exp2, _exp2),
    _composed("log2", "The logarithm to base 2.", np.log2, _log2),
    _composed("asin", "The inverse sine.", np.arcsin, lambda x: apply("atan2", x, _cathetus(x))),
    _composed("acos", "The inverse cosine.", np.arccos, lambda x: apply("atan2", _cathetus(x), x)),
    _composed("atan", "The inverse tangent.", np.arctan, lambda x: apply("atan2", x, 1)),
    _composed("atan2", "The angle of the point `(x, y)`.", np.arctan2, partial(apply, "atan2"), "y x"),
    _composed("sinh", "The hyperbolic sine.", np.sinh, _sinh),
    _composed("cosh", "The hyperbolic cosine.", np.cosh, _cosh),
    Elementwise(
        "hypot",
        "a b",
        "`sqrt(a ** 2 + b ** 2)`, with no overflow on the way.",
        np.hypot,
        lambda a, b: complex_math.absolute(Complex(a, b)),
        floating=True,
    ),
    Elementwise("sign", "x", "-1, 0 or 1; NaN for NaN.", np.sign, _sign, units=no_unit),
    Elementwise("isnan", "x", "1 for NaN, else 0.", np.isnan, lambda x: x.differs(x), units=no_unit),
    Elementwise(
        "isfinite",
        "x",
        "0 for NaN and the infinities, else 1.",
        np.isfinite,
        lambda x: x.is_finite() if x.dtype.is_float else x.equal(x),
        units=no_unit,
    ),
    Elementwise("ceil", "x", "The least whole number that is not below `x`.", np.ceil, _ceil),
    Elementwise("abs", "x", "The magnitude.", np.abs, abs, complex_math.absolute, gives_real=True),
    Elementwise("floor", "x", "The greatest whole number that is not above `x`.", np.floor, _floor),
    Elementwise("round", "x", "The nearest whole number; halves go to the even one.", np.round, _round),
    _RoundTime(
        "round_time",
        "x",
        "`round`, of a time in samples. It has no derivative.",
        np.round,
        stating(_refuse_rounded_time)(_round),
    ),
    Elementwise("min", "a b", "The lesser; NaN if either is.", np.minimum, partial(apply, "min")),
    Elementwise("max", "a b", "The greater; NaN if either is.", np.maximum, partial(apply, "max")),
    Elementwise("relu", "x", "`max(x, 0)`.", lambda x: np.maximum(x, 0), _relu),
    Elementwise("clamp", "x lo hi", "`min(max(x, lo), hi)`.", np.clip, _clamp),
)
