"""The kernels of transforms, and which transforms follow each other in one pass over their lines."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, TypeVar

from kairo_plugins.kernels.fft import partitions
from kairo_plugins.kernels.fft.algorithm import Fourier
from kairo_plugins.kernels.fft.convolution import convolution_steps
from kairo_plugins.kernels.fft.cpu import cpu_lines
from kairo_plugins.kernels.fft.frames import Clear, Resume
from kairo_plugins.kernels.fft.fused import chain_job
from kairo_plugins.kernels.fft.gpu import gpu_lines
from kairo_plugins.kernels.fft.gpu_overlap_add import Stretches, layout_for, with_readers
from kairo_plugins.kernels.fft.gpu_resident import Resident
from kairo_plugins.kernels.fft.runtime_taps import runtime_convolution_steps
from kairo_tool.api import (
    CpuEmitter,
    DType,
    Emitter,
    Fusion,
    GpuEmitter,
    Group,
    Kernel,
    Node,
    Placement,
    Point,
    Schedule,
    Size,
    Storage,
    plan,
    size,
)
from kairo_tool.api import primitives as p

E = TypeVar("E", bound=Emitter)
_RANK = 2


class Transforms(Kernel[E]):
    """A chain's bodies go over the same lines, each line in turn. All but the last end in a transform."""

    primitives, is_standalone = (p.FftInput, p.Fft, p.Addend), False

    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._open: dict[Placement, tuple[int, DType]] = {}
        """The links that have no sink yet, each with the axis and the type of its lines."""
        self._fourier: Fourier | None = None

    def fourier(self, emitter: E) -> Fourier:
        """All transforms of a scene share it, for its tables."""
        self._fourier = self._fourier or self.for_processor(emitter)
        return self._fourier

    def for_processor(self, emitter: E) -> Fourier:
        raise NotImplementedError

    def place(self, fusion: Fusion, cycle: Sequence[Node], earliest: Placement) -> Placement:
        (value,) = cycle
        if value.is_a(p.Fft):
            return _following(fusion.placements[value.operands[0]])
        lines = (p.FftInput.of(value).axis if value.is_a(p.FftInput) else -1, value.dtype)
        if self._open.get(earliest) == lines:
            del self._open[placement := earliest]
        else:
            placement = Placement(
                earliest.level + (earliest.rank > _RANK), _RANK, next(self._numbers), anchor=value
            )
        if value.is_a(p.FftInput):
            self._open[_following(placement)] = lines
        return placement

    def needs_buffer(self, value: Node) -> bool:
        return value.is_a(p.Fft)

    def value(self, point: Point, value: Node, operands: Sequence[Node]) -> Node:
        if not value.is_a(p.Fft):
            return operands[0]
        assert point.line
        return point.line.read(p.Fft.of(value).part)

    def steps(self, emitter: E, group: Group) -> Sequence[plan.Step]:
        storage, (chain, total) = emitter.storage, chain_job(emitter.storage, group)
        before = [] if total is None else [Resume(storage, total), Clear(storage, total)]
        return [*(step for work in before for step in emitter.map(work)), *self.fourier(emitter).lines(chain)]


class CpuTransforms(Transforms[CpuEmitter]):
    processors = ("cpu",)

    def for_processor(self, emitter: CpuEmitter) -> Fourier:
        return Fourier(emitter, emitter.costs.vector_bytes, functools.partial(cpu_lines, emitter))


class GpuTransforms(Transforms[GpuEmitter]):
    processors = ("gpu",)

    def __init__(self) -> None:
        super().__init__()
        self._readers: dict[Node, Group] = {}
        self._done: list[Group | None] = []
        """The maps that an overlap-add has taken along."""

    def for_processor(self, emitter: GpuEmitter) -> Fourier:
        return Fourier(emitter, 0, functools.partial(gpu_lines, emitter))

    def merge(self, storage: Storage, schedule: Schedule) -> Schedule:
        self._readers |= with_readers(storage, schedule)
        return schedule

    def claims(self, emitter: GpuEmitter, group: Group) -> Size:
        return 1 if group in self._done else super().claims(emitter, group)

    def steps(self, emitter: GpuEmitter, group: Group) -> Sequence[plan.Step]:
        if group in self._done:
            return []
        chain, total = chain_job(emitter.storage, group)
        if total is None or not (layout := layout_for(self.fourier(emitter), emitter.costs, chain, total)):
            return super().steps(emitter, group)
        self._done.append(reader := self._readers.get(total))
        return Stretches(Resident(emitter, chain, layout), total, reader).steps()


class LongFilters(Kernel[Emitter]):
    """FIR filters with too many taps to be applied directly."""

    primitives, priority = (p.Polyphase, p.Convolution), 1
    processors: ClassVar[tuple[str, ...]] = ("cpu",)
    is_gpu = False

    def claims(self, emitter: Emitter, group: Group) -> Size:
        if group.anchor is None or not group.anchor.is_a(*self.primitives):
            return 0
        if group.anchor.is_a(p.Convolution):
            return size.negate(partitions.is_short(group.anchor))
        return int(partitions.block_length(group.anchor, self.is_gpu) is not None)

    def history(self, value: Node) -> int:
        return partitions.extra_history(value, self.is_gpu)

    def steps(self, emitter: Emitter, group: Group) -> Sequence[plan.Step]:
        assert group.anchor is not None
        fourier = next(k for k in emitter.storage.fusion.kernels.all if isinstance(k, Transforms)).fourier(
            emitter
        )
        if block := partitions.block_length(group.anchor, self.is_gpu):
            return convolution_steps(fourier, group.anchor, block)
        return runtime_convolution_steps(fourier, group.anchor)


class GpuLongFilters(LongFilters):
    processors, is_gpu = ("gpu",), True


def _following(placement: Placement) -> Placement:
    return replace(placement, link=placement.link + 1)
