"""A rule that tells GNU Make and Ninja what a bundle was made of."""

import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from kairo_tool.engine.receipt import Receipt
from kairo_tool.errors import KairoError
from kairo_tool.tools.storage import write_whole

_UNSPELLABLE = re.compile(r"[\x00-\x1f\x7f;|=*?<>^`\\]|\)$|&$")
"""Either program would read these as something else, however they were escaped."""
_ALWAYS = ".kairo-always"


def check_target(manifest: str) -> None:
    if _UNSPELLABLE.search(manifest):
        raise KairoError(f"Make and Ninja cannot both read the name {manifest!r}; choose another with --out")


def write_depfile(path: Path, manifest: str, root: Path, receipt: Receipt) -> None:
    """Paths start from the current folder. Each has an empty rule too, so that removing it is no error."""
    names = []
    for name in sorted({os.path.relpath(source) for source in _sources(root, receipt, Path(manifest), path)}):
        if _UNSPELLABLE.search(name):
            warnings.warn(
                f"a depfile cannot name {name!r}, so the bundle will always seem stale", stacklevel=1
            )
        names.append(_ALWAYS if _UNSPELLABLE.search(name) else _escaped(name))
    names = list(dict.fromkeys(names))
    text = (
        " \\\n  ".join([f"{_escaped(manifest)}:", *names]) + "\n" + "".join(f"\n{name}:\n" for name in names)
    )
    try:
        write_whole(path.resolve(), os.fsencode(text))
    except OSError as error:
        raise KairoError(f"cannot write {path}: {error.strerror}") from None


def _sources(root: Path, receipt: Receipt, *outputs: Path) -> Iterator[Path]:
    yield from (root / name for name in receipt.files if os.path.isfile(root / name))  # noqa: PTH113 - never raises
    for code in (Path(name) for name in receipt.local_code):
        yield from (code, *(file for file in code.rglob("*") if "__pycache__" not in file.parts))
    # A new source shows in its folder's time. So would the outputs, and that would never settle.
    for pattern, found in receipt.matches.items():
        if fixed := re.match(r"((?:[^*?[/]*/)*)[^/]*[*?[]", pattern):
            for folder in {root / fixed[1], *((root / name).parent for name in found)}:
                holds_outputs = any(output.resolve().is_relative_to(folder.resolve()) for output in outputs)
                if folder.is_dir() and folder != root and not holds_outputs:
                    yield folder


def _escaped(name: str) -> str:
    return re.sub(r"([ #:])", r"\\\1", "./" * name.startswith("~") + name).replace("$", "$$")
