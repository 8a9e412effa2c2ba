"""Weighted sums of neighbours."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kairo_plugins.ops.field import neighbours
from kairo_plugins.ops.field.differences import Gradient, Laplacian
from kairo_tool.api import (
    F64,
    Attribute,
    Builder,
    DType,
    Field,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Site,
    Size,
    Strength,
    Tensor,
    Type,
    Value,
    apply,
    common_type,
    mul_add,
    primitives,
    select,
    size,
    zero_like,
)

MOST_UNROLLED_WEIGHTS = 128
_FEWEST_FACTORED_WEIGHTS = 15


class Stencil(Op):
    """`scipy.ndimage.correlate(u, weights)`. The weights have the field's rank, and an odd length on each
    axis. They may be a constant, a list with params in it, or a tensor input."""

    name = "stencil"
    qualified_name = "kairo.field.stencil"
    signature = (
        Operand("u", (Field,)),
        Operand("weights", (Tensor,), real=True),
        # Dialect IR may give the weights of a square or a cube as one flat list.
        Attribute("radius", int, default=0, internal=True),
        Attribute(
            "stencil_type", str, default=None, choices=("laplacian", "gradient", "custom"), internal=True
        ),
    )
    custom_form = ("u", "radius", "weights")

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        """Without weights, `stencil_type` says what they are."""
        kind, radius = given.get("stencil_type"), given.get("radius", 1)
        if kind == "gradient" and ("weights" not in given or (written and written.element.components)):
            return Gradient(), given
        if kind == "laplacian" and "weights" not in given:
            radius = radius.constant if isinstance(radius, Value) else radius
            return Laplacian(), given | {"order": 0 if radius is None else 2 * np.asarray(radius).item()}
        return self, given

    def infer(self, site: Site, u: Value, weights: Value, radius: int, kind: str | None) -> Type:
        field, shape = neighbours.read_neighbours(site, site.types["u"]), site.types["weights"].shape
        if not 0 <= radius <= 1000:
            raise Mismatch(f"the radius of a stencil cannot be {radius}", argument="radius")
        if len(shape) != field.rank and not (len(shape) == 1 and radius):
            message = f"the weights of a stencil on a {field} need {field.rank} axes, not {len(shape)}"
            raise Mismatch(message, argument="weights")
        if len(shape) == field.rank and any(isinstance(n, int) and n % 2 == 0 for n in shape):
            message = f"the weights of a stencil need an odd length on each axis, not the shape {shape}"
            raise Mismatch(message, argument="weights")
        return common_type([field, weights.type])

    def reference(
        self, run: Run, site: Site, u: np.ndarray, weights: np.ndarray, radius: int, _: Any
    ) -> np.ndarray:
        field = site.result
        if weights.ndim <= field.rank:
            weights = weights.reshape(-1, *[2 * radius + 1] * field.rank)
        padded = neighbours.reference_padded(field, u, [n // 2 for n in weights.shape[1:]])
        total = np.zeros_like(u)
        for position in np.ndindex(weights.shape[1:]):
            window = tuple(slice(k, k + n) for k, n in zip(position, u.shape[1:], strict=False))
            weight = weights[:, *position].reshape(-1, *[1] * (u.ndim - 1))
            total = total + np.where(weight != 0, weight * padded[:, *window], 0)
        return total

    def expand(self, builder: Builder, site: Site, u: Node, weights: Node, radius: int, _: Any) -> Node:
        field, dtype = site.result, site.result.working_dtype
        shape: Sequence[Size] = [builder.length(weights, axis) for axis in range(len(weights.space))]
        if len(shape) < field.rank:
            message = f"a stencil of radius {radius} needs %ld weights, not %ld"
            count = (2 * radius + 1) ** field.rank
            builder.require(size.equal(shape[0], count), message, count, shape[0])
            shape = [2 * radius + 1] * field.rank
        for axis, length in enumerate(shape):
            message = f"the weights of a stencil need an odd length, but axis {axis} has %ld"
            builder.require(size.remainder(length, 2), message, length)

        fixed = [n for n in shape if isinstance(n, int)]
        values = builder.table_values(weights.operands[0] if weights.is_a(primitives.Cast) else weights)
        constant = site.types["weights"].strength < Strength.INDEX or values is not None
        if len(fixed) == field.rank and (constant or math.prod(fixed) <= MOST_UNROLLED_WEIGHTS):
            if values is not None and (factors := _factors(values.reshape(fixed), dtype)):
                return functools.reduce(
                    functools.partial(_along_axis, builder, field), factors, u.cast(dtype)
                )
            terms = _terms(builder, weights, fixed)
            if len(terms) <= MOST_UNROLLED_WEIGHTS:
                return _unrolled(builder, field, u.cast(dtype), terms)
        return _looped(builder, field, u.cast(dtype), weights, shape)


def _factors(weights: np.ndarray, dtype: DType) -> list[np.ndarray] | None:
    """For weights that are an outer product within two roundings of each: one factor for each axis, with the
    last axis first. They must save work."""
    weights, largest = weights.astype(float), np.unravel_index(np.argmax(abs(weights)), weights.shape)
    axes = [axis for axis, n in enumerate(weights.shape) if n > 1][::-1]
    if len(axes) < 2 or weights.size < _FEWEST_FACTORED_WEIGHTS or not 0 < abs(weights[largest]) < np.inf:
        return None
    cuts = (
        [slice(None) if k == axis else slice(at, at + 1) for k, at in enumerate(largest)] for axis in axes
    )
    first, *others = (weights[*cut] for cut in cuts)
    factors = [first, *(line / weights[largest] for line in others)]
    is_product = np.allclose(math.prod(factors), weights, rtol=2 * np.finfo(dtype.numpy).eps, atol=0)
    return factors if is_product else None


def _along_axis(builder: Builder, field: Field, u: Node, factor: np.ndarray) -> Node:
    weights = builder.table(factor, F64)
    if factor.size > MOST_UNROLLED_WEIGHTS:
        return _looped(builder, field, u, weights, factor.shape)
    return _unrolled(builder, field, u, _terms(builder, weights, factor.shape))


def _terms(builder: Builder, weights: Node, shape: Sequence[int]) -> dict[tuple[int, ...], Node]:
    """Each weight that may not be 0, by its offsets."""
    terms = {}
    for number, position in enumerate(itertools.product(*map(range, shape))):
        weight = builder.entry(weights, *(position if len(weights.space) > 1 else [number]))
        if weight.value != 0:
            terms[tuple(k - n // 2 for k, n in zip(position, shape, strict=True))] = weight
    return terms


def _unrolled(builder: Builder, field: Field, u: Node, terms: dict[tuple[int, ...], Node]) -> Node:
    """Neighbours of equal weight are added first, which saves a symmetric stencil most of its products."""
    sums: dict[Node, Node] = {}
    for offsets, weight in terms.items():
        neighbour = builder.shift_on_grid(u, offsets, neighbours.sides_of(field))
        sums[weight] = sums[weight] + neighbour if weight in sums else neighbour
    total: Node | None = None
    for weight, value in sums.items():
        factor = weight.cast(u.dtype)
        total = value * factor if total is None else mul_add(value, factor, total)
    return zero_like(u) if total is None else total


def _looped(builder: Builder, field: Field, u: Node, weights: Node, shape: Sequence[Size]) -> Node:
    """A sum over one more axis, which goes through the weights."""
    space = (size.multiply(*shape), *u.space)
    number = rest = builder.index(space, 0)
    places: list[Node] = []
    neighbour: list[Node] = []
    for axis in reversed(range(field.rank)):
        length = builder.extent(weights, axis) if len(weights.space) > 1 else shape[axis]
        assert isinstance(length, Node | int)
        place, rest = apply("remainder", rest, length), apply("quotient", rest, length)
        places.insert(0, place)
        neighbour.insert(0, builder.index(space, 1 + axis) + (place - (length >> 1)))
    weight = builder.take(weights, places if len(weights.space) > 1 else [number], "inside").cast(u.dtype)
    value = builder.take_from_grid(u, neighbour, neighbours.sides_of(field))
    return builder.reduce(select(weight.differs(0), weight * value, 0), "sum", axis=0)
