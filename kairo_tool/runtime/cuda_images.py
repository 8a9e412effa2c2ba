"""Texture and surface objects, through the driver itself, as PyCUDA has none. The structs are cuda.h's."""

import ctypes
from ctypes import c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p

import numpy as np

from kairo_tool.runtime.cuda_context import Context
from kairo_tool.runtime.images import ADDRESS_MODES, FILTERS, FORMATS, Sampling

_FOR_SURFACES, _HOST, _ARRAY = 2, 1, 3
_READ_AS_INTEGER, _NORMALIZED = 1, 2


class ArrayDescriptor(ctypes.Structure):
    _fields_ = (("extent", c_size_t * 3), ("format", c_int), ("channels", c_uint), ("flags", c_uint))


class Side(ctypes.Structure):
    """Where a copy comes from, or goes."""

    _fields_ = (
        ("origin", c_size_t * 4), ("kind", c_int), ("host", c_void_p), ("device", c_uint64),
        ("array", c_void_p), ("reserved", c_void_p), ("pitch", c_size_t), ("height", c_size_t),
    )  # fmt: skip


class Copy(ctypes.Structure):
    _fields_ = (("source", Side), ("destination", Side), ("extent", c_size_t * 3))


class Resource(ctypes.Structure):
    _fields_ = (("kind", c_int), ("array", c_void_p), ("unused", c_int * 30), ("flags", c_uint))


class TextureDescriptor(ctypes.Structure):
    _fields_ = (("address", c_int * 3), ("filter", c_int), ("flags", c_uint), ("unused", c_float * 21))


class CudaImage:
    def __init__(self, context: Context, texels: np.ndarray, sampling: Sampling | None) -> None:
        self._context, self._array, handle = context, c_void_p(), c_uint64()
        *axes, channels = texels.shape
        flags = 0 if sampling else _FOR_SURFACES
        descriptor = ArrayDescriptor(
            tuple([*axes[::-1], 0, 0][:3]), FORMATS[texels.dtype.name], channels, flags
        )
        with context:
            context.library.call("cuArray3DCreate_v2", ctypes.byref(self._array), ctypes.byref(descriptor))
            owned = _Owned(context, [("cuArrayDestroy", self._array)])
            self._key = context.keep(owned)
            self.upload(texels)
            made = (ctypes.byref(handle), ctypes.byref(Resource(array=self._array)))
            if sampling:
                flags = _READ_AS_INTEGER * (texels.dtype.kind != "f") + _NORMALIZED * sampling.normalized
                how = TextureDescriptor(
                    (ADDRESS_MODES.index(sampling.address),) * 3, FILTERS.index(sampling.filter), flags
                )
                context.library.call("cuTexObjectCreate", *made, ctypes.byref(how), None)
            else:
                context.library.call("cuSurfObjectCreate", *made)
            owned.ends.insert(0, ("cuTexObjectDestroy" if sampling else "cuSurfObjectDestroy", handle))
        self.handle = handle.value

    def __del__(self) -> None:
        if hasattr(self, "_key"):
            self._context.discard(self._key)

    def upload(self, texels: np.ndarray) -> None:
        self._copy(texels, 1)

    def download(self, texels: np.ndarray) -> None:
        self._copy(texels, -1)

    def _copy(self, texels: np.ndarray, direction: int) -> None:
        depth, height, width, channels = (1, 1, *texels.shape)[-4:]
        pitch = width * channels * texels.itemsize
        sides = (
            Side(kind=_HOST, host=texels.ctypes.data, pitch=pitch, height=height),
            Side(kind=_ARRAY, array=self._array),
        )
        with self._context:
            self._context.library.call(
                "cuMemcpy3D_v2", ctypes.byref(Copy(*sides[::direction], (pitch, height, depth)))
            )


class _Owned:
    """The context destroys it while it is current."""

    def __init__(self, context: Context, ends: list[tuple[str, object]]) -> None:
        self._library, self.ends = context.library, ends

    def __del__(self) -> None:
        for function, handle in self.ends:
            self._library.attempt(function, handle)
