"""Turns a file's scenes into graphs of values, statement by statement."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from kairo_plugins.stages.frontend import decibels, syntax
from kairo_plugins.stages.frontend.calls import Calls, Term, bind, located, rate_of
from kairo_plugins.stages.frontend.decibels import Decibels
from kairo_plugins.stages.frontend.declarations import (
    declare_input,
    declare_param,
    event,
    fixed_size,
    named_attributes,
)
from kairo_plugins.stages.frontend.environment import AlreadyReported, Environment, Variable
from kairo_plugins.stages.frontend.expressions import Evaluator, check_constant, check_size
from kairo_plugins.stages.frontend.feedback import tie
from kairo_plugins.stages.frontend.modules import Module
from kairo_plugins.stages.frontend.outline import MOST_OPS
from kairo_plugins.stages.frontend.recovery import Faults, Recovery
from kairo_tool.api import (
    CompileError,
    Diagnostic,
    Span,
    Stream,
    Value,
    common_type,
    construct,
    did_you_mean,
    regions,
    same_unit,
    scenes,
    suggest,
)


def elaborate_module(module: Module, calls: Calls) -> list[scenes.Scene]:
    """The module's scenes, if there was no error to report."""
    elaborator = _Elaborator(calls)
    for definition in module.own.values():
        if isinstance(definition.statement, syntax.Binding):
            with elaborator.recovery.recovering():
                elaborator.evaluator.constant(definition)
    found = []
    for scene in module.scenes:
        with elaborator.recovery.recovering():
            found.append(elaborator.scene(scene, Environment(module)))
    return [] if calls.errors else found


@dataclass
class _Parts:
    """What a scene's statements have added to it."""

    arguments: dict[syntax.Statement, scenes.Input | scenes.Param] = field(default_factory=dict)
    outputs: dict[str, Value] = field(default_factory=dict)
    fences: list[scenes.Fence] = field(default_factory=list)
    factors: dict[Value, Span] = field(default_factory=dict)
    """The params that an event sets to a number in dB, and where."""
    recording: list[str] = field(default_factory=list)
    """The outputs that the present flow will give."""


class _Elaborator:
    def __init__(self, calls: Calls) -> None:
        self.calls = calls
        self.evaluator = Evaluator(calls, self._function_body)
        self.parts = _Parts()
        self.recovery = Recovery(calls, self.evaluator)

    def scene(self, scene: syntax.Scene, names: Environment) -> scenes.Scene:
        self.parts, self.calls.spent = _Parts(), 0
        self.calls.uses.clear()
        check_size(names.module, scene, scene.name)
        declarations = [statement for statement in scene.body if isinstance(statement, syntax.Declaration)]
        # Params come first, as a field's spacing may name one; then inputs, which set the scene's rate.
        for declaration in sorted(declarations, key=lambda d: d.default is None):
            with self.recovery.recovering():
                self._declare(declaration, names)
        arguments = [self.parts.arguments[d] for d in declarations if d in self.parts.arguments]
        rates = (argument.type.sample_rate for argument in arguments if isinstance(argument.type, Stream))
        self.calls.scene_rate = next(rates, self.calls.rates["audio"])

        names.hints = dict(_hints(scene.body))
        self._block((statement for statement in scene.body if statement not in declarations), names, top=True)
        for param, span in self.parts.factors.items():
            if param in self.calls.levels:
                fault, notes = (
                    decibels.factor_for_level(),
                    (("it is used as a level here", self.calls.levels[param]),),
                )
                self.calls.report(Diagnostic(str(fault), span, fault.hint, notes=notes))
        if self.calls.errors:
            raise AlreadyReported
        with located(scene.span):
            parts = self.parts
            return construct.scene(
                scene.name, self.calls.scene_rate, arguments, parts.outputs, parts.fences, scene.span
            )

    def _declare(self, declaration: syntax.Declaration, names: Environment) -> None:
        def evaluate(expression: syntax.Expression) -> Term:
            return self.evaluator.evaluate(expression, names)

        def size(expression: syntax.Expression) -> int | str:
            if isinstance(expression, syntax.Name):
                is_constant = names.module.find(expression.text, expression.span)
                if not is_constant:
                    return expression.text
            return fixed_size(evaluate(expression))

        name, span, type_ = declaration.name, declaration.span, declaration.type
        value: scenes.Input | scenes.Param
        named: Value
        with self._defining(name, "param" if declaration.default else "in", declaration, names) as variable:
            self.evaluator.check_comments(declaration, names)
            if declaration.default:
                default = evaluate(declaration.default)
                named = value = declare_param(name, type_, default, span)
                variable.term = replace(default, value=named, span=span)
            else:
                attributes = named_attributes(type_, evaluate)
                value, named = declare_input(name, type_, attributes, size, self.calls, span)
                variable.term = Term(named, span)
            self.parts.arguments[declaration] = value

    @contextmanager
    def _defining(
        self, name: str, keyword: str, statement: syntax.Statement, names: Environment
    ) -> Iterator[Variable]:
        """The name appears after its definition, which may use an outer one, and even if that fails."""
        variable = Variable(keyword, statement.span, None)
        try:
            yield variable
        finally:
            names.declare(name, keyword, statement.span).term = variable.term

    def _function_body(self, function: syntax.Function, names: Environment) -> Term:
        *statements, last = function.body or [function]
        names.hints = dict(_hints(statements))
        if isinstance(last, syntax.Invalid):
            raise AlreadyReported
        if not isinstance(last, syntax.Return):
            raise CompileError.at(function.span, f"{function.name} must end with 'return'")
        with self.recovery.holding(None):
            self._block(statements, names)
        self.evaluator.check_comments(last, names)
        return self.evaluator.evaluate(last.value, names)

    def _block(self, statements: Iterable[syntax.Statement], names: Environment, top: bool = False) -> None:
        for statement in statements:
            if self.calls.spent <= MOST_OPS:
                with self.recovery.recovering():
                    self._statement(statement, names, top)
                for name in syntax.defined_names(statement):
                    names.variables.setdefault(name, Variable("var", statement.span, None))

    def _statement(self, statement: syntax.Statement, names: Environment, top: bool) -> None:
        if not isinstance(statement, syntax.LetRec):
            self.evaluator.check_comments(statement, names)
        match statement:
            case syntax.Invalid():
                pass
            case syntax.Binding(keyword="let" | "var" | "const"):
                with self._defining(statement.name, statement.keyword, statement, names) as variable:
                    term = self.evaluator.evaluate(statement.value, names)
                    if statement.keyword == "const":
                        check_constant(term, statement)
                    variable.term = term
            case syntax.Binding(keyword=""):
                self._assign(statement, names)
            case syntax.Binding(keyword="out") if top:
                self._out(statement, names)
            case syntax.Binding(keyword="out", value=syntax.Call(name="record") as record):
                self._record(statement, record, names)
            case syntax.LetRec():
                self._let_rec(statement, names)
            case syntax.Flow():
                self._flow(statement, names)
            case syntax.Rate():
                self._rate(statement, names, top)
            case syntax.At() if top:
                self._at(statement, names)
            case syntax.Return():
                raise CompileError.at(statement.span, "'return' must be the last statement of a fn")
            case syntax.Import() | syntax.Function() | syntax.Scene():
                raise CompileError.at(statement.span, "this statement belongs at the top level of the file")
            case _:
                raise CompileError.at(statement.span, "this statement belongs directly in a scene")

    def _out(self, output: syntax.Binding, names: Environment) -> None:
        self._check_output(output)
        self.parts.outputs[output.name], _ = self.evaluator.value(output.value, names)

    def _check_output(self, output: syntax.Binding) -> None:
        if output.name in (*self.parts.outputs, *self.parts.recording):
            raise CompileError.at(output.span, f"the scene has two outputs named '{output.name}'")
        with located(output.span):
            construct.check_name(output.name)

    def _record(self, output: syntax.Binding, call: syntax.Call, names: Environment) -> None:
        flow = self.calls.region
        if not isinstance(flow, scenes.Flow) or flow.parent or self.evaluator.active:
            raise CompileError.at(call.span, "'record' belongs in an outermost flow of a scene")
        self._check_output(output)
        bound = bind("record", ("x", "every"), self.evaluator.arguments(call.arguments, names))
        x, every = (bound[key].value if key in bound else None for key in ("x", "every"))
        if not isinstance(x, Value) or isinstance(every, str):
            raise CompileError.at(call.span, "record takes a value, and perhaps a number of steps as 'every'")
        with located(call.span, {key: term.span for key, term in bound.items()}):
            regions.record(flow, x, every or construct.literal(1))
        self.parts.recording.append(output.name)

    def _let_rec(self, statement: syntax.LetRec, names: Environment) -> None:
        variables = [names.declare(binding.name, "let", binding.span) for binding in statement.bindings]
        self.evaluator.check_comments(statement, names)

        def become(terms: Sequence[Term | None]) -> None:
            for variable, term in zip(variables, terms, strict=True):
                variable.term = term

        def define(placeholders: list[Term]) -> list[Term]:
            become(placeholders)
            try:
                return [self.evaluator.evaluate(binding.value, names) for binding in statement.bindings]
            finally:
                become([None] * len(variables))

        become(tie(self.calls, [binding.span for binding in statement.bindings], define))

    def _assign(self, assignment: syntax.Binding, names: Environment) -> None:
        name, span = assignment.name, assignment.span
        variable = names.find(name)
        if variable is None:
            names.declare(name, "var", span)
            hint = did_you_mean(name, set(names.names()) - {name}) or "declare it with 'let' or 'var'"
            raise CompileError.at(span, f"unknown name '{name}'", hint)
        if variable.keyword != "var":
            hint = "it changes in an 'at' block" if variable.keyword == "param" else "declare it with 'var'"
            raise CompileError.at(span, f"'{name}' cannot be assigned", hint)
        if not isinstance(self.calls.region, scenes.Flow):
            raise CompileError.at(
                span, f"'{name}' can be assigned only in a flow", "give the new value a name with 'let'"
            )
        previous = variable.term
        _, term = self.evaluator.value(assignment.value, names)
        if previous is None:
            raise AlreadyReported
        if isinstance(previous.value, str):
            raise CompileError.at(span, f"'{name}' holds a string, which cannot change")
        term = self.calls.at_rate(term, max(rate_of(previous), rate_of(term)))
        assert isinstance(term.value, Value)
        with located(span):
            common_type([previous.value.type, term.value.type])  # refused here, where the line is known
            variable.term = replace(term, unit=same_unit([previous.unit, term.unit]))

    def _flow(self, flow: syntax.Flow, names: Environment) -> None:
        steps = bind("flow", ("steps",), self.evaluator.arguments(flow.arguments, names)).get("steps")
        if steps is None or isinstance(steps.value, str):
            raise CompileError.at(
                flow.span, "a flow needs its number of steps", "write flow(steps=10) { ... }"
            )
        variables = [v for v in map(names.find, dict.fromkeys(_assigned(flow.body))) if v and v.assignable]

        def current() -> list[Value]:
            return [v.term.value for v in variables if v.term and isinstance(v.term.value, Value)]

        def become(values: Iterable[Value]) -> None:
            for variable, value in zip(variables, values, strict=True):
                variable.term = variable.term and replace(variable.term, value=value)

        def units() -> list[object]:
            return [v.term and v.term.unit for v in variables]

        def levels() -> set[int]:
            return {k for k, v in enumerate(variables) if v.term and v.term.decibels is Decibels.LEVEL}

        def body(region: scenes.Flow) -> list[Value]:
            become(region.carried)
            readings.append([])
            if not region.parent:
                self.parts.recording.clear()
            inner = names.inner()
            inner.declare("step", "let", flow.span).term = Term(region.step, flow.span)
            self.calls.region = region
            try:
                with self.recovery.holding(readings[-1]):
                    self._block(flow.body, inner.inner())
            finally:
                self.calls.region = region.parent
            return current()

        readings: list[Faults] = []
        initial, place, known = current(), self.calls.place(flow.span), levels()
        # A variable that gains a unit in one step, or becomes a level, is so in the next step too.
        while True:
            assumed = units()
            with located(flow.span, {"steps": steps.span}):
                results = regions.flow(steps.value, initial, body, self.calls.region, place)
            if assumed == units() and levels() <= known:
                break
            known |= levels()
        become(results[: len(variables)])
        for recorded in results[len(variables) :]:
            self.parts.outputs[self.parts.recording.pop(0)] = recorded
        self.recovery.raise_last(readings)

    def _rate(self, block: syntax.Rate, names: Environment, top: bool) -> None:
        outer = self.calls.block_rate
        with self.recovery.recovering():
            if block.name not in self.calls.rates:
                raise CompileError.at(
                    block.span, f"unknown rate '{block.name}'", suggest(block.name, self.calls.rates)
                )
            self.calls.block_rate = block.name
        try:
            self._block(block.body, names, top)
        finally:
            self.calls.block_rate = outer

    def _at(self, block: syntax.At, names: Environment) -> None:
        time = self.evaluator.evaluate(block.time, names)
        for change in block.body:
            if not isinstance(change, syntax.Invalid):
                with self.recovery.recovering():
                    self._change(time, change, names)

    def _change(self, time: Term, change: syntax.Statement, names: Environment) -> None:
        if not isinstance(change, syntax.Binding) or change.keyword:
            raise CompileError.at(change.span, "an 'at' block holds only assignments to params")
        target, _ = self.evaluator.value(syntax.Name(change.span, change.name), names)
        if not isinstance(target, scenes.Param) or target.name != change.name:
            raise CompileError.at(change.span, f"'{change.name}' is not a param")
        self.evaluator.check_comments(change, names)
        term = self.evaluator.evaluate(change.value, names)
        if term.decibels in (Decibels.FACTOR, Decibels.SCALED):
            self.parts.factors.setdefault(target, term.span)
        self.parts.fences.append(event(time, target, term, self.calls.scene_rate))


def _hints(statements: Sequence[syntax.Statement]) -> Iterator[tuple[str, str]]:
    """For each name that they mention, why it may be unknown. A later hint replaces an earlier one."""
    for statement in statements:
        if isinstance(statement, syntax.Binding) and statement.keyword == "out":
            yield statement.name, "'out' names no value; name it with 'let' first"
        elif isinstance(statement, syntax.Flow):
            for name, _ in _hints(statement.body):
                yield name, "it is known only inside its flow; a 'var' carries a value out"
    for statement in statements:
        for name in syntax.defined_names(statement):
            line = statement.span.line
            yield name, f"it is known only after line {line}; a stream that refers to itself needs 'let rec'"


def _assigned(statements: Iterable[syntax.Statement]) -> Iterator[str]:
    for statement in statements:
        if isinstance(statement, syntax.Binding) and not statement.keyword:
            yield statement.name
        elif isinstance(statement, syntax.Flow | syntax.Rate):
            yield from _assigned(statement.body)
