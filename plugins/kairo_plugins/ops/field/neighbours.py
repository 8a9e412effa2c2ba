"""Reading a field's neighbours, and what lies beyond its edges."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_tool.api import (
    F32,
    F64,
    Attribute,
    Builder,
    Element,
    Field,
    Mismatch,
    Node,
    Op,
    Operand,
    Range,
    Run,
    Sides,
    Site,
    Value,
    constant,
    declared,
    reference_within,
)

_SPACING, _SPACINGS = "the spacing of a field", Range(above=0, below=math.inf)


def sides_of(field: Field) -> list[Sides]:
    return [field.grid.sides(axis) for axis in range(field.rank)]


def read_neighbours(site: Site, field: Field) -> Field:
    """For the type rule of an op that reads neighbours, which is when a field's attributes matter."""
    for name in sorted(field.disputed - {"spacing"}):
        site.warnings.append(
            f"this field was made of fields that differ in {name}; "
            f"it has that of the first, {getattr(field.grid, name)!r}"
        )
    return replace(field, disputed=field.disputed & {"spacing"})


def use_spacing(field: Field) -> Field:
    """For the type rule of an op whose result depends on the spacing."""
    if "spacing" in field.disputed:
        hint = "declare them with one spacing, or apply this to each before they meet"
        raise Mismatch("this field was made of fields that differ in spacing, so it has none", hint)
    return field


def neighbour(builder: Builder, field: Field, u: Node, axis: int, distance: int) -> Node:
    return builder.shift_on_grid(u, [distance * (k == axis) for k in range(field.rank)], sides_of(field))


def grid_spacing(builder: Builder, field: Field, axis: int) -> Node:
    """Of the grid as it was declared, in f64."""
    h = field.grid.spacing_along(axis)
    if not isinstance(h, str):
        return constant(h, F64)
    builder.within(builder.param(h), _SPACINGS, _SPACING)
    return builder.param(h)


def spacing(builder: Builder, field: Field, axis: int) -> Node:
    """From one of its points to the next. It is negative along an axis that a slice has reversed."""
    return grid_spacing(builder, field, axis) * field.cut(axis).step


def reference_padded(field: Field, u: np.ndarray, reaches: Sequence[int]) -> np.ndarray:
    """With that many values beyond both edges of each axis."""
    if not u.size:
        return np.pad(
            u, [(0, 0), *((reach, reach) for reach in reaches)] + [(0, 0)] * (u.ndim - 1 - field.rank)
        )
    for axis, reach in enumerate(reaches):
        length = u.shape[1 + axis]
        places, counts = reference_within(np.arange(-reach, length + reach), length, field.grid.sides(axis))
        u = np.where(counts.reshape(-1, *[1] * (u.ndim - 2 - axis)), u.take(places, 1 + axis), 0)
    return u


def reference_neighbour(field: Field, u: np.ndarray, axis: int, distance: int) -> np.ndarray:
    padded = reference_padded(field, u, [abs(distance) * (k == axis) for k in range(field.rank)])
    return padded.take(np.arange(u.shape[1 + axis]) + abs(distance) + distance, axis=1 + axis)


def reference_spacing(run: Run, field: Field, u: np.ndarray, axis: int) -> np.ndarray:
    h = field.grid.spacing_along(axis)
    declared_spacing = np.reshape(run.params[h] if isinstance(h, str) else h, (-1,) + (1,) * (u.ndim - 1))
    if outside := _SPACINGS.first_outside(declared_spacing):
        raise Mismatch(_SPACINGS.refusal(_SPACING, outside))
    return np.asarray(declared_spacing * field.cut(axis).step)


class WithBoundary(Op):
    """The same field with another boundary: one for all sides, or a list with one for each axis, or a pair
    for its low and high side."""

    name = "with_boundary"
    qualified_name = "kairo.field.with_boundary"
    signature = (Operand("u", (Field,), integers=True), Attribute("boundary", list))

    def infer(self, site: Site, u: Value, boundary: Any) -> Field:
        field: Field = site.types["u"]
        grid = replace(
            field.grid,
            boundary=declared.field_type(Element(F32), field.rank, {"boundary": boundary}).grid.boundary,
        )
        return replace(
            field, grid=grid, stated=field.stated | {"boundary"}, disputed=field.disputed - {"boundary"}
        )

    def reference(self, run: Run, site: Site, u: np.ndarray, boundary: Any) -> np.ndarray:
        return u

    def expand(self, builder: Builder, site: Site, u: Node, boundary: Any) -> Node:
        return u
