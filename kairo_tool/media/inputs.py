"""Sound files, arrays and images as the inputs of a scene."""

import re
import warnings
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray
from PIL import Image

from kairo_tool.errors import KairoError
from kairo_tool.runtime.signature import Port

Array = NDArray[Any]

_UNKNOWN_LENGTH = 2**62
# libsndfile reads what is left of a WAV or OGG file, and tells of the loss only in its log.
_CUT_SHORT = re.compile(r"^data : \d+ \(should be|lacks an end-of-stream|ended unexpectedly", re.MULTILINE)


def time_axis(port: Port) -> int:
    return -2 if port.components else -1


class InputFile(ABC):
    """Arrays come out with the axes that the given port expects."""

    sample_rate: int | None = None

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def check(self, name: str, port: Port) -> None:
        """Refuse a port that this file cannot feed."""

    @abstractmethod
    def whole(self, port: Port) -> Array: ...

    def length(self, port: Port) -> int:
        return int(self.whole(port).shape[time_axis(port)])

    def part(self, port: Port, start: int, stop: int) -> Array:
        """Samples of a stream, as far as the file has them."""
        array = self.whole(port)
        return array[..., start:stop, :] if port.components else array[..., start:stop]

    def close(self) -> None:  # noqa: B027 (most hold nothing open)
        pass

    def _mismatch(self, what: str, name: str, port: Port) -> KairoError:
        return KairoError(f"{self.path} {what}, but input '{name}' is a {port.type}")


class _Sound(InputFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self._file = soundfile.SoundFile(bytes(path))
        except (soundfile.SoundFileError, TypeError) as error:
            reason = getattr(error, "error_string", error)
            raise KairoError(f"cannot read {path} as WAV, FLAC, OGG, NPY or PNG: {reason}") from None
        self.sample_rate = self._file.samplerate
        if self._file.frames >= _UNKNOWN_LENGTH:
            self.close()
            raise KairoError(f"{path} does not state its length; it is cut short, or was written to a pipe")
        if _CUT_SHORT.search(self._file.extra_info):
            warnings.warn(f"{path} seems to be cut short; it holds {self._file.frames} samples", stacklevel=1)

    def check(self, name: str, port: Port) -> None:
        if len(port.shape) != 1 or port.dtype.kind == "i":
            raise self._mismatch("is a sound file", name, port)
        if port.components and port.components != self._file.channels:
            raise self._mismatch(f"has {self._file.channels} channel(s)", name, port)
        if port.kind == "stream" and port.sample_rate != self.sample_rate:
            raise KairoError(
                f"{self.path} is at {self.sample_rate} Hz, but input '{name}' is at {port.sample_rate} Hz; "
                "resample the file, or state no rate for the input"
            )

    def length(self, port: Port) -> int:
        return int(self._file.frames)

    def whole(self, port: Port) -> Array:
        return self.part(port, 0, self.length(port))

    def part(self, port: Port, start: int, stop: int) -> Array:
        start, stop = min(start, self.length(port)), min(stop, self.length(port))
        precision = "float64" if np.finfo(port.dtype).bits > 32 else "float32"
        try:
            if self._file.tell() != start:
                self._file.seek(start)
            frames: Array = self._file.read(stop - start, dtype=precision, always_2d=True)
        except soundfile.SoundFileError as error:
            raise KairoError(f"{self.path} is damaged: {getattr(error, 'error_string', error)}") from None
        if len(frames) < stop - start:
            raise KairoError(
                f"{self.path} ends after {start + len(frames)} of its {self.length(port)} samples"
            )
        if port.components:
            return frames
        return frames[:, 0] if self._file.channels == 1 else frames.T

    def close(self) -> None:
        self._file.close()


class _Npy(InputFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self._array: Array = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
        except Exception as error:  # a damaged header fails in many ways, as it is parsed as Python
            reason = "it is cut short" if "mmap length" in str(error) else error
            raise KairoError(f"cannot read {path} as an array of numbers: {reason}") from None
        if self._array.dtype.kind not in "biufc":
            raise KairoError(f"{path} holds {self._array.dtype}, not numbers")

    def check(self, name: str, port: Port) -> None:
        shape = self._array.shape
        rank = len(port.shape) + bool(port.components)
        if len(shape) < rank or (port.components and shape[-1] != port.components):
            raise self._mismatch(f"has the shape {shape}", name, port)
        if self._array.dtype.kind == "c" and port.dtype.kind != "c":
            raise self._mismatch("holds complex numbers", name, port)

    def whole(self, port: Port) -> Array:
        return self._array


class _Png(InputFile):
    """Its values run from 0 for black to 1 for white."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            with Image.open(path, formats=["PNG"]) as image:
                if image.mode.startswith("I"):
                    grey = np.asarray(image) / 65535
                    self._rgba: Array = np.stack([grey, grey, grey, np.ones_like(grey)], axis=-1)
                else:
                    self._rgba = np.asarray(image.convert("RGBA")) / 255
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise KairoError(f"cannot read {path} as an image: {error}") from None

    def check(self, name: str, port: Port) -> None:
        if len(port.shape) != 2 or port.components not in (None, 3, 4) or port.dtype.kind == "i":
            raise self._mismatch("is an image", name, port)

    def whole(self, port: Port) -> Array:
        if port.components:
            return self._rgba[..., : port.components]
        planes = np.moveaxis(self._rgba[..., :3], -1, 0)
        # Editors often save a grey picture in colour.
        return planes[0, ...] if (planes == planes[0]).all() else planes


def open_input(path: Path) -> InputFile:
    """The format is told by the content, whatever the file is called."""
    if not path.is_file():
        raise KairoError(f"{path} is not a plain file" if path.exists() else f"there is no file {path}")
    try:
        with path.open("rb") as file:
            magic = file.read(6)
    except OSError as error:
        raise KairoError(f"cannot read {path}: {error.strerror}") from None
    if not magic:
        raise KairoError(f"{path} is empty")
    if magic == b"\x93NUMPY":
        return _Npy(path)
    return _Png(path) if magic.startswith(b"\x89PNG") else _Sound(path)
