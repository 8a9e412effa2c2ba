"""What a GPU-like device provides. A scene's plan runs on anything that does."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kairo_tool.runtime.executor import SceneFiles

Dim3 = tuple[int, int, int]


class Memory(Protocol):
    """An allocation on the device, 256-byte aligned. It is freed with its last reference."""

    @property
    def address(self) -> int: ...


class Kernels(Protocol):
    """A scene's code, loaded."""

    def launch(
        self, kernel: str, arguments: bytes, grid: Dim3, block: Dim3, shared: int
    ) -> Mapping[str, int]:
        """Start `kernel` on its packed parameters, and return what the device counted, if anything."""


class Driver(Protocol):
    """One device. Its operations take effect in the order of the calls; faults raise `KairoError`."""

    def allocate(self, size: int) -> Memory:
        """`size` bytes, which may be 0, of undefined content."""

    def clear(self, address: int, size: int) -> None: ...

    def upload(self, address: int, source: np.ndarray) -> None:
        """Copy a C-contiguous array to the device."""

    def download(self, destination: np.ndarray, address: int) -> None:
        """Fill a C-contiguous array from the device, once earlier launches have finished."""

    def load_scene(self, files: SceneFiles) -> Kernels: ...

    def synchronize(self) -> None: ...


@dataclass(frozen=True)
class Device:
    """A device that a plugin adds: its name, the target that it runs, and how to open it."""

    name: str
    target: str
    """What it runs."""
    open: Callable[[], Driver]
    """It is called for each scene, and raises a `KairoError` that says what is missing."""
    longest_segment: int | None = None
    """The most samples that one launch may go through, where the driver ends kernels that take long."""
