"""Makes and rearranges a kernel's vectors. One lane is a scalar."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_tool.codegen.buffer import Buffer
from kairo_tool.codegen.loops.instructions import Extract, Lane, Load, Pack, Permute, Shuffle, Splat, Variable
from kairo_tool.codegen.loops.statements import Prefetch, Store
from kairo_tool.ir.dtype import I64, DType
from kairo_tool.ir.maps import Apply, Broadcast, Identity
from kairo_tool.ir.node import Node, apply, constant, mul_add, node, walk
from kairo_tool.ir.primitive import Primitive
from kairo_tool.ir.space import common_space

_SIGNS: dict[Primitive, int] = {Apply("add"): 1, Apply("sub"): -1}


def vector_space(lanes: int) -> tuple[int, ...]:
    return (lanes,) if lanes > 1 else ()


def lanes_of(value: Node) -> int:
    return value.space[0] if value.space and isinstance(value.space[0], int) else 1


def variable(name: str, dtype: DType = I64, lanes: int = 1) -> Node:
    return node(Variable(name), dtype, vector_space(lanes))


def lane(lanes: int, dtype: DType = I64) -> Node:
    return node(Lane(), dtype, (lanes,)) if lanes > 1 else constant(0, dtype)


def splat(value: Node, lanes: int) -> Node:
    return node(Splat(), value.dtype, (lanes,), value) if lanes > 1 and not value.space else value


def extract(value: Node, index: int) -> Node:
    return node(Extract(index), value.dtype, (), value) if value.space else value


def pack(values: Sequence[Node]) -> Node:
    return node(Pack(), values[0].dtype, (len(values),), *values) if len(values) > 1 else values[0]


def shuffle(a: Node, b: Node, order: Sequence[int]) -> Node:
    if len(order) == 1 or not a.space:
        return pack([extract(a, k) if k < lanes_of(a) else extract(b, k - lanes_of(a)) for k in order])
    return node(Shuffle(tuple(order)), a.dtype, (len(order),), a, b)


def permute(values: Node, lanes: Node) -> Node:
    return node(Permute(), values.dtype, values.space, values, lanes)


def reverse(value: Node) -> Node:
    return shuffle(value, value, range(lanes_of(value))[::-1]) if value.space else value


def concatenate(vectors: Sequence[Node]) -> Node:
    if not vectors[0].space or len(vectors) == 1:
        return pack(vectors)
    a, b = concatenate(vectors[: len(vectors) // 2]), concatenate(vectors[len(vectors) // 2 :])
    return shuffle(a, b, range(lanes_of(a) + lanes_of(b)))


def folded(vector: Node, combine: Callable[[Node, Node], Node], lanes: int) -> Node:
    """Its halves combined, until so many lanes are left."""
    while (half := lanes_of(vector) // 2) >= lanes:
        vector = combine(*(shuffle(vector, vector, range(k, k + half)) for k in (0, half)))
    return vector


def across_lanes(vector: Node, combine: Callable[[Node, Node], Node]) -> Node:
    return folded(vector, combine, 1)


def shifted_over_edge(own: Node, opposite: Node, offset: int, boundary: str) -> Node:
    """The neighbours of a row's first vector or last. `opposite` is that at its other end."""
    lanes = lanes_of(own)
    modes: dict[str, Any] = {"clamp": "edge", "reflect": "symmetric", "mirror": "reflect"}
    if boundary in modes:
        order, other = np.pad(np.arange(lanes), lanes, modes[boundary]), own
    else:
        order = np.r_[lanes : 2 * lanes, : 2 * lanes]
        other = opposite if boundary == "periodic" else splat(constant(0, own.dtype), lanes)
    return shuffle(own, other, order[lanes + offset : 2 * lanes + offset].tolist())


def transposed(rows: Sequence[Node]) -> list[Node]:
    """Of a square with a side of 4, 8 or 16, in the shuffles that x86 has one instruction for."""
    side, quads = len(rows), range(len(rows) // 4)

    def mixed(vectors: Sequence[Node], apart: int, orders: Sequence[Sequence[int]]) -> list[Node]:
        """Each pair that is so far apart gives its first member the first order, and the other the second."""
        return [
            shuffle(vectors[k & ~apart], vectors[k | apart], orders[bool(k & apart)]) for k in range(side)
        ]

    if side == 4:
        return mixed(mixed(rows, 1, [(0, 4, 2, 6), (1, 5, 3, 7)]), 2, [(0, 1, 4, 5), (2, 3, 6, 7)])
    # First each square of 4 by 4 is transposed in its place, and then those squares are.
    for apart in (2, 1):
        rows = mixed(
            rows,
            apart,
            [
                [4 * q + half + k + other for q in quads for k in (0, 1) for other in (0, side)]
                for half in (0, 2)
            ],
        )
    for apart in (4, 8)[: side // 8]:
        rows = mixed(rows, apart, [[8 * q + 4 * odd + k for q in quads for k in range(4)] for odd in (0, 1)])
    return list(rows)


def prefetch_of(load: Node, ahead: Node | int = 0) -> Store:
    """For the place that lies so many elements after a load's."""
    own = Load.of(load)
    return Prefetch(Buffer(own.pointer, 0, load.dtype, own.width), load.operands[0] + ahead)


def runs_in(*values: Node) -> list[Node]:
    """Their loads of consecutive elements, or of one."""
    return [load for load in walk(values) if load.is_a(Load) and not load.operands[0].space]


def runs_by_first_use(*values: Node) -> list[Node]:
    """Their loads of whole vectors."""
    operands = (*(operand for value in walk(values) for operand in value.operands), *values)
    return [
        load
        for load in dict.fromkeys(operands)
        if load.is_a(Load) and load.space and not load.operands[0].space
    ]


def prefetches(value: Node, moving: Node) -> list[Store]:
    """For what `value` loads from places that depend on `moving`. Of single elements, every eighth serves."""
    loads = [load for load in runs_in(value) if moving in walk(load.operands)]
    chosen = [load for load in loads if load.space] + [load for load in loads if not load.space][::8]
    return list(map(prefetch_of, chosen))


def part_of_load(load: Node, first: int, lanes: int = 1) -> Node:
    """As a load of its own, which may also reach further."""
    return node(
        replace(Load.of(load), aligned=False), load.dtype, vector_space(lanes), load.operands[0] + first
    )


def reloaded(load: Node) -> Node:
    """The same load once more, which may be cheaper than keeping its value in a register."""
    return node(replace(Load.of(load), again=True), load.dtype, load.space, *load.operands)


def mapped(value: Node, operands: Sequence[Node]) -> Node:
    """The same map primitive as a program's node, of a kernel's values."""
    if value.is_a(Identity, Broadcast):
        return operands[0]
    if value.primitive in _SIGNS and value.dtype is I64 and _is_small(operands[1]):
        return moved(operands[0], _SIGNS[value.primitive] * operands[1].value)
    return node(value.primitive, value.dtype, common_space(x.space for x in operands), *operands)


def moved(index: Node, step: int) -> Node:
    """In a normal form, so that equal places are one node."""
    if index.primitive == Apply("add") and _is_small(index.operands[1]):
        index, step = index.operands[0], index.operands[1].value + step
    return index + step


def _is_small(number: Node) -> bool:
    return number.value is not None and abs(number.value) < 2**31


def multiply_add(a: Node, b: Node, c: Node | None) -> Node:
    """For integers too; None stands for zero."""
    return a * b if c is None else mul_add(a, b, c) if a.dtype.is_float else a * b + c


def progression(vector: Node) -> tuple[Node, Node] | None:
    """Of integers that advance evenly: the first lane, and the step from each to the next."""
    if not vector.space:
        return vector, constant(0, vector.dtype)
    if vector.is_a(Lane):
        return constant(0, vector.dtype), constant(1, vector.dtype)
    if vector.is_a(Splat, Broadcast):
        return progression(vector.operands[0])
    function = vector.primitive.function if isinstance(vector.primitive, Apply) else None
    if function not in ("add", "sub", "mul") or not (a := progression(vector.operands[0])):
        return None
    if not (b := progression(vector.operands[1])):
        return None
    if function != "mul":
        return apply(function, a[0], b[0]), apply(function, a[1], b[1])
    (first, step), (factor, moves) = (a, b) if b[1].value == 0 else (b, a)
    return (first * factor, step if step.value == 0 else step * factor) if moves.value == 0 else None
