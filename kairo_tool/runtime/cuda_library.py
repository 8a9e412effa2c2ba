"""The `cuda` device through a scene's own library for it, which takes device pointers."""

from collections.abc import Sequence
from contextlib import suppress
from ctypes import c_void_p

import numpy as np

from kairo_tool.runtime import cuda
from kairo_tool.runtime.cpu import OUT_OF_MEMORY, ArrayField, CpuExecutor, CpuInstance
from kairo_tool.runtime.device_array import DeviceArray
from kairo_tool.runtime.executor import MOST_KEPT_BYTES, Array, Block, SceneFiles, row_stride
from kairo_tool.runtime.library import Library
from kairo_tool.runtime.signature import Signature


class CudaLibraryExecutor(CpuExecutor):
    def __init__(self, files: SceneFiles, signature: Signature) -> None:
        super().__init__(files, signature)
        self.driver, self._spare = cuda.driver(), list[CudaLibraryInstance]()
        self._loaded = self.open(0)
        """The library unloads its kernels with its last handle."""

    def open(self, batch: int) -> "CudaLibraryInstance":
        with suppress(IndexError):
            if (instance := self._spare.pop()).batch == batch:
                instance.reset()
                return instance
        with self.driver:
            return CudaLibraryInstance(self, batch)

    def retire(self, instance: "CudaLibraryInstance") -> None:
        instance.inputs.clear()
        if self.functions["reserved"](instance.handle) < MOST_KEPT_BYTES:
            self._spare.append(instance)


class CudaLibraryInstance(CpuInstance):
    def __init__(self, executor: CudaLibraryExecutor, batch: int) -> None:
        self._driver, self.batch = executor.driver, batch
        super().__init__(executor, batch)
        self.inputs: dict[str, DeviceArray] = {}
        """The copies of those that came from the host."""

    def __del__(self) -> None:
        """Destroying a handle waits for the GPU, which the garbage collector must not."""
        if self.handle:
            context = self._driver.context
            context.discard(context.keep(_Ending(self.executor.library, self.handle)))

    def reset(self) -> None:
        self._functions["reset"](self.handle)

    def run(self, block: Block, outputs: Sequence[Array]) -> None:
        # A block that fails may leave inputs that the stream does not keep.
        held, self.inputs, copies = self.inputs, {}, {}
        for field, array in zip(self.executor.layout.inputs, block.inputs, strict=True):
            if not isinstance(array, DeviceArray):
                is_new = field.name in block.given or field.name not in held
                array = copies[field.name] = (
                    DeviceArray.from_host(array, self._driver) if is_new else held[field.name]
                )
            self._bind(field, array)
        results = [
            each if isinstance(each, DeviceArray) else DeviceArray.empty(each.shape, each.dtype, self._driver)
            for each in outputs
        ]
        self._args[-1] = self._driver.stream.value or 0
        super().run(block, results)
        for array, result in zip(outputs, results, strict=True):
            if array is not result:
                self._driver.download(array, result.address)
        self.inputs = copies

    def _call(self, function: str) -> int:
        """The library cannot reach our pool's memory. A call that lacked some has changed nothing."""
        if (status := super()._call(function)) != OUT_OF_MEMORY:
            return status
        self._driver.pool.release()
        return super()._call(function)

    def _bind(self, field: ArrayField, array: Array) -> None:
        if isinstance(array, np.ndarray):
            super()._bind(field, array)
        else:
            self._args[field.data], self._args[field.stride] = (
                array.address,
                row_stride(array, field.components),
            )


class _Ending:
    def __init__(self, library: Library, handle: c_void_p) -> None:
        self._library, self._handle = library, handle

    def __del__(self) -> None:
        self._library.function("destroy")(self._handle)
