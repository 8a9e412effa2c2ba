"""Where a project's files are."""

import glob
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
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


def bundle_folder(root: Path, profile: str | None) -> Path:
    return root / (f"{BUILD_FOLDER}-{profile}" if profile else BUILD_FOLDER)


def has_wildcard(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def match_sources(root: Path, pattern: str) -> list[str]:
    """The files that an entry of `sources` stands for, by their paths from the root."""
    pattern = pattern.replace("\\", "/")
    found = _glob(root, pattern) or [pattern]
    paths = {_from_root(root, path) for path in found if (root / path).is_file()}
    if "**" in pattern:
        paths = {path for path in paths if not path.startswith(f"{BUILD_FOLDER}/")}
    return sorted(paths - _outputs(root, paths) if has_wildcard(pattern) else paths)


def searched_folders(root: Path, pattern: str, found: Iterable[str], bundle: Path) -> Iterator[Path]:
    """The folders in which a new file or folder could add to what a pattern has `found`."""
    parts = pattern.replace("\\", "/").split("/")
    first = next((index for index, part in enumerate(parts) if has_wildcard(part)), None)
    if first is None:
        return
    top = root / "".join(f"{part}/" for part in parts[:first])
    yield top
    # A tree that holds the bundle and no source is a build's, and changes every time.
    with_sources = {folder for path in found for folder in (root / path).parents}
    of_profiles = (manifest.parent for manifest in root.glob(f"{BUILD_FOLDER}-*/manifest.json"))
    outputs = (
        {root / BUILD_FOLDER, *of_profiles, bundle, *bundle.parents} - with_sources - {top, *top.parents}
    )
    for length in range(first + 1, len(parts) + (parts[-1] == "**")):
        folders = (root / path for path in _glob(root, "/".join(parts[:length]) + "/"))
        yield from (folder for folder in folders if outputs.isdisjoint((folder, *folder.parents)))


def _glob(root: Path, pattern: str) -> list[str]:
    # Unlike Path.glob, this passes over hidden files, such as editors' locks and copies.
    return glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207


def _from_root(root: Path, path: str) -> str:
    file = root / path
    if ".." in file.parts:  # after a symbolic link, only the file system knows where it leads
        return os.path.relpath(file.parent.resolve() / file.name, root.resolve())
    return os.path.relpath(file, root)


def _outputs(root: Path, paths: set[str]) -> set[str]:
    """Those that some build wrote: a bundle's manifest, and what it lists."""
    outputs = set()
    for folder in {folder for name in set(map(os.path.dirname, paths)) for folder in Path(name, "_").parents}:
        with suppress(OSError, ValueError, RecursionError, KeyError, TypeError, AttributeError):
            manifest = json.loads((root / folder / "manifest.json").read_bytes())
            targets = (
                target for scene in manifest["scenes"].values() for target in scene["targets"].values()
            )
            listed = [*manifest.get("ir", ()), *(path for target in targets for path in target["files"])]
            outputs |= {str(folder / path) for path in ("manifest.json", *listed)}
    return outputs
