"""`load`: constants from .npy, .npz and .safetensors files. Never from a pickle."""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from tokenize import TokenError
from typing import IO

import numpy as np

from kairo_tool.api import KairoError, Mismatch, construct, suggest

_SAFETENSORS_TYPES = {
    "F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "C64": "<c8", "BOOL": "?",
    "I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "i1",
    "U64": "<u8", "U32": "<u4", "U16": "<u2", "U8": "u1",
}  # fmt: skip
_DAMAGE = (
    AttributeError, EOFError, KeyError, MemoryError, OSError, TypeError, ValueError,
    TokenError, zipfile.BadZipFile, zlib.error,
)  # fmt: skip


def load_array(path: str, data: bytes, name: str | None) -> np.ndarray:
    suffix = path.rpartition(".")[2].lower()
    if suffix not in ("npy", "npz", "safetensors"):
        raise Mismatch(f"cannot load {path}", "load reads .npy, .npz and .safetensors files")
    try:
        if suffix == "npy":
            if name is not None:
                raise Mismatch(f"{path} holds one array, which has no name", argument="name")
            return _npy(io.BytesIO(data))
        arrays = _npz(data) if suffix == "npz" else _safetensors(data)
        if name is None or name not in arrays:
            problem = f"has no array '{name}'" if name else "holds arrays by name, so load needs one"
            raise Mismatch(f"{path} {problem}", suggest(name or "", sorted(arrays)), "name")
        return arrays[name]()
    except _DAMAGE as error:
        raise KairoError(f"{path} is not a readable .{suffix} file: {error}") from None


def _npy(file: IO[bytes]) -> np.ndarray:
    """The header is read first, since a small archive may hold a huge array."""
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read_header = (
        np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    )
    construct.check_constant_size(read_header(file)[0])
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _npz(data: bytes) -> Mapping[str, Callable[[], np.ndarray]]:
    archive = zipfile.ZipFile(io.BytesIO(data))

    def read(member: str) -> np.ndarray:
        return _npy(archive.open(member))

    return {member.removesuffix(".npy"): partial(read, member) for member in archive.namelist()}


def _safetensors(data: bytes) -> Mapping[str, Callable[[], np.ndarray]]:
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])

    def read(name: str) -> np.ndarray:
        entry = header[name]
        first, end = entry["data_offsets"]
        array = np.frombuffer(data[start + first : start + end], _SAFETENSORS_TYPES[entry["dtype"]])
        if entry["dtype"] == "BF16":
            array = (array.astype(np.uint32) << 16).view(np.float32)
        return array.reshape(entry["shape"])

    return {name: partial(read, name) for name in header if name != "__metadata__"}
