"""Finds the GPU and the context to work in, and keeps that safe to use from any thread."""

import atexit
import ctypes
import importlib.util
import itertools
import os
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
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


class DriverError(KairoError):
    """A call that the driver has failed."""

    def __init__(self, function: str, reason: str) -> None:
        super().__init__(f"{function} failed: {reason}")
        self.reason = reason


class DriverLibrary:
    """`libcuda` itself. PyCUDA has neither graphs nor a way to use another library's stream."""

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
            raise DriverError(function, self.explain(status))

    def handle(self, function: str, *arguments: object) -> ctypes.c_void_p:
        """What a call leaves in its first argument."""
        self.call(function, ctypes.byref(made := ctypes.c_void_p()), *arguments)
        return made

    def number(self, function: str, *arguments: object) -> int:
        self.call(function, ctypes.byref(answer := ctypes.c_int()), *arguments)
        return answer.value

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


class Cuda:
    """The driver, started in this process, and PyCUDA if it is installed."""

    def __init__(self) -> None:
        self.library, self.process = _start_driver(), os.getpid()
        self.pycuda = import_pycuda()

    def check_process(self) -> None:
        if os.getpid() != self.process:
            raise KairoError(
                "CUDA does not work in a process forked after its first use; "
                "start processes with multiprocessing.get_context('spawn')"
            )

    def current(self) -> tuple[int, Any]:
        """The handle of this thread's context or 0, and PyCUDA's object for it if it has one."""
        handle = self.library.handle("cuCtxGetCurrent").value or 0
        known = self.pycuda and self.pycuda.Context.get_current()
        return handle, known if known and known.handle == handle else None

    def open_current(self) -> "Context":
        """This thread's context, or with none, the first GPU's primary one."""
        (handle, known), library = self.current(), self.library
        refusals = (DriverError, getattr(self.pycuda, "Error", DriverError))
        try:
            ordinal = library.number("cuCtxGetDevice") if handle else 0
            if not self.pycuda:
                device = library.number("cuDeviceGet", ordinal)
                return Context(
                    self, handle or library.handle("cuDevicePrimaryCtxRetain", device).value or 0, ordinal
                )
            known = known or self._wrap(handle, ordinal)
            return Context(self, known.handle, ordinal, known)
        except refusals as error:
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
            self.library.handle("cuCtxPopCurrent_v2")
        return attached

    def _primary_handle(self, ordinal: int) -> int | None:
        """Not through PyCUDA, which would leave that context current as it let go of it."""
        device = self.library.number("cuDeviceGet", ordinal)
        primary = self.library.handle("cuDevicePrimaryCtxRetain", device)
        self.library.call("cuDevicePrimaryCtxRelease_v2", device)
        return primary.value


def import_pycuda() -> Any:
    """None if it is not installed."""
    if importlib.util.find_spec("pycuda") is None:
        return None
    try:
        import pycuda.driver
    except ImportError as error:
        raise KairoError(
            f"PyCUDA does not load ({error}); if it was built for a newer CUDA than the NVIDIA driver's, "
            "upgrade the driver, build PyCUDA again with an older toolkit, or uninstall it"
        ) from None
    return pycuda.driver


class Context:
    """A context that the caller or other libraries share. It is current within `with`, where threads take
    turns. What belongs to it is destroyed only there."""

    def __init__(self, cuda: Cuda, handle: int, ordinal: int, pycuda_object: Any = None) -> None:
        self.library, self.pycuda, self.handle, self.ordinal = cuda.library, cuda.pycuda, handle, ordinal
        self.device = self.library.number("cuDeviceGet", ordinal)
        self._cuda, self.pycuda_object = cuda, pycuda_object
        self._depth, self._turn = 0, threading.RLock()
        self._keys = itertools.count()
        self._resources: dict[int, object] = {}
        self._discarded: deque[int] = deque()
        # What Python would destroy as it ends, in any order and thread, is left for the driver to reclaim.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        atexit.register(self._keep_threads_out)

    def __enter__(self) -> None:
        self._cuda.check_process()
        self._turn.acquire()
        if not self._depth:
            try:
                own = ctypes.c_void_p(self.handle)
                if self.library.attempt("cuCtxGetApiVersion", own, ctypes.byref(ctypes.c_uint())) in _DEAD:
                    raise KairoError("the CUDA context in which this was loaded is destroyed; load it again")
                self.library.call("cuCtxPushCurrent_v2", own)
            except BaseException:
                self._turn.release()
                raise
        self._depth += 1
        if self._discarded:
            self.collect()

    def __exit__(self, *exception: object) -> None:
        try:
            self._depth -= 1
            if not self._depth:
                self.library.attempt("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))
        finally:
            self._turn.release()

    @contextmanager
    def for_pycuda(self) -> Iterator[None]:
        """Within `with`. PyCUDA makes and destroys its objects in the top one of its own stack."""
        if not self.pycuda_object:
            yield
            return
        self.pycuda_object.push()
        try:
            yield
        finally:
            self.pycuda_object.pop()
            # It has come back to the top of its own stack.
            self.library.call("cuCtxSetCurrent", ctypes.c_void_p(self.handle))

    def attribute(self, number: int) -> int:
        """Of the GPU, as cuda.h numbers them."""
        return self.library.number("cuDeviceGetAttribute", number, self.device)

    def new_event(self) -> ctypes.c_void_p:
        """The context must be current."""
        return self.library.handle("cuEventCreate", _EVENT_WITHOUT_TIMING)

    def keep(self, resource: object) -> int:
        """Own an object, until the key is discarded."""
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
        with self.for_pycuda():
            while self._discarded:
                self._resources.pop(self._discarded.popleft(), None)

    def _keep_threads_out(self) -> None:
        """Python stops daemon threads wherever they are, which must not be inside."""
        if os.getpid() == self._cuda.process:
            self._turn.acquire(timeout=_EXIT_WAIT_SECONDS)


class Owned:
    """The driver's objects, each with the call that destroys it. That is made once `owner` is gone."""

    def __init__(self, context: Context) -> None:
        self._library = context.library
        self.ends: list[tuple[str, object]] = []

    @classmethod
    def by(cls, owner: object, context: Context) -> list[tuple[str, object]]:
        weakref.finalize(owner, context.discard, context.keep(owned := cls(context))).atexit = False
        return owned.ends

    def __del__(self) -> None:
        for function, handle in self.ends:
            self._library.attempt(function, handle)
