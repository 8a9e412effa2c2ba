"""Adding values at places that a tensor gives."""

from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.shape.measures import ARRAYS
from kairo_tool.api import (
    BOOL,
    I32,
    I64,
    Builder,
    Clock,
    Complex,
    Element,
    Firmness,
    Mismatch,
    Node,
    Op,
    Operand,
    Pace,
    Run,
    Scalar,
    Site,
    Spread,
    Stream,
    Tensor,
    Type,
    Value,
    aligned,
    broadcast,
    clock_of,
    common_type,
    constant,
    select,
    shape_of,
    size,
    zero_like,
)


class AddAt(Op):
    """`numpy.add.at` on a copy of `u`. `indices` is an `i32` tensor with a row for each place, and `values` a
    number or one for each row. Places out of range are skipped. They are taken in order, so reruns give the
    same bits."""

    name = "add_at"
    qualified_name = "kairo.add_at"
    signature = (
        Operand("u", ARRAYS),
        Operand("indices", (Tensor,), real=True),
        Operand("values", (Scalar, Tensor)),
    )
    spread = Spread.COMPONENTS

    def infer(self, site: Site, u: Value, indices: Value, values: Value) -> Type:
        count, *width = shape_of(indices.type)
        fits = len(width) == 1 and (width[0] == u.type.rank or not isinstance(width[0], int))
        if indices.type.element != Element(I32) or not fits:
            message = f"the indices into a {u.type} are a tensor<i32>[K, {u.type.rank}], not a {indices.type}"
            raise Mismatch(message, argument="indices")
        given = shape_of(values.type)
        if len(given) > 1 or (
            given and all(isinstance(n, int) for n in (count, *given)) and given[0] not in (1, count)
        ):
            raise Mismatch(
                f"a {values.type} has not one value for each row of a {indices.type}", argument="values"
            )
        result = common_type([u.type, Scalar(values.type.element, firmness=values.type.firmness)])
        if result.firmness is Firmness.LITERAL:
            result = common_type([result, Scalar(Element(I32), firmness=Firmness.PARAM)])
        if isinstance(result, Stream):
            return replace(result, endless=False)
        return replace(result, frame_rate=None) if isinstance(result, Tensor) else result

    def reference(
        self, run: Run, site: Site, u: np.ndarray, indices: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        result, components = site.result, tuple(filter(None, [site.result.element.components]))
        u = aligned(run.ended(u, site.types["u"]), site.types["u"], result)
        values = aligned(values, site.types["values"], Tensor(result.element, (None,)))
        count, shape = max(len(u), len(indices), len(values)), u.shape[1 : 1 + result.rank]
        total = np.broadcast_to(u, (count, *shape, *components)).astype(np.result_type(u, values))
        for k, own in enumerate(total):
            rows, addends = indices[k % len(indices)], values[k % len(values)]
            inside = ((rows >= np.negative(shape)) & (rows < shape)).all(axis=1)
            np.add.at(own, tuple(rows[inside].T), np.broadcast_to(addends, (len(rows), *components))[inside])
        return total

    def expand(self, builder: Builder, site: Site, u: Any, indices: Node, values: Any) -> Node | Complex:
        if site.result.element.complex:
            sides = (x if isinstance(x, Complex) else (x, zero_like(x)) for x in (u, values))
            return Complex(*(self._added(builder, site, a, indices, b) for a, b in zip(*sides, strict=True)))
        return self._added(builder, site, u, indices, values)

    def _added(self, builder: Builder, site: Site, u: Node, indices: Node, values: Node) -> Node:
        count, width, rank = builder.length(indices, 0), builder.length(indices, 1), len(u.space)
        builder.require(size.equal(width, rank), f"each row of add_at's indices needs {rank}, not %ld", width)
        if values.space not in ((), (1,)):
            given = builder.length(values, 0)
            builder.require(size.equal(given, count), "add_at has %ld values for %ld places", given, count)
        row, place, inside = builder.index((count,), 0), constant(0, I64), constant(True, BOOL)
        for axis in range(rank):
            at, length = (
                builder.take(indices, [row, constant(axis, I64)], "inside").cast(I64),
                builder.extent(u, axis),
            )
            at = select(at < 0, at + length, at)
            place, inside = place * length + at, inside & (at >= 0) & (at < length)
        dtype = site.result.working_dtype
        total = builder.scatter_add(u.cast(dtype), select(inside, place, -1), values.cast(dtype))
        if clock := clock_of(u.space):
            return broadcast(total, (Clock(clock.rate, builder.length(u, 0), max(clock.pace, Pace.WHOLE)),))
        return total
