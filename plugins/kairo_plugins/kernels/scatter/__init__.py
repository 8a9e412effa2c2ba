"""Adds values to an array at places that come from data."""

from collections.abc import Iterable
from typing import Any

from kairo_plugins.kernels.scatter.gpu import SortingScatter
from kairo_plugins.kernels.scatter.in_order import Scatter
from kairo_plugins.kernels.scatter.tallies import Tallying
from kairo_tool.api import Kernel, Primitive, hookimpl


@hookimpl
def kairo_primitives() -> Iterable[type[Primitive]]:
    return Scatter.primitives


@hookimpl
def kairo_kernels() -> Iterable[type[Kernel[Any]]]:
    return [Scatter, SortingScatter, Tallying]
