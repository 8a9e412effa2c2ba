"""Reductions over an axis, over all of them, or over the batch."""

import functools
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.shape.measures import check_axis
from kairo_tool.api import (
    F16,
    F32,
    F64,
    I32,
    I64,
    Attribute,
    Batch,
    Builder,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Sparsity,
    Strength,
    Tensor,
    Type,
    Value,
    shape_of,
    size,
    suggest,
)

_WORDS = ("all", "batch")
_OVERFLOW = "the sum %ld of reduce does not fit an i32; convert the values to f64 first"


class Reduce(Op):
    """`numpy.sum`, `max`, `min` or `mean`, by name: over `all` axes, over one, or over the last axis of
    the `"batch"`. NaN propagates, sums are taken in f64, and reruns give the same bits. An `i32` sum that
    does not fit is an error."""

    name = "reduce"
    qualified_name = "kairo.field.reduce"
    signature = (
        Operand("x"),
        Attribute("op", str, choices=("sum", "max", "min", "mean")),
        Attribute("axis", int, default=None),
        Attribute("keepdims", bool, default=False),
        Attribute("over_batch", bool, default=None, internal=True),
    )
    dialect_names = {"reduction_op": "op"}  # noqa: RUF012
    takes_frames = True
    foldable = True

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        axis = given.get("axis")
        if not isinstance(axis, str):
            return self, given
        if axis not in _WORDS:
            raise Mismatch(f"'axis' of reduce cannot be '{axis}'", suggest(axis, _WORDS), "axis")
        return self, given | {"axis": None, "over_batch": axis == "batch" or None}

    def infer(
        self, site: Site, x: Value, op: str, axis: int | None, keepdims: bool, over_batch: bool
    ) -> Type:
        type_ = x.type
        if type_.element.complex and op in ("max", "min"):
            raise Mismatch(f"complex values have no {op}", "use abs, real or imag first", "x")
        if op == "mean" and not type_.element.dtype.is_float:
            type_ = type_.of(replace(type_.element, dtype=F32 if type_.strength else F64))
        if over_batch:
            if type_.batch is not Batch.WHOLE:
                raise Mismatch("a value can be reduced over the batch only once (the limit)", argument="axis")
            strength = max(type_.strength, Strength.PARAM)
            return replace(type_, strength=strength, batch=Batch.KEPT if keepdims else Batch.REMOVED)
        if axis is not None:
            check_axis(type_, axis)

        gone, sizes = _axes(type_, axis), shape_of(type_)
        if op != "sum" and any(sizes[k] == 0 for k in gone):
            raise Mismatch(f"an empty array has no {op}", argument="x")
        shape = tuple(1 if k in gone else n for k, n in enumerate(sizes) if keepdims or k not in gone)
        if not shape:
            return Scalar(type_.element, strength=type_.strength)
        frame_rate = type_.frame_rate if isinstance(type_, Tensor) and 0 not in gone else None
        return Tensor(
            type_.element,
            shape,
            frame_rate,
            strength=type_.strength,
            spectrum=type_.spectrum if keepdims else None,
        )

    def sparsity(self, site: Site, x: Sparsity, op: str, *how: Any) -> Sparsity:
        return x.moved(site.types["x"].rank, _remaining(site, *how), site.result)

    def liveness(self, site: Site, x: Sparsity, op: str, *how: Any) -> tuple[Sparsity]:
        source, axes = site.types["x"], _remaining(site, *how)
        if _may_overflow(site, op):
            return (Sparsity(x.shape),)
        back = [axes.index(k) if k in axes else None for k in range(source.rank)]
        return (site.known.live.moved(len(axes), back, source),)

    def reference(
        self,
        run: Run | None,
        site: Site,
        x: np.ndarray,
        op: str,
        axis: int | None,
        keepdims: bool,
        over_batch: bool,
    ) -> np.ndarray:
        function = _checked_sum if run and _may_overflow(site, op) else getattr(np, op)
        if run and over_batch:
            shape = (run.instances // max(run.group, 1), run.group, *x.shape[1:])
            groups = np.broadcast_to(x, (run.instances, *x.shape[1:])).reshape(shape)
            return np.repeat(function(groups, axis=1), run.group, axis=0)
        x = run.ended(x, site.types["x"]) if run else x
        return np.asarray(
            function(x, axis=tuple(1 + k for k in _axes(site.types["x"], axis)), keepdims=keepdims)
        )

    def expand(
        self,
        builder: Builder,
        site: Site,
        x: Node,
        op: str,
        axis: int | None,
        keepdims: bool,
        over_batch: bool,
    ) -> Node:
        dtype, operation = site.result.working_dtype, "sum" if op == "mean" else op
        summed = F64 if dtype.is_float else I64
        x = x.cast(summed if operation == "sum" else F32 if dtype is F16 else dtype)
        if over_batch:
            result, count = builder.reduce_batch(x, operation), builder.group_size()
            result = builder.regroup(result, reduced=False) if keepdims else result
        elif x.space:
            gone = _axes(site.types["x"], axis)
            if operation != "sum":
                values = size.multiply(*(builder.length(x, k) for k in gone))
                builder.require(size.less(0, values), f"reduce needs at least one value to take the {op} of")
            result = builder.reduce(x, operation, axis, keepdims)
            count = functools.reduce(operator.mul, (builder.extent(x, k) for k in gone))
        else:
            return x.cast(dtype)
        if _may_overflow(site, op):
            builder.refuse(result.differs(result.cast(I32).cast(I64)), _OVERFLOW, result)
        return (result / count.cast(F64) if op == "mean" else result).cast(dtype)


def _may_overflow(site: Site, op: str) -> bool:
    return op == "sum" and site.result.element.dtype is I32


def _checked_sum(x: np.ndarray, **options: Any) -> np.ndarray:
    total = np.asarray(np.sum(x, **options))
    if (wrapped := total[total != total.astype(np.int32)]).size:
        raise Mismatch(_OVERFLOW % wrapped[0])
    return total


def _axes(type_: Type, axis: int | None) -> range:
    return range(type_.rank) if axis is None else range(axis % type_.rank, axis % type_.rank + 1)


def _remaining(site: Site, axis: int | None, keepdims: bool, over_batch: bool) -> list[int | None]:
    """The operand's axis for each of the result's."""
    source = site.types["x"]
    gone = () if over_batch else _axes(source, axis)
    return [None if k in gone else k for k in range(source.rank) if keepdims or k not in gone]
