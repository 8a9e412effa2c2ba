"""Applying an op, as sources and graphs both do: names, units and the meeting of rates."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from kairo_plugins.stages.frontend import decibels, habits
from kairo_plugins.stages.frontend.decibels import Decibels
from kairo_plugins.stages.frontend.outline import MOST_OPS
from kairo_tool.api import (
    Attribute,
    CompileError,
    Context,
    Diagnostic,
    KairoError,
    Mismatch,
    Op,
    Operand,
    Rate,
    Span,
    Stream,
    Tensor,
    Unit,
    Value,
    construct,
    graph,
    parse_quantity,
    scenes,
    stream_of,
    suggest,
    takes_only_streams,
)


class Strings(str):
    """A list of strings, or of such lists. Like a string, it is no value of the scene."""

    items: list[Any]

    def __new__(cls, items: list[Any]) -> "Strings":
        strings = super().__new__(cls, json.dumps(items))
        strings.items = items
        return strings


@dataclass(frozen=True)
class Term:
    """What an expression comes to."""

    value: Value | str
    span: Span
    unit: Unit | None = None
    decibels: Decibels | None = None
    layout: tuple[object, ...] = ()
    """In index notation, if it depends on an index: the one that each of its axes is for."""
    further: tuple["Term", ...] = ()
    """The other results of a call that has several."""

    @property
    def argument(self) -> Any:
        """As `construct` takes it."""
        return self.value.items if isinstance(self.value, Strings) else self.value


Arguments = Sequence[tuple[str | None, Span, Term]]
"""Each one's name if it has one, its place and its term."""


@dataclass
class Findings:
    """What reading a cycle has shown, while its rate and its types are still guesses."""

    fastest_entering: Rate = 0
    """The rate of the fastest stream that meets it."""
    tensors: Tensor | None = None
    """The type of a stream of tensors that meets it."""
    domain: str = "time"
    doubt: CompileError | None = None
    """An error, unless the guessed types turn out to be too narrow."""

    def enter(self, term: Term) -> None:
        self.fastest_entering = max(self.fastest_entering, rate_of(term))
        type_ = None if isinstance(term.value, str) else term.value.type
        if isinstance(type_, Stream) and type_.domain != "time":
            self.domain = type_.domain
        elif isinstance(type_, Tensor) and type_.frame_rate:
            self.tensors = self.tensors or type_


def number(text: str, span: Span) -> Term:
    with located(span):
        quantity = parse_quantity(text)
    return Term(
        construct.literal(quantity.value),
        span,
        quantity.unit,
        Decibels.FACTOR if quantity.in_decibels else None,
    )


def real_constant(term: Term, what: str, unit: Unit | None = None) -> int | float:
    """If `unit` is given, the term may have only that one."""
    constant = None if isinstance(term.value, str) else term.value.constant
    if constant is None or constant.ndim or constant.dtype.kind == "c":
        raise CompileError.at(term.span, f"{what} must be a constant number")
    if unit:
        check_unit(term, unit, what)
    result: int | float = constant.item()
    return result


def check_unit(term: Term, unit: Unit | None, what: str) -> None:
    if term.unit not in (None, unit):
        wanted = f"must be {unit.description}" if unit else "takes no unit"
        raise CompileError.at(term.span, f"{what} {wanted}, but this is {term.unit.description}")


@contextmanager
def located(span: Span, arguments: Mapping[str, Span] = {}) -> Iterator[None]:
    """Gives errors that have no place this one, or that of the argument which they name."""
    try:
        yield
    except CompileError:
        raise
    except Mismatch as error:
        raise CompileError.at(arguments.get(error.argument or "", span), str(error), error.hint) from None
    except KairoError as error:
        raise CompileError.at(span, str(error)) from None


def bind(callee: str, names: Sequence[str], arguments: Arguments, variadic: str = "") -> dict[str, Any]:
    """Each argument's term by name. That of the `variadic` one is a tuple, and those after it must be
    named."""
    bound: dict[str, Any] = {}
    named = False
    for position, (name, span, term) in enumerate(arguments):
        if name is None and named:
            raise CompileError.at(span, "an argument without a name cannot follow a named one")
        named = name is not None
        if name is None and variadic and position >= names.index(variadic):
            bound[variadic] = (*bound.get(variadic, ()), term)
            continue
        if name is None and position >= len(names):
            message = f"{callee} takes at most {len(names)} argument{'s' * (len(names) != 1)}"
            hint = f"it is {callee}({', '.join(names)})" + ", and a shape is a list: [3, 4]" * (
                names[-1:] == ["shape"]
            )
            raise CompileError.at(span, message, hint)
        name = name or names[position]
        if name not in names:
            hint = habits.for_argument(callee, name, names) or suggest(name, names)
            raise CompileError.at(span, f"{callee} has no argument '{name}'", hint)
        if name in bound:
            raise CompileError.at(span, f"'{name}' of {callee} is given twice")
        bound[name] = (term,) if name == variadic else term
    return bound


class Calls:
    """Applies ops for one source file, and reports what is wrong with it, each thing once."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.by_name = {op.name: op for op in context.ops if op.name}
        self.built_in = {op.name: op for op in reversed(context.ops) if op.name}
        """For the standard library, from which a plugin's op hides none."""
        self.by_qualified_name = {op.qualified_name: op for op in context.ops}
        self.rates = dict(context.settings.rates)
        self.scene_rate = self.rates["audio"]
        self.block_rate: str | None = None
        self.region: scenes.Region | None = None
        self.findings: dict[scenes.Region, Findings] = {}
        self.uses: Counter[Op] = Counter()
        self.levels: dict[Value, Span] = {}
        """The values that have been used as levels in decibels, and where."""
        self.library_call: Span | None = None
        """The user's call of the library's function that is being inlined."""
        self.rounds: tuple[str, ...] = ()
        """Those of the `for` loops that are being unrolled."""
        self.spent = 0
        self.errors = 0
        self.reported: dict[Diagnostic, Diagnostic] = {}
        """Each by its form without notes."""

    def report(self, diagnostic: Diagnostic) -> None:
        self.errors += diagnostic.severity == "error"
        # An error in a fn is shown with its first call only.
        if (bare := replace(diagnostic, notes=())) not in self.reported:
            self.reported[bare] = self.in_round(diagnostic)
            self.context.report(self.reported[bare])

    def in_round(self, diagnostic: Diagnostic) -> Diagnostic:
        span = diagnostic.place
        return (
            replace(diagnostic, place=replace(span, rounds=", ".join(self.rounds)))
            if isinstance(span, Span) and not span.rounds
            else diagnostic
        )

    def report_warnings(self, scene: scenes.Scene) -> None:
        """Those of the ops that an output depends on."""
        for value in graph.walk(scene.outputs.values(), lambda value: value.operands):
            for warning in value.site.warnings if isinstance(value, scenes.Call) else ():
                place = replace(value.place, rounds="") if isinstance(value.place, Span) else value.place
                self.report(Diagnostic(warning, place, severity="warning"))

    def place(self, span: Span) -> Span:
        """Where later stages, and errors of a call, say that an op stands: in the user's own lines."""
        span = self.library_call or span
        return replace(span, rounds=", ".join(self.rounds)) if self.rounds else span

    def spend(self, span: Span) -> None:
        self.spent += 1
        if self.spent > MOST_OPS:
            raise CompileError.at(
                span, f"inlining makes this scene larger than the limit of {MOST_OPS:,} ops"
            )

    def syntax(self, qualified_name: str, spelled: str, span: Span, *operands: Term) -> Term:
        """The op behind an operator or another piece of syntax."""
        if qualified_name not in self.by_qualified_name:
            raise CompileError.at(span, f"{spelled} is not available", f"no plugin provides {qualified_name}")
        return self.apply(self.by_qualified_name[qualified_name], [(None, t.span, t) for t in operands], span)

    def make(self, name: str, span: Span, **given: Any) -> Value:
        """An op that a piece of syntax needs on the way, of values that need no conversion."""
        self.spend(span)
        with located(span):
            return construct.call(
                self.by_qualified_name[f"kairo.{name}"], given, self.scene_rate, self.place(span)
            )

    def may_hold_vectors(self, term: Term, otherwise: CompileError) -> bool:
        """A stream of a cycle is taken for plain numbers at first, and may yet turn out to hold vectors."""
        scope = None if isinstance(term.value, str) else term.value.scope
        if scope is None or scope not in self.findings:
            return False
        self.findings[scope].doubt = otherwise
        return True

    def position(self, term: Term, rate: Rate) -> Term:
        """An index. In a stream it may be a time."""
        return self._in_unit(term, Unit.SAMPLES, "an index", rate) if rate else term

    def apply(self, op: Op, arguments: Arguments, span: Span) -> Term:
        self.spend(span)
        parameters = {p.name: p for p in op.signature if not p.internal}
        bound = bind(op.label, list(parameters), arguments, variadic_of(op))
        groups: dict[str, tuple[Term, ...]] = {}
        operands: list[Term] = []
        meeting: list[Term] = []
        for name, parameter in parameters.items():
            if name in bound:
                groups[name] = bound[name] if isinstance(bound[name], tuple) else (bound[name],)
                if isinstance(parameter, Operand):
                    operands += groups[name]
                    meeting += (term for term in groups[name] if _meets(op, parameter, term))
        layout = _common_layout(op, parameters, groups, span)
        self._note_entering(operands)
        self.uses[op] += 1

        rate_name = self._rate_name(op)
        own_rate = self.rates[rate_name] if rate_name else self.scene_rate
        fastest = max(map(rate_of, meeting), default=0)
        rate = fastest if fastest and not op.generates else own_rate
        given: dict[str, Any] = {}
        for name, terms in groups.items():
            values = tuple(self._argument(op, parameters[name], term, rate) for term in terms)
            given[name] = values if isinstance(bound[name], tuple) else values[0]
        with located(span, {name: terms[0].span for name, terms in groups.items()}):
            value = construct.call(
                op, given, own_rate, self.place(span), rate_name, self.uses[op], region=self.region
            )
            if layout and value.type.rank != len(layout):
                raise Mismatch(f"in index notation {op.label} must give one number, not a row of them")
            unit = op.unit([term.unit for term in operands])
            return Term(value, span, unit, self._decibels(op, operands, value, span), layout)

    def _argument(self, op: Op, parameter: Operand | Attribute, term: Term, rate: Rate) -> Any:
        term = self._in_unit(term, parameter.unit, f"'{parameter.name}' of {op.label}", rate)
        if not isinstance(parameter, Operand) or not _meets(op, parameter, term):
            return term.argument
        return (term if parameter.own_rate and rate_of(term) > rate else self.at_rate(term, rate)).argument

    def _decibels(self, op: Op, operands: Sequence[Term], result: Value, span: Span) -> Decibels | None:
        marks = [term.decibels for term in operands]
        values = [term.value for term in operands if isinstance(term.value, Value)]
        for position, value in enumerate(values):
            if isinstance(value, scenes.Param) and decibels.meets_a_level(op, marks, position):
                self.note_level(value, span)
        return decibels.of_result(op, marks, values, result)

    def note_level(self, value: Value, span: Span) -> None:
        self.levels.setdefault(value, self.place(span))
        if isinstance(value, scenes.Param):
            value.is_level = True

    def _rate_name(self, op: Op) -> str | None:
        """The rate that a generator runs at here, if it is not the scene's."""
        if not op.generates:
            return None
        return self.block_rate or (None if op.generates == "audio" else op.generates)

    def _note_entering(self, operands: Sequence[Term]) -> None:
        terms = {term.value: term for term in operands if isinstance(term.value, Value)}
        for cycle in (value.scope for value in terms if isinstance(value.scope, scenes.Feedback)):
            for value, term in terms.items():
                if not cycle.encloses(value):
                    self.findings[cycle].enter(term)

    def _in_unit(self, term: Term, unit: Unit | None, what: str, rate: Rate) -> Term:
        if unit is Unit.SAMPLES and term.unit is Unit.SECONDS:
            per_second = Term(construct.literal(float(rate)), term.span)
            wide = self.syntax("kairo.widen", "widen", term.span, term)
            samples = self.syntax("kairo.mul", "*", term.span, wide, per_second)
            # A time that sweeps would click at each whole sample.
            if not rate_of(term):
                samples = self.syntax("kairo.round_time", "round", term.span, samples)
            return replace(samples, unit=unit)
        if unit:
            check_unit(term, unit, what)
        return term

    def at_rate(self, term: Term, rate: Rate) -> Term:
        """A slower stream is interpolated. A faster one, as a generator may take, is read at its ticks."""
        if rate_of(term) in (0, rate):
            return term
        mode = "linear" if rate_of(term) < rate else "hold"
        count, every = rate.as_integer_ratio()
        given = {
            "x": term.value,
            "to": count,
            "mode": mode,
            "fit": True,
            "every": every if every > 1 else None,
        }
        with located(term.span):
            resample = self.by_qualified_name["kairo.schedule.resample"]
            return replace(
                term, value=construct.call(resample, given, self.scene_rate, self.place(term.span))
            )


def _meets(op: Op, parameter: Operand, term: Term) -> bool:
    """Whether it is a stream that takes the rate of the others. An op on tensors takes frames as they are."""
    if isinstance(term.value, str) or not parameter.meets:
        return False
    return isinstance(term.value.type, Stream) or op.pointwise or takes_only_streams(parameter)


def _common_layout(
    op: Op, parameters: Mapping[str, Operand | Attribute], groups: Mapping[str, Sequence[Term]], span: Span
) -> tuple[object, ...]:
    """Index notation computes with one number at a time."""
    if not (layout := next((term.layout for terms in groups.values() for term in terms if term.layout), ())):
        return ()
    for name, terms in groups.items():
        parameter = parameters[name]
        meets = isinstance(parameter, Operand) and parameter.meets
        if not (op.pointwise or op.looks_up):
            hint = "apply it to whole arrays, outside the indices; reducers are written as sum[k](...)"
            raise CompileError.at(
                span, f"{op.label} is not element-wise, so it cannot depend on an index", hint
            )
        for term in terms if meets else ():
            check_scalar(term)
    return layout


def check_scalar(term: Term) -> None:
    """In index notation."""
    if isinstance(term.value, Value) and term.value.type.rank and not term.layout:
        hint = "give it a subscript for each axis, as in x[i]"
        raise CompileError.at(
            term.span, f"index notation computes with scalars, but this is a {term.value.type}", hint
        )


def variadic_of(op: Op) -> str:
    return next(
        (p.name for p in op.signature if isinstance(p, Operand) and p.variadic and not p.internal), ""
    )


def rate_of(term: Term) -> Rate:
    """0 for all but a stream, or a stream of tensors."""
    stream = None if isinstance(term.value, str) else stream_of(term.value.type)
    return stream.sample_rate if stream else 0
