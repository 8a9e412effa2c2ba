"""From lark's parse tree to the syntax tree."""

from typing import Any

from lark import Token
from lark.visitors import Transformer_NonRecursive, v_args

from kairo_plugins.stages.frontend import syntax
from kairo_tool.api import CompileError, Diagnostic, Span, suggest

REDUCERS = ("sum", "mean", "max", "min", "prod", "argmax", "argmin")


def span_of(origin: str | Span, token: Token) -> Span:
    """`origin` is the token's file, or the one place of a text that stands inside another file."""
    return (
        origin if isinstance(origin, Span) else Span(origin, token.line or 1, token.column or 1, len(token))
    )


@v_args(inline=True)
class TreeBuilder(Transformer_NonRecursive[Token, Any]):
    """A method for each rule of the grammar."""

    def __init__(self, origin: str | Span) -> None:
        super().__init__(visit_tokens=False)
        self.origin = origin
        self.errors: list[Diagnostic] = []

    def build(self, tree: Any) -> Any:
        result = self.transform(tree)
        if self.errors:
            raise CompileError(*self.errors)
        return result

    def _at(self, token: Token) -> Span:
        return span_of(self.origin, token)

    def number(self, token: Token) -> syntax.Number:
        return syntax.Number(self._at(token), str(token))

    def truth(self, token: Token) -> syntax.Number:
        return syntax.Number(self._at(token), "1" if token == "true" else "0")

    def string(self, token: Token) -> syntax.String:
        return syntax.String(self._at(token), token[1:-1])

    def name(self, token: Token) -> syntax.Name:
        return syntax.Name(self._at(token), str(token))

    def array(self, bracket: Token, *items: syntax.Expression) -> syntax.Array:
        return syntax.Array(self._at(bracket), list(items))

    def argument(self, name: Token | None, value: syntax.Expression) -> syntax.Argument:
        return syntax.Argument(self.name(name) if name else None, value)

    def arguments(self, *items: Any) -> list[Any]:
        return list(items)

    sizes = arguments

    def call(self, name: Token, arguments: list[syntax.Argument]) -> syntax.Call:
        return syntax.Call(self._at(name), str(name), arguments)

    def pipe(self, value: syntax.Expression, symbol: Token, into: syntax.Expression) -> syntax.Expression:
        if isinstance(into, syntax.Name):
            into = syntax.Call(into.span, into.text, [])
        if isinstance(into, syntax.Call):
            return syntax.Call(into.span, into.name, [syntax.Argument(None, value), *into.arguments])
        hint = "'|>' binds loosest, so write (a |> f(b)) * c"
        self.errors.append(Diagnostic("'|>' must be followed by a call alone", self._at(symbol), hint))
        return into

    def unary(self, symbol: Token, operand: syntax.Expression) -> syntax.Expression:
        return operand if symbol == "+" else syntax.Operator(self._at(symbol), str(symbol), [operand])

    def binary(self, left: syntax.Expression, symbol: Token, right: syntax.Expression) -> syntax.Operator:
        return syntax.Operator(self._at(symbol), str(symbol), [left, right])

    def conditional(self, keyword: Token, *operands: syntax.Expression) -> syntax.Operator:
        return syntax.Operator(self._at(keyword), "if", list(operands))

    def slice(self, *bounds: syntax.Expression | None) -> syntax.Slice:
        return syntax.Slice(list(bounds))

    def subscripts(self, bracket: Token, *subscripts: Any) -> tuple[Span, list[Any]]:
        return self._at(bracket), list(subscripts)

    def index(self, value: syntax.Expression, subscripts: tuple[Span, list[Any]]) -> syntax.Index:
        return syntax.Index(subscripts[0], value, subscripts[1])

    def reduction(
        self, name: syntax.Expression, subscripts: tuple[Span, list[Any]], body: syntax.Expression
    ) -> Any:
        if not isinstance(name, syntax.Name) or name.text not in REDUCERS:
            hint = suggest(name.text if isinstance(name, syntax.Name) else "", REDUCERS)
            self.errors.append(Diagnostic("only a reducer takes both indices and a body", name.span, hint))
            return body
        return syntax.Reduction(name.span, name.text, self._ranges(*subscripts), body)

    def _ranges(self, bracket: Span, subscripts: list[Any]) -> list[syntax.Range]:
        ranges = []
        for written in subscripts:
            is_limited = isinstance(written, syntax.Operator) and written.symbol == "<"
            index, limit = written.operands if is_limited else (written, None)
            if isinstance(index, syntax.Name):
                ranges.append(syntax.Range(index, limit))
            else:
                message, hint = "expected the name of an index", "write i, or with its range, i < n"
                self.errors.append(Diagnostic(message, getattr(written, "span", bracket), hint))
        return ranges

    def element(self, name: Token, inner: Any, rank: Token | None) -> syntax.Element:
        inner = self.number(inner) if isinstance(inner, Token) else inner
        return syntax.Element(self._at(name), str(name), inner, self.number(rank) if rank else None)

    def type(self, head: syntax.Element, sizes: Any, attributes: Any) -> syntax.Type:
        return syntax.Type(head, sizes, attributes or [])

    def binding(self, name: Token, subscripts: Any, value: syntax.Expression) -> syntax.Binding:
        return syntax.Binding(self._at(name), "", str(name), value, part=subscripts[1] if subscripts else [])

    def unpacking(self, *parts: Any) -> syntax.Unpacking:
        return syntax.Unpacking(self._at(parts[0]), "", list(map(self.name, parts[:-1])), parts[-1])

    def recursive(self, name: Token, type_: syntax.Type | None, value: syntax.Expression) -> syntax.Binding:
        return syntax.Binding(self._at(name), "let", str(name), value, type=type_)

    def assign(self, binding: syntax.Binding | syntax.Unpacking, keyword: str = "") -> syntax.Statement:
        binding.keyword = keyword
        if keyword and isinstance(binding, syntax.Binding):
            binding.ranges, binding.part = self._ranges(binding.span, binding.part), []
        return binding

    def const(self, name: Token, value: syntax.Expression) -> syntax.Binding:
        return syntax.Binding(self._at(name), "const", str(name), value)

    def let(self, binding: syntax.Binding | syntax.Unpacking) -> syntax.Statement:
        return self.assign(binding, "let")

    def var(self, binding: syntax.Binding | syntax.Unpacking) -> syntax.Statement:
        return self.assign(binding, "var")

    def out(self, binding: syntax.Binding | syntax.Unpacking) -> syntax.Statement:
        if isinstance(binding, syntax.Unpacking):
            self.errors.append(
                Diagnostic("'out' gives one result", binding.span, "name them with 'let' first")
            )
        return self.assign(binding, "out")

    def until(self, keyword: Token, condition: syntax.Expression) -> syntax.Until:
        return syntax.Until(self._at(keyword), condition)

    def for_(self, keyword: Token, name: Token, items: syntax.Expression) -> syntax.For:
        return syntax.For(self._at(keyword), [], self.name(name), items)

    def let_rec(self, *bindings: syntax.Binding) -> syntax.LetRec:
        return syntax.LetRec(bindings[0].span, list(bindings))

    def import_(self, path: Token) -> syntax.Import:
        return syntax.Import(self._at(path), path[1:-1])

    def return_(self, *values: syntax.Expression) -> syntax.Return:
        return syntax.Return(values[0].span, list(values))

    def param(self, name: Token, type_: syntax.Type, default: Any = None) -> syntax.Declaration:
        return syntax.Declaration(self._at(name), str(name), type_, default)

    in_ = param

    def parameter(self, name: Token, default: Any) -> tuple[syntax.Name, syntax.Expression | None]:
        return self.name(name), default

    def function(self, name: Token, *parameters: Any) -> syntax.Function:
        return syntax.Function(self._at(name), [], str(name), list(parameters))

    def short_function(self, name: Token, *rest: Any) -> syntax.Function:
        return syntax.Function(self._at(name), [self.return_(rest[-1])], str(name), list(rest[:-1]))

    def scene(self, name: Token) -> syntax.Scene:
        return syntax.Scene(self._at(name), [], str(name))

    def flow(self, keyword: Token, arguments: list[syntax.Argument]) -> syntax.Flow:
        return syntax.Flow(self._at(keyword), [], arguments)

    def rate(self, name: Token) -> syntax.Rate:
        return syntax.Rate(self._at(name), [], str(name))

    def at(self, time: syntax.Expression) -> syntax.At:
        return syntax.At(time.span, [], time)
