"""Other libraries' arrays, as NumPy views whose memory is mirrored on the stand-in."""

import ctypes
from types import SimpleNamespace

import numpy as np

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Mirror:
    """A C-contiguous array, copied to an allocation of exactly its size."""

    def __init__(self, gpu, host, *context):
        self.gpu, self.host = gpu, host
        self.address = gpu.allocate(host.nbytes, *context)
        gpu.sim.upload(self.address, host)

    def read(self):
        """After the default stream's work, as an ordinary copy is."""
        self.gpu.queued.finish(0)
        self.gpu.sim.download(result := np.empty_like(self.host), self.address)
        return result

    def interface(self, view=None, read_only=False, **entries):
        view = self.host if view is None else view
        address = self.address + view.ctypes.data - self.host.ctypes.data if view.size else 0
        layout = {key: view.__array_interface__[key] for key in ("shape", "strides", "typestr")}
        return {"version": 3, "data": (address, read_only), **layout, **entries}

    def array(self, view=None, **options):
        """A view of `host`, as an object with the CUDA array interface."""
        return SimpleNamespace(__cuda_array_interface__=self.interface(view, **options))

    def tensor(self, view=None, versioned=True, **options):
        """The same, as an object with DLPack."""
        return Tensor(self.interface(view, **options), versioned)


class Tensor:
    def __init__(self, interface, versioned):
        self.streams = []
        self._never_read = np.asarray(SimpleNamespace(__array_interface__=interface))
        self._versioned = versioned

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, **newer):
        if newer and not self._versioned:
            raise TypeError("unexpected keyword")
        self.streams.append(stream)
        capsule = self._never_read.__dlpack__(**newer)
        device_type(capsule, self._versioned).value = 2
        return capsule


def device_type(capsule, versioned):
    """The field of a capsule's DLTensor."""
    name, offset = (b"dltensor_versioned", 40) if versioned else (b"dltensor", 8)
    return ctypes.c_int32.from_address(_capsule_pointer(capsule, name) + offset)
