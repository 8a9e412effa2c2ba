"""The `cpu` device: a scene's native library, through its C interface."""

import ctypes
import hashlib
import os
import platform
import struct
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kairo_tool.errors import KairoError, SizeError
from kairo_tool.runtime.executor import Block, SceneFiles, row_stride
from kairo_tool.runtime.signature import Signature

_POINTER, _I64, _INT = ctypes.c_void_p, ctypes.c_int64, ctypes.c_int
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "create": (_INT, _I64, _POINTER),
    "destroy": (None, _POINTER),
    "measure": (_INT, _POINTER, _POINTER, _INT),
    "process": (_INT, _POINTER, _POINTER),
    "flush": (_INT, _POINTER, _POINTER),
    "message": (ctypes.c_char_p, _POINTER),
    "save": (_I64, _POINTER, _POINTER),
    "restore": (None, _POINTER, _POINTER),
    "profile": (None, _POINTER),
}
_EVENT = struct.Struct("qqqd")

_libraries: dict[bytes, ctypes.CDLL] = {}
_loading = threading.Lock()


def _load_library(name: str, binary: bytes) -> ctypes.CDLL:
    """From memory: the loader knows a library by its path, and would answer a rebuilt one with the old."""
    key = hashlib.sha256(binary).digest()
    with _loading:
        if key not in _libraries:
            try:
                with os.fdopen(os.memfd_create(name), "wb") as file:
                    file.write(binary)
                    file.flush()
                    # Descriptors are reused, so spell each library's path differently.
                    spelling = f"{len(_libraries):b}".replace("0", "/").replace("1", "./")
                    _libraries[key] = ctypes.CDLL(f"/proc/self/fd/{spelling}{file.fileno()}")
            except OSError as error:
                raise KairoError(f"cannot load the native code of '{name}': {error}") from None
        return _libraries[key]


class CpuExecutor:
    def __init__(self, files: SceneFiles, signature: Signature) -> None:
        if files.target["machine"] != platform.machine():
            raise KairoError(
                f"'{files.name}' was built for {files.target['machine']}, and this is {platform.machine()}"
            )
        library = _load_library(files.name, files.files[files.target["library"]])
        self.functions = {}
        for name, (result, *parameters) in _FUNCTIONS.items():
            function = self.functions[name] = library[f"kairo_{files.name}_{name}"]
            function.restype, function.argtypes = result, parameters

        self.inputs = [(len(port.shape), port.components) for port in signature.inputs.values()]
        before_outputs = 5 + sum(2 + rank for rank, _ in self.inputs) + 2 * len(signature.params)
        self.leading_words = struct.Struct(f"{before_outputs}q")
        self.outputs, self.words = [], before_outputs
        for port in signature.outputs.values():
            self.outputs.append((self.words, len(port.shape), port.components))
            self.words += 2 + len(port.shape)

    def open(self, batch: int) -> "CpuInstance":
        return CpuInstance(self, batch)


class CpuInstance:
    counters: Mapping[str, int] = {}

    def __init__(self, executor: CpuExecutor, batch: int) -> None:
        self.executor, self._functions = executor, executor.functions
        self.handle = _POINTER()
        self._args = (_I64 * executor.words)()
        if self._functions["create"](batch, ctypes.byref(self.handle)):
            raise KairoError(f"out of memory for the state of {batch:,} instances")

    def __del__(self) -> None:
        self._functions["destroy"](self.handle)

    def measure(self, block: Block) -> list[tuple[int, ...]]:
        executor, args = self.executor, self._args
        words = [8 * executor.words, block.threads, block.samples, 0, len(block.events)]
        if block.events:
            self._events = ctypes.create_string_buffer(
                b"".join(_EVENT.pack(*event) for event in block.events)
            )
            words[3] = ctypes.addressof(self._events)
        for array, (rank, components) in zip(block.inputs, executor.inputs, strict=True):
            words += (array.ctypes.data, row_stride(array, components), *array.shape[1 : 1 + rank])
        for values in block.params:
            words += (0, 0) if values is None else (values.ctypes.data, row_stride(values, None))
        executor.leading_words.pack_into(args, 0, *words)
        if self._functions["measure"](self.handle, args, block.final):
            raise SizeError(self._message())
        return [tuple(args[start + 2 : start + 2 + rank]) for start, rank, _ in executor.outputs]

    def run(self, block: Block, outputs: Sequence[np.ndarray]) -> None:
        args = self._args
        for array, (start, _, components) in zip(outputs, self.executor.outputs, strict=True):
            args[start], args[start + 1] = array.ctypes.data, row_stride(array, components)
        if self._functions["flush" if block.final else "process"](self.handle, args):
            raise KairoError(self._message())

    def save(self) -> bytes:
        data = ctypes.create_string_buffer(self._functions["save"](self.handle, None))
        self._functions["save"](self.handle, data)
        return data.raw

    def restore(self, state: bytes) -> None:
        self._functions["restore"](self.handle, state)

    def _message(self) -> str:
        return str(self._functions["message"](self.handle).decode())
