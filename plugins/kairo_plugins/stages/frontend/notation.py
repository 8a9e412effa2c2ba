"""Index notation. In a body, a value that depends on an index is a tensor with an axis for each index in
scope."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from kairo_plugins.stages.frontend import syntax
from kairo_plugins.stages.frontend.calls import Calls, Term, check_scalar
from kairo_plugins.stages.frontend.environment import Environment
from kairo_plugins.stages.frontend.subscripts import Subscripts
from kairo_tool.api import (
    CompileError,
    Contraction,
    Span,
    Value,
    as_tensor,
    construct,
    graph,
    is_timed,
    shape_of,
)

Evaluate = Callable[[syntax.Expression, Environment], Term]
Use = tuple[syntax.Index, int]
"""A subscript that is an index by itself, and its axis."""


@dataclass(eq=False)
class Index:
    positions: Value
    """Its values, on one axis."""
    axes: list[tuple[Value, int]]
    """Those that have given it its range."""


class Notation:
    def __init__(self, calls: Calls, evaluate: Evaluate) -> None:
        self.calls, self.evaluate = calls, evaluate
        self.layout: tuple[Index, ...] = ()
        self.guard: Term | None = None
        """Where the `if`s around the present expression lead to it."""
        self.is_ordinary = False
        """Whether subscripts have their ordinary meaning, as in a fn that the body calls."""
        self.arrays: dict[syntax.Expression, Term] = {}
        """Those that were evaluated to find the ranges."""
        self._indices: dict[Value, Index] = {}
        """Each by its positions, in any layout."""

    def tensor(self, ranges: Sequence[syntax.Range], body: syntax.Expression, names: Environment) -> Term:
        """Of `let y[i, j] = body`."""
        with (
            self._setting(layout=(), guard=None),
            self._binding(ranges, body, names, may_be_time=True) as (inner, _),
        ):
            term = self._body(body, inner)
            return replace(term, value=self._covering(term, self.layout), layout=())

    def reduction(self, reduction: syntax.Reduction, names: Environment) -> Term:
        reducer, span, outer = reduction.reducer, reduction.span, self.layout
        if reducer.startswith("arg") and len(reduction.ranges) > 1:
            raise CompileError.at(span, f"{reducer} takes one index", "reshape makes one axis of several")
        with self._binding(reduction.ranges, reduction.body, names, may_be_time=False) as (inner, is_within):
            term, own = self._body(reduction.body, inner), self.layout[len(outer) :]
            if is_within:
                if reducer not in ("sum", "prod"):
                    hint = f"give it a fixed range, and write {reducer}[j](if j < i then ... else ...)"
                    raise CompileError.at(
                        span, "only the range of a sum or a prod may depend on an index", hint
                    )
                neutral = Term(construct.literal(int(reducer == "prod")), span)
                term = self.calls.syntax("kairo.select", "'if'", span, is_within, term, neutral)
            value = self._reduced(reducer, term, own, span)
        is_indexed = any(length != 1 for length in shape_of(value.type))
        value = value if is_indexed else self.calls.make("tensor.rearrange", span, x=value, axes="")
        return Term(
            value,
            span,
            None if reducer in ("prod", "argmax", "argmin") else term.unit,
            layout=outer * is_indexed,
        )

    def _reduced(self, reducer: str, term: Term, own: Sequence[Index], span: Span) -> Value:
        assert isinstance(term.value, Value)
        if reducer == "sum" and term.layout:
            contraction = Contraction(
                functools.partial(self.calls.make, span=span), [self._positions(index, span) for index in own]
            )
            if product := contraction.product(term.value):
                return product
        terms = self._covering(term, own)
        if reducer.startswith("arg"):
            return self.calls.make(reducer, span, x=terms, axis=-1)
        return self.calls.make("index.fold", span, x=terms, op=reducer, axis=list(range(-len(own), 0)))

    def read(self, array: Term, subscripts: Subscripts, span: Span) -> Term | None:
        """None if it is ordinary indexing, which gives an array that depends on no index."""
        value, terms = array.value, [s for s in subscripts if isinstance(s, Term)]
        if not self.layout or isinstance(value, str):
            return None
        parts = (part for s in subscripts for part in (s if isinstance(s, list) else [s]) if part)
        is_indexed = any(part.layout for part in parts)
        if value.type.element.components and len(subscripts) == 1 and (array.layout or not is_indexed):
            return None
        if array.layout:
            raise CompileError.at(
                span, "this is one number, so it takes no subscript", "write x[i, j], not x[i][j]"
            )
        if not len(terms) == len(subscripts) == value.type.rank or not (
            is_indexed or all(map(_is_scalar, terms))
        ):
            if not is_indexed:
                return None
            hint = "write one for each axis, and no slice, as in x[i, j]"
            raise CompileError.at(
                span, f"in index notation a {value.type} takes {value.type.rank} subscripts", hint
            )
        for term in terms:
            check_scalar(term)
        indices = [None if isinstance(term.value, str) else self._indices.get(term.value) for term in terms]
        spanned = [index for k, index in enumerate(indices) if index and (value, k) in index.axes]
        in_time = bool(spanned and spanned[0] is indices[0] and is_timed(spanned[0].positions.type))
        if len(set(spanned)) == len(indices):
            source = (
                value if in_time or not is_timed(value.type) else self.calls.make("as_tensor", span, x=value)
            )
            axes = " ".join(str(indices.index(index)) if index in indices else "_" for index in self.layout)
            result = self.calls.make("index.read", span, x=source, axes=axes)
        else:
            given = {
                "subscripts": tuple(term.value for term in terms),
                "ordinary": self.is_ordinary,
                "in_time": in_time,
            }
            result = self.calls.make(
                "index.at", span, x=value, guard=self.here(self.guard).value if self.guard else 1, **given
            )
        return replace(array, value=result, span=span, layout=self.layout * is_indexed)

    def here(self, term: Term) -> Term:
        """On the axes of the present scope."""
        if term.layout in ((), self.layout) or isinstance(term.value, str):
            return term
        if not set(term.layout) <= set(self.layout):
            hint = "a fn that gets an index may use reducers, but cannot make tensors of it"
            raise CompileError.at(term.span, "this depends on an index from outside this tensor", hint)
        axes = " ".join(
            str(term.layout.index(index)) if index in term.layout else "_" for index in self.layout
        )
        value = self.calls.make("index.relayout", term.span, x=term.value, axes=axes)
        if term.value in self._indices:
            self._indices[value] = self._indices[term.value]
        return replace(term, value=value, layout=self.layout)

    @contextmanager
    def only_where(self, condition: Term | None, holds: bool) -> Iterator[None]:
        """Reads within count only where the condition has that truth value."""
        if not self.layout or not condition or not _is_scalar(condition):
            yield
            return
        guard = condition if holds else self.calls.syntax("kairo.not", "not", condition.span, condition)
        with self._setting(guard=self._both(self.guard, guard)):
            yield

    def in_function(self, arguments: Iterable[Term]) -> AbstractContextManager[None]:
        """One that gets no index knows nothing of the notation around it."""
        if any(term.layout for term in arguments):
            return self._setting(is_ordinary=True, arrays={})
        return self._setting(layout=(), guard=None, arrays={})

    @contextmanager
    def _setting(self, **state: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in state}
        vars(self).update(state)
        try:
            yield
        finally:
            vars(self).update(before)

    @contextmanager
    def _binding(
        self, ranges: Sequence[syntax.Range], body: syntax.Expression, names: Environment, may_be_time: bool
    ) -> Iterator[tuple[Environment, Term | None]]:
        """Gives the names of the body, and where it is within the ranges that depend on other indices."""
        inner, limits = names.inner(), None
        uses = Uses(body, [range_.index.text for range_ in ranges])
        with self._setting(layout=self.layout, guard=self.guard, is_ordinary=False, arrays=dict(self.arrays)):
            for k, (name, limit) in enumerate((range_.index, range_.limit) for range_ in ranges):
                bound = self.evaluate(limit, names if may_be_time else inner) if limit else None
                is_first = may_be_time and not k and name.text not in uses.in_expressions
                index = (
                    self._below(bound) if bound else self._along(name, uses.bare[name.text], names, is_first)
                )
                self._indices[index.positions], self.layout = index, (*self.layout, index)
                term = inner.declare(name.text, "index", name.span).term = Term(
                    index.positions, name.span, layout=(index,)
                )
                if bound and bound.layout:
                    is_below = self.calls.syntax(
                        "kairo.lt", "<", name.span, self.here(term), self.here(bound)
                    )
                    limits, self.guard = self._both(limits, is_below), self._both(self.guard, is_below)
            yield inner, limits and self.here(limits)

    def _below(self, bound: Term) -> Index:
        check_scalar(bound)
        return Index(self.calls.make("index.below", bound.span, bound=bound.value), [])

    def _along(self, name: syntax.Name, uses: Sequence[Use], names: Environment, may_be_time: bool) -> Index:
        axes, fault = list[tuple[Value, int]](), None
        for read, axis in uses:
            try:
                array = self.arrays[read.value] = self.arrays.get(read.value) or self.evaluate(
                    read.value, names
                )
            except CompileError as error:  # it comes again, unless a constant `if` leaves the read out
                fault = fault or error
                continue
            if isinstance(array.value, Value) and not array.layout and axis < array.value.type.rank:
                axes.append((array.value, axis))
        if not (axes := list(dict.fromkeys(axes))):
            hint = f"give it one, as in {name.text} < 10, or let it subscript an axis by itself"
            raise fault or CompileError.at(name.span, f"the index '{name.text}' has no range", hint)
        rates = {None if axis else as_tensor(array.type).frame_rate for array, axis in axes}
        given = {
            "arrays": tuple(array for array, _ in axes),
            "axes": [axis for _, axis in axes],
            "index": name.text,
        }
        in_time = may_be_time and len(rates) == 1 and None not in rates
        return Index(self.calls.make("index.along", name.span, in_time=in_time, **given), axes)

    def _both(self, a: Term | None, b: Term) -> Term:
        return self.calls.syntax("kairo.and", "and", b.span, self.here(a), self.here(b)) if a else b

    def _body(self, body: syntax.Expression, names: Environment) -> Term:
        term = self.evaluate(body, names)
        if isinstance(term.value, str):
            raise CompileError.at(term.span, "expected a number, not a string")
        check_scalar(term)
        return term

    def _positions(self, index: Index, span: Span) -> Value:
        value = self.here(Term(index.positions, span, layout=(index,))).value
        assert isinstance(value, Value)
        return value

    def _covering(self, term: Term, indices: Sequence[Index]) -> Value:
        positions = tuple(self._positions(index, term.span) for index in indices)
        return self.calls.make("index.cover", term.span, x=term.value, indices=positions)


def _is_scalar(term: Term) -> bool:
    return isinstance(term.value, Value) and bool(term.layout or not term.value.type.rank)


class Uses:
    """How a body uses the indices of these names as subscripts."""

    def __init__(self, body: syntax.Expression, indices: Sequence[str]) -> None:
        self.bare: dict[str, list[Use]] = {name: [] for name in indices}
        self.in_expressions: set[str] = set()
        """Those that are part of a longer subscript."""
        pending = [(body, frozenset[str]())]
        while pending:
            expression, hidden = pending.pop()
            if isinstance(expression, syntax.Reduction):
                hidden |= {range_.index.text for range_ in expression.ranges}
            if isinstance(expression, syntax.Index):
                self._note(expression, hidden)
            pending += ((child, hidden) for child in reversed(syntax.children(expression)))

    def _note(self, read: syntax.Index, hidden: frozenset[str]) -> None:
        is_array = hidden.union(self.bare).isdisjoint(syntax.mentioned(read.value))
        for axis, subscript in enumerate(read.subscripts):
            if isinstance(subscript, syntax.Name):
                if is_array and subscript.text in self.bare and subscript.text not in hidden:
                    self.bare[subscript.text].append((read, axis))
            elif isinstance(subscript, syntax.Expression):
                outside_reads = graph.walk(
                    [subscript], lambda e: () if isinstance(e, syntax.Index) else syntax.children(e)
                )
                self.in_expressions |= {e.text for e in outside_reads if isinstance(e, syntax.Name)} - hidden
