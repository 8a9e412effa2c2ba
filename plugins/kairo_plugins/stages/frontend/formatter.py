"""Lays a source out. It sets spaces, indentation and blank lines, and leaves the author's line breaks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from lark import Token

from kairo_plugins.stages.frontend import tokens
from kairo_plugins.stages.frontend.parser import lex, parse_file
from kairo_tool.api import CompileError, Diagnostic

_INDENT = "  "
_COMMENTS = ("COMMENT", tokens.SLASHES)
_OPENING, _CLOSING = ("(", "["), (")", "]")


def formatted(path: str, text: str) -> str:
    faults: list[Diagnostic] = []
    parse_file(text, path, faults.append)
    if faults:
        raise CompileError(*faults)
    spacing = _Spacing(text)
    return "".join(f"{line}\n" for line in _indented(_lines(lex(text, with_comments=True)), spacing))


class _Spacing:
    """What only a token's statement can tell. Tokens go by their offsets."""

    def __init__(self, text: str) -> None:
        self.starts: set[int | None] = set()
        """The first word of each statement."""
        self._tight_before: set[int | None] = set()
        self._tight_after: set[int | None] = set()
        for words, _ in tokens.statements(lex(text)):
            if code := [word for word in words if word.type != tokens.SLASHES]:
                self.starts.add(code[0].start_pos)
                self._read(code)

    def _read(self, words: Sequence[Token]) -> None:
        brackets, is_type = list[str](), False
        for before, word in zip([None, *words], words, strict=False):
            if not brackets and word in (":", "="):
                is_type = word == ":"
            is_angle = is_type and not brackets and word in ("<", ">")
            is_applied = tokens.ends_an_operand(before) or before == "flow" or (is_type and not brackets)
            is_sign = word in ("+", "-") and not (
                tokens.ends_an_operand(before) or (before and before.type == "STRING")
            )
            binds = (word == "=" and bool(brackets)) or (word == ":" and bool(brackets))
            if word in (*_CLOSING, ",", ":") or is_angle or binds or (word in _OPENING and is_applied):
                self._tight_before |= set() if before == "," and word == ":" else {word.start_pos}
            if (
                word in _OPENING
                or is_sign
                or binds
                or (is_angle and word == "<")
                or (word.startswith("-") and word.type == "NUMBER")
            ):
                self._tight_after.add(word.start_pos)
            brackets = (
                [*brackets, word] if word in _OPENING else brackets[:-1] if word in _CLOSING else brackets
            )

    def between(self, before: Token, word: Token) -> str:
        if word.type in _COMMENTS:
            return "  "
        is_tight = before.start_pos in self._tight_after or word.start_pos in self._tight_before
        return "" if is_tight or word == ";" or (before, word) == ("{", "}") else " "


def _lines(words: Sequence[Token]) -> list[list[Token]]:
    """A block stays on one line, or else its braces end a line and start one."""
    opened, spread = list[Token](), set[int | None]()
    for word in words:
        if word == "{":
            opened.append(word)
        elif word == "}" and (opening := opened.pop()).line != word.line:
            spread |= {opening.start_pos, word.start_pos}
    lines: list[list[Token]] = [[]]
    for word in words:
        line = lines[-1]
        follows_a_brace = line and line[-1].start_pos in spread and word.type not in (*_COMMENTS, "SEPARATOR")
        if word == "\n" or follows_a_brace or (word == "}" and word.start_pos in spread and line):
            lines.append([])
        if word == "{":
            while len(lines) > 1 and not lines[-1] and not (lines[-2] and lines[-2][-1].type in _COMMENTS):
                lines.pop()
        is_idle = word == ";" and (not line or line[-1] in (";", "{") or line[-1].start_pos in spread)
        if word != "\n" and not is_idle:
            lines[-1].append(word)
    return [
        [word for word, after in pairwise([*line, None]) if word and not _ends_nothing(word, after)]
        for line in lines
    ]


def _ends_nothing(word: Token, after: Token | None) -> bool:
    return word == ";" and after is not None and after == "}"


@dataclass
class _Nesting:
    blocks: int = 0
    brackets: list[int] = field(default_factory=list)
    """For each that is open, the depth of its line."""

    def depth_of(self, first: Token | None, is_start: bool) -> int:
        """Of a line whose code, or else the next code, begins with that word."""
        if self.brackets:
            return self.brackets[-1] + 1
        return self.blocks + (first is not None and not is_start and first not in ("{", "}", ";"))

    def enter(self, line: Sequence[Token], depth: int) -> None:
        for word in line:
            self.blocks += (word == "{") - (word == "}")
            if word in _OPENING:
                self.brackets.append(depth)
            elif word in _CLOSING:
                depth = min(depth, self.brackets.pop())


def _indented(lines: Sequence[Sequence[Token]], spacing: _Spacing) -> Iterator[str]:
    following: list[Token | None] = [None]
    for line in reversed(lines):
        following.append(line[0] if line and line[0].type not in _COMMENTS else following[-1])
    nesting, is_apart, may_be_apart = _Nesting(), False, False
    for line, code in zip(lines, reversed(following), strict=False):
        if not line:
            is_apart = True
            continue
        closes = line[0] in ("}", *_CLOSING)
        if is_apart and may_be_apart and not closes:
            yield ""
        depth = nesting.depth_of(code, code is not None and code.start_pos in spacing.starts) - closes
        yield (
            _INDENT * depth + "".join([line[0], *(spacing.between(a, b) + b for a, b in pairwise(line))])
        ).rstrip()
        nesting.enter(line, depth)
        last = next((word for word in reversed(line) if word.type not in _COMMENTS), None)
        is_apart, may_be_apart = False, last not in ("{", *_OPENING)
