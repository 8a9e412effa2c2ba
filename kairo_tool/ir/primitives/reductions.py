"""Sums, products, maxima and minima: along axes, over the batch, or at given places."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kairo_tool.ir import size
from kairo_tool.ir.access import (
    Access,
    AcrossBatch,
    Along,
    InPlace,
)
from kairo_tool.ir.dtype import F32, I64
from kairo_tool.ir.maps import Copy, Identity
from kairo_tool.ir.node import Node, apply, broadcast, constant, node, select
from kairo_tool.ir.primitive import Call, Primitive
from kairo_tool.ir.space import sizes_of

if TYPE_CHECKING:
    from kairo_tool.ir.gradients.tape import Tape

_FUNCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}


@dataclass(frozen=True)
class Reduction(Identity):
    """The order in which values are combined depends only on the shape."""

    operation: str

    def identity(self, value: Node) -> Node:
        """What an empty array gives."""
        if self.operation in ("sum", "prod"):
            return constant(self.operation == "prod", value.dtype)
        limit = math.inf if value.dtype.is_float else 2 ** (value.dtype.bits - 1)
        return constant(-limit if self.operation == "max" else limit - 1, value.dtype)

    def combine(self, a: Node, b: Node) -> Node:
        return apply(_FUNCTIONS[self.operation], a, b)

    def verify(self, value: Node) -> None:
        super().verify(value)
        self.require(self.operation in _FUNCTIONS, "it takes a sum, a prod, a max or a min")

    def _reduced(self, value: Node, array: np.ndarray, axes: Sequence[int]) -> Any:
        return getattr(np, self.operation)(array, tuple(axes), initial=self.identity(value).value)

    def _shared_out(
        self, tape: Tape, x: Node, result: Node, cotangent: Node, over: Callable[[Node, str], Node]
    ) -> Node:
        """The adjoint. `result` and `cotangent` meet `x` point by point, and so does what `over` reduces."""
        if self.operation == "sum":
            return broadcast(cotangent, x.space)
        if self.operation != "prod":
            is_chosen = x.equal(result)
            return select(is_chosen, cotangent / over(is_chosen.cast(F32), "sum").cast(x.dtype), 0)
        # The product of the others, with no division by 0.
        is_zero = x.equal(0)
        factors, zeros = select(is_zero, 1, x), over(is_zero.cast(F32), "sum")
        others = select(zeros.equal(is_zero.cast(F32)), over(factors, "prod") / factors, 0)
        return tape.scaled(broadcast(cotangent, x.space), others)


@dataclass(frozen=True)
class Reduce(Reduction):
    """Over `count` axes from `axis` on, or over all if that is None. The node's space may keep them, with a
    length of 1."""

    axis: int | None
    count: int = 1

    def axes(self, value: Node) -> tuple[int, ...]:
        rank = len(value.operands[0].space)
        return tuple(range(rank) if self.axis is None else range(self.axis, self.axis + self.count))

    def per_sample(self, value: Node) -> Node | None:
        form = SampleReduce(self.operation, self.axis, self.count)
        return node(form, value.dtype, value.space, *value.operands) if self.axis else None

    def verify(self, value: Node) -> None:
        super().verify(value)
        rank, axes = len(value.operands[0].space), self.axes(value)
        self.require(axes and axes[-1] < rank, "it reduces axes of its operand")
        self.require(len(value.space) in (rank, rank - len(axes)), "it keeps those axes, or drops them")

    def reads(self, value: Node) -> Sequence[Access]:
        return [Along(self.axes(value))]

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        (array,), axes = operands, [1 + axis for axis in self.axes(value)]
        result = self._reduced(value, array, axes)
        return np.expand_dims(result, axes) if len(value.space) == array.ndim - 1 else result

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        builder, (x,), axes = tape.builder, value.operands, self.axes(value)
        left = [axis for axis in range(len(x.space)) if axis not in axes]

        def with_all_axes(reduced: Node) -> Node:
            if len(reduced.space) in (0, len(x.space)):
                return reduced
            return builder.transpose(
                reduced, [left.index(k) if k in left else None for k in range(len(x.space))]
            )

        def over(terms: Node, operation: str) -> Node:
            return builder.reduce(terms, operation, axes[0], keep=True, count=len(axes))

        result = with_all_axes(broadcast(value, cotangent.space))
        return self._shared_out(tape, x, result, with_all_axes(cotangent), over)


@dataclass(frozen=True)
class SampleReduce(Reduce):
    """The same in a cycle of feedback, where it is a loop at each point."""

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return super().evaluate(call, value, operands[0][:, call.indices(value)[0].ravel()])


@dataclass(frozen=True)
class ReduceBatch(Reduction):
    """Over the last batch axis."""

    can_run_early = False

    def is_per_group(self, inherited: bool) -> bool:
        return True

    def reads(self, value: Node) -> Sequence[Access]:
        return [AcrossBatch()]

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return self._reduced(value, _in_groups(call, operands[0]), [1]).repeat(call.group, 0)

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        builder = tape.builder

        def over(terms: Node, operation: str) -> Node:
            return builder.regroup(builder.reduce_batch(terms, operation), reduced=False)

        result, each = (builder.regroup(x, reduced=False) for x in (value, cotangent))
        return self._shared_out(tape, value.operands[0], result, each, over)


@dataclass(frozen=True)
class Regroup(Identity):
    """A group's value for each of its instances; or if `per_group`, its first instance's for the group."""

    per_group: bool
    can_run_early, varies_by_instance = False, True

    def is_per_group(self, inherited: bool) -> bool:
        return self.per_group

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return _in_groups(call, operands[0])[:, 0].repeat(call.group, 0)

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        return cotangent if self.per_group else tape.builder.reduce_batch(cotangent, "sum")


def _in_groups(call: Call, array: np.ndarray) -> np.ndarray:
    shape = array.shape[1:]
    return np.broadcast_to(array, (call.instances, *shape)).reshape(
        call.instances // call.group, call.group, *shape
    )


@dataclass(frozen=True)
class Fresh(Copy):
    """A copy of the operand, for one reader to change in place."""

    serial: int
    is_sink = True


@dataclass(frozen=True)
class Scatter(Primitive):
    """A `Fresh` array with `values[k]` added at the flat position `places[k]`, in order. A place below 0 is
    skipped."""

    arity = 3

    def verify(self, value: Node) -> None:
        start, places, values = value.operands
        self.require(start.is_a(Fresh) and start.space == value.space, "it adds to a fresh copy")
        self.require(places.dtype is I64 and len(places.space) == 1, "the places are a vector of i64")
        self.require(value.dtype is start.dtype is values.dtype, "it has its operands' type")

    def reads(self, value: Node) -> Sequence[Access]:
        return [InPlace(), Along((0,)), Along((0,))]

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        totals, places, values = (np.broadcast_to(x, (call.instances, *x.shape[1:])) for x in operands)
        totals = totals.copy()
        for total, at, addends in zip(totals, places, values, strict=True):
            np.add.at(total.reshape(-1), at[at >= 0], addends[at >= 0])
        return totals

    def sources(self, value: Node) -> Sequence[Node]:
        return value.operands[::2]

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        builder = tape.builder
        flat = builder.reshape(cotangent, [size.multiply(*sizes_of(value.space))])
        return builder.take(flat, [value.operands[1]]) if position else cotangent
