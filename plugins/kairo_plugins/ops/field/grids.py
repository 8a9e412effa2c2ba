"""New fields, and where a field's values lie."""

from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.field import neighbours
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
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Size,
    Spread,
    Strength,
    Tensor,
    Type,
    Value,
    Vector,
    aligned,
    broadcast,
    construct,
    declared,
    size,
)

MOST_POINTS = 2**40


class Create(Op):
    """A new field, with `init` everywhere. `shape` is a list of 1 to 3 constants, sizes or `i32` params, and
    `spacing` a constant or a param. That, `boundary` and `origin` may be lists, with an entry for each axis.
    It is `f32`, unless `init` is an `f64` value."""

    name = "field"
    qualified_name = "kairo.field.create"
    signature = (
        Operand("shape", (Tensor, Scalar), real=True),
        Operand("init", (Scalar,), default=0),
        Operand("spacing", (Scalar, Tensor), default=1, real=True),
        Attribute("boundary", list, default=None),
        Attribute("centering", str, default=None, choices=("cell", "node")),
        Attribute("origin", list, default=None),
        # Dialect IR may give one size for all axes, and states the rest in the result's type.
        Attribute("rank", int, default=None, internal=True),
        Attribute("dtype", str, default=None, choices=("f32", "f64"), internal=True),
        Attribute("states_spacing", bool, default=None, internal=True),
    )
    custom_form = ("shape", "spacing", "init", "boundary", "centering")

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        if not isinstance(written, Field):
            return self, {"states_spacing": "spacing" in given or None} | given
        stated = {name: getattr(written.grid, name) for name in written.stated - {"spacing"}}
        shape = given.get("shape")
        if not isinstance(shape, Value) or not shape.type.rank:
            stated["rank"] = written.rank
        if written.element.dtype is not _dtype_of(given.get("init")):
            stated["dtype"] = str(written.element.dtype)
        return self, stated | given

    def infer(self, site: Site, shape: Value, init: Value, spacing: Value, *attributes: Any) -> Field:
        boundary, centering, origin, rank, dtype, states_spacing = attributes
        sizes = shape.type.shape if isinstance(shape.type, Tensor) else (rank,)
        if shape.type.element.dtype is not I32 or sizes not in ((1,), (2,), (3,)):
            hint = "such as [n, 128], of constants or i32 params"
            raise Mismatch(
                "the shape of a field is a list of 1, 2 or 3 whole numbers",
                hint,
                "shape",
                mlir_hint="such as {shape = [64, 128]}",
            )
        h = declared.stated_spacing(spacing)
        stated = {
            "boundary": boundary,
            "centering": centering,
            "origin": origin,
            "spacing": None if h == 1 and not states_spacing else h,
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
    """Where each point lies along an axis: `origin + (i + 0.5) h` for cells, `origin + i h` for nodes.
    Those of a slice are that slice of its operand's."""

    name = "coords"
    qualified_name = "kairo.field.coords"
    signature = (
        Operand("u", (Field,), precise=True),
        Attribute("axis", int),
        # Of a slice, if the call decides it.
        Operand("start", (Scalar,), default=None, real=True, internal=True),
    )
    spread = Spread.NONE

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        u, axis = given.get("u"), construct.whole_number(given.get("axis"))
        if not isinstance(u, Value) or not isinstance(u.type, Field) or axis is None:
            return self, given
        start = u.type.cut(axis % u.type.rank).start
        return self, {"start": start} | given if isinstance(start, Value) else given

    def infer(self, site: Site, u: Value, axis: int, start: Value | None) -> Field:
        field = neighbours.use_spacing(_with_axis(site, axis))
        if field.cut(axis).start is None:
            message = "this slice was cut inside a flow, so where it lies is not known outside its step"
            raise Mismatch(message, "take its coords where it is cut")
        return field.of(Element(field.element.dtype))

    def reference(self, run: Run, site: Site, u: np.ndarray, axis: int, start: Any) -> np.ndarray:
        field, cut = site.result, site.result.cut(axis)
        index = np.indices(u.shape[1 : 1 + field.rank])[axis][None]
        first = cut.start if start is None else start.flat[0]
        spacing = neighbours.reference_spacing(run, field, index, axis) / cut.step
        return np.asarray(
            field.grid.origin_along(axis) + (first + index * cut.step + _inset(field)) * spacing
        )

    def expand(self, builder: Builder, site: Site, u: Node | Complex | Vector, axis: int, start: Any) -> Node:
        field, cut = site.result, site.result.cut(axis)
        space = (u if isinstance(u, Node) else u[0]).space
        # In f64, so that a point near 0 keeps its digits when the origin lies far away.
        index = builder.index(space, axis).cast(I32).cast(F64) * cut.step
        first = (cut.start if start is None else start.cast(F64)) + _inset(field)
        position: Node = (index + first) * neighbours.grid_spacing(
            builder, field, axis
        ) + field.grid.origin_along(axis)
        return position.cast(field.working_dtype)


class Spacing(Op):
    """The distance between a field's neighbouring points. Where the axes differ in it, `axis`
    says which is meant. Along one that a slice has reversed, it is negative."""

    name = "spacing"
    qualified_name = "kairo.field.spacing"
    signature = (Operand("u", (Field,), precise=True), Attribute("axis", int, default=None))
    spread = Spread.NONE

    def infer(self, site: Site, u: Value, axis: int | None) -> Type:
        field = neighbours.use_spacing(_with_axis(site, axis or 0))
        if axis is None and len({_distance(field, k) for k in range(field.rank)}) > 1:
            raise Mismatch(
                f"the axes of this {'slice' if field.cuts else 'field'} differ in spacing",
                "name one, as in spacing(u, 0)",
                mlir_hint="name one, as in {axis = 0}",
            )
        return Scalar(Element(F32), strength=Strength.PARAM)

    def from_types(self, site: Site, u: Value, axis: int | None) -> float | None:
        h = site.types["u"].grid.spacing_along(axis or 0)
        return None if isinstance(h, str) else float(h * _step(site, axis))

    def reference(self, run: Run, site: Site, u: np.ndarray, axis: int | None) -> np.ndarray:
        return np.asarray(
            run.params[site.types["u"].grid.spacing_along(axis or 0)] * _step(site, axis), float
        )

    def expand(self, builder: Builder, site: Site, u: Any, axis: int | None) -> Node:
        return neighbours.grid_spacing(builder, site.types["u"], axis or 0) * _step(site, axis)


def _with_axis(site: Site, axis: int) -> Field:
    field: Field = site.types["u"]
    if not -field.rank <= axis < field.rank:
        raise Mismatch(f"a {field} has no axis {axis}", f"they are 0 to {field.rank - 1}", "axis")
    return field


def _distance(field: Field, axis: int) -> object:
    h, step = field.grid.spacing_along(axis), abs(field.cut(axis).step)
    return (h, step) if isinstance(h, str) else h * step


def _step(site: Site, axis: int | None) -> int:
    field: Field = site.types["u"]
    return abs(field.cut(0).step) if axis is None else field.cut(axis).step


def _dtype_of(init: Any) -> DType:
    is_array = isinstance(init, Value) and init.type.strength >= Strength.INDEX
    return F64 if is_array and init.type.element.dtype is F64 else F32


def _inset(field: Field) -> float:
    return 0.5 if field.grid.centering == "cell" else 0.0
