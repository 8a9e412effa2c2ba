"""Errors and warnings that point at a place in the user's files."""

from dataclasses import dataclass
from typing import Literal

from kairo_tool.errors import KairoError


@dataclass(frozen=True)
class Span:
    """A stretch of one line. `file` is relative to the project; lines and columns count from 1."""

    file: str
    line: int = 1
    column: int = 1
    length: int = 1
    rounds: str = ""
    """Those of the `for` loops around it, as in "k = 3"."""


@dataclass(frozen=True)
class Diagnostic:
    """One message. Stages after the frontend know no lines, and give the op's id as the place."""

    message: str
    place: Span | int | None = None
    hint: str = ""
    severity: Literal["error", "warning", "remark", "output"] = "error"
    """An "output" is shown as it is: IR that was asked for, or what a pass printed."""
    notes: tuple[tuple[str, Span], ...] = ()
    lines: tuple[Span | int, ...] = ()
    """Places that it is about as a whole. They are listed, and not shown."""


class CompileError(KairoError):
    """One or more errors in the user's sources or configuration."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__("\n".join(diagnostic.message for diagnostic in diagnostics))
        self.diagnostics = diagnostics

    @classmethod
    def at(cls, place: Span | int | None, message: str, hint: str = "") -> "CompileError":
        return cls(Diagnostic(message, place, hint))
