"""Reads whose places are computed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kairo_tool.api import (
    BOOL,
    I64,
    Clock,
    Node,
    Point,
    Size,
    apply,
    constant,
    instructions,
    primitives,
    select,
    vectors,
    within,
)

_PERMUTED = 8
_ENDLESS = constant(2**62, I64)


class _Line(NamedTuple):
    """The indices `(start + step * column) / divisor`, rounded down."""

    start: Node
    step: int
    divisor: int = 1


def take(point: Point, value: Node, indices: Sequence[Node]) -> Node:
    source, boundary = value.operands[0], primitives.Take.of(value).boundary
    kept = len(source.space) - len(indices)
    place = [point.index(axis - len(value.space)) for axis in range(kept)]
    place = [constant(0, I64) if n == 1 else at for n, at in zip(source.space, place, strict=False)]
    if not indices:
        return point.element(source, place)
    extents = _extents(point, source)[kept:]

    # Where an index advances evenly from lane to lane, the interior has no need of the boundary.
    lines = [_line_through(index, point) if index.space else None for index in indices]
    has_interior = any(lines) and not any(
        x.space and not line for x, line in zip(indices, lines, strict=True)
    )
    inside, exists = constant(True, BOOL), constant(True, BOOL)
    are_inside = [
        boundary == "inside" or _runs_over(*pair)
        for pair in zip(value.operands[1:], source.space[kept:], strict=True)
    ]
    for index, extent, line, is_inside in zip(indices, extents, lines, are_inside, strict=True):
        length, is_plain = point.size(extent).cast(index.dtype), (has_interior and line) or is_inside
        if boundary == "zero" and not is_plain:
            inside, exists = inside & (index >= 0) & (index < length), exists & (length > 0)
        # A row outside the array is read as its nearest, and then dropped.
        own = "clamp" if has_interior and boundary == "zero" else boundary
        place.append((index if is_plain else within(index, length, own)).cast(I64))
    if boundary == "inside" and _is_table_along_row(indices[-1]) and not any(at.space for at in place[:-1]):
        return _by_table(point, value, place[:-1], indices[-1])
    if not has_interior:
        return point.element(source, place, inside=inside if boundary == "zero" else None)
    for extent, line, is_inside in zip(extents, lines, are_inside, strict=True):
        if line and not is_inside:
            # Backwards, the first column inside reads the last element.
            end, sign = point.size(extent) * line.divisor, 1 if line.step > 0 else -1
            ends = (0, end) if sign > 0 else (end - 1, -1)
            lowest, limit = (_columns_before((at - line.start) * sign, abs(line.step)) for at in ends)
            point.lowest.append(lowest)
            point.limits.append(limit)
    if not exists.value:
        point.limits.append(select(exists, _ENDLESS, 0))
    is_run = (last := lines[-1]) and abs(last.step) == 1 and point.lanes % last.divisor == 0
    if last and is_run and not any(at.space for at in place[:-1]):
        return select(inside, _run(point, source, place[:-1], last), 0)
    return select(inside, point.element(source, place), 0)


def _run(point: Point, source: Node, row: Sequence[Node], line: _Line) -> Node:
    """Neighbours, forwards or backwards. If each comes several times, so many loads take turns."""
    column, count = point.coordinates[-1], point.lanes // line.divisor
    first = column + line.start if line.step > 0 else line.start - (point.lanes - 1) - column
    starts = (apply("quotient", first + turn, line.divisor) for turn in range(line.divisor))
    run = vectors.concatenate([point.element(source, [*row, start], count) for start in starts])
    if line.divisor > 1:
        run = vectors.shuffle(
            run, run, [k % line.divisor * count + k // line.divisor for k in range(point.lanes)]
        )
    return run if line.step > 0 else vectors.reverse(run)


def _runs_over(index: Node, length: Size | Clock) -> bool:
    """Whether it is a position on an axis of that length."""
    return index.is_a(primitives.Index) and index.space[primitives.Index.of(index).axis] == length


def _columns_before(distance: Node, step: int) -> Node:
    return distance if step == 1 else apply("floor_quotient", distance + (step - 1), step)


def _by_table(point: Point, value: Node, row: Sequence[Node], columns: Node) -> Node:
    source, table = value.operands[0], value.operands[-1]
    length = source.space[-1]
    if (
        table.is_a(primitives.Table)
        and len(table.space) == 1
        and isinstance(length, int)
        and value.dtype.size == 4
    ):
        numbers = primitives.Table.of(table).values(table, point.storage.program.tables)
        if np.isin(np.diff(numbers), (0, 1)).all() and point.lanes in (_PERMUTED, 2 * _PERMUTED):
            # Values that are spread out: each few lanes find theirs in one short vector.
            point.limits.append(int(np.searchsorted(numbers, length - _PERMUTED, "right")))
            parts = []
            for k in range(0, point.lanes, _PERMUTED):
                first, own = vectors.part_of_load(columns, k), vectors.part_of_load(columns, k, _PERMUTED)
                run = point.element(source, [*row, first.cast(I64)], _PERMUTED)
                parts.append(vectors.permute(run, own - first))
            return parts[0] if len(parts) == 1 else vectors.shuffle(parts[0], parts[1], range(point.lanes))
    # Taking each index from memory costs less than taking it out of a vector.
    places = ([*row, vectors.part_of_load(columns, k).cast(I64)] for k in range(point.lanes))
    return vectors.pack([point.element(source, place) for place in places])


def _is_table_along_row(index: Node) -> bool:
    """On a CPU. A GPU's vectors are aligned, and are no more than their lanes."""
    return (
        isinstance(load := index.primitive, instructions.Load)
        and bool(index.space)
        and not (index.operands[0].space or load.aligned or load.width > 1)
    )


def _extents(point: Point, source: Node) -> tuple[Size, ...]:
    return point.storage.extents(source.space, point.storage.fusion.timings.get(source))


def _line_through(index: Node, point: Point) -> _Line | None:
    if index is point.index(-1):
        return _Line(constant(0, I64), 1)
    function = index.primitive.function if isinstance(index.primitive, primitives.Apply) else None
    if function not in ("add", "sub", "mul", "quotient", "floor_quotient"):
        return None
    is_second = bool(index.operands[1].space)
    a, b = index.operands[:: -1 if is_second else 1]
    if b.space or not (line := _line_through(a, point)) or line.divisor > 1:
        return None
    if function == "sub" and is_second:
        return _Line(b - line.start, -line.step)
    if function in ("add", "sub"):
        return _Line(apply(function, line.start, b), line.step)
    if function == "mul":
        return _Line(line.start * b, line.step * b.value) if b.value else None
    return line._replace(divisor=b.value) if not is_second and b.value in (2, 4) else None
