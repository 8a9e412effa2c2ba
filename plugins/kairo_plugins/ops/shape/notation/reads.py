"""Arrays as the body of index notation reads them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.shape.positions import Indexing
from kairo_plugins.ops.shape.slices import check_whole
from kairo_plugins.ops.shape.transpose import Rearrange
from kairo_tool.api import (
    ARRAYS,
    BOOL,
    I32,
    I64,
    PLACE,
    Attribute,
    Builder,
    Element,
    Field,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Sides,
    Site,
    Sparsity,
    Type,
    Value,
    as_varying,
    common_space,
    common_type,
    masks,
    primitives,
    reference_within,
    select,
    size,
    sizes_of,
)


class Read(Rearrange):
    """An array whose axes each have an index to themselves. Unlike a plain rearrangement it is never folded,
    since a product of two such constants would have the size of all their ranges."""

    label = "index notation"
    qualified_name = "kairo.index.read"
    foldable = False


class Relayout(Read):
    """A value of the body, on the axes of another scope."""

    qualified_name = "kairo.index.relayout"

    def expand(self, builder: Builder, site: Site, x: Node, stated: Any) -> Node:
        return builder.reindexed(x, self.axes(site, stated))


class At(Op):
    """`x` at any subscripts, where `guard` holds. Outside its grid a field gives its boundary's value, and
    any other array is an error. If `ordinary`, a negative subscript counts from the end, and a field is as a
    tensor. If `in_time`, the first subscript is the time of `x`."""

    name = None
    label = "index notation"
    qualified_name = "kairo.index.at"
    signature = (
        Operand("x", ARRAYS, meets=False),
        Operand("guard", default=1, real=True, precise=True),
        Operand("subscripts", real=True, variadic=True),
        Attribute("ordinary", bool, default=False),
        Attribute("in_time", bool, default=False),
        Attribute("line", str, default=PLACE, internal=True),
    )
    custom_form = ("x", "guard", "subscripts")
    takes_frames = looks_up = True

    def infer(self, site: Site, x: Value, guard: Value, subscripts: tuple[Value, ...], *how: Any) -> Type:
        if len(subscripts) != x.type.rank:
            raise Mismatch(f"a {x.type} takes {x.type.rank} subscripts here, not {len(subscripts)}")
        for subscript in subscripts:
            check_whole(subscript)
        values, carrier = as_varying(x.type), common_type([s.type.of(Element(I32)) for s in subscripts])
        return replace(carrier, element=values.element, strength=values.strength)

    def sparsity(self, site: Site, x: Sparsity, *others: Any) -> Sparsity | None:
        return Sparsity.of(site.result, masks.NONE) if x.is_zero else None

    def reference(
        self, run: Run, site: Site, x: np.ndarray, guard: np.ndarray, subscripts: Sequence[np.ndarray],
        ordinary: bool, in_time: bool, line: str | None,
    ) -> np.ndarray:  # fmt: skip
        source, rank = site.types["x"], max(type_.rank for type_ in (site.result, site.types["guard"]))
        x = x if in_time else run.ended(x, source)
        guard, *indices = (
            a.reshape(len(a), *[1] * (rank + 1 - a.ndim), *a.shape[1:]) for a in (guard, *subscripts)
        )
        places, counts = list[np.ndarray](), np.array(True)
        for axis, index in enumerate(index.astype(np.int64) for index in indices):
            length, sides = x.shape[1 + axis], ("zero", "zero")
            if isinstance(source, Field) and not ordinary:
                sides = source.grid.sides(axis)
            elif in_time and not axis:
                index = index - (run.window.start if run.window else 0)
            else:
                every, is_read = np.broadcast_arrays(index, guard != 0)
                _indexing(ordinary, line).check(every[is_read & all(index.size for index in indices)], length)
                index = np.where(index < 0, index + length, index)
            place, inside = reference_within(index, length, sides)
            places, counts = [*places, place], counts & inside
        x = np.pad(x, [(0, int(not n)) for n in x.shape])
        values = x[np.arange(len(x)).reshape(-1, *[1] * rank), *places]
        values = np.where(counts.reshape(counts.shape + (1,) * (values.ndim - counts.ndim)), values, 0)
        return values.reshape(len(values), *values.shape[1 + rank - site.result.rank :])

    def expand(
        self, builder: Builder, site: Site, x: Node, guard: Node, subscripts: Sequence[Node],
        ordinary: bool, in_time: bool, line: str | None,
    ) -> Node:  # fmt: skip
        source, indices = site.types["x"], [subscript.cast(I64) for subscript in subscripts]
        space, guard = common_space(index.space for index in indices), guard.cast(BOOL)
        if isinstance(source, Field) and not ordinary:
            return _from_grid(builder, x, indices, [source.grid.sides(axis) for axis in range(source.rank)])
        indexing, is_inside = _indexing(ordinary, line), True
        for axis in range(in_time, len(indices)):
            is_inside &= indexing.require_within(
                builder, x, axis, indices[axis], None if guard.value else guard
            )
            if ordinary:
                indices[axis] = select(
                    indices[axis] < 0, indices[axis] + builder.extent(x, axis), indices[axis]
                )
        if not space:
            return builder.entry(builder.ended(x), *indices)
        return builder.gather(x, indices[in_time:], space, "inside" if is_inside else "zero")


def _indexing(ordinary: bool, line: str | None) -> Indexing:
    return Indexing("[]", "error" if ordinary else "strict", line, "an 'if' around it can rule the read out")


def _from_grid(builder: Builder, u: Node, indices: Sequence[Node], sides: Sequence[Sides]) -> Node:
    """Neighbours at fixed distances are a stencil."""
    offsets = [_offset(index, own) for index, own in zip(indices, builder.positions(u.space), strict=True)]
    if None not in offsets:
        return builder.shift_on_grid(u, [offset for offset in offsets if offset is not None], sides)
    count = size.multiply(*(n for index in indices for n in sizes_of(index.space)))
    is_empty = size.equal(size.multiply(*sizes_of(u.space)), 0)
    builder.require(size.select(is_empty, size.equal(count, 0), 1), "an empty field cannot be read")
    return builder.take_from_grid(u, indices, sides)


def _offset(index: Node, position: Node) -> int | None:
    """If the index is that position and a constant."""
    if index is position:
        return 0
    for function, sign in (("add", 1), ("sub", -1)):
        if index.primitive == primitives.Apply(function) and index.operands[0] is position:
            return None if index.operands[1].value is None else sign * int(index.operands[1].value)
    return None
