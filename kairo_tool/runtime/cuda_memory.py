"""GPU memory. Freeing it would wait for the GPU, so it goes to a pool until the GPU runs out."""

import ctypes
import gc
from collections import defaultdict

from kairo_tool.errors import KairoError
from kairo_tool.runtime.cuda_context import Context, DriverError

_ALIGNMENT, _OUT_OF_MEMORY = 256, 2


class Allocation:
    def __init__(self, address: int, pool: list[int]) -> None:
        self.address, self._pool = address, pool

    def __del__(self) -> None:
        self._pool.append(self.address)


class Pool:
    def __init__(self, context: Context) -> None:
        self._context, self._library = context, context.library
        self._free: defaultdict[int, list[int]] = defaultdict(list)

    def allocate(self, size: int) -> Allocation:
        """The context must be current. Sizes are rounded up by at most a sixteenth, so that more meet."""
        step = max(1 << size.bit_length() >> 5, _ALIGNMENT)
        rounded = max(size + -size % step, _ALIGNMENT)
        free = self._free[rounded]
        address = free.pop() if free else self._new(rounded)
        if address is None:
            gc.collect()
            self._context.collect()
            address = free.pop() if free else self._in_place_of_the_pool(rounded, size)
        return Allocation(address, free)

    def _new(self, size: int) -> int | None:
        address = ctypes.c_uint64()
        status = self._library.attempt(
            "cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(min(size, 1 << 62))
        )
        if status not in (0, _OUT_OF_MEMORY):
            raise DriverError("cuMemAlloc", self._library.explain(status))
        return None if status else address.value

    def release(self) -> None:
        """Gives the driver all that is not in use."""
        self._library.call("cuCtxSynchronize")
        for addresses in self._free.values():
            while addresses:
                self._library.call("cuMemFree_v2", ctypes.c_uint64(addresses.pop()))

    def _in_place_of_the_pool(self, rounded: int, size: int) -> int:
        self.release()
        if (address := self._new(rounded)) is not None:
            return address
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self._library.call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        raise KairoError(
            f"out of memory on the GPU: {size:,} bytes are needed, and {free.value:,} of {total.value:,} "
            "are free; use a smaller batch, or process a stream in blocks"
        )
