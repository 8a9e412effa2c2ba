"""What a value's type and shape say: sizes, rates and positions."""

from dataclasses import replace
from typing import Any

import numpy as np

from kairo_tool.api import (
    F16,
    F32,
    F64,
    I32,
    Attribute,
    Builder,
    Element,
    Field,
    Mismatch,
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
    Tensor,
    Type,
    Value,
    constant,
    construct,
    masks,
    node,
    primitives,
    shape_of,
    size,
)

ARRAYS = (Stream, Field, Tensor)


def first_part(x: Any) -> Node:
    part: Node = x if isinstance(x, Node) else x[0]
    return part


def check_axis(type_: Type, axis: int) -> None:
    if not -type_.rank <= axis < type_.rank:
        hint = "the batch and a vector's components do not count"
        raise Mismatch(f"a {type_} has no axis {axis}", hint, "axis")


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
    qualified_name = "kairo.size"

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
        start = run.window.start if run and run.window and isinstance(site.result, Stream) else 0
        positions = start + np.indices(x.shape[1 : 1 + site.result.rank])[axis][None]
        return np.asarray(positions, float if site.result.element.dtype.is_float else np.int64)

    def expand(self, builder: Builder, site: Site, x: Any, axis: int) -> Node:
        space = first_part(x).space
        position = builder.index(space, axis)
        # Vectors of 64-bit integers convert slowly, and only a stream can be that long.
        is_short = isinstance(site.result, Field) or isinstance(space[axis], int)
        return (position.cast(I32) if is_short else position).cast(site.result.working_dtype)


class SampleRate(Op):
    """A stream's samples a second, as a constant with no unit."""

    name = "sample_rate"
    qualified_name = "kairo.sample_rate"
    signature = (Operand("x", (Stream,)),)

    def infer(self, site: Site, x: Value) -> Type:
        return Scalar(Element(I32), strength=Strength.LITERAL)

    def from_types(self, site: Site, x: Value) -> int:
        return int(site.types["x"].sample_rate)

    def unit(self, units: Any) -> None:
        return None


class Zeros(Op):
    """A tensor of zeros, whose `shape` is a list of constants, sizes or `i32` params. With `index`, it makes
    tables."""

    name = "zeros"
    qualified_name = "kairo.zeros"
    signature = (Operand("shape", (Tensor,), real=True),)
    foldable = True

    def infer(self, site: Site, shape: Value) -> Type:
        (rank, *more), lengths = shape_of(shape.type), shape.constant
        is_whole = (
            shape.type.element.dtype is I32
            if lengths is None
            else ((lengths % 1 == 0) & (lengths >= 0)).all()
        )
        if more or not isinstance(rank, int) or not 1 <= rank <= 8 or not is_whole:
            raise Mismatch(
                "a shape is a list of 1 to 8 whole numbers",
                "such as [n, 128]",
                "shape",
                mlir_hint="such as {shape = [64, 128]}",
            )
        if lengths is None:
            return Tensor(Element(F32), (None,) * rank, strength=Strength.PARAM)
        construct.check_constant_size([max(int(length), 1) for length in lengths])
        return Tensor(Element(F64), tuple(map(int, lengths)), strength=Strength.LITERAL)

    def reference(self, run: Run | None, site: Site, shape: np.ndarray) -> np.ndarray:
        return np.zeros((1, *map(int, shape[0])))

    def expand(self, builder: Builder, site: Site, shape: Node) -> Node:
        space = tuple(builder.size_of(builder.entry(shape, k), "a shape") for k in range(site.result.rank))
        for length in space:
            builder.require(size.less(-1, length), "a tensor's size cannot be %ld", length)
        return node(primitives.Broadcast(), F64, space, constant(0, F64))
