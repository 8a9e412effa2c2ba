"""Cuts a file's tokens into statements and braces."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

from lark import Token

SLASHES = "SLASHES"
"""The type of a comment that starts with `//`."""
HEADINGS = ("scene", "fn", "flow", "rate", "at", "for")
_STARTS_A_STATEMENT = (
    "import", "const", "fn", "return", "scene", "in", "param", "let", "var", "flow", "at", "out",
)  # fmt: skip
KEYWORDS = (*_STARTS_A_STATEMENT, "rate", "rec", "if", "then", "else", "and", "or", "not", "true", "false")
_CONTINUED_AFTER = {
    "+", "-", "*", "/", "%", "@", "**", "<", ">", "<=", ">=", "==", "!=", "|>", "and", "or", "not",
    ",", "=", "if", "then", "else",
}  # fmt: skip
_CONTINUED_BEFORE = {"|>", "then", "else", "{"}


def statements(tokens: Iterable[Token]) -> Iterator[tuple[list[Token], Token | None]]:
    """Each statement's tokens, which may be none, and what ends it: a separator, a brace, or None.
    Of the `//` comments, those that follow an operand are among them."""
    current: list[Token] = []
    depth = 0
    for token, following in pairwise([*_without_blank_lines(tokens), None]):
        assert token is not None
        if token == "\n" and current and _continues(current, depth, following):
            continue
        if token.type in ("SEPARATOR", "OPEN_BRACE", "CLOSE_BRACE"):
            yield _with_keywords(current), token
            current, depth = [], 0
        else:
            depth += depth_change(token)
            _append(current, token)
    yield _with_keywords(current), None


def depth_change(word: Token) -> int:
    """1 if it opens a bracket, and -1 if it closes one."""
    return (word in ("(", "[")) - (word in (")", "]"))


def _with_keywords(words: list[Token]) -> list[Token]:
    """`for` and `until` start a statement only where it could be no assignment."""
    depths = accumulate(map(depth_change, words))
    assigns = any(word == "=" and not depth for word, depth in zip(words, depths, strict=True))
    if words[:1] in (["for"], ["until"]) and len(words) > 1 and not assigns:
        return [Token.new_borrow_pos(words[0].upper(), words[0], words[0]), *words[1:]]
    return words


def may_be_statement(words: list[Token]) -> bool:
    return (
        not words
        or words[0] in _STARTS_A_STATEMENT
        or words[0].type in ("FOR", "UNTIL")
        or words[1:2] == ["="]
    )


def _without_blank_lines(tokens: Iterable[Token]) -> Iterator[Token]:
    previous = None
    for token in tokens:
        if token.type == SLASHES and not ends_an_operand(previous):
            continue
        if not token == previous == "\n":
            yield token
        previous = token


def ends_an_operand(token: Token | None) -> bool:
    return token is not None and (token.type in ("NAME", "NUMBER", "TRUE", "FALSE") or token in (")", "]"))


def _continues(current: list[Token], depth: int, following: Token | None) -> bool:
    # An unclosed bracket or a dangling operator is then reported on its own line, not on a later one.
    if following is None or following in _STARTS_A_STATEMENT or following == "}":
        return False
    if depth > 0 or following in _CONTINUED_BEFORE:
        return True
    closes_a_type = current[0] == "in" and current[-1] == ">"
    return current[-1] in _CONTINUED_AFTER and not closes_a_type


def _append(current: list[Token], token: Token) -> None:
    """A sign belongs to a number of decibels: -6dB is a half, not minus two."""
    if token.type == "NUMBER" and token.endswith("dB") and current[-1:] == ["-"]:
        before = current[-2] if len(current) > 1 else None
        if not (ends_an_operand(before) or (before and before.type == SLASHES)):
            token = Token.new_borrow_pos("NUMBER", f"-{token}", current.pop())
    current.append(token)
