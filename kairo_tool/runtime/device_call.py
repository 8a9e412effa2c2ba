"""What a scene's call adds on `cuda`: arrays that stay on the GPU, and order with the caller's streams."""

import math
from collections.abc import Container, Mapping, Sequence
from typing import Any, Self

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.runtime import arguments, cuda, foreign
from kairo_tool.runtime.cuda_context import DEFAULT_STREAM
from kairo_tool.runtime.device_array import DeviceArray, Shape
from kairo_tool.runtime.executor import Array, Block, Executor, Instance
from kairo_tool.runtime.signature import Port


class DeviceCall:
    """A call's keywords and `out`, with foreign arrays as `DeviceArray`s, and params on the host.

    The work within `with` goes to the caller's stream, after what the arrays' producers have queued. Unless
    the caller names a stream, it is finished on leaving.
    """

    def __init__(
        self,
        executor: Executor,
        given: Mapping[str, Any],
        params: Container[str],
        out: Any = None,
        stream: Any = None,
    ) -> None:
        self._driver, self._params, self._host_waits = _driver_of(executor), params, stream is None
        self._stream = DEFAULT_STREAM if stream is None else foreign.stream_handle(stream)
        self._producers: set[int] = set()
        self.is_on_device, self.arguments, self.out = False, dict(given), out

    def __enter__(self) -> Self:
        self._driver.__enter__()
        try:
            self._driver.move_to(self._stream)
            for name, value in self.arguments.items():
                array = self._adopted(f"'{name}'", value)
                is_param = name in self._params and isinstance(array, DeviceArray)
                self.arguments[name] = array.to_host() if is_param else array
            if self.out and isinstance(self.out, Mapping):
                self.out = {name: self._adopted(f"out['{name}']", value) for name, value in self.out.items()}
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            with self._driver:
                try:
                    if self._host_waits:
                        self._driver.synchronize()
                    for producer in () if self._host_waits else self._producers:
                        self._driver.hand_over(producer)
                finally:
                    self._driver.move_to(DEFAULT_STREAM)
        finally:
            self._driver.__exit__(kind, error, traceback)

    def _adopted(self, what: str, value: Any) -> Any:
        if not foreign.is_on_gpu(value):
            return value
        array, stream = foreign.adopt(what, value, self._driver, self._stream)
        if stream is not None:
            self._producers.add(stream)
        self.is_on_device = True
        return array


def _driver_of(executor: Any) -> cuda.CudaDriver:
    driver: cuda.CudaDriver = executor.driver
    return driver


def has_device_array(arrays: Mapping[str, Array]) -> bool:
    return any(isinstance(array, DeviceArray) for array in arrays.values())


def run_on_device(
    executor: Executor,
    instance: Instance,
    block: Block,
    ports: Mapping[str, Port],
    batch: Shape,
    shapes: Sequence[Shape],
    out: Mapping[str, Array],
) -> dict[str, Array]:
    """Run a block into device arrays: the caller's own, where the kernels can write straight to them."""
    inputs = [array for array in block.inputs if isinstance(array, DeviceArray)]
    results: dict[str, DeviceArray] = {}
    rows: list[DeviceArray] = []
    for (name, port), own in zip(ports.items(), shapes, strict=True):
        own, leading = own + port.component_axis, port.batch_shape(batch)
        array: Array = out.get(name)
        if isinstance(array, DeviceArray):
            _check_destination(name, array, leading + own, port.dtype)
        elif array is not None:
            arguments.check_destination(name, array, leading + own, port.dtype)
        if not _is_direct(array, own, port, [*inputs, *rows]):
            array = DeviceArray.empty(leading + own, port.dtype, _driver_of(executor))
        results[name] = array
        rows.append(array.as_rows(len(own), leading, port.components))
    instance.run(block, rows)

    for name, array in out.items():
        if isinstance(array, np.ndarray):
            array[...] = results[name].to_host()
        elif array is not results[name]:
            array.assign(results[name])
    return results


def _check_destination(name: str, array: DeviceArray, shape: Shape, dtype: np.dtype) -> None:
    arguments.check_layout(name, array, shape, dtype)
    if not array.writeable:
        raise KairoError(f"out['{name}'] is read-only")
    if not array.dtype.isnative:
        raise KairoError(f"out['{name}'] must have the GPU's byte order")
    if array.size and any(n > 1 and not stride for n, stride in zip(shape, array.strides, strict=True)):
        raise KairoError(f"out['{name}'] is broadcast, so its elements share their memory")


def _is_direct(array: Array, own: Shape, port: Port, others: Sequence[DeviceArray]) -> bool:
    rows = array.rows(len(own), port.components) if isinstance(array, DeviceArray) else None
    if rows is None or any(map(rows.may_overlap, others)):
        return False
    return len(rows) <= 1 or rows.strides[0] >= math.prod(own) * rows.itemsize
