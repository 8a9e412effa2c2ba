"""The functions of the map primitive: what each takes, and what it computes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from kairo_tool.ir.dtype import BOOL, DType


@dataclass(frozen=True)
class Function:
    arity: int
    takes: Literal["float", "integer", "number", "bits", "any"]
    """What its operands may be; they are all of one type. "bits" is an integer or a bool."""
    compute: Callable[..., Any]
    """Its meaning in NumPy."""
    gives_bool: bool = False
    costly: bool = False
    """Whether storing a result is cheaper than computing it twice."""
    folds: bool = True
    """Whether `compute` gives its value at build time when all operands are constants."""

    def accepts(self, dtype: DType) -> bool:
        if dtype.is_float:
            return self.takes in ("float", "number", "any")
        return self.takes in ("bits", "any") if dtype is BOOL else self.takes != "float"


def _shift_right_unsigned(value: Any, by: Any) -> Any:
    unsigned = np.dtype(f"u{value.dtype.itemsize}")
    return (value.view(unsigned) >> by.astype(unsigned)).view(value.dtype)


def _mul_add(a: Any, b: Any, c: Any) -> Any:
    return a.astype(np.longdouble) * b + c


def _quotient(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


def _library(arity: int, compute: Callable[..., Any], folds: bool = True) -> Function:
    return Function(arity, "float", compute, costly=True, folds=folds)


FUNCTIONS = {
    "add": Function(2, "number", np.add),
    "sub": Function(2, "number", np.subtract),
    "mul": Function(2, "number", np.multiply),
    "div": Function(2, "float", np.divide),
    "neg": Function(1, "number", np.negative),
    "abs": Function(1, "number", np.abs),
    # a * b + c, rounded once where the machine can, else twice.
    "mul_add": Function(3, "float", _mul_add, folds=False),
    # These two pass NaN on.
    "min": Function(2, "number", np.minimum),
    "max": Function(2, "number", np.maximum),
    "floor": Function(1, "float", np.floor),
    "sqrt": Function(1, "float", np.sqrt),
    "copysign": Function(2, "float", np.copysign),
    # These two round towards zero, and need a divisor above 0.
    "quotient": Function(2, "integer", _quotient, folds=False),
    "remainder": Function(2, "integer", np.fmod, folds=False),
    # It rounds down. A divisor of 0 gives any number, but no fault.
    "floor_quotient": Function(2, "integer", np.floor_divide),
    "and": Function(2, "bits", np.bitwise_and),
    "or": Function(2, "bits", np.bitwise_or),
    "xor": Function(2, "bits", np.bitwise_xor),
    "shift_left": Function(2, "integer", np.left_shift),
    "shift_right": Function(2, "integer", np.right_shift),
    "shift_right_unsigned": Function(2, "integer", _shift_right_unsigned),
    "lt": Function(2, "number", np.less, gives_bool=True),
    "le": Function(2, "number", np.less_equal, gives_bool=True),
    "eq": Function(2, "any", np.equal, gives_bool=True),
    "ne": Function(2, "any", np.not_equal, gives_bool=True),
    # As in C's library, for f32 and f64. Each target has its own implementation.
    "sin": _library(1, np.sin),
    "cos": _library(1, np.cos),
    "tan": _library(1, np.tan),
    "tanh": _library(1, np.tanh),
    "exp": _library(1, np.exp),
    "expm1": _library(1, np.expm1),
    "log": _library(1, np.log),
    "log1p": _library(1, np.log1p),
    "log10": _library(1, np.log10),
    "erf": _library(1, np.vectorize(math.erf, otypes=[float]), folds=False),
    "pow": _library(2, np.power),
    "atan2": _library(2, np.arctan2),
    "fmod": _library(2, np.fmod),
}
