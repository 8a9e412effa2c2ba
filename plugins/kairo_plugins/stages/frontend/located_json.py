"""JSON whose objects remember where they stood, so that errors can point at a key."""

import bisect
import json
import json.decoder
import json.scanner
import math
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from typing import Any

from kairo_tool.api import CompileError, Diagnostic, Span, did_you_mean

_NOUNS: dict[type, str] = {str: "a string", list: "a list", dict: "an object"}
_LONGEST_SPAN = 80
_NEAR, _NEAR_A_PRESENT_KEY = 0.75, 0.85


class Object(dict[str, Any]):
    span: Span
    spans: dict[str, Span]
    """Of each key's value."""

    def take(self, key: str, kind: type, default: Any = None) -> Any:
        """The value of `key`, which must be there unless there is a default."""
        value = self.get(key)
        if value is None and default is None:
            if key in self:
                raise CompileError.at(self.spans[key], f'"{key}" cannot be null')
            near = did_you_mean(key, self).replace("did you mean", "is it misspelt as")
            raise CompileError.at(self.span, f'this object needs the key "{key}"', near)
        if value is not None and not isinstance(value, kind):
            raise CompileError.at(self.spans[key], f'"{key}" must be {_NOUNS[kind]}')
        return default if value is None else value

    def objects(self, key: str, default: Any = None) -> list["Object"]:
        items: list[Object] = self.take(key, list, default)
        if not all(isinstance(item, Object) for item in items):
            raise CompileError.at(self.spans[key], f'"{key}" must be a list of objects')
        return items

    def check_keys(
        self, known: Sequence[str], report: Callable[[Diagnostic], None], free: bool = False
    ) -> None:
        """A near miss of a known key is an error. Any other is a warning, unless others are `free`."""
        for key in self:
            if key in known:
                continue
            if meant := self._meant_by(key, known):
                report(Diagnostic(f'unknown key "{key}"', self.spans[key], f"did you mean '{meant}'?"))
            elif not free:
                hint = did_you_mean(key, known)
                report(Diagnostic(f'the key "{key}" is ignored', self.spans[key], hint, "warning"))

    def _meant_by(self, key: str, known: Sequence[str]) -> str | None:
        """A key that is there already is less likely meant, as "nodes" is by "notes"."""
        likeness = {name: SequenceMatcher(None, letters(key), letters(name)).ratio() for name in known}
        nearest = max(known, key=likeness.__getitem__)
        return nearest if likeness[nearest] >= (_NEAR_A_PRESENT_KEY if nearest in self else _NEAR) else None


def letters(key: str) -> str:
    """The same for "sample_rate", "sample-rate" and "sampleRate"."""
    return "".join(filter(str.isalnum, key.casefold()))


def _finite(digits: str) -> float:
    if math.isinf(number := float(digits)):
        raise ValueError(digits)
    return number


def parse(text: str, file: str) -> Any:
    line_starts = [0, *(offset + 1 for offset, character in enumerate(text) if character == "\n")]

    def span(start: int, end: int) -> Span:
        line = bisect.bisect_right(line_starts, start)
        first_line = text[start : min(end, start + _LONGEST_SPAN)].partition("\n")[0]
        return Span(file, line, start - line_starts[line - 1] + 1, len(first_line) or 1)

    def parse_object(position: tuple[str, int], strict: bool, scan: Any, *hooks: Any) -> tuple[Object, int]:
        spans = []

        def scan_value(string: str, start: int) -> tuple[Any, int]:
            value, end = scan(string, start)
            spans.append(span(start, end))
            return value, end

        pairs, end = json.decoder.JSONObject(position, strict, scan_value, None, list)  # type: ignore[attr-defined]
        result = Object()
        result.span, result.spans = span(position[1] - 1, position[1]), {}
        for (key, value), place in zip(pairs, spans, strict=True):
            if key in result:
                raise CompileError.at(place, f'the key "{key}" appears twice')
            result[key], result.spans[key] = value, place
        return result, end

    decoder: Any = json.JSONDecoder(parse_float=_finite)
    decoder.parse_object = parse_object
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        hint = "JSON has double quotes, no comments, and no comma before a closing bracket"
        raise CompileError.at(
            Span(file, error.lineno, error.colno), f"invalid JSON: {error.msg}", hint
        ) from None
    except (RecursionError, ValueError):
        raise CompileError.at(
            Span(file), "the JSON's nesting or one of its numbers is beyond the limit"
        ) from None
