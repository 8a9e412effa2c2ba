"""FIR filters that are applied directly, at any rational change of rate."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from kairo_plugins.kernels.fir.filters import choose_filter
from kairo_plugins.kernels.fir.gpu import staged_steps, tiles_a_block
from kairo_plugins.kernels.fir.tiling import filter_steps
from kairo_tool.api import (
    MOST_DIRECT_TAPS,
    CpuEmitter,
    Emitter,
    GpuEmitter,
    Group,
    Kernel,
    Node,
    Primitive,
    hookimpl,
    plan,
)
from kairo_tool.api import primitives as p

E = TypeVar("E", bound=Emitter)


class _Fir(Kernel[E]):
    primitives = (p.Polyphase, p.Convolution)

    def history(self, value: Node) -> int:
        return 2 * MOST_DIRECT_TAPS if value.is_a(p.Convolution) else 0


class CpuFir(_Fir[CpuEmitter]):
    processors = ("cpu",)

    def steps(self, emitter: CpuEmitter, group: Group) -> Sequence[plan.Step]:
        assert group.anchor is not None
        work = choose_filter(
            emitter.storage, group.anchor, emitter.costs.vector_bytes // group.anchor.dtype.size
        )
        return filter_steps(work, emitter.map, emitter.sequential)


class GpuFir(_Fir[GpuEmitter]):
    processors = ("gpu",)

    def steps(self, emitter: GpuEmitter, group: Group) -> Sequence[plan.Step]:
        assert group.anchor is not None
        work = choose_filter(emitter.storage, group.anchor, lanes=1)
        if tiles := tiles_a_block(emitter, work):
            return staged_steps(emitter, work, tiles)
        return filter_steps(
            work, emitter.map, functools.partial(emitter.sequential, threads=emitter.costs.threads // 2)
        )


@hookimpl
def kairo_primitives() -> Iterable[type[Primitive]]:
    return _Fir.primitives


@hookimpl
def kairo_kernels() -> Iterable[type[Kernel[Any]]]:
    return [CpuFir, GpuFir]
