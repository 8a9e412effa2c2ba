"""Finds the GPU and the context to work in, and keeps that safe to use from any thread."""

import atexit
import ctypes
import importlib.util
import itertools
import os
import threading
from collections import deque
from typing import Any

from kairo_tool.errors import KairoError

DEFAULT_STREAM = 1
"""The handle of the legacy default stream, in the driver, DLPack and the CUDA array interface alike."""

_EVENT_WITHOUT_TIMING = 2
_STUB_LIBRARY, _NO_DEVICE = 34, 100
_DEAD = (201, 709)
"""The statuses for a context that is invalid, or destroyed."""
_EXIT_WAIT_SECONDS = 10
_INSTEAD = "or use the device 'cpu' or 'sim'"


class DriverLibrary:
    """`libcuda` itself, for the few calls that PyCUDA lacks."""

    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise KairoError(f"no NVIDIA driver was found ({error}); install one, {_INSTEAD}") from None

    def attempt(self, function: str, *arguments: object) -> int:
        """The call's status, 0 for success."""
        return int(getattr(self._library, function)(*arguments))

    def call(self, function: str, *arguments: object) -> None:
        if status := self.attempt(function, *arguments):
            raise KairoError(f"{function} failed: {self.explain(status)}")

    def explain(self, status: int) -> str:
        text = ctypes.c_char_p()
        self.attempt("cuGetErrorString", status, ctypes.byref(text))
        return text.value.decode(errors="replace") if text.value else f"error {status}"


def _start_driver() -> DriverLibrary:
    """Without PyCUDA, which is slow to import, hides the status, and cannot report a stub's."""
    library = DriverLibrary()
    status, count = library.attempt("cuInit", 0), ctypes.c_int()
    if status == _STUB_LIBRARY:
        raise KairoError(
            "no NVIDIA driver was found, only the CUDA toolkit's stub of libcuda.so.1; "
            f"take its folder off LD_LIBRARY_PATH and install a driver, {_INSTEAD}"
        )
    if status not in (0, _NO_DEVICE):
        raise KairoError(
            f"the NVIDIA driver does not start: {library.explain(status)}; "
            f"see what nvidia-smi says, {_INSTEAD}"
        )
    if status or library.attempt("cuDeviceGetCount", ctypes.byref(count)) or not count.value:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        remedy = "see what nvidia-smi lists" if visible is None else f"check CUDA_VISIBLE_DEVICES='{visible}'"
        raise KairoError(f"the NVIDIA driver finds no GPU; {remedy}, {_INSTEAD}")
    return library


def _import_pycuda() -> Any:
    try:
        import pycuda.driver
    except ImportError as error:
        raise KairoError(
            f"PyCUDA does not load ({error}); if it was built for a newer CUDA than the NVIDIA driver's, "
            "upgrade the driver, or build PyCUDA again with an older toolkit"
        ) from None
    return pycuda.driver


class Cuda:
    """The driver and PyCUDA, started in this process."""

    def __init__(self) -> None:
        if importlib.util.find_spec("pycuda") is None:
            raise KairoError(
                "the device 'cuda' needs an NVIDIA driver and PyCUDA, and PyCUDA is not installed; "
                f"run: pip install pycuda, {_INSTEAD}"
            )
        self.library = _start_driver()
        self.pycuda = _import_pycuda()
        self.process = os.getpid()

    def check_process(self) -> None:
        if os.getpid() != self.process:
            raise KairoError(
                "CUDA does not work in a process forked after its first use; "
                "start processes with multiprocessing.get_context('spawn')"
            )

    def current(self) -> tuple[int, Any]:
        """The handle of this thread's context or 0, and PyCUDA's object for it if it has one."""
        self.library.call("cuCtxGetCurrent", ctypes.byref(handle := ctypes.c_void_p()))
        known = self.pycuda.Context.get_current()
        return handle.value or 0, known if known and known.handle == handle.value else None

    def open_current(self) -> "Context":
        """This thread's context, or with none, the first GPU's primary one."""
        (handle, known), ordinal = self.current(), ctypes.c_int(0)
        if handle:
            self.library.call("cuCtxGetDevice", ctypes.byref(ordinal))
        try:
            device = self.pycuda.Device(ordinal.value)
            return Context(self, known or self._wrap(handle, ordinal.value), device, ordinal.value)
        except self.pycuda.Error as error:
            raise KairoError(
                f"the GPU cannot be opened: {error}; see in nvidia-smi what else is using it, {_INSTEAD}"
            ) from None

    def _wrap(self, handle: int, ordinal: int) -> Any:
        """PyCUDA's object for a context that another library made current, or for the primary one."""
        if not handle or handle == self._primary_handle(ordinal):
            return self.pycuda.Device(ordinal).retain_primary_context()
        # Attaching adds to PyCUDA's stack but not to the driver's, and popping takes from both.
        self.library.call("cuCtxPushCurrent_v2", ctypes.c_void_p(handle))
        attached = self.pycuda.Context.attach()
        attached.pop()
        if self.pycuda.Context.get_current():  # PyCUDA has pushed its own again
            self.library.call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))
        return attached

    def _primary_handle(self, ordinal: int) -> int | None:
        """Not through PyCUDA, which would leave that context current as it let go of it."""
        self.library.call("cuDeviceGet", ctypes.byref(device := ctypes.c_int()), ordinal)
        self.library.call("cuDevicePrimaryCtxRetain", ctypes.byref(primary := ctypes.c_void_p()), device)
        self.library.call("cuDevicePrimaryCtxRelease_v2", device)
        return primary.value


class Context:
    """A context that the caller or other libraries share. It is current within `with`.

    PyCUDA aborts the process if a thread ends with a context pushed, or if pooled memory is freed
    with none. So threads take turns to push and pop it, and PyCUDA's objects die only inside.
    """

    def __init__(self, cuda: Cuda, context: Any, device: Any, ordinal: int) -> None:
        self.library, self.pycuda, self.device, self.ordinal = cuda.library, cuda.pycuda, device, ordinal
        self.handle: int = context.handle
        self._cuda, self.pycuda_object = cuda, context
        self._displaced = self._depth = 0
        self._turn = threading.RLock()
        self._keys = itertools.count()
        self._resources: dict[int, object] = {}
        self._discarded: deque[int] = deque()
        # What Python would destroy as it ends, in any order and thread, is left for the driver to reclaim.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        atexit.register(self._keep_threads_out)

    def __enter__(self) -> None:
        self._cuda.check_process()
        self._turn.acquire()
        if self._depth:  # pushing it takes several times as long as a launch
            self._depth += 1
            self.collect()
            return
        try:
            if (
                self.library.attempt(
                    "cuCtxGetApiVersion", ctypes.c_void_p(self.handle), ctypes.byref(ctypes.c_uint())
                )
                in _DEAD
            ):
                raise KairoError("the CUDA context in which this was loaded is destroyed; load it again")
            handle, known = self._cuda.current()
            self.pycuda_object.push()
        except BaseException:
            self._turn.release()
            raise
        # PyCUDA comes back to the top of its own stack, even if another library has set another since.
        self._displaced, self._depth = 0 if known else handle, 1
        self.collect()

    def __exit__(self, *exception: object) -> None:
        try:
            self._depth -= 1
            if not self._depth:
                self.pycuda_object.pop()
                if self._displaced:
                    self.library.call("cuCtxSetCurrent", ctypes.c_void_p(self._displaced))
        finally:
            self._turn.release()

    def new_event(self) -> ctypes.c_void_p:
        """The context must be current."""
        self.library.call("cuEventCreate", ctypes.byref(event := ctypes.c_void_p()), _EVENT_WITHOUT_TIMING)
        return event

    def keep(self, resource: object) -> int:
        """Own one of PyCUDA's objects, until the key is discarded."""
        key = next(self._keys)
        self._resources[key] = resource
        return key

    def kept(self, key: int) -> Any:
        return self._resources[key]

    def discard(self, key: int) -> None:
        """Any thread may call this at any time, as the garbage collector does."""
        self._discarded.append(key)

    def collect(self) -> None:
        """Destroy what was discarded. The context must be current."""
        while self._discarded:
            self._resources.pop(self._discarded.popleft(), None)

    def _keep_threads_out(self) -> None:
        """Python stops daemon threads wherever they are, which must not be inside."""
        if os.getpid() == self._cuda.process:
            self._turn.acquire(timeout=_EXIT_WAIT_SECONDS)
