"""Lists, and the functions that are no ops, since they do all their work at build time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kairo_plugins.stages.frontend import decibels
from kairo_plugins.stages.frontend.arrays import load_array
from kairo_plugins.stages.frontend.calls import Arguments, Calls, Strings, Term, bind, located, real_constant
from kairo_plugins.stages.frontend.decibels import Decibels
from kairo_plugins.stages.frontend.modules import beside
from kairo_plugins.stages.frontend.outline import MOST_OPS
from kairo_tool.api import (
    CompileError,
    Scalar,
    Span,
    Strength,
    Value,
    common_type,
    construct,
    same_unit,
    scenes,
)


def listed(calls: Calls, items: Sequence[Term], span: Span) -> Term:
    if items and all(isinstance(item.value, str) for item in items):
        return Term(Strings([item.argument for item in items]), span)
    values = list(map(_list_item, items))
    if any(value.constant is None for value in values):
        return calls.syntax(scenes.LIST, "a list", span, *items)
    arrays = [np.asarray(value.constant) for value in values]
    for item, array in zip(items, arrays, strict=True):
        if array.shape != arrays[0].shape:
            raise CompileError.at(item.span, "the rows of a list must be equally long")
    with located(span):
        value, unit = construct.literal(np.array(arrays)), same_unit([item.unit for item in items])
        if files := [each.type for each in values if each.type.strength is Strength.LOADED]:
            type_ = common_type([*files, Scalar(value.type.element, strength=Strength.LITERAL)])
            value = construct.constant_like(np.array(arrays), type_)
        return Term(value, span, unit, decibels.of_choice([item.decibels for item in items], value))


def _list_item(item: Term) -> Value:
    if isinstance(item.value, str) or item.value.type.kind not in ("scalar", "tensor"):
        hint = "" if isinstance(item.value, str) else "stack joins arrays"
        raise CompileError.at(item.span, "a list holds only numbers and lists of them, or only strings", hint)
    return item.value


def items_of(term: Term) -> Sequence[Term]:
    """Of a list that `for` goes through."""
    value = term.value
    if isinstance(value, Strings):
        return [replace(term, value=item if isinstance(item, str) else Strings(item)) for item in value.items]
    if isinstance(value, str) or value.constant is None or not value.type.rank:
        hint = "write range(n) or [a, b, ...] of constants; a flow repeats as often as the call says"
        raise CompileError.at(term.span, "'for' needs a list that is known at build time", hint)
    _check_rounds(len(value.constant), term.span)
    return [replace(term, value=construct.constant_like(item, value.type)) for item in value.constant]


def _check_rounds(count: int, span: Span) -> None:
    if count > MOST_OPS:
        hint = "a flow repeats its ops without copying them, and arange(n) is a tensor"
        raise CompileError.at(span, f"{count:,} rounds are beyond the limit of {MOST_OPS:,}", hint)


def _range(calls: Calls, arguments: Arguments, span: Span) -> Term:
    """range(start?, stop, step?): Whole numbers for a `for` to go through, as in Python."""
    if not 1 <= len(arguments) <= 3 or any(name for name, _, _ in arguments):
        raise CompileError.at(span, "range takes a stop; or a start, a stop and perhaps a step")
    bounds = []
    for _, _, term in arguments:
        if isinstance(term.value, Value) and term.value.constant is None:
            hint = "flow(steps=n) repeats as often as the call says, and counts with 'step'"
            raise CompileError.at(term.span, "the bounds of range must be known at build time", hint)
        if (bound := real_constant(term, "a bound of range")) % 1 != 0:
            raise CompileError.at(term.span, f"a bound of range is a whole number, not {bound:g}")
        bounds.append(int(bound))
    if bounds[2:] == [0]:
        raise CompileError.at(arguments[2][1], "the step of range cannot be 0")
    numbers = range(*bounds)
    _check_rounds(-((numbers.start - numbers.stop) // numbers.step), span)
    return Term(construct.literal(np.array(numbers, float if max(map(abs, bounds)) >= 2**31 else int)), span)


def _format(calls: Calls, arguments: Arguments, span: Span) -> Term:
    """format(text, values...): The text, with a constant in the place of each `{}`."""
    bound = bind("format", ("text", "values"), arguments, variadic="values")
    text, values = bound["text"].value if "text" in bound else None, bound.get("values", ())
    if not isinstance(text, str):
        raise CompileError.at(span, "format takes a string, and a constant for each {} in it")
    *pieces, last = text.split("{}")
    if len(pieces) != len(values):
        raise CompileError.at(span, f"the string has {len(pieces)} of {{}}, for {len(values)} values")
    return Term(
        "".join(piece + spelled(term) for piece, term in zip(pieces, values, strict=True)) + last, span
    )


def spelled(term: Term) -> str:
    return term.value if isinstance(term.value, str) else f"{real_constant(term, 'a value of format'):.15g}"


def _load(calls: Calls, arguments: Arguments, span: Span) -> Term:
    """load(file, name?): A constant array from a .npy, .npz or .safetensors file beside the source."""
    bound = bind("load", ("file", "name"), arguments)
    file, name = (bound[key].value if key in bound else None for key in ("file", "name"))
    if not isinstance(file, str) or isinstance(name, Value):
        raise CompileError.at(span, "load takes a file's name, and perhaps an array's, as strings")
    path = beside(bound["file"].span, file)
    with located(bound["file"].span, {key: term.span for key, term in bound.items()}):
        return Term(construct.loaded(load_array(path, calls.context.read(path), name)), span)


def _as_level(calls: Calls, arguments: Arguments, span: Span) -> Term:
    """as_level(x): `x`, marked as a level in decibels, for which a factor such as `-6dB` cannot stand."""
    term: Term | None = bind("as_level", ("x",), arguments).get("x")
    if term is None or isinstance(term.value, str):
        raise CompileError.at(span, "as_level takes a number or an array")
    calls.note_level(term.value, span)
    with located(term.span):
        return replace(
            term, span=span, decibels=decibels.of_choice([Decibels.LEVEL, term.decibels], term.value)
        )


BUILT_IN = {"load": _load, "as_level": _as_level, "format": _format, "range": _range}
