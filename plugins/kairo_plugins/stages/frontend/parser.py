"""Text to syntax tree."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib import resources
from itertools import pairwise, takewhile
from typing import Any

from lark import Lark, Token, UnexpectedToken

from kairo_plugins.stages.frontend import outline, slashes, syntax, tokens
from kairo_plugins.stages.frontend.syntax_errors import explain
from kairo_plugins.stages.frontend.tree_builder import TreeBuilder, span_of
from kairo_tool.api import CompileError, Diagnostic, Span

MOST_NESTED_BLOCKS = 32

Report = Callable[[Diagnostic], None]


@cache
def _lark() -> Lark:
    grammar = resources.files(__package__).joinpath("grammar.lark").read_text("utf-8")
    starts = ["statement", "heading", "type", "expression", "layout"]
    return Lark(grammar, parser="lalr", lexer="basic", start=starts, maybe_placeholders=True)


def lex(text: str, with_comments: bool = False) -> list[Token]:
    """Those that start with `//` are tokens in any case."""
    return [token for token in _lark().lex(text, with_comments) if token == "\n" or not token.isspace()]


def parse_file(text: str, file: str | Span, report: Report) -> list[syntax.Statement]:
    """The file's statements. One with a syntax error is reported, and stands as `Invalid`.
    A file that is given as a span is all at that place."""
    definitions = outline.outlines(text)
    if isinstance(file, str):
        outline.check_outlines(definitions, text, file)
    bodies: list[list[syntax.Statement]] = [[]]
    braces: list[tuple[Span, syntax.Statement | None]] = []
    for words, end in tokens.statements(_lark().lex(text)):
        statement = None
        if words:
            statement = _statement(words, "heading" if end == "{" else "statement", file, report)
            statement.extent = span_of(file, words[0]), span_of(file, end or words[-1])
            bodies[-1].append(statement)
        if end is None or end.type == "SEPARATOR":
            continue
        brace = span_of(file, end)
        if end == "{":
            if len(braces) == MOST_NESTED_BLOCKS:
                raise CompileError.at(brace, f"blocks are nested beyond the limit of {MOST_NESTED_BLOCKS}")
            if statement is None:
                hint = f"a block follows one of: {', '.join(tokens.HEADINGS)}"
                report(Diagnostic("unexpected '{'", brace, hint))
            bodies.append(statement.body if isinstance(statement, syntax.Block) else [])
            braces.append((brace, statement))
        elif braces:
            bodies.pop()
            _end_block(braces.pop()[1], brace)
        else:
            report(Diagnostic("this '}' closes nothing", brace))
    for brace, statement in braces:
        _end_block(statement, replace(brace, line=text.count("\n") + 2))
        report(Diagnostic("this '{' is never closed", brace))
    ops = {(found.keyword == "scene", found.name): found.ops for found in reversed(definitions)}
    for statement in bodies[0]:
        if isinstance(statement, syntax.Scene | syntax.Function | syntax.Binding):
            statement.ops = ops.get((isinstance(statement, syntax.Scene), statement.name), {})
    return bodies[0]


def _end_block(heading: syntax.Statement | None, end: Span) -> None:
    if heading:
        heading.extent = heading.extent[0], end


def parse_part(text: str, rule: str, span: Span) -> Any:
    """A "type" or an "expression" that stands in another kind of file, all of it at `span`."""
    words, end = next(tokens.statements(_lark().lex(text.replace("\n", " "))))
    if not words or end is not None:
        raise CompileError.at(span, f"expected one {rule}, not {text!r}")
    if _divisors(words, [rule], span):
        raise slashes.ambiguous(span)
    return _parse(words, rule, span)


def _statement(words: list[Token], rule: str, file: str | Span, report: Report) -> syntax.Statement:
    try:
        statement: syntax.Statement = _parse(words, rule, file)
    except CompileError as error:
        if divisors := [d for d in _divisors(words, ["statement", "heading"], file) if d.closes]:
            # The comment has swallowed a bracket or a brace, so more errors would only mislead.
            raise slashes.ambiguous(divisors[0].span) from None
        report(error.diagnostics[0])
        return syntax.Invalid(span_of(file, words[0]), [], _likely_names(words), words[0] == "import")
    statement.divisors = _divisors(words, [rule], file)
    return statement


def _divisors(words: list[Token], rules: list[str], origin: str | Span) -> list[syntax.Divisor]:
    if all(word.type != tokens.SLASHES for word in words):
        return []
    return [found for rule in rules for found in slashes.possible_divisions(_lark(), words, rule, origin)]


def _likely_names(words: list[Token]) -> list[str]:
    """What a statement that does not parse was probably meant to define."""
    names = [str(word) for word in words[:3] if word.type == "NAME"]
    if words[0] in ("let", "var"):
        names += [str(word) for before, word in pairwise(takewhile("=".__ne__, words)) if before == ","]
    if words[:2] == ["let", "rec"]:
        names += [str(word) for word, following in pairwise(words) if following == "="]
    return names


def _parse(words: list[Token], rule: str, origin: str | Span) -> Any:
    words = [word for word in words if word.type != tokens.SLASHES]
    parser = _lark().parse_interactive(start=rule)
    try:
        for word in words:
            parser.feed_token(word)
        tree = parser.feed_token(Token.new_borrow_pos("$END", "", words[-1]))
    except UnexpectedToken as error:
        token, message, hint = explain(error, words, rule, _spell)
        raise CompileError.at(span_of(origin, token), message, hint) from None
    return TreeBuilder(origin).build(tree)


def _spell(terminal: str) -> str:
    return _lark().get_terminal(terminal).pattern.value
