"""Child processes that have a time limit, and end when their build does."""

import math
import os
import signal
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kairo_tool.errors import KairoError

_DEFAULT_TIME_LIMIT = 300.0


class ToolError(KairoError):
    """A tool failed, could not be started, or ran out of time."""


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
        self._running: set[subprocess.Popen[str]] = set()
        self._lock = threading.Lock()
        self.cancelled = False

    def run(self, command: Sequence[str], folder: Path | None = None) -> tuple[str, str]:
        """The standard output and error of a command that succeeds."""
        name, limit = Path(command[0]).name, time_limit()
        with self._start(command, folder) as process:
            try:
                stdout, stderr = process.communicate(timeout=limit)
            except subprocess.TimeoutExpired:
                raise ToolError(
                    f"{name} ran for over {limit:g} s; KAIRO_TOOL_TIMEOUT sets that limit"
                ) from None
            finally:
                with self._lock:
                    self._running.discard(process)
                    _kill(process)
        if process.returncode:
            raise ToolError(f"{name} {_ending(process.returncode)}\n{_shorten(stderr or stdout)}".rstrip())
        return stdout, stderr

    def cancel(self) -> None:
        with self._lock:
            self.cancelled = True
            for process in self._running:
                _kill(process)

    def _start(self, command: Sequence[str], folder: Path | None) -> subprocess.Popen[str]:
        with self._lock:
            if self.cancelled:
                raise ToolError("the build was interrupted")
            try:
                process = subprocess.Popen(
                    command,
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    encoding="utf-8",
                    errors="replace",
                    process_group=0,  # so that a wrapper script's children end with it
                )
            except OSError as error:
                raise ToolError(f"cannot start {command[0]}: {error.strerror}") from None
            self._running.add(process)
            return process


def _kill(process: subprocess.Popen[str]) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def _ending(status: int) -> str:
    return f"failed with status {status}" if status > 0 else f"crashed ({signal.strsignal(-status)})"


def _shorten(output: str, most_lines: int = 30, most_columns: int = 400) -> str:
    """LLVM's tools may follow their message with a whole module or a stack dump."""
    lines = [line[:most_columns] for line in output.splitlines()]
    if len(lines) > most_lines:
        lines[most_lines:] = [f"... and {len(lines) - most_lines} more lines"]
    return "\n".join(lines)
