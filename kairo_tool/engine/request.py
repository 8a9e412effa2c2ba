"""What a build is asked to make."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from kairo_tool.errors import KairoError
from kairo_tool.project.layout import find_root, require_root
from kairo_tool.tools.storage import digest_json

_WITHOUT_EFFECT = ("jobs", "is_locked", "is_offline")


@dataclass(frozen=True)
class Request:
    root: Path
    """The folder that the paths of sources start from."""
    in_project: bool = True
    """Whether the root has a `toolchain.toml` to obey."""
    source: str | None = None
    """One file to build in place of the project's sources."""
    text: str | None = None
    """The content of `source`, if it is not on disk."""
    scenes: tuple[str, ...] = ()
    """None named means all; so too for `targets`."""
    targets: tuple[str, ...] = ()
    defines: Mapping[str, str] = field(default_factory=dict)
    input_rates: Mapping[str, int] = field(default_factory=dict)
    """The rates of sound files, by input. The first is also the audio rate."""
    gradients: bool = False
    """Whether every scene is to have a `vjp`, and not only those that the project names."""
    profile: str | None = None
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By stage. They are laid over those of `toolchain.toml`."""
    extra_passes: Sequence[str] = ()
    skip_passes: Sequence[str] = ()
    print_before: Sequence[str] = ()
    """Passes, or "all"; so too for `print_after`."""
    print_after: Sequence[str] = ()
    last_pass: str | None = None
    """The stage that runs it stops after it, and gives the IR of that moment."""
    keeps_ir: bool = False
    jobs: int | None = None
    is_locked: bool = False
    is_offline: bool = False

    @classmethod
    def for_project(cls) -> "Request":
        """The project around the current folder."""
        return cls(require_root())

    @classmethod
    def for_surroundings(cls) -> "Request":
        """The project around the current folder, if there is one."""
        root = find_root(Path.cwd())
        return cls(root or Path.cwd(), in_project=root is not None)

    @classmethod
    def for_file(cls, file: Path) -> "Request":
        """One file, with the settings and plugins of the project that it lies in, if any."""
        if not file.is_file():
            raise KairoError(f"{file} is a folder" if file.is_dir() else f"there is no file {file}")
        return cls.for_path(file)

    @classmethod
    def for_path(cls, file: Path) -> "Request":
        """The same for one that may not have been saved yet."""
        folder = file.absolute().parent.resolve()
        root = find_root(folder)
        return cls(root or folder, root is not None, os.path.relpath(folder / file.name, root or folder))

    @classmethod
    def for_text(cls, text: str, gradients: bool = False) -> "Request":
        return cls(Path.cwd(), in_project=False, source="<text>.kairo", text=text, gradients=gradients)

    @property
    def digest(self) -> str:
        """Equal for requests that make the same of the same files."""
        return digest_json({**asdict(self), "root": str(self.root), **dict.fromkeys(_WITHOUT_EFFECT)})
