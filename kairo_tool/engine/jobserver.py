"""Shares the jobs that `make -j` allows with the other programs that it runs."""

import os
import re
import select
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_POLL_SECONDS = 0.05


class Jobserver:
    """Without Make's pipe, it holds no job back. Make passes that only to a recipe that starts with `+`,
    unless it is a named one."""

    def __init__(self) -> None:
        self._pipe = _open_pipe(os.environ.get("MAKEFLAGS", ""))
        self._own_slot, self._lock = threading.Lock(), threading.Lock()
        self._tokens: list[bytes] = []

    @contextmanager
    def slot(self) -> Iterator[None]:
        while (pipe := self._pipe) is not None:
            if self._own_slot.acquire(blocking=False):
                try:
                    yield
                finally:
                    self._own_slot.release()
                return
            if self._take():
                try:
                    yield
                finally:
                    self._give_back(1)
                return
            with suppress(OSError):
                select.select([pipe], [], [], _POLL_SECONDS)
        yield

    def close(self) -> None:
        """After an interrupt, jobs may still hold tokens, which Make must not lose."""
        self._give_back(len(self._tokens))
        with self._lock:
            if self._pipe is not None:
                os.close(self._pipe)
            self._pipe = None

    def _take(self) -> bool:
        with self._lock, suppress(BlockingIOError):
            if self._pipe is not None and (token := os.read(self._pipe, 1)):
                self._tokens.append(token)
                return True
        return False

    def _give_back(self, count: int) -> None:
        with self._lock:
            if self._pipe is not None:
                os.write(self._pipe, b"".join(self._tokens[:count]))
                del self._tokens[:count]


def _open_pipe(flags: str) -> int | None:
    """It is opened anew, so that not blocking on it does not change it for the others."""
    stated = re.findall(r"--jobserver-(?:auth|fds)=(?:fifo:(\S+)|(\d+),(\d+))", flags)
    if not stated:
        return None
    named, *ends = stated[-1]
    paths = [named] if named else [f"/proc/self/fd/{end}" for end in ends]
    with suppress(OSError):
        statuses = list(map(os.stat, paths))
        # Where Make has closed them, the numbers may stand for anything else.
        if stat.S_ISFIFO(statuses[0].st_mode) and os.path.samestat(statuses[0], statuses[-1]):
            return os.open(paths[0], os.O_RDWR | os.O_NONBLOCK)
    return None
