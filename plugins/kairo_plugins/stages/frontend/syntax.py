"""The syntax tree of a source file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from kairo_tool.api import Span, graph


@dataclass(eq=False)
class Syntax:
    span: Span


class Expression(Syntax):
    pass


@dataclass(eq=False)
class Number(Expression):
    text: str


@dataclass(eq=False)
class String(Expression):
    text: str


@dataclass(eq=False)
class Name(Expression):
    text: str


@dataclass(eq=False)
class Array(Expression):
    items: list[Expression]


@dataclass(eq=False)
class Argument:
    name: Name | None
    value: Expression


@dataclass(eq=False)
class Call(Expression):
    """Also `a |> f(b)`."""

    name: str
    arguments: list[Argument]


@dataclass(eq=False)
class Operator(Expression):
    """Also `if`, which has three operands."""

    symbol: str
    operands: list[Expression]


@dataclass(eq=False)
class Slice:
    bounds: list[Expression | None]


@dataclass(eq=False)
class Index(Expression):
    value: Expression
    subscripts: list[Expression | Slice]


@dataclass(eq=False)
class Range:
    """An index that is bound, as `i` or `i < limit`."""

    index: Name
    limit: Expression | None


@dataclass(eq=False)
class Reduction(Expression):
    """`sum[k](body)`."""

    reducer: str
    ranges: list[Range]
    body: Expression


@dataclass(eq=False)
class Element(Syntax):
    """`name<inner, rank>`, such as `field<vec<2xf32>, 2>` or any part of it."""

    name: str
    inner: Element | Number | None
    rank: Number | None


@dataclass(eq=False)
class Type:
    head: Element
    sizes: list[Expression] | None
    attributes: list[Argument]


@dataclass(eq=False)
class Divisor(Syntax):
    """A `//` comment that is a floor division if these names are all in scope."""

    values: list[str]
    functions: list[str]
    closes: bool
    """Whether it holds more than the divisor: a comma, a closing bracket or the start of a block."""


@dataclass(eq=False)
class Statement(Syntax):
    divisors: list[Divisor] = field(default_factory=list, kw_only=True)
    ops: Mapping[str, int] = field(default_factory=dict, kw_only=True)
    """At the top of a file: how often its text calls each name."""
    extent: tuple[Span, Span] = field(default=(Span(""), Span("")), kw_only=True)
    """Its first word, and what ends it or its block."""


@dataclass(eq=False)
class Import(Statement):
    path: str


@dataclass(eq=False)
class Binding(Statement):
    keyword: str
    """"const", "let", "var" or "out"; "" for an assignment."""
    name: str
    value: Expression
    ranges: list[Range] = field(default_factory=list)
    """Those of index notation."""
    part: list[Expression | Slice] = field(default_factory=list)
    """The subscripts of an assignment."""
    type: Type | None = None
    """One that `let rec` states."""


@dataclass(eq=False)
class Unpacking(Statement):
    """A binding of each of a call's results."""

    keyword: str
    names: list[Name]
    value: Expression


@dataclass(eq=False)
class Until(Statement):
    condition: Expression


@dataclass(eq=False)
class LetRec(Statement):
    bindings: list[Binding]


@dataclass(eq=False)
class Declaration(Statement):
    """An `in`, or with a default, a `param`."""

    name: str
    type: Type
    default: Expression | None


@dataclass(eq=False)
class Return(Statement):
    values: list[Expression]


@dataclass(eq=False)
class Block(Statement):
    body: list[Statement]


@dataclass(eq=False)
class Invalid(Block):
    """A statement with a syntax error. Uses of the names that it would have defined are not errors too."""

    names: list[str]
    is_import: bool


@dataclass(eq=False)
class Function(Block):
    name: str
    parameters: list[tuple[Name, Expression | None]]


@dataclass(eq=False)
class Scene(Block):
    name: str


@dataclass(eq=False)
class Flow(Block):
    arguments: list[Argument]


@dataclass(eq=False)
class For(Block):
    name: Name
    items: Expression


@dataclass(eq=False)
class Rate(Block):
    name: str


@dataclass(eq=False)
class At(Block):
    time: Expression


def defined_names(statement: Statement) -> list[str]:
    """The values that it names for the statements after it."""
    match statement:
        case Binding(keyword="let" | "var" | "const") | Declaration() | Function():
            return [statement.name]
        case Unpacking(keyword="let" | "var"):
            return [name.text for name in statement.names]
        case LetRec():
            return [binding.name for binding in statement.bindings]
        case Rate():
            return [name for inner in statement.body for name in defined_names(inner)]
        case Invalid():
            return statement.names + [name for inner in statement.body for name in defined_names(inner)]
    return []


def children(expression: Expression) -> list[Expression]:
    match expression:
        case Array():
            return expression.items
        case Call():
            return [argument.value for argument in expression.arguments]
        case Operator():
            return expression.operands
        case Index():
            parts = (s.bounds if isinstance(s, Slice) else [s] for s in expression.subscripts)
            return [expression.value, *(part for each in parts for part in each if part)]
        case Reduction():
            return [*(range_.limit for range_ in expression.ranges if range_.limit), expression.body]
    return []


def mentioned(expression: Expression) -> Iterator[str]:
    """The names of values in it, those that it binds itself included."""
    return (each.text for each in graph.walk([expression], children) if isinstance(each, Name))
