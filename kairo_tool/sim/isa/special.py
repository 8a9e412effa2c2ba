"""Special registers that keep their values throughout a launch."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kairo_tool.runtime.driver import Dim3
from kairo_tool.sim.machine.state import ALL_LANES, WARP_SIZE


@dataclass(frozen=True)
class Geometry:
    grid: Dim3
    block: Dim3
    shared: int  # dynamic, in bytes

    @property
    def threads(self) -> int:
        return math.prod(self.block)


def _lane_bit(thread: np.ndarray) -> np.ndarray:
    return np.asarray(1 << thread % WARP_SIZE)


# Each is a function of the geometry and of the threads' numbers within their block.
SPECIAL_REGISTERS: dict[str, Callable[[Geometry, np.ndarray], np.ndarray | int]] = {
    "%tid.x": lambda launch, thread: thread % launch.block[0],
    "%tid.y": lambda launch, thread: thread // launch.block[0] % launch.block[1],
    "%tid.z": lambda launch, thread: thread // (launch.block[0] * launch.block[1]),
    "%ntid.x": lambda launch, thread: launch.block[0],
    "%ntid.y": lambda launch, thread: launch.block[1],
    "%ntid.z": lambda launch, thread: launch.block[2],
    "%nctaid.x": lambda launch, thread: launch.grid[0],
    "%nctaid.y": lambda launch, thread: launch.grid[1],
    "%nctaid.z": lambda launch, thread: launch.grid[2],
    "%laneid": lambda launch, thread: thread % WARP_SIZE,
    "%warpid": lambda launch, thread: thread // WARP_SIZE,
    "%nwarpid": lambda launch, thread: 64,
    "%smid": lambda launch, thread: 0,
    "%nsmid": lambda launch, thread: 1,
    "%gridid": lambda launch, thread: 1,
    "%lanemask_eq": lambda launch, thread: _lane_bit(thread),
    "%lanemask_lt": lambda launch, thread: _lane_bit(thread) - 1,
    "%lanemask_le": lambda launch, thread: 2 * _lane_bit(thread) - 1,
    "%lanemask_gt": lambda launch, thread: ALL_LANES & -2 * _lane_bit(thread),
    "%lanemask_ge": lambda launch, thread: ALL_LANES & -_lane_bit(thread),
    "%dynamic_smem_size": lambda launch, thread: launch.shared,
    "WARP_SZ": lambda launch, thread: WARP_SIZE,
}
