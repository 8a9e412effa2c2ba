"""Tensors that are made of nothing but their sizes, and tables that are read between their entries."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kairo_tool.api import (
    F16,
    F32,
    F64,
    I32,
    Attribute,
    Builder,
    Element,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Strength,
    Tensor,
    Type,
    Unit,
    Value,
    apply,
    broadcast,
    common_type,
    constant,
    construct,
    holding,
    interpolation,
    mul_add,
    reference_within,
    same_unit,
    select,
    size,
    sizes_in,
    stated_sizes,
    whole_size,
)


class Zeros(Op):
    """A tensor of zeros, whose `shape` is a list of constants, sizes or `i32` params. With `index`, it makes
    tables."""

    name = "zeros"
    qualified_name = "kairo.zeros"
    signature = (Operand("shape", (Tensor,), real=True),)
    foldable = True

    def infer(self, site: Site, shape: Value) -> Type:
        sizes = tuple(stated_sizes(shape))
        if shape.constant is None:
            return Tensor(Element(F32), sizes, strength=Strength.PARAM)
        construct.check_constant_size([max(int(length), 1) for length in shape.constant])
        return Tensor(Element(F64), sizes, strength=Strength.LITERAL)

    def reference(self, run: Run | None, site: Site, shape: np.ndarray) -> np.ndarray:
        return np.zeros((1, *map(int, shape[0])))

    def expand(self, builder: Builder, site: Site, shape: Node) -> Node:
        return broadcast(constant(0, F64), tuple(sizes_in(builder, shape, site.result.rank)))


class Arange(Op):
    """The `i32` tensor 0, 1, ..., `n - 1`, for a constant, a size or an `i32` param. It follows `index`'s
    rule."""

    name: str | None = "arange"
    qualified_name = "kairo.arange"
    signature: tuple[Operand, ...] = (Operand("n", (Scalar,), real=True),)
    foldable = True

    def infer(self, site: Site, n: Value) -> Type:
        length = whole_size(n, f"the length of {self.label}", "n")
        return Tensor(
            Element(I32), (max(length, 0) if isinstance(length, int) else length,), strength=Strength.INDEX
        )

    def reference(self, run: Run | None, site: Site, n: np.ndarray) -> np.ndarray:
        return np.arange(int(n.flat[0]))[None]

    def expand(self, builder: Builder, site: Site, n: Node) -> Node:
        return builder.index((size.maximum(builder.size_of(n, f"the length of {self.label}"), 0),), 0)


class Linspace(Op):
    """`numpy.linspace`: `n` evenly spaced values from `lo` to `hi`, ends included. It follows `index`'s
    rule."""

    name = "linspace"
    qualified_name = "kairo.linspace"
    signature = tuple(Operand(name, (Scalar,), real=True, precise=True) for name in ("lo", "hi", "n"))
    foldable = True

    def unit(self, units: Sequence[Unit | None]) -> Unit | None:
        return same_unit(units[:2])

    def infer(self, site: Site, lo: Value, hi: Value, n: Value) -> Type:
        if isinstance(length := whole_size(n, "'n' of linspace", "n"), int) and length < 0:
            raise Mismatch(f"linspace cannot give {length} values", argument="n")
        return common_type([Tensor(Element(I32), (length,), strength=Strength.INDEX), lo.type, hi.type], True)

    def reference(
        self, run: Run | None, site: Site, lo: np.ndarray, hi: np.ndarray, n: np.ndarray
    ) -> np.ndarray:
        return np.asarray(np.linspace(lo, hi, int(n.flat[0]), axis=1))

    def expand(self, builder: Builder, site: Site, lo: Node, hi: Node, n: Node) -> Node:
        length, lo, hi = builder.size_of(n, "'n' of linspace"), lo.cast(F64), hi.cast(F64)
        builder.require(size.less(-1, length), "linspace cannot give %ld values", length)
        position, last = (
            builder.index((length,), 0).cast(I32),
            builder.number(size.maximum(size.add(length, -1), 1)),
        )
        values = position.cast(F64) * ((hi - lo) / last.cast(F64)) + lo
        return select(position.equal(last.cast(I32)), hi, values).cast(site.result.working_dtype)


class Lookup(Op):
    """A tensor of one axis at a real `position`, which is clamped to its ends, or goes round if `wrap`.
    "hold", "linear" and "cubic" are as in `resample`. A position that is NaN, or that wraps and is infinite,
    gives NaN."""

    name = "lookup"
    qualified_name = "kairo.lookup"
    signature = (
        Operand("table", (Tensor,), meets=False),
        Operand("position", real=True, precise=True),
        Attribute("mode", str, default="linear", choices=tuple(interpolation.OFFSETS)),
        Attribute("wrap", bool, default=False),
    )
    foldable = looks_up = True

    def infer(self, site: Site, table: Value, position: Value, mode: str, wrap: bool) -> Type:
        if table.type.rank != 1:
            raise Mismatch(f"the table of lookup has one axis, unlike a {table.type}", argument="table")
        values = Scalar(table.type.element, strength=table.type.strength)
        element = common_type([position.type, values], floating=True).element
        is_own = table.type.strength is Strength.ARRAY and table.type.element.dtype.is_float
        return replace(
            holding(position.type, [values]), element=table.type.element if is_own else element, spectrum=None
        )

    def reference(
        self, run: Run | None, site: Site, table: np.ndarray, position: np.ndarray, mode: str, wrap: bool
    ) -> np.ndarray:
        if not (length := table.shape[1]):
            raise Mismatch(_EMPTY)
        position = position % length if wrap else position.clip(0, length - 1)
        whole, boundary = np.floor(np.nan_to_num(position)), "periodic" if wrap else "clamp"
        instances = np.arange(len(table)).reshape(-1, *[1] * (position.ndim - 1))
        places = (
            reference_within(whole.astype(int) + k, length, (boundary, boundary))[0]
            for k in interpolation.OFFSETS[mode]
        )
        fraction = (position - whole).reshape(position.shape + (1,) * (table.ndim - 2))
        values = interpolation.reference(mode, [table[instances, at] for at in places], fraction)
        return np.where(np.isnan(fraction), np.nan, values)

    def expand(
        self, builder: Builder, site: Site, table: Node, position: Node, mode: str, wrap: bool
    ) -> Node:
        builder.require(size.less(0, builder.length(table, 0)), _EMPTY)
        position = position.cast(F32 if position.dtype in (F16, F32) else F64)
        count, dtype = builder.extent(table, 0).cast(I32), site.result.working_dtype
        length = count.cast(position.dtype)
        position = position if wrap else apply("min", apply("max", position, 0), length - 1)
        whole = apply("floor", position)
        fraction = (position - whole).cast(F32 if dtype is F16 else dtype)
        # The half keeps a whole number of turns from being rounded to just under one.
        whole = mul_add(apply("floor", (whole + 0.5) * (1 / length)), -length, whole) if wrap else whole
        first = apply("min", select((whole > 0) & (whole < length), whole, 0).cast(I32), count - 1)
        places = (_near(first, offset, count, wrap) for offset in interpolation.OFFSETS[mode])
        samples = [builder.take(table.cast(fraction.dtype), [at], "inside") for at in places]
        values = interpolation.interpolated(mode, samples, fraction)
        return select(fraction.equal(fraction), values, math.nan).cast(dtype)


_EMPTY = "lookup cannot read from an empty table"


def _near(index: Node, offset: int, count: Node, wraps: bool) -> Node:
    for _ in range(abs(offset)):
        is_at_end = index.equal(count - 1 if offset > 0 else 0)
        other_end = constant(0, I32) if offset > 0 else count - 1
        index = select(is_at_end, other_end if wraps else index, index + (1 if offset > 0 else -1))
    return index
