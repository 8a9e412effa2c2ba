"""What a CPU's kernels spell in their own way: math functions, and calls out of the kernel."""

import functools
import operator
from collections.abc import Sequence

from kairo_tool.api import (
    I32,
    I64,
    ROUTINES,
    InstructionPrinter,
    Legaliser,
    Node,
    apply,
    instructions,
    node,
    primitives,
    region,
    select,
    type_of,
    vectors,
    walk,
)

_LONGEST_SHUFFLED_STRIDE = 8
_AND = primitives.Apply("and")


class _Legaliser(Legaliser):
    routines = ROUTINES

    def expand(self, value: Node, operands: Sequence[Node]) -> Node | None:
        is_plain = isinstance(load := value.primitive, instructions.Load) and load.width == 1
        if is_plain and operands[0].space and (evenly := vectors.progression(operands[0])):
            return _strided(value, *evenly)
        if value.is_a(primitives.Select) and value.space:
            return _by_scalars_first(*operands)
        if value.primitive in primitives.COMPARISONS and value.space and operands[0].dtype is I64:
            return _compared_in_32_bits(value)
        return super().expand(value, operands)

    def spread(self, value: Node, operands: Sequence[Node]) -> list[Node]:
        """A scalar condition stays one, as a branch costs less than a mask."""
        spread = super().spread(value, operands)
        return [operands[0], *spread[1:]] if value.is_a(primitives.Select) else spread


def _by_scalars_first(condition: Node, a: Node, b: Node) -> Node | None:
    """A choice by scalars and vectors together, as one by each."""
    if not condition.space:
        return None
    conditions = list(walk([condition], lambda v: v.operands if v.space and v.primitive == _AND else ()))
    scalars = [
        v.operands[0] if v.space else v for v in conditions if v.is_a(instructions.Splat) or not v.space
    ]
    masks = [v for v in conditions if v.space and v.primitive != _AND and not v.is_a(instructions.Splat)]
    if not scalars:
        return None
    inner = select(functools.reduce(operator.and_, masks), a, b) if masks else a
    return select(
        functools.reduce(operator.and_, scalars), vectors.splat(inner, vectors.lanes_of(condition)), b
    )


def _compared_in_32_bits(comparison: Node) -> Node | None:
    """Where one side is the columns and the other a scalar, only their difference near the lanes counts."""
    lanes = vectors.lanes_of(comparison)
    a, b = map(vectors.progression, comparison.operands)
    if not a or not b or {a[1].value, b[1].value} != {0, 1}:
        return None
    columns, bound = (a[0], b[0]) if a[1].value else (b[0], a[0])
    near = apply("min", apply("max", bound, columns - 1), columns + lanes) - columns
    sides = vectors.lane(lanes, I32), near.cast(I32)
    return node(comparison.primitive, comparison.dtype, comparison.space, *sides[:: 1 if a[1].value else -1])


def _strided(gather: Node, first: Node, step: Node) -> Node:
    """A short stride takes whole vectors, and drops some lanes. Nothing beyond the last lane is read."""
    lanes = vectors.lanes_of(gather)

    def load(offset: Node, count: int) -> Node:
        return node(gather.primitive, gather.dtype, vectors.vector_space(count), offset)

    if step.value is None or abs(step.value) > min(_LONGEST_SHUFFLED_STRIDE, lanes):
        return vectors.pack([load(first + step * lane, 1) for lane in range(lanes)])
    if step.value == 0:
        return vectors.splat(load(first, 1), lanes)
    wanted = [step.value * lane for lane in range(lanes)]
    starts = [min(start, max(wanted) + 1 - lanes) for start in range(min(wanted), max(wanted) + 1, lanes)]
    result, order = load(first + starts[0], lanes), [min(at - starts[0], lanes - 1) for at in wanted]
    for start in starts[1:] or starts:
        order = [
            lanes + at - start if start <= at < start + lanes else k
            for k, at in zip(order, wanted, strict=True)
        ]
        result, order = vectors.shuffle(result, load(first + start, lanes), order), list(range(lanes))
    return result


class CpuPrinter(InstructionPrinter):
    legaliser = _Legaliser

    def value(self, value: Node, names: Sequence[str]) -> str:
        if value.is_a(instructions.Poll):
            self.declarations["func.func private @runtime_poll() -> i32"] = None
            status = self.scopes.effect("func.call @runtime_poll() : () -> i32")
            return self.emit(f"arith.cmpi ne, {status}, {self.emit('arith.constant 0 : i32')} : i32")
        return (
            self._rare_call(value, names)
            if value.is_a(instructions.RareCall)
            else super().value(value, names)
        )

    def _rare_call(self, value: Node, names: Sequence[str]) -> str:
        """Calls the C library, lane by lane, only if some lane's condition holds."""
        (condition, usual, *arguments), lines = names, list[str]()
        dtype, lanes, result = value.dtype, vectors.lanes_of(value), type_of(value)
        function, flags = instructions.RareCall.of(value).function, type_of(value.operands[0])
        signature = f"({', '.join([dtype] * len(arguments))}) -> {dtype}"
        self.declarations[f"func.func private @{function}{signature}"] = None

        def inside(op: str) -> str:
            lines.append(f"{(name := self.scopes.fresh_name())} = {op}")
            return name

        def call(lane: int) -> str:
            scalars = (
                inside(f"vector.extract {x}[{lane}] : {dtype} from {result}") if value.space else x
                for x in arguments
            )
            return inside(f"func.call @{function}({', '.join(scalars)}) : {signature}")

        needed, exact = condition, ", ".join(map(call, range(lanes)))
        if value.space:
            needed = self.emit(f"vector.reduction <or>, {condition} : {flags} into i1")
            packed = inside(f"vector.from_elements {exact} : {result}")
            exact = inside(f"arith.select {condition}, {packed}, {usual} : {flags}, {result}")
        then, otherwise = (
            region([*lines, f"scf.yield {exact} : {result}"]),
            region([f"scf.yield {usual} : {result}"]),
        )
        return self.scopes.effect(f"scf.if {needed} -> {result} {then} else {otherwise}")
