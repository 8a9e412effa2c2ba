"""What a value's type and shape say: sizes, rates and positions."""

from dataclasses import replace
from typing import Any

import numpy as np

from kairo_tool.api import (
    ARRAYS,
    F16,
    F32,
    I32,
    Attribute,
    Builder,
    Element,
    Field,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Sparsity,
    Spread,
    Stream,
    Strength,
    Type,
    Value,
    check_axis,
    is_timed,
    masks,
    scenes,
    shape_of,
)


def first_part(x: Any) -> Node:
    part: Node = x if isinstance(x, Node) else x[0]
    return part


class _OfAnAxis(Op):
    signature = (Operand("x", ARRAYS, precise=True), Attribute("axis", int, default=0))
    spread = Spread.NONE
    takes_frames = True

    def unit(self, units: Any) -> None:
        return None

    def liveness(self, site: Site, x: Sparsity, axis: int) -> tuple[Sparsity]:
        return (Sparsity(x.shape, masks.NONE, masks.NONE),)


class SizeOf(_OfAnAxis):
    """The length of an axis, as an `i32`; a constant if the type states it. That of a stream needs the whole
    signal."""

    name = "size"
    qualified_name = scenes.SIZE

    def infer(self, site: Site, x: Value, axis: int) -> Type:
        check_axis(x.type, axis)
        return Scalar(Element(I32), strength=Strength.PARAM)

    def from_types(self, site: Site, x: Value, axis: int) -> int | None:
        length = shape_of(x.type)[axis]
        return length if isinstance(length, int) else None

    def reference(self, run: Run, site: Site, x: np.ndarray, axis: int) -> np.ndarray:
        type_ = site.types["x"]
        return np.array([run.ended(x, type_).shape[1 + axis % type_.rank]])

    def expand(self, builder: Builder, site: Site, x: Any, axis: int) -> Node:
        return builder.extent(first_part(x), axis)


class Index(_OfAnAxis):
    """`numpy.indices(shape)[axis]`: each value's position along an axis, with the kind and the precision of
    `x`. What is computed from it, constants and params alone is kept in f64 until it meets an array."""

    name = "index"
    qualified_name = "kairo.index"
    foldable = True

    def infer(self, site: Site, x: Value, axis: int) -> Type:
        check_axis(x.type, axis)
        dtype = x.type.element.dtype
        result = x.type.of(Element(F32 if dtype is F16 else dtype))
        is_narrow = dtype in (F16, F32) and x.type.strength >= Strength.LOADED
        return replace(result, strength=Strength.INDEX) if is_narrow else result

    def reference(self, run: Run | None, site: Site, x: np.ndarray, axis: int) -> np.ndarray:
        start = (
            run.window.start
            if run and run.window and is_timed(site.result) and not axis % site.result.rank
            else 0
        )
        positions = start + np.indices(x.shape[1 : 1 + site.result.rank])[axis][None]
        return np.asarray(positions, float if site.result.element.dtype.is_float else np.int64)

    def expand(self, builder: Builder, site: Site, x: Any, axis: int) -> Node:
        space = first_part(x).space
        position = builder.index(space, axis)
        # Vectors of 64-bit integers convert slowly, and only a stream can be that long.
        is_short = isinstance(site.result, Field) or isinstance(space[axis], int)
        return (position.cast(I32) if is_short else position).cast(site.result.working_dtype)


class Rank(Op):
    """The number of axes, as a constant: 0 for a scalar. The batch and a vector's components do not count."""

    name = "rank"
    qualified_name = "kairo.rank"
    signature = (Operand("x"),)

    def infer(self, site: Site, x: Value) -> Type:
        return Scalar(Element(I32), strength=Strength.LITERAL)

    def from_types(self, site: Site, x: Value) -> int:
        return x.type.rank

    def unit(self, units: Any) -> None:
        return None


class SampleRate(Op):
    """A stream's samples a second, as a constant with no unit. That of frames may be a fraction."""

    name = "sample_rate"
    qualified_name = "kairo.sample_rate"
    signature = (Operand("x", (Stream,)),)

    def infer(self, site: Site, x: Value) -> Type:
        return Scalar(Element(I32), strength=Strength.LITERAL)

    def from_types(self, site: Site, x: Value) -> float:
        rate = site.types["x"].sample_rate
        return rate if isinstance(rate, int) else float(rate)

    def unit(self, units: Any) -> None:
        return None
