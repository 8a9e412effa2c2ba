"""Python values as the bytes of kernel parameters."""

import struct

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.runtime.cuda import CudaDriver
from kairo_tool.runtime.device_array import DeviceArray
from kairo_tool.runtime.driver import Driver, Memory
from kairo_tool.runtime.foreign import NEEDS_CUDA, adopt, is_on_gpu
from kairo_tool.runtime.images import Image
from kairo_tool.runtime.ptx_declarations import Variable, lay_out

_FLOAT_FORMATS = {"f16": "<e", "f32": "<f", "f64": "<d"}


class Arguments:
    """The arguments of one call: `packed` for the launch, and the arrays that it points to."""

    def __init__(
        self, driver: Driver, kernel: str, parameters: list[Variable], values: tuple[object, ...]
    ) -> None:
        if len(values) != len(parameters):
            expected = ", ".join(_describe(parameter) for parameter in parameters)
            raise KairoError(
                f"kernel '{kernel}' takes {len(parameters)} argument(s) ({expected}), "
                f"but was given {len(values)}"
            )
        self._driver = driver
        self._arrays: dict[int, tuple[np.ndarray, Memory]] = {}
        self._device_arrays: dict[int, tuple[DeviceArray, DeviceArray]] = {}

        self._images: list[Image] = []
        offsets, size = lay_out(parameters)
        packed = bytearray(size)
        for position, (parameter, value) in enumerate(zip(parameters, values, strict=True), start=1):
            try:
                start = offsets[parameter]
                packed[start : start + parameter.size] = self._pack(parameter, value)
            except _MismatchError as mismatch:
                raise KairoError(
                    f"argument {position} of kernel '{kernel}' ({_describe(parameter)}): {mismatch}"
                ) from None
        self.packed = bytes(packed)

    def copy_back(self) -> None:
        """Give the caller's arrays what the kernel wrote."""
        for image in self._images:
            image.after_launch()
        changes: list[tuple[np.ndarray | DeviceArray, np.ndarray]] = []
        for array, memory in self._arrays.values():
            if array.flags.writeable:
                before = device_form(array)
                after = np.empty_like(before)
                self._driver.download(after, memory.address)
                # An array that was only read must not undo the writes to another view of its data.
                if after.tobytes() != before.tobytes():
                    changes.append((array, after))
        for given, dense in self._device_arrays.values():
            if given.writeable and dense is not given:
                after = dense.to_host()
                if after.tobytes() != given.to_host().tobytes():
                    changes.append((given, after))
        for changed, after in changes:
            if isinstance(changed, DeviceArray):
                changed.assign(DeviceArray.from_host(after, changed.driver))
                self._driver.synchronize()
            else:
                changed[...] = after

    def _pack(self, parameter: Variable, value: object) -> bytes:
        if isinstance(value, np.ndarray):
            data = self._pack_array(parameter, value)
        elif isinstance(value, Image):
            data = self._pack_image(value)
        elif isinstance(value, bytes | bytearray | memoryview):
            data = bytes(value)
        elif isinstance(value, np.generic):
            data = _pack_scalar(parameter, value)
        elif isinstance(value, int | float):
            data = _pack_number(parameter, value)
        elif is_on_gpu(value):
            data = self._pack_device_array(parameter, value)
        else:
            raise _MismatchError(f"expected a NumPy array, a number or bytes, got {type(value).__name__}")
        if len(data) != parameter.size:
            raise _MismatchError(f"expected {parameter.size} bytes, but the value has {len(data)}")
        return data

    def _pack_array(self, parameter: Variable, array: np.ndarray) -> bytes:
        _require_pointer(parameter)
        if array.dtype.hasobject:
            raise _MismatchError("an array of Python objects cannot be copied to a device")
        if id(array) not in self._arrays:
            memory = self._driver.allocate(array.nbytes)
            self._driver.upload(memory.address, device_form(array))
            self._arrays[id(array)] = array, memory
        return self._arrays[id(array)][1].address.to_bytes(8, "little")

    def _pack_image(self, image: Image) -> bytes:
        if image.owner is not self._driver:
            raise _MismatchError("the texture or surface belongs to another module")
        image.before_launch()
        self._images.append(image)
        return image.on_device.handle.to_bytes(8, "little")

    def _pack_device_array(self, parameter: Variable, value: object) -> bytes:
        """The kernel sees only an address, so it gets a copy of what is strided or must not change."""
        _require_pointer(parameter)
        if not isinstance(self._driver, CudaDriver):
            raise _MismatchError(f"the array {NEEDS_CUDA}")
        if id(value) not in self._device_arrays:
            try:
                given, _ = adopt("the array", value, self._driver)
            except KairoError as error:
                raise _MismatchError(error) from None
            self._device_arrays[id(value)] = (
                given,
                given if given.is_dense and given.writeable else given.copy(),
            )
        return self._device_arrays[id(value)][1].address.to_bytes(8, "little")


class _MismatchError(Exception):
    """A value does not suit its parameter."""


def _require_pointer(parameter: Variable) -> None:
    if parameter.shape or parameter.storage.type not in ("u64", "s64", "b64"):
        raise _MismatchError("got an array, but the parameter is not a pointer")


def _describe(parameter: Variable) -> str:
    dimensions = "".join(f"[{length}]" for length in parameter.shape)
    return f".{parameter.storage.type} {parameter.name}{dimensions}"


def device_form(array: np.ndarray) -> np.ndarray:
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _pack_scalar(parameter: Variable, value: np.generic) -> bytes:
    kind, type_name = value.dtype.kind, parameter.storage.type
    if kind not in "biufcV":
        raise _MismatchError(f"expected a number, got {value.dtype}")
    if parameter.storage.is_pointer and kind not in "iu":
        raise _MismatchError(f"expected an array, got {value.dtype}")
    if not parameter.shape:
        if type_name in _FLOAT_FORMATS and kind != "f":
            raise _MismatchError(f"expected a float, got {value.dtype}")
        if type_name[0] in "us" and kind == "f":
            raise _MismatchError(f"expected an integer, got {value.dtype}")
    return value.tobytes()


def _pack_number(parameter: Variable, value: int | float) -> bytes:
    type_name, bits = parameter.storage.type, 8 * parameter.size
    if parameter.shape:
        raise _MismatchError(f"expected {parameter.size} bytes or a NumPy scalar, got {value!r}")
    if type_name in _FLOAT_FORMATS:
        try:
            return struct.pack(_FLOAT_FORMATS[type_name], float(value))
        except OverflowError:
            raise _MismatchError(f"{value} is out of range") from None
    if type_name[0] not in "us" and not parameter.storage.is_pointer:
        raise _MismatchError(f"the type does not say how to store {value!r}; pass a NumPy scalar")
    if isinstance(value, float):
        raise _MismatchError(f"expected an integer, got {value!r}")
    # Compilers declare signed parameters as unsigned too, so either range is accepted.
    if not -(1 << (bits - 1)) <= value < 1 << bits:
        raise _MismatchError(f"{value} does not fit in {bits} bits")
    return (value % (1 << bits)).to_bytes(parameter.size, "little")
