"""Reductions over an axis, over all of them, or over the batch."""

import functools
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_tool.api import (
    F16,
    F32,
    F64,
    I32,
    I64,
    Attribute,
    Batch,
    Builder,
    DType,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Site,
    Sparsity,
    Strength,
    Tensor,
    Type,
    Value,
    check_axis,
    folding,
    node,
    primitives,
    reshaped,
    select,
    shape_of,
    size,
    suggest,
)

_WORDS = ("all", "batch")
_OVERFLOW = "the %s %%g of reduce does not fit an i32; convert the values to f64 first"
Axes = int | list[int] | None


class Reduce(Op):
    """`numpy.sum`, `prod`, `max`, `min` or `mean`, by name: over `all` axes, over one or a list of them, or
    over the last axis of the `"batch"`. NaN propagates, and reruns give the same bits. Sums and products are
    taken in f64, but up to eight terms of an `f32` sum may be added to each other first. An `i32` sum
    or product that does not fit is an error."""

    name: str | None = "reduce"
    qualified_name = "kairo.field.reduce"
    signature = (
        Operand("x"),
        Attribute("op", str, choices=("sum", "prod", "max", "min", "mean")),
        Attribute("axis", list, default=None),
        Attribute("keepdims", bool, default=False),
        Attribute("over_batch", bool, default=None, internal=True),
    )
    dialect_names = {"reduction_op": "op"}  # noqa: RUF012
    takes_frames = takes_planes = foldable = True
    most_unrolled = folding.FEW_TERMS

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        axis = given.get("axis")
        if not isinstance(axis, str):
            return self, given
        if axis not in _WORDS:
            raise Mismatch(f"'axis' of reduce cannot be '{axis}'", suggest(axis, _WORDS), "axis")
        return self, given | {"axis": None, "over_batch": axis == "batch" or None}

    def infer(self, site: Site, x: Value, op: str, axis: Axes, keepdims: bool, over_batch: bool) -> Type:
        type_ = x.type
        if type_.element.complex and op in ("max", "min", "prod"):
            raise Mismatch(
                f"reduce takes no {op} of complex values" if op == "prod" else f"complex values have no {op}",
                "use abs, real or imag first",
                "x",
            )
        if op == "mean" and not type_.element.dtype.is_float:
            type_ = type_.of(replace(type_.element, dtype=F32 if type_.strength else F64))
        if over_batch:
            if type_.batch is not Batch.WHOLE:
                raise Mismatch("a value can be reduced over the batch only once (the limit)", argument="axis")
            strength = max(type_.strength, Strength.PARAM)
            return replace(type_, strength=strength, batch=Batch.KEPT if keepdims else Batch.REMOVED)

        gone, sizes = _axes(type_, axis), shape_of(type_)
        if op not in ("sum", "prod") and any(sizes[k] == 0 for k in gone):
            raise Mismatch(f"an empty array has no {op}", argument="x")
        shape = tuple(1 if k in gone else n for k, n in enumerate(sizes) if keepdims or k not in gone)
        result = reshaped(type_, shape, keeps_time=0 not in gone)
        return replace(result, spectrum=type_.spectrum) if keepdims and isinstance(result, Tensor) else result

    def sparsity(self, site: Site, x: Sparsity, op: str, *how: Any) -> Sparsity | None:
        """The product of no values is 1."""
        return None if op == "prod" else x.moved(site.types["x"].rank, _remaining(site, *how), site.result)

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
        axis: Axes,
        keepdims: bool,
        over_batch: bool,
    ) -> np.ndarray:
        function = functools.partial(_checked, op) if run and _may_overflow(site, op) else getattr(np, op)
        if run and over_batch:
            shape = (run.instances // max(run.group, 1), run.group, *x.shape[1:])
            groups = np.broadcast_to(x, (run.instances, *x.shape[1:])).reshape(shape)
            return np.repeat(function(groups, axis=1), run.group, axis=0)
        gone = _axes(site.types["x"], axis)
        if op not in ("sum", "prod") and not all(x.shape[1 + k] for k in gone):
            raise Mismatch(f"an empty array has no {op}")
        return np.asarray(function(x, axis=tuple(1 + k for k in gone), keepdims=keepdims))

    def expand(
        self,
        builder: Builder,
        site: Site,
        x: Node,
        op: str,
        axis: Axes,
        keepdims: bool,
        over_batch: bool,
    ) -> Node:
        dtype, operation = site.result.working_dtype, "sum" if op == "mean" else op
        wide = self.accumulator(site, x, op)
        is_for_a_sum = x.space and (x.dtype, dtype, wide, operation) == (F32, F32, F64, "sum")
        x = node(primitives.Cast(for_a_sum=True), wide, x.space, x) if is_for_a_sum else x.cast(wide)
        if over_batch:
            result, count = builder.reduce_batch(x, operation), builder.group_size()
            result = builder.regroup(result, reduced=False) if keepdims else result
        elif x.space:
            gone = _axes(site.types["x"], axis)
            if op not in ("sum", "prod"):
                values = size.multiply(*(builder.length(x, k) for k in gone))
                builder.require(
                    size.less(0, values), f"{self.label} needs at least one value to take the {op} of"
                )
            result = folding.fold(builder, x, operation, gone, keepdims, self.most_unrolled)
            count = functools.reduce(operator.mul, (builder.extent(x, k) for k in gone))
        else:
            return x.cast(dtype)
        if _may_overflow(site, op):
            is_beyond = (result < -(2**31)) | (result >= 2**31)
            builder.refuse(is_beyond, _OVERFLOW % op, result.cast(F64))
            result = select(is_beyond, 0, result)
        return (result / count.cast(result.dtype) if op == "mean" else result).cast(dtype)

    def accumulator(self, site: Site, x: Node, op: str) -> DType:
        dtype: DType = site.result.working_dtype
        if op in ("max", "min"):
            return F32 if dtype is F16 else dtype
        return I64 if op == "sum" and not dtype.is_float else F64


def _may_overflow(site: Site, op: str) -> bool:
    return op in ("sum", "prod") and site.result.element.dtype is I32


def _checked(op: str, x: np.ndarray, **options: Any) -> np.ndarray:
    exact = np.asarray(getattr(np, op)(x.astype(float), **options))
    if (beyond := exact[(exact < -(2**31)) | (exact >= 2**31)]).size:
        raise Mismatch((_OVERFLOW % op).replace("%g", f"{beyond[0]:.15g}"))
    return np.asarray(getattr(np, op)(x, **options))


def _axes(type_: Type, axis: Axes) -> list[int]:
    stated: list[Any] = (
        list(range(type_.rank)) if axis is None else axis if isinstance(axis, list) else [axis]
    )
    for each in stated:
        if not isinstance(each, int | float) or each % 1:
            raise Mismatch(
                f"'axis' of reduce must be a whole number or a list of them, not {axis}", argument="axis"
            )
        check_axis(type_, int(each))
    axes = sorted(int(each) % type_.rank for each in stated)
    if len(set(axes)) < len(axes) or (type_.rank and not axes):
        raise Mismatch(
            f"'axis' of reduce must name one axis or more, each once, unlike {axis}", argument="axis"
        )
    return axes


def _remaining(site: Site, axis: Axes, keepdims: bool, over_batch: bool) -> list[int | None]:
    """The operand's axis for each of the result's."""
    source = site.types["x"]
    gone = () if over_batch else _axes(source, axis)
    return [None if k in gone else k for k in range(source.rank) if keepdims or k not in gone]
