"""Texture and surface objects, through the driver itself, as PyCUDA has none. The structs are cuda.h's."""

import ctypes
from ctypes import c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p

import numpy as np

from kairo_tool.runtime.cuda_context import Context, Owned
from kairo_tool.runtime.driver import Driver
from kairo_tool.runtime.images import ADDRESS_MODES, FILTERS, FORMATS, Sampling

_FOR_SURFACES, _HOST, _ARRAY = 2, 1, 3
_ARRAY_RESOURCE, _LINEAR_RESOURCE = 0, 2
_READ_AS_INTEGER, _NORMALIZED = 1, 2
_TEXTURE_ALIGNMENT = 14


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
    """`start` is an array, or the address of linear memory. Only that has the next three fields."""

    _fields_ = (
        ("kind", c_int), ("start", c_void_p), ("format", c_int), ("channels", c_uint), ("size", c_size_t),
        ("unused", c_int * 26), ("flags", c_uint),
    )  # fmt: skip


class TextureDescriptor(ctypes.Structure):
    _fields_ = (("address", c_int * 3), ("filter", c_int), ("flags", c_uint), ("unused", c_float * 21))


class _Object:
    """A texture or surface object. The context is current while it is made."""

    def __init__(self, context: Context) -> None:
        self._context, self._ends = context, Owned.by(self, context)

    def _create(self, resource: Resource, texels: np.ndarray, sampling: Sampling | None) -> None:
        made = (ctypes.byref(handle := c_uint64()), ctypes.byref(resource))
        if sampling:
            flags = _READ_AS_INTEGER * (texels.dtype.kind != "f") + _NORMALIZED * sampling.normalized
            how = TextureDescriptor(
                (ADDRESS_MODES.index(sampling.address),) * 3, FILTERS.index(sampling.filter), flags
            )
            self._context.library.call("cuTexObjectCreate", *made, ctypes.byref(how), None)
        else:
            self._context.library.call("cuSurfObjectCreate", *made)
        self._ends.insert(0, ("cuTexObjectDestroy" if sampling else "cuSurfObjectDestroy", handle))
        self.handle = handle.value


class LinearTexture(_Object):
    def __init__(self, driver: Driver, context: Context, texels: np.ndarray, sampling: Sampling) -> None:
        super().__init__(context)
        alignment = context.attribute(_TEXTURE_ALIGNMENT)
        self._driver, self._memory = driver, driver.allocate(texels.nbytes + alignment)
        self._start = self._memory.address + -self._memory.address % alignment
        self.upload(texels)
        layout = (FORMATS[texels.dtype.name], texels.shape[-1], texels.nbytes)
        self._create(Resource(_LINEAR_RESOURCE, self._start, *layout), texels, sampling)

    def upload(self, texels: np.ndarray) -> None:
        self._driver.upload(self._start, texels)

    def download(self, texels: np.ndarray) -> None:
        self._driver.download(texels, self._start)


class CudaImage(_Object):
    """Over a CUDA array."""

    def __init__(self, context: Context, texels: np.ndarray, sampling: Sampling | None) -> None:
        super().__init__(context)
        self._array = c_void_p()
        *axes, channels = texels.shape
        flags = 0 if sampling else _FOR_SURFACES
        descriptor = ArrayDescriptor(
            tuple([*axes[::-1], 0, 0][:3]), FORMATS[texels.dtype.name], channels, flags
        )
        context.library.call("cuArray3DCreate_v2", ctypes.byref(self._array), ctypes.byref(descriptor))
        self._ends.append(("cuArrayDestroy", self._array))
        self.upload(texels)
        self._create(Resource(_ARRAY_RESOURCE, self._array), texels, sampling)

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
