"""Kairo's Fourier transform, and the kernels that it is fused into.

A `Lines` chain takes each line of an array through phases of element-wise work, with a transform between
one phase and the next. All that while the line stays in a `Tile`: in a core's cache, or in shared memory.
The algorithm is written once, as steps of a plan. A CPU's threads each run those on a few lines at a time;
a GPU runs them inside one kernel, or as launches over all lines if a line does not fit.
"""

from collections.abc import Iterable
from typing import Any

from kairo_plugins.kernels.fft.chains import (
    CpuTransforms,
    GpuLongFilters,
    GpuTransforms,
    LongFilters,
    Transforms,
)
from kairo_plugins.kernels.fft.frames import Frames, OverlapAdds
from kairo_tool.api import Kernel, Primitive, hookimpl


@hookimpl
def kairo_primitives() -> Iterable[type[Primitive]]:
    return [*Transforms.primitives, *Frames.primitives, *OverlapAdds.primitives]


@hookimpl
def kairo_kernels() -> Iterable[type[Kernel[Any]]]:
    return [CpuTransforms, GpuTransforms, Frames, OverlapAdds, LongFilters, GpuLongFilters]
