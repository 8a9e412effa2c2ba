"""Takes in other libraries' GPU arrays and streams."""

import numbers
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.runtime import dlpack
from kairo_tool.runtime.cuda import CudaDriver
from kairo_tool.runtime.cuda_context import DEFAULT_STREAM
from kairo_tool.runtime.device_array import DeviceArray, dense_strides

NEEDS_CUDA = "is in GPU memory, which only the device 'cuda' can use; copy it to the host first"

_ON_HOST = (np.ndarray, np.generic, float, int, list, tuple)
_FIRST_VERSION_WITH_STREAMS = 3
_STREAM_ATTRIBUTES = ("cuda_stream", "ptr", "handle")  # PyTorch's, CuPy's, PyCUDA's
_EXPORT_ERRORS = (AttributeError, BufferError, LookupError, RuntimeError, TypeError, ValueError)


def is_on_gpu(value: Any) -> bool:
    if isinstance(value, (DeviceArray, *_ON_HOST)):
        return isinstance(value, DeviceArray)
    try:
        return _has_gpu_dlpack(value) or hasattr(value, "__cuda_array_interface__")
    except _EXPORT_ERRORS:
        # It has a protocol but fails in it; `adopt` tells why.
        return hasattr(type(value), "__cuda_array_interface__")


def adopt(
    what: str, value: Any, driver: CudaDriver, consumer: int = DEFAULT_STREAM
) -> tuple[DeviceArray, int | None]:
    """A view of a GPU array, and the stream that its producer names. Our work, on `consumer`, waits."""
    if isinstance(value, DeviceArray):
        driver.check_context(what, value.driver.context.handle)
        return value, None
    try:
        (address, shape, dtype, strides, writeable), owner, stream = _exported(value, consumer)
    except _EXPORT_ERRORS as error:
        reason = f"its interface lacks {error}" if isinstance(error, KeyError) else error
        raise KairoError(f"{what} cannot be used as a GPU array: {reason}") from None
    strides = strides or dense_strides(shape, dtype.itemsize)
    array = DeviceArray(driver, address, shape, dtype, strides, owner, writeable)
    if array.size:
        driver.check_address(what, address)
    if stream is not None:
        driver.wait_for(stream)
    return array, stream


def stream_handle(stream: Any) -> int:
    """Of the option `stream`."""
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        handle = (protocol() if callable(protocol) else protocol)[1]
    else:
        handle = next((getattr(stream, name) for name in _STREAM_ATTRIBUTES if hasattr(stream, name)), stream)
    if isinstance(handle, bool) or not isinstance(handle, numbers.Integral) or not 0 <= int(handle) < 1 << 64:
        raise KairoError(f"the option 'stream' must be a CUDA stream or its handle, not {stream!r}")
    return int(handle) or DEFAULT_STREAM


def _has_gpu_dlpack(value: Any) -> bool:
    on_gpu = (dlpack.CUDA, dlpack.CUDA_MANAGED)
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in on_gpu


def _exported(value: Any, consumer: int) -> tuple[dlpack.Description, object, int | None]:
    """The array, its owner and its stream, by a protocol that orders the producer's work if there is one."""
    # Neither protocol can say that PyTorch has put off a change of sign.
    if getattr(value, "is_neg", bool)():
        raise ValueError("its sign is still to be changed; pass its resolve_neg()")
    interface = getattr(value, "__cuda_array_interface__", None)
    if interface and (interface["version"] >= _FIRST_VERSION_WITH_STREAMS or not _has_gpu_dlpack(value)):
        stream = interface.get("stream")
        if interface["version"] < _FIRST_VERSION_WITH_STREAMS:
            stream = DEFAULT_STREAM
        return _described(interface), value, None if stream is None else operator.index(stream) or None
    try:
        capsule = value.__dlpack__(stream=consumer, max_version=dlpack.VERSION)
    except TypeError:
        capsule = value.__dlpack__(stream=consumer)
    array = dlpack.read(capsule)
    # Before version 1, DLPack cannot say that an array is read-only.
    return array._replace(writeable=False) if interface and interface["data"][1] else array, capsule, None


def _described(interface: Mapping[str, Any]) -> dlpack.Description:
    if interface.get("mask") is not None:
        raise ValueError("it has a mask")
    address, read_only = interface["data"]
    dtype = np.dtype(interface["typestr"])
    if dtype.hasobject or not dtype.itemsize:
        raise TypeError(f"its elements are of type {dtype}")
    shape = tuple(map(operator.index, interface["shape"]))
    strides = None if interface.get("strides") is None else tuple(map(operator.index, interface["strides"]))
    if min(shape, default=0) < 0 or (strides is not None and len(strides) != len(shape)):
        raise ValueError(f"it has the shape {shape} and the strides {strides}")
    return dlpack.Description(operator.index(address or 0), shape, dtype, strides, not read_only)
