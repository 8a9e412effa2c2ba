"""PTX text as a sequence of tokens, with a cursor for parsers."""

import re
from collections.abc import Callable
from typing import TypeVar

from kairo_tool.errors import KairoError

T = TypeVar("T")

END = "end of file"

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT_OR_STRING = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TOKEN = re.compile(
    rf"""
      [A-Za-z_$%][\w$]*(?:(?:\.|::)\w+)*    # a name, or an opcode with its modifiers
    | \.[A-Za-z_]\w*(?:::\w+)*              # a directive
    | \d*\.\d+(?:[eE][-+]?\d+)?
    | \d+\.?[eE][-+]?\d+
    | \d\w*\.?
    | {_STRING}
    | \S
    """,
    re.VERBOSE | re.ASCII,
)
_NAME = re.compile(r"[A-Za-z_$%]")
_INTEGER = re.compile(r"(0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|(0[0-7]{0,22})|[1-9][0-9]{0,19})U?")


def is_name(token: str) -> bool:
    return token != END and _NAME.match(token) is not None


def integer_value(token: str) -> int | None:
    match = _INTEGER.fullmatch(token)
    return int(match[1], 8 if match[2] else 0) if match else None


def _blank_comment(match: re.Match[str]) -> str:
    text = match[0]
    return text if text.startswith('"') else " " + "\n" * text.count("\n")


class Tokens:
    """A cursor over the tokens of one PTX text. Past the last one it stays at `END`."""

    def __init__(self, ptx: str, source_name: str) -> None:
        self._source_name = source_name
        self._tokens: list[tuple[str, int]] = [
            (token, number)
            for number, line in enumerate(_COMMENT_OR_STRING.sub(_blank_comment, ptx).split("\n"), start=1)
            for token in _TOKEN.findall(line)
        ]
        self._tokens.append((END, self._tokens[-1][1] if self._tokens else 1))
        self._position = 0
        self.current, self.line = self._tokens[0]

    def error(self, message: str) -> KairoError:
        return KairoError(f"{self._source_name}:{self.line}: {message}")

    def unexpected(self, wanted: str) -> KairoError:
        found = END if self.current == END else repr(self.current[:40])
        return self.error(f"expected {wanted}, found {found}")

    def take(self) -> str:
        token = self.current
        if token == END:
            raise self.error("the PTX ends too early")
        self._position += 1
        self.current, self.line = self._tokens[self._position]
        return token

    def accept(self, token: str) -> bool:
        found = self.current == token
        if found:
            self.take()
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(f"'{token}'")

    def name(self) -> str:
        if not is_name(self.current):
            raise self.unexpected("a name")
        return self.take()

    def integer(self) -> int:
        value = integer_value(self.current)
        if value is None:
            raise self.unexpected("an integer")
        self.take()
        return value

    def separated(self, item: Callable[[], T]) -> list[T]:
        """One or more items with commas between them."""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def until(self, closer: str, item: Callable[[], T]) -> list[T]:
        """Any number of items with commas between them, and then `closer`."""
        items = [] if self.current == closer else self.separated(item)
        self.expect(closer)
        return items

    def skip_line(self) -> None:
        line = self.line
        while self.line == line and self.current != END:
            self.take()

    def skip_past(self, token: str) -> None:
        while self.take() != token:
            pass
