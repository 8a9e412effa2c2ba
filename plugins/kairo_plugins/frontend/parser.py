"""Text to syntax tree."""

from collections.abc import Callable
from functools import cache
from importlib import resources
from typing import Any

from lark import Lark, Token, UnexpectedToken

from kairo_plugins.frontend import syntax, tokens
from kairo_plugins.frontend.tree_builder import TreeBuilder, span_of
from kairo_tool.api import CompileError, Diagnostic, Span, did_you_mean

MOST_NESTED_BLOCKS = 32
_KEYWORDS = (
    "import const fn return scene in param let rec var flow rate at out if then else and or not true false"
)
_HEADINGS = ("scene", "fn", "flow", "rate", "at")
_STRAY_HINTS = {
    "^": "a power is written **",
    "'": 'strings take double quotes: "text"',
    '"': "the string is not closed on this line",
    "&": "write 'and'",
    "|": "write 'or', or '|>' for a pipe",
    "!": "write 'not'",
    "?": "write: if c then a else b",
}


@cache
def _lark() -> Lark:
    grammar = resources.files(__package__).joinpath("grammar.lark").read_text("utf-8")
    starts = ["statement", "heading", "type", "expression", "layout"]
    return Lark(grammar, parser="lalr", lexer="basic", start=starts, maybe_placeholders=True)


def parse_file(text: str, file: str, report: Callable[[Diagnostic], None]) -> list[syntax.Statement]:
    """The file's statements. One with a syntax error is reported, and stands as `Invalid`."""
    top: list[syntax.Statement] = []
    open_blocks: list[tuple[list[syntax.Statement], Span]] = []
    for words, end in tokens.statements(_lark().lex(text)):
        body: list[syntax.Statement] = []
        if words:
            try:
                statement = _parse(words, "heading" if end == "{" else "statement", file)
            except CompileError as error:
                report(error.diagnostics[0])
                name = next((str(word) for word in words[:3] if word.type == "NAME"), None)
                statement = syntax.Invalid(span_of(file, words[0]), name)
            (open_blocks[-1][0] if open_blocks else top).append(statement)
            body = statement.body if isinstance(statement, syntax.Block) else []
        if end is not None and end == "{":
            if len(open_blocks) == MOST_NESTED_BLOCKS:
                raise CompileError.at(
                    span_of(file, end), f"blocks are nested beyond the limit of {MOST_NESTED_BLOCKS}"
                )
            if not words:
                report(
                    Diagnostic(
                        "unexpected '{'",
                        span_of(file, end),
                        f"a block follows one of: {', '.join(_HEADINGS)}",
                    )
                )
            open_blocks.append((body, span_of(file, end)))
        elif end is not None and end == "}":
            if open_blocks:
                open_blocks.pop()
            else:
                report(Diagnostic("this '}' closes nothing", span_of(file, end)))
    for _, brace in open_blocks:
        report(Diagnostic("this '{' is never closed", brace))
    return top


def parse_part(text: str, rule: str, span: Span) -> Any:
    """A "type" or an "expression" that stands in another kind of file, all of it at `span`."""
    words, _ = next(tokens.statements(_lark().lex(text.replace("\n", " "))))
    if not words:
        raise CompileError.at(span, f"expected a{'n' * (rule == 'expression')} {rule}, not {text!r}")
    return _parse(words, rule, span)


def _parse(words: list[Token], rule: str, origin: str | Span) -> Any:
    parser = _lark().parse_interactive(start=rule)
    try:
        for word in words:
            parser.feed_token(word)
        tree = parser.feed_eof(words[-1])
    except UnexpectedToken as error:
        raise CompileError(_explain(error, words, rule, origin)) from None
    return TreeBuilder(origin).build(tree)


def _explain(error: UnexpectedToken, words: list[Token], rule: str, origin: str | Span) -> Diagnostic:
    token, first = error.token, words[0]
    if rule == "statement" and first in _HEADINGS and (token is first or token.type == "$END"):
        return Diagnostic(f"'{first}' needs a block", span_of(origin, first), "put its statements in { }")
    if token.type == "$END":
        opened = [word for word in words if word in ("(", "[")]
        if len(opened) > sum(word in (")", "]") for word in words):
            return Diagnostic(f"this '{opened[0]}' is never closed", span_of(origin, opened[0]))
        return Diagnostic(f"the line ends after '{words[-1]}'", span_of(origin, words[-1]), _expected(error))
    if token.type == "STRAY":
        return Diagnostic(
            f"unexpected character {str(token)!r}", span_of(origin, token), _STRAY_HINTS.get(token, "")
        )
    misspelt = first.type == "NAME" and token in words[:2] and did_you_mean(first, _KEYWORDS.split())
    if misspelt and rule in ("statement", "heading"):
        return Diagnostic(f"unknown statement '{first}'", span_of(origin, first), misspelt)
    if token in _KEYWORDS.split() and "NAME" in error.expected:
        return Diagnostic(
            f"'{token}' is a keyword, and cannot stand here", span_of(origin, token), _expected(error)
        )
    return Diagnostic(f"unexpected '{token}'", span_of(origin, token), _expected(error))


def _expected(error: UnexpectedToken) -> str:
    names = error.expected
    if "STRING" in names and "NUMBER" in names:
        return "expected a value"
    if "PIPE" in names or len(names) > 5:
        return ""
    described = {"NAME": "a name", "NUMBER": "a number", "STRING": "a string", "$END": "the line's end"}
    spelled = (
        described.get(name) or f"'{_lark().get_terminal(name).pattern.value}'" for name in sorted(names)
    )
    return f"expected {' or '.join(spelled)}"
