"""Flows: the variables that they carry from step to step, and where they end."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from kairo_plugins.stages.frontend import syntax
from kairo_plugins.stages.frontend.calls import Calls, Term, bind, located, rate_of
from kairo_plugins.stages.frontend.decibels import Decibels
from kairo_plugins.stages.frontend.environment import AlreadyReported, Environment, Variable
from kairo_plugins.stages.frontend.expressions import Evaluator, value_of
from kairo_plugins.stages.frontend.recovery import Faults, Recovery
from kairo_tool.api import CompileError, Value, common_type, regions, same_unit, scenes


@dataclass
class _Open:
    """A flow whose body is being read."""

    region: scenes.Flow
    variables: Sequence[Variable]
    depth: int
    """Of the calls of functions around it."""


class Flows:
    def __init__(self, calls: Calls, evaluator: Evaluator, recovery: Recovery) -> None:
        self.calls, self.evaluator, self.recovery = calls, evaluator, recovery
        self._innermost: _Open | None = None

    def repeat(
        self,
        flow: syntax.Flow,
        names: Environment,
        read: Callable[[Environment], None],
        keep: Callable[[Value], None],
    ) -> None:
        """`read` goes through the body, several times, and `keep` gets what it has recorded."""
        steps = bind("flow", ("steps",), self.evaluator.arguments(flow.arguments, names)).get("steps")
        if steps is None or isinstance(steps.value, str):
            raise CompileError.at(
                flow.span, "a flow needs its number of steps", "write flow(steps=10) { ... }"
            )
        variables = [v for v in map(names.find, dict.fromkeys(_assigned(flow.body))) if v and v.assignable]

        def become(values: Iterable[Value]) -> None:
            for variable, value in zip(variables, values, strict=True):
                variable.term = variable.term and replace(variable.term, value=value)

        def marks() -> list[object]:
            return [v.term and (v.term.unit, v.term.layout) for v in variables]

        def levels() -> set[int]:
            return {k for k, v in enumerate(variables) if v.term and v.term.decibels is Decibels.LEVEL}

        def body(region: scenes.Flow) -> list[Value]:
            become(region.carried)
            readings.append([])
            inner, outer = names.inner(), self._innermost
            inner.declare("step", "let", flow.span).term = Term(region.step, flow.span)
            self.calls.region, self._innermost = region, _Open(region, variables, len(self.evaluator.active))
            try:
                with self.recovery.holding(readings[-1]):
                    read(inner.inner())
            finally:
                self.calls.region, self._innermost = region.parent, outer
            return _values(variables)

        readings: list[Faults] = []
        initial, place, known = _values(variables), self.calls.place(flow.span), levels()
        # A variable that gains a unit in one step, or becomes a level, is so in the next step too.
        while True:
            assumed = marks()
            with located(flow.span, {"steps": steps.span}):
                results = regions.flow(steps.value, initial, body, self.calls.region, place)
            if assumed == marks() and levels() <= known:
                break
            known |= levels()
        become(results[: len(variables)])
        for recorded in results[len(variables) :]:
            keep(recorded)
        self.recovery.raise_last(readings)

    def assign(self, name: syntax.Name, variable: Variable, term: Term) -> None:
        """Only in a flow that it was declared outside of must it keep its type."""
        previous = variable.term
        if previous is None:
            raise AlreadyReported
        if variable.region is self.calls.region:
            variable.term = term
            return
        if isinstance(previous.value, str):
            raise CompileError.at(name.span, f"'{name.text}' holds a string, which cannot change in a flow")
        term = self.calls.at_rate(term, max(rate_of(previous), rate_of(term)))
        with located(name.span):
            common_type([previous.value.type, value_of(term).type])  # refused here, where the line is known
            unit = same_unit([previous.unit, term.unit])
            variable.term = replace(term, unit=unit, layout=term.layout or previous.layout)

    def until(self, until: syntax.Until, names: Environment) -> None:
        flow = self._innermost
        if not flow or flow.depth != len(self.evaluator.active):
            where = "a flow of this fn" if self.evaluator.active else "a flow"
            raise CompileError.at(
                until.span, f"'until' belongs in {where}", "a 'for' runs at build time, to its end"
            )
        condition, term = self.evaluator.value(until.condition, names)
        with located(term.span):
            regions.end(flow.region, condition, _values(flow.variables))


def _values(variables: Iterable[Variable]) -> list[Value]:
    return [v.term.value for v in variables if v.term and isinstance(v.term.value, Value)]


def _assigned(statements: Iterable[syntax.Statement]) -> Iterator[str]:
    for statement in statements:
        if isinstance(statement, syntax.Binding) and not statement.keyword:
            yield statement.name
        elif isinstance(statement, syntax.Unpacking) and not statement.keyword:
            yield from (name.text for name in statement.names)
        elif isinstance(statement, syntax.Flow | syntax.For | syntax.Rate):
            yield from _assigned(statement.body)
