"""The user's files, as one build sees them."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kairo_tool.engine.fingerprints import UNREADABLE, links_to, names_in, stamp_of, state_of
from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError, did_you_mean
from kairo_tool.project.layout import match_sources
from kairo_tool.text import decode
from kairo_tool.tools.storage import digest

MOST_FILE_BYTES = 2 << 30
CLOCK_TICK_NS = 20_000_000
"""The times of files lag behind the clock by less than this."""


@dataclass(frozen=True)
class _Snapshot:
    content: bytes | KairoError
    digest: str
    stamp: object
    taken_ns: int


class Files:
    """Each file is read once, so a build sees one version however it is edited meanwhile.

    Paths start from the project's root, or are absolute.
    """

    def __init__(self, request: Request) -> None:
        self.root = request.root
        self.matches: dict[str, list[str]] = {}
        self._real_root = os.path.realpath(self.root)
        self._resolved: dict[str, str] = {}
        self._used: set[str] = set()
        self._snapshots: dict[str, _Snapshot] = {}
        if request.source and request.text is not None:
            self.assume(request.source, request.text)

    def assume(self, path: str, text: str) -> None:
        """In place of what the disk has."""
        content, path = text.encode(errors="replace"), self.resolve(path)
        self._snapshots[path] = _Snapshot(content, digest(content), stamp_of(self.root / path), 0)

    def resolve(self, path: str) -> str:
        """The one name of a file: its path from the root, through no symbolic link."""
        if path not in self._resolved:
            self._resolved.setdefault(path, self._follow(path))
        return self._resolved[path]

    def portable(self, path: str | Path) -> str:
        """An absolute path into the project starts from its root instead, to hold in another checkout."""
        return str(path).removeprefix(f"{self._real_root}/")

    def read(self, path: str) -> bytes:
        self._used.add(path)
        content = self._snapshot(path).content
        if isinstance(content, KairoError):
            raise KairoError(*content.args)
        return content

    def read_text(self, path: str) -> str:
        return decode(self.read(path), self.resolve(path))

    def digest(self, path: str) -> str:
        return self._snapshot(path).digest

    def use(self, path: str) -> tuple[str, str]:
        """Count a path among the build's inputs, as reading it does. Gives its one name and its digest."""
        self._used.add(path)
        return self.resolve(path), self.digest(path)

    def used(self) -> dict[str, tuple[str, str]]:
        return {path: self.use(path) for path in sorted(self._used)}

    def match(self, pattern: str) -> list[str]:
        return self.matches.setdefault(pattern, match_sources(self.root, pattern))

    def each_once(self, paths: Sequence[str]) -> list[str]:
        """Of several paths to one file, the one through no link, or else the first."""
        chosen: dict[str, str] = {}
        for path in paths:
            name = self.resolve(path)
            if name not in chosen or path == name:
                chosen[name] = path
        for path in set(paths).difference(chosen.values()):
            self.use(path)  # it may be retargeted
        return list(chosen.values())

    def has_changed(self, path: str) -> bool:
        """Whether the disk no longer holds what this build has seen."""
        snapshot = self._snapshots.get(self.resolve(path))
        is_edited = snapshot is not None and stamp_of(self.root / self.resolve(path)) != snapshot.stamp
        return is_edited or self._follow(path) != self.resolve(path)

    def changed(self) -> list[str]:
        """The paths and patterns that have changed since this build first saw them."""
        patterns = (key for key, found in self.matches.items() if match_sources(self.root, key) != found)
        return [*filter(self.has_changed, sorted(self._used)), *patterns]

    def was_seen_before(self, path: str, moment_ns: int) -> bool:
        return self._snapshot(path).taken_ns < moment_ns

    def was_saved_since(self, path: str, moment_ns: int) -> bool:
        """By the time of change of the file and of the links to it, which no program can set back."""
        file = self.root / path
        with suppress(OSError, ValueError):
            times = [file.stat().st_ctime_ns, *(link.lstat().st_ctime_ns for link in links_to(file))]
            return max(times) > moment_ns - CLOCK_TICK_NS
        return False

    def _follow(self, path: str) -> str:
        with suppress(OSError, ValueError):
            return os.path.relpath(os.path.realpath(self.root / path), self._real_root)
        return path

    def _snapshot(self, path: str) -> _Snapshot:
        path = self.resolve(path)
        if path not in self._snapshots:
            file = self.root / path
            stamp, content = stamp_of(file), self._load(path)
            if isinstance(content, bytes):
                state = digest(content)
            else:
                state = UNREADABLE if os.path.isfile(file) else state_of(file)  # noqa: PTH113 - never raises
            self._snapshots.setdefault(path, _Snapshot(content, state, stamp, time.time_ns()))
        return self._snapshots[path]

    def _load(self, path: str) -> bytes | KairoError:
        file = self.root / path
        try:
            if file.exists() and not file.is_file():  # reading a pipe or a device might never end
                return KairoError(f"cannot read {path}: it is not a plain file")
            if file.stat().st_size > MOST_FILE_BYTES:
                return KairoError(f"{path} is larger than the limit of {MOST_FILE_BYTES >> 30} GiB")
            return file.read_bytes()
        except FileNotFoundError:
            hint = did_you_mean(file.name, names_in(file.parent))
            return KairoError(f"there is no file {path}" + (f"; {hint}" if hint else ""))
        except OSError as error:
            return KairoError(f"cannot read {path}: {error.strerror}")
        except ValueError:
            return KairoError(f"{path!r} is not a possible file name")
