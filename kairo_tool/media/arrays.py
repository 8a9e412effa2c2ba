"""NPY files, in and out."""

import re
from enum import StrEnum
from pathlib import Path
from typing import IO

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.media.files import Array, InputFile
from kairo_tool.runtime.channels import refuse_if_in_doubt, to_first
from kairo_tool.runtime.signature import Port


class Channels(StrEnum):
    """Where the files of streams and fields have their last batch axis."""

    FIRST = "first"
    LAST = "last"


class NpyInput(InputFile):
    def __init__(self, path: Path, channels: Channels | None) -> None:
        super().__init__(path)
        self._channels = channels
        try:
            self._array: Array = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
        except Exception as error:  # a damaged header fails in many ways, as it is parsed as Python
            reason = "it is cut short" if "mmap length" in str(error) else error
            raise KairoError(f"cannot read {path} as an array of numbers: {reason}") from None
        if self._array.dtype.kind not in "biufc":
            raise KairoError(f"{path} holds {self._array.dtype}, not numbers")

    def check(self, name: str, port: Port) -> None:
        shape = self.whole(port).shape
        if len(shape) < port.own_axes or (port.components and shape[-1] != port.components):
            raise self._mismatch(f"has the shape {self._array.shape}", name, port)
        if self._array.dtype.kind == "c" and port.dtype.kind != "c":
            raise self._mismatch("holds complex numbers", name, port)
        if self._channels is None:
            try:
                refuse_if_in_doubt(name, port, shape)
            except KairoError as error:
                in_words = re.sub(r'options=\{"channels": "(\w+)"\}', r"--channels \1", str(error))
                raise KairoError(f"{self.path}: {in_words}") from None

    def whole(self, port: Port) -> Array:
        if self._channels is Channels.LAST:
            return np.asarray(to_first(self._array, port))
        return self._array


def write_npy(port: Port, array: Array, file: IO[bytes], channels: Channels | None) -> None:
    has_channels = array.ndim > port.own_axes and port.last_batch_axis != "removed"
    if channels is Channels.LAST and port.kind in ("stream", "field") and has_channels:
        array = np.moveaxis(array, -1 - port.own_axes, -1)
    array = np.asarray(array, order="C")
    # `numpy.save` would hide why a write fails.
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
    file.write(array.ravel().data)
