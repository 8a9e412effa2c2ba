"""Where the outputs of a scene go. No file is replaced until all are whole.

PyAV and Matplotlib are slow to import, so the modules that use them are imported when a format needs them.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from kairo_tool.errors import KairoError, suggest
from kairo_tool.media.arrays import Channels, write_npy
from kairo_tool.media.files import Array, Destination, InputFile, Sink, writing
from kairo_tool.runtime.signature import Port
from kairo_tool.tools.storage import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".wav", ".flac", ".npy", ".png", ".gif")

_Writer = Callable[[Array, IO[bytes]], None]


class Png(StrEnum):
    """What a PNG output holds."""

    PIXELS = "pixels"
    PLOT = "plot"


class _HeldOutput(Sink):
    """For the formats that are written at once: the blocks are held until the end."""

    def __init__(self, destination: Destination, write: _Writer) -> None:
        super().__init__(destination.name, destination.port)
        self.path = destination.path
        self._destination, self._write = destination, write
        self._blocks: list[Array] = []

    def _take(self, block: Array) -> None:
        if not self._blocks:
            # The blocks and the array that joins them are in memory together.
            memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            self._destination.check_room(block, memory // 2, "of memory to hold it; a .wav needs none")
            if self._destination.path.suffix.lower() == ".npy":
                self._destination.check_disk(block)
        self._blocks.append(block)

    def finish(self) -> str:
        blocks, self._blocks = self._blocks, []
        array = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, self._port.time_axis)
        del blocks
        with writing(self._destination.path), self._destination.temporary.open("wb") as file:
            self._write(array, file)
        return super().finish()


def save_picture(figure: "Figure", path: Path) -> None:
    with writing(path), replacing(path.resolve()) as temporary, temporary.open("wb") as file:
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
    ports: Mapping[str, Port],
    paths: Sequence[tuple[str, Path]],
    seconds: float,
    inputs: Sequence[InputFile] = (),
    channels: Channels | None = None,
    png: Png | None = None,
) -> Iterator[list[Sink]]:
    """A sink for each path, and for each output that has none. The files appear as the block ends."""
    sinks: list[Sink] = []
    with ExitStack() as stack:
        for name, path in paths:
            if name not in ports:
                raise KairoError(f"-o {name}: the scene has no output '{name}'; {suggest(name, ports)}")
            temporary = stack.enter_context(replacing(path.resolve()))
            with writing(path):
                temporary.touch()
            destination = Destination(name, ports[name], path, temporary, seconds)
            sinks.append(stack.enter_context(closing(_sink(destination, inputs, channels, png))))
        written = {name for name, _ in paths}
        yield [*sinks, *(Sink(name, port) for name, port in ports.items() if name not in written)]


def _sink(
    destination: Destination, inputs: Sequence[InputFile], channels: Channels | None, png: Png | None
) -> Sink:
    match destination.path.suffix.lower():
        case ".npy":
            return _HeldOutput(destination, partial(write_npy, destination.port, channels=channels))
        case ".png":
            return _HeldOutput(destination, _png_writer(destination, inputs, png))
        case ".gif":
            from kairo_tool.media.films import check_is_film, write_film

            check_is_film(destination.name, destination.port)
            return _HeldOutput(destination, partial(write_film, destination.name, destination.port))
        case _:
            from kairo_tool.media.sound_output import SoundOutput

            return SoundOutput(destination, inputs)


def _png_writer(destination: Destination, inputs: Sequence[InputFile], png: Png | None) -> _Writer:
    pictures = [file for file in inputs if file.is_picture]
    replaces_one = any(file.path.resolve() == destination.path.resolve() for file in pictures)
    if png is Png.PIXELS or (png is None and pictures and (len(destination.port.shape) == 2 or replaces_one)):
        from kairo_tool.media.pictures import write_pixels

        return partial(write_pixels, destination, inputs=pictures)
    from kairo_tool.media.plots import write_plot

    return partial(write_plot, destination.name, destination.port)
