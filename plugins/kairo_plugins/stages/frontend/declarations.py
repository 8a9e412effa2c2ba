"""Inputs, params and events, as sources and graphs both declare them."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from kairo_plugins.stages.frontend import syntax
from kairo_plugins.stages.frontend.calls import Calls, Term, check_unit, located, real_constant
from kairo_tool.api import (
    F16,
    F32,
    F64,
    I32,
    CompileError,
    Element,
    Span,
    Tensor,
    Type,
    Unit,
    Value,
    construct,
    declared,
    scenes,
    suggest,
)

_LARGEST_SIZE = 2**48
_LATEST_TIME = 1e10
_DTYPES = {str(dtype): dtype for dtype in (F32, F64, F16, I32)}
_LIMITS = ("min", "max")
_PROMISES = ("rows", "cols", "nm", "nm_axis")
_EXAMPLES = {"stream": "stream<f32>", "field": "field<f32, 2>", "tensor": "tensor<f32>[M, 128]"}


def declare_param(
    name: str, type_: syntax.Type, limits: Mapping[str, Term], default: Term, span: Span
) -> scenes.Param:
    if type_.head.name in _EXAMPLES or type_.sizes is not None:
        raise CompileError.at(type_.head.span, "a param is f32, f64 or i32", "arrays are declared with 'in'")
    for key, term in limits.items():
        if key not in _LIMITS:
            raise CompileError.at(term.span, f"a param has no attribute '{key}'", suggest(key, _LIMITS))
        check_unit(term, default.unit, f"the {key} of '{name}'")
    least, most = (
        real_constant(limits[key], f"the {key} of '{name}'") if key in limits else None for key in _LIMITS
    )
    with located(span, {key: term.span for key, term in limits.items()}):
        construct.check_argument_name(name)
        value = real_constant(default, f"the default of '{name}'")
        return construct.param(name, element_of(type_.head), value, default.unit, span, least, most)


def declare_input(
    name: str,
    type_: syntax.Type,
    attributes: Mapping[str, Term],
    size: Callable[[syntax.Expression], int | str],
    calls: Calls,
    span: Span,
) -> tuple[scenes.Input, Value]:
    """The input, and the value that its name stands for: the input under its promises."""
    head = type_.head
    if head.name not in _EXAMPLES:
        hint = "a scalar is declared with 'param'" if head.name in _DTYPES else suggest(head.name, _EXAMPLES)
        raise CompileError.at(
            head.span, f"an input is a stream, a field or a tensor, not '{head.name}'", hint
        )
    has_rank, has_sizes = head.rank is not None, bool(type_.sizes)
    well_formed = has_rank == (head.name == "field") and (
        has_sizes == (head.name == "tensor") or head.name == "stream"
    )
    if not isinstance(head.inner, syntax.Element) or not well_formed:
        raise CompileError.at(
            head.span, f"malformed {head.name} type", f"write it like {_EXAMPLES[head.name]}"
        )

    element, stated = element_of(head.inner), {key: _attribute(key, term) for key, term in attributes.items()}
    result: Type
    with located(head.span, {key: term.span for key, term in attributes.items()}):
        if head.name == "stream":
            rate = calls.context.settings.input_rates.get(name, calls.rates["audio"])
            result = declared.stream_type(element, stated, calls.rates, rate)
            result = declared.of_tensors(result, list(map(size, type_.sizes or ())))
        elif head.rank:
            rank = int(head.rank.text) if head.rank.text.isdigit() else 0
            result = declared.field_type(element, rank, stated)
        else:
            for key, term in attributes.items():
                if key not in _PROMISES:
                    raise CompileError.at(
                        term.span, f"a tensor has no attribute '{key}'", suggest(key, _PROMISES)
                    )
            result = Tensor(element, tuple(map(size, type_.sizes or ())))
    with located(span):
        construct.check_argument_name(name)
    value = scenes.Input(result, name, place=span)
    if head.name != "tensor" or not stated:
        return value, value
    with located(span, {key: term.span for key, term in attributes.items()}):
        promise = calls.by_qualified_name[scenes.PROMISE]
        return value, construct.call(promise, {"x": value, **stated}, calls.scene_rate, span)


def named_attributes(type_: syntax.Type, evaluate: Callable[[syntax.Expression], Term]) -> dict[str, Term]:
    attributes = {}
    for attribute in type_.attributes:
        name, value = attribute.name, attribute.value
        if name is None:
            raise CompileError.at(value.span, "an attribute needs its name", 'as in boundary="zero"')
        if name.text in attributes:
            raise CompileError.at(name.span, f"the attribute '{name.text}' is given twice")
        attributes[name.text] = evaluate(value)
    return attributes


def fixed_size(term: Term) -> int:
    size = real_constant(term, "a size")
    if not 0 <= size < _LARGEST_SIZE or size != int(size):
        raise CompileError.at(term.span, f"a size is a whole number from 0 to under 2^48, not {size:g}")
    return int(size)


def event(time: Term, param: scenes.Param, value: Term, rate: int) -> scenes.Fence:
    check_unit(value, param.unit, f"'{param.name}'")
    counted = time.unit is Unit.SAMPLES
    when = real_constant(time, "the time of an event", Unit.SAMPLES if counted else Unit.SECONDS)
    if not 0 <= when < _LATEST_TIME:
        raise CompileError.at(time.span, f"an event cannot happen at the time {when:g}")
    sample = round(when if counted else when * rate)
    with located(value.span):
        return construct.fence(sample, param, real_constant(value, f"'{param.name}'"))


def _attribute(name: str, term: Term) -> Any:
    if isinstance(term.value, str):
        if name == "spacing":
            raise CompileError.at(term.span, "spacing must be a number or a param")
        return term.argument
    if name == "spacing":
        with located(term.span):
            return declared.stated_spacing(term.value)
    if name == "origin" and term.value.constant is not None:
        return term.value.constant.tolist()
    return real_constant(term, name, Unit.HERTZ if name == "sample_rate" else None)


def element_of(written: syntax.Element) -> Element:
    inner = written.inner
    if written.rank is None:
        if written.name in _DTYPES and inner is None:
            return Element(_DTYPES[written.name])
        if written.name == "complex" and isinstance(inner, syntax.Element) and inner.name in ("f32", "f64"):
            return Element(_DTYPES[inner.name], complex=True)
        shape = isinstance(inner, syntax.Number) and re.fullmatch(r"(\d{1,9})x(f32|f64)", inner.text)
        if written.name == "vec" and shape:
            with located(written.span):
                return declared.vector(_DTYPES[shape[2]], int(shape[1]))
    hint = "use f32, f64, complex<f32>, complex<f64>, vec<2xf32> of any width, i32, or for a tensor f16"
    raise CompileError.at(written.span, f"unknown element type '{written.name}'", hint)
