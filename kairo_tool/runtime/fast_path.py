"""The fast path on `cpu`, for calls and blocks whose arguments need no conversion.

It takes dense arrays of the right type, and plain numbers for params. With anything else it gives None,
having changed nothing, and the general path converts the arguments or says what is wrong with them.
`native/python/keywords.c` reads the keywords, and has the same structs.
"""

import ctypes
import math
from collections.abc import Callable, Sequence
from ctypes import c_double, c_int64, c_void_p, py_object
from typing import Any

import numpy as np

from kairo_tool.runtime import channels
from kairo_tool.runtime.arguments import (
    DEFAULT_OPTIONS,
    LARGE_BYTES,
    LARGEST_F32,
    CallOptions,
    Shape,
    checked_options,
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
from kairo_tool.runtime.executor import MOST_KEPT_BYTES
from kairo_tool.runtime.library import function_of_keywords
from kairo_tool.runtime.signature import Signature

Outputs = dict[str, np.ndarray]
_LARGEST_I32 = 2**31 - 1


def _members(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class _Array(ctypes.Structure):
    _fields_ = (*_members(py_object, "name dtype"), *_members(c_int64, "word axes components item_bytes"))

    @classmethod
    def of(cls, field: ArrayField) -> "_Array":
        axes = field.end - field.shape
        return cls(field.name, field.dtype, field.data, axes, field.components or 0, field.dtype.itemsize)


class _Number(ctypes.Structure):
    _fields_ = (
        ("name", py_object),
        *_members(c_int64, "word is_float is_required"),
        *_members(c_double, "largest value"),
    )

    @classmethod
    def of(cls, field: ArrayField, is_required: bool) -> "_Number":
        is_float = field.dtype.kind == "f"
        return cls(field.name, field.data, is_float, is_required, LARGEST_F32 if is_float else _LARGEST_I32)


class _List(ctypes.Structure):
    _fields_ = (("count", c_int64), ("at", c_void_p))


class _Struct(ctypes.Structure):
    _fields_ = (
        *_members(py_object, "ndarray dtype_name out_name samples_name empty uint8"),
        ("large_bytes", c_int64),
        *_members(_List, "inputs outputs params"),
        ("generates", c_int64),
        *_members(c_void_p, "measure run reset reserved args handle"),
        ("batch", _List),
        ("reserved_bytes", c_int64),
    )


class _Caller:
    """Calls one handle, and so has one batch."""

    def __init__(
        self, instance: CpuInstance, signature: Signature, batch: Shape, options: CallOptions, is_whole: bool
    ) -> None:
        layout, functions = instance.executor.layout, instance.executor.functions
        self.instance, self.batch, self.words = instance, batch, layout.new_args()
        self.use(options)
        self.words[GROUP_WORD] = math.prod(batch[-1:])
        self._lists: list[Any] = []
        required = {name for name, param in signature.params.items() if is_whole and param.default is None}
        called = ("measure", "flush", "reset", "reserved") if is_whole else ("measure", "process", "", "")
        self.struct = _Struct(
            *(np.ndarray, "dtype", "out", "samples", np.empty, np.dtype(np.uint8), LARGE_BYTES),
            self._list(_Array, [_Array.of(field) for field in layout.inputs]),
            self._list(_Array, [_Array.of(field) for field in layout.outputs]),
            self._list(_Number, [_Number.of(field, field.name in required) for field in layout.params]),
            signature.generates,
            *(_address(functions[name]) if name in functions else None for name in called),
            *(ctypes.addressof(self.words), instance.handle, self._list(c_int64, batch)),
            functions["reserved"](instance.handle) if "reserved" in functions else MOST_KEPT_BYTES,
        )
        self.call: Callable[[dict[str, Any]], Outputs | int | None] = function_of_keywords(self.struct)

    def use(self, options: CallOptions) -> None:
        self.options = options
        self.words[THREADS_WORD], self.words[UNCHECKED_WORD] = options.threads, not options.check_promises

    def _list(self, kind: Any, items: Sequence[Any]) -> _List:
        self._lists.append(array := (kind * len(items))(*items))
        return _List(len(items), ctypes.addressof(array))


def _address(function: Any) -> c_void_p:
    """`ctypes.cast` would tie the function into a cycle, and so keep its library loaded."""
    return c_void_p.from_buffer_copy(function)


class FastBlocks(_Caller):
    """For a stream that has begun, and whose inputs and outputs are all streams."""

    def __init__(
        self, instance: CpuInstance, signature: Signature, batch: Shape, options: CallOptions
    ) -> None:
        super().__init__(instance, signature, batch, options, is_whole=False)
        self.length_word = instance.executor.layout.inputs[0].shape if signature.inputs else SAMPLES_WORD
        """Which of the words holds the length of the last block."""


class FastCalls:
    """For whole calls of a scene that does not reduce over its batch. Threads may share it.

    A handle serves again if it is small, which saves making its buffers and its tables."""

    def __init__(self, executor: CpuExecutor, signature: Signature) -> None:
        self._executor, self._signature = executor, signature
        self._with_channels = {
            name: port for name, port in signature.inputs.items() if port.kind in channels.KINDS
        }
        self._spare: list[_Caller] = []

    def call(self, given: dict[str, Any]) -> Outputs | None:
        options = DEFAULT_OPTIONS
        if "options" in given:
            given = given.copy()
            if (options := checked_options(given.pop("options"), "cpu")).channels == "last":
                return None
        for name in () if options.channels else self._with_channels:
            if type(array := given.get(name)) is np.ndarray:
                channels.refuse_if_in_doubt(name, self._with_channels[name], array.shape)
        try:
            caller = self._spare.pop()
        except IndexError:
            caller = self._caller(self._batch(given), options)
        if caller.options is not options:
            caller.use(options)
        if (result := caller.call(given)) is None and caller.batch != (batch := self._batch(given)):
            caller = self._caller(batch, options)
            result = caller.call(given)
        if isinstance(result, int):
            raise caller.instance.failure(result, caller.words, final=True)
        if caller.struct.reserved_bytes < MOST_KEPT_BYTES:
            self._spare.append(caller)
        return result

    def _caller(self, batch: Shape, options: CallOptions) -> _Caller:
        instance = CpuInstance(self._executor, math.prod(batch))
        return _Caller(instance, self._signature, batch, options, is_whole=True)

    def _batch(self, given: dict[str, Any]) -> Shape:
        """That of the first input which has one."""
        for field in self._executor.layout.inputs:
            array = given.get(field.name)
            if type(array) is np.ndarray and array.ndim > field.own_axes and array.flags.c_contiguous:
                return tuple(array.shape[: array.ndim - field.own_axes])
        return ()
