"""The line of each key in `toolchain.toml`, which tomllib does not tell."""

import re
from collections import Counter

from kairo_tool.diagnostics import Span
from kairo_tool.project.layout import CONFIG_NAME

KeyPath = tuple[str | int, ...]

_NAME = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_DOTTED = rf"(?P<names>{_NAME}(?:\s*\.\s*{_NAME})*)"
_HEADER = re.compile(rf"\s*\[(?P<array>\[)?\s*{_DOTTED}\s*\]\]?\s*(?:#|$)")
_KEY = re.compile(rf"\s*{_DOTTED}\s*=")


class Places:
    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        self._spans: dict[KeyPath, Span] = {}
        table: KeyPath = ()
        seen: Counter[KeyPath] = Counter()
        for number, line in enumerate(self._lines, 1):
            if match := _HEADER.match(line):
                table = _split(match["names"])
                if match["array"]:
                    seen[table] += 1
                    table = (*table, seen[table] - 1)
                path = table
            elif match := _KEY.match(line):
                path = (*table, *_split(match["names"]))
            else:
                continue
            span = Span(CONFIG_NAME, number, match.start("names") + 1, len(match["names"]))
            for length in range(1, len(path) + 1):
                self._spans.setdefault(path[:length], span)

    def key(self, *path: str | int) -> Span:
        """The place of a key, or else of the nearest table around it."""
        prefixes = (path[:length] for length in range(len(path), 0, -1))
        return next((self._spans[prefix] for prefix in prefixes if prefix in self._spans), Span(CONFIG_NAME))

    def string(self, value: str, *path: str | int) -> Span:
        """The place of a string that is, or is in, a key's value."""
        key = self.key(*path)
        quoted = re.compile(f"[\"']{re.escape(value)}[\"']")
        for number, line in enumerate(self._lines[key.line - 1 :], key.line):
            if match := quoted.search(line):
                return Span(CONFIG_NAME, number, match.start() + 1, len(match[0]))
        return key


def _split(dotted: str) -> KeyPath:
    return tuple(name.strip("\"'") for name in re.findall(_NAME, dotted))
