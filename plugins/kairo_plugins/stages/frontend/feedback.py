"""Cycles of streams, as `let rec` and Graph IR both make them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from kairo_plugins.stages.frontend.calls import Calls, Findings, Term, located, rate_of
from kairo_tool.api import F32, F64, CompileError, Element, Span, Stream, Value, regions, scenes

LONGEST_SENSITIVE_DELAY = 16

Define = Callable[[list[Term]], Sequence[Term]]


def tie(calls: Calls, spans: Sequence[Span], define: Define) -> list[Term]:
    """`define` gives the streams' definitions from terms that stand for them. It is called several times."""
    rate = calls.rates[calls.block_rate] if calls.block_rate else calls.scene_rate
    cycle = _Cycle(calls, spans, define, rate)
    results = cycle.close_at_its_own_rate()

    # A short cycle is a filter, whose rounding errors, and those of its coefficients, add up over many turns.
    elements = [value.type.element for value in results]
    if regions.shortest_delay(results[0].region) <= LONGEST_SENSITIVE_DELAY:
        results = cycle.close([replace(element, dtype=F64) for element in elements])

    tied = []
    for value, element, span, definition in zip(results, elements, spans, cycle.definitions, strict=True):
        term = replace(definition, value=value, span=span)
        tied.append(term if value.type.element == element else calls.syntax("kairo.f32", "f32", span, term))
    return tied


@dataclass
class _Cycle:
    calls: Calls
    spans: Sequence[Span]
    define: Define
    rate: int
    definitions: Sequence[Term] = ()
    findings: Findings = field(default_factory=Findings)
    """Those of the latest reading."""

    def close_at_its_own_rate(self) -> list[scenes.Result]:
        """That is the rate of the fastest stream that enters it, which shows only once it has been read."""
        guesses = [Element(F32)] * len(self.spans)
        try:
            results = self.close(guesses)
            if self.findings.fastest_entering in (0, self.rate):
                return results
        except CompileError:
            if self.findings.fastest_entering in (0, self.rate):
                raise
        self.rate = self.findings.fastest_entering
        return self.close(guesses)

    def close(self, elements: Sequence[Element]) -> list[scenes.Result]:
        guesses = [Stream(element, self.rate) for element in elements]
        with located(self.spans[0]):
            results = regions.feedback(
                guesses, self._read, self.calls.region, self.calls.place(self.spans[0])
            )
        if self.findings.doubt:
            raise self.findings.doubt
        return results

    def _read(self, region: scenes.Feedback) -> list[Value]:
        self.findings = self.calls.findings[region] = Findings()
        placeholders = [Term(value, span) for value, span in zip(region.carried, self.spans, strict=True)]
        self.calls.region = region
        try:
            self.definitions = self.define(placeholders)
        finally:
            self.calls.region = region.parent

        values = []
        for term in self.definitions:
            value = self.calls.at_rate(term, self.rate).value
            if isinstance(value, str) or not isinstance(value.type, Stream):
                hint = "name a single value with 'let'; a field changes in a flow"
                raise CompileError.at(term.span, "only streams can refer to each other", hint)
            if not region.encloses(value):
                self.findings.enter(rate_of(term))
            values.append(value)
        return values
