"""What each kernel of a scene costs in one call."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from kairo_tool.runtime import Scene
from kairo_tool.runtime.cpu import CpuExecutor
from kairo_tool.runtime.driver import Dim3, Driver, Kernels
from kairo_tool.runtime.gpu import GpuExecutor

Profile = dict[str, dict[str, int]]
"""By kernel: `launches`, and what the device has of `nanoseconds`, counters and ptxas's figures."""

REPEATS = 5


def profile(scene: Scene, arguments: Mapping[str, Any]) -> Profile:
    """Times are the least of several calls. The simulator's own speed says nothing, so it gives none."""
    executor = scene._executor
    calls = []
    for _ in range(1 if scene.device == "sim" else REPEATS):
        if isinstance(executor, CpuExecutor):
            calls.append(_on_cpu(scene, executor, arguments))
        else:
            assert isinstance(executor, GpuExecutor)
            calls.append(_on_gpu(scene, executor, arguments))
    # What follows from params alone may be kept from the first call.
    return {
        kernel: {key: min(call[kernel][key] for call in calls if kernel in call) for key in row}
        for kernel, row in calls[0].items()
    }


def _on_cpu(scene: Scene, executor: CpuExecutor, arguments: Mapping[str, Any]) -> Profile:
    kernels = scene._recipe[0].target["kernels"]
    table = np.zeros((len(kernels), 2), np.int64)
    executor.functions["profile"](table.ctypes.data)
    try:
        scene(**arguments)
    finally:
        executor.functions["profile"](None)
    rows = zip(kernels, table.tolist(), strict=True)
    return {
        kernel: {"launches": launches, "nanoseconds": spent} for kernel, (launches, spent) in rows if launches
    }


def _on_gpu(scene: Scene, executor: GpuExecutor, arguments: Mapping[str, Any]) -> Profile:
    recorder = _Recorder(executor.driver, executor.module)
    executor.module = recorder
    try:
        scene(**arguments)
    finally:
        executor.module = recorder.module
    figures = {}
    for kernel, counted in recorder.kernels.items():
        (threads, asked), used = recorder.blocks[kernel], executor.usage.get(kernel, {})
        figures[kernel] = {"launches": 0, **counted, "block": threads, **used}
        figures[kernel] |= {"shared": used["shared"] + asked} if "shared" in used else {}
    return figures


class _Recorder:
    """A module that waits for each launch, and notes what it cost."""

    def __init__(self, driver: Driver, module: Kernels) -> None:
        self.driver, self.module = driver, module
        self.kernels: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.blocks: dict[str, tuple[int, int]] = {}
        """Each kernel's threads, and the shared memory that it asks for."""

    def launch(
        self, kernel: str, arguments: bytes, grid: Dim3, block: Dim3, shared: int
    ) -> Mapping[str, int]:
        self.blocks[kernel] = block[0], shared
        self.driver.synchronize()
        started = time.perf_counter_ns()
        counted = self.module.launch(kernel, arguments, grid, block, shared)
        self.driver.synchronize()
        self.kernels[kernel].update(
            counted or {"launches": 1, "nanoseconds": time.perf_counter_ns() - started}
        )
        return counted
