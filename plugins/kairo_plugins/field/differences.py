"""Derivatives by central differences."""

import functools
import operator

import numpy as np

from kairo_plugins.field import neighbours
from kairo_tool.api import Attribute, Builder, Field, Node, Op, Operand, Run, Site, Value, mul_add

# The second derivative's weights at the distances 1, 2, ...; the centre's makes them sum to 0.
_WEIGHTS = {
    2: (1,),
    4: (4 / 3, -1 / 12),
    6: (3 / 2, -3 / 20, 1 / 90),
    8: (8 / 5, -1 / 5, 8 / 315, -1 / 560),
}


class Laplacian(Op):
    """The sum of the second derivatives, by central differences of order 2, 4, 6 or 8."""

    name = "laplacian"
    qualified_name = "kairo.field.laplacian"
    signature = (Operand("u", (Field,)), Attribute("order", int, default=2, choices=tuple(_WEIGHTS)))

    def infer(self, site: Site, u: Value, order: int) -> Field:
        return neighbours.read_neighbours(site, site.types["u"])

    def reference(self, run: Run, site: Site, u: np.ndarray, order: int) -> np.ndarray:
        field = site.result
        total = sum(
            weight * (neighbours.reference_neighbour(field, u, axis, side * distance) - u)
            for distance, weight in enumerate(_WEIGHTS[order], start=1)
            for axis in range(field.rank)
            for side in (-1, 1)
        )
        return np.asarray(total / neighbours.reference_spacing(run, field, u) ** 2)

    def expand(self, builder: Builder, site: Site, u: Node, order: int) -> Node:
        field = site.result

        def ring(distance: int) -> Node:
            """The neighbours at one distance, less the centre as many times."""
            pairs = (
                neighbours.neighbour(builder, field, u, axis, -distance)
                + neighbours.neighbour(builder, field, u, axis, distance)
                for axis in range(field.rank)
            )
            return mul_add(u, -2 * field.rank, functools.reduce(operator.add, pairs))

        nearest, *further = _WEIGHTS[order]
        total = ring(1) * nearest
        for distance, weight in enumerate(further, start=2):
            total = mul_add(ring(distance), weight, total)
        h = neighbours.spacing(builder, field)
        return total * (1 / (h * h)).cast(u.dtype)
