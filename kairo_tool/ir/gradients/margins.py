"""The adjoint of reads beyond an array's edges. They are reads inside a padded array, whose cotangent is then
folded back once for all of them."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from kairo_tool.ir import size
from kairo_tool.ir.node import Node, select
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Space

if TYPE_CHECKING:
    from kairo_tool.ir.gradients.tape import Tape


class Reach(NamedTuple):
    """The indices that a read has along an axis: from `first` to `first + span`."""

    first: int
    span: Size


class Padded(NamedTuple):
    boundary: str
    reaches: Sequence[Reach]
    spread: Callable[[Space, Sequence[int]], Node]
    """The cotangent of a padded array, from its space and the margin before each axis."""


def padded_total(terms: Sequence[Padded], lengths: Sequence[Size]) -> tuple[Node, list[int]]:
    """On a space that holds them all, with the margin before each axis."""
    margins, space = list[int](), list[Size]()
    for length, reaches in zip(lengths, zip(*(term.reaches for term in terms), strict=True), strict=True):
        furthest = {span: first for first, span in sorted(reaches, key=lambda reach: reach.first)}
        ends = (size.add(span, first + 1) for span, first in furthest.items())
        margins.append(max(0, *(-first for first, _ in reaches)))
        space.append(size.add(functools.reduce(size.maximum, ends, length), margins[-1]))
    return functools.reduce(Node.__add__, (term.spread(tuple(space), margins) for term in terms)), margins


def onto_edges(tape: "Tape", padded: Node, margins: Sequence[int], lengths: Sequence[Size]) -> Node:
    """For the boundary "clamp": an edge also gets all that lies beyond it."""
    for axis, (margin, length) in enumerate(zip(margins, lengths, strict=True)):
        if padded.space[axis] != length:
            padded = _along(tape, padded, axis, margin, length)
    return padded


def _along(tape: "Tape", padded: Node, axis: int, margin: int, length: Size) -> Node:
    builder, end = tape.builder, size.add(length, margin)

    def part(first: Size, count: Size) -> Node:
        space = (*padded.space[:axis], count, *padded.space[axis + 1 :])
        indices = builder.positions(space)
        indices[axis] += builder.number(first)
        return builder.gather(padded, indices, space)

    total = part(margin, length)
    position = builder.positions(total.space)[axis]
    beyond = (0, margin, 0), (end, size.subtract(builder.length(padded, axis), end), size.add(length, -1))
    for first, count, edge in beyond:
        if count != 0:
            sums = tape.summed(part(first, count), [axis], keep=True)
            total += select(position.equal(builder.number(edge)), sums, 0)
    return total
