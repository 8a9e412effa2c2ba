"""The `cuda` device. All of Kairo's work in a context is in one order, whichever streams it is queued on."""

import ctypes
import threading
from ctypes import c_size_t, c_uint64, c_void_p
from functools import cache
from typing import Any

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.runtime import cuda_loaders
from kairo_tool.runtime.cuda_context import DEFAULT_STREAM, Context, Cuda, DriverError
from kairo_tool.runtime.cuda_images import CudaImage, LinearTexture
from kairo_tool.runtime.cuda_memory import Pool
from kairo_tool.runtime.cuda_module import CudaModule
from kairo_tool.runtime.cuda_uploads import Uploads
from kairo_tool.runtime.cuda_versions import spelled, unmet_need
from kairo_tool.runtime.driver import Memory
from kairo_tool.runtime.images import DeviceImage, Sampling
from kairo_tool.runtime.ptx_driver import Module, PtxDriver

_CAPABILITY = (75, 76)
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
            _drivers[opened.context.handle] = _drivers[opened.context.pycuda_object or key] = opened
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
    """Within `with`, its context is current, and a failure of the driver names the kernel that caused it."""

    def __init__(self, context: Context) -> None:
        self.context, self._library = context, context.library
        major, minor = map(context.attribute, _CAPABILITY)
        self.capability: int = 10 * major + minor
        major, rest = divmod(self._library.number("cuDriverGetVersion"), 1000)
        self.version = (major, rest // 10)
        self.last_kernel = ""
        self._uploads, self.pool = Uploads(context), Pool(context)
        self._stream, self._is_behind = c_void_p(DEFAULT_STREAM), False
        """Where work goes; and whether the last of it was on another stream, up to the event `_left`."""
        with self:
            self._event, self._left = context.new_event(), context.new_event()

    def __reduce__(self) -> tuple[Any, ...]:
        return driver, ()

    def __enter__(self) -> None:
        self.context.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.context.__exit__()
        if isinstance(error, DriverError):
            raise self.kernel_fault() or KairoError(f"the NVIDIA driver reports: {error}") from None

    def describe(self) -> str:
        name, memory = ctypes.create_string_buffer(256), c_size_t()
        self._library.call("cuDeviceGetName", name, len(name), self.context.device)
        self._library.call("cuDeviceTotalMem_v2", ctypes.byref(memory), self.context.device)
        return (
            f"{name.value.decode()}, sm_{self.capability}, {memory.value / 2**30:.1f} GiB; "
            f"driver for CUDA {spelled(self.version)}"
        )

    @property
    def stream(self) -> c_void_p:
        """For work that follows all so far. The context must be current."""
        if self._is_behind:
            self._library.call("cuStreamWaitEvent", self._stream, self._left, 0)
            self._is_behind = False
        return self._stream

    def move_to(self, handle: int) -> None:
        """Later work goes to that stream. The one that it leaves may then be destroyed."""
        if handle != self._stream.value:
            if not self._is_behind:
                self._library.call("cuEventRecord", self._left, self._stream)
            self._stream, self._is_behind = c_void_p(handle), True

    def kernel_fault(self) -> KairoError | None:
        """A kernel's fault shows at some later call, and at all after that, unlike the call's own."""
        with self.context:
            if not (status := self._library.attempt("cuCtxSynchronize")):
                return None
        culprit = f"kernel '{self.last_kernel}', or one before it," if self.last_kernel else "a kernel"
        return KairoError(
            f"{culprit} failed on the GPU: {self._library.explain(status)}. CUDA is unusable until the "
            "process restarts; the device 'sim' can name the thread and the PTX line"
        )

    def allocate(self, size: int) -> Memory:
        with self:
            return self.pool.allocate(size)

    def clear(self, address: int, size: int) -> None:
        self._queue("cuMemsetD8Async", size, c_uint64(address), 0)

    def upload(self, address: int, source: np.ndarray) -> None:
        with self:
            if source.nbytes and not self._uploads.queue(address, source, self.stream):
                self._queue(
                    "cuMemcpyHtoDAsync_v2", source.nbytes, c_uint64(address), c_void_p(source.ctypes.data)
                )
                self.synchronize()

    def download(self, destination: np.ndarray, address: int) -> None:
        if destination.nbytes:
            with self:
                host = c_void_p(destination.ctypes.data)
                self._queue("cuMemcpyDtoHAsync_v2", destination.nbytes, host, c_uint64(address))
                self.synchronize()

    def copy(self, destination: int, source: int, size: int) -> None:
        self._queue("cuMemcpyDtoDAsync_v2", size, c_uint64(destination), c_uint64(source))

    def _queue(self, function: str, size: int, *places: object) -> None:
        if size:
            with self:
                self._library.call(function, *places, c_size_t(size), self.stream)

    def load(self, ptx: str, name: str) -> Module:
        with self:
            try:
                return CudaModule(self, cuda_loaders.load(self.context, ptx), name)
            except DriverError as error:
                status, _, log = error.reason.partition(" - ")
            if status == "out of memory":
                raise KairoError(f"out of memory on the GPU while loading {name}")
            problem = (
                self.unmet_need(ptx) or f"the NVIDIA driver does not compile it: {status}\n{log}".rstrip()
            )
            raise self.kernel_fault() or KairoError(f"cannot load {name}: {problem}")

    def unmet_need(self, ptx: str) -> str | None:
        return unmet_need(ptx, self.version, self.capability)

    def image(self, texels: np.ndarray, sampling: Sampling | None) -> DeviceImage:
        with self:
            if sampling and sampling.memory == "linear":
                return LinearTexture(self, self.context, texels, sampling)
            return CudaImage(self.context, texels, sampling)

    def synchronize(self) -> None:
        with self:
            self._library.call("cuStreamSynchronize", self.stream)

    def wait_for(self, producer: int) -> None:
        """Later work follows what is now queued on that stream. The host does not wait."""
        with self:
            self._order(c_void_p(producer), self.stream)

    def hand_over(self, consumer: int) -> None:
        """The other way round."""
        with self:
            self._order(self.stream, c_void_p(consumer))

    def _order(self, first: c_void_p, then: c_void_p) -> None:
        if first.value != then.value:
            self._library.call("cuEventRecord", self._event, first)
            self._library.call("cuStreamWaitEvent", then, self._event, 0)

    def check_address(self, what: str, address: int) -> None:
        """Refuse memory that this context's kernels cannot reach."""
        ordinal, owner = ctypes.c_int(-1), ctypes.c_void_p()
        with self:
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
