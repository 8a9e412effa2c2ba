"""Cycles of streams, as `let rec` and Graph IR both make them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from kairo_plugins.frontend.calls import Calls, Term, located
from kairo_tool.api import F32, F64, CompileError, Element, Span, Stream, Value, regions, scenes

LONGEST_SENSITIVE_DELAY = 16


def tie(calls: Calls, spans: Sequence[Span], define: Callable[[list[Term]], Sequence[Term]]) -> list[Term]:
    """`define` gives each stream's definition from terms that stand for them all. It is called several times."""
    terms: list[Term] = []

    def body(region: scenes.Feedback) -> list[Value]:
        calls.region = region
        try:
            terms[:] = define([Term(value, span) for value, span in zip(region.carried, spans, strict=True)])
        finally:
            calls.region = region.parent
        values = [calls.at_rate(term, rate).value for term in terms]
        for term, value in zip(terms, values, strict=True):
            if isinstance(value, str) or not isinstance(value.type, Stream):
                raise CompileError.at(
                    term.span, "only streams can refer to each other", "a field changes in a flow"
                )
        return [value for value in values if isinstance(value, Value)]

    def attempt(elements: Sequence[Element]) -> list[Value]:
        with located(spans[0]):
            return regions.feedback(
                [Stream(element, rate) for element in elements], body, calls.region, spans[0]
            )

    def region_of(results: list[Value]) -> scenes.Region:
        assert isinstance(results[0], scenes.Result)
        return results[0].region

    # The cycle runs at the rate of the fastest stream that enters it, which shows only once it has been read.
    rate = calls.rates[calls.block_rate] if calls.block_rate else calls.scene_rate
    results = attempt([Element(F32)] * len(spans))
    if (entering := calls.fastest_entering.get(region_of(results), rate)) != rate:
        rate = entering
        results = attempt([Element(F32)] * len(spans))

    # A short cycle is a filter, whose rounding errors, and those of its coefficients, add up over many turns.
    elements = [value.type.element for value in results]
    if regions.shortest_delay(region_of(results)) <= LONGEST_SENSITIVE_DELAY:
        results = attempt([replace(element, dtype=F64) for element in elements])
    tied = [Term(value, span, term.unit) for value, span, term in zip(results, spans, terms, strict=True)]
    return [
        term if value.type.element == element else calls.syntax("kairo.f32", "f32", term.span, term)
        for term, value, element in zip(tied, results, elements, strict=True)
    ]
