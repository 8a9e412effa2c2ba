"""Arrays in another shape, with a part replaced, or taken in order along an axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kairo_tool.ir.access import Access, Along, Anywhere, InPlace
from kairo_tool.ir.dtype import F64, I32, I64, DType
from kairo_tool.ir.maps import Identity
from kairo_tool.ir.node import Node, broadcast, constant
from kairo_tool.ir.primitive import Call, Port, Primitive
from kairo_tool.ir.primitives.reductions import Fresh
from kairo_tool.ir.space import clock_of, sizes_of

if TYPE_CHECKING:
    from kairo_tool.ir.gradients.tape import Tape


@dataclass(frozen=True)
class Reshape(Identity):
    """The same values in C order, on other axes."""

    is_view = True

    def verify(self, value: Node) -> None:
        super().verify(value)
        self.require(not clock_of(value.space) and not clock_of(value.operands[0].space), "it has no time")

    def reads(self, value: Node) -> Sequence[Access]:
        return [Anywhere()]

    def port(self, value: Node) -> Port | None:
        return value.operands[0].primitive.port(value.operands[0])

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return operands[0].reshape(len(operands[0]), *call.shape(value))

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        return tape.builder.reshape(cotangent, sizes_of(value.operands[0].space))


@dataclass(frozen=True)
class Overwrite(Primitive):
    """A `Fresh` array in which a part has other values. On each axis that part starts at a scalar operand,
    and has one of `steps`. If it does not lie inside, nothing is written."""

    steps: tuple[int, ...]
    arity = None

    def verify(self, value: Node) -> None:
        start, values, *firsts = value.operands
        self.require(start.is_a(Fresh) and start.space == value.space, "it writes to a fresh copy")
        self.require(
            len(values.space) == len(firsts) == len(self.steps) == len(value.space), "its ranks differ"
        )
        self.require(all(x.dtype is I64 and not x.space for x in firsts), "a start is an i64 scalar")
        self.require(value.dtype is start.dtype is values.dtype, "it has its operands' type")

    def reads(self, value: Node) -> Sequence[Access]:
        return [InPlace(), *(Along(tuple(range(len(x.space)))) for x in value.operands[1:])]

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        arrays, parts, *firsts = (np.broadcast_to(x, (call.instances, *x.shape[1:])) for x in operands)
        arrays = arrays.copy()
        for array, part, *starts in zip(arrays, parts, *firsts, strict=True):
            places = [
                at + step * np.arange(n) for at, step, n in zip(starts, self.steps, part.shape, strict=True)
            ]
            if all(((own >= 0) & (own < n)).all() for own, n in zip(places, array.shape, strict=True)):
                array[np.ix_(*places)] = part
        return arrays

    def sources(self, value: Node) -> Sequence[Node]:
        return value.operands[:2]

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        builder, (_, part, *firsts) = tape.builder, value.operands
        if position == 0:
            return builder.overwrite(
                cotangent, broadcast(constant(0, part.dtype), part.space), firsts, self.steps
            )
        places = zip(firsts, self.steps, builder.positions(part.space), strict=True)
        return builder.gather(
            cotangent, [first + at * step for first, step, at in places], part.space, "zero"
        )


@dataclass(frozen=True)
class Cumulative(Identity):
    """The running sum along an axis that is not time. It is kept in 64 bits."""

    axis: int

    def working_dtype(self, value: Node) -> DType:
        return F64 if value.dtype.is_float else I64

    def verify(self, value: Node) -> None:
        super().verify(value)
        self.require(bool(clock_of(value.space)) <= self.axis < len(value.space), "it has such an axis")

    def reads(self, value: Node) -> Sequence[Access]:
        return [Along((self.axis,))]

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return operands[0].cumsum(1 + self.axis, self.working_dtype(value).numpy)

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        builder = tape.builder

        def flipped(x: Node) -> Node:
            indices = builder.positions(x.space)
            indices[self.axis] = builder.extent(x, self.axis) - 1 - indices[self.axis]
            return builder.gather(x, indices[bool(clock_of(x.space)) :], x.space)

        return flipped(builder.cumulative(flipped(cotangent), self.axis))


@dataclass(frozen=True)
class Sort(Primitive):
    """A row's integer keys from the least up; or their positions, of which equal keys keep the order."""

    gives_positions: bool

    def verify(self, value: Node) -> None:
        (keys,) = value.operands
        result = I32 if self.gives_positions else keys.dtype
        self.require(
            keys.dtype in (I32, I64) and value.dtype is result, "it gives integer keys, or i32 positions"
        )
        self.require(value.space and not clock_of(value.space[-1:]), "its last axis is not time")

    def reads(self, value: Node) -> Sequence[Access]:
        return [Along((len(value.space) - 1,))]

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return (np.argsort if self.gives_positions else np.sort)(operands[0], kind="stable")
