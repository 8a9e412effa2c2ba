"""The `sim` device: PTX, run and checked on the CPU."""

import numpy as np

from kairo_tool.runtime.driver import Memory
from kairo_tool.runtime.images import DeviceImage, Sampling
from kairo_tool.runtime.ptx_driver import Module, PtxDriver
from kairo_tool.sim.heap import Heap
from kairo_tool.sim.images import SimImage
from kairo_tool.sim.module import LoadedModule


class SimDriver(PtxDriver):
    """A simulated device with its own memory. Calls from several threads take turns."""

    def __init__(self, sanitize: bool = False) -> None:
        self._heap = Heap(sanitize)

    def allocate(self, size: int) -> Memory:
        return self._heap.allocate(size)

    def clear(self, address: int, size: int) -> None:
        self._heap.write(address, np.broadcast_to(np.uint8(0), size))

    def upload(self, address: int, source: np.ndarray) -> None:
        self._heap.write(address, _bytes_of(source))

    def download(self, destination: np.ndarray, address: int) -> None:
        self._heap.read(_bytes_of(destination), address)

    def load(self, ptx: str, name: str) -> Module:
        return LoadedModule(self._heap, ptx, name)

    def image(self, texels: np.ndarray, sampling: Sampling | None) -> DeviceImage:
        return SimImage(self._heap, texels, sampling)

    def synchronize(self) -> None:
        """Nothing is ever in flight: a launch returns when it has finished."""


def _bytes_of(array: np.ndarray) -> np.ndarray:
    if not array.flags.c_contiguous:
        raise ValueError("only C-contiguous arrays can be copied")
    return array.reshape(-1).view(np.uint8)
