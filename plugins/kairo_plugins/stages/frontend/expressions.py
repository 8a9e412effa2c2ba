"""Evaluates expressions to values of the scene. Functions are inlined as they are called."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from kairo_plugins.stages.frontend import decibels, outline, slashes, syntax
from kairo_plugins.stages.frontend.arrays import load_array
from kairo_plugins.stages.frontend.calls import (
    Arguments,
    Calls,
    Term,
    bind,
    check_unit,
    located,
    number,
    rate_of,
)
from kairo_plugins.stages.frontend.decibels import Decibels
from kairo_plugins.stages.frontend.environment import AlreadyReported, Environment
from kairo_plugins.stages.frontend.modules import Definition, Module, beside
from kairo_plugins.stages.frontend.parser import parse_part
from kairo_tool.api import (
    CompileError,
    Diagnostic,
    Op,
    Scalar,
    Span,
    Strength,
    Value,
    common_type,
    construct,
    did_you_mean,
    same_unit,
)

MOST_NESTING = 150
_BINARY = {
    "+": "add", "-": "sub", "*": "mul", "/": "div", "%": "mod", "**": "pow", "@": "tensor.matmul",
    "<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne", "and": "and", "or": "or",
}  # fmt: skip
_BUILT_IN = ("load", "as_level")
_OTHERS = {"-": "neg", "not": "not", "if": "select"}


class Evaluator:
    def __init__(self, calls: Calls, run_body: Callable[[syntax.Function, Environment], Term]) -> None:
        self.calls = calls
        self.run_body = run_body
        self.active: list[Definition] = []
        self.depth = 0

    def value(self, expression: syntax.Expression, names: Environment) -> tuple[Value, Term]:
        term = self.evaluate(expression, names)
        if isinstance(term.value, str):
            raise CompileError.at(term.span, "expected a number or an array, not a string")
        return term.value, term

    def evaluate(self, expression: syntax.Expression, names: Environment) -> Term:
        # A long sum or pipeline nests in its first operand. A loop there keeps its length unlimited.
        chain = [expression]
        while (first := _first_operand(chain[-1])) is not None:
            chain.append(first)
        if self.depth >= MOST_NESTING or len(chain) > 100 * MOST_NESTING:
            raise CompileError.at(expression.span, "expressions and calls are nested beyond the limit")
        self.depth += 1
        try:
            term = None
            for link in reversed(chain):
                term = self._evaluate(link, names, term)
        finally:
            self.depth -= 1
        assert term
        return term

    def _evaluate(self, expression: syntax.Expression, names: Environment, first: Term | None) -> Term:
        """`first` is the value of its first operand, if it has one."""
        span = expression.span
        match expression:
            case syntax.Number():
                return number(expression.text, span)
            case syntax.String():
                return Term(expression.text, span)
            case syntax.Name():
                return replace(self._name(expression, names), span=span)
            case syntax.Array():
                items = [self.evaluate(item, names) for item in expression.items]
                if all(_listed(item).constant is not None for item in items):
                    return _array(items, span)
                return self.calls.syntax("kairo.list", "a list", span, *items)
            case syntax.Operator(symbol=symbol) if first:
                operands = [first, *[self.evaluate(operand, names) for operand in expression.operands[1:]]]
                name = (_BINARY if len(operands) == 2 else _OTHERS)[symbol]
                return self.calls.syntax(f"kairo.{name}", f"'{symbol}'", span, *operands)
            case syntax.Index() if first:
                return self._index(expression, first, names)
            case syntax.Call():
                return self._call(expression, self.arguments(expression.arguments, names, first), names)
        raise AssertionError(expression)

    def arguments(
        self, written: Sequence[syntax.Argument], names: Environment, first: Term | None = None
    ) -> Arguments:
        arguments: list[tuple[str | None, Span, Term]] = []
        for position, argument in enumerate(written):
            term = first if first and position == 0 else self.evaluate(argument.value, names)
            name = argument.name
            arguments.append((name.text, name.span, term) if name else (None, term.span, term))
        return arguments

    def check_comments(self, statement: syntax.Statement, names: Environment, defining: str = "") -> None:
        """A constant that is being defined is not yet in scope."""

        def is_value(name: str) -> bool:
            definition = names.module.find(name, statement.span)
            is_constant = name != defining and definition and isinstance(definition.statement, syntax.Binding)
            return bool(names.find(name) or is_constant) or name == "pi"

        def is_function(name: str) -> bool:
            return name in (*self.calls.by_name, *_BUILT_IN, *names.module.names())

        for divisor in statement.divisors:
            if all(map(is_value, divisor.values)) and all(map(is_function, divisor.functions)):
                raise slashes.ambiguous(divisor.span)

    def _name(self, name: syntax.Name, names: Environment) -> Term:
        if variable := names.find(name.text):
            if variable.term is None:
                raise AlreadyReported
            return variable.term
        definition = names.module.find(name.text, name.span)
        if definition and not isinstance(definition.statement, syntax.Function):
            return self.constant(definition)
        if name.text == "pi":
            return Term(construct.literal(math.pi), name.span)
        if name.text == "all":
            return Term("all", name.span)
        if not names.module.complete:
            raise AlreadyReported
        hint = names.hint(name.text)
        if not hint and (definition or name.text in self.calls.by_name):
            raise CompileError.at(name.span, f"'{name.text}' is a function", f"call it: {name.text}(...)")
        if name.text == "step":
            hint = "it counts the steps inside a flow"
        hint = hint or did_you_mean(name.text, names.names())
        raise CompileError.at(name.span, f"unknown name '{name.text}'", hint)

    def constant(self, definition: Definition) -> Term:
        statement = definition.statement
        if definition.failed or not isinstance(statement, syntax.Binding):
            raise AlreadyReported
        if definition in self.active:
            raise CompileError.at(
                statement.span, f"the constant {statement.name} is defined in terms of itself"
            )
        if definition.term is None:
            self.active.append(definition)
            try:
                names = Environment(definition.module)
                check_size(definition.module, statement, statement.name)
                self.check_comments(statement, names, statement.name)
                term = self.evaluate(statement.value, names)
                check_constant(term, statement)
                definition.term = self._overridden(statement, term, definition)
            finally:
                definition.failed = definition.term is None
                self.active.pop()
        return definition.term

    def _overridden(self, statement: syntax.Binding, term: Term, definition: Definition) -> Term:
        """The constant's value after `-D`. It keeps its kind of unit."""
        text = self.calls.context.settings.defines.get(statement.name)
        if text is None:
            return term
        if isinstance(term.value, str):
            return replace(term, value=text.strip('"'))
        try:
            expression = parse_part(text, "expression", statement.span)
            _, given = self.value(expression, Environment(definition.module))
            check_constant(given, statement)
            check_unit(given, term.unit, statement.name)
        except CompileError as error:
            raise CompileError.at(statement.span, f"-D {statement.name}={text}: {error}") from None
        return replace(given, unit=term.unit)

    def _call(self, call: syntax.Call, arguments: Arguments, names: Environment) -> Term:
        definition = names.module.find(call.name, call.span)
        if definition and isinstance(definition.statement, syntax.Function):
            return self._inline(definition, definition.statement, arguments, call.span)
        if op := (self.calls.built_in if names.module.is_library else self.calls.by_name).get(call.name):
            return self.calls.apply(op, arguments, call.span)
        if call.name == "load":
            return self._load(bind("load", ("file", "name"), arguments), call.span)
        if call.name == "as_level":
            return self._as_level(bind("as_level", ("x",), arguments), call.span)
        if not names.module.complete or (definition and isinstance(definition.statement, syntax.Invalid)):
            raise AlreadyReported
        if call.name == "record":
            hint = "write it as: out name = record(value)"
            raise CompileError.at(call.span, "'record' gives an output, in an outermost flow", hint)
        if definition or names.find(call.name):
            raise CompileError.at(call.span, f"'{call.name}' is a value, and cannot be called")
        raise CompileError.at(
            call.span, f"unknown function '{call.name}'", self._nearest(call, arguments, names)
        )

    def _nearest(self, call: syntax.Call, arguments: Arguments, names: Environment) -> str:
        """Of names that are about equally near, an op that takes these units is the likelier."""
        units = [term.unit for _, _, term in arguments]

        def fits(op: Op) -> bool:
            return any(unit and unit is p.unit for unit, p in zip(units, op.signature, strict=False))

        fitting = [name for name, op in self.calls.by_name.items() if fits(op)]
        known = [*self.calls.by_name, *_BUILT_IN, *names.module.names()]
        return did_you_mean(call.name, fitting) or did_you_mean(call.name, known)

    def _inline(
        self, definition: Definition, function: syntax.Function, arguments: Arguments, span: Span
    ) -> Term:
        if definition in self.active:
            raise CompileError.at(
                span, f"{function.name} calls itself", "a fn is inlined, so it cannot be recursive"
            )
        self.calls.spend(span)
        bound = bind(function.name, [name.text for name, _ in function.parameters], arguments)
        names = Environment(definition.module)
        self.active.append(definition)
        outer_call = self.calls.library_call
        if definition.module.is_library:
            self.calls.library_call = outer_call or span
        try:
            for name, default in function.parameters:
                if name.text in bound:
                    term = bound[name.text]
                elif default:
                    term = self.evaluate(default, names)
                else:
                    raise CompileError.at(span, f"{function.name} needs the argument '{name.text}'")
                names.declare(name.text, "let", name.span).term = term
            self.check_comments(function, names)
            return replace(self.run_body(function, names.inner()), span=span)
        except CompileError as error:
            blame = _at_call if definition.module.is_library else _in_call
            raise CompileError(*(blame(d, function.name, span) for d in error.diagnostics)) from None
        finally:
            self.calls.library_call = outer_call
            self.active.pop()

    def _load(self, bound: dict[str, Term], span: Span) -> Term:
        file, name = (bound[key].value if key in bound else None for key in ("file", "name"))
        if not isinstance(file, str) or isinstance(name, Value):
            raise CompileError.at(span, "load takes a file's name, and perhaps an array's, as strings")
        path = beside(bound["file"].span, file)
        with located(bound["file"].span, {key: term.span for key, term in bound.items()}):
            return Term(construct.loaded(load_array(path, self.calls.context.read(path), name)), span)

    def _as_level(self, bound: dict[str, Term], span: Span) -> Term:
        term = bound.get("x")
        if term is None or isinstance(term.value, str):
            raise CompileError.at(span, "as_level takes a number or an array")
        self.calls.note_level(term.value, span)
        with located(term.span):
            return replace(
                term, span=span, decibels=decibels.of_choice([Decibels.LEVEL, term.decibels], term.value)
            )

    def _index(self, index: syntax.Index, term: Term, names: Environment) -> Term:
        value, (subscript, *more) = term.value, index.subscripts
        if isinstance(value, str):
            raise CompileError.at(index.span, "a string cannot be indexed")
        if not more and isinstance(subscript, syntax.Expression):
            if value.type.element.components:
                component = self.evaluate(subscript, names)
                return self.calls.syntax("kairo.component", "[]", index.span, term, component)
            in_cycle = CompileError.at(index.span, "a stream cannot be indexed in its own cycle", "use delay")
            if self.calls.may_hold_vectors(term, otherwise=in_cycle):
                return term

        forms, given = [], []
        for subscript in index.subscripts:
            parts = subscript.bounds if isinstance(subscript, syntax.Slice) else [subscript]
            forms.append(":".join("_" if part else "" for part in parts))
            given += [
                self.calls.position(self.evaluate(part, names), rate_of(term)) for part in parts if part
            ]
        form = Term(",".join(forms), index.span)
        return self.calls.syntax("kairo.subscript", "[]", index.span, term, form, *given)


def check_size(module: Module, statement: syntax.Statement, name: str) -> None:
    """Of a scene or a constant, with the functions that it takes from other files."""

    def find(caller: tuple[Module, syntax.Statement], name: str) -> tuple[Module, syntax.Statement] | None:
        with suppress(CompileError):  # it is reported at the call
            if (found := caller[0].find(name, statement.span)) and isinstance(
                found.statement, syntax.Function
            ):
                return found.module, found.statement
        return None

    root = module, statement
    if (size := outline.inlined_sizes([root], lambda caller: caller[1].ops, find)[root]) > outline.MOST_OPS:
        raise outline.too_large(statement.span, name, size)


def check_constant(term: Term, statement: syntax.Binding) -> None:
    if isinstance(term.value, Value) and term.value.constant is None:
        raise CompileError.at(
            statement.span, f"{statement.name} is not known at build time", "use 'let' in a scene"
        )


def _first_operand(expression: syntax.Expression) -> syntax.Expression | None:
    match expression:
        case syntax.Operator():
            return expression.operands[0]
        case syntax.Index():
            return expression.value
        case syntax.Call() if expression.arguments:
            return expression.arguments[0].value
    return None


def _listed(item: Term) -> Value:
    if isinstance(item.value, str) or item.value.type.kind not in ("scalar", "tensor"):
        raise CompileError.at(item.span, "a list holds only numbers and lists of them")
    return item.value


def _array(items: list[Term], span: Span) -> Term:
    arrays: list[np.ndarray] = []
    for item in items:
        arrays.append(np.asarray(_listed(item).constant))
        if arrays[-1].shape != arrays[0].shape:
            raise CompileError.at(item.span, "the rows of a list must be equally long")
    with located(span):
        value, unit = construct.literal(np.array(arrays)), same_unit([item.unit for item in items])
        if files := [t for t in (_listed(item).type for item in items) if t.strength is Strength.LOADED]:
            value = construct.constant_like(
                np.array(arrays), common_type([*files, Scalar(value.type.element, strength=Strength.LITERAL)])
            )
        return Term(value, span, unit, decibels.of_choice([item.decibels for item in items], value))


def _in_call(diagnostic: Diagnostic, function: str, span: Span) -> Diagnostic:
    """Adds where the function was called. Of a long chain of calls, the first few and the last are kept."""
    if diagnostic.place == span:
        return diagnostic
    return replace(diagnostic, notes=(*diagnostic.notes[:3], (f"in this call of {function}", span)))


def _at_call(diagnostic: Diagnostic, function: str, span: Span) -> Diagnostic:
    """The library has no lines that a user would look at."""
    if diagnostic.place == span or function.startswith("_"):
        return diagnostic
    return replace(diagnostic, message=f"in {function}: {diagnostic.message}", place=span, notes=())
