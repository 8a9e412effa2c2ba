"""The general kernel: maps, gathers, reductions and flows, as plain loop nests. It takes all that no
specialist claims, and its code at a point is every specialist's prologue and epilogue."""

from collections.abc import Iterable
from typing import Any

from kairo_plugins.kernels.loops.flows import CpuSunkFlow, Recording, SunkFlow
from kairo_plugins.kernels.loops.gathers import Gathers
from kairo_plugins.kernels.loops.jamming import Jamming
from kairo_plugins.kernels.loops.lookups import LookingUp
from kairo_plugins.kernels.loops.maps import Maps
from kairo_plugins.kernels.loops.reductions import CpuReduction, GpuReduction
from kairo_plugins.kernels.loops.reshapes import sink_reshapes
from kairo_plugins.kernels.loops.rewrites import compare_integers, contract_products, narrow_tables
from kairo_plugins.kernels.loops.rows_cpu import CpuRows
from kairo_plugins.kernels.loops.rows_gpu import GpuRows
from kairo_plugins.kernels.loops.short_rows import ShortRows
from kairo_plugins.kernels.loops.slices import fuse_slices, keep_reduced_axes, overwrite_in_passing
from kairo_plugins.kernels.loops.tiles_gpu import GpuTiles
from kairo_plugins.kernels.loops.transposes import Transposing
from kairo_plugins.kernels.loops.transposes_gpu import GpuTransposing
from kairo_plugins.kernels.loops.views import Overwriting, Views
from kairo_tool.api import Kernel, Primitive, Rewrite, hookimpl


@hookimpl
def kairo_primitives() -> Iterable[type[Primitive]]:
    return [
        *Maps.primitives,
        *Gathers.primitives,
        *CpuReduction.primitives,
        *Recording.primitives,
        *Views.primitives,
        *Overwriting.primitives,
    ]


@hookimpl
def kairo_kernels() -> Iterable[type[Kernel[Any]]]:
    return [
        Maps,
        Gathers,
        CpuReduction,
        GpuReduction,
        CpuRows,
        GpuRows,
        GpuTiles,
        Transposing,
        GpuTransposing,
        Jamming,
        LookingUp,
        ShortRows,
        Views,
        Overwriting,
        Recording,
        CpuSunkFlow,
        SunkFlow,
    ]


@hookimpl
def kairo_rewrites() -> Iterable[Rewrite]:
    # Tables are narrowed again once their rows have been picked, and products are fused when nothing else
    # moves.
    return [
        Rewrite("narrow-tables", 10, narrow_tables),
        Rewrite("narrow-picked-tables", 30, narrow_tables),
        Rewrite("compare-integers", 40, compare_integers),
        Rewrite("sink-reshapes", 44, sink_reshapes),
        Rewrite("keep-reduced-axes", 45, keep_reduced_axes),
        Rewrite("overwrite-in-passing", 50, overwrite_in_passing),
        Rewrite("fuse-slices", 60, fuse_slices),
        Rewrite("contract-products", 90, contract_products),
    ]
