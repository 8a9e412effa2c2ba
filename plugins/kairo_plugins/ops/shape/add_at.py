"""Adding values at places that a tensor gives."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.shape.positions import Indexing
from kairo_tool.api import (
    ARRAYS,
    BOOL,
    I32,
    I64,
    PLACE,
    Attribute,
    Builder,
    Clock,
    Complex,
    Element,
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
    as_varying,
    broadcast,
    by_parts,
    clock_of,
    constant,
    holding,
    select,
    shape_of,
    size,
)


def _indexing(mode: str, line: str | None) -> Indexing:
    return Indexing("add_at", mode, line, 'to leave such places out, give it mode="skip"')


class AddAt(Op):
    """`numpy.add.at` on a copy of `u`. `indices` is an `i32` tensor with a row for each place, and `values` a
    number or one for each row. A place out of range is an error, unless `mode` is "skip". They are taken in
    order, or counted if all are one whole number, so reruns give the same bits."""

    name = "add_at"
    qualified_name = "kairo.add_at"
    signature = (
        Operand("u", ARRAYS),
        Operand("indices", (Tensor,), real=True),
        Operand("values", (Scalar, Tensor)),
        Attribute("mode", str, default="error", choices=("error", "skip")),
        Attribute("line", str, default=PLACE, internal=True),
    )
    spread = Spread.COMPONENTS

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        return self, given | {"line": None} if given.get("mode") == "skip" else given

    def infer(self, site: Site, u: Value, indices: Value, values: Value, *how: Any) -> Type:
        count, *width = shape_of(indices.type)
        fits = len(width) == 1 and (width[0] == u.type.rank or not isinstance(width[0], int))
        if indices.type.element != Element(I32) or not fits:
            message = f"the indices into a {u.type} are a tensor<i32>[K, {u.type.rank}], not a {indices.type}"
            raise Mismatch(message, argument="indices")
        for axis, length in enumerate(shape_of(u.type)):
            if indices.constant is not None and isinstance(length, int):
                _indexing(*how).check(indices.constant[:, axis], length)
        given = shape_of(values.type)
        if len(given) > 1 or (
            given and all(isinstance(n, int) for n in (count, *given)) and given[0] not in (1, count)
        ):
            raise Mismatch(
                f"a {values.type} has not one value for each row of a {indices.type}", argument="values"
            )
        result = as_varying(holding(u.type, [values.type]))
        if isinstance(result, Stream):
            return replace(result, endless=False)
        return replace(result, frame_rate=None) if isinstance(result, Tensor) else result

    def reference(
        self, run: Run, site: Site, u: np.ndarray, indices: np.ndarray, values: np.ndarray, *how: Any
    ) -> np.ndarray:
        result, components = site.result, tuple(filter(None, [site.result.element.components]))
        u = aligned(run.ended(u, site.types["u"]), site.types["u"], result)
        values = aligned(values, site.types["values"], Tensor(result.element, (None,)))
        count, shape = max(len(u), len(indices), len(values)), u.shape[1 : 1 + result.rank]
        exact = np.result_type(u, values)
        # Each addition rounds, which adds up where many fall on one place.
        rounds = run.rounded and result.working_dtype is result.element.dtype
        dtype = result.element.numpy if rounds else exact
        total = np.broadcast_to(u, (count, *shape, *components)).astype(dtype)
        for k, own in enumerate(total):
            rows, addends = indices[k % len(indices)], values[k % len(values)]
            rows = np.stack(
                [_indexing(*how).reference(rows[:, axis], n) for axis, n in enumerate(shape)], axis=1
            )
            inside = (rows < shape).all(axis=1)
            np.add.at(own, tuple(rows[inside].T), np.broadcast_to(addends, (len(rows), *components))[inside])
        return total.astype(exact)

    def expand(
        self, builder: Builder, site: Site, u: Any, indices: Node, values: Any, *how: Any
    ) -> Node | Complex:
        return by_parts(
            site.result, functools.partial(self._added, builder, indices, _indexing(*how)), u, values
        )

    def _added(self, builder: Builder, indices: Node, indexing: Indexing, u: Node, values: Node) -> Node:
        count, width, rank = builder.length(indices, 0), builder.length(indices, 1), len(u.space)
        builder.require(size.equal(width, rank), f"each row of add_at's indices needs {rank}, not %ld", width)
        if values.space not in ((), (1,)):
            given = builder.length(values, 0)
            builder.require(size.equal(given, count), "add_at has %ld values for %ld places", given, count)
        row, place, inside = builder.index((count,), 0), constant(0, I64), constant(True, BOOL)
        for axis in range(rank):
            index = builder.take(indices, [row, constant(axis, I64)], "inside").cast(I64)
            at, length = indexing.position(builder, u, axis, index), builder.extent(u, axis)
            place, inside = place * length + at, inside & (at >= 0) & (at < length)
        total = builder.scatter_add(u, select(inside, place, -1), values)
        if (clock := clock_of(u.space)) and len(u.space) == 1:
            return broadcast(total, (Clock(clock.rate, builder.length(u, 0), max(clock.pace, Pace.WHOLE)),))
        return total
