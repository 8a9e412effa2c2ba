"""Finds the modules and data files that plugins' own code reads, through Python's audit events.

A plugin may keep what it has read, so a file counts for every job from the moment that it is first opened.
"""

import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from kairo_tool.engine.fingerprints import stamp_of

_READS = ("open", "os.listdir", "os.scandir", "ctypes.dlopen", "sqlite3.connect")
_CREATIONS = ("tempfile.mkdtemp", "tempfile.mkstemp")
_EVENTS = frozenset((*_READS, *_CREATIONS, "import", "exec"))
_STDLIB = Path(sysconfig.get_path("stdlib"))
_ZIPPED_STDLIB = _STDLIB.with_name(_STDLIB.name.replace(".", "") + ".zip")
_SYSTEM = (str(_STDLIB), str(_ZIPPED_STDLIB), "/proc", "/sys", "/dev")
_watchers: ContextVar[Sequence["PluginFiles"]] = ContextVar("watchers", default=())


class PluginFiles:
    def __init__(self, plugins: Iterable[Path], hashed: Iterable[Path]) -> None:
        """`plugins` are the files and folders of their code. `hashed` are the installed packages, whose
        files are in every job's record already."""
        self.plugins, self._hashed = tuple(map(str, plugins)), tuple(map(str, hashed))
        self._temporary: list[str] = []
        self.stamps: dict[str, object] = {}
        """Of each file when it was first opened, by its absolute path."""

    def __bool__(self) -> bool:
        return bool(self.plugins)

    def changed(self) -> list[str]:
        return [path for path, stamp in self.stamps.copy().items() if stamp_of(Path(path)) != stamp]

    def is_tracked(self, path: str) -> bool:
        """A library is not, since its version stands for it."""
        is_library = "/site-packages/" in path or "/dist-packages/" in path
        return not (is_library or _is_under(path, (*_SYSTEM, *self._hashed, *self._temporary)))

    def add(self, path: str) -> None:
        if not self.owns(path) and self.is_tracked(path):
            with watching():
                self.stamps.setdefault(path, stamp_of(Path(path)))

    def hear(self, event: str, path: str, is_written: bool) -> None:
        if is_written or event in _CREATIONS:
            self._temporary.append(path)
            self.stamps.pop(path, None)
        else:
            self.add(path)

    def owns(self, file: str) -> bool:
        """Whether it holds code of these plugins."""
        return file in self.stamps or _is_under(file, self.plugins)

    def is_hashed(self, file: str) -> bool:
        return _is_under(file, self._hashed)


@contextmanager
def watching(*watchers: PluginFiles) -> Iterator[None]:
    """Within this, each learns what its plugins open in this thread."""
    active = tuple(filter(None, watchers))
    if active:
        _add_hook()
    token = _watchers.set(active)
    try:
        yield
    finally:
        _watchers.reset(token)


def is_foreign(script: Path) -> bool:
    """Whether a pass's script is another's than Kairo's, so that what it opens must be found out."""
    return any(watcher.is_tracked(str(script)) or watcher.owns(str(script)) for watcher in _watchers.get())


def record_reads(paths: Sequence[str], scripts: Sequence[Path]) -> list[str]:
    """For the files that plugins' scripts have opened in another process. Gives those that count."""
    if not paths:
        return []
    watchers = _watchers.get()
    watcher = next((w for w in watchers for script in scripts if w.owns(str(script))), watchers[-1])
    for path in paths:
        watcher.add(path)
    return [path for path in paths if path in watcher.stamps]


@cache
def _add_hook() -> None:
    """A hook cannot be removed, so a process without such plugins never gets one."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not (watchers := _watchers.get()):
        return
    if event == "exec":
        for watcher in watchers:
            for path in _named_files(arguments[0]) if watcher.owns(arguments[0].co_filename) else ():
                watcher.add(path)
        return
    caller = sys._getframe(1)
    name = arguments[1] if event == "import" else arguments[0]  # of an import: a native extension's file
    if not isinstance(name, str | bytes | os.PathLike) or not (owner := _owner(caller, watchers)):
        return
    path = str(Path(os.fsdecode(name)).absolute())
    is_import = caller.f_globals.get("__name__", "").startswith("importlib.")
    if event != "open":
        if event == "import" or not is_import:  # Python lists all of sys.path
            owner.hear(event, path, is_written=False)
    elif "/__pycache__/" in path and is_import and owner.is_tracked(path):
        # Bytecode passes for current after an edit that keeps the size and the second.
        raise FileNotFoundError(path)
    elif arguments[1] is not None:  # the path of `os.open` may start from any folder
        owner.hear(event, path, is_written=bool(arguments[2] & os.O_CREAT))


def _owner(frame: FrameType | None, watchers: Sequence[PluginFiles]) -> PluginFiles | None:
    """Whose code made a call, directly or through a library's functions. What Kairo reads for a plugin is
    recorded elsewhere, and what a library reads while it is imported is its own affair."""
    while frame:
        code = frame.f_code
        if owner := next((watcher for watcher in watchers if watcher.owns(code.co_filename)), None):
            return owner
        if code.co_name == "<module>" or watchers[0].is_hashed(code.co_filename):
            return None
        frame = frame.f_back
    return None


def _named_files(code: CodeType) -> Iterator[str]:
    """The files beside a module that its strings name. A library in C opens those without an event."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _named_files(constant)
        elif isinstance(constant, str) and os.path.isfile(path := Path(code.co_filename).parent / constant):  # noqa: PTH113 - never raises
            yield str(path)


def _is_under(path: str, places: Iterable[str]) -> bool:
    return any(path == place or path.startswith(f"{place}/") for place in places)
