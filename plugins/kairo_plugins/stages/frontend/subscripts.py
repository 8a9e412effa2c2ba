"""`x[a:b, i, none]`, as a value and as the target of an assignment."""

import itertools
from collections.abc import Sequence

from kairo_plugins.stages.frontend.build_time import items_of
from kairo_plugins.stages.frontend.calls import Calls, Strings, Term, rate_of, real_constant
from kairo_tool.api import CompileError, Span, Value, construct

Subscripts = Sequence[Term | list[Term | None] | None]
"""Each is an index, the bounds of a slice, or `none`."""


def subscripted(calls: Calls, array: Term, subscripts: Subscripts, span: Span) -> Term:
    if isinstance(value := array.value, str):
        if not isinstance(value, Strings) or len(subscripts) > 1 or not isinstance(subscripts[0], Term):
            raise CompileError.at(span, "a string cannot be indexed, and a list of them takes one constant")
        items, index = items_of(array), real_constant(subscripts[0], "an index into strings")
        if index not in range(-len(items), len(items)):
            raise CompileError.at(span, f"the index {index:g} is out of range for a list of {len(items)}")
        return items[int(index)]
    if len(subscripts) == 1 and isinstance(subscripts[0], Term):
        if value.type.element.components:
            return calls.syntax("kairo.component", "[]", span, array, subscripts[0])
        in_cycle = CompileError.at(span, "a stream cannot be indexed in its own cycle", "use delay")
        if rate_of(array) and calls.may_hold_vectors(array, otherwise=in_cycle):
            return array
    own = [subscript for subscript in subscripts if subscript is not None]
    if len(own) == len(subscripts) or len(own) > value.type.rank or any(s != [None] * 3 for s in own):
        array = calls.syntax("kairo.subscript", "[]", span, array, *_formed(calls, array, own, span))
    return array if len(own) == len(subscripts) else _with_new_axes(calls, array, subscripts, span)


def assigned(calls: Calls, array: Term, subscripts: Subscripts, values: Term, span: Span) -> Term:
    """`array`, with `values` in that part."""
    if any(subscript is None for subscript in subscripts):
        raise CompileError.at(span, "'none' cannot stand on the left of an assignment")
    width = None if isinstance(array.value, str) else array.value.type.element.components
    if not width or len(subscripts) > 1 or not isinstance(subscripts[0], Term):
        return calls.syntax(
            "kairo.assign", "[]", span, array, values, *_formed(calls, array, subscripts, span)
        )
    subscripted(calls, array, subscripts, span)  # it checks the index
    parts = [subscripted(calls, array, [Term(construct.literal(k), span)], span) for k in range(width)]
    parts[int(real_constant(subscripts[0], "a component"))] = values
    return calls.syntax("kairo.vec", "[]", span, *parts)


def _formed(calls: Calls, array: Term, subscripts: Subscripts, span: Span) -> list[Term]:
    """The form, and then the subscripts that it has a place for."""
    forms, given = [], list[Term]()
    for axis, subscript in enumerate(subscripts):
        parts = subscript if isinstance(subscript, list) else [subscript]
        forms.append(":".join("_" if part else "" for part in parts))
        given += (calls.position(part, 0 if axis else rate_of(array)) for part in parts if part)
    return [Term(",".join(forms), span), *given]


def _with_new_axes(calls: Calls, result: Term, subscripts: Subscripts, span: Span) -> Term:
    """`result` is what the other subscripts give."""
    assert isinstance(result.value, Value)
    ranks = {
        k: s.value.type.rank
        for k, s in enumerate(subscripts)
        if isinstance(s, Term) and isinstance(s.value, Value)
    }
    if any(ranks.values()) and max(ranks) - min(ranks) >= len(ranks):
        raise CompileError.at(
            span, "beside 'none', indices that are arrays must stand together", "take two steps"
        )
    axes, numbers = list[str](), map(str, itertools.count())
    for k, subscript in enumerate(subscripts):
        count = (
            1
            if isinstance(subscript, list)
            else max(ranks.values(), default=0) * (k == min(ranks, default=-1))
        )
        axes += ["_"] if subscript is None else itertools.islice(numbers, count)
    axes += map(str, range(int(next(numbers)), result.value.type.rank))
    return calls.syntax("kairo.tensor.rearrange", "none", span, result, Term(" ".join(axes), span))
