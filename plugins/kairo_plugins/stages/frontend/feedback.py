"""Cycles of streams, as `let rec` and Graph IR both make them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kairo_plugins.stages.frontend.calls import Calls, Findings, Term, located
from kairo_tool.api import (
    F32,
    F64,
    CompileError,
    Element,
    Rate,
    Span,
    Stream,
    Type,
    Value,
    as_tensor,
    is_timed,
    regions,
    scenes,
    shape_of,
)

LONGEST_SENSITIVE_DELAY = 16

Define = Callable[[list[Term]], Sequence[Term]]


def tie(calls: Calls, spans: Sequence[Span], define: Define, stated: Mapping[int, Type] = {}) -> list[Term]:
    """`define` gives the streams' definitions from terms that stand for them. It is called several times.
    Some of them, by position, have `stated` elements and shapes."""
    rate = calls.rates[calls.block_rate] if calls.block_rate else calls.scene_rate
    cycle = _Cycle(calls, spans, define, stated, rate)
    results = cycle.close_at_its_own_rate()
    elements = [value.type.element for value in results]
    for k, type_ in stated.items():
        if not _fits(results[k].type, type_):
            raise CompileError.at(
                spans[k], f"the type is stated as {type_}, but the cycle gives a {results[k].type}"
            )
    # A short cycle is a filter, whose rounding errors, and those of its coefficients, add up over many turns.
    is_plain = all(isinstance(value.type, Stream) and value.type.element.dtype.is_float for value in results)
    if is_plain and regions.shortest_delay(results[0].region) <= LONGEST_SENSITIVE_DELAY:
        results = cycle.close([replace(element, dtype=F64) for element in elements])
    tied = []
    for value, element, span, definition in zip(results, elements, spans, cycle.definitions, strict=True):
        term = replace(definition, value=value, span=span)
        tied.append(term if value.type.element == element else calls.syntax("kairo.f32", "f32", span, term))
    return tied


def _fits(found: Type, stated: Type) -> bool:
    """An f64 that enters the cycle makes it wider than stated."""
    sizes = zip(shape_of(found), shape_of(stated), strict=False)
    is_alike = found.element in (stated.element, replace(stated.element, dtype=F64))
    return is_alike and found.rank == stated.rank and all(m == n for m, n in sizes if isinstance(n, int))


@dataclass
class _Cycle:
    calls: Calls
    spans: Sequence[Span]
    define: Define
    stated: Mapping[int, Type]
    rate: Rate
    rank: int = 0
    """That of the streams of tensors that enter it, if any do."""
    domain: str = "time"
    definitions: Sequence[Term] = ()
    findings: Findings = field(default_factory=Findings)
    """Those of the latest reading."""

    def close_at_its_own_rate(self) -> list[scenes.Result]:
        """That is the rate of the fastest stream that enters it, which shows only once it has been read. So
        does whether it is of tensors."""
        guesses = [
            self.stated[k].element if k in self.stated else Element(F32) for k in range(len(self.spans))
        ]
        for _ in range(2):
            try:
                results = self.close(guesses)
                if not self._takes_up_findings():
                    return results
            except CompileError:
                if not self._takes_up_findings():
                    raise
        return self.close(guesses)

    def _takes_up_findings(self) -> bool:
        """Whether that changes a guess."""
        before, entering = (self.rate, self.rank, self.domain), self.findings.tensors
        self.rate = self.findings.fastest_entering or self.rate
        self.rank = self.rank or (entering.rank if entering and len(self.stated) < len(self.spans) else 0)
        self.domain = self.findings.domain if self.domain == "time" else self.domain
        return before != (self.rate, self.rank, self.domain)

    def close(self, elements: Sequence[Element]) -> list[scenes.Result]:
        guesses = []
        for k, element in enumerate(elements):
            stream = Stream(element, self.rate, self.domain)
            shape = shape_of(self.stated[k]) if k in self.stated else (None, *[1] * (self.rank - 1))
            guesses.append(replace(as_tensor(stream), shape=shape) if len(shape) > 1 else stream)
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
        for term, placeholder in zip(self.definitions, region.carried, strict=True):
            value = self.calls.at_rate(term, self.rate).value
            if isinstance(value, str) or not is_timed(value.type):
                hint = "name a single value with 'let'; a field changes in a flow"
                raise CompileError.at(term.span, "only streams can refer to each other", hint)
            if not region.encloses(value) or value.type.rank != placeholder.type.rank:
                self.findings.enter(term)
            if value.type.rank != placeholder.type.rank:
                hint = "state the types of the cycle, as in let rec h: stream<f32>[20] = ..."
                raise CompileError.at(
                    term.span, f"this gives a {value.type}, where a {placeholder.type} goes round", hint
                )
            values.append(value)
        return values
