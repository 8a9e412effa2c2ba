"""New fields, and where a field's values lie."""

from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.field import neighbours
from kairo_tool.api import (
    F32,
    F64,
    I32,
    Attribute,
    Builder,
    Complex,
    DType,
    Element,
    Field,
    Firmness,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Size,
    Spread,
    Tensor,
    Type,
    Value,
    Vector,
    aligned,
    broadcast,
    declared,
    scenes,
    size,
)

MOST_POINTS = 2**40


class Create(Op):
    """A new field, with `init` everywhere. `shape` is a list of 2 or 3 constants or `i32` params, and
    `spacing` a constant or a param. It is `f32`, unless `init` is an `f64` value."""

    name = "field"
    qualified_name = "kairo.field.create"
    signature = (
        Operand("shape", (Tensor, Scalar), real=True),
        Operand("init", (Scalar,), default=0),
        Operand("spacing", (Scalar,), default=1, real=True),
        Attribute("boundary", str, default=None, choices=declared.BOUNDARIES),
        Attribute("centering", str, default=None, choices=("cell", "node")),
        Attribute("origin", float, default=None),
        # Dialect IR may give one size for all axes, and states the rest in the result's type.
        Attribute("rank", int, default=None, internal=True),
        Attribute("dtype", str, default=None, choices=("f32", "f64"), internal=True),
    )
    custom_form = ("shape", "spacing", "init", "boundary", "centering")

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        if not isinstance(written, Field):
            return self, given
        stated = {name: getattr(written.grid, name) for name in written.stated - {"spacing"}}
        shape = given.get("shape")
        if not isinstance(shape, Value) or not shape.type.rank:
            stated["rank"] = written.rank
        if written.element.dtype is not _dtype_of(given.get("init")):
            stated["dtype"] = str(written.element.dtype)
        return self, stated | given

    def infer(self, site: Site, shape: Value, init: Value, spacing: Value, *attributes: Any) -> Field:
        boundary, centering, origin, rank, dtype = attributes
        sizes = shape.type.shape if isinstance(shape.type, Tensor) else (rank,)
        if shape.type.element.dtype is not I32 or sizes not in ((2,), (3,)):
            hint = "such as [n, 128], of constants or i32 params"
            raise Mismatch("the shape of a field is a list of 2 or 3 whole numbers", hint, "shape")
        if spacing.constant is None and not isinstance(spacing, scenes.Param):
            raise Mismatch("'spacing' of field must be a constant or a param", argument="spacing")
        h = spacing.name if isinstance(spacing, scenes.Param) else np.asarray(spacing.constant).item()
        stated = {
            "boundary": boundary,
            "centering": centering,
            "origin": origin,
            "spacing": None if h == 1 else h,
        }
        element = replace(init.type.element, dtype=DType(dtype or _dtype_of(init)))
        return declared.field_type(element, sizes[0], {k: v for k, v in stated.items() if v is not None})

    def reference(
        self, run: Run, site: Site, shape: np.ndarray, init: np.ndarray, *unused: Any
    ) -> np.ndarray:
        field = site.result
        sizes = np.broadcast_to(shape[0], field.rank).tolist()
        return np.asarray(aligned(init, site.types["init"], field) + np.zeros((1, *sizes, *init.shape[1:])))

    def expand(self, builder: Builder, site: Site, shape: Node, init: Node, *unused: Any) -> Node:
        entries = (builder.entry(shape, axis) if shape.space else shape for axis in range(site.result.rank))
        sizes = tuple(builder.size_of(entry, "the shape of a field") for entry in entries)
        room: Size = MOST_POINTS
        for axis, length in enumerate(sizes):
            fits = size.both(size.less(-1, length), size.less(length, size.add(room, 1)))
            builder.require(fits, f"axis {axis} of a new field cannot be %ld long", length)
            room = size.floor_divide(room, size.maximum(length, 1))
        return broadcast(init.cast(site.result.working_dtype), sizes)


class Coords(Op):
    """Where each point lies along an axis: `origin + (i + 0.5) h` for cells, `origin + i h` for nodes."""

    name = "coords"
    qualified_name = "kairo.field.coords"
    signature = (Operand("u", (Field,)), Attribute("axis", int))
    spread = Spread.NONE

    def infer(self, site: Site, u: Value, axis: int) -> Field:
        field: Field = site.types["u"]
        if not -field.rank <= axis < field.rank:
            raise Mismatch(f"a {field} has no axis {axis}", f"they are 0 to {field.rank - 1}", "axis")
        return field.of(Element(field.element.dtype))

    def reference(self, run: Run, site: Site, u: np.ndarray, axis: int) -> np.ndarray:
        field = site.result
        index = np.indices(u.shape[1 : 1 + field.rank])[axis][None]
        spacing = neighbours.reference_spacing(run, field, index)
        return np.asarray(field.grid.origin + (index + _inset(field)) * spacing)

    def expand(self, builder: Builder, site: Site, u: Node | Complex | Vector, axis: int) -> Node:
        field: Field = site.result
        space = (u if isinstance(u, Node) else u[0]).space
        # In f64, so that a point near 0 keeps its digits when the origin lies far away.
        index = builder.index(space, axis).cast(I32).cast(F64)
        position = (index + _inset(field)) * neighbours.spacing(builder, field) + field.grid.origin
        return position.cast(field.working_dtype)


class Spacing(Op):
    """The distance between a field's neighbouring points."""

    name = "spacing"
    qualified_name = "kairo.field.spacing"
    signature = (Operand("u", (Field,)),)
    spread = Spread.NONE

    def infer(self, site: Site, u: Value) -> Type:
        return Scalar(Element(F32), firmness=Firmness.PARAM)

    def from_types(self, site: Site, u: Value) -> float | None:
        h = site.types["u"].grid.spacing
        return None if isinstance(h, str) else float(h)

    def reference(self, run: Run, site: Site, u: np.ndarray) -> np.ndarray:
        return run.params[site.types["u"].grid.spacing].astype(float)

    def expand(self, builder: Builder, site: Site, u: Any) -> Node:
        return neighbours.spacing(builder, site.types["u"])


def _dtype_of(init: Any) -> DType:
    is_array = isinstance(init, Value) and init.type.firmness is Firmness.ARRAY
    return F64 if is_array and init.type.element.dtype is F64 else F32


def _inset(field: Field) -> float:
    return 0.5 if field.grid.centering == "cell" else 0.0
