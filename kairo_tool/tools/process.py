"""Child processes that have a time limit, and end when their build does."""

import math
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kairo_tool.errors import KairoError
from kairo_tool.tools import servers

_DEFAULT_TIME_LIMIT = 300.0
_GUARD = 'trap "" HUP TERM; read -r _; kill -s TERM 0; [ -z "$1" ] || rm -rf -- "$1"; kill -s KILL 0'

_Ending = tuple[int, str, str]
"""A return code, and what went to standard output and standard error."""


class ToolError(KairoError):
    """A tool failed, could not be started, or ran out of time."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log
        """All that it printed. The message has only the start."""


def time_limit() -> float:
    """The seconds that one call of a tool may take."""
    text = os.environ.get("KAIRO_TOOL_TIMEOUT")
    if not text:
        return _DEFAULT_TIME_LIMIT
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return min(float(text), 1e6)  # poll() cannot wait much longer
    raise KairoError(f"KAIRO_TOOL_TIMEOUT must be a number of seconds above 0, not '{text}'")


class Processes:
    """Runs commands from any thread, and can end all that are running."""

    def __init__(self) -> None:
        self._groups: set[int] = set()
        self._lock = threading.Lock()
        self.cancelled = False

    def run(self, command: Sequence[str], folder: Path | None = None) -> tuple[str, str]:
        """The standard output and error of a command that succeeds. It runs in the temporary `folder`."""
        name, limit = Path(command[0]).name, time_limit()
        with self._process_group(folder) as group:
            try:
                served = folder and self._served(command, folder, group, limit)
                status, stdout, stderr = served or self._spawned(command, folder, group, limit)
            except (subprocess.TimeoutExpired, TimeoutError):
                raise ToolError(
                    f"{name} ran for over {limit:g} s; KAIRO_TOOL_TIMEOUT sets that limit"
                ) from None
        if status:
            log = stderr or stdout
            raise ToolError(f"{name} {_ending(status)}\n{_shorten(log)}".rstrip(), log)
        return stdout, stderr

    def _served(self, command: Sequence[str], folder: Path, group: int, limit: float) -> _Ending | None:
        """None if it takes a process of its own, which also says why a program does not load."""
        if self.cancelled or not (program := servers.program_of(command)):
            return None
        if (status := servers.Server.take(program).run(command, folder, group, limit)) is None:
            return None
        if self.cancelled:
            servers.close_idle()
            raise ToolError("the build was interrupted")
        stdout, stderr = ((folder / name).read_text("utf-8", "replace") for name in (".stdout", ".stderr"))
        return status, stdout, stderr

    def _spawned(self, command: Sequence[str], folder: Path | None, group: int, limit: float) -> _Ending:
        with self._start(command, folder, group) as process:
            try:
                stdout, stderr = process.communicate(timeout=limit)
            finally:
                _kill(group)
        return process.returncode, stdout, stderr

    def cancel(self) -> None:
        with self._lock:
            self.cancelled = True
            for group in self._groups:
                _kill(group)

    @contextmanager
    def _process_group(self, folder: Path | None) -> Iterator[int]:
        """A group for a tool and its children. It ends with this process, whatever signal kills that.

        Its leader is a shell that waits on a pipe from us. When that closes, it removes the folder too.
        """
        command = ["/bin/sh", "-c", _GUARD, "kairo-guard", str(folder or "")]
        silent = subprocess.DEVNULL
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=silent, stderr=silent, process_group=0
        ) as guard:
            try:
                with self._lock:
                    self._groups.add(guard.pid)
                yield guard.pid
            finally:
                with self._lock:
                    self._groups.discard(guard.pid)
                    _kill(guard.pid)

    def _start(self, command: Sequence[str], folder: Path | None, group: int) -> subprocess.Popen[str]:
        with self._lock:
            if self.cancelled:
                raise ToolError("the build was interrupted")
            try:
                return subprocess.Popen(
                    command,
                    cwd=folder,
                    env=servers.environment(),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    encoding="utf-8",
                    errors="replace",
                    process_group=group,
                )
            except OSError as error:
                raise ToolError(f"cannot start {command[0]}: {error.strerror}") from None


def _kill(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def _ending(status: int) -> str:
    return f"failed with status {status}" if status > 0 else f"crashed ({signal.strsignal(-status)})"


def _shorten(output: str, most_lines: int = 30, most_columns: int = 400) -> str:
    """LLVM's tools may follow their message with a whole module or a stack dump."""
    lines = [line[:most_columns] for line in output.splitlines()]
    if len(lines) > most_lines:
        lines[most_lines:] = [f"... and {len(lines) - most_lines} more lines"]
    return "\n".join(lines)
