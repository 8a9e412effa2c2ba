"""Catches what one thread prints, while the others go on printing as before."""

import io
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

_buffers: dict[int, io.StringIO] = {}
_switching = threading.Lock()


class _ByThread:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(_buffers.get(threading.get_ident(), self.stream), name)


@contextmanager
def capturing(then: Callable[[str], None]) -> Iterator[None]:
    """`then` gets the standard output and error of the block, however that ends."""
    with _switching:
        if not _buffers:
            sys.stdout, sys.stderr = _ByThread(sys.stdout), _ByThread(sys.stderr)
        _buffers[threading.get_ident()] = io.StringIO()
    try:
        yield
    finally:
        with _switching:
            printed = _buffers.pop(threading.get_ident())
            if not _buffers:
                streams = (sys.stdout, sys.stderr)
                sys.stdout, sys.stderr = (s.stream if isinstance(s, _ByThread) else s for s in streams)
        then(printed.getvalue())
