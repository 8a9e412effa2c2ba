"""The named mathematical functions."""

import math
from functools import partial
from typing import Any

import numpy as np

from kairo_plugins.ops.elementwise import complex_math
from kairo_plugins.ops.elementwise.base import Elementwise, no_unit
from kairo_tool.api import Node, apply, select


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
    return select(abs(x) < whole, apply("copysign", abs(x) + whole - whole, x), x)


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
    Elementwise("abs", "x", "The magnitude.", np.abs, abs, complex_math.absolute, gives_real=True),
    Elementwise("floor", "x", "The greatest whole number that is not above `x`.", np.floor, _floor),
    Elementwise("round", "x", "The nearest whole number; halves go to the even one.", np.round, _round),
    Elementwise("min", "a b", "The lesser; NaN if either is.", np.minimum, partial(apply, "min")),
    Elementwise("max", "a b", "The greater; NaN if either is.", np.maximum, partial(apply, "max")),
    Elementwise("relu", "x", "`max(x, 0)`.", lambda x: np.maximum(x, 0), lambda x: apply("max", x, 0)),
    Elementwise("clamp", "x lo hi", "`min(max(x, lo), hi)`.", np.clip, _clamp),
)
