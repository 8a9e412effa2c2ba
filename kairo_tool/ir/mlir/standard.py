"""The ops of `arith` and `math`, as Kairo's. In a `linalg` body they get whole tensors."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Operation

from kairo_tool.ir import construct
from kairo_tool.ir.mlir.attributes import from_attribute
from kairo_tool.ir.mlir.dense import constant_of, is_splat
from kairo_tool.ir.mlir.maker import (
    FLOATS,
    WIDE_INTEGERS,
    Maker,
    Unreadable,
    element_of,
    is_strong,
    scalar_of,
)
from kairo_tool.ir.mlir.parser import name_of
from kairo_tool.ir.scenes import Call, Value
from kairo_tool.ir.types import Mismatch, Stream


def property_of(operation: Operation, name: str) -> Any:
    attribute = operation.get_attr_or_prop(name)
    if isinstance(attribute, builtin.DenseArrayBase):
        return list(attribute.get_values())
    return attribute if attribute is None else from_attribute(attribute)


def _ignoring_nan(name: str) -> Callable[[Maker, Value, Value], Value]:
    def combine(make: Maker, a: Value, b: Value) -> Value:
        return make("select", make("ne", a, a), b, make("select", make("ne", b, b), a, make(name, a, b)))

    return combine


_SAME_NAME = (
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "exp", "exp2", "expm1",
    "log", "log2", "log10", "log1p", "erf", "sqrt", "floor", "ceil", "isnan", "isfinite",
)  # fmt: skip
_RENAMED = {
    **{f"math.{name}": name for name in _SAME_NAME},
    **{f"arith.{name}{kind}": name for name in ("add", "sub", "mul") for kind in "fi"},
    "arith.divf": "div", "arith.negf": "neg", "arith.select": "select",
    "arith.maximumf": "max", "arith.minimumf": "min", "arith.maxsi": "max", "arith.minsi": "min",
    "math.absf": "abs", "math.absi": "abs", "math.powf": "pow", "math.fpowi": "pow",
    "math.roundeven": "round", "math.clampf": "clamp", "math.fma": "standard.fma",
    "arith.fptosi": "i32", "arith.floordivsi": "floor_div",
}  # fmt: skip
_COMPOSED: dict[str, Callable[..., Value]] = {
    "arith.maxnumf": _ignoring_nan("max"),
    "arith.minnumf": _ignoring_nan("min"),
    "math.rsqrt": lambda make, x: make("div", 1, make("sqrt", x)),
}
_CONVERSIONS = (
    "arith.extf", "arith.truncf", "arith.sitofp", "arith.extsi", "arith.trunci", "arith.index_cast",
)  # fmt: skip
"""They change only the element type, which every result gets as it is written."""
_NUMBER_TYPE = re.compile(r"(?:[su]?i|t?f)\d\w*")
_WRAPPING = ("arith.addi", "arith.subi", "arith.muli", "math.absi")
_ON_TRUTH_VALUES = {
    "arith.andi": "and", "arith.ori": "or", "arith.xori": "ne", "arith.uitofp": None, "arith.extui": None,
}  # fmt: skip
_ON_BITS = {
    "arith.andi": "bit_and", "arith.ori": "bit_or", "arith.xori": "bit_xor",
    "arith.shli": "shift_left", "arith.shrsi": "shift_right",
}  # fmt: skip
_INTEGER_PREDICATES = ("eq", "ne", "lt", "le", "gt", "ge")
_ORDERED_PREDICATES: tuple[Callable[[Maker, Value, Value], Value], ...] = (
    lambda make, a, b: make("and", make("lt", a, b), 0),
    *(lambda make, a, b, name=name: make(name, a, b) for name in ("eq", "gt", "ge", "lt", "le")),
    lambda make, a, b: make("or", make("lt", a, b), make("gt", a, b)),
    lambda make, a, b: make("and", make("eq", a, a), make("eq", b, b)),
)
"""By their numbers in MLIR: false, oeq, ogt, oge, olt, ole, one and ord. All are false for a NaN."""
_NEGATIONS = (6, 5, 4, 3, 2, 1, 7, 0)
"""The eight that follow (ueq, ugt, uge, ult, ule, une, uno and true) are the negations of these."""


def read_standard(make: Maker, operation: Operation, operands: Sequence[Value]) -> Value:
    name = name_of(operation)
    if len(operation.results) != 1:
        raise Unreadable(name)
    if name == "sparseflow.mark" and len(operands) == 1:
        return operands[0]
    if any(scalar_of(operand).type.rank for operand in operands):
        operands = [scalar_of(operand) for operand in operands]
    written = operation.result_types[0]
    _check_elements(operation)
    if _may_be_size(operation, operands):
        return _checked(make, operation, operands)

    # An operand of the written type brings the others to it, but for a condition.
    pairs = list(zip(operands, operation.operand_types, strict=True))
    is_exact = name == "arith.sitofp" and scalar_of(operands[0]).constant is not None
    if not is_exact and not any(is_strong(x) and element_of(type_) != "i1" for x, type_ in pairs):
        operands = [make.as_written(x, type_) for x, type_ in pairs]
    result = _checked(make, operation, operands)
    # Constants are folded in f64, and the reference's integers do not wrap by themselves.
    if element_of(written) in FLOATS and result.constant is not None:
        return make(element_of(written), result)
    if element_of(written) == "i32" and name in _WRAPPING and not isinstance(result.type, Stream):
        return make("standard.wrap", result)
    return make.as_written(result, written)


def read_constant(make: Maker, operation: Operation, fills: bool) -> Value:
    """If `fills`, a tensor of one value is kept as that value."""
    attribute = operation.get_attr_or_prop("value")
    assert attribute is not None
    values = np.asarray(constant_of(attribute))
    value: Value = construct.literal(values.flat[0] if fills and is_splat(values) else values)
    if values.dtype.kind in "iu" and value.type.element.dtype.is_float:
        # It does not fit an i32, and is held as an f64.
        users = (name_of(use.operation) for use in operation.results[0].uses)
        if not all(user == "arith.sitofp" or user.startswith("kairo.") for user in users):
            raise Mismatch("this constant does not fit the 32 bits in which Kairo holds i64 and index")
    elif value.type.rank < values.ndim:
        value = make.as_written(value, operation.result_types[0])
    return make("tensor.stretch", value, *values.shape) if value.type.rank < values.ndim else value


def _check_elements(operation: Operation) -> None:
    name, element = name_of(operation), element_of(operation.result_types[0])
    sources = [element_of(type_) for type_ in operation.operand_types]
    if _NUMBER_TYPE.fullmatch(element) and element not in (*FLOATS, "i1", "i32", *WIDE_INTEGERS):
        raise Mismatch(f"{name} cannot give {element}, which Kairo does not compute in")
    if name in _CONVERSIONS and element == "i1":
        raise Mismatch(f"{name} cannot give i1", "compare with 0")
    if name in _CONVERSIONS and element == "bf16" and sources != ["f32"]:
        raise Mismatch(f"{name} cannot round {sources[0]} to bf16 in one step", "convert it to f32 first")
    if name == "arith.truncf" and property_of(operation, "roundingmode"):
        raise Unreadable(f"{name} with a rounding mode")


def _may_be_size(operation: Operation, operands: Sequence[Value]) -> bool:
    """Whether it only combines integer params and sizes. They stay in 64 bits, so that a tensor's size can
    come of them, and an i32 is wrapped only where its high bits would matter."""
    elements = {element_of(type_) for type_ in (*operation.operand_types, *operation.result_types)}
    if any(is_strong(x) or x.type.element.dtype.is_float for x in operands):
        return False
    if elements <= {"i1", *WIDE_INTEGERS}:
        return True
    is_modular = name_of(operation) in ("arith.addi", "arith.subi", "arith.muli") or len(elements) > 1
    return elements <= {"i32", *WIDE_INTEGERS} and is_modular and any(x.constant is None for x in operands)


def _checked(make: Maker, operation: Operation, operands: Sequence[Value]) -> Value:
    """An i64 or an index that the op computes must fit an i32."""
    result, name = _pointwise(make, operation, operands), name_of(operation)
    is_computed = name in _WRAPPING or (
        name in _CONVERSIONS and not is_strong(result) and isinstance(result, Call)
    )
    if is_computed and element_of(operation.result_types[0]) in WIDE_INTEGERS:
        return make.fitting(result, _pointwise(make, operation, [make("f64", x) for x in operands]))
    return result


def _pointwise(make: Maker, operation: Operation, operands: Sequence[Value]) -> Value:
    name, of_truth = name_of(operation), all(element_of(t) == "i1" for t in operation.operand_types)
    if name in _RENAMED and not (of_truth and name != "arith.select"):
        return make(_RENAMED[name], *operands)
    if name in _COMPOSED:
        return _COMPOSED[name](make, *operands)
    if name in _CONVERSIONS and len(operands) == 1:
        # As a signed number, true is -1.
        return make("sub", 0, operands[0]) if of_truth else operands[0]
    if name in _ON_TRUTH_VALUES and of_truth:
        return make(connective, *operands) if (connective := _ON_TRUTH_VALUES[name]) else operands[0]
    if name in _ON_BITS and {element_of(t) for t in operation.operand_types} == {"i32"}:
        return make(_ON_BITS[name], *operands)
    predicate = property_of(operation, "predicate") if name in ("arith.cmpf", "arith.cmpi") else 0
    if name == "arith.cmpi" and predicate < (2 if of_truth else len(_INTEGER_PREDICATES)):
        return make(_INTEGER_PREDICATES[predicate], *operands)
    if name == "arith.cmpf" and predicate < len(_ORDERED_PREDICATES):
        return _ORDERED_PREDICATES[predicate](make, *operands)
    if name == "arith.cmpf":
        return make("not", _ORDERED_PREDICATES[_NEGATIONS[predicate - len(_NEGATIONS)]](make, *operands))
    raise Unreadable(name)
