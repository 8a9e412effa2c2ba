"""Copies to the GPU for which the host does not wait.

A copy from ordinary memory first waits for all that its stream holds. One from page-locked memory is only
queued, and that memory must then stay as it is until the GPU has read it.
"""

import ctypes
from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from kairo_tool.runtime.cuda_context import Context

_MOST_BYTES = 64 << 20
_SMALLEST_BUFFER = 4096


class _Buffer(NamedTuple):
    host: ctypes.c_void_p
    was_read: ctypes.c_void_p
    """An event."""


class Uploads:
    """Its buffers are reused, and never freed, since freeing one waits for the GPU."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._buffers: defaultdict[int, deque[_Buffer]] = defaultdict(deque)
        """By size, with the one that was used longest ago first."""
        self._held = 0

    def queue(self, address: int, source: np.ndarray, stream: ctypes.c_void_p) -> bool:
        """Whether there was room to queue the copy. The context must be current."""
        size = max(_SMALLEST_BUFFER, 1 << (source.nbytes - 1).bit_length())
        if (buffer := self._idle_buffer(size) or self._new_buffer(size)) is None:
            return False
        self._buffers[size].append(buffer)
        ctypes.memmove(buffer.host, source.ctypes.data, source.nbytes)
        library = self._context.library
        destination, length = ctypes.c_uint64(address), ctypes.c_size_t(source.nbytes)
        failed = library.attempt("cuMemcpyHtoDAsync_v2", destination, buffer.host, length, stream)
        return not (failed or library.attempt("cuEventRecord", buffer.was_read, stream))

    def _idle_buffer(self, size: int) -> _Buffer | None:
        buffers = self._buffers[size]
        is_idle = buffers and not self._context.library.attempt("cuEventQuery", buffers[0].was_read)
        return buffers.popleft() if is_idle else None

    def _new_buffer(self, size: int) -> _Buffer | None:
        host = ctypes.c_void_p()
        if self._held + size > _MOST_BYTES or self._context.library.attempt(
            "cuMemHostAlloc", ctypes.byref(host), ctypes.c_size_t(size), 0
        ):
            return None
        self._held += size
        return _Buffer(host, self._context.new_event())
