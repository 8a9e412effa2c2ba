"""A PTX module on the GPU, and its launches."""

import ctypes
import struct
from collections.abc import Mapping
from ctypes import c_size_t, c_void_p
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kairo_tool.errors import KairoError
from kairo_tool.runtime.cuda_context import DriverError
from kairo_tool.runtime.cuda_graphs import Graphs
from kairo_tool.runtime.cuda_loaders import Loaded
from kairo_tool.runtime.driver import Dim3
from kairo_tool.runtime.sections import Batch

if TYPE_CHECKING:
    from kairo_tool.runtime.cuda import CudaDriver

_SHARED_WITHOUT_ASKING = 48 << 10
_MOST_SHARED = 97
"""Of the GPU's attributes."""
_MOST_THREADS, _STATIC_SHARED, _DYNAMIC_SHARED = 0, 1, 8
"""Of a function's."""
_BUFFER_POINTER, _BUFFER_SIZE = 1, 2


@dataclass
class _Function:
    handle: c_void_p
    shared_allowed: int


class CudaModule:
    def __init__(self, driver: "CudaDriver", loaded: Loaded, name: str) -> None:
        self._driver, self._library, self._loaded, self._name = driver, driver.context.library, loaded, name
        self.most_shared_bytes = driver.context.attribute(_MOST_SHARED)
        self._functions: dict[str, _Function] = {}
        self._graphs = Graphs(driver.context)

    def launch(
        self, kernel: str, arguments: bytes, grid: Dim3, block: Dim3, shared: int
    ) -> Mapping[str, int]:
        with self._driver:
            self._launch(kernel, arguments, grid, block, shared)
        return {}

    def launch_all(self, batch: Batch) -> None:
        with self._driver:
            self._driver.last_kernel = batch.launches[-1][0]
            if len(batch.launches) > 1 and self._graphs.launch(batch, self._driver.stream, self._handle):
                return
            for kernel, blocks, threads, shared, *arguments in batch.launches:
                packed = struct.pack(f"<{len(arguments)}q", *arguments)
                self._launch(kernel, packed, (int(blocks), 1, 1), (threads, 1, 1), shared)

    def variable(self, symbol: str) -> tuple[int, int]:
        with self._driver:
            return self._loaded.variable(symbol)

    def unload(self) -> None:
        self._functions.clear()
        del self._loaded, self._graphs
        with self._driver:
            self._driver.context.collect()

    def _launch(self, kernel: str, arguments: bytes, grid: Dim3, block: Dim3, shared: int) -> None:
        size, start = c_size_t(len(arguments)), ctypes.cast(ctypes.c_char_p(arguments), c_void_p)
        extra = (c_void_p * 5)(_BUFFER_POINTER, start, _BUFFER_SIZE, ctypes.addressof(size), None)
        try:
            if max(*grid, *block, shared) >> 31:
                raise DriverError("cuLaunchKernel", "a size is out of range")
            if kernel not in self._functions:
                handle = self._loaded.function(kernel, arguments, grid, block)
                static = self._library.number("cuFuncGetAttribute", _STATIC_SHARED, handle)
                self._functions[kernel] = _Function(handle, _SHARED_WITHOUT_ASKING - static)
            sizes = (*grid, *block, shared)
            self._library.call(
                "cuLaunchKernel", self._handle(kernel, shared), *sizes, self._driver.stream, None, extra
            )
        except DriverError as error:
            raise self._driver.kernel_fault() or self._refusal(kernel, grid, block, shared, error) from None
        self._driver.last_kernel = kernel

    def _handle(self, kernel: str, shared: int) -> c_void_p:
        """Of one that has been launched before."""
        function = self._functions[kernel]
        if shared > function.shared_allowed:
            self._library.call("cuFuncSetAttribute", function.handle, _DYNAMIC_SHARED, shared)
            function.shared_allowed = shared
        return function.handle

    def _refusal(self, kernel: str, grid: Dim3, block: Dim3, shared: int, error: DriverError) -> KairoError:
        message = (
            f"{self._name}: cannot launch kernel '{kernel}': {error.reason}. "
            f"It was given grid={grid}, block={block} and shared={shared}"
        )
        threads, static = 1024, 0
        if function := self._functions.get(kernel):
            attributes = (_MOST_THREADS, _STATIC_SHARED)
            threads, static = (
                self._library.number("cuFuncGetAttribute", k, function.handle) for k in attributes
            )
        room = self.most_shared_bytes - static
        return KairoError(
            f"{message}; on this GPU it takes at most {threads} threads a block, and shared={room}"
        )
