"""Shares one buffer out. Shaders have no pointers, so all that they reach must lie in it."""

import bisect
from collections import deque

ALIGNMENT = 256


class Block:
    def __init__(self, heap: "Heap", address: int, size: int) -> None:
        self._heap, self.address, self._size = heap, address, size

    def __del__(self) -> None:
        # The collector may run this in the middle of an allocation.
        self._heap.returned.append((self.address, self._size))


class Heap:
    """The first block is never given out: it holds the word in which a kernel reports a fault."""

    def __init__(self, most: int) -> None:
        self.returned = deque[tuple[int, int]]()
        self._free = [(ALIGNMENT, most - ALIGNMENT)]

    def allocate(self, size: int) -> Block | None:
        """At the lowest address that has room."""
        while self.returned:
            self._release(*self.returned.popleft())
        size = max(-(-size // ALIGNMENT), 1) * ALIGNMENT
        for k, (address, room) in enumerate(self._free):
            if room >= size:
                self._free[k : k + 1] = [(address + size, room - size)] * (room > size)
                return Block(self, address, size)
        return None

    def _release(self, address: int, size: int) -> None:
        k = bisect.bisect(self._free, (address, size))
        if k < len(self._free) and self._free[k][0] == address + size:
            size += self._free.pop(k)[1]
        if k and sum(self._free[k - 1]) == address:
            address, earlier = self._free.pop(k := k - 1)
            size += earlier
        self._free.insert(k, (address, size))
