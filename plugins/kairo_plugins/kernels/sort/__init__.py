"""Sorting, by merging runs that double in length."""

from collections.abc import Iterable
from typing import Any

from kairo_plugins.kernels.sort.cpu import CpuSort
from kairo_plugins.kernels.sort.gpu import GpuSort
from kairo_tool.api import Kernel, Primitive, hookimpl


@hookimpl
def kairo_primitives() -> Iterable[type[Primitive]]:
    return CpuSort.primitives


@hookimpl
def kairo_kernels() -> Iterable[type[Kernel[Any]]]:
    return [CpuSort, GpuSort]
