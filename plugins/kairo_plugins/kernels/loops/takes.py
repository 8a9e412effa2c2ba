"""Reads whose places are computed."""

from collections.abc import Sequence

import numpy as np

from kairo_tool.api import (
    BOOL,
    I64,
    Node,
    Point,
    Size,
    constant,
    instructions,
    primitives,
    select,
    vectors,
    within,
)

_PERMUTED = 8


def take(point: Point, value: Node, indices: Sequence[Node]) -> Node:
    source, boundary = value.operands[0], primitives.Take.of(value).boundary
    kept = len(source.space) - len(indices)
    place = [point.index(axis - len(value.space)) for axis in range(kept)]
    place = [constant(0, I64) if n == 1 else at for n, at in zip(source.space, place, strict=False)]
    if not indices:
        return point.element(source, place)
    extents = _extents(point, source)[kept:]

    # Where neighbouring lanes read neighbouring values, the interior takes them in one load.
    shift = _shift_from_column(indices[-1], point.index(-1)) if point.lanes > 1 else None
    is_run = shift is not None and not any(at.space for at in (*place, *indices[:-1]))
    inside = constant(True, BOOL)
    for index, extent in list(zip(indices, extents, strict=True))[: len(indices) - is_run]:
        length = point.size(extent).cast(index.dtype)
        if boundary == "zero":
            inside &= (index >= 0) & (index < length)
        place.append(within(index, length, boundary).cast(I64))
    if boundary == "inside" and _is_table_along_row(indices[-1]) and not any(at.space for at in place[:-1]):
        return _by_table(point, value, place[:-1], indices[-1])
    if shift is None or not is_run:
        return point.element(source, place, inside=inside if boundary == "zero" else None)
    point.lowest.append(-shift)
    point.limits.append(select(inside, point.size(extents[-1]) - shift, 0))
    return point.element(source, [*place, point.coordinates[-1] + shift], point.lanes)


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


def _shift_from_column(index: Node, columns: Node) -> Node | None:
    """The scalar by which a vector of indices is ahead of the columns, if there is one."""
    if index is columns:
        return constant(0, I64)
    is_sum = index.primitive == primitives.Apply("add")
    if not is_sum and index.primitive != primitives.Apply("sub"):
        return None
    a, b = index.operands
    if is_sum and b.space:
        a, b = b, a
    if b.space or (shift := _shift_from_column(a, columns)) is None:
        return None
    return shift + b if is_sum else shift - b
