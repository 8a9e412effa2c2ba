"""Chooses the loops of a reduction. Its terms are functions of positions, so those can be in any order."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from kairo_tool.ir.gradients.marks import with_slopes
from kairo_tool.ir.node import Node, apply, broadcast, select, walk
from kairo_tool.ir.primitives import Cast, Index, Take
from kairo_tool.ir.shape_builder import ShapeBuilder
from kairo_tool.ir.space import Clock, clock_of

FEW_TERMS = 8
"""So many are written out, even if each must be picked from a row."""
_MOST_UNROLLED_CALLS = 25
"""Of functions such as `exp`, among all those terms: one for each of a window of 5 by 5."""
_FEWEST_LANES = 8
_MOST_COMPONENTS, _FEWEST_SHARED = 4, 8
_FUNCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}


def fold(
    builder: ShapeBuilder, x: Node, operation: str, gone: Sequence[int], keep: bool, unrolled: int = FEW_TERMS
) -> Node:
    """Over those axes, in rising order. Up to `unrolled` terms are written out."""
    kept = [axis for axis in range(len(x.space)) if axis not in gone]
    if not kept or (clock_of(x.space) and 0 in gone):
        return _in_place(builder, x, operation, gone, keep)
    layout = [None if axis in gone else axis for axis in range(len(x.space)) if keep or axis in kept]
    if _is_unrolled(x, gone, unrolled):
        if x.primitive == Cast(for_a_sum=True):
            return fold(builder, x.operands[0], operation, gone, keep, unrolled).cast(x.dtype)
        points = itertools.product(*(range(n) for axis in gone if isinstance(n := x.space[axis], int)))
        terms = [builder.reindexed(x, layout, dict(zip(gone, point, strict=True))) for point in points]
        combined = functools.partial(_combined, _FUNCTIONS[operation], [_length(x, axis) for axis in gone])
        if operation in ("sum", "prod"):
            return combined(terms)
        return with_slopes(combined(terms), terms, lambda *each: _shares(each, combined(each)))
    if (short := _axis_of_components(x, kept)) is not None:
        others = [axis for axis in range(len(x.space)) if axis != short]
        parts = (builder.reindexed(x, others, {short: k}) for k in range(_length(x, short)))
        totals = [fold(builder, part, operation, list(map(others.index, gone)), False) for part in parts]
        return _stacked(builder, totals, layout, short)
    if (lanes := _axis_of_lanes(x, kept)) is None:
        return _in_place(builder, x, operation, gone, keep)
    others = [axis for axis in kept if axis != lanes]
    result = builder.reduce(
        builder.reindexed(x, [*others, *gone, lanes]), operation, len(others), count=len(gone)
    )
    return builder.transpose(result, [None if k is None else [*others, lanes].index(k) for k in layout])


def _is_unrolled(x: Node, gone: Sequence[int], most: int) -> bool:
    if not 0 < (terms := math.prod(_length(x, axis) for axis in gone)) <= most:
        return False
    calls = sum(v.primitive.is_costly for v in _body(x) if _varying(v, len(x.space)).intersection(gone))
    return calls * terms <= _MOST_UNROLLED_CALLS


def _in_place(builder: ShapeBuilder, x: Node, operation: str, gone: Sequence[int], keep: bool) -> Node:
    """Neighbouring axes go together."""
    for first in reversed([axis for axis in gone if axis - 1 not in gone]):
        count = next(n for n in itertools.count(1) if first + n not in gone)
        x = builder.reduce(x, operation, first, keep, count)
    return x


def _combined(function: str, lengths: Sequence[int], terms: Sequence[Node]) -> Node:
    """An axis at a time, so that neighbouring windows have their rows' results in common."""
    for run in reversed(lengths):
        terms = [_as_a_tree(function, terms[k : k + run]) for k in range(0, len(terms), run)]
    return terms[0]


def _shares(terms: Sequence[Node], extreme: Node) -> list[Node]:
    """Equal for all the terms that tie, which pair by pair they would not be."""
    are_chosen = [term.equal(extreme) for term in terms]
    share = 1 / _as_a_tree("add", [is_chosen.cast(extreme.dtype) for is_chosen in are_chosen])
    return [select(is_chosen, share, 0) for is_chosen in are_chosen]


def _as_a_tree(function: str, terms: Sequence[Node]) -> Node:
    """Short chains, so that few operations wait for each other."""
    if len(terms) <= 4:
        return functools.reduce(functools.partial(apply, function), terms)
    half = len(terms) // 2
    return apply(function, _as_a_tree(function, terms[:half]), _as_a_tree(function, terms[half:]))


def _length(x: Node, axis: int) -> int:
    return length if isinstance(length := x.space[axis], int) else 0


def _body(x: Node) -> Iterator[Node]:
    return walk([x], lambda value: value.operands if value.primitive.is_map else ())


def _varying(value: Node, rank: int) -> set[int]:
    return {rank - len(value.space) + axis for axis, n in enumerate(value.space) if n != 1}


def _axis_of_components(x: Node, kept: Sequence[int]) -> int | None:
    """A short one, along which the terms share much work over all their other axes, as the components of a
    force share a distance. Each component then gets a sum of its own, and those go through the terms
    together."""
    rank, every = len(x.space), _varying(x, len(x.space))
    shared = [_varying(value, rank) for value in _body(x) if value.primitive.is_map]
    short = (axis for axis in kept if 1 < _length(x, axis) <= _MOST_COMPONENTS)
    return (
        None
        if clock_of(x.space)
        else next((k for k in short if shared.count(every - {k}) > _FEWEST_SHARED), None)
    )


def _stacked(builder: ShapeBuilder, totals: Sequence[Node], layout: Sequence[int | None], short: int) -> Node:
    others = [axis for axis in layout if axis not in (None, short)]
    axes = [others.index(axis) if axis in others else None for axis in layout]
    first, *rest = (builder.transpose(total, axes) if others else total for total in totals)
    space = tuple(len(totals) if axis == short else 1 for axis in layout)
    component = builder.index(space, layout.index(short))
    for k, total in enumerate(rest, start=1):
        first = select(component.equal(k), total, first)
    return broadcast(first, space)


def _axis_of_lanes(x: Node, kept: Sequence[int]) -> int | None:
    """The long axis along which the fewest reads jump through memory; None if the loops are best as they are.
    A read that lacks some of the axes is stored in whatever order suits. Among equals one that is kept goes
    first, if the terms are of pairs, since then no lanes need be added up."""
    rank, jumps, every = len(x.space), Counter[int](), _varying(x, len(x.space))
    reads = [
        v for v in _body(x) if not v.primitive.is_map and not v.is_a(Index) and _varying(v, rank) == every
    ]
    for read in reads:
        if read.is_a(Take):
            jumps.update({rank + axis for index in read.operands[1:-1] for axis in _axes_in(index)})
            jumps.update(range(len(read.operands[0].space) - len(read.operands) + 1))
        else:
            jumps.update(range(rank - 1))

    def is_long(axis: int) -> bool:
        length = x.space[axis]
        return length >= _FEWEST_LANES if isinstance(length, int) else not isinstance(length, Clock)

    is_of_pairs = not reads and len(every.intersection(kept)) > 1
    order = [*reversed(kept), rank - 1] if is_of_pairs else [rank - 1, *reversed(kept)]
    lanes = min(filter(is_long, order), key=jumps.__getitem__, default=rank - 1)
    return None if lanes == rank - 1 else lanes


def _axes_in(index: Node) -> set[int]:
    """Those that it depends on, counted from the last."""
    positions = (value for value in walk([index]) if value.is_a(Index))
    return {Index.of(position).axis - len(position.space) for position in positions}
