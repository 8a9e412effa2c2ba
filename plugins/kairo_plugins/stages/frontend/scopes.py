"""The names in scope at a place, by the syntax alone, so that errors do not hide them."""

from collections.abc import Iterator, Sequence

from kairo_plugins.stages.frontend import syntax
from kairo_tool.api import Span, graph

Place = tuple[int, int]
"""A line and a column."""
Named = tuple[str, syntax.Name]
"""The keyword that defines a name, and the name where that does."""


def place_of(span: Span) -> Place:
    return span.line, span.column


def visible(statements: Sequence[syntax.Statement], at: Place) -> Iterator[Named]:
    """Within a scene or a function. A later one hides an earlier one."""
    for statement in statements:
        start, end = map(place_of, statement.extent)
        if start <= at <= end:
            yield from _within(statement, at)
        elif end < at or isinstance(statement, syntax.Declaration):
            yield from (named for named in defined(statement) if named[0] != "out")


def _within(statement: syntax.Statement, at: Place) -> Iterator[Named]:
    match statement:
        case syntax.Function():
            yield from (("", name) for name, _ in statement.parameters)
        case syntax.For():
            yield "for", statement.name
        case syntax.LetRec() | syntax.Declaration():
            yield from defined(statement)
        case syntax.Binding():
            yield from (("", bound.index) for bound in statement.ranges)
    if isinstance(statement, syntax.Block):
        yield from visible(statement.body, at)
    roots = [statement.value] if isinstance(statement, syntax.Binding) else []
    for expression in graph.walk(
        statement.values if isinstance(statement, syntax.Return) else roots, syntax.children
    ):
        if isinstance(expression, syntax.Reduction) and place_of(expression.span) < at:
            yield from (("", bound.index) for bound in expression.ranges)


def defined(statement: syntax.Statement) -> Iterator[Named]:
    """For the statements after it, and its outputs."""
    match statement:
        case syntax.Binding(keyword="let" | "var" | "const" | "out"):
            yield statement.keyword, syntax.Name(statement.span, statement.name)
        case syntax.Declaration():
            sizes = (size for size in statement.type.sizes or () if isinstance(size, syntax.Name))
            yield from (("size", size) for size in sizes)
            yield "param" if statement.default else "in", syntax.Name(statement.span, statement.name)
        case syntax.Unpacking(keyword="let" | "var"):
            yield from ((statement.keyword, name) for name in statement.names)
        case syntax.LetRec():
            yield from (named for binding in statement.bindings for named in defined(binding))
        case syntax.Rate():
            yield from (named for inner in statement.body for named in defined(inner))
        case syntax.Invalid():
            yield from (("", syntax.Name(statement.span, name)) for name in statement.names[:1])


def all_defined(statements: Sequence[syntax.Statement]) -> Iterator[Named]:
    for statement in statements:
        yield from all_defined(statement.body) if isinstance(statement, syntax.Block) else defined(statement)
