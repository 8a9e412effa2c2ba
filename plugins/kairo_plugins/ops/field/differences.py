"""Derivatives by central differences."""

import functools
import operator
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from kairo_plugins.ops.field import neighbours
from kairo_tool.api import (
    Attribute,
    Builder,
    Element,
    Field,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Site,
    Spread,
    Value,
    Vector,
    mul_add,
)

# The second derivative's weights at the distances 1, 2, ...; the centre's makes them sum to 0.
_WEIGHTS = {
    2: (1,),
    4: (4 / 3, -1 / 12),
    6: (3 / 2, -3 / 20, 1 / 90),
    8: (8 / 5, -1 / 5, 8 / 315, -1 / 560),
}


def _differenced(site: Site, operand: str) -> Field:
    return neighbours.use_spacing(neighbours.read_neighbours(site, site.types[operand]))


def _alike_axes(field: Field) -> Iterable[list[int]]:
    """Those of one spacing are added up first, and then scaled together."""
    groups = defaultdict(list)
    for axis in range(field.rank):
        groups[field.grid.spacing_along(axis), field.cut(axis).step].append(axis)
    return groups.values()


def _sum(terms: Iterable[Node]) -> Node:
    return functools.reduce(operator.add, terms)


class Laplacian(Op):
    """The sum of the second derivatives, by central differences of order 2, 4, 6 or 8."""

    name = "laplacian"
    qualified_name = "kairo.field.laplacian"
    signature = (Operand("u", (Field,)), Attribute("order", int, default=2, choices=tuple(_WEIGHTS)))

    def infer(self, site: Site, u: Value, order: int) -> Field:
        return _differenced(site, "u")

    def reference(self, run: Run, site: Site, u: np.ndarray, order: int) -> np.ndarray:
        field = site.result
        total = sum(
            weight
            * (neighbours.reference_neighbour(field, u, axis, side * distance) - u)
            / neighbours.reference_spacing(run, field, u, axis) ** 2
            for distance, weight in enumerate(_WEIGHTS[order], start=1)
            for axis in range(field.rank)
            for side in (-1, 1)
        )
        return np.asarray(total)

    def expand(self, builder: Builder, site: Site, u: Node, order: int) -> Node:
        return _sum(self._along(builder, site.result, u, order, axes) for axes in _alike_axes(site.result))

    @staticmethod
    def _along(builder: Builder, field: Field, u: Node, order: int, axes: list[int]) -> Node:
        def ring(distance: int) -> Node:
            """The neighbours at one distance, less the centre as many times."""
            pairs = (
                neighbours.neighbour(builder, field, u, axis, -distance)
                + neighbours.neighbour(builder, field, u, axis, distance)
                for axis in axes
            )
            return mul_add(u, -2 * len(axes), _sum(pairs))

        nearest, *further = _WEIGHTS[order]
        total = ring(1) * nearest
        for distance, weight in enumerate(further, start=2):
            total = mul_add(ring(distance), weight, total)
        h = neighbours.spacing(builder, field, axes[0])
        return total * (1 / (h * h)).cast(u.dtype)


def _slope(builder: Builder, field: Field, u: Node, axis: int) -> Node:
    """The first derivative, times twice the spacing."""
    ahead, behind = (neighbours.neighbour(builder, field, u, axis, side) for side in (1, -1))
    return ahead - behind


def _over_twice_the_spacing(builder: Builder, field: Field, axis: int, value: Node) -> Node:
    return value * (0.5 / neighbours.spacing(builder, field, axis)).cast(value.dtype)


def _reference_derivative(run: Run, field: Field, u: np.ndarray, axis: int) -> np.ndarray:
    ahead, behind = (neighbours.reference_neighbour(field, u, axis, side) for side in (1, -1))
    return np.asarray((ahead - behind) / (2 * neighbours.reference_spacing(run, field, u, axis)))


class Gradient(Op):
    """A vector field whose component `k` is `(u[i + 1] - u[i - 1]) / 2h` along axis `k`."""

    name = "gradient"
    qualified_name = "kairo.field.gradient"
    signature = (Operand("u", (Field,), real=True),)
    spread = Spread.NONE

    def infer(self, site: Site, u: Value) -> Field:
        field = _differenced(site, "u")
        return field.of(Element(field.element.dtype, components=field.rank))

    def reference(self, run: Run, site: Site, u: np.ndarray) -> np.ndarray:
        field = site.result
        return np.stack([_reference_derivative(run, field, u, axis) for axis in range(field.rank)], axis=-1)

    def expand(self, builder: Builder, site: Site, u: Node) -> Vector:
        field = site.result
        slopes = (_slope(builder, field, u, axis) for axis in range(field.rank))
        return Vector(
            _over_twice_the_spacing(builder, field, axis, slope) for axis, slope in enumerate(slopes)
        )


class Divergence(Op):
    """The sum of `(v[i + 1] - v[i - 1]) / 2h` for each component along its own axis. So
    `divergence(gradient(u))` is a wider stencil than `laplacian(u)`."""

    name = "divergence"
    qualified_name = "kairo.field.divergence"
    signature = (Operand("v", (Field,)),)
    spread = Spread.NONE

    def infer(self, site: Site, v: Value) -> Field:
        field = _differenced(site, "v")
        if field.element.components != field.rank:
            raise Mismatch(f"divergence needs a component for each axis, not a {field}", argument="v")
        return field.of(Element(field.element.dtype))

    def reference(self, run: Run, site: Site, v: np.ndarray) -> np.ndarray:
        field = site.result
        return np.asarray(sum(_reference_derivative(run, field, v[..., k], k) for k in range(field.rank)))

    def expand(self, builder: Builder, site: Site, v: Vector) -> Node:
        field = site.result
        slopes = {axes[0]: _sum(_slope(builder, field, v[k], k) for k in axes) for axes in _alike_axes(field)}
        return _sum(_over_twice_the_spacing(builder, field, axis, slope) for axis, slope in slopes.items())
