"""Turns a file's scenes into graphs of values, statement by statement."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from kairo_plugins.stages.frontend import decibels, outline, syntax
from kairo_plugins.stages.frontend.build_time import items_of, listed, spelled
from kairo_plugins.stages.frontend.calls import Calls, Term, bind, located
from kairo_plugins.stages.frontend.decibels import Decibels
from kairo_plugins.stages.frontend.declarations import (
    declare_input,
    declare_param,
    element_of,
    event,
    fixed_size,
    named_attributes,
)
from kairo_plugins.stages.frontend.environment import AlreadyReported, Environment, Variable
from kairo_plugins.stages.frontend.expressions import (
    Evaluator,
    check_constant,
    check_size,
    scope_of,
    value_of,
)
from kairo_plugins.stages.frontend.feedback import tie
from kairo_plugins.stages.frontend.flows import Flows
from kairo_plugins.stages.frontend.modules import Module
from kairo_plugins.stages.frontend.outline import MOST_OPS
from kairo_plugins.stages.frontend.recovery import Recovery
from kairo_plugins.stages.frontend.subscripts import assigned
from kairo_tool.api import (
    CompileError,
    Diagnostic,
    Span,
    Stream,
    Type,
    Value,
    construct,
    declared,
    did_you_mean,
    regions,
    scenes,
    shape_of,
    stream_of,
    suggest,
)

_SURELY_TOO_MANY = 4 * MOST_OPS
"""For an estimate from a loop's first rounds, which may be its largest."""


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
            found.append(elaborator.scene(scene, scope_of(scene, module)))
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
        self.flows = Flows(calls, self.evaluator, self.recovery)

    def scene(self, scene: syntax.Scene, names: Environment) -> scenes.Scene:
        self.parts, self.calls.spent = _Parts(), 0
        self.calls.uses.clear()
        sizes, names = names, names.inner()
        check_size(names.module, scene, scene.name)
        declarations = [statement for statement in scene.body if isinstance(statement, syntax.Declaration)]
        # Params come first, as a field's spacing may name one; then inputs, which set the scene's rate.
        for declaration in sorted(declarations, key=lambda d: d.default is None):
            with self.recovery.recovering():
                self._declare(declaration, names)
        arguments = [self.parts.arguments[d] for d in declarations if d in self.parts.arguments]
        streams = filter(None, (stream_of(argument.type) for argument in arguments))
        self.calls.scene_rate = int(
            next((stream.sample_rate for stream in streams), self.calls.rates["audio"])
        )
        self._name_sizes(arguments, sizes)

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

    def _name_sizes(self, arguments: Sequence[Value], sizes: Environment) -> None:
        for argument in arguments:
            for axis, name in enumerate(shape_of(argument.type)):
                if (
                    isinstance(name, str)
                    and not sizes.find(name)
                    and isinstance(span := argument.place, Span)
                ):
                    sizes.declare(name, "size", span).term = Term(
                        self.calls.make("size", span, x=argument, axis=axis), span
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
                named = value = declare_param(name, type_, named_attributes(type_, evaluate), default, span)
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
            names.declare(name, keyword, statement.span, self.calls.region).term = variable.term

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
        if len(last.values) == 1:
            return self.evaluator.results(last.values[0], names)
        first, *further = (self.evaluator.evaluate(value, names) for value in last.values)
        return replace(first, further=tuple(further))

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
                    term = self._value_of(statement, names)
                    if statement.keyword == "const":
                        check_constant(term, statement)
                    variable.term = (
                        term
                        if statement.keyword == "const"
                        else self.evaluator.under(statement.name, term, names)
                    )
            case syntax.Binding(keyword=""):
                self._assign(statement, names)
            case syntax.Unpacking():
                self._unpack(statement, names)
            case syntax.For():
                self._for(statement, names)
            case syntax.Until():
                self.flows.until(statement, names)
            case syntax.Binding(keyword="out") if top:
                self._out(statement, names)
            case syntax.Binding(keyword="out", value=syntax.Call(name="record") as record, ranges=[]):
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
                raise CompileError.at(
                    statement.span,
                    "'return' must be the last statement of a fn",
                    "a scene gives its results with: out y = ...",
                )
            case syntax.Import() | syntax.Function() | syntax.Scene():
                raise CompileError.at(statement.span, "this statement belongs at the top level of the file")
            case _:
                raise CompileError.at(statement.span, "this statement belongs directly in a scene")

    def _out(self, output: syntax.Binding, names: Environment) -> None:
        self._check_output(output)
        self.parts.outputs[output.name] = value_of(term := self._value_of(output, names))
        names.module.values.append((output.name, Variable("out", output.span, term)))

    def _value_of(self, binding: syntax.Binding, names: Environment) -> Term:
        if binding.ranges:
            return self.evaluator.notation.tensor(binding.ranges, binding.value, names)
        return self.evaluator.evaluate(binding.value, names)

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

        stated = {k: self._stated_type(b.type, names) for k, b in enumerate(statement.bindings) if b.type}

        def stretched(k: int, term: Term) -> Term:
            """Only zeros of the stated shape can give a size that comes with the call."""
            zeros = stated[k][1] if k in stated else None
            return self.calls.syntax("kairo.add", "+", term.span, term, zeros) if zeros else term

        def become(terms: Sequence[Term | None]) -> None:
            for variable, term in zip(variables, terms, strict=True):
                variable.term = term

        def define(placeholders: list[Term]) -> list[Term]:
            become(list(itertools.starmap(stretched, enumerate(placeholders))))
            try:
                terms = (self.evaluator.evaluate(binding.value, names) for binding in statement.bindings)
                return list(itertools.starmap(stretched, enumerate(terms)))
            finally:
                become([None] * len(variables))

        become(
            tie(
                self.calls,
                [binding.span for binding in statement.bindings],
                define,
                {k: t for k, (t, _) in stated.items()},
            )
        )

    def _stated_type(self, written: syntax.Type, names: Environment) -> tuple[Type, Term | None]:
        """With zeros in the shape of a sample, if that is not fixed."""
        head = written.head
        if (
            head.name != "stream"
            or not isinstance(head.inner, syntax.Element)
            or head.rank
            or written.attributes
        ):
            hint = "write it like stream<f32>[20]; its rate comes from the cycle"
            raise CompileError.at(head.span, "the type in 'let rec' is a stream, with no attributes", hint)
        sizes = [self.evaluator.evaluate(size, names) for size in written.sizes or ()]
        shape = [None if value_of(size).constant is None else fixed_size(size) for size in sizes]
        type_ = declared.of_tensors(Stream(element_of(head.inner), 1), shape)
        if None not in shape:
            return type_, None
        return type_, self.calls.syntax(
            "kairo.zeros", "a size", head.span, listed(self.calls, sizes, head.span)
        )

    def _assign(self, assignment: syntax.Binding, names: Environment) -> None:
        name = syntax.Name(assignment.span, assignment.name)
        variable = _variable(name, names)
        term = self.evaluator.evaluate(assignment.value, names)
        if assignment.part:
            whole, part = (
                self.evaluator.evaluate(name, names),
                self.evaluator.subscripts(assignment.part, names),
            )
            term = assigned(self.calls, whole, part, term, assignment.span)
        self.flows.assign(name, variable, self.evaluator.under(name.text, term, names))

    def _unpack(self, unpacking: syntax.Unpacking, names: Environment) -> None:
        variables = [] if unpacking.keyword else [_variable(name, names) for name in unpacking.names]
        first = self.evaluator.results(unpacking.value, names)
        terms = [replace(first, further=()), *first.further]
        if len(terms) != len(unpacking.names):
            message = f"{len(unpacking.names)} results are wanted, but this gives {len(terms)}"
            raise CompileError.at(first.span, message, "a fn gives several with: return a, b")
        for k, (name, term) in enumerate(zip(unpacking.names, terms, strict=True)):
            term = self.evaluator.under(name.text, term, names)
            if variables:
                self.flows.assign(name, variables[k], term)
            else:
                names.declare(name.text, unpacking.keyword, name.span, self.calls.region).term = term

    def _for(self, loop: syntax.For, names: Environment) -> None:
        calls, items = self.calls, items_of(self.evaluator.evaluate(loop.items, names))
        outer, faults, least = calls.rounds, calls.errors, MOST_OPS
        for number, item in enumerate(items):
            spent, inner = calls.spent, names.inner()
            inner.declare(loop.name.text, "for", loop.name.span).term = item
            is_number = isinstance(item.value, str) or not (
                item.value.type.rank or item.value.type.element.width > 1
            )
            calls.rounds = (*outer, f"{loop.name.text} = {spelled(item) if is_number else f'item {number}'}")
            try:
                calls.spend(loop.span)
                self._block(loop.body, inner.inner())
            except CompileError as error:
                raise CompileError(*map(calls.in_round, error.diagnostics)) from None
            finally:
                calls.rounds = outer
            if calls.errors > faults:
                break
            least = min(least, calls.spent - spent)
            if number and least * (len(items) - number) > _SURELY_TOO_MANY:
                calls.spent += MOST_OPS
                raise outline.too_large(loop.span, "this loop", least * len(items))

    def _flow(self, flow: syntax.Flow, names: Environment) -> None:
        def body(inner: Environment) -> None:
            if isinstance(self.calls.region, scenes.Flow) and not self.calls.region.parent:
                self.parts.recording.clear()
            self._block(flow.body, inner)

        def keep(recorded: Value) -> None:
            self.parts.outputs[self.parts.recording.pop(0)] = recorded

        self.flows.repeat(flow, names, body, keep)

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
        if not isinstance(change, syntax.Binding) or change.keyword or change.part:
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
            is_cycle = statement.name in syntax.mentioned(statement.value) and not isinstance(
                statement.value, syntax.Name
            )
            yield (
                statement.name,
                f"'out' names no value; name it with '{'let rec' if is_cycle else 'let'}' first",
            )
        elif isinstance(statement, syntax.Flow | syntax.For):
            block = "flow" if isinstance(statement, syntax.Flow) else "round of 'for'"
            for name, _ in _hints(statement.body):
                yield name, f"it is known only inside its {block}; a 'var' carries a value out"
    for statement in statements:
        for name in syntax.defined_names(statement):
            line = statement.span.line
            yield name, f"it is known only after line {line}; a stream that refers to itself needs 'let rec'"


def _variable(name: syntax.Name, names: Environment) -> Variable:
    """One that may be assigned."""
    if (variable := names.find(name.text)) is None:
        names.declare(name.text, "var", name.span)
        hint = did_you_mean(name.text, set(names.names()) - {name.text}) or "declare it with 'let' or 'var'"
        raise CompileError.at(name.span, f"unknown name '{name.text}'", hint)
    if variable.keyword != "var":
        hint = "it changes in an 'at' block" if variable.keyword == "param" else "declare it with 'var'"
        raise CompileError.at(name.span, f"'{name.text}' cannot be assigned", hint)
    return variable
