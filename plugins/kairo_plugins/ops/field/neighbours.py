"""Reading a field's neighbours, and what lies beyond its edges."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_tool.api import (
    F64,
    Attribute,
    Builder,
    Field,
    Mismatch,
    Node,
    Op,
    Operand,
    Range,
    Run,
    Site,
    Value,
    constant,
    declared,
)

_NUMPY_PADDING = {
    "clamp": "edge",
    "periodic": "wrap",
    "reflect": "symmetric",
    "mirror": "reflect",
    "zero": "constant",
}
_SPACING, _SPACINGS = "the spacing of a field", Range(above=0, below=math.inf)


def boundary_of(field: Field) -> str:
    """Node-centred values lie on the edge itself, so a reflection does not repeat them."""
    mirrored = field.grid.boundary == "reflect" and field.grid.centering == "node"
    return "mirror" if mirrored else field.grid.boundary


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
    return builder.shift(u, [distance * (k == axis) for k in range(field.rank)], boundary_of(field))


def grid_spacing(builder: Builder, field: Field) -> Node:
    """Of the grid as it was declared, in f64."""
    h = field.grid.spacing
    if not isinstance(h, str):
        return constant(h, F64)
    builder.within(builder.param(h), _SPACINGS, _SPACING)
    return builder.param(h)


def spacing(builder: Builder, field: Field, axis: int) -> Node:
    """From one of its points to the next. It is negative along an axis that a slice has reversed."""
    return grid_spacing(builder, field) * field.cut(axis).step


def reference_padded(field: Field, u: np.ndarray, reaches: Sequence[int]) -> np.ndarray:
    """With that many values beyond both edges of each axis."""
    widths = [(0, 0), *((reach, reach) for reach in reaches)] + [(0, 0)] * (u.ndim - 1 - field.rank)
    mode: Any = _NUMPY_PADDING[boundary_of(field)] if u.size else "constant"
    return np.pad(u, widths, mode)


def reference_neighbour(field: Field, u: np.ndarray, axis: int, distance: int) -> np.ndarray:
    padded = reference_padded(field, u, [abs(distance) * (k == axis) for k in range(field.rank)])
    return padded.take(np.arange(u.shape[1 + axis]) + abs(distance) + distance, axis=1 + axis)


def reference_spacing(run: Run, field: Field, u: np.ndarray, axis: int) -> np.ndarray:
    h = field.grid.spacing
    declared_spacing = np.reshape(run.params[h] if isinstance(h, str) else h, (-1,) + (1,) * (u.ndim - 1))
    if outside := _SPACINGS.first_outside(declared_spacing):
        raise Mismatch(_SPACINGS.refusal(_SPACING, outside))
    return np.asarray(declared_spacing * field.cut(axis).step)


class WithBoundary(Op):
    """The same field with another boundary."""

    name = "with_boundary"
    qualified_name = "kairo.field.with_boundary"
    signature = (Operand("u", (Field,)), Attribute("boundary", str, choices=declared.BOUNDARIES))

    def infer(self, site: Site, u: Value, boundary: str) -> Field:
        field: Field = site.types["u"]
        grid = replace(field.grid, boundary=boundary)
        return replace(
            field, grid=grid, stated=field.stated | {"boundary"}, disputed=field.disputed - {"boundary"}
        )

    def reference(self, run: Run, site: Site, u: np.ndarray, boundary: str) -> np.ndarray:
        return u

    def expand(self, builder: Builder, site: Site, u: Node, boundary: str) -> Node:
        return u
