"""The fast path on `cpu`, for calls and blocks whose arguments need no conversion.

It takes dense arrays of the right type, and plain numbers for params. With anything else it gives None,
having changed nothing, and the general path converts the arguments or says what is wrong with them.
"""

import ctypes
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.runtime import channels
from kairo_tool.runtime.arguments import (
    LARGEST_F32,
    LONGEST,
    Shape,
    address_of,
    can_write_directly,
    checked_options,
    new_array,
)
from kairo_tool.runtime.cpu import (
    GROUP_WORD,
    SAMPLES_WORD,
    THREADS_WORD,
    UNCHECKED_WORD,
    ArrayField,
    CpuExecutor,
    CpuInstance,
)
from kairo_tool.runtime.signature import Signature

Outputs = dict[str, np.ndarray]
_NO_ARRAYS: dict[str, Any] = {}
_LARGEST_I32 = 2**31 - 1
_MOST_KEPT_BYTES = 64 << 20


class _Arguments:
    """An argument struct, which is filled again for each call."""

    def __init__(self, executor: CpuExecutor, signature: Signature) -> None:
        layout = executor.layout
        self.words, self._generates = layout.new_args(), signature.generates
        self._inputs, self._outputs = layout.inputs, layout.outputs
        self._shapes: dict[str, tuple[Shape, Shape]] = {}
        """Each input's in the last call, with that call's batch."""
        self._measured: list[tuple[ArrayField, Shape]] = []
        self.is_measured = self._has_fixed_shapes = False
        """Whether the outputs keep the shapes that they last had; and whether they do if the inputs do."""
        cells = {field: ctypes.c_double() for field in layout.params}
        self._params = [
            (f.name, f.data, f.dtype.kind == "f", c, ctypes.addressof(c)) for f, c in cells.items()
        ]

    def bind(self, given: Mapping[str, Any], batch: Shape, other_keywords: int = 0) -> bool:
        """The inputs, the length and the params. An input has that batch, or none."""
        words = self.words
        for field in self._inputs:
            array = given.get(field.name)
            if type(array) is not np.ndarray or array.dtype != field.dtype:
                return False
            flags, shapes = array.flags, (array.shape, batch)
            if not (flags.c_contiguous and flags.aligned):
                return False
            if shapes != self._shapes.get(field.name) and not self._bind_shape(field, *shapes):
                return False
            words[field.data] = address_of(array)
        if self._generates:
            if type(samples := given.get("samples")) is not int or not 0 <= samples < LONGEST:
                return False
            words[SAMPLES_WORD] = samples
        understood = len(self._inputs) + self._generates + ("out" in given) + other_keywords
        for name, word, is_float, cell, address in self._params:
            value: Any = given.get(name)
            is_plain = type(value) is int or (is_float and isinstance(value, float))
            if is_plain and abs(value) <= (LARGEST_F32 if is_float else _LARGEST_I32):
                cell.value, words[word] = value, address
                understood += 1
            else:
                words[word] = 0
        return understood == len(given)

    def _bind_shape(self, field: ArrayField, shape: Shape, batch: Shape) -> bool:
        first, self.is_measured = len(shape) - field.own_axes, False
        last = first + field.end - field.shape
        if first < 0 or shape[:first] not in ((), batch) or shape[last:] != field.component_axis:
            return False
        self.words[field.stride] = math.prod(shape[first:last]) if math.prod(shape[:first]) > 1 else 0
        self.words[field.shape : field.end] = [*shape[first:last]]
        self._shapes[field.name] = (shape, batch)
        return True

    def bind_outputs(self, given: Mapping[str, Any], batch: Shape) -> Outputs | None:
        """Once their shapes have been measured."""
        words, out = self.words, given.get("out", _NO_ARRAYS)
        if type(out) is not dict:
            return None
        if not self.is_measured:
            self._measured = [(field, self._bind_output_shape(field, batch)) for field in self._outputs]
            self.is_measured = self._has_fixed_shapes
        outputs: Outputs = {}
        for field, shape in self._measured:
            if field.name in out:
                array = out[field.name]
                fits = type(array) is np.ndarray and array.shape == shape and array.dtype == field.dtype
                in_use = [given[source.name] for source in self._inputs]
                if not fits or not can_write_directly(array, (*in_use, *outputs.values())):
                    return None
            else:
                try:
                    array = new_array(shape, field.dtype)
                except KairoError:
                    return None
            outputs[field.name] = array
            words[field.data] = address_of(array)
        return outputs if not out or out.keys() <= outputs.keys() else None

    def _bind_output_shape(self, field: ArrayField, batch: Shape) -> Shape:
        own = self.words[field.shape : field.end]
        self.words[field.stride] = math.prod(own)
        return (*batch, *own, *field.component_axis)


class FastBlocks:
    """For a stream that has begun, and whose inputs and outputs are all streams."""

    def __init__(self, instance: CpuInstance, signature: Signature, batch: Shape, threads: int) -> None:
        executor = instance.executor
        self.instance, self._batch, self._arguments = instance, batch, _Arguments(executor, signature)
        self._measure, self._process = executor.functions["measure"], executor.functions["process"]
        self._words = self._arguments.words
        self._words[GROUP_WORD], self._words[THREADS_WORD] = math.prod(batch[-1:]), threads
        self._length_word = executor.layout.inputs[0].shape if signature.inputs else SAMPLES_WORD

    @property
    def samples(self) -> int:
        """The length of the last block."""
        length: int = self._words[self._length_word]
        return length

    def process(self, given: Mapping[str, Any]) -> Outputs | None:
        handle, words = self.instance.handle, self._words
        if not self._arguments.bind(given, self._batch) or self._measure(handle, words, False):
            return None
        outputs = self._arguments.bind_outputs(given, self._batch)
        if outputs is not None and (status := self._process(handle, words)):
            raise self.instance.failure(status, words, final=False)
        return outputs


class _Caller(_Arguments):
    """With a handle, which serves again if it is small. That saves making its buffers and its tables."""

    instance: CpuInstance | None = None
    instances = 0

    def __init__(self, executor: CpuExecutor, signature: Signature) -> None:
        super().__init__(executor, signature)
        has_integers = any(param.dtype.kind == "i" for param in signature.params.values())
        self._has_fixed_shapes = not (signature.generates or has_integers)


class FastCalls:
    """For whole calls of a scene that does not reduce over its batch. Threads may share it."""

    def __init__(self, executor: CpuExecutor, signature: Signature) -> None:
        self._executor, self._signature = executor, signature
        self._measure, self._flush = executor.functions["measure"], executor.functions["flush"]
        self._reset, self._reserved = executor.functions["reset"], executor.functions.get("reserved")
        self._required = {name for name, param in signature.params.items() if param.default is None}
        self._default_options = checked_options(None, "cpu")
        self._spare: list[_Caller] = []

    def call(self, given: Mapping[str, Any]) -> Outputs | None:
        try:
            caller = self._spare.pop()
        except IndexError:
            caller = _Caller(self._executor, self._signature)
        outputs = self._call(caller, given)
        if (instance := caller.instance) and not (
            self._reserved and self._reserved(instance.handle) < _MOST_KEPT_BYTES
        ):
            caller.instance = None
        self._spare.append(caller)
        return outputs

    def _call(self, caller: _Caller, given: Mapping[str, Any]) -> Outputs | None:
        has_options, batch, words = "options" in given, self._batch(given), caller.words
        options = checked_options(given["options"], "cpu") if has_options else self._default_options
        if options.channels == "last" or (self._required and not self._required <= given.keys()):
            return None
        if not caller.bind(given, batch, has_options):
            return None
        for name, port in self._signature.inputs.items() if batch and not options.channels else ():
            channels.refuse_if_in_doubt(name, port, given[name].shape)
        words[THREADS_WORD], words[UNCHECKED_WORD] = options.threads, not options.check_promises
        words[GROUP_WORD], count = batch[-1] if batch else 1, math.prod(batch)
        if (instance := caller.instance) and caller.instances == count:
            self._reset(instance.handle)
        else:
            instance = caller.instance = CpuInstance(self._executor, count)
            caller.instances = count
        if not caller.is_measured and self._measure(instance.handle, words, True):
            return None
        outputs = caller.bind_outputs(given, batch)
        if outputs is not None and (status := self._flush(instance.handle, words)):
            raise instance.failure(status, words, final=True)
        return outputs

    def _batch(self, given: Mapping[str, Any]) -> Shape:
        """That of the first input which has one."""
        for field in self._executor.layout.inputs:
            if type(array := given.get(field.name)) is np.ndarray and array.ndim > field.own_axes:
                return tuple(array.shape[: array.ndim - field.own_axes])
        return ()
