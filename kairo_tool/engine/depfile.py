"""A rule that tells GNU Make, Ninja and CMake what a bundle was made of."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kairo_tool.engine.fingerprints import links_to, names_in, tree
from kairo_tool.engine.receipt import Receipt
from kairo_tool.errors import KairoError
from kairo_tool.project.layout import searched_folders
from kairo_tool.tools.storage import digest, write_whole

_PLAIN = re.compile(r"(?:[-\w./+,@ ]|[^\x00-\x7f])+(?<! )")
"""The names that all three read alike, once their spaces are escaped."""
_IMPOSSIBLE_TARGET = re.compile(r"[\x00-\x1f\x7f;|=*?<>^`\\]")


class Depfile:
    def __init__(self, path: Path, target: str, start: Path) -> None:
        """`target` is the manifest as the rule must spell it, and `start` is the folder that the command
        started in. The rule's paths start there too, unless the target is absolute."""
        if target.startswith("/") and "%" in target:  # only Make can read that; CMake takes either form
            target = os.path.relpath(target, start)
        if _IMPOSSIBLE_TARGET.search(target):
            raise KairoError(
                f"Make and Ninja cannot both read the name {target!r}; choose another with --out"
            )
        self._path, self._target, self._start = path, target, start
        self._aliases = Path(os.path.realpath(path.parent), f".{path.name}.links")

    def write(self, root: Path, bundle: Path, receipt: Receipt) -> None:
        """Each path has an empty rule too, so that removing it is no error."""
        paths = sorted({Path(os.path.realpath(path)) for path in _inputs(root, bundle.resolve(), receipt)})
        aliases = {path: self._aliases / digest(bytes(path))[:16] for path in paths if not self._name(path)}
        names = [self._name(aliases.get(path, path)) for path in paths]
        if not all(names):
            raise KairoError(f"a depfile cannot name the folder of {self._path}; put it in another")
        rule = " \\\n  ".join([f"{_escaped(self._target)}:", *names])
        try:
            self._link(aliases)
            write_whole(
                self._path.resolve(), os.fsencode("".join([rule, "\n", *(f"\n{n}:\n" for n in names)]))
            )
        except OSError as error:
            raise KairoError(f"cannot write {self._path}: {error.strerror}") from None

    def _name(self, path: Path) -> str:
        """Empty if it has no plain one."""
        names = [str(path)] * self._target.startswith("/") + [os.path.relpath(path, self._start)]
        name = next(filter(_PLAIN.fullmatch, names), "")
        # A folder's bare name may be a phony target's, such as `test`.
        return _escaped(name + "/." * bool(name and name != "." and path.is_dir()))

    def _link(self, aliases: dict[Path, Path]) -> None:
        """A link with a plain name stands in for any other. All three programs see its file's time."""
        for name in set(names_in(self._aliases)) - {alias.name for alias in aliases.values()}:
            (self._aliases / name).unlink()
        for path, alias in aliases.items():
            self._aliases.mkdir(parents=True, exist_ok=True)
            alias.unlink(missing_ok=True)
            alias.symlink_to(os.path.relpath(path, self._aliases))
        with suppress(OSError):
            self._aliases.rmdir()


def _inputs(root: Path, bundle: Path, receipt: Receipt) -> Iterator[Path]:
    """A new file, or a link that is retargeted, shows only in the time of its folder."""
    paths = [root / name for name in (*receipt.files, *receipt.programs)]
    paths += (path for code in receipt.local_code for path in tree(Path(code)))
    for pattern, found in receipt.matches.items():
        paths += searched_folders(root, pattern, found, bundle)
    for path in paths:
        yield next(filter(os.path.exists, (path, *path.parents)))
        yield from (link.parent for link in links_to(path))


def _escaped(name: str) -> str:
    return re.sub(r"([ #:%])", r"\\\1", "./" * name.startswith("~") + name).replace("$", "$$")
