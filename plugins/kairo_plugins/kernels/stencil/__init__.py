"""Reads of a field's neighbours, and on a CPU, loops for them that keep the fields in the cache."""

from collections.abc import Iterable
from typing import Any

from kairo_plugins.kernels.stencil.neighbours import Neighbours
from kairo_plugins.kernels.stencil.sweep import Sweep
from kairo_plugins.kernels.stencil.volumes import Volumes
from kairo_tool.api import Kernel, Primitive, hookimpl, primitives


@hookimpl
def kairo_primitives() -> Iterable[type[Primitive]]:
    return [primitives.Shift]


@hookimpl
def kairo_kernels() -> Iterable[type[Kernel[Any]]]:
    return [Neighbours, Sweep, Volumes]
