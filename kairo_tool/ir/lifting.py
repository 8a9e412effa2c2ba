"""Lets an op that is written for plain streams or fields of floats take integers, and streams of tensors.

Its type rule sees each operand as what it is written for. `Site.types` and `Site.result` have those types,
while the values have their own.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kairo_tool.ir.dtype import F32, F64
from kairo_tool.ir.op import Op, Operand, Spread
from kairo_tool.ir.scenes import Value
from kairo_tool.ir.types import (
    Element,
    Scalar,
    Stream,
    Strength,
    Tensor,
    Type,
    as_tensor,
    common_type,
    is_timed,
    normalised,
    stream_of,
)


def takes_only_streams(parameter: Any) -> bool:
    return isinstance(parameter, Operand) and Stream in parameter.kinds and Tensor not in parameter.kinds


def is_lifted(op: Op, first: Any) -> bool:
    """Whether the op acts along time on each element of its first argument."""
    is_of_tensors = isinstance(first, Value) and isinstance(first.type, Tensor) and is_timed(first.type)
    acts_on_each = op.spread is not Spread.NONE and not op.generates
    return is_of_tensors and acts_on_each and takes_only_streams(op.signature[0])


def seen_type(parameter: Operand, type_: Type, lifted: bool) -> Type:
    """In a lifted op, a tensor in place of a scalar has a value for each element."""
    if Tensor in parameter.kinds:
        return type_
    if isinstance(type_, Tensor) and takes_only_streams(parameter):
        if (stream := stream_of(type_)) and (lifted or type_.rank == 1):
            type_ = stream
        elif lifted and Scalar in parameter.kinds:
            return Scalar(type_.element, strength=type_.strength, batch=type_.batch)
    if type_.rank and not (isinstance(type_, Tensor) or type_.element.dtype.is_float or parameter.integers):
        return replace(type_, element=Element(F64 if parameter.precise else F32), strength=Strength.ARRAY)
    return type_


def lifted_result(op: Op, arguments: Sequence[Any], result: Stream) -> Type:
    """From what the type rule gives for one element."""
    pairs = zip(op.signature, arguments, strict=True)
    given = [value.type for parameter, value in pairs if takes_only_streams(parameter) and value]
    tensors = [type_.of(result.element) for type_ in given if isinstance(type_, Tensor)]
    whole = as_tensor(common_type([tensors[0], *(t for t in tensors if t.rank > 1 or not t.frame_rate)]))
    shape, spectrum = (None, *whole.shape[1:]), tensors[0].spectrum
    return normalised(replace(as_tensor(result), shape=shape, is_stream=whole.is_stream, spectrum=spectrum))
