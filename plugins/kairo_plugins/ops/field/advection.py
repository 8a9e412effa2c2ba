"""Carrying a field along a velocity."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from kairo_plugins.ops.field import neighbours
from kairo_tool.api import (
    F64,
    I32,
    Attribute,
    Builder,
    Complex,
    Field,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Spread,
    Type,
    Unit,
    Value,
    Vector,
    aligned,
    apply,
    common_type,
    constant,
    interpolate,
    mul_add,
    reference_within,
    select,
    within_sides,
)

T = TypeVar("T", Node, np.ndarray)
_FURTHEST = 2**29
"""In cells. With a position added, it still fits an i32."""


def _advect(u: T, method: str, forwards: Callable[[T], T], backwards: Callable[[T], T]) -> T:
    """Going there and back again shows twice the error of one step."""
    moved = forwards(u)
    if method == "semi_lagrangian":
        return moved
    correction = (u - backwards(moved)) * 0.5
    return forwards(u + correction) if method == "bfecc" else moved + correction


class Advect(Op):
    """`S(u)` is `u` interpolated linearly at the index `i - velocity[i] dt / h`, and `R` is `S` with `-dt`.
    "semi_lagrangian" is `S(u)`, "bfecc" `S(u + (u - R(S(u))) / 2)` and "maccormack"
    `S(u) + (u - R(S(u))) / 2`, with no limiter. A velocity that is not finite gives NaN."""

    name = "advect"
    qualified_name = "kairo.field.advect"
    signature = (
        Operand("u", (Field,)),
        Operand("velocity", (Field, Scalar)),
        Operand("dt", (Scalar,), unit=Unit.SECONDS, real=True),
        Attribute(
            "method", str, default="semi_lagrangian", choices=("semi_lagrangian", "bfecc", "maccormack")
        ),
    )
    spread = Spread.NONE

    def infer(self, site: Site, u: Value, velocity: Value, dt: Value, method: str) -> Type:
        field = neighbours.read_neighbours(site, site.types["u"])
        if velocity.type.element.components != field.rank:
            message = (
                f"the velocity in a {field} is a vector of {field.rank} components, not a {velocity.type}"
            )
            raise Mismatch(message, argument="velocity")
        speed = velocity.type.of(replace(velocity.type.element, components=None))
        if isinstance(both := common_type([field, speed]), Field):
            # The velocity's neighbours are not read, so only its spacing can be at odds with the field's.
            field = replace(both, disputed=both.disputed & {"spacing"})
        return neighbours.use_spacing(field).of(common_type([field, dt.type]).element)

    def reference(
        self, run: Run, site: Site, u: np.ndarray, velocity: np.ndarray, dt: np.ndarray, method: str
    ) -> np.ndarray:
        field = site.result
        velocity = aligned(velocity, site.types["velocity"], field)
        cells = velocity * dt.reshape(-1, *[1] * (velocity.ndim - 1))
        along = enumerate(np.moveaxis(cells, -1, 0))
        cells = np.stack([way / neighbours.reference_spacing(run, field, way, axis) for axis, way in along])
        return _advect(
            u,
            method,
            lambda v: _reference_trace(field, v, -cells),
            lambda v: _reference_trace(field, v, cells),
        )

    def expand(self, builder: Builder, site: Site, u: Any, velocity: Vector, dt: Node, method: str) -> Any:
        field, dtype = site.result, site.result.working_dtype
        parts = [part.cast(dtype) for part in ((u,) if isinstance(u, Node) else u)]
        cells_a_speed = [
            (dt.cast(F64) / neighbours.spacing(builder, field, k)).cast(dtype) for k in range(field.rank)
        ]

        def trace(sign: int) -> Callable[[Node], Node]:
            steps = (v.cast(dtype) * (cells * sign) for v, cells in zip(velocity, cells_a_speed, strict=True))
            cells = [_Cell.at(builder, field, parts[0], axis, step) for axis, step in enumerate(steps)]
            return lambda values: _interpolated(builder, values, cells)

        results = [_advect(part, method, trace(-1), trace(1)) for part in parts]
        return (
            results[0]
            if isinstance(u, Node)
            else Complex(*results)
            if isinstance(u, Complex)
            else Vector(results)
        )


@dataclass(frozen=True)
class _Cell:
    """Along one axis, the two points that a place lies between."""

    ends: Sequence[Node]
    """Always within the field."""
    exist: Sequence[Node] | None
    """Where an end can lie in the zeros beyond it: whether it does not."""
    fraction: Node

    @classmethod
    def at(cls, builder: Builder, field: Field, u: Node, axis: int, step: Node) -> "_Cell":
        """Only the step is a float, so the fraction is as precise far from the origin as near it."""
        (boundary, high), whole = field.grid.sides(axis), apply("floor", step)
        index, n = builder.index(u.space, axis).cast(I32), builder.extent(u, axis).cast(I32)
        if boundary != high:
            ends = [
                index + _within(whole, *(constant(k * _FURTHEST, step.dtype) for k in (-1, 1))) + k
                for k in (0, 1)
            ]
            places, counts = zip(*(within_sides(end, n, (boundary, high)) for end in ends), strict=True)
            return cls(places, counts, step - whole)
        if boundary in ("clamp", "zero"):
            reach = (n + 2).cast(step.dtype)
            ends = [index + _within(whole, -reach, reach) + k for k in (0, 1)]
            exist = [(end >= 0) & (end < n) for end in ends] if boundary == "zero" else None
            return cls([apply("min", apply("max", end, 0), n - 1) for end in ends], exist, step - whole)

        period = apply("max", {"periodic": n, "reflect": 2 * n, "mirror": 2 * n - 2}[boundary], 1)
        length = period.cast(step.dtype)
        # The half keeps a whole number of periods from being rounded to just under one.
        turned = mul_add(apply("floor", (whole + 0.5) * (1 / length)), -length, whole)
        first = index + apply("min", _within(turned, 0 * length, length), period - 1)
        first = select(first < period, first, first - period)
        ends = [first, select(first + 1 < period, first + 1, 0)]
        if boundary != "periodic":
            ends = [select(end < n, end, period - int(boundary == "reflect") - end) for end in ends]
        return cls(ends, None, step - whole)


def _within(number: Node, least: Node, most: Node) -> Node:
    """As an i32. NaN becomes `least`."""
    return select(number > least, select(number < most, number, most), least).cast(I32)


def _interpolated(builder: Builder, u: Node, cells: Sequence[_Cell], corner: tuple[Node, ...] = ()) -> Node:
    if len(corner) == len(cells):
        return builder.take(u, corner, "inside")
    cell = cells[len(corner)]
    a, b = (_interpolated(builder, u, cells, (*corner, end)) for end in cell.ends)
    if cell.exist:
        a, b = select(cell.exist[0], a, 0), select(cell.exist[1], b, 0)
    return interpolate(a, b, cell.fraction)


def _reference_trace(field: Field, u: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """`steps` has the axis first, then the batch."""
    shape, sides = u.shape[1 : 1 + field.rank], neighbours.sides_of(field)
    places = np.indices(shape)[:, None] + steps
    whole = np.floor(np.nan_to_num(places).clip(-(2.0**52), 2.0**52))
    instances = np.arange(len(u)).reshape(-1, *[1] * field.rank)
    total: Any = 0
    for corner in itertools.product((0, 1), repeat=field.rank):
        weight, indices = np.ones(()), []
        for k, n, pair, low, place in zip(corner, shape, sides, whole.astype(np.int64), places, strict=True):
            fraction = place - np.floor(place)
            index, counts = reference_within(low + k, n, pair)
            weight = weight * (fraction if k else 1 - fraction) * counts
            indices.append(index)
        weight = weight[..., None] if field.element.components else weight
        total = total + np.where(weight == 0, 0, u[instances, *indices] * weight)
    return np.asarray(total)
