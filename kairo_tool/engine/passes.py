"""Passes: what plugins add to a stage's own work on IR, and how a stage chooses them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kairo_tool.engine.stage import Options

PHASES = {"kernels": "emit", "nvptx-early": "nvptx", "nvptx-late": "nvptx", "cpu": "cpu"}
"""Each with the stage that runs it. The first is on MLIR, and the others are on LLVM IR."""
EVERY_PASS = "all"


@dataclass(frozen=True)
class Pass:
    """A step on the kernels' MLIR or LLVM IR. Its `phase` says which stage runs it, and when."""

    name: str
    phase: str
    run: str | Callable[[str], str] | Path
    """A pipeline of `mlir-opt` or `opt`; a function from IR text to IR text; or, on LLVM IR, a script whose
    `run(module)` edits an `LlvmModule` in a child process."""
    default: bool = False
    """Whether it runs without being named in `toolchain.toml`."""
    library: Path | None = None
    """A native pass plugin, which `opt` or `mlir-opt` loads before it runs the pipeline."""

    def __post_init__(self) -> None:
        if self.library:
            object.__setattr__(self, "library", Path(self.library).absolute())


class PassOptions(Options):
    """Of a stage that runs passes."""

    passes: list[str] | None = None
    skip_passes: list[str] = []  # noqa: RUF012 - pydantic copies defaults
    extra_passes: list[str] = []  # noqa: RUF012

    def chosen(self, known: Iterable[Pass], phase: str) -> list[Pass]:
        by_name = {each.name: each for each in known if each.phase == phase}
        names = (
            [name for name, each in by_name.items() if each.default] if self.passes is None else self.passes
        )
        wanted = [*names, *(name for name in self.extra_passes if name not in names)]
        return [by_name[name] for name in wanted if name in by_name and name not in self.skip_passes]


class Watch(NamedTuple):
    """What the command line asks about one run of a pass."""

    prints_before: bool = False
    prints_after: bool = False
    is_last: bool = False
    subject: str = ""


class StopAfterPass(BaseException):
    """Ends a stage with the IR that a pass has left. Like an interrupt, it is for no stage to catch."""

    def __init__(self, text: str) -> None:
        self.text = text
