"""Where the outputs of a scene go. No file is replaced until all are whole."""

import math
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import soundfile

from kairo_tool.errors import KairoError, suggest
from kairo_tool.media.inputs import Array, time_axis
from kairo_tool.runtime.signature import Port
from kairo_tool.tools.storage import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".wav", ".flac", ".npy", ".png", ".gif")
_MOST_CHANNELS = {".wav": 1024, ".flac": 8}
_NEARLY_FULL_WAV = 0.9 * 2**32


class Sink(ABC):
    """Takes one output: a stream in any number of blocks, and anything else at once."""

    path: Path | None = None

    def __init__(self, name: str, port: Port) -> None:
        self.name = name
        self._port = port
        self._shape: tuple[int, ...] | None = None
        self._range = (math.inf, -math.inf)
        self._not_finite = 0

    def write(self, block: Array) -> None:
        if self._shape is None:
            self._shape = block.shape
        elif block.size:
            shape = list(self._shape)
            shape[time_axis(self._port)] += block.shape[time_axis(self._port)]
            self._shape = tuple(shape)
        else:
            return
        values = np.abs(block) if block.dtype.kind == "c" else block
        if not (finite := np.isfinite(values)).all():
            values = values[finite]
            self._not_finite += block.size - values.size
        if values.size:
            self._range = (min(self._range[0], float(values.min())), max(self._range[1], float(values.max())))
        self._take(block)

    def finish(self) -> str:
        """Complete the output, and describe it."""
        if self._not_finite:
            warnings.warn(f"{self._not_finite} values of '{self.name}' are NaN or infinite", stacklevel=1)
        shape, (low, high) = self._shape or (), self._range
        facts = [f"shape {shape}"] if shape else []
        if self._port.kind == "stream" and self._port.sample_rate:
            seconds = shape[time_axis(self._port)] / self._port.sample_rate
            facts.append(f"{seconds:g} s at {self._port.sample_rate} Hz")
        if low <= high:
            measure = "magnitude " if self._port.dtype.kind == "c" else ""
            facts.append(measure + (f"from {low:.4g} to {high:.4g}" if shape else f"{low:.9g}"))
        return ", ".join(facts) or "not finite"

    def close(self) -> None:  # noqa: B027 (most hold nothing open)
        pass

    @abstractmethod
    def _take(self, block: Array) -> None: ...


class _Summary(Sink):
    def _take(self, block: Array) -> None:
        pass

    def finish(self) -> str:
        return f"{self.name}: {super().finish()}"


class _ArrayFile(Sink):
    def __init__(self, name: str, port: Port, path: Path, temporary: Path) -> None:
        super().__init__(name, port)
        self.path: Path = path
        self._temporary = temporary
        self._blocks: list[Array] = []
        if path.suffix.lower() == ".gif":
            from kairo_tool.media.films import check_is_film  # matplotlib is slow to import

            check_is_film(name, port)

    def _take(self, block: Array) -> None:
        self._blocks.append(block.copy())

    def finish(self) -> str:
        blocks = self._blocks
        array = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, time_axis(self._port))
        with _writing(self.path), self._temporary.open("wb") as file:
            if self.path.suffix.lower() == ".npy":
                np.save(file, array)
            elif self.path.suffix.lower() == ".gif":
                from kairo_tool.media.films import write_film

                write_film(self.name, self._port, array, file)
            else:
                from kairo_tool.media.plots import draw

                draw(self.name, self._port, array).savefig(file, format="png", bbox_inches="tight")
        return super().finish()


class _SoundFile(Sink):
    def __init__(self, name: str, port: Port, path: Path, temporary: Path, seconds: float) -> None:
        super().__init__(name, port)
        if port.kind != "stream" or port.dtype.kind == "c":
            raise KairoError(f"-o {name}={path}: a {port.type} is not sound; write it as .npy or .png")
        self.path: Path = path
        self._temporary = temporary
        self._seconds = seconds
        self._is_flac = path.suffix.lower() == ".flac"
        self._file: soundfile.SoundFile | None = None

    def _take(self, block: Array) -> None:
        frames = np.moveaxis(block, time_axis(self._port), 0)
        frames = frames.reshape(len(frames), math.prod(frames.shape[1:]))
        with _writing(self.path):
            if self._file is None:
                self._file = self._create(frames.shape[1])
            self._file.write(np.nan_to_num(frames).clip(-1, 1) if self._is_flac else frames)

    def finish(self) -> str:
        if self._is_flac and not math.prod(self._shape or ()):
            raise KairoError(f"cannot write {self.path}: '{self.name}' is empty, which FLAC cannot express")
        with _writing(self.path):
            if self._file is not None:
                self._file.close()
        peak = max(-self._range[0], self._range[1])
        if self._is_flac and peak > 1:
            warnings.warn(
                f"{self.path} is clipped, as '{self.name}' reaches {peak:.3g}; WAV is not", stacklevel=1
            )
        return super().finish()

    def close(self) -> None:
        if self._file is not None:
            with suppress(soundfile.SoundFileError):
                self._file.close()

    def _create(self, channels: int) -> soundfile.SoundFile:
        most, rate = _MOST_CHANNELS[self.path.suffix.lower()], self._port.sample_rate or 0
        if not 0 < channels <= most:
            raise KairoError(f"{self.path} can hold 1 to {most} channels, but '{self.name}' has {channels}")
        if self._is_flac:
            container, subtype = "FLAC", "PCM_24"
        else:
            container = "RF64" if self._seconds * rate * channels * 4 > _NEARLY_FULL_WAV else "WAV"
            subtype = "FLOAT"
        return soundfile.SoundFile(bytes(self._temporary), "w", rate, channels, subtype, format=container)


def save_picture(figure: "Figure", path: Path) -> None:
    with _writing(path), replacing(path.resolve()) as temporary, temporary.open("wb") as file:
        figure.savefig(file, format="png")


def check_destinations(paths: Sequence[Path]) -> None:
    """The faults that can be seen before the scene is built."""
    for index, path in enumerate(paths):
        if path.suffix.lower() not in _SUFFIXES:
            raise KairoError(f"cannot write {path}: its name must end in one of {', '.join(_SUFFIXES)}")
        if not path.parent.is_dir():
            raise KairoError(f"cannot write {path}: there is no folder {path.parent}")
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise KairoError(
                f"cannot write {path}: it is {'read-only' if path.is_file() else 'not a plain file'}"
            )
        if path.resolve() in [earlier.resolve() for earlier in paths[:index]]:
            raise KairoError(f"{path} is given for two outputs")


@contextmanager
def open_outputs(
    ports: Mapping[str, Port], destinations: Sequence[tuple[str, Path]], seconds: float
) -> Iterator[list[Sink]]:
    """A sink for each destination, and for each output that has none. The files appear as the block ends."""
    sinks: list[Sink] = []
    with ExitStack() as stack:
        for name, path in destinations:
            if name not in ports:
                raise KairoError(f"-o {name}: the scene has no output '{name}'; {suggest(name, ports)}")
            temporary = stack.enter_context(replacing(path.resolve()))
            with _writing(path):
                temporary.touch()
            if path.suffix.lower() in _MOST_CHANNELS:
                sinks.append(
                    stack.enter_context(closing(_SoundFile(name, ports[name], path, temporary, seconds)))
                )
            else:
                sinks.append(_ArrayFile(name, ports[name], path, temporary))
        written = {name for name, _ in destinations}
        yield [*sinks, *(_Summary(name, port) for name, port in ports.items() if name not in written)]


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KairoError(f"cannot write {path}: {error.strerror or error}") from None
    except soundfile.SoundFileError as error:
        reason = str(getattr(error, "error_string", error)).removeprefix("Error : ")
        reason = reason.replace("System error.", "the system refused a write; the disk may be full")
        raise KairoError(f"cannot write {path}: {reason}") from None
    except AssertionError:  # soundfile's only word on a short write
        raise KairoError(f"cannot write {path}: the disk may be full") from None
