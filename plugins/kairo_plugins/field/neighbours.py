"""Reading a field's neighbours, and what lies beyond its edges."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_tool.api import (
    F64,
    Attribute,
    Builder,
    Field,
    Node,
    Op,
    Operand,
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


def boundary_of(field: Field) -> str:
    """Node-centred values lie on the edge itself, so a reflection does not repeat them."""
    mirrored = field.grid.boundary == "reflect" and field.grid.centering == "node"
    return "mirror" if mirrored else field.grid.boundary


def read_neighbours(site: Site, field: Field) -> Field:
    """For the type rule of an op that reads neighbours, which is when a field's attributes matter."""
    for name in sorted(field.disputed):
        site.warnings.append(
            f"this field was made of fields that differ in {name}; "
            f"it has that of the first, {getattr(field.grid, name)!r}"
        )
    return replace(field, disputed=frozenset())


def neighbour(builder: Builder, field: Field, u: Node, axis: int, distance: int) -> Node:
    return builder.shift(u, [distance * (k == axis) for k in range(field.rank)], boundary_of(field))


def spacing(builder: Builder, field: Field) -> Node:
    h = field.grid.spacing
    return builder.param(h) if isinstance(h, str) else constant(h, F64)


def reference_padded(field: Field, u: np.ndarray, reaches: Sequence[int]) -> np.ndarray:
    """With that many values beyond both edges of each axis."""
    widths = [(0, 0), *((reach, reach) for reach in reaches)] + [(0, 0)] * (u.ndim - 1 - field.rank)
    mode: Any = _NUMPY_PADDING[boundary_of(field)] if u.size else "constant"
    return np.pad(u, widths, mode)


def reference_neighbour(field: Field, u: np.ndarray, axis: int, distance: int) -> np.ndarray:
    padded = reference_padded(field, u, [abs(distance) * (k == axis) for k in range(field.rank)])
    return padded.take(np.arange(u.shape[1 + axis]) + abs(distance) + distance, axis=1 + axis)


def reference_spacing(run: Run, field: Field, u: np.ndarray) -> np.ndarray:
    h = field.grid.spacing
    return np.reshape(run.params[h] if isinstance(h, str) else h, (-1,) + (1,) * (u.ndim - 1))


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
