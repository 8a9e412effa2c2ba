"""The `cpu` device: a scene's native library, through its C interface."""

import ctypes
import platform
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kairo_tool.errors import KairoError, SizeError
from kairo_tool.runtime import interrupts
from kairo_tool.runtime.arguments import address_of
from kairo_tool.runtime.executor import Array, Block, SceneFiles, row_stride
from kairo_tool.runtime.library import Library, shared_pool
from kairo_tool.runtime.signature import Port, Signature

_POINTER, _I64, _INT = ctypes.c_void_p, ctypes.c_int64, ctypes.c_int
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "create": (_INT, _I64, _POINTER),
    "destroy": (None, _POINTER),
    "measure": (_INT, _POINTER, _POINTER, _INT),
    "process": (_INT, _POINTER, _POINTER),
    "flush": (_INT, _POINTER, _POINTER),
    "message": (ctypes.c_char_p, _POINTER),
    "save": (_I64, _POINTER, _POINTER),
    "restore": (_INT, _POINTER, _POINTER),
    "reset": (None, _POINTER),
    "reserved": (_I64, _POINTER),
    "profile": (None, _POINTER),
    "use_pool": (None, _POINTER, _POINTER),
}
OUT_OF_MEMORY, _DEVICE_ERROR = 2, 4
_EVENT = struct.Struct("qqqd")

# The words with which the argument struct begins.
_LEADING_WORDS = range(7)
SIZE_WORD, THREADS_WORD, SAMPLES_WORD, EVENTS_WORD, EVENT_COUNT_WORD, GROUP_WORD, UNCHECKED_WORD = (
    _LEADING_WORDS
)


@dataclass(frozen=True, slots=True)
class ArrayField:
    """An input, param or output in the argument struct. `data`, `stride` and `shape` are numbers of words."""

    name: str
    dtype: np.dtype
    components: int | None
    component_axis: tuple[int, ...]
    own_axes: int
    """How many of an array's axes are not the batch."""
    data: int
    stride: int
    shape: int
    end: int


class ArgsLayout:
    """The argument struct of a scene's C header, as an array of 64-bit words."""

    def __init__(self, signature: Signature, has_stream: bool) -> None:
        self._words = len(_LEADING_WORDS)
        self.inputs = [self._append(name, port.dtype, port) for name, port in signature.inputs.items()]
        self.params = [self._append(name, param.dtype) for name, param in signature.params.items()]
        self.outputs = [self._append(name, port.dtype, port) for name, port in signature.outputs.items()]
        self._words += has_stream

    def new_args(self) -> "ctypes.Array[ctypes.c_int64]":
        args = (_I64 * self._words)()
        args[SIZE_WORD] = ctypes.sizeof(args)
        return args

    def _append(self, name: str, dtype: np.dtype, port: Port | None = None) -> ArrayField:
        data, stride, shape = range(self._words, self._words + 3)
        self._words = shape + (len(port.shape) if port else 0)
        components, axis = (port.components, port.component_axis) if port else (None, ())
        return ArrayField(
            name, dtype, components, axis, self._words - shape + len(axis), data, stride, shape, self._words
        )


class CpuExecutor:
    def __init__(self, files: SceneFiles, signature: Signature) -> None:
        libraries = files.target.get("libraries") or {files.target["machine"]: files.target["library"]}
        if (machine := platform.machine()) not in libraries:
            raise KairoError(
                f"'{files.name}' was built for {' and '.join(libraries)}, and this is {machine}; "
                "add it to 'arch' under [options.cpu]"
            )
        self.library = Library(files.name, files.files[libraries[machine]])
        self.functions = {}
        for name, (result, *parameters) in _FUNCTIONS.items():
            if self.library.has(name):  # the libraries of release 0.1.0 lack some
                function = self.functions[name] = self.library.function(name)
                function.restype, function.argtypes = result, parameters
        self.layout = ArgsLayout(signature, files.target.get("has_stream", False))

    def open(self, batch: int) -> "CpuInstance":
        return CpuInstance(self, batch)


class CpuInstance:
    counters: Mapping[str, int] = {}
    handle = _POINTER()
    """NULL in an instance whose making was interrupted."""

    def __init__(self, executor: CpuExecutor, batch: int) -> None:
        self.executor, self._functions = executor, executor.functions
        self.handle, self.has_changed = _POINTER(), False
        self._args = executor.layout.new_args()
        if status := self._functions["create"](batch, ctypes.byref(self.handle)):
            no_room = f"out of memory for the state of {batch:,} instances"
            raise KairoError(self._message() if status == _DEVICE_ERROR else no_room)
        if use_pool := self._functions.get("use_pool"):
            use_pool(self.handle, shared_pool())

    def __del__(self) -> None:
        if self.handle:
            self._functions["destroy"](self.handle)

    def measure(self, block: Block) -> list[tuple[int, ...]]:
        layout, args = self.executor.layout, self._args
        self.has_changed = False
        self._events = b"".join(_EVENT.pack(*event) for event in block.events)
        args[THREADS_WORD], args[SAMPLES_WORD] = block.threads, block.samples
        args[EVENTS_WORD] = np.frombuffer(self._events, np.uint8).ctypes.data if block.events else 0
        args[EVENT_COUNT_WORD], args[GROUP_WORD] = len(block.events), block.group
        args[UNCHECKED_WORD] = not block.checked
        for field, array in zip(layout.inputs, block.inputs, strict=True):
            self._bind(field, array)
            for axis, word in enumerate(range(field.shape, field.end), start=1):
                args[word] = array.shape[axis]
        for field, values in zip(layout.params, block.params, strict=True):
            if values is None:
                args[field.data] = 0
            else:
                self._bind(field, values)
        if self._functions["measure"](self.handle, args, block.final):
            raise SizeError(self._message())
        return [tuple(args[field.shape : field.end]) for field in layout.outputs]

    def run(self, block: Block, outputs: Sequence[Array]) -> None:
        for field, array in zip(self.executor.layout.outputs, outputs, strict=True):
            self._bind(field, array)
        if status := self._call("flush" if block.final else "process"):
            raise self.failure(status, self._args, block.final)
        self.has_changed = True

    def _call(self, function: str) -> int:
        return int(self._functions[function](self.handle, self._args))

    def failure(self, status: int, args: "ctypes.Array[ctypes.c_int64]", final: bool) -> BaseException:
        """Why a block that had been measured has failed."""
        error = interrupts.take() if status == interrupts.STATUS else KairoError(self._message())
        # A handle whose state is half changed measures nothing more.
        self.has_changed = bool(self._functions["measure"](self.handle, args, final))
        return error

    def save(self) -> bytes:
        data = ctypes.create_string_buffer(self._functions["save"](self.handle, None))
        self._functions["save"](self.handle, data)
        return data.raw

    def restore(self, state: bytes) -> None:
        if self._functions["restore"](self.handle, state):
            raise KairoError(self._message())

    def _bind(self, field: ArrayField, array: np.ndarray) -> None:
        self._args[field.data] = address_of(array)
        self._args[field.stride] = row_stride(array, field.components)

    def _message(self) -> str:
        return str(self._functions["message"](self.handle).decode(errors="replace"))
