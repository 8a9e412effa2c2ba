"""All that a build reads from outside, and digests by which a later build sees whether it changed."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError, did_you_mean
from kairo_tool.project.layout import match_sources
from kairo_tool.text import decode
from kairo_tool.tools.storage import digest, digest_file, digest_json

ABSENT = "absent"
_UNREADABLE = "unreadable"
MOST_FILE_BYTES = 2 << 30


class Files:
    """The user's files. Each is read once, so a build sees one version however it is edited meanwhile."""

    def __init__(self, request: Request) -> None:
        self.root = request.root
        self._contents: dict[str, bytes | KairoError] = {}
        self._digests: dict[str, str] = {}
        self.matches: dict[str, list[str]] = {}
        if request.source and request.text is not None:
            self._contents[request.source] = request.text.encode(errors="replace")

    def read(self, path: str) -> bytes:
        if path not in self._contents:
            self._contents.setdefault(path, self._load(path))
        content = self._contents[path]
        if isinstance(content, KairoError):
            raise KairoError(*content.args)
        return content

    def read_text(self, path: str) -> str:
        return decode(self.read(path), path)

    def digest(self, path: str) -> str:
        if path not in self._digests:
            try:
                self._digests[path] = digest(self.read(path))
            except KairoError:
                self._digests[path] = _UNREADABLE
        return self._digests[path]

    def digests(self) -> dict[str, str]:
        """Of every file that has been asked for."""
        return {path: self.digest(path) for path in sorted(self._contents)}

    def match(self, pattern: str) -> list[str]:
        return self.matches.setdefault(pattern, match_sources(self.root, pattern))

    def _load(self, path: str) -> bytes | KairoError:
        file = self.root / path
        try:
            if file.exists() and not file.is_file():  # reading a pipe or a device might never end
                return KairoError(f"cannot read {path}: it is not a plain file")
            if file.stat().st_size > MOST_FILE_BYTES:
                return KairoError(f"{path} is larger than the limit of {MOST_FILE_BYTES >> 30} GiB")
            return file.read_bytes()
        except FileNotFoundError:
            hint = did_you_mean(file.name, _names_in(file.parent))
            return KairoError(f"there is no file {path}" + (f"; {hint}" if hint else ""))
        except OSError as error:
            return KairoError(f"cannot read {path}: {error.strerror}")
        except ValueError:
            return KairoError(f"{path!r} is not a possible file name")


def digest_code(path: Path) -> str:
    """Of a file or a folder's files, wherever it is installed."""
    if not path.is_dir():
        return state_of(path)
    return digest_json([(str(file.relative_to(path)), state_of(file)) for file in _code_files(path)])


def state_of(path: Path) -> str:
    """A file's digest, or the reason that it has none."""
    try:
        return digest_file(path)
    except FileNotFoundError:
        return ABSENT
    except OSError:
        return _UNREADABLE


def installed_distributions() -> Iterator[Path]:
    """Their metadata folders, named `name-version`. This is far quicker than importlib.metadata."""
    for folder in map(Path, sys.path):
        yield from (folder / name for name in _names_in(folder) if name.endswith((".dist-info", ".egg-info")))


def digest_environment() -> str:
    """Changes when a library or a plugin is installed, removed or upgraded, or another Kairo runs."""
    entry_points = [(str(path), state_of(path / "entry_points.txt")) for path in installed_distributions()]
    return digest_json([sys.version, __file__, os.environ.get("PYTHONPATH"), entry_points])


def _code_files(folder: Path) -> Iterator[Path]:
    for name in _names_in(folder):
        if not name.startswith((".", "__pycache__")):
            path = folder / name
            yield from _code_files(path) if path.is_dir() else [path]


def _names_in(folder: Path) -> list[str]:
    with suppress(OSError):
        return sorted(os.listdir(folder))  # noqa: PTH208
    return []
