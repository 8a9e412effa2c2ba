"""The global memory of one simulated device."""

import copy
import itertools
import mmap
import os
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.sim.jit.records import Array, zeros
from kairo_tool.sim.machine.races import HISTORY_WORDS
from kairo_tool.sim.machine.state import (
    FIRST_HEAP_WINDOW,
    POISON,
    SECTOR,
    WINDOW_BITS,
    WINDOWS,
    Region,
    Space,
)

_MAP_FROM = 1 << 16
_LONGER_THAN_ANY_LAUNCH = 1 << 40
"""In ticks of the machine's clock."""


def sparse_words(count: int) -> Array[int]:
    """Zeros that cost memory only where they are touched."""
    if 8 * count < _MAP_FROM:
        return zeros(count)
    try:
        flags = mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0)
        return Array(np.frombuffer(mmap.mmap(-1, 8 * count, flags=flags), np.int64))
    except OSError as error:
        raise MemoryError from error


class Block:
    """The bytes of a region, and what the checks remember about them."""

    def __init__(self, space: Space, start: int, size: int, sanitize: bool, name: str = "") -> None:
        self.name = name
        self.data = sparse_words(-(-size // 8)).words.view(np.uint8)[:size]
        self.region = Region(space=space, start=start, size=size, host=self.data.ctypes.data)
        self.written = sparse_words(size // 8 + 1).words.view(np.uint8) if sanitize else None
        if self.written is not None:
            self.region.written = self.written.ctypes.data
        if space == Space.GLOBAL:
            self.region.read_marks = sparse_words(size // SECTOR + 1)
            self.region.write_marks = sparse_words(size // SECTOR + 1)
        if sanitize and space in (Space.GLOBAL, Space.SHARED):
            self.region.word_history = sparse_words(HISTORY_WORDS * (size // 4 + 1))
            self.region.byte_history = sparse_words(HISTORY_WORDS * (size + 4))

    def seen_at(self, start: int) -> "Block":
        """The same constant bytes, at another address."""
        view, region = copy.copy(self), self.region
        view.region = Region(
            space=Space.CONST, start=start, size=region.size, host=region.host, written=region.written
        )
        return view


class Allocation:
    """Keeps a block of the heap alive."""

    def __init__(self, address: int) -> None:
        self.address = address


class Heap:
    def __init__(self, sanitize: bool) -> None:
        self.sanitize = sanitize
        self.time = 0  # where the last launch left the machine's clock
        self.launch_numbers = itertools.count(1)
        self.regions = sparse_words(WINDOWS)
        self.blocks: dict[int, Block] = {}  # by window
        self._lock = threading.Lock()
        self._dropped: deque[int] = deque()
        self._last_window = FIRST_HEAP_WINDOW - 1
        _heaps.add(self)

    def recover_from_fork(self) -> None:
        """A thread that was in a launch does not exist in the child. What it did there becomes the past."""
        if self._lock.locked():
            self._lock = threading.Lock()
            self.time += _LONGER_THAN_ANY_LAUNCH

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep other threads out. No block is freed meanwhile."""
        with self._lock:
            try:
                yield
            finally:
                self._free_dropped()

    def allocate(self, size: int, space: Space = Space.GLOBAL, name: str = "") -> Allocation:
        if size < 0:
            raise KairoError(f"cannot allocate {size} bytes")
        with self.exclusive():
            try:
                if size > _physical_memory():
                    raise MemoryError
                window = self._unused_window()
                block = Block(space, window << WINDOW_BITS, size, self.sanitize, name)
            except MemoryError:
                raise KairoError(f"out of memory: the simulator cannot allocate {size} bytes") from None
            block.data[:] = POISON
            self.blocks[window] = block
            self.regions.words[window] = block.region.address
        allocation = Allocation(window << WINDOW_BITS)
        weakref.finalize(allocation, self._drop, window).atexit = False
        return allocation

    def write(self, address: int, source: np.ndarray) -> None:
        if source.size:
            with self.exclusive():
                block, span = self._find(address, source.size)
                block.data[span] = source
                if block.written is not None:
                    block.written[span] = 1

    def read(self, destination: np.ndarray, address: int) -> None:
        if destination.size:
            with self.exclusive():
                block, span = self._find(address, destination.size)
                destination[:] = block.data[span]

    def _find(self, address: int, size: int) -> tuple[Block, slice]:
        window, offset = divmod(address, 1 << WINDOW_BITS)
        block = self.blocks.get(window)
        if block is None or offset + size > block.data.size:
            raise KairoError(f"the {size} bytes at {address:#x} are not within one allocation")
        return block, slice(offset, offset + size)

    def _unused_window(self) -> int:
        """Windows are used in rotation, so that a stale pointer stays invalid for a long time."""
        if len(self.blocks) == WINDOWS - FIRST_HEAP_WINDOW:
            raise MemoryError
        while True:
            self._last_window = max((self._last_window + 1) % WINDOWS, FIRST_HEAP_WINDOW)
            if self._last_window not in self.blocks:
                return self._last_window

    def _drop(self, window: int) -> None:
        # The collector calls this at any time, even in the thread that holds the lock.
        self._dropped.append(window)
        if self._lock.acquire(blocking=False):
            try:
                self._free_dropped()
            finally:
                self._lock.release()

    def _free_dropped(self) -> None:
        while self._dropped:
            window = self._dropped.popleft()
            self.regions.words[window] = 0
            del self.blocks[window]


def _recover_from_fork() -> None:
    for heap in _heaps:
        heap.recover_from_fork()


_heaps: weakref.WeakSet[Heap] = weakref.WeakSet()
os.register_at_fork(after_in_child=_recover_from_fork)


def _physical_memory() -> int:
    return min(os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE, 1 << (WINDOW_BITS - 1))
