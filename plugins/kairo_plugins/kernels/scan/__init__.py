"""Recurrences. Linear ones run in parallel over time, as scans."""

from collections.abc import Iterable
from typing import Any

from kairo_plugins.kernels.scan.counters import Counters
from kairo_plugins.kernels.scan.cpu import CpuRecurrences
from kairo_plugins.kernels.scan.cumulative import Cumulating
from kairo_plugins.kernels.scan.cumulative_gpu import CumulatingRows
from kairo_plugins.kernels.scan.gpu import GpuRecurrences
from kairo_plugins.kernels.scan.recurrences import Recurrences
from kairo_plugins.kernels.scan.tensor_cycles import SampleLoops
from kairo_tool.api import Kernel, Primitive, hookimpl


@hookimpl
def kairo_primitives() -> Iterable[type[Primitive]]:
    return [*Recurrences.primitives, *Counters.primitives, *SampleLoops.primitives, *Cumulating.primitives]


@hookimpl
def kairo_kernels() -> Iterable[type[Kernel[Any]]]:
    return [CpuRecurrences, GpuRecurrences, Counters, SampleLoops, Cumulating, CumulatingRows]
