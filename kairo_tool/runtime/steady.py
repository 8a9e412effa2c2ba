"""The short way for a block like the one before: what a real-time caller sends thousands of times a second."""

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np

from kairo_tool.runtime.cpu import CpuInstance
from kairo_tool.runtime.signature import Signature


class SteadyBlocks:
    """For a stream on `cpu` whose inputs and outputs are all streams. It takes only dense arrays of the
    right type and batch, and floats for params; anything else, and any fault, is left to the general way."""

    def __init__(self, instance: CpuInstance, signature: Signature, batch: tuple[int, ...]) -> None:
        executor = instance.executor
        self._handle, self._args = instance.handle, (ctypes.c_int64 * executor.words)(8 * executor.words)
        self._measure, self._process = executor.functions["measure"], executor.functions["process"]
        self._instance, self._batch = instance, batch
        self._values = (ctypes.c_double * len(signature.params))()

        def layout(name: str, port: Any, word: int) -> tuple[str, int, np.dtype, tuple[int, ...]]:
            return name, word, port.dtype, (port.components,) if port.components else ()

        self._inputs = [layout(*item, 5 + 3 * k) for k, item in enumerate(signature.inputs.items())]
        first_param = 5 + 3 * len(self._inputs)
        self._params = [
            (name, first_param + 2 * k, k, ctypes.addressof(self._values) + 8 * k)
            for k, (name, param) in enumerate(signature.params.items())
            if param.dtype.kind == "f"
        ]
        self._outputs = [
            layout(*item, word)
            for item, (word, _, _) in zip(signature.outputs.items(), executor.outputs, strict=True)
        ]

    def process(self, given: Mapping[str, Any]) -> tuple[dict[str, np.ndarray], int] | None:
        """The outputs and the block's length; or None, and nothing has changed."""
        args, batch, axis, used = self._args, self._batch, len(self._batch), len(self._inputs)
        for name, word, dtype, components in self._inputs:
            array = given.get(name)
            if type(array) is not np.ndarray or array.dtype != dtype or array.ndim <= axis:
                return None
            shape, flags = array.shape, array.flags
            if shape != (*batch, shape[axis], *components) or not (flags.c_contiguous and flags.aligned):
                return None
            args[word], args[word + 1], args[word + 2] = array.ctypes.data, shape[axis], shape[axis]
        if not self._inputs:
            if type(samples := given.get("samples")) is not int or not 0 <= samples < 2**62:
                return None
            args[2], used = samples, 1
        for name, word, index, address in self._params:
            if type(value := given.get(name)) is float:
                self._values[index], args[word], used = value, address, used + 1
            else:
                args[word] = 0
        if used != len(given) or self._measure(self._handle, args, 0):
            return None

        outputs = {}
        for name, word, dtype, components in self._outputs:
            length = args[word + 1] = args[word + 2]
            try:
                outputs[name] = array = np.empty((*batch, length, *components), dtype)
            except (MemoryError, ValueError):
                return None
            args[word] = array.ctypes.data
        return None if self._process(self._handle, args) else (outputs, args[7 if self._inputs else 2])
