"""What a build tells its user, and how a diagnostic is laid out."""

import os
import sys
import traceback
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kairo_tool.diagnostics import CompileError, Diagnostic, Span
from kairo_tool.engine.inputs import Files
from kairo_tool.errors import KairoError

_WIDEST_EXCERPT = 120


@dataclass(frozen=True)
class StageRun:
    stage: str
    unit: str
    goal: str
    cached: bool
    seconds: float
    why: str = ""
    """It had to run."""


@dataclass(frozen=True)
class Message:
    diagnostic: Diagnostic
    rendered: str


class Listener:
    """Hears of a build as it goes. This one passes warnings to Python's `warnings`."""

    def stage_ran(self, run: StageRun) -> None:
        pass

    def changed(self, text: str) -> None:
        """Of what the build removed from the bundle, or changed in the lock."""

    def hear(self, message: Message) -> None:
        match message.diagnostic.severity:
            case "output":
                self.show(message.diagnostic.message)
            case "remark":
                self.remark(message)
            case _:
                self.warn(message)

    def show(self, output: str) -> None:
        print(output, file=sys.stderr, flush=True)

    def remark(self, message: Message) -> None:
        pass

    def warn(self, message: Message) -> None:
        warnings.warn(message.rendered, stacklevel=2)


class BuildError(CompileError):
    """The errors of a build, with the warnings among them. Its text shows them in their source lines."""

    def __init__(self, messages: Sequence[Message]) -> None:
        super().__init__(*(message.diagnostic for message in messages))
        self.args = ("\n".join(message.rendered for message in messages),)
        self.messages = tuple(messages)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.messages,)


@contextmanager
def rendering_errors(files: Files) -> Iterator[None]:
    """Turn a `CompileError` into a `BuildError`."""
    try:
        yield
    except CompileError as error:
        faults = (each for each in error.diagnostics if each.severity in ("error", "warning"))
        raise BuildError([render(diagnostic, files) for diagnostic in faults]) from None


def debugging() -> bool:
    return os.environ.get("KAIRO_DEBUG", "") not in ("", "0")


def describe_crash(error: BaseException) -> str:
    """An exception that is a fault in code, not in its input."""
    if debugging():
        return "\n" + "".join(traceback.format_exception(error)).rstrip()
    return f"{type(error).__name__}: {error} (KAIRO_DEBUG=1 shows the traceback)"


def diagnostic_from_json(data: Mapping[str, Any]) -> Diagnostic:
    """The inverse of `dataclasses.asdict`."""
    place = Span(**data["place"]) if isinstance(data["place"], dict) else data["place"]
    notes = tuple((text, Span(**span)) for text, span in data["notes"])
    lines = tuple(Span(**line) if isinstance(line, dict) else line for line in data["lines"])
    return Diagnostic(data["message"], place, data["hint"], data["severity"], notes, lines)


def render(diagnostic: Diagnostic, files: Files) -> Message:
    place = diagnostic.place if isinstance(diagnostic.place, Span) else None
    lines = list(_entry(diagnostic.severity, diagnostic.message, place, files))
    if diagnostic.lines:
        lines.append(
            f"  from {_listed((span for span in diagnostic.lines if isinstance(span, Span)), files)}"
        )
    if diagnostic.hint:
        lines.append(f"  hint: {diagnostic.hint}")
    for text, span in diagnostic.notes:
        lines += _entry("note", text, span, files)
    return Message(diagnostic, "\n".join(lines))


def _entry(label: str, text: str, span: Span | None, files: Files) -> Iterator[str]:
    headline, *details = text.split("\n")
    if span is None:
        yield f"{label}: {headline}"
    else:
        rounds = f" (where {span.rounds})" if span.rounds else ""
        yield f"{_shown(span.file, files)}:{span.line}:{span.column}: {label}: {headline}{rounds}"
        yield from _excerpt(span, files)
    yield from (f"  {line}" for line in details)


def _shown(file: str, files: Files) -> str:
    return file if file.startswith("/") else os.path.relpath(files.root / file)


def _listed(spans: Iterable[Span], files: Files) -> str:
    """As in "synth.kairo:3-5, 9"."""
    runs: defaultdict[str, list[list[int]]] = defaultdict(list)
    for file, line in sorted({(span.file, span.line) for span in spans}):
        if runs[file] and runs[file][-1][-1] == line - 1:
            runs[file][-1][1:] = [line]
        else:
            runs[file].append([line])
    spelled = {file: ", ".join("-".join(map(str, run)) for run in each) for file, each in runs.items()}
    return "; ".join(f"{_shown(file, files)}:{lines}" for file, lines in spelled.items())


def _excerpt(span: Span, files: Files) -> Iterator[str]:
    try:
        line = files.read_text(span.file).split("\n")[span.line - 1]
    except (KairoError, IndexError):
        return
    start = max(span.column - 1, 0)
    first = start - _WIDEST_EXCERPT // 2 if start >= _WIDEST_EXCERPT else 0
    last = first + _WIDEST_EXCERPT
    end = min(start + span.length, last)
    before = "..." * (first > 0) + _printable(line[first:start])
    marked = _printable(line[start:end])
    after = _printable(line[end:last]) + "..." * (len(line) > last)
    number = f"{span.line:>4}"
    yield f"{number} | {before}{marked}{after}".rstrip()
    yield f"{' ' * len(number)} | {' ' * _columns(before)}{'^' * max(_columns(marked), 1)}"


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in text.replace("\t", "    "))


def _columns(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))
