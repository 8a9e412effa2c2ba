"""Where a project's files are."""

import glob
import os
from pathlib import Path

from kairo_tool.errors import KairoError

CONFIG_NAME = "toolchain.toml"
BUILD_FOLDER = "build"


def find_root(start: Path) -> Path | None:
    """The nearest folder, from `start` upwards, that holds a `toolchain.toml`."""
    start = start.resolve()
    return next((folder for folder in (start, *start.parents) if (folder / CONFIG_NAME).is_file()), None)


def require_root() -> Path:
    root = find_root(Path.cwd())
    if root is None:
        raise KairoError(
            f"there is no {CONFIG_NAME} in {Path.cwd()} or above it; `kairo init` makes a project"
        )
    return root


def match_sources(root: Path, pattern: str) -> list[str]:
    """The files that an entry of `sources` stands for, by their paths from the root."""
    pattern = pattern.replace("\\", "/")
    # Unlike Path.glob, this passes over hidden files, such as editors' locks and copies.
    found = glob.glob(pattern, root_dir=root, recursive=True) or [pattern]  # noqa: PTH207
    paths = {os.path.relpath(root / path, root) for path in found if (root / path).is_file()}
    if "**" in pattern:
        paths = {path for path in paths if not path.startswith(f"{BUILD_FOLDER}/")}
    return sorted(paths)
