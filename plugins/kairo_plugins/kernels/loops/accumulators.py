"""The registers in which a reduction goes along a row."""

import functools
import operator
from dataclasses import dataclass, replace

from kairo_tool.api import (
    F32,
    F64,
    SUMMED_AT_ONCE,
    THREAD,
    Buffer,
    Code,
    CpuCosts,
    GpuCosts,
    Node,
    Point,
    Store,
    apply,
    instructions,
    node,
    primitives,
    select,
    vectors,
)

_WIDENING = primitives.Cast(for_a_sum=True)


@dataclass(frozen=True)
class Operation:
    """That of a node which is a reduction."""

    value: Node

    @property
    def identity(self) -> Node:
        return primitives.Reduction.of(self.value).identity(self.value)

    @property
    def is_delicate(self) -> bool:
        """Whether it is a sum whose terms are as precise as its partial sums, so that it is taken in
        chunks."""
        is_sum = primitives.Reduction.of(self.value).operation == "sum" and self.value.dtype.is_float
        return is_sum and not self.value.operands[0].is_a(primitives.Cast)

    @property
    def widens_late(self) -> bool:
        """Whether a few terms at a time are added in the terms' own precision, which saves converting."""
        return self.value.operands[0].primitive == _WIDENING

    def chunk(self, costs: CpuCosts) -> int:
        """Of a row on a CPU. A lane adds as many terms in turn as NumPy's in f64, and in f32 fewer than a
        product's."""
        is_double = self.is_delicate and self.value.dtype is F64
        return SUMMED_AT_ONCE if is_double else costs.reduced_at_once

    def __call__(self, a: Node, b: Node) -> Node:
        reduction = primitives.Reduction.of(self.value)
        if reduction.operation == "sum" and b.primitive == primitives.Apply("mul"):
            return vectors.multiply_add(b.operands[0], b.operands[1], a)
        return reduction.combine(a, b)


def narrow(term: Node) -> Node:
    """Of a sum that `widens_late`."""
    return term.operands[0] if term.primitive == _WIDENING else term.cast(F32)


class Accumulator:
    """One for vectors, and one for single points."""

    def __init__(self, code: Code, operation: Operation, lanes: int) -> None:
        self.operation, most = operation, CpuCosts.lanes if operation.widens_late else lanes
        self.variables = {
            n: code.variable(operation.identity, min(n, most)) for n in dict.fromkeys((lanes, 1))
        }

    def added(self, point: Point, value: Node) -> tuple[Node, Node]:
        """The variable for that point, and what it becomes."""
        total, identity = self.variables[point.lanes], self.operation.identity
        if vectors.lanes_of(total) < point.lanes:
            value = vectors.splat(narrow(value), point.lanes)
        value = value if point.is_new is None else select(point.is_new, value, identity.cast(value.dtype))
        value = vectors.folded(value, operator.add, vectors.lanes_of(total))
        return total, self.operation(total, value.cast(total.dtype))

    @property
    def total(self) -> Node:
        return functools.reduce(
            self.operation, (vectors.across_lanes(v, self.operation) for v in self.variables.values())
        )


class ThreadAccumulator(Accumulator):
    """On a GPU, a vector's lanes are no faster side by side, so they all go to one variable."""

    def __init__(self, code: Code, operation: Operation) -> None:
        super().__init__(code, operation, 1)

    def added(self, point: Point, value: Node) -> tuple[Node, Node]:
        total, lanes = self.variables[1], range(point.lanes)
        if self.operation.widens_late and point.lanes > 1:
            terms = [
                vectors.across_lanes(vectors.splat(narrow(value), point.lanes), operator.add).cast(
                    total.dtype
                )
            ]
        elif value.primitive == primitives.Apply("mul"):
            terms = [apply("mul", *(vectors.extract(x, k) for x in value.operands)) for k in lanes]
        else:
            terms = [vectors.extract(value, k) for k in lanes]
        return total, functools.reduce(self.operation, terms, total)


def across_threads(
    code: Code, costs: GpuCosts, accumulator: Accumulator, bits: Node, exchange: Buffer
) -> Node:
    """What the `2 ** bits` threads along a row make of their totals. In each round they exchange them with a
    partner twice as far away, so that in the end all have the result. The whole block must come here."""
    total, operation = code.variable(accumulator.total), accumulator.operation
    exchange, in_warp = (
        replace(exchange, dtype=total.dtype),
        costs.warp.bit_length() - 1 if costs.has_shuffles else 0,
    )
    for bit in range(in_warp):
        with code.when(bits > bit):
            code.assign(
                [total], [operation(total, node(instructions.Exchange(1 << bit), total.dtype, (), total))]
            )
    with code.loop(in_warp, bits) as turn:
        code.store(Store(exchange, THREAD, (total,)))
        code.barrier()
        code.assign([total], [operation(total, code.load(exchange, THREAD ^ apply("shift_left", 1, turn)))])
        code.barrier()
    return total
