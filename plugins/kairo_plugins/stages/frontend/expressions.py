"""Evaluates expressions to values of the scene. Functions are inlined as they are called."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from kairo_plugins.stages.frontend import gradients, habits, outline, slashes, syntax
from kairo_plugins.stages.frontend.build_time import BUILT_IN, listed
from kairo_plugins.stages.frontend.calls import (
    Arguments,
    Calls,
    Term,
    bind,
    check_unit,
    number,
)
from kairo_plugins.stages.frontend.choices import chosen
from kairo_plugins.stages.frontend.environment import AlreadyReported, Environment
from kairo_plugins.stages.frontend.modules import Definition, Module, library_with
from kairo_plugins.stages.frontend.notation import Notation
from kairo_plugins.stages.frontend.parser import parse_part
from kairo_plugins.stages.frontend.subscripts import Subscripts, subscripted
from kairo_tool.api import (
    CompileError,
    Diagnostic,
    Op,
    Span,
    Value,
    construct,
    did_you_mean,
    scenes,
)

MOST_NESTING = 150
_BINARY = {
    "+": "add", "-": "sub", "*": "mul", "/": "div", "%": "mod", "**": "pow", "@": "tensor.matmul",
    "<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne", "and": "and", "or": "or",
}  # fmt: skip
_UNARY = {"-": "neg", "not": "not"}
_NUMBERS = {"pi": math.pi, "inf": math.inf}


class Evaluator:
    def __init__(self, calls: Calls, run_body: Callable[[syntax.Function, Environment], Term]) -> None:
        self.calls = calls
        self.run_body = run_body
        self.active: list[Definition] = []
        self.depth = 0
        self.notation = Notation(calls, self.evaluate)

    def value(self, expression: syntax.Expression, names: Environment) -> tuple[Value, Term]:
        term = self.evaluate(expression, names)
        return value_of(term), term

    def evaluate(self, expression: syntax.Expression, names: Environment) -> Term:
        return _single(self.results(expression, names))

    def results(self, expression: syntax.Expression, names: Environment) -> Term:
        """A call may have `further` ones."""
        # A long sum or pipeline nests in its first operand. A loop there keeps its length unlimited.
        chain = [expression]
        while chain[-1] not in self.notation.arrays and (first := _first_operand(chain[-1])) is not None:
            chain.append(first)
        if self.depth >= MOST_NESTING or len(chain) > 100 * MOST_NESTING:
            raise CompileError.at(expression.span, "expressions and calls are nested beyond the limit")
        self.depth += 1
        try:
            term = None
            for link in reversed(chain):
                term = self.notation.arrays.get(link) or self._evaluate(link, names, term and _single(term))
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
                return self.notation.here(replace(self._name(expression, names), span=span))
            case syntax.Array():
                return listed(self.calls, [self.evaluate(item, names) for item in expression.items], span)
            case syntax.Operator(symbol="if") if first:
                return self._choice(expression, first, names)
            case syntax.Operator() if first:
                return self._operator(expression, first, names)
            case syntax.Index() if first:
                subscripts = self.subscripts(expression.subscripts, names)
                return self.notation.read(first, subscripts, span) or subscripted(
                    self.calls, first, subscripts, span
                )
            case syntax.Reduction():
                return self.notation.reduction(expression, names)
            case syntax.Call():
                return self._call(expression, self.arguments(expression.arguments, names, first), names)
        raise AssertionError(expression)

    def _operator(self, operator: syntax.Operator, first: Term, names: Environment) -> Term:
        symbol, span = operator.symbol, operator.span
        with self.notation.only_where(first if symbol in ("and", "or") else None, holds=symbol == "and"):
            operands = [first, *[self.evaluate(operand, names) for operand in operator.operands[1:]]]
        if symbol in ("==", "!=") and all(isinstance(term.value, str) for term in operands):
            return Term(construct.literal((first.value == operands[1].value) == (symbol == "==")), span)
        name = (_BINARY if len(operands) == 2 else _UNARY)[symbol]
        return self.calls.syntax(f"kairo.{name}", f"'{symbol}'", span, *operands)

    def _choice(self, choice: syntax.Operator, condition: Term, names: Environment) -> Term:
        def side(holds: bool) -> Term:
            with self.notation.only_where(condition, holds):
                return self.results(choice.operands[2 - holds], names)

        known = None if isinstance(condition.value, str) else condition.value.constant
        if known is not None and not known.ndim:
            return chosen(self.calls, condition, bool(known), side, choice.span)
        return self.calls.syntax(
            "kairo.select", "'if'", choice.span, condition, _single(side(True)), _single(side(False))
        )

    def subscripts(
        self, written: Sequence[syntax.Expression | syntax.Slice], names: Environment
    ) -> Subscripts:
        def evaluated(subscript: syntax.Expression | syntax.Slice) -> Term | list[Term | None] | None:
            if isinstance(subscript, syntax.Slice):
                return [self.evaluate(bound, names) if bound else None for bound in subscript.bounds]
            is_none = isinstance(subscript, syntax.Name) and subscript.text == "none"
            if is_none and not (names.find("none") or names.module.find("none", subscript.span)):
                return None
            return self.evaluate(subscript, names)

        return list(map(evaluated, written))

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

        if not statement.divisors:
            return
        code = syntax.mentioned(statement.value) if isinstance(statement, syntax.Binding) else ()
        uses_sizes = any(variable.keyword == "size" for variable in map(names.find, code) if variable)

        def is_value(name: str) -> bool:
            definition = names.module.find(name, statement.span)
            is_constant = name != defining and definition and isinstance(definition.statement, syntax.Binding)
            # A comment often lists the sizes of a shape.
            variable = names.find(name)
            return (
                bool((variable and (variable.keyword != "size" or uses_sizes)) or is_constant) or name == "pi"
            )

        def is_function(name: str) -> bool:
            return name in (*self.calls.by_name, *BUILT_IN, *names.module.names())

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
        if name.text in _NUMBERS:
            return Term(construct.literal(_NUMBERS[name.text]), name.span)
        if name.text == "all":
            return Term("all", name.span)
        if not names.module.complete:
            raise AlreadyReported
        hint = names.hint(name.text)
        if not hint and (definition or name.text in self.calls.by_name):
            raise CompileError.at(name.span, f"'{name.text}' is a function", f"call it: {name.text}(...)")
        hint = hint or habits.for_name(name.text) or did_you_mean(name.text, names.names())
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
                with self.notation.in_function(()):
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

    def under(self, name: str, term: Term, names: Environment) -> Term:
        """As a name is to hold it."""
        return gradients.named(self.calls, term) if name in names.varied else term

    def _call(self, call: syntax.Call, arguments: Arguments, names: Environment) -> Term:
        definition = names.module.find(call.name, call.span)
        if definition and isinstance(definition.statement, syntax.Function):
            return self._inline(definition, definition.statement, arguments, call.span)
        if op := (self.calls.built_in if names.module.is_library else self.calls.by_name).get(call.name):
            variable = gradients.variable_of(call) if op.qualified_name == scenes.GRAD else None
            if variable and not isinstance(variable, syntax.Name):
                raise CompileError.at(
                    variable.span,
                    "'x' of grad must be a name",
                    "name the value with 'let', and use that name in 'y'",
                )
            if op.qualified_name in ("kairo.max", "kairo.min") and len(arguments) == 1:
                raise CompileError.at(
                    call.span, f"{op.name} compares two values", habits.for_function(call.name)
                )
            return self.calls.apply(op, arguments, call.span)
        if call.name in BUILT_IN:
            return BUILT_IN[call.name](self.calls, arguments, call.span)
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
        if library := library_with(call.name):
            return f'it is in the library: write import "{library}" at the top of the file'
        if habit := habits.for_function(call.name):
            return habit
        units = [term.unit for _, _, term in arguments]

        def fits(op: Op) -> bool:
            return any(unit and unit is p.unit for unit, p in zip(units, op.signature, strict=False))

        fitting = [name for name, op in self.calls.by_name.items() if fits(op)]
        known = [*self.calls.by_name, *BUILT_IN, *names.module.names()]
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
        names = scope_of(function, definition.module)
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
                names.declare(name.text, "let", name.span).term = self.under(name.text, term, names)
            self.check_comments(function, names)
            with self.notation.in_function(term for _, _, term in arguments):
                return replace(self.run_body(function, names.inner()), span=span)
        except CompileError as error:
            blame = _at_call if definition.module.is_library else _in_call
            raise CompileError(*(blame(d, function.name, span) for d in error.diagnostics)) from None
        finally:
            self.calls.library_call = outer_call
            self.active.pop()


def scope_of(block: syntax.Scene | syntax.Function, module: Module) -> Environment:
    is_hidden = "grad" in block.ops and module.find("grad", block.span)
    return Environment(module, varied=frozenset() if is_hidden else gradients.varied_names(block))


def value_of(term: Term) -> Value:
    if isinstance(term.value, str):
        raise CompileError.at(term.span, "expected a number or an array, not a string")
    return term.value


def _single(term: Term) -> Term:
    if term.further:
        count = 1 + len(term.further)
        hint = f"name each, as in let {', '.join('abcdefgh'[:count])} = ..."
        raise CompileError.at(term.span, f"this gives {count} results, where one is wanted", hint)
    return term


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
