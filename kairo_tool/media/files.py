"""What the files of all formats have in common, as inputs and as outputs."""

import math
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kairo_tool.errors import KairoError
from kairo_tool.runtime.signature import Port

Array = NDArray[Any]


class InputFile(ABC):
    """Arrays come out with the axes that the given port expects, the batch first."""

    sample_rate: int | None = None
    is_picture = False

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def check(self, name: str, port: Port) -> None:
        """Refuse a port that this file cannot feed."""

    @abstractmethod
    def whole(self, port: Port) -> Array: ...

    def length(self, port: Port) -> int:
        """A stream's. Only decoding all of a sound tells it, so prefer the next two methods."""
        return int(self.whole(port).shape[port.time_axis])

    def length_within(self, port: Port, limit: int) -> int:
        return min(self.length(port), limit)

    def estimated_length(self, port: Port) -> int:
        return self.length(port)

    def part(self, port: Port, start: int, stop: int) -> Array:
        """Samples of a stream, as far as the file has them. Each part starts where the last one stopped."""
        return self.whole(port).swapaxes(port.time_axis, -1)[..., start:stop].swapaxes(port.time_axis, -1)

    def close(self) -> None:  # noqa: B027 (most hold nothing open)
        pass

    def _mismatch(self, what: str, name: str, port: Port) -> KairoError:
        return KairoError(f"{self.path} {what}, but input '{name}' is a {port.type}")


@dataclass(frozen=True)
class Destination:
    """The file that one output goes to."""

    name: str
    port: Port
    path: Path
    temporary: Path
    """Where it is written until all outputs are whole."""
    seconds: float
    """How long the run is expected to be."""

    def refusal(self, reason: str) -> KairoError:
        return KairoError(f"cannot write {self.path}: {reason}")

    def check_room(self, first: Array, room: int, where: str) -> None:
        """Refuse a stream that will outgrow `room` bytes, going by its first block."""
        if self.port.kind != "stream":
            return
        sample_size = first.itemsize * math.prod(np.delete(first.shape, self.port.time_axis).tolist())
        size = self.seconds * (self.port.sample_rate or 0) * sample_size
        if size > room:
            raise self.refusal(
                f"{self.seconds:,.10g} s of '{self.name}' take {size / 1e9:,.2f} GB, "
                f"but there are {room / 1e9:,.2f} GB {where}"
            )

    def check_disk(self, first: Array) -> None:
        disk = os.statvfs(self.temporary)
        if disk.f_blocks:  # some file systems of networks state no size
            self.check_room(first, disk.f_bavail * disk.f_frsize, "free on its disk")


class Sink:
    """Takes one output, a stream in any number of blocks and anything else at once, and sums it up."""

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
            shape[self._port.time_axis] += block.shape[self._port.time_axis]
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
            seconds = shape[self._port.time_axis] / self._port.sample_rate
            facts.append(f"{seconds:g} s at {self._port.sample_rate} Hz")
        if low <= high:
            measure = "magnitude " if self._port.dtype.kind == "c" else ""
            facts.append(measure + (f"from {low:.4g} to {high:.4g}" if shape else f"{low:.9g}"))
        summary = ", ".join(facts) or "not finite"
        return summary if self.path else f"{self.name}: {summary}"

    def close(self) -> None:
        pass

    def _take(self, block: Array) -> None:
        pass


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KairoError(f"cannot write {path}: {error.strerror or error}") from None
