"""The adjoint of a read at computed indices. An affine read gives an affine read, and any other a scatter."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from kairo_tool.ir import size
from kairo_tool.ir.boundaries import within
from kairo_tool.ir.dtype import BOOL, I64
from kairo_tool.ir.gradients.margins import Padded, Reach
from kairo_tool.ir.node import Node, apply, broadcast, constant, select, walk
from kairo_tool.ir.primitives import Apply, Broadcast, Carried, Cast, Index, Keep, Step
from kairo_tool.ir.space import Axis, Clock, Space, clock_of

if TYPE_CHECKING:
    from kairo_tool.ir.gradients.tape import Tape


class Scattered(NamedTuple):
    """Values to be added to an array of that space, at flat positions."""

    space: Space
    places: Node
    values: Node


Term = Node | Scattered | Padded
"""What a reader adds to a value's cotangent."""
_FURTHEST_OFFSET = 1024
"""A padded array has room for so many points beyond those that are read."""


@dataclass(frozen=True)
class _Affine:
    strides: dict[int, int]
    """By the axis, which is counted from the last."""
    offset: Node

    def times(self, factor: int) -> "_Affine":
        strides = {axis: stride * factor for axis, stride in self.strides.items() if factor}
        return _Affine(strides, self.offset * factor)

    def plus(self, other: "_Affine") -> "_Affine":
        axes = {**self.strides, **other.strides}
        sums = {axis: self.strides.get(axis, 0) + other.strides.get(axis, 0) for axis in axes}
        return _Affine({axis: n for axis, n in sums.items() if n}, self.offset + other.offset)


def _affine(index: Node) -> _Affine | None:
    if not index.space:
        return _Affine({}, index.cast(I64))
    match index.primitive:
        case Index(axis):
            return _Affine({axis - len(index.space): 1} if index.space[axis] != 1 else {}, constant(0, I64))
        case Broadcast() | Keep() | Cast() if not index.operands[0].dtype.is_float:
            return _affine(index.operands[0])
        case Apply("neg"):
            return (negated := _affine(index.operands[0])) and negated.times(-1)
        case Apply("add" | "sub" | "mul" as function):
            a, b = map(_affine, index.operands)
            if a and b and function != "mul":
                return a.plus(b.times(-1) if function == "sub" else b)
            for factor, other in ((a, b), (b, a)):
                if factor and other and not factor.strides and factor.offset.value is not None:
                    return other.times(factor.offset.value)
    return None


def transposed(tape: "Tape", cotangent: Node, space: Space, indices: Sequence[Node], boundary: str) -> Term:
    """For `take` from an array of that space. If its time is an axis with no index, it stays time."""
    builder, kept = tape.builder, len(space) - len(indices)
    keeps_time = bool(kept and clock_of(space))
    positions = zip(space[:kept], builder.positions(cotangent.space), strict=False)
    leading = [constant(0, I64) if n == 1 else at for n, at in positions]
    may_pad = boundary not in ("zero", "inside") and not (clock_of(space) or clock_of(cotangent.space))
    if may_pad and (padded := _padded(tape, cotangent, [*leading, *indices], boundary)):
        return padded
    lengths = [builder.number(_length(axis), isinstance(axis, Clock)) for axis in space[kept:]]
    indices = [*leading, *(within(x.cast(I64), n, boundary) for x, n in zip(indices, lengths, strict=True))]
    forms = list(map(_affine, indices))
    # What a step of a flow reads is a small part of the array, so the whole must not be gone through.
    moves = any(v.is_a(Step, Carried) for v in walk(form.offset for form in forms if form))
    if (moves or None in forms) and not tape.in_cycle:
        return scattered(tape, cotangent, space, indices, may_miss=boundary == "zero")
    space = (cotangent.space[0], *space[1:]) if keeps_time else tuple(map(_length, space))
    return tape.moved(cotangent, lambda x: _gathered(tape, x, space, indices, forms))


def _padded(tape: "Tape", cotangent: Node, indices: Sequence[Node], boundary: str) -> Padded | None:
    """If the indices rise from constants."""
    forms, reaches = list(filter(None, map(_affine, indices))), []
    for form in forms:
        first = form.offset.value
        if first is not None and abs(first) <= _FURTHEST_OFFSET and all(n > 0 for n in form.strides.values()):
            spans = (
                size.multiply(size.add(_length(cotangent.space[axis]), -1), stride)
                for axis, stride in form.strides.items()
            )
            reaches.append(Reach(first, functools.reduce(size.add, [0, *spans])))

    def spread(space: Space, margins: Sequence[int]) -> Node:
        moved = [_Affine(form.strides, form.offset + k) for form, k in zip(forms, margins, strict=True)]
        return tape.moved(cotangent, lambda x: _gathered(tape, x, space, indices, moved))

    return Padded(boundary, reaches, spread) if len(reaches) == len(indices) else None


def _length(axis: Axis) -> size.Size:
    length = axis.length if isinstance(axis, Clock) else axis
    assert length is not None
    return length


def scattered(
    tape: "Tape", cotangent: Node, space: Space, indices: Sequence[Node], may_miss: bool
) -> Scattered:
    builder, place, is_inside = tape.builder, constant(0, I64), constant(True, BOOL)
    for axis, index in zip(space, indices, strict=True):
        length = builder.number(_length(axis), isinstance(axis, Clock))
        place, is_inside = place * length + index, is_inside & (index >= 0) & (index < length)
    place = broadcast(select(is_inside, place, -1) if may_miss else place, cotangent.space)
    count = size.multiply(*map(_length, cotangent.space))
    return Scattered(space, builder.reshape(place, [count]), builder.reshape(cotangent, [count]))


def _gathered(
    tape: "Tape", cotangent: Node, space: Space, indices: Sequence[Node], forms: Sequence[_Affine | None]
) -> Node:
    """Each index is solved for one axis of the cotangent. The axes that are left are summed over."""
    builder, read = tape.builder, cotangent.space
    axes = range(-len(read), 0)
    used = {axis for form in forms for axis in (form.strides if form else axes) if read[axis] != 1}
    if unused := [axis % len(read) for axis in axes if axis not in used and read[axis] != 1]:
        cotangent = tape.summed(cotangent, unused, keep=True)
    pivots, settled = dict[int, int](), set[int]()
    for own, form in enumerate(forms):
        if form and (unsettled := [axis for axis in form.strides if axis not in settled]):
            pivots[own] = max(unsettled, key=lambda axis: n if isinstance(n := read[axis], int) else math.inf)
            settled.update(unsettled)
    free = sorted(used - set(pivots.values()))
    wide = (*space, *(_length(read[axis]) for axis in free))
    positions = builder.positions(wide)
    at = dict.fromkeys(axes, constant(0, I64)) | dict(zip(free, positions[len(space) :], strict=True))

    def rest_of(form: _Affine, pivot: int | None) -> Node:
        terms = (at[axis] * stride for axis, stride in form.strides.items() if axis != pivot)
        return functools.reduce(Node.__add__, terms, form.offset)

    counts = constant(True, BOOL)
    for own, pivot in pivots.items():
        form = forms[own]
        assert form
        stride, rest = form.strides[pivot], rest_of(form, pivot)
        at[pivot] = positions[own] - rest if stride > 0 else rest - positions[own]
        counts &= apply("remainder", at[pivot], abs(stride)).equal(0) if abs(stride) > 1 else True
        at[pivot] = apply("quotient", at[pivot], abs(stride))

    def moved(x: Node) -> Node:
        own = [at[axis] for axis in axes]
        order = [own.index(position) if position in own else None for position in positions]
        is_whole = all(
            _length(read[k]) == _length(n) for k, n in zip(order, wide, strict=True) if k is not None
        )
        if is_whole and all(at[axis] in positions for axis in used) and len({*order} - {None}) == len(used):
            x = x if clock_of(wide) else builder.untimed(x)
            return broadcast(builder.transpose(x, order) if used else builder.reshape(x, ()), wide)
        return builder.gather(x, own[bool(clock_of(wide)) :], wide, "zero")

    for own, (form, index) in enumerate(zip(forms, indices, strict=True)):
        if own not in pivots and not (form and space[own] == 1 and rest_of(form, None).value == 0):
            counts &= positions[own].equal(rest_of(form, None) if form else moved(broadcast(index, read)))
    terms = select(counts, moved(cotangent), 0)
    return tape.summed(terms, range(len(space), len(wide))) if free else terms
