"""Ctrl-C during a native call. Python handles signals only between its own instructions, so a library
whose call on the main thread takes long comes back ten times a second to run a few."""

import ctypes
import functools
import os
import threading
from collections.abc import Iterator

STATUS = 3
"""What a call returns that a signal's handler has stopped."""

_Question = ctypes.CFUNCTYPE(ctypes.c_int)
_raised: list[BaseException] = []


class _Host(ctypes.Structure):
    """`Host` of `native/watch.c`."""

    _fields_ = (("thread", ctypes.c_ulong), ("question", _Question))


def take() -> BaseException:
    """What that handler raised."""
    return _raised.pop() if _raised else KeyboardInterrupt()


def _statuses() -> Iterator[int]:
    """A handler would raise on entry to a function, where nothing can catch it. A generator resumes
    within its `try`."""
    status = 0
    while True:
        try:
            yield status
            while True:
                yield 0
        except GeneratorExit:
            return
        except BaseException as error:
            _raised[:], status = [error], STATUS


def _watch(thread: int | None) -> None:
    statuses = _statuses()
    next(statuses)
    HOST.thread, HOST.question = thread, _Question(functools.partial(next, statuses, 0))


HOST = _Host()
_watch(threading.main_thread().ident)
os.register_at_fork(after_in_child=lambda: _watch(threading.get_ident()))
# Libraries read it for as long as the process lives, which may be longer than this module.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(HOST))
