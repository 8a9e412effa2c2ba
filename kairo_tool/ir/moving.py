"""What the ops share that only move values: their results' kinds, and where their zeros go."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kairo_tool.ir import masks
from kairo_tool.ir.builder import zero_like
from kairo_tool.ir.dtype import F16, F32, I32
from kairo_tool.ir.node import Complex, Node
from kairo_tool.ir.op import Op, Site
from kairo_tool.ir.sparsity import Sparsity
from kairo_tool.ir.types import Element, Scalar, Stream, Strength, Tensor, Type, common_type, shape_of

Shape = Sequence[int | str | None]


def resized(type_: Type, shape: Shape, axes: Container[int]) -> Type:
    """The same kind, with other values along those axes. If time is one, frames become a plain tensor."""
    if isinstance(type_, Stream):
        return replace(type_, endless=False, has_tail=False, spectrum=None)
    if not isinstance(type_, Tensor):
        return replace(type_, spectrum=None)
    if 0 in axes:
        rate = type_.frame_rate if type_.is_stream else None
        type_ = replace(type_, frame_rate=rate, endless=False, has_tail=False)
    return replace(type_, shape=tuple(shape), spectrum=None)


def holding(type_: Type, others: Iterable[Type]) -> Type:
    """With an element that holds those of the others too."""
    return common_type([type_, *(Scalar(other.element, strength=other.strength) for other in others)])


def as_varying(type_: Type) -> Type:
    """What the call decides is no literal, but still takes the precision that it meets."""
    return holding(type_, [Scalar(Element(I32), strength=Strength.PARAM)])


def as_array(type_: Type) -> Element:
    """The element that its values have in a stream or a field."""
    element = holding(type_, [Scalar(Element(I32))]).element
    return replace(element, dtype=F32) if element.dtype is F16 else element


def by_parts(result: Type, function: Callable[..., Node], *operands: Node | Complex) -> Node | Complex:
    """Applies it to the real parts, and to the imaginary ones if the result has them, in its precision."""
    pairs = (x if isinstance(x, Complex) else (x, zero_like(x)) for x in operands)
    sides = list(zip(*pairs, strict=True))[: 1 + result.element.complex]
    parts = [function(*(x.cast(result.working_dtype) for x in side)) for side in sides]
    return Complex(*parts) if result.element.complex else parts[0]


@dataclass(frozen=True)
class Movement:
    """Where the values of a result come from in one operand."""

    source: Type
    result: Type
    axes: Sequence[int | None]
    """For each axis of the result, the operand's that it goes along; None if that is not known."""
    positions: Mapping[int, np.ndarray] = field(default_factory=dict)
    """For those of the result's axes that do not keep them: the positions in the operand, or -1 for none."""

    def zeros(self, x: Sparsity) -> Sparsity:
        lines = {}
        for axis, positions in self.positions.items():
            own = x.along(self._in_source(axis))
            lines[axis - self.result.rank] = own[positions % len(own)] & (positions >= 0)
        kept = [None if k in self.positions else axis for k, axis in enumerate(self.axes)]
        return x.moved(self.source.rank, kept, self.result) & _of_lines(self.result, lines)

    def needed(self, live: Sparsity) -> Sparsity:
        lines = {}
        for axis, positions in self.positions.items():
            is_read = masks.repeated(live.along(axis - self.result.rank), len(positions)) & (positions >= 0)
            if length := masks.spelled_length(shape_of(self.source)[self._in_source(axis)]):
                lines[self._in_source(axis)] = np.isin(np.arange(length), positions[is_read])
        kept = [None if k in self.positions else axis for k, axis in enumerate(self.axes)]
        back = [kept.index(k) if k in kept else None for k in range(self.source.rank)]
        return live.moved(self.result.rank, back, self.source) & _of_lines(self.source, lines)

    def _in_source(self, axis: int) -> int:
        own = self.axes[axis]
        assert own is not None
        return own - self.source.rank


def _of_lines(type_: Type, lines: Mapping[int, masks.Mask]) -> Sparsity:
    return Sparsity.of(type_, *(lines.get(axis, masks.EVERY) for axis in (-2, -1, -3)))


def along(
    source: Type, result: Type, moved: Mapping[int, Callable[[np.ndarray], np.ndarray] | None]
) -> Movement:
    """For an op that keeps the rank. For each axis that it changes: what it makes of the positions there."""
    axes: list[int | None] = list(range(source.rank))
    positions = {}
    for axis, function in moved.items():
        lengths = [masks.spelled_length(shape_of(type_)[axis]) for type_ in (source, result)]
        if function and lengths[0] and lengths[1]:
            positions[axis] = function(np.arange(lengths[0]))
        else:
            axes[axis] = None
    return Movement(source, result, axes, positions)


class Moving(Op):
    """An op whose values are those of its first operand, or zeros."""

    takes_frames = takes_planes = foldable = True
    movement: Callable[..., Movement]
    """`movement(site, *arguments)`, with those after the first. Operands are `Sparsity`s."""

    def sparsity(self, site: Site, x: Sparsity, *arguments: Any) -> Sparsity:
        return self.movement(site, *arguments).zeros(x)

    def liveness(self, site: Site, x: Sparsity, *arguments: Any) -> list[Sparsity]:
        others = (Sparsity(other.shape) for other in site.known.operands[1:])
        return [self.movement(site, *arguments).needed(site.known.live), *others]
