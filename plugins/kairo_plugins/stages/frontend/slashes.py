"""`//` starts a comment, but Python's users write it for floor division. Where it could be either, it is
refused: that is where the line would read on with a `/` in its place, over names that are in scope."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from lark import Lark, Token, UnexpectedToken
from lark.parsers.lalr_interactive_parser import InteractiveParser

from kairo_plugins.stages.frontend import syntax, tokens
from kairo_plugins.stages.frontend.tokens import depth_change
from kairo_plugins.stages.frontend.tree_builder import span_of
from kairo_tool.api import CompileError, KairoError, Span, parse_quantity

_DIVISION, _END = Token("DIVISION", "/"), Token("$END", "")


def ambiguous(span: Span) -> CompileError:
    hint = "write floor_div(a, b) to divide, or start a comment with #"
    return CompileError.at(span, "this '//' starts a comment, but reads as a floor division", hint)


def possible_divisions(
    lark: Lark, words: Sequence[Token], rule: str, origin: str | Span
) -> Iterator[syntax.Divisor]:
    """Of the comments among a statement's words."""
    parser = lark.parse_interactive(start=rule)
    for word, following in pairwise([*words, _END]):
        if word.type != tokens.SLASHES:
            if not _feeds(parser, word):
                return
        elif divisor := _divisor(lark, _fork(parser), word, following):
            place = span_of(origin, Token.new_borrow_pos(word.type, "//", word))
            yield syntax.Divisor(place, *_names(divisor), _closes(divisor, word))


def _divisor(lark: Lark, parser: InteractiveParser, comment: Token, following: Token) -> list[Token]:
    """The comment's words, if the statement can go on with them, and then end or go on to `following`."""
    divisor: list[Token] = []
    while _feeds(parser, _DIVISION):
        (words, _), *later = tokens.statements(lark.lex(comment[2:]))
        code = [word for word in words if word.type != tokens.SLASHES]
        if not code or code[0].type == "STRING" or not all(_feeds(parser, word) for word in code):
            break
        divisor += [_DIVISION, *code]
        can_end = any(_feeds(_fork(parser), end) for end in (_END, following))
        if can_end and all(tokens.may_be_statement(statement) for statement, _ in later):
            return divisor if all(map(_is_well_spelled, divisor)) else []
        if words[-1].type != tokens.SLASHES:
            break
        comment = words[-1]
    return []


def _names(words: list[Token]) -> tuple[list[str], list[str]]:
    """Those of values, and those of functions."""
    values, functions = list[str](), list[str]()
    for before, word, after in zip(words, words[1:], [*words[2:], _END], strict=False):
        if word.type == "NAME" and after != "=":
            (functions if after == "(" or before == "|>" else values).append(str(word))
    return values, functions


def _closes(words: list[Token], comment: Token) -> bool:
    depth = sum(map(depth_change, words))
    return depth < 0 or "{" in comment or not {",", "then", "else"}.isdisjoint(words)


def _is_well_spelled(word: Token) -> bool:
    """The lexer takes "2nd" for a number."""
    try:
        return word.type != "NUMBER" or bool(parse_quantity(word))
    except KairoError:
        return False


def _fork(parser: InteractiveParser) -> InteractiveParser:
    # The trees that forks share are spoilt, but none is used.
    fork: InteractiveParser = parser.copy(deepcopy_values=False)  # type: ignore[no-untyped-call]
    return fork


def _feeds(parser: InteractiveParser, word: Token) -> bool:
    try:
        parser.feed_token(word)
    except UnexpectedToken:
        return False
    return True
