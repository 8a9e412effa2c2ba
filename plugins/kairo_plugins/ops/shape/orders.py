"""Ops that go through an axis in order: running sums, sorting, and the places of extremes."""

from dataclasses import replace
from typing import Any

import numpy as np

from kairo_tool.api import (
    ARRAYS,
    F16,
    F32,
    F64,
    I32,
    I64,
    Attribute,
    Builder,
    Element,
    Mismatch,
    Movement,
    Moving,
    Node,
    Op,
    Operand,
    Run,
    Site,
    Sparsity,
    Strength,
    Type,
    Value,
    along,
    check_axis,
    clock_of,
    is_timed,
    reshaped,
    resized,
    select,
    shape_of,
    size,
    sort_key,
)

_OVERFLOW = "the sum %ld of cumsum does not fit an i32; convert the values to f64 first"


class _AlongAnAxis(Moving):
    """A line of zeros along the axis stays one."""

    def movement(self, site: Site, axis: int) -> Movement:
        return along(site.types["x"], site.result, {axis % site.result.rank: None})


class Cumsum(_AlongAnAxis):
    """`numpy.cumsum` along one axis, with sums in 64 bits. Over a stream's time it runs in blocks. An `i32`
    sum that does not fit is an error."""

    name = "cumsum"
    qualified_name = "kairo.cumsum"
    signature = (Operand("x", ARRAYS), Attribute("axis", int, default=0))

    def infer(self, site: Site, x: Value, axis: int) -> Type:
        check_axis(x.type, axis)
        return replace(x.type, spectrum=None)

    def liveness(self, site: Site, x: Sparsity, *arguments: Any) -> list[Sparsity]:
        is_checked = not site.result.element.dtype.is_float
        return [Sparsity(x.shape)] if is_checked else super().liveness(site, x, *arguments)

    def reference(self, run: Run | None, site: Site, x: np.ndarray, axis: int) -> np.ndarray:
        sums = x.cumsum(1 + axis % site.result.rank)
        if run and is_timed(site.result) and not axis % site.result.rank and sums.size:
            sums = sums + run.recall(site, 0)
            run.remember(site, sums[:, -1:])
        if run and sums.dtype.kind == "i" and (wrapped := sums[sums != sums.astype(np.int32)]).size:
            raise Mismatch(_OVERFLOW % wrapped[0])
        return np.asarray(sums)

    def expand(self, builder: Builder, site: Site, x: Node, axis: int) -> Node:
        wide = x.cast(F64 if x.dtype.is_float else I64)
        if clock_of(x.space) and not axis % len(x.space):
            (earlier,) = builder.states(1, wide.dtype, x.space)
            builder.update(earlier, sums := earlier + wide)
        else:
            sums = builder.cumulative(x if x.dtype in (F32, F64) else wide, axis)
        if not x.dtype.is_float:
            builder.refuse(sums.differs(sums.cast(I32).cast(I64)), _OVERFLOW, sums)
        return sums.cast(x.dtype)


_SORTING = (Operand("x", ARRAYS, real=True), Attribute("axis", int, default=-1))


def _as_positions(type_: Type) -> Type:
    is_constant = type_.strength in (Strength.LITERAL, Strength.LOADED)
    return replace(type_, element=Element(I32), strength=Strength.LITERAL if is_constant else Strength.ARRAY)


def _lines(run: Run | None, site: Site, x: np.ndarray, axis: int) -> tuple[np.ndarray, int]:
    axis %= site.types["x"].rank
    return run.ended(x, site.types["x"]) if run and not axis else x, 1 + axis


class Sort(_AlongAnAxis):
    """`numpy.sort` along one axis, with NaN last."""

    name = "sort"
    qualified_name = "kairo.sort"
    signature = _SORTING

    def infer(self, site: Site, x: Value, axis: int) -> Type:
        check_axis(x.type, axis)
        return resized(x.type, shape_of(x.type), [axis % x.type.rank])

    def reference(self, run: Run | None, site: Site, x: np.ndarray, axis: int) -> np.ndarray:
        return np.sort(*_lines(run, site, x, axis), kind="stable")

    def expand(self, builder: Builder, site: Site, x: Node, axis: int) -> Node:
        return builder.along_last(x, axis, builder.sort)


class Argsort(Op):
    """`numpy.argsort` along one axis, as `i32`. It is stable, and puts NaN last."""

    name = "argsort"
    qualified_name = "kairo.argsort"
    signature = _SORTING
    takes_frames = foldable = True

    def unit(self, units: Any) -> None:
        return None

    def infer(self, site: Site, x: Value, axis: int) -> Type:
        check_axis(x.type, axis)
        return _as_positions(resized(x.type, shape_of(x.type), [axis % x.type.rank]))

    def reference(self, run: Run | None, site: Site, x: np.ndarray, axis: int) -> np.ndarray:
        return np.argsort(*_lines(run, site, x, axis), kind="stable")

    def expand(self, builder: Builder, site: Site, x: Node, axis: int) -> Node:
        return builder.along_last(x, axis, builder.argsort).cast(site.result.working_dtype)


class Extreme(Op):
    signature = _SORTING
    takes_frames = foldable = True
    name: str

    def __init__(self, name: str) -> None:
        self.name, self.qualified_name = name, f"kairo.{name}"

    @property
    def summary(self) -> str:
        return (
            f"`numpy.{self.name}` along one axis, as `i32`: the first such place, or that of the first NaN."
        )

    def unit(self, units: Any) -> None:
        return None

    def infer(self, site: Site, x: Value, axis: int) -> Type:
        check_axis(x.type, axis)
        shape = list(shape_of(x.type))
        if shape.pop(axis) == 0:
            raise Mismatch(f"an empty array has no {self.name}", argument="x")
        return _as_positions(reshaped(x.type, shape, keeps_time=axis % x.type.rank > 0))

    def reference(self, run: Run | None, site: Site, x: np.ndarray, axis: int) -> np.ndarray:
        x, axis = _lines(run, site, x, axis)
        if not x.shape[axis]:
            raise Mismatch(f"an empty array has no {self.name}")
        return np.asarray(getattr(np, self.name)(x, axis))

    def expand(self, builder: Builder, site: Site, x: Node, axis: int) -> Node:
        axis, x = axis % len(x.space), x if axis % len(x.space) else builder.untimed(x)
        builder.require(size.less(0, builder.length(x, axis)), f"{self.name} needs at least one value")
        position = builder.index(x.space, axis)
        key = sort_key(x if self.name == "argmax" else -x if x.dtype.is_float else ~x)
        if key.dtype is I32 and x.primitive.is_map:
            # With the position in its low half, one pass finds both, and computes the values once.
            place = ~builder.reduce((key.cast(I64) << 32) + (0xFFFF_FFFF - position), "max", axis).cast(I32)
        else:
            x = x.cast(F32) if x.dtype is F16 else x
            is_best = x.equal(builder.reduce(x, self.name.removeprefix("arg"), axis, keep=True))
            is_best = is_best | x.differs(x) if x.dtype.is_float else is_best
            place = builder.reduce(select(is_best, position.cast(I32), 2**31 - 1), "min", axis)
        return place.cast(site.result.working_dtype)
