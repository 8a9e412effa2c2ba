"""Compiles a small subset of Python, so that the machine needs no C compiler and no IR by hand.

A native function is annotated, and takes ints, bools, floats, records and arrays. It may use
assignment, `if`, `while`, `for` over `range` or `ones`, `min`, `max`, module-level integers and
other native functions. Ints are 64 bits and wrap; `//` and `%` are for those that are not negative.
Floats can only be passed around; `and` and `or` give bools.
"""

import ast
import inspect
from collections.abc import Callable, Sequence
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple, get_args, get_type_hints

from kairo_tool.sim.jit import primitives
from kairo_tool.sim.jit.engine import FunctionText, compile_ir
from kairo_tool.sim.jit.records import fields_of

NativeFunction = Callable[..., object]

_ARITHMETIC: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "udiv",
    ast.Mod: "urem",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "shl",
    ast.RShift: "ashr",
}
_COMPARISONS: dict[type, str] = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}
_EXTREMES: dict[object, str] = {min: "smin", max: "smax"}


def compile_functions(roots: Sequence[NativeFunction]) -> dict[NativeFunction, int]:
    """Compile `roots` and all that they call, and give their addresses."""
    definitions: dict[NativeFunction, str] = {}
    pending = list(roots)
    while pending:
        function = pending.pop()
        if function not in definitions:
            translator = _Translator(function)
            definitions[function] = translator.define("" if function in roots else "internal")
            pending += translator.callees
    addresses = compile_ir(definitions.values(), map(_symbol, roots), optimise=True)
    return dict(zip(roots, addresses, strict=True))


def _symbol(function: NativeFunction) -> str:
    return f"{function.__module__}.{function.__name__}"


@cache
def _definitions(module: ModuleType) -> dict[str, ast.FunctionDef]:
    tree = ast.parse(inspect.getsource(module))
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def _llvm_type(hint: object) -> str:
    return "double" if hint is float else "i64"


class _Value(NamedTuple):
    """An LLVM value, or a pointer to one, with the Python type that it stands for."""

    text: str
    hint: Any = int

    def __str__(self) -> str:
        return f"{_llvm_type(self.hint)} {self.text}"


class _Translator:
    def __init__(self, function: NativeFunction) -> None:
        self.callees: list[NativeFunction] = []
        self._function = function
        self._text = FunctionText()
        self._variables: dict[str, _Value] = {}
        self._loops: list[tuple[str, str]] = []  # the labels for `continue` and `break`

    def define(self, linkage: str) -> str:
        hints = get_type_hints(self._function)
        result = _llvm_type(hints.pop("return"))
        parameters = {name: _Value(f"%{name}", hint) for name, hint in hints.items()}
        header = f"{linkage} {result} @{_symbol(self._function)}({', '.join(map(str, parameters.values()))})"
        if self._function in primitives.BODIES:
            self._text.do(primitives.BODIES[self._function])
            return self._text.define(f"{header} alwaysinline nounwind")
        for name, parameter in parameters.items():
            self._assign(ast.Name(name), parameter)
        self._statements(_definitions(inspect.getmodule(self._function))[self._function.__name__].body)
        self._text.do(f"ret {result} zeroinitializer")
        return self._text.define(f"{header} nounwind")

    def _unsupported(self, node: ast.AST) -> SyntaxError:
        return SyntaxError(f"{_symbol(self._function)} cannot be native: {ast.unparse(node)}")

    def _statements(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        text = self._text
        match node:
            case ast.Expr(ast.Constant()):
                pass  # a docstring
            case ast.Expr(value):
                self._evaluate(value)
            case ast.Assign([target], value):
                self._assign(target, self._evaluate(value))
            case ast.AugAssign(target, operator, value):
                self._assign(target, self._evaluate(ast.BinOp(target, operator, value)))
            case ast.Return(value):
                text.do(f"ret {self._evaluate(value or ast.Constant(0))}\n{text.fresh_name()}:")
            case ast.If(test, body, alternative):
                otherwise, end = text.fresh_name(), text.fresh_name()
                text.branch(self._truth(test), otherwise)
                self._statements(body)
                text.jump_and_start(end, otherwise)
                self._statements(alternative)
                text.jump_and_start(end, end)
            case ast.While(test, body, []):
                self._loop(test, body)
            case ast.For(target, ast.Call(ast.Name("range"), bounds), body, []) if len(bounds) <= 2:
                self._range_loop(target, bounds, body)
            case ast.For(target, ast.Call(ast.Name("ones"), [mask]), body, []):
                self._ones_loop(target, mask, body)
            case ast.Continue():
                text.jump_and_start(self._loops[-1][0], text.fresh_name())
            case ast.Break():
                text.jump_and_start(self._loops[-1][1], text.fresh_name())
            case _:
                raise self._unsupported(node)

    def _loop(self, test: ast.expr, body: list[ast.stmt], advance: Callable[[], None] | None = None) -> None:
        top, end = self._text.fresh_name(), self._text.fresh_name()
        self._text.jump_and_start(top, top)
        self._text.branch(self._truth(test), end)
        if advance:
            advance()
        self._loops.append((top, end))
        self._statements(body)
        self._loops.pop()
        self._text.jump_and_start(top, end)

    def _range_loop(self, target: ast.expr, bounds: list[ast.expr], body: list[ast.stmt]) -> None:
        index, stop = (self._hidden_variable(bound) for bound in [ast.Constant(0), *bounds][-2:])

        def advance() -> None:
            self._assign(target, self._evaluate(index))
            self._statement(ast.AugAssign(index, ast.Add(), ast.Constant(1)))

        self._loop(ast.Compare(index, [ast.Lt()], [stop]), body, advance)

    def _ones_loop(self, target: ast.expr, mask: ast.expr, body: list[ast.stmt]) -> None:
        rest = self._hidden_variable(mask)

        def advance() -> None:
            self._assign(target, self._call(primitives.lowest_one, [self._evaluate(rest)]))
            self._statement(ast.AugAssign(rest, ast.BitAnd(), ast.BinOp(rest, ast.Sub(), ast.Constant(1))))

        self._loop(rest, body, advance)

    def _hidden_variable(self, initial: ast.expr) -> ast.Name:
        variable = ast.Name(self._text.fresh_name())
        self._assign(variable, self._evaluate(initial))
        return variable

    def _assign(self, target: ast.expr, value: _Value) -> None:
        if isinstance(target, ast.Name) and target.id not in self._variables:
            self._variables[target.id] = _Value(f"%{target.id}.slot", value.hint)
            self._text.lines.insert(0, f"%{target.id}.slot = alloca {_llvm_type(value.hint)}")
        self._text.do(f"store {value}, ptr {self._place(target).text}")

    def _place(self, node: ast.expr) -> _Value:
        match node:
            case ast.Name(name):
                return self._variables[name]
            case ast.Attribute(record, name):
                owner = self._evaluate(record)
                position, hint = fields_of(owner.hint)[name]
                index = _Value(str(position))
            case ast.Subscript(array, subscript):
                owner, index = self._evaluate(array), self._evaluate(subscript)
                (hint,) = get_args(owner.hint)
            case _:
                raise self._unsupported(node)
        base = self._text.value(f"inttoptr {owner} to ptr")
        return _Value(self._text.value(f"getelementptr i64, ptr {base}, {index}"), hint)

    def _global(self, node: ast.expr) -> Any:
        """The Python object that a name from outside the function refers to, or else None."""
        match node:
            case ast.Name(name) if name not in self._variables:
                return eval(name, self._function.__globals__)
            case ast.Attribute(owner, name) if (namespace := self._global(owner)) is not None:
                return getattr(namespace, name)
        return None

    def _evaluate(self, node: ast.expr) -> _Value:
        text = self._text
        if isinstance(constant := self._global(node), int):
            return _Value(str(int(constant)))
        match node:
            case ast.Constant(int(number)):
                return _Value(str(int(number)))
            case ast.Attribute(owner, "address"):
                return _Value(self._evaluate(owner).text)
            case ast.Name() | ast.Attribute() | ast.Subscript():
                place = self._place(node)
                return _Value(text.value(f"load {_llvm_type(place.hint)}, ptr {place.text}"), place.hint)
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                a, b = self._evaluate(left), self._evaluate(right)
                return _Value(text.value(f"{_ARITHMETIC[type(operator)]} {a}, {b.text}"))
            case ast.UnaryOp(ast.USub(), operand):
                return self._evaluate(ast.BinOp(ast.Constant(0), ast.Sub(), operand))
            case ast.UnaryOp(ast.Invert(), operand):
                return self._evaluate(ast.BinOp(ast.Constant(-1), ast.BitXor(), operand))
            case ast.UnaryOp(ast.Not(), operand):
                return self._evaluate(ast.Compare(operand, [ast.Eq()], [ast.Constant(0)]))
            case ast.Compare(left, [comparison], [right]) if type(comparison) in _COMPARISONS:
                a, b = self._evaluate(left), self._evaluate(right)
                holds = text.value(f"icmp {_COMPARISONS[type(comparison)]} {a}, {b.text}")
                return _Value(text.value(f"zext i1 {holds} to i64"))
            case ast.BoolOp(connective, [first, *others]):
                rest = ast.BoolOp(connective, others) if others else ast.Constant(type(connective) is ast.And)
                if isinstance(connective, ast.And):
                    return self._evaluate(ast.IfExp(first, rest, ast.Constant(False)))
                return self._evaluate(ast.IfExp(first, ast.Constant(True), rest))
            case ast.IfExp(test, chosen, alternative):
                result = ast.Name(text.fresh_name())
                self._statement(
                    ast.If(test, [ast.Assign([result], chosen)], [ast.Assign([result], alternative)])
                )
                return self._evaluate(result)
            case ast.Call(callee, arguments, []):
                return self._call(self._global(callee), [self._evaluate(argument) for argument in arguments])
        raise self._unsupported(node)

    def _truth(self, node: ast.expr) -> str:
        return self._text.value(f"icmp ne {self._evaluate(node)}, 0")

    def _call(self, callee: NativeFunction, arguments: list[_Value]) -> _Value:
        listed = ", ".join(map(str, arguments))
        if callee in _EXTREMES:
            return _Value(self._text.value(f"call i64 @llvm.{_EXTREMES[callee]}.i64({listed})"))
        self.callees.append(callee)
        hint = callee.__annotations__["return"]
        return _Value(self._text.value(f"call {_llvm_type(hint)} @{_symbol(callee)}({listed})"), hint)
