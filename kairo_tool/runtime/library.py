"""A scene's native library: loaded from memory, and unloaded with its last user."""

import ctypes
import functools
import hashlib
import itertools
import os
import platform
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.runtime import interrupts

_loaded: weakref.WeakValueDictionary[bytes, np.ndarray] = weakref.WeakValueDictionary()
_permanent: list[np.ndarray] = []
_serial = itertools.count()
_MFD_CLOEXEC = 1
# It holds the GIL, as `dlopen` does, so no other thread can fork in the midst of it.
_dlclose = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(("dlclose", ctypes.pythonapi))


@functools.cache
def _own_library() -> ctypes.PyDLL:
    """It is made of `native/python`, and unlike a scene's is never unloaded."""
    library = ctypes.PyDLL(str(Path(__file__).with_name(f"native.{platform.machine()}.so")))
    library.kairo_shared_pool.restype, library.kairo_function_of.restype = ctypes.c_void_p, ctypes.py_object
    return library


def shared_pool() -> int:
    """The threads that all scenes use."""
    return int(_own_library().kairo_shared_pool())


def function_of_keywords(caller: ctypes.Structure) -> Any:
    """It may be called for as long as the struct lives."""
    return _own_library().kairo_function_of(ctypes.py_object(ctypes.addressof(caller)))


def _file_in_memory(name: str) -> int:
    """`os.memfd_create` is missing from a Python that was built for an older glibc, as conda's is."""
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(descriptor)


class Library:
    """Its functions may be called for as long as it lives. Scenes with the same code share one copy."""

    def __init__(self, scene: str, binary: bytes) -> None:
        self._prefix = f"kairo_{scene}_"
        key = hashlib.sha256(binary).digest()
        holder = _loaded.get(key)
        self._holder = _loaded[key] = self._load(scene, binary) if holder is None else holder

    def function(self, name: str) -> Any:
        return self._holder.item()[self._prefix + name]

    def has(self, name: str) -> bool:
        return hasattr(self._holder.item(), self._prefix + name)

    def _load(self, scene: str, binary: bytes) -> np.ndarray:
        try:
            with os.fdopen(_file_in_memory(scene), "wb") as file:
                file.write(binary)
                file.flush()
                # The loader knows a library by its path. Descriptors are reused, so spell each differently.
                spelling = f"{next(_serial):b}".replace("0", "/").replace("1", "./")
                library = ctypes.CDLL(f"/proc/self/fd/{spelling}{file.fileno()}")
        except OSError as error:
            raise KairoError(f"cannot load the native code of '{scene}': {error}") from None
        # The collector of cycles does not see arrays. So this one outlives all finalisers in a cycle that
        # holds it, and they may still call the library.
        holder = np.empty((), object)
        holder.fill(library)
        if watch := getattr(library, f"{self._prefix}watch", None):
            watch(ctypes.byref(interrupts.HOST))
            weakref.finalize(holder, _dlclose, library._handle).atexit = False
        else:
            # The oldest bundles' libraries can be neither stopped nor unloaded, so each is loaded only once.
            _permanent.append(holder)
        return holder
