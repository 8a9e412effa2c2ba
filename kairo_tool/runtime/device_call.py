"""What a scene's call adds on `cuda`: arrays that stay on the GPU, and order with the caller's streams."""

import math
from collections.abc import Container, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.runtime import arguments, cuda, foreign
from kairo_tool.runtime.cuda_context import DEFAULT_STREAM
from kairo_tool.runtime.device_array import DeviceArray, Shape
from kairo_tool.runtime.executor import Array, Block, Executor, Instance
from kairo_tool.runtime.gpu import GpuExecutor
from kairo_tool.runtime.signature import Port


class DeviceCall:
    """A call's keywords and `out`, with foreign arrays as `DeviceArray`s, and params on the host.

    The work within `with` follows what the caller's streams have queued. It is finished on leaving,
    unless the caller names a stream: then the streams wait for it, and the host does not.
    """

    def __init__(
        self,
        executor: Executor,
        given: Mapping[str, Any],
        params: Container[str],
        out: Any = None,
        stream: Any = None,
    ) -> None:
        self._driver = _driver_of(executor)
        self._host_waits = stream is None
        self._streams = set() if stream is None else {foreign.stream_handle(stream)}
        for handle in self._streams:
            self._driver.order(handle, DEFAULT_STREAM)

        self.is_on_device = False
        self.arguments = {name: self._adopted(f"'{name}'", value) for name, value in given.items()}
        for name, value in self.arguments.items():
            if name in params and isinstance(value, DeviceArray):
                self.arguments[name] = value.to_host()
        self.out = out
        if isinstance(out, Mapping):
            self.out = {name: self._adopted(f"out['{name}']", value) for name, value in out.items()}

    def __enter__(self) -> Self:
        self._in_context = ExitStack()
        self._in_context.enter_context(self._driver.working())
        return self

    def __exit__(self, *exception: object) -> None:
        with self._in_context:
            if self._host_waits:
                self._driver.synchronize()
            for handle in () if self._host_waits else self._streams:
                self._driver.order(DEFAULT_STREAM, handle)

    def _adopted(self, what: str, value: Any) -> Any:
        if not foreign.is_on_gpu(value):
            return value
        array, stream = foreign.adopt(what, value, self._driver)
        if stream is not None:
            self._streams.add(stream)
        self.is_on_device = True
        return array


def _driver_of(executor: Executor) -> cuda.CudaDriver:
    assert isinstance(executor, GpuExecutor) and isinstance(executor.driver, cuda.CudaDriver)
    return executor.driver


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
