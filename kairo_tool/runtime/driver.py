"""What a GPU-like device provides. Plans and raw kernels run on anything that does."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from kairo_tool.runtime.images import DeviceImage, Sampling

Dim3 = tuple[int, int, int]


class Memory(Protocol):
    """An allocation on the device, 256-byte aligned. It is freed with its last reference."""

    @property
    def address(self) -> int: ...


class Module(Protocol):
    """A loaded PTX module."""

    def launch(
        self, kernel: str, arguments: bytes, grid: Dim3, block: Dim3, shared: int
    ) -> Mapping[str, int]:
        """Start `kernel` on its packed parameters, and return what the device counted, if anything."""

    def unload(self) -> None: ...


class Driver(Protocol):
    """One device. Its operations take effect in the order of the calls; faults raise `KairoError`."""

    @property
    def capability(self) -> int | None:
        """The newest architecture that it runs, 80 for sm_80; None if it runs them all."""

    def allocate(self, size: int) -> Memory:
        """`size` bytes, which may be 0, of undefined content."""

    def clear(self, address: int, size: int) -> None: ...

    def upload(self, address: int, source: np.ndarray) -> None:
        """Copy a C-contiguous array to the device."""

    def download(self, destination: np.ndarray, address: int) -> None:
        """Fill a C-contiguous array from the device, once earlier launches have finished."""

    def load(self, ptx: str, name: str) -> Module:
        """Load PTX text; `name` stands for it in messages."""

    def image(self, texels: np.ndarray, sampling: Sampling | None) -> DeviceImage:
        """A texture of these texels; or with no sampling, a surface."""

    def synchronize(self) -> None: ...
