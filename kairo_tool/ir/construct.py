"""The only way that values are made. Every source format goes through these checks."""

import copy
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np

from kairo_tool import graph
from kairo_tool.diagnostics import Span
from kairo_tool.errors import suggest
from kairo_tool.ir import lifting
from kairo_tool.ir.applied import note_op
from kairo_tool.ir.dtype import F64, I32, DType
from kairo_tool.ir.op import PLACE, REQUIRED, STEPS, UNIQUE, Attribute, Op, Operand, Site
from kairo_tool.ir.ranges import Range
from kairo_tool.ir.scenes import (
    Call,
    Constant,
    Fence,
    Flow,
    Input,
    Param,
    Place,
    Region,
    Scene,
    Value,
)
from kairo_tool.ir.types import (
    Batch,
    Element,
    Field,
    Mismatch,
    Scalar,
    Stream,
    Strength,
    Tensor,
    Type,
    common_batch,
    is_timed,
    shape_of,
    timed_like,
)
from kairo_tool.units import Unit

I32_RANGE = range(-(2**31), 2**31)
MOST_CONSTANT_VALUES = 2**27
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")
_RESERVED = ("samples", "events", "options", "out")


def literal(value: Any, place: Place = None, components: int | None = None) -> Constant:
    """A number or an array, whose last axis is a vector's if it has `components`."""
    array = _array(value)
    check_constant_size(array.shape)
    if array.dtype.kind not in "biufc":
        raise Mismatch(f"a constant must hold numbers, not {array.dtype}")
    whole = array.dtype.kind in "biu" and not components
    whole = whole and int(array.min(initial=0)) in I32_RANGE and int(array.max(initial=0)) in I32_RANGE
    element = Element(I32 if whole else F64, array.dtype.kind == "c", components)
    shape = array.shape[:-1] if components else array.shape
    type_ = Tensor(element, shape) if shape else Scalar(element)
    array = array.astype(np.int64 if whole else element.numpy)
    return Constant(replace(type_, strength=Strength.LITERAL), constant=array, place=place)


def loaded(array: np.ndarray, element: Element | None = None, place: Place = None) -> Constant:
    """An array from a file, or what was computed from one. It is typed with the file's `element`, by default
    the array's own, but keeps all its digits."""
    value = literal(array, place, element.components if element else None)
    if array.dtype.kind not in "fc":
        return value
    own = replace(value.type.element, dtype=DType(f"f{min(8 * array.real.itemsize, 64)}"))
    return replace(value, type=replace(value.type.of(element or own), strength=Strength.LOADED))


def constant_like(array: np.ndarray, type_: Type, place: Place = None) -> Constant:
    """What was computed from literals, and perhaps files, whose common type that is."""
    if type_.strength is Strength.LOADED:
        return loaded(array, type_.element, place)
    return literal(array, place, type_.element.components)


def check_constant_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > MOST_CONSTANT_VALUES:
        message = (
            f"a constant of the shape {tuple(shape)} is beyond the limit of {MOST_CONSTANT_VALUES:,} values"
        )
        raise Mismatch(message, "take it as an input")


def whole_number(given: Any) -> int | None:
    """For `resolve`, which sees arguments unchecked: a Python number or a constant, if it is whole."""
    number = given.constant.tolist() if isinstance(given, Value) and given.constant is not None else given
    return int(number) if isinstance(number, int | float) and _converts(number, int) else None


def _array(value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError:
        raise Mismatch("the rows of a list must be equally long") from None


def param(
    name: str,
    element: Element,
    default: float | None,
    unit: Unit | None,
    place: Place,
    least: Any = None,
    most: Any = None,
) -> Param:
    if str(element) not in ("f32", "f64", "i32"):
        raise Mismatch(
            f"a param is f32, f64 or i32, not {element}",
            "arrays are declared with 'in'",
            mlir_hint="give other arguments a tensor, stream or field type",
        )
    least, most = (None if end is None else _param_value(name, element, end) for end in (least, most))
    if least is not None and most is not None and least > most:
        raise Mismatch(f"the min of '{name}', {least:.15g}, is above its max, {most:.15g}", argument="min")
    range_ = None if least is most is None else Range(least, most, unit=unit or "")
    if default is not None:
        default = _param_value(name, element, default, range_)
    return Param(Scalar(element, strength=Strength.PARAM), name, default, unit, range=range_, place=place)


def _param_value(name: str, element: Element, value: Any, range_: Range | None = None) -> float:
    if not isinstance(value, int | float) or not np.isfinite(value):
        raise Mismatch(f"the value of '{name}' must be a finite number, not {value!r}")
    if range_ and not range_.holds(value):
        raise Mismatch(range_.refusal(f"'{name}'", f"{value:.15g}"))
    if element.dtype.is_float:
        return float(value)
    if value != int(value) or int(value) not in I32_RANGE:
        raise Mismatch(f"'{name}' is an i32, and cannot be {value:.15g}")
    return int(value)


def call(
    op: Op,
    given: Mapping[str, Any],
    sample_rate: int,
    place: Place = None,
    rate_name: str | None = None,
    serial: int = 0,
    written: Type | None = None,
    region: Region | None = None,
) -> Value:
    """Apply `op` to arguments by name: values, tuples of values, or Python values for attributes.
    `serial` differs from that of the op's other uses in the scene, and `region` is the one it stands in."""

    def with_context(op: Op, given: Mapping[str, Any]) -> dict[str, Any]:
        context = (
            (UNIQUE, lambda: serial),
            (PLACE, lambda: _line_of(place)),
            (STEPS, lambda: _steps_around(region)),
        )
        stated = {
            name: value for name, value in given.items() if not (isinstance(value, tuple) and not value)
        }
        return {
            p.name: known() for p in op.signature for mark, known in context if p.default is mark
        } | stated

    op, given = op.resolve(with_context(op, given), written)
    given = with_context(op, given)
    lifted = bool(op.signature) and lifting.is_lifted(op, given.get(op.signature[0].name))
    arguments = tuple(_argument(op, parameter, given, lifted) for parameter in op.signature)
    seen = [_as_seen(p, argument, lifted) for p, argument in zip(op.signature, arguments, strict=True)]
    types = {
        parameter.name: argument
        and (tuple(v.type for v in argument) if parameter.variadic else argument.type)
        for parameter, argument in zip(op.signature, seen, strict=True)
        if isinstance(parameter, Operand)
    }
    site = Site(types, sample_rate)
    note_op(op.qualified_name)
    site.result = op.infer(site, *seen)
    if (decided := op.from_types(site, *arguments)) is not None:
        return decided if isinstance(decided, Value) else literal(decided, place)
    result = Call(site.result, op, arguments, site, rate_name, place=place)
    for position, range_, subject in result.ranged():
        if (known := arguments[position].constant) is not None and (value := range_.first_outside(known)):
            raise Mismatch(range_.refusal(subject, value), range_.hint, op.signature[position].name)
    result.scope = innermost(result.operands)
    operand_types = [operand.type for operand in result.operands]
    if not op.states_batch and any(type_.batch is not Batch.WHOLE for type_ in operand_types):
        site.result = replace(site.result, batch=common_batch(operand_types))
    if lifted and isinstance(site.result, Stream):
        result.type = lifting.lifted_result(op, arguments, site.result)
    elif lifted and operand_types[0].rank > 1:
        raise Mismatch(
            f"{op.label} takes a plain stream, not a {operand_types[0]}", argument=op.signature[0].name
        )
    else:
        result.type = site.result = timed_like(site.result, operand_types)
    if (
        op.foldable
        and result.type.batch is Batch.WHOLE
        and not (is_timed(result.type) or isinstance(result.type, Field))
        and all(operand.constant is not None for operand in result.operands)
    ):
        check_constant_size([n for n in shape_of(result.type) if isinstance(n, int)])
        result.constant = _fold(result)
        if result.type.strength in (Strength.LITERAL, Strength.LOADED):
            return constant_like(result.constant, result.type, place)
    return result


def _line_of(place: Place) -> str | None:
    if not isinstance(place, Span):
        return None
    # A bundle holds no path of the machine that built it.
    path = PurePath(place.file)
    return f"{path.name if path.is_absolute() else path}:{place.line}"


def _steps_around(region: Region | None) -> tuple[Value, ...] | None:
    if region is None:
        return None
    outer = _steps_around(region.parent)
    return (*(outer or ()), region.step) if isinstance(region, Flow) else outer


def _argument(op: Op, parameter: Operand | Attribute, given: Mapping[str, Any], lifted: bool) -> Any:
    argument = given.get(parameter.name, parameter.default)
    if argument is REQUIRED:
        raise Mismatch(f"{op.label} needs the argument '{parameter.name}'")
    if argument is None:
        return None
    if isinstance(parameter, Attribute):
        return _attribute(op, parameter, argument)
    if parameter.variadic:
        argument = argument if isinstance(argument, tuple) else (argument,)
        return tuple(_operand(op, parameter, item, lifted) for item in argument)
    return _operand(op, parameter, argument, lifted)


def _as_seen(parameter: Operand | Attribute, argument: Any, lifted: bool) -> Any:
    """For the type rule."""
    if isinstance(argument, tuple):
        return tuple(_as_seen(parameter, item, lifted) for item in argument)
    if not isinstance(argument, Value) or not isinstance(parameter, Operand):
        return argument
    if (type_ := lifting.seen_type(parameter, argument.type, lifted)) is not argument.type:
        argument = copy.copy(argument)
        argument.type = type_
    return argument


def _operand(op: Op, parameter: Operand, argument: Any, lifted: bool) -> Value:
    takes_any = set(parameter.kinds) == {Scalar, Stream, Field, Tensor}
    kinds = "number or an array" if takes_any else " or ".join(kind.kind for kind in parameter.kinds)
    wanted = f"'{parameter.name}' of {op.label} must be a {'real ' * parameter.real}{kinds}"
    if isinstance(argument, str) or (isinstance(argument, list) and _holds_text(argument)):
        raise Mismatch(f"{wanted}, not a string", argument=parameter.name)
    value = argument if isinstance(argument, Value) else literal(argument)
    element = value.type.element
    if not isinstance(lifting.seen_type(parameter, value.type, lifted), parameter.kinds) or (
        parameter.real and (element.complex or element.components)
    ):
        found = f"a scalar ({value.type})" if isinstance(value.type, Scalar) else f"a {value.type}"
        raise Mismatch(f"{wanted}, not {found}", _conversion(op, parameter, value.type), parameter.name)
    return value


def _conversion(op: Op, parameter: Operand, given: Type) -> str:
    """A hint for an array of another kind than the operand takes."""
    if isinstance(given, (Scalar, *parameter.kinds)):
        return ""
    if op.qualified_name == "kairo.tensor.matmul" and isinstance(given, Stream):
        return "'@' is a matrix product; a delay is written delay(x, 10)"
    if isinstance(given, Tensor):
        return {
            Stream: "as_stream(t) takes its first axis as time",
            Field: "as_field(t) puts it on a grid",
        }.get(parameter.kinds[0], "")
    return "as_tensor(x) gives its values as one" if Tensor in parameter.kinds else ""


def _holds_text(items: list[Any]) -> bool:
    return any(isinstance(item, str) or (isinstance(item, list) and _holds_text(item)) for item in items)


def _attribute(op: Op, parameter: Attribute, argument: Any) -> Any:
    subject = f"'{parameter.name}' of {op.label}"
    if parameter.type is np.ndarray:
        array = argument.constant if isinstance(argument, Value) else _array(argument)
        if array is None or array.dtype.kind not in "biuf":
            raise Mismatch(f"{subject} must be a constant array of real numbers", argument=parameter.name)
        return array.astype(float)
    if parameter.type is list:
        if isinstance(argument, Value) and (argument.constant is None or argument.type.element.complex):
            raise Mismatch(f"{subject} must be a constant, or a list of them", argument=parameter.name)
        return np.asarray(argument.constant).tolist() if isinstance(argument, Value) else _listed(argument)
    if isinstance(argument, Value):
        if argument.constant is None or argument.constant.ndim or argument.type.element.complex:
            raise Mismatch(f"{subject} must be a constant {_NOUNS[parameter.type]}", argument=parameter.name)
        argument = argument.constant.item()
    if isinstance(argument, str) != (parameter.type is str) or not _converts(argument, parameter.type):
        raise Mismatch(
            f"{subject} must be a {_NOUNS[parameter.type]}, not {argument!r}", argument=parameter.name
        )
    argument = parameter.type(argument)
    if parameter.choices and argument not in parameter.choices:
        hint = suggest(str(argument), map(str, parameter.choices))
        raise Mismatch(f"{subject} cannot be {argument!r}", hint, parameter.name)
    return argument


def _listed(value: Any) -> Any:
    return list(map(_listed, value)) if isinstance(value, list | tuple) else value


_NOUNS: dict[type, str] = {int: "whole number", float: "number", str: "string", bool: "truth value"}


def _converts(value: Any, to: Callable[[Any], Any]) -> bool:
    try:
        return bool(to(value) == value)
    except (OverflowError, TypeError, ValueError):
        return False


def _fold(value: Call) -> np.ndarray:
    arguments = value.arguments_as(lambda operand: np.asarray(operand.constant)[None])
    with np.errstate(all="ignore"):
        return np.asarray(value.op.reference(None, value.site, *arguments)[0])


def innermost(values: Iterable[Value]) -> Region | None:
    return max((value.scope for value in values if value.scope), key=lambda scope: scope.depth, default=None)


def fence(sample: int, target: Param, value: Any) -> Fence:
    if not 0 <= sample < 2**62:
        raise Mismatch(f"an event cannot happen at sample {sample}")
    return Fence(sample, target, _param_value(target.name, target.type.element, value, target.range))


def scene(
    name: str,
    sample_rate: int,
    arguments: Sequence[Input | Param],
    outputs: Mapping[str, Value],
    fences: Sequence[Fence],
    place: Place,
) -> Scene:
    for word in (name, *outputs):
        check_name(word)
    names = [argument.name for argument in arguments]
    params = {argument.name for argument in arguments if isinstance(argument, Param)}
    for argument in arguments:
        check_argument_name(argument.name)
        if names.count(argument.name) > 1:
            raise Mismatch(f"the scene has two arguments named '{argument.name}'")
    for value in graph.walk((*arguments, *outputs.values()), lambda value: value.operands):
        type_, subject = value.type, f"'{value.name}'" if isinstance(value, Input) else "a field"
        for spacing in map(type_.grid.spacing_along, range(type_.rank)) if isinstance(type_, Field) else ():
            if isinstance(spacing, str) and spacing not in params:
                raise Mismatch(f"the spacing of {subject} is '{spacing}', which is not a param")
    if not outputs:
        raise Mismatch(
            f"the scene {name} has no output",
            "add a line such as: out y = ...",
            mlir_hint="return a value from the function",
        )
    in_order = tuple(sorted(fences, key=lambda event: event.sample))
    return Scene(name, sample_rate, tuple(arguments), dict(outputs), in_order, place)


def check_name(name: object) -> None:
    """Names end up in file names, C headers and IR, so nothing else may pass."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        hint = "use up to 100 ASCII letters, digits and _, and no digit first"
        raise Mismatch(f"'{name}' cannot be a name", hint)


def check_argument_name(name: str) -> None:
    check_name(name)
    if name in _RESERVED:
        raise Mismatch(
            f"'{name}' cannot name an input or a param", "a call to the scene uses that keyword itself"
        )
