"""The values that Graph IR spells in JSON: constants, inputs and params."""

import json
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from kairo_plugins.stages.frontend import syntax
from kairo_plugins.stages.frontend.calls import Calls, Strings, Term, number
from kairo_plugins.stages.frontend.declarations import (
    declare_input,
    declare_param,
    element_of,
    fixed_size,
    named_attributes,
)
from kairo_plugins.stages.frontend.located_json import Object
from kairo_plugins.stages.frontend.parser import parse_part
from kairo_tool.api import (
    CompileError,
    Element,
    Field,
    Mismatch,
    Scalar,
    Span,
    Stream,
    Strength,
    Tensor,
    Type,
    Value,
    construct,
    shape_of,
)

_KIND = re.compile(r"^\s*\w+")
_NUMERIC_ATTRIBUTES = ("sample_rate", "origin", "spacing", "nm_axis")


def constant(entry: Object, key: str, text: bool = False) -> Term:
    """A string is a number with a unit, unless `text`."""
    value, span = entry.take(key, object), entry.spans[key]
    if isinstance(value, str):
        return Term(value, span) if text else number(value, span)
    if text and isinstance(value, list) and '"' in json.dumps(value):
        return Term(Strings(value), span)
    try:
        beyond_int64 = isinstance(value, int) and abs(value) >= 2**63
        return Term(construct.literal(np.array(float(value) if beyond_int64 else value)), span)
    except (ValueError, OverflowError, Mismatch):
        message = f'"{key}" must be a number, a string or a regular list of numbers'
        raise CompileError.at(span, message) from None


def param_node(entry: Object, calls: Calls) -> Term:
    name, span, params = entry["id"], entry.spans["id"], entry.take("params", dict, Object())
    params.check_keys(("type", "default", "min", "max"), calls.report)
    if "default" not in params:
        raise CompileError.at(span, f"the param '{name}' needs a default", 'add "params": {"default": 1}')
    default = constant(params, "default")
    type_ = _type(params, "f32", span)
    limits = named_attributes(type_, _literal) | {
        key: constant(params, key) for key in ("min", "max") if key in params
    }
    return Term(declare_param(name, type_, limits, default, span), span, default.unit, default.decibels)


def input_node(entry: Object, calls: Calls) -> Term:
    name, span, params = entry["id"], entry.spans["id"], entry.take("params", dict, Object())
    type_ = _type(params, "stream<f32>", span)
    attributes = named_attributes(type_, _literal)
    for key in params:
        if key != "type":
            attributes[key] = constant(params, key, text=key not in _NUMERIC_ATTRIBUTES)
    if entry.get("rate") not in (None, "audio"):
        attributes.setdefault("rate", constant(entry, "rate", text=True))
    return Term(declare_input(name, type_, attributes, _size, calls, span)[1], span)


def check_type(entry: Object, term: Term, port: str, calls: Calls) -> None:
    """If the entry's "type" is one of the language's, all that it states must be true of the port.
    An editor's own name for a type, such as "audio", states nothing."""
    span, text = entry.spans["type"], entry["type"]
    if not isinstance(text, str) or not isinstance(term.value, Value):
        return
    actual, agrees = term.value.type, True
    with suppress(CompileError):
        agrees = _agrees(
            parse_part(_KIND.sub(lambda kind: kind[0].lower(), text), "type", span), actual, calls
        )
    if not agrees:
        rate = f" at {actual.sample_rate} Hz" if isinstance(actual, Stream) else ""
        raise CompileError.at(span, f"the type is given as {text}, but '{port}' is a {actual}{rate}")


def _agrees(written: syntax.Type, actual: Type, calls: Calls) -> bool:
    """Raises a `CompileError` for what is no type of the language."""
    head = written.head
    if head.name not in ("stream", "field", "tensor"):
        return _holds(actual, element_of(head)) and isinstance(actual, Scalar)
    kind = "stream" if isinstance(actual, Tensor) and actual.is_stream else actual.kind
    if head.name != kind or head.inner is None:
        return head.name == kind
    stated = named_attributes(written, _literal)
    type_ = declare_input("port", written, stated, _size, calls, head.span)[0].type
    if isinstance(type_, Stream) and isinstance(actual, Stream):
        facts = {"domain": type_.domain == actual.domain}
        facts["rate"] = facts["sample_rate"] = type_.sample_rate == actual.sample_rate
    elif isinstance(type_, Field) and isinstance(actual, Field):
        facts = {name: value == getattr(actual.grid, name) for name, value in vars(type_.grid).items()}
        facts["domain"] = type_.domain == actual.domain
    else:
        facts = {}
    sizes = zip(shape_of(type_), shape_of(actual), strict=False)
    fits = type_.rank == actual.rank and all(
        m == n for m, n in sizes if isinstance(m, int) and isinstance(n, int)
    )
    return fits and _holds(actual, type_.element) and all(facts.get(name, True) for name in stated)


def _holds(actual: Type, element: Element) -> bool:
    """A literal has no precision of its own."""
    if actual.strength is Strength.LITERAL and element.dtype.is_float:
        element = replace(element, dtype=actual.element.dtype)
    return element == actual.element


def _type(params: Object, default: str, span: Span) -> syntax.Type:
    place = params.spans["type"] if "type" in params else span
    type_: syntax.Type = parse_part(params.take("type", str, default), "type", place)
    return type_


def _literal(expression: syntax.Expression) -> Term:
    if isinstance(expression, syntax.String):
        return Term(expression.text, expression.span)
    if isinstance(expression, syntax.Number):
        return number(expression.text, expression.span)
    raise CompileError.at(expression.span, "in a graph, a type holds only plain numbers and strings")


def _size(expression: syntax.Expression) -> int | str:
    return expression.text if isinstance(expression, syntax.Name) else fixed_size(_literal(expression))
