"""What a stage offers to editors, for the kind of source that it reads."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

from kairo_tool.diagnostics import Diagnostic, Span
from kairo_tool.engine.artifact import Artifact
from kairo_tool.engine.stage import Context
from kairo_tool.errors import KairoError

if TYPE_CHECKING:
    from kairo_tool.engine.pipeline import Step
    from kairo_tool.engine.workspace import Workspace


@dataclass(frozen=True)
class Symbol:
    """Something that a source can name."""

    name: str
    kind: Literal[
        "scene", "function", "constant", "variable", "input", "output", "argument", "keyword", "file"
    ]
    label: str = ""
    """One line of code that describes it."""
    documentation: str = ""
    """In Markdown."""
    place: Span | None = None
    """Of its name, where it is defined."""
    parameters: tuple[str, ...] = ()
    """A function's, each as `label` spells it."""
    last_line: int = 0
    """Of its block, if it has one."""
    members: tuple["Symbol", ...] = ()


class Document(Protocol):
    """One version of a source, which may have errors. Lines and columns count characters, from 1."""

    @property
    def diagnostics(self) -> Sequence[Diagnostic]:
        """Its errors and warnings, and those of the files that it imports."""

    def outline(self) -> Sequence[Symbol]:
        """What it defines at its top."""

    def symbol_at(self, line: int, column: int) -> Symbol | None:
        """What the word there stands for."""

    def completions(self, line: int, column: int) -> Iterable[Symbol]:
        """What may be written there."""

    def call_around(self, line: int, column: int) -> tuple[Symbol, int] | None:
        """The innermost function whose arguments the place is among, and the number of its parameter."""


@runtime_checkable
class Edits(Protocol):
    """A stage with these methods serves `kairo fmt` and `kairo lsp`."""

    def formatted(self, path: str, text: str) -> str:
        """The same program, laid out. Raises `CompileError` if it does not parse."""

    def document(self, context: Context, source: Artifact) -> Document:
        """It is asked for after each edit, and so should be quick."""


def editing_step(workspace: "Workspace") -> tuple["Step", Edits]:
    for name, stage in workspace.plugins.stages.items():
        if ".kairo" in stage.routes and isinstance(stage, Edits):
            return workspace.pipeline.step_of(name), stage
    raise KairoError("no installed stage can edit .kairo sources")
