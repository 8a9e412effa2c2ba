"""What a whole build read and wrote. While all of that is unchanged, there is nothing to do.

Checking a receipt must be quick, so nothing here imports the configuration's models or a plugin.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kairo_tool.engine.fingerprints import digest_code, digest_environment, state_of
from kairo_tool.engine.inputs import Files
from kairo_tool.engine.messages import Listener, StageRun, diagnostic_from_json, render
from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError
from kairo_tool.project.lock import Lock, Versions
from kairo_tool.tools import llvm
from kairo_tool.tools.storage import cache_folder, digest_json, read_record, write_record
from kairo_tool.tools.toolbox import Toolbox


@dataclass(frozen=True)
class Receipt:
    """The dictionaries hold digests, by path or name."""

    environment: str
    code: dict[str, str]
    local_code: list[str]
    """Those of its paths that the project's own plugins name."""
    files: dict[str, tuple[str, str]]
    """For each path, where its links led and the digest of what was there."""
    matches: dict[str, list[str]]
    llvm: str
    tools: dict[str, str]
    programs: list[str]
    """The paths of those tools that are not Kairo's own."""
    versions: Versions
    has_profiles: bool
    outputs: dict[str, str]
    built: list[tuple[str, str, list[str]]]
    """Each scene and target that the build asked for, with its files."""
    units: int
    """How many scenes those are, with no count of a vjp."""
    modules: int
    """How many of them are modules."""
    jobs: list[tuple[str, str, str]]
    """The stage, unit and goal of each."""
    warnings: list[dict[str, Any]]

    @classmethod
    def find(cls, request: Request, folder: Path, files: Files) -> "Receipt | None":
        """The receipt of the same request, if it still holds. Under `--locked`, it must match the lock."""
        data = read_record(_path(request, folder))
        try:
            receipt = cls(**data)
        except TypeError:  # there is none, or another release of Kairo wrote it
            return None
        if not receipt._holds(request, folder, files):
            return None
        if request.is_locked:
            Lock(request.root, is_binding=True).check(receipt.versions)
        return receipt

    def store(self, request: Request, folder: Path) -> None:
        with suppress(OSError):
            write_record(_path(request, folder), vars(self))

    def replay(self, files: Files, listener: Listener) -> None:
        for stage, unit, goal in self.jobs:
            listener.stage_ran(StageRun(stage, unit, goal, cached=True, seconds=0.0))
        for warning in self.warnings:
            listener.hear(render(diagnostic_from_json(warning), files))

    def _holds(self, request: Request, folder: Path, files: Files) -> bool:
        toolbox = Toolbox(
            lambda: llvm.find(llvm.effective_choice(self.llvm, request.root)), root=request.root
        )
        try:
            return (
                all(files.use(path) == tuple(state) for path, state in self.files.items())
                and all(files.match(pattern) == paths for pattern, paths in self.matches.items())
                and all(state_of(folder / path) == value for path, value in self.outputs.items())
                and all(digest_code(Path(path)) == value for path, value in self.code.items())
                and all(toolbox.identity(name) == value for name, value in self.tools.items())
                and digest_environment() == self.environment
            )
        except KairoError:
            return False


def _path(request: Request, folder: Path) -> Path:
    return cache_folder() / "receipts" / digest_json([request.digest, str(folder.absolute())])
