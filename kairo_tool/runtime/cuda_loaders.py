"""Loads PTX in the current context: through PyCUDA, or without that, through the driver itself."""

import ctypes
from collections.abc import Callable
from ctypes import c_size_t, c_uint64, c_void_p
from typing import Any, Protocol

from kairo_tool.runtime.cuda_context import Context, DriverError, Owned
from kairo_tool.runtime.cuda_graphs import KernelNode
from kairo_tool.runtime.driver import Dim3

_ERROR_LOG, _ERROR_LOG_BYTES, _LOG_BYTES = 5, 6, 1 << 15
_NON_BLOCKING, _CAPTURE_RELAXED = 1, 2


class Loaded(Protocol):
    """A failure raises `DriverError`. After the status, its reason may have " - " and the compiler's log."""

    def function(self, kernel: str, arguments: bytes, grid: Dim3, block: Dim3) -> c_void_p:
        """The driver's handle, given a launch that the kernel takes."""

    def variable(self, symbol: str) -> tuple[int, int]: ...


def load(context: Context, ptx: str) -> Loaded:
    return (_ByPyCuda if context.pycuda else _ByDriver)(context, ptx.encode() + b"\0")


class _ByDriver:
    def __init__(self, context: Context, text: bytes) -> None:
        self._library, log = context.library, ctypes.create_string_buffer(_LOG_BYTES)
        options = (ctypes.c_int * 2)(_ERROR_LOG, _ERROR_LOG_BYTES)
        values = (c_void_p * 2)(ctypes.addressof(log), _LOG_BYTES)
        try:
            self._module = self._library.handle("cuModuleLoadDataEx", text, 2, options, values)
        except DriverError as error:
            raise DriverError(
                "cuModuleLoadDataEx", f"{error.reason} - {log.value.decode(errors='replace')}"
            ) from None
        Owned.by(self, context).append(("cuModuleUnload", self._module))

    def function(self, kernel: str, arguments: bytes, grid: Dim3, block: Dim3) -> c_void_p:
        return self._library.handle("cuModuleGetFunction", self._module, kernel.encode())

    def variable(self, symbol: str) -> tuple[int, int]:
        address, size = c_uint64(), c_size_t()
        self._library.call(
            "cuModuleGetGlobal_v2", *map(ctypes.byref, (address, size)), self._module, symbol.encode()
        )
        return address.value, size.value


class _ByPyCuda:
    def __init__(self, context: Context, text: bytes) -> None:
        self._context, self._key = context, -1
        self._key = self._in_pycuda(lambda: context.keep(context.pycuda.module_from_buffer(text)))

    def __del__(self) -> None:
        self._context.discard(self._key)

    def function(self, kernel: str, arguments: bytes, grid: Dim3, block: Dim3) -> c_void_p:
        """PyCUDA does not tell it. But a launch that is captured, and so never runs, has it in its node."""
        context, library, graph = self._context, self._context.library, c_void_p()

        def capture() -> None:
            function, stream = (
                context.kept(self._key).get_function(kernel),
                context.pycuda.Stream(_NON_BLOCKING),
            )
            function.prepare([f"{len(arguments)}s"])
            library.call("cuStreamBeginCapture_v2", c_void_p(stream.handle), _CAPTURE_RELAXED)
            try:
                function.prepared_async_call(grid, block, stream, arguments)
            finally:
                library.attempt("cuStreamEndCapture", c_void_p(stream.handle), ctypes.byref(graph))

        try:
            self._in_pycuda(capture)
            library.call(
                "cuGraphGetNodes", graph, ctypes.byref(node := c_void_p()), ctypes.byref(c_size_t(1))
            )
            library.call("cuGraphKernelNodeGetParams", node, ctypes.byref(described := KernelNode()))
        finally:
            if graph:
                library.attempt("cuGraphDestroy", graph)
        return c_void_p(described.function)

    def variable(self, symbol: str) -> tuple[int, int]:
        address, size = self._in_pycuda(lambda: self._context.kept(self._key).get_global(symbol))
        return int(address), int(size)

    def _in_pycuda(self, work: Callable[[], Any]) -> Any:
        with self._context.for_pycuda():
            try:
                return work()
            except self._context.pycuda.Error as error:
                function, _, reason = str(error).partition(" failed: ")
        raise DriverError(function, reason or function)
