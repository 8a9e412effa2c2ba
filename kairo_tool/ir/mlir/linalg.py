"""Any `linalg` op on tensors, read from its indexing maps and body as a map, a reduction or a product."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr

from kairo_tool import graph
from kairo_tool.ir import construct
from kairo_tool.ir.contraction import Contraction
from kairo_tool.ir.mlir.maker import WIDE_INTEGERS, Maker, Unreadable, scalar_of
from kairo_tool.ir.mlir.parser import name_of
from kairo_tool.ir.mlir.standard import property_of, read_constant, read_standard
from kairo_tool.ir.mlir.tensors import read_tensor
from kairo_tool.ir.scenes import Value

Loops = list[int | AffineExpr | None]
"""For each axis of an operand, the loop that runs along it, or else its index. None stays at its first
position."""

_REDUCTIONS = {
    "arith.addf": "sum", "arith.addi": "sum", "arith.mulf": "prod",
    "arith.maximumf": "max", "arith.maxnumf": "max", "arith.maxsi": "max",
    "arith.minimumf": "min", "arith.minnumf": "min", "arith.minsi": "min",
}  # fmt: skip
_AFFINE = {"Add": "add", "Mul": "mul", "Mod": "mod", "FloorDiv": "floor_div"}
_IN_PLACE_OF_NAN = {"arith.maxnumf": float("-inf"), "arith.minnumf": float("inf")}


def read_linalg(
    make: Maker, operation: Operation, operands: Sequence[Value], outer: Mapping[SSAValue, Value]
) -> list[Value]:
    if len(operation.regions) != 1 or not operation.results:
        raise Unreadable(name_of(operation))
    if effect := next((op for op in list(operation.regions[0].ops)[:-1] if not op.results), None):
        raise Unreadable(f"{name_of(operation)} with {name_of(effect)}")
    structured = _Structured(make, operation, operands, _loops(operation, operands), outer)
    return [structured.result(k) for k in range(len(operation.results))]


def _loops(operation: Operation, operands: Sequence[Value]) -> list[Loops]:
    name, ranks = name_of(operation), [operand.type.rank for operand in operands]
    maps = operation.get_attr_or_prop("indexing_maps") or operation.get_attr_or_prop(
        "linalg.memoized_indexing_maps"
    )
    if isinstance(maps, builtin.ArrayAttr):
        return [_of_map(attribute) for attribute in maps.data]
    every: Loops = list(range(max(ranks)))
    if name == "linalg.transpose":
        return [[property_of(operation, "permutation").index(axis) for axis in every], every]
    if name in ("linalg.broadcast", "linalg.reduce"):
        others = [loop for loop in every if loop not in property_of(operation, "dimensions")]
        return [every if rank == len(every) else others for rank in ranks]
    if set(ranks) <= {0, len(every)} and not any(
        word in name for word in ("conv", "pool", "mat", "dot", "mmt")
    ):
        return [every[:rank] for rank in ranks]
    raise Unreadable(name)


def _of_map(attribute: builtin.AffineMapAttr) -> Loops:
    indices = (None if result == AffineConstantExpr(0) else result for result in attribute.data.results)
    return [index.position if isinstance(index, AffineDimExpr) else index for index in indices]


def _is_computed(loops: Loops) -> bool:
    """As a convolution's window is, or a diagonal."""
    return any(loop is not None and (not isinstance(loop, int) or loops.count(loop) > 1) for loop in loops)


@dataclass
class _Structured:
    make: Maker
    operation: Operation
    operands: Sequence[Value]
    loops: Sequence[Loops]
    outer: Mapping[SSAValue, Value]

    def __post_init__(self) -> None:
        self.body = self.operation.regions[0].block
        self.numbers: dict[SSAValue, int] = {argument: argument.index for argument in self.body.args}

    def result(self, index: int) -> Value:
        make, number = self.make, len(self.operands) - len(self.operation.results) + index
        assert self.body.last_op
        yielded, own = self.body.last_op.operands[index], self.loops[number]
        parallel = [loop for loop in own if isinstance(loop, int)]
        if _is_computed(own):
            raise Unreadable(f"{name_of(self.operation)} that writes at computed indices")
        if any(
            loop is None and make.extent(self.operands[number], k).constant != 1 for k, loop in enumerate(own)
        ):
            raise Unreadable(f"{name_of(self.operation)} that writes only a part of its result")
        reduced = sorted(
            {loop for loops in self.loops for loop in loops if isinstance(loop, int)} - set(parallel)
        )
        if reduced:
            value = self._reduction(yielded, number, parallel, reduced)
        else:
            value = self._evaluate(yielded, parallel, lambda k: self._aligned(k, parallel))
        value = make.stretched(value, [self._size(loop) for loop in parallel])
        value = make.rearranged(
            value, [parallel.index(loop) if isinstance(loop, int) else None for loop in own]
        )
        value = make.stretched(value, [make.extent(self.operands[number], k) for k in range(len(own))])
        return make.as_written(value, self.operation.result_types[index])

    def _size(self, loop: int) -> Value:
        sizes = [
            self.make.extent(x, loops.index(loop))
            for x, loops in zip(self.operands, self.loops, strict=True)
            if loop in loops
        ]
        return next((size for size in sizes if size.constant is not None), sizes[0])

    def _aligned(self, number: int, order: Sequence[int | None], least_rank: int = 0) -> Value:
        """An operand with its axes along those loops, apart from leading ones that broadcasting adds."""
        operand, loops = self.operands[number], self.loops[number]
        if _is_computed(loops):
            indices = (self._index(loop, order) for loop in loops)
            return self.make("index.at", x=operand, subscripts=tuple(indices), line=None)
        axes = [loops.index(loop) if loop is not None and loop in loops else None for loop in order]
        while len(axes) > least_rank and axes[0] is None:
            del axes[0]
        return self.make.rearranged(operand if least_rank else scalar_of(operand), axes)

    def _index(self, index: int | AffineExpr | None, order: Sequence[int | None]) -> Value:
        """Its value at each point of those loops."""
        make = self.make
        if isinstance(index, int | AffineDimExpr):
            own = index if isinstance(index, int) else index.position
            axes = " ".join("0" if loop == own else "_" for loop in order)
            return make("index.relayout", make("index.below", self._size(own)), axes)
        if not isinstance(index, AffineBinaryOpExpr):
            return construct.literal(index.value if isinstance(index, AffineConstantExpr) else 0)
        a, b = self._index(index.lhs, order), self._index(index.rhs, order)
        if index.kind.name == "CeilDiv":
            return make("neg", make("floor_div", make("neg", a), b))
        return make(_AFFINE[index.kind.name], a, b)

    def _evaluate(self, root: SSAValue, order: Sequence[int], argument: Callable[[int], Value]) -> Value:
        values: dict[SSAValue, Value] = {}
        for value in graph.walk([root], lambda v: inner.operands if (inner := self._defining(v)) else ()):
            if value in self.numbers:
                values[value] = argument(self.numbers[value])
            elif not (inner := self._defining(value)):
                values[value] = self.outer[value]
            elif name_of(inner) == "arith.constant":
                values[value] = read_constant(self.make, inner, fills=False)
            elif name_of(inner) == "linalg.index":
                values[value] = self._index(property_of(inner, "dim"), order)
            elif name_of(inner) in ("tensor.extract", "tensor.dim"):
                values[value] = read_tensor(self.make, inner, [values[x] for x in inner.operands], self.outer)
            else:
                values[value] = read_standard(self.make, inner, [values[x] for x in inner.operands])
        return values[root]

    def _defining(self, value: SSAValue) -> Operation | None:
        return value.owner if isinstance(value.owner, Operation) and value.owner.parent is self.body else None

    def _reduction(self, yielded: SSAValue, number: int, parallel: list[int], reduced: list[int]) -> Value:
        make, combine, so_far = self.make, self._defining(yielded), self.body.args[number]
        unreadable = Unreadable(f"{name_of(self.operation)} that is no sum, product, maximum or minimum")
        if not combine or name_of(combine) not in _REDUCTIONS or combine.operands[:].count(so_far) != 1:
            raise unreadable
        (term,), kind = (v for v in combine.operands if v is not so_far), _REDUCTIONS[name_of(combine)]

        order = parallel + reduced
        is_general = any(map(_is_computed, self.loops)) or (
            kind == "sum" and len(reduced) > 1 and len(self.operands) > 2
        )

        def argument(k: int) -> Value:
            if k >= len(self.operands) - len(self.operation.results):
                raise unreadable
            return self._aligned(k, order, len(order) * is_general)

        def folded(terms: Value, kind: str) -> Value:
            indices = [self._index(loop, order) for loop in reduced] if is_general else []
            if (
                indices
                and kind == "sum"
                and terms.type.rank == len(order)
                and (product := Contraction(make, indices).product(terms))
            ):
                return product
            terms = make.stretched(terms, [self._size(loop) for loop in order])
            return make(
                "index.fold" if is_general else "field.reduce", terms, kind, list(range(-len(reduced), 0))
            )

        start, is_wide = self._aligned(number, parallel), str(term.type) in WIDE_INTEGERS
        total = (
            self._product(term, parallel, reduced) if kind == "sum" and not (is_wide or is_general) else None
        )
        if total is None:
            terms = make.as_written(self._evaluate(term, order, argument), term.type)
            if name_of(combine) not in _IN_PLACE_OF_NAN:
                total = folded(terms, kind)
            else:
                is_number = make("eq", terms, terms)
                total = folded(make("select", is_number, terms, _IN_PLACE_OF_NAN[name_of(combine)]), kind)
                if start.constant is None or np.isnan(start.constant).any():
                    total = make("select", folded(is_number, "max"), total, math.nan)
        if kind == "sum" and start.constant is not None and not start.constant.any():
            return total
        return read_standard(make, combine, [start, total])

    def _product(self, term: SSAValue, parallel: list[int], reduced: list[int]) -> Value | None:
        """If the terms are the products of two inputs along one loop."""
        times = self._defining(term)
        if not times or name_of(times) not in ("arith.mulf", "arith.muli") or len(reduced) != 1:
            return None
        factors = [
            w.operands[0] if name_of(w := self._defining(v)) == "arith.extf" and w else v
            for v in times.operands
        ]
        inputs = len(self.operands) - len(self.operation.results)
        a, b = (self.numbers.get(factor, inputs) for factor in factors)
        if max(a, b) >= inputs or not all(reduced[0] in self.loops[k] for k in (a, b)):
            return None
        if (
            parallel
            and parallel[-1] not in self.loops[b]
            and set(parallel) & set(self.loops[b]) - set(self.loops[a])
        ):
            a, b = b, a
        m, n = (
            next(
                (
                    loop
                    for loop in reversed(parallel)
                    if loop in self.loops[own] and loop not in self.loops[other]
                ),
                None,
            )
            for own, other in ((a, b), (b, a))
        )
        stacks = [loop for loop in parallel if loop not in (m, n)]
        left, right = self._aligned(a, [*stacks, m, *reduced], 2), self._aligned(b, [*stacks, *reduced, n], 2)
        # A product of f16 factors is taken in f32 anyway, and can then use tensor cores.
        are_halves = {str(factor.type) for factor in factors} == {"f16"} and str(term.type) != "f64"
        left, right = (
            self.make.as_written(x, builtin.f16 if are_halves else term.type) for x in (left, right)
        )
        product, order = self.make("tensor.matmul", left, right), [*stacks, m, n]
        first = len(order) - product.type.rank
        axes = [order.index(loop) - first for loop in parallel]
        return self.make.rearranged(product, [axis if axis >= 0 else None for axis in axes])
