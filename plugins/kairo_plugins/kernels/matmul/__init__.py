"""Matrix products, with the element-wise work before and after them."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from kairo_plugins.kernels.matmul.compact import compact
from kairo_plugins.kernels.matmul.cpu import CpuProduct
from kairo_plugins.kernels.matmul.cpu_entries import CpuEntries
from kairo_plugins.kernels.matmul.cpu_few_rows import CpuFewRows, has_few_rows
from kairo_plugins.kernels.matmul.gpu import GpuProduct
from kairo_plugins.kernels.matmul.gpu_chain import GpuChains
from kairo_plugins.kernels.matmul.gpu_few_rows import is_thin, thin_steps
from kairo_plugins.kernels.matmul.gpu_pipeline import PipelinedProduct, is_pipelined
from kairo_plugins.kernels.matmul.multiplication import Multiplication
from kairo_plugins.kernels.matmul.weights import share_weights
from kairo_plugins.kernels.matmul.windows import slide_windows
from kairo_tool.api import (
    CpuEmitter,
    Emitter,
    Fusion,
    GpuEmitter,
    Group,
    Kernel,
    Node,
    Placement,
    Primitive,
    Rewrite,
    hookimpl,
    plan,
)
from kairo_tool.api import primitives as p

E = TypeVar("E", bound=Emitter)
_RANK = 1


class _Product(Kernel[E]):
    """What follows it is done while the product is still in the cache, or in a block's shared memory."""

    primitives, prologue = (p.Matmul,), (0, 1)
    is_standalone, rereads_prologue = False, True

    def place(self, fusion: Fusion, cycle: Sequence[Node], earliest: Placement) -> Placement:
        return Placement(earliest.level, _RANK, len(fusion.placements), anchor=cycle[0])


class CpuMatmul(_Product[CpuEmitter]):
    processors = ("cpu",)

    def steps(self, emitter: CpuEmitter, group: Group) -> Sequence[plan.Step]:
        product = Multiplication(emitter.storage, group)
        if product.by_entries:
            return CpuEntries(emitter, product).steps()
        return plan.either(
            has_few_rows(product),
            lambda is_few: (CpuFewRows if is_few else CpuProduct)(emitter, product).steps(),
        )


class GpuMatmul(_Product[GpuEmitter]):
    processors = ("gpu",)

    def steps(self, emitter: GpuEmitter, group: Group) -> Sequence[plan.Step]:
        product = Multiplication(emitter.storage, group)

        def tiled(holds: bool) -> Sequence[plan.Step]:
            return (PipelinedProduct if holds else GpuProduct)(emitter, product).steps()

        def by_rows(holds: bool) -> Sequence[plan.Step]:
            return (
                thin_steps(emitter, product) if holds else plan.either(is_pipelined(emitter, product), tiled)
            )

        return plan.either(is_thin(product), by_rows)


@hookimpl
def kairo_primitives() -> Iterable[type[Primitive]]:
    return [p.Matmul, p.Pick, p.Spread, p.Flags]


@hookimpl
def kairo_kernels() -> Iterable[type[Kernel[Any]]]:
    return [CpuMatmul, GpuMatmul, GpuChains]


@hookimpl
def kairo_rewrites() -> Iterable[Rewrite]:
    return [
        Rewrite("compact", 20, compact),
        Rewrite("share-weights", 40, share_weights),
        Rewrite("slide-windows", 42, slide_windows),
    ]
