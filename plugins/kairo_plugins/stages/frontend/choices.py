"""`if` with a constant condition. Only one side is built, but the other still has its say in the type."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kairo_plugins.stages.frontend.calls import Calls, Term
from kairo_plugins.stages.frontend.environment import AlreadyReported
from kairo_tool.api import CompileError, Field, Span, Strength, Type, construct, shape_of, stream_of


def chosen(calls: Calls, condition: Term, holds: bool, side: Callable[[bool], Term], span: Span) -> Term:
    """`side` evaluates that of a truth value."""

    def selected(own: Term, other: Term) -> Term:
        return calls.syntax(
            "kairo.select", "'if'", span, condition, *((own, other) if holds else (other, own))
        )

    # The sides are read in their order, which the seeds of `noise` follow.
    other = None if holds else _attempted(calls, lambda: side(True))
    own = side(holds)
    other = _attempted(calls, lambda: side(False)) if holds else other
    combined = (
        other and not (own.further or other.further) and _attempted(calls, lambda: selected(own, other))
    )
    if not combined or isinstance(own.value, str) or isinstance(combined.value, str):
        return own
    type_, wanted = own.value.type, combined.value.type
    if combined.value.constant is not None or not _spans(type_, wanted):
        return combined
    if (type_.element, type_.strength is Strength.ARRAY) != (
        wanted.element,
        wanted.strength is Strength.ARRAY,
    ):
        own = selected(own, _zero(calls, wanted, span))
    return replace(combined, value=own.value)


def _attempted(calls: Calls, evaluate: Callable[[], Term]) -> Term | None:
    spent = calls.spent
    try:
        return evaluate()
    except (CompileError, AlreadyReported):
        return None
    finally:
        calls.spent = spent


def _spans(own: Type, combined: Type) -> bool:
    """Whether the other side adds nothing to its axes and attributes, so that its sizes need not agree."""
    if own.rank != combined.rank or own.kind != combined.kind:
        return False
    if isinstance(own, Field) and isinstance(combined, Field):
        return own.grid == combined.grid
    ours, theirs = (
        replace(s, element=own.element, strength=own.strength, spectrum=None) if (s := stream_of(t)) else None
        for t in (own, combined)
    )
    return ours == theirs and all(
        m != 1 or n == 1 for m, n in zip(shape_of(own), shape_of(combined), strict=True)
    )


def _zero(calls: Calls, type_: Type, span: Span) -> Term:
    """A scalar that brings what it meets to that element."""
    element = type_.element
    zero = construct.literal(np.zeros(element.components or (), element.numpy), components=element.components)
    if type_.strength < Strength.LOADED:
        return Term(zero, span)
    return Term(
        calls.make(str(element.dtype) if element.dtype.is_float else "standard.wrap", span, x=zero), span
    )
