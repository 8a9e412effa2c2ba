"""The matrix product."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kairo_plugins.ops.tensor import strategy
from kairo_plugins.ops.tensor.strategy import Product, Strategy, as_matrix
from kairo_tool.api import (
    F16,
    F32,
    I64,
    Builder,
    Complex,
    Cost,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Size,
    Sparsity,
    Spread,
    Tensor,
    Type,
    Value,
    broadcast,
    common_space,
    common_type,
    constant,
    construct,
    flagged,
    folding,
    masks,
    scenes,
    size,
)

_LONGEST_TINY_SIDE = 8
"""A right factor with no more rows and columns is not worth packing."""


class MatMul(Op):
    """`a @ b`, as in NumPy. `f16` factors give `f32`, and a constant takes the other factor's precision.
    Rows, columns and tiles that are proven zero, or that no output needs, are left out."""

    name = None
    qualified_name = "kairo.tensor.matmul"
    signature = (Operand("a", (Tensor,)), Operand("b", (Tensor,)))
    spread = Spread.NONE
    takes_frames = takes_planes = foldable = True

    @property
    def label(self) -> str:
        return "'@'"

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        """Weights times a vector become the vector times their transpose, so that a batch is one product."""
        a, b = given.get("a"), given.get("b")
        if isinstance(a, scenes.Constant) and isinstance(b, Value) and isinstance(b.type, Tensor):
            values = np.asarray(a.constant)
            if a.type.rank == values.ndim == 2 and b.type.shape == values.shape[1:]:
                return self, {"a": b, "b": construct.constant_like(values.T, a.type)}
        return self, given

    def infer(self, site: Site, a: Value, b: Value) -> Type:
        left, right = site.types.values()
        if left.element.components or right.element.components:
            raise Mismatch(
                "'@' does not take vectors as elements",
                "take a component, as in v[0]",
                mlir_hint="take a component, as in kairo.component %v, 0",
            )
        ours, theirs = left.shape[-1], right.shape[-min(right.rank, 2)]
        if isinstance(ours, int) and isinstance(theirs, int) and ours != theirs:
            raise Mismatch(f"a {left} cannot be multiplied by a {right}: {ours} columns meet {theirs} rows")
        element, strength = strategy.working_element(site), max(left.strength, right.strength)
        element = replace(element, dtype=F32) if element.dtype is F16 else element
        stacks = common_type([Tensor(element, factor.shape[:-2]) for factor in (left, right)])
        assert isinstance(stacks, Tensor)
        shape = (*stacks.shape, *left.shape[-2:-1], *(right.shape[-1:] if right.rank > 1 else ()))
        frame_rate = left.frame_rate if _keeps_frames(site) else None
        return (
            Tensor(element, shape, frame_rate, strength=strength)
            if shape
            else Scalar(element, strength=strength)
        )

    def sparsity(self, site: Site, a: Sparsity, b: Sparsity) -> Sparsity:
        result = Product.at(site, a, b).result()
        return result.transposed() if site.types["b"].rank == 1 else result

    def liveness(self, site: Site, a: Sparsity, b: Sparsity) -> tuple[Sparsity, Sparsity]:
        rows, inner, columns = strategy.needed(site)
        of_b = (masks.EVERY, inner) if site.types["b"].rank == 1 else (inner, columns)
        planes = strategy.needed_planes(site)
        return Sparsity(a.shape, rows, inner, planes=planes), Sparsity(b.shape, *of_b, planes=planes)

    def cost(self, site: Site) -> Cost:
        return strategy.cost(site)

    def reference(self, run: Run | None, site: Site, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        left, right = site.types.values()
        if strategy.is_f16(site) and not (run and run.smooth):
            a, b = (x.astype(np.float16).astype(float) for x in (a, b))
        a, b = a[:, None] if left.rank == 1 else a, b[..., None] if right.rank == 1 else b
        rank = max(a.ndim, b.ndim)
        a, b = (x.reshape(len(x), *[1] * (rank - x.ndim), *x.shape[1:]) for x in (a, b))
        return np.asarray(a @ b)[
            ..., 0 if left.rank == 1 else slice(None), 0 if right.rank == 1 else slice(None)
        ]

    def expand(self, builder: Builder, site: Site, a: Node | Complex, b: Node | Complex) -> Node | Complex:
        return _of_parts(partial(_product, builder, site, strategy.choose(site)), a, b)


def _keeps_frames(site: Site) -> bool:
    return bool(site.types["a"].rank >= 2 and site.types["b"].rank <= 2)


def _of_parts(times: Callable[[Node, Node], Node], a: Any, b: Any) -> Node | Complex:
    if isinstance(a, Complex) and isinstance(b, Complex):
        real = times(a.real, b.real) - times(a.imag, b.imag)
        return Complex(real, times(a.real, b.imag) + times(a.imag, b.real))
    if isinstance(a, Complex):
        return Complex(times(a.real, b), times(a.imag, b))
    return Complex(times(a, b.real), times(a, b.imag)) if isinstance(b, Complex) else times(a, b)


def _product(builder: Builder, site: Site, chosen: Strategy, a: Node, b: Node) -> Node:
    """Of real factors."""
    dtype = F16 if strategy.is_f16(site) else site.result.working_dtype
    a, b = (a if _keeps_frames(site) else builder.untimed(a)).cast(dtype), builder.untimed(b).cast(dtype)
    depths = builder.length(a, -1), builder.length(b, -min(len(b.space), 2))
    message = "'@' has %ld columns on its left and %ld rows on its right, but they must agree"
    builder.require(size.equal(*depths), message + _names(depths), *depths)
    if len(a.space) == 1 and len(b.space) > 2:
        stacked = _Multiplier(builder, site, chosen, broadcast(a, (1, *a.space)), b).result()
        return builder.transpose(stacked, [*range(len(b.space) - 2), len(b.space) - 1])
    return _Multiplier(builder, site, chosen, a, b).result()


def _names(depths: tuple[Size, Size]) -> str:
    inputs = sorted({name.partition(".")[0] for n in depths for name in size.variables(n) if "." in name})
    return f"; see {' and '.join(map(repr, inputs))}" if inputs else ""


@dataclass
class _Multiplier:
    builder: Builder
    site: Site
    chosen: Strategy
    a: Node
    b: Node

    def __post_init__(self) -> None:
        builder, a, b = self.builder, self.a, self.b
        self.product = Product.at(self.site, *self.site.known.operands)
        given = (
            builder.length(a, -2) if len(a.space) > 1 else 1,
            builder.length(a, -1),
            builder.length(b, -1) if len(b.space) > 1 else 1,
        )
        self.lengths = [
            n if fixed is None else fixed for n, fixed in zip(given, self.product.lengths, strict=True)
        ]
        self.counts = list(map(flagged, self.chosen.picked, self.lengths))

    def result(self) -> Node:
        builder, a, b, (rows, _, columns) = self.builder, self.a, self.b, self.chosen.picked
        if self.chosen.is_zero:
            stacks = common_space((a.space[:-2], b.space[:-2]))
            space = (*stacks, *a.space[-2:-1], *b.space[1:][-1:])
            return broadcast(constant(0, self.site.result.working_dtype), space)
        m, _, n = self.lengths
        whole = as_matrix(self.site, self.site.known.result)
        # What the kernel computes and is known to be zero may have met an infinity.
        zeros = replace(whole, rows=_unmet(whole.rows, rows, m), cols=_unmet(whole.cols, columns, n))
        if len(b.space) == 1:
            return builder.masked(builder.spread(self._dot(), masks.EVERY, rows, (1, m)), zeros.transposed())
        if self.chosen.is_dot:
            return builder.masked(builder.spread(self._dot(), rows, columns, (m, n)), zeros)
        planes = strategy.needed_planes(self.site)
        product = builder.spread(self._matmul(planes), rows, columns, (m, n), planes)
        return builder.masked(product, replace(zeros, planes=masks.EVERY))

    def _matmul(self, planes: masks.Mask) -> Node:
        builder, chosen, (rows, inner, columns), (m, k, n) = (
            self.builder,
            self.chosen,
            self.chosen.picked,
            self.counts,
        )
        a = builder.masked(self.a, Sparsity(self.product.a.shape, cols=chosen.needed[1]))
        b = builder.masked(self.b, Sparsity(self.product.b.shape, rows=chosen.needed[1]))
        a, b = builder.pick(a, rows, inner, (m, k), planes), builder.pick(b, inner, columns, (k, n), planes)
        is_dense = chosen.tiles is None and chosen.entries is None and a.dtype is not F16
        if (
            is_dense
            and isinstance(k, int)
            and isinstance(n, int)
            and k > 0
            and max(k, n) <= _LONGEST_TINY_SIDE
        ):
            return _written_out(builder, a, b, k)
        return builder.matmul(
            a, b, chosen.sparse, chosen.tiles, chosen.two_of_four, chosen.entries is not None
        )

    def _dot(self) -> Node:
        """With a single column, most lanes of the general kernel would idle."""
        builder, rank, dtype = self.builder, len(self.b.space), self.site.result.working_dtype
        axes = [0] if rank <= 2 else [*range(rank - 2), rank - 1, rank - 2]
        terms = self.a.cast(dtype) * builder.transpose(self.b, axes).cast(dtype)
        terms = builder.masked(
            terms, Sparsity(self.product.a.shape, cols=self.chosen.needed[1], tiles=self.product.a.tiles)
        )
        terms = builder.pick(terms, *self.chosen.picked[:2], (self.counts[0], self.counts[1]))
        terms = terms.cast(dtype if dtype.is_float else I64)
        return folding.fold(builder, terms, "sum", [len(terms.space) - 1], keep=rank > 1).cast(dtype)


def _written_out(builder: Builder, a: Node, b: Node, depth: int) -> Node:
    """A sum of the rows of `b`, each times a column of `a`. It is element-wise work, and fuses as that."""
    terms = (
        builder.reindexed(a, [*range(len(a.space) - 1), None], {len(a.space) - 1: k})
        * builder.reindexed(
            b,
            [*range(len(b.space) - 2), *[None] * (len(b.space) > 2), len(b.space) - 1],
            {len(b.space) - 2: k},
        )
        for k in range(depth)
    )
    return functools.reduce(operator.add, terms)


def _unmet(nonzero: masks.Mask, picked: masks.Mask, length: Size) -> masks.Mask:
    """The mask, unless spreading what was picked already leaves its zeros."""
    both = masks.both(nonzero, picked, length if isinstance(length, int) else None)
    return masks.EVERY if np.array_equal(both, picked) and len(nonzero) <= len(picked) else nonzero
