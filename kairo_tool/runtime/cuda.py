"""The `cuda` device, through PyCUDA. All its work is queued on the legacy default stream."""

import ctypes
import gc
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.runtime.cuda_context import DEFAULT_STREAM, Context, Cuda
from kairo_tool.runtime.cuda_images import CudaImage, LinearTexture
from kairo_tool.runtime.cuda_uploads import Uploads
from kairo_tool.runtime.cuda_versions import spelled, unmet_need
from kairo_tool.runtime.driver import Dim3, Memory
from kairo_tool.runtime.images import DeviceImage, Sampling
from kairo_tool.runtime.ptx_driver import Module, PtxDriver

_ALIGNMENT = 256
_SHARED_WITHOUT_ASKING = 48 << 10
_POINTER_CONTEXT, _POINTER_DEVICE_ORDINAL = 1, 9
_LOAD_THERE = "Kairo works in the context that is current at loading, so load while the array's is"

_opening = threading.Lock()
_drivers: dict[object, "CudaDriver"] = {}
"""By PyCUDA's object for the context, since a handle may be reused. Without one, by the handle, or 0."""


def driver() -> "CudaDriver":
    """That of this thread's context, or else of the primary one. An error says what is missing."""
    with _opening:
        if isinstance(cuda := _start_once(), str):
            raise KairoError(cuda)
        cuda.check_process()
        handle, known = cuda.current()
        key = known or handle
        if key not in _drivers:
            _drivers[key] = opened = CudaDriver(cuda.open_current())
            _drivers[opened.context.pycuda_object] = opened
        return _drivers[key]


def describe() -> str:
    return driver().describe()


def is_usable() -> bool:
    try:
        driver()
    except KairoError:
        return False
    return True


@cache
def _start_once() -> Cuda | str:
    try:
        return Cuda()
    except KairoError as error:
        return str(error)


class CudaDriver(PtxDriver):
    def __init__(self, context: Context) -> None:
        self.context, self._pycuda = context, context.pycuda
        major, minor = context.device.compute_capability()
        self.capability: int = 10 * major + minor
        major, rest = divmod(self._pycuda.get_driver_version(), 1000)
        self.version = (major, rest // 10)
        self.last_kernel = ""
        self._uploads = Uploads(context)
        with self.working():
            self._pool = self._pycuda.DeviceMemoryPool()
            context.keep(self._pool)
            self._event = context.new_event()

    def __reduce__(self) -> tuple[Any, ...]:
        return driver, ()

    def describe(self) -> str:
        device = self.context.device
        return (
            f"{device.name()}, sm_{self.capability}, {device.total_memory() / 2**30:.1f} GiB; "
            f"driver for CUDA {spelled(self.version)}"
        )

    @contextmanager
    def working(self) -> Iterator[None]:
        """Make the context current, and turn PyCUDA's errors into ours."""
        try:
            with self.context:
                yield
        except self._pycuda.Error as error:
            raise self.kernel_fault() or KairoError(f"the NVIDIA driver reports: {error}") from None

    def kernel_fault(self) -> KairoError | None:
        """A kernel's fault shows at some later call, and at all after that, unlike the call's own."""
        try:
            with self.context:
                self._pycuda.Context.synchronize()
        except self._pycuda.Error as error:
            culprit = f"kernel '{self.last_kernel}', or one before it," if self.last_kernel else "a kernel"
            return KairoError(
                f"{culprit} failed on the GPU: {_reason(error)}. CUDA is unusable until the process "
                "restarts; the device 'sim' can name the thread and the PTX line"
            )
        return None

    def allocate(self, size: int) -> Memory:
        with self.working():
            block = self._from_pool(size)
            if block is None:
                gc.collect()
                self.context.collect()
                block = self._from_pool(size)
            if block is None:
                free, total = self._pycuda.mem_get_info()
                raise KairoError(
                    f"out of memory on the GPU: {size:,} bytes are needed, and {free:,} of {total:,} "
                    "are free; use a smaller batch, or process a stream in blocks"
                )
            return _Allocation(self.context, block)

    def clear(self, address: int, size: int) -> None:
        if size:
            with self.working():
                self._pycuda.memset_d8(address, 0, size)

    def upload(self, address: int, source: np.ndarray) -> None:
        if source.nbytes:
            with self.working():
                if not self._uploads.queue(address, source):
                    self._pycuda.memcpy_htod(address, source.reshape(-1).view(np.uint8))

    def download(self, destination: np.ndarray, address: int) -> None:
        if destination.nbytes:
            with self.working():
                self._pycuda.memcpy_dtoh(destination.reshape(-1).view(np.uint8), address)

    def copy(self, destination: int, source: int, size: int) -> None:
        with self.working():
            self._pycuda.memcpy_dtod(destination, source, size)

    def load(self, ptx: str, name: str) -> Module:
        with self.working():
            try:
                return _Module(self, self._pycuda.module_from_buffer(ptx.encode() + b"\0"), name)
            except self._pycuda.MemoryError:
                raise KairoError(f"out of memory on the GPU while loading {name}") from None
            except self._pycuda.Error as error:
                # PyCUDA puts the compiler's log after the status.
                status, _, log = _reason(error).partition(" - ")
                problem = self.unmet_need(ptx) or (
                    f"the NVIDIA driver does not compile it: {status}\n{log}".rstrip()
                )
                raise self.kernel_fault() or KairoError(f"cannot load {name}: {problem}") from None

    def unmet_need(self, ptx: str) -> str | None:
        return unmet_need(ptx, self.version, self.capability)

    def image(self, texels: np.ndarray, sampling: Sampling | None) -> DeviceImage:
        with self.working():
            if sampling and sampling.memory == "linear":
                return LinearTexture(self, self.context, texels, sampling)
            return CudaImage(self.context, texels, sampling)

    def synchronize(self) -> None:
        with self.working():
            if self.context.library.attempt("cuStreamSynchronize", ctypes.c_void_p(DEFAULT_STREAM)):
                raise self.kernel_fault() or KairoError("the NVIDIA driver cannot wait for the GPU")

    def order(self, first: int, then: int) -> None:
        """Make the stream `then` wait for what is now queued on `first`. The host does not wait."""
        if first != then:
            with self.working():
                self.context.library.call("cuEventRecord", self._event, ctypes.c_void_p(first))
                self.context.library.call("cuStreamWaitEvent", ctypes.c_void_p(then), self._event, 0)

    def check_address(self, what: str, address: int) -> None:
        """Refuse memory that this context's kernels cannot reach."""
        ordinal, owner = ctypes.c_int(-1), ctypes.c_void_p()
        with self.working():
            attempt, pointer = self.context.library.attempt, ctypes.c_uint64(address)
            status = attempt("cuPointerGetAttribute", ctypes.byref(ordinal), _POINTER_DEVICE_ORDINAL, pointer)
            if status and (fault := self.kernel_fault()):
                raise fault
            # Memory from a stream's pool, or mapped by hand, belongs to a GPU and to no context.
            attempt("cuPointerGetAttribute", ctypes.byref(owner), _POINTER_CONTEXT, pointer)
        if status or ordinal.value < 0:
            raise KairoError(f"{what} does not point to GPU memory")
        if ordinal.value != self.context.ordinal:
            raise KairoError(
                f"{what} is on GPU {ordinal.value}, not GPU {self.context.ordinal}; {_LOAD_THERE}"
            )
        self.check_context(what, owner.value or self.context.handle)

    def check_context(self, what: str, handle: int) -> None:
        if handle != self.context.handle:
            raise KairoError(f"{what} belongs to another CUDA context; {_LOAD_THERE}")

    def _from_pool(self, size: int) -> Any:
        try:
            return self._pool.allocate(max(size, _ALIGNMENT))
        except (self._pycuda.MemoryError, OverflowError):
            return None


class _Allocation:
    def __init__(self, context: Context, block: Any) -> None:
        self.address = int(block)
        self._context, self._key = context, context.keep(block)

    def __del__(self) -> None:
        self._context.discard(self._key)


@dataclass
class _Function:
    handle: Any
    shared_allowed: int


class _Module:
    def __init__(self, owner: CudaDriver, handle: Any, name: str) -> None:
        self._driver, self._pycuda, self._name = owner, owner.context.pycuda, name
        self._key = owner.context.keep(handle)
        self.most_shared_bytes: int = owner.context.device.get_attribute(
            self._pycuda.device_attribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        )
        self._functions: dict[str, _Function] = {}

    def __del__(self) -> None:
        self._driver.context.discard(self._key)

    def launch(
        self, kernel: str, arguments: bytes, grid: Dim3, block: Dim3, shared: int
    ) -> Mapping[str, int]:
        with self._driver.working():
            try:
                function = self._functions.get(kernel) or self._look_up(kernel)
                if shared > function.shared_allowed:
                    attribute = self._pycuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
                    function.handle.set_attribute(attribute, shared)
                    function.shared_allowed = shared
                # As one string of bytes: PyCUDA's own packing misplaces structs, vectors and f16.
                function.handle.prepare([f"{len(arguments)}s"])
                function.handle.prepared_call(grid, block, arguments, shared_size=shared)
            except (self._pycuda.Error, OverflowError) as error:
                raise self._driver.kernel_fault() or self._refusal(
                    kernel, grid, block, shared, error
                ) from None
            self._driver.last_kernel = kernel
        return {}

    def variable(self, symbol: str) -> tuple[int, int]:
        with self._driver.working():
            address, size = self._driver.context.kept(self._key).get_global(symbol)
        return int(address), int(size)

    def unload(self) -> None:
        self._functions.clear()
        self._driver.context.discard(self._key)
        with self._driver.working():
            self._driver.context.collect()

    def _look_up(self, kernel: str) -> _Function:
        handle = self._driver.context.kept(self._key).get_function(kernel)
        static = handle.get_attribute(self._pycuda.function_attribute.SHARED_SIZE_BYTES)
        self._functions[kernel] = _Function(handle, _SHARED_WITHOUT_ASKING - static)
        return self._functions[kernel]

    def _refusal(self, kernel: str, grid: Dim3, block: Dim3, shared: int, error: Exception) -> KairoError:
        message = f"{self._name}: cannot launch kernel '{kernel}': {_reason(error)}"
        if function := self._functions.get(kernel):
            attributes, device = self._pycuda.function_attribute, self._driver.context.device
            threads = function.handle.get_attribute(attributes.MAX_THREADS_PER_BLOCK)
            room = device.get_attribute(self._pycuda.device_attribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
            room -= function.handle.get_attribute(attributes.SHARED_SIZE_BYTES)
            message += (
                f". It was given grid={grid}, block={block} and shared={shared}; "
                f"on this GPU it takes at most {threads} threads a block, and shared={room}"
            )
        return KairoError(message)


def _reason(error: Exception) -> str:
    """PyCUDA's message without the name of the call."""
    return str(error).split(" failed: ", 1)[-1]
