"""Any `linalg` op on tensors, read from its indexing maps and body as a map, a reduction or a product."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr

from kairo_tool import graph
from kairo_tool.ir.mlir.maker import WIDE_INTEGERS, Maker, Unreadable, scalar_of
from kairo_tool.ir.mlir.parser import name_of
from kairo_tool.ir.mlir.standard import property_of, read_constant, read_standard
from kairo_tool.ir.scenes import Value

Loops = list[int | None]
"""For each axis of an operand, the loop that runs along it. None stays at its first position."""

_REDUCTIONS = {
    "arith.addf": "sum", "arith.addi": "sum",
    "arith.maximumf": "max", "arith.maxnumf": "max", "arith.maxsi": "max",
    "arith.minimumf": "min", "arith.minnumf": "min", "arith.minsi": "min",
}  # fmt: skip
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
        return [_of_map(name, attribute) for attribute in maps.data]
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


def _of_map(name: str, attribute: builtin.AffineMapAttr) -> Loops:
    results = attribute.data.results
    if not all(isinstance(result, AffineDimExpr) or result == AffineConstantExpr(0) for result in results):
        raise Unreadable(f"{name} with computed indices")
    loops = [result.position if isinstance(result, AffineDimExpr) else None for result in results]
    if any(loop is not None and loops.count(loop) > 1 for loop in loops):
        raise Unreadable(f"{name} along a diagonal")
    return loops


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
        parallel = [loop for loop in own if loop is not None]
        if any(
            loop is None and make.extent(self.operands[number], k).constant != 1 for k, loop in enumerate(own)
        ):
            raise Unreadable(f"{name_of(self.operation)} that writes only a part of its result")
        reduced = sorted({loop for loops in self.loops for loop in loops if loop is not None} - set(parallel))
        if reduced:
            value = self._reduction(yielded, number, parallel, reduced)
        else:
            value = self._evaluate(yielded, lambda k: self._aligned(k, parallel))
        value = make.stretched(value, [self._size(loop) for loop in parallel])
        value = make.rearranged(value, [None if loop is None else parallel.index(loop) for loop in own])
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
        axes = [loops.index(loop) if loop is not None and loop in loops else None for loop in order]
        while len(axes) > least_rank and axes[0] is None:
            del axes[0]
        return self.make.rearranged(operand if least_rank else scalar_of(operand), axes)

    def _evaluate(self, root: SSAValue, argument: Callable[[int], Value]) -> Value:
        values: dict[SSAValue, Value] = {}
        for value in graph.walk([root], lambda v: inner.operands if (inner := self._defining(v)) else ()):
            if value in self.numbers:
                values[value] = argument(self.numbers[value])
            elif not (inner := self._defining(value)):
                values[value] = self.outer[value]
            elif name_of(inner) == "arith.constant":
                values[value] = read_constant(self.make, inner, fills=False)
            else:
                values[value] = read_standard(
                    self.make, inner, [values[operand] for operand in inner.operands]
                )
        return values[root]

    def _defining(self, value: SSAValue) -> Operation | None:
        return value.owner if isinstance(value.owner, Operation) and value.owner.parent is self.body else None

    def _reduction(self, yielded: SSAValue, number: int, parallel: list[int], reduced: list[int]) -> Value:
        make, combine, so_far = self.make, self._defining(yielded), self.body.args[number]
        unreadable = Unreadable(f"{name_of(self.operation)} that is no sum, maximum or minimum")
        if not combine or name_of(combine) not in _REDUCTIONS or combine.operands[:].count(so_far) != 1:
            raise unreadable
        (term,), kind = (v for v in combine.operands if v is not so_far), _REDUCTIONS[name_of(combine)]

        def argument(k: int) -> Value:
            if k >= len(self.operands) - len(self.operation.results):
                raise unreadable
            return self._aligned(k, parallel + reduced)

        def folded(terms: Value, kind: str) -> Value:
            terms = make.stretched(terms, [self._size(loop) for loop in parallel + reduced])
            for _ in reduced:
                terms = make("field.reduce", terms, kind, -1)
            return terms

        start, is_wide = self._aligned(number, parallel), str(term.type) in WIDE_INTEGERS
        total = self._product(term, parallel, reduced) if kind == "sum" and not is_wide else None
        if total is None:
            terms = make.as_written(self._evaluate(term, argument), term.type)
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
