"""A kernel's code as a graph.

It is made of the same nodes as a program, but a node is now one machine value: a scalar, or with a
space of `(lanes,)`, a vector. Besides the map functions there are these:

    argument       the kernel's argument of that number
    variable       a value that the template defines; `inner` if it changes in the innermost loop
    lane, splat    0, 1, 2, ...; and a scalar in every lane
    load           consecutive elements from a scalar offset
    gather         an element for each offset of a vector
    load_either    a load or gather from one of two buffers
    extract, pack  one lane of a vector, and a vector of scalars
    permute        the lanes of one vector that another numbers
    mma            a warp's step on the tensor cores: the instruction, of its registers
    shuffle        the lanes of these numbers, from one vector or two
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kairo_plugins.stages.emit.schedule.storage import Buffer
from kairo_tool.api import I64, DType, Node, Size, common_space, constant, mul_add, node, walk


@dataclass(frozen=True)
class Store:
    buffer: Buffer
    offset: Node
    parts: tuple[Node, ...]
    lanes: int = 1
    aligned: bool = False
    when: Node | None = None
    """A scalar condition."""
    waits: bool = False
    """Whether nothing is computed for it, or for those after it, until the stores before it are done."""


@dataclass
class Arguments:
    """What a kernel takes from the plan, in the order in which its code asks for it."""

    numbers: dict[Size, int] = field(default_factory=dict)
    addresses: set[Size] = field(default_factory=set)
    places: dict[Node, int] | None = None
    """If lines are wanted: the id of the op that each value of the code is for."""

    def credit(self, value: Node, place: int | None) -> None:
        """Count a value, and all that it is the first to need, to an op."""
        if (places := self.places) is not None and place:
            for made in walk([value], lambda v: () if v in places else v.operands):
                places.setdefault(made, place)

    def size(self, value: Size) -> Node:
        if isinstance(value, int):
            return constant(value, I64)
        return node("argument", I64, (), attributes=(self.numbers.setdefault(value, len(self.numbers)),))

    def pointer(self, buffer: Buffer) -> str:
        """Its name in the kernel. An address that starts with % is one that the template defines."""
        if buffer.address.startswith("%"):
            return buffer.address
        self.addresses.add(buffer.address)
        return f"%a{self.numbers.setdefault(buffer.address, len(self.numbers))}"

    def load(
        self, buffer: Buffer, offset: Node, part: int = 0, lanes: int = 1, aligned: bool = False
    ) -> Node:
        attributes = (self.pointer(buffer), part, buffer.width)
        if offset.space:
            return node("gather", buffer.dtype, offset.space, offset, attributes=attributes)
        return node("load", buffer.dtype, vector(lanes), offset, attributes=(*attributes, aligned))

    def load_either(
        self, first: Node, a: Buffer, a_offset: Node, b: Buffer, b_offset: Node, lanes: int = 1
    ) -> Node:
        """From `a` where `first` holds, else from `b`, which is not touched. Offsets count real numbers.
        If all three are scalars, it gives `lanes` consecutive ones."""
        space = common_space((first.space, a_offset.space, b_offset.space)) or vector(lanes)
        return node(
            "load_either",
            a.dtype,
            space,
            first,
            a_offset,
            b_offset,
            attributes=(self.pointer(a), self.pointer(b)),
        )


def vector(lanes: int) -> tuple[int, ...]:
    return (lanes,) if lanes > 1 else ()


def lanes_of(value: Node) -> int:
    return value.space[0] if value.space and isinstance(value.space[0], int) else 1


def variable(name: str, dtype: DType = I64, lanes: int = 1, inner: bool = False) -> Node:
    return node("variable", dtype, vector(lanes), attributes=(name, inner))


def lane(lanes: int, dtype: DType = I64) -> Node:
    return node("lane", dtype, (lanes,)) if lanes > 1 else constant(0, dtype)


def splat(value: Node, lanes: int) -> Node:
    return node("splat", value.dtype, (lanes,), value) if lanes > 1 and not value.space else value


def extract(value: Node, index: int) -> Node:
    return node("extract", value.dtype, (), value, attributes=(index,)) if value.space else value


def pack(values: list[Node]) -> Node:
    return node("pack", values[0].dtype, (len(values),), *values)


def shuffle(a: Node, b: Node, order: Sequence[int]) -> Node:
    return node("shuffle", a.dtype, (len(order),), a, b, attributes=tuple(order))


def reverse(value: Node) -> Node:
    return shuffle(value, value, range(lanes_of(value))[::-1]) if value.space else value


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
    """Of 4 by 4 values or 8 by 8, in the shuffles that x86 has one instruction for."""

    def mixed(vectors: Sequence[Node], apart: int, *orders: Sequence[int]) -> list[Node]:
        firsts = (k for k in range(len(vectors)) if not k & apart)
        return [shuffle(vectors[k], vectors[k + apart], order) for k in firsts for order in orders]

    if len(rows) == 4:
        columns = mixed(mixed(rows, 1, (0, 4, 2, 6), (1, 5, 3, 7)), 2, (0, 1, 4, 5), (2, 3, 6, 7))
    else:
        pairs = mixed(rows, 1, (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15))
        fours = mixed(pairs, 2, (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15))
        columns = mixed(fours, 4, (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15))
    return columns[::2] + columns[1::2]


def prefetch(pointer: str, dtype: DType, offset: Node) -> Store:
    """A store of nothing asks for its place to be brought into the cache. No place is a fault."""
    return Store(Buffer(pointer, 0, dtype), offset, ())


def prefetches(value: Node, moving: Node) -> list[Store]:
    """For what `value` loads from places that depend on `moving`. Of single elements, every eighth serves."""
    loads = [load for load in walk([value]) if load.op == "load" and moving in walk(load.operands)]
    chosen = [load for load in loads if load.space] + [load for load in loads if not load.space][::8]
    return [
        prefetch(load.attributes[0], load.dtype, load.operands[0] * load.attributes[2]) for load in chosen
    ]


def part_of_load(load: Node, first: int, lanes: int = 1) -> Node:
    """As a load of its own."""
    return node("load", load.dtype, vector(lanes), load.operands[0] + first, attributes=load.attributes)


def reloaded(load: Node) -> Node:
    """The same load once more, which may be cheaper than keeping its value in a register."""
    return node(load.op, load.dtype, load.space, *load.operands, attributes=(*load.attributes, "again"))


def like(value: Node, operands: Sequence[Node]) -> Node:
    """The same map function as a program's node, of other operands."""
    if value.op == "constant":
        return value
    if value.op in (
        "broadcast",
        "copy",
        "output",
        "regroup",
        "fft_input",
        "addend",
        "keep",
        "check",
        "record",
    ):
        return operands[0]
    space = common_space(operand.space for operand in operands)
    return node(value.op, value.dtype, space, *operands, attributes=value.attributes)


def multiply_add(a: Node, b: Node, c: Node | None) -> Node:
    """For integers too; None stands for zero."""
    return a * b if c is None else mul_add(a, b, c) if a.dtype.is_float else a * b + c
