"""Reads of an array at other points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from kairo_tool.ir import size
from kairo_tool.ir.access import (
    SAME_POINT,
    Access,
    Anywhere,
    Neighbour,
    Past,
    Window,
)
from kairo_tool.ir.boundaries import BOUNDARIES, reference_within
from kairo_tool.ir.dtype import I32, I64
from kairo_tool.ir.maps import Apply, Broadcast, Identity
from kairo_tool.ir.node import Node, apply, broadcast, node, select
from kairo_tool.ir.primitive import Call, Cycle, Primitive
from kairo_tool.ir.primitives.ports import Index
from kairo_tool.ir.space import Clock, Rate, Space, clock_of, rate_of

if TYPE_CHECKING:
    from kairo_tool.ir.gradients.tape import Tape
    from kairo_tool.ir.gradients.transposition import Term


def gathered(source: np.ndarray, indices: Sequence[np.ndarray], boundary: str) -> np.ndarray:
    """Each instance of `source` at these indices, which have the result's rank, the batch included."""
    inside, places = np.array(True), []
    for index, length in zip(indices, source.shape[1:], strict=True):
        place, counts = reference_within(index, length, (boundary, boundary))
        inside = inside & counts
        places.append(place)
    padded = np.pad(source, [(0, int(not n)) for n in source.shape]) if not source.size else source
    instance = np.arange(len(source)).reshape(-1, *[1] * (indices[0].ndim - 1))
    return np.asarray(np.where(inside, padded[instance, *places], source.dtype.type(0)))


def samples_at(stream: np.ndarray, positions: np.ndarray, boundary: str = "zero") -> np.ndarray:
    """For positions that all instances share."""
    return gathered(stream, [positions[None]], boundary)


@dataclass(frozen=True)
class Take(Primitive):
    """`source[..., *indices]`. The source's axes that have no index are the result's first. With the
    boundary "inside", the indices are known to be in range."""

    boundary: str
    arity = None

    def verify(self, value: Node) -> None:
        source, *indices = value.operands
        self.require(len(indices) <= len(source.space), "it takes at most an index for each axis")
        self.require(all(index.dtype in (I32, I64) for index in indices), "an index is an integer")
        self.require(self.boundary in (*BOUNDARIES, "inside"), "its boundary is unknown")
        self.require(value.dtype is source.dtype, "it has its source's type")

    def follows(self, value: Node) -> tuple[int | None, ...]:
        """As `Anywhere` has it."""
        source, *indices = value.operands
        kept = (axis - len(value.space) for axis in range(len(source.space) - len(indices)))
        return (*kept, *map(_followed_axis, indices))

    def reads(self, value: Node) -> Sequence[Access]:
        return [Anywhere(self.follows(value)), *[SAME_POINT] * (len(value.operands) - 1)]

    def per_sample(self, value: Node) -> Node | None:
        return None if self.needs_whole_signal(value) else value

    def needs_whole_signal(self, value: Node) -> bool:
        source, *indices = value.operands
        return clock_of(source.space) is not None and len(indices) == len(source.space)

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        source, *indices = operands
        own = zip(call.indices(value), source.shape[1 : source.ndim - len(indices)], strict=False)
        return gathered(source, [*(index[None] * (n != 1) for index, n in own), *indices], self.boundary)

    def sources(self, value: Node) -> Sequence[Node]:
        return value.operands[:1]

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Term:
        source, *indices = value.operands
        space = source.space
        if len(indices) < len(space) and clock_of(space):
            space = (cotangent.space[0], *space[1:])
        return tape.transposed(cotangent, space, indices, self.boundary)


def _followed_axis(index: Node) -> int | None:
    """If the index is a position plus a scalar."""
    while index.is_a(Broadcast) or index.primitive == Apply("add"):
        arrays = [operand for operand in index.operands if operand.space]
        if len(arrays) != 1:
            return None
        index = arrays[0]
    is_position = index.is_a(Index) and index.space[Index.of(index).axis] != 1
    return Index.of(index).axis - len(index.space) if is_position else None


@dataclass(frozen=True)
class Shift(Identity):
    """`source[i + offsets]`."""

    offsets: tuple[int, ...]
    boundary: str

    def verify(self, value: Node) -> None:
        super().verify(value)
        self.require(len(self.offsets) == len(value.space), "it has an offset for each axis")
        self.require(not clock_of(value.space) and self.boundary in BOUNDARIES, "it shifts within a boundary")

    def reads(self, value: Node) -> Sequence[Access]:
        return [Neighbour(self.offsets, self.boundary)]

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        moved = [index[None] + k for index, k in zip(call.indices(value), self.offsets, strict=True)]
        return gathered(operands[0], moved, self.boundary)

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Term:
        builder = tape.builder
        if self.boundary in ("zero", "periodic"):
            return tape.moved(
                cotangent, lambda x: builder.shift(x, [-k for k in self.offsets], self.boundary)
            )
        is_clamped = self.boundary == "reflect" and max(map(abs, self.offsets)) == 1
        indices = [at + k for at, k in zip(builder.positions(value.space), self.offsets, strict=True)]
        return tape.transposed(cotangent, value.space, indices, "clamp" if is_clamped else self.boundary)


@dataclass(frozen=True)
class Delay(Identity):
    """`source[n - samples]`, and 0 before the stream's start."""

    samples: int

    def verify(self, value: Node) -> None:
        super().verify(value)
        self.require(clock_of(value.space) and self.samples > 0, "it delays a stream by 1 or more")

    def reads(self, value: Node) -> Sequence[Access]:
        return [Past(self.samples, self.samples)]

    def past_read(self, value: Node) -> tuple[int, int]:
        return self.samples, self.samples

    def unroll(self, value: Node, cycle: Cycle) -> Node:
        return cycle.past(value.operands[0], self.samples)

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        now, *others = (index[None] for index in call.indices(value))
        return gathered(operands[0], [now - self.samples, *others], "zero")

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        return tape.backwards(cotangent, lambda x: tape.delayed(x, self.samples))


@dataclass(frozen=True)
class Tap(Primitive):
    """`source[n - delay]`, where the delay is an operand that stays from `least` to `most`."""

    least: int
    most: int
    arity = 2

    def verify(self, value: Node) -> None:
        source, delay = value.operands
        self.require(clock_of(source.space) and value.dtype is source.dtype, "it delays a stream")
        self.require(delay.dtype is I64 and 0 <= self.least <= self.most, "a delay is an i64 of 0 or more")

    def reads(self, value: Node) -> Sequence[Access]:
        return [Past(self.least, self.most), SAME_POINT]

    def past_read(self, value: Node) -> tuple[int, int]:
        return self.least, self.most

    def unroll(self, value: Node, cycle: Cycle) -> Node:
        source, delay = value.operands[0], cycle.present(value.operands[1])
        tap = Tap(max(self.least, 1), max(self.most, 1))
        earlier = node(tap, value.dtype, value.space, cycle.delay_line(source), apply("max", delay, 1))
        return earlier if self.least else select(delay.equal(0), cycle.present(source), earlier)

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        (source, delay), (now, *others) = operands, (index[None] for index in call.indices(value))
        return gathered(source, [now - delay, *others], "zero")

    def sources(self, value: Node) -> Sequence[Node]:
        return value.operands[:1]

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Term:
        builder, delay = tape.builder, value.operands[1]
        if not clock_of(delay.space):
            return tape.backwards(cotangent, lambda x: builder.tap(x, delay, self.least, self.most))
        if not tape.in_cycle:
            now, *others = builder.positions(cotangent.space)
            return tape.transposed(cotangent, cotangent.space, [now - delay, *others], "zero")

        # A cycle cannot scatter, so each sample looks at all those that may have read it.
        def collected(x: Node) -> Node:
            lags = builder.positions((*[1] * len(x.space), self.most - self.least + 1))[-1] + self.least
            streams = (builder.with_axes(each, 1) for each in (x, tape.reversed(broadcast(delay, x.space))))
            values, delays = (builder.tap(each, lags, self.least, self.most) for each in streams)
            return builder.reduce(select(delays.equal(lags), values, 0), "sum", axis=-1)

        return tape.backwards(cotangent, collected)


@dataclass(frozen=True)
class Tick(Identity):
    """A stream read at another rate, or past its end: `source[floor(n * from / to) + offset]`."""

    boundary: Literal["clamp", "zero"]
    offset: int = 0

    def verify(self, value: Node) -> None:
        super().verify(value)
        self.require(clock_of(value.space) and clock_of(value.operands[0].space), "it reads a stream")

    def reads(self, value: Node) -> Sequence[Access]:
        # The samples before the start stand for the first, which must be there by then.
        return [Window(self.offset, max(self.offset, 0))]

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        advance, period = rate_ratio(value)
        return samples_at(
            operands[0], call.indices(value)[0] * advance // period + self.offset, self.boundary
        )

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Term:
        index = source_time(tape, value, cotangent) + self.offset
        return tape.transposed(cotangent, space_read(value, cotangent), [index], self.boundary)


@dataclass(frozen=True)
class TakeInTime(Primitive):
    """`source[floor(n * from / to) + offset, *indices]`, for a stream of tensors. The offset is an operand
    that stays from `earliest` to `latest`, and the indices are in range."""

    boundary: Literal["clamp", "zero"]
    earliest: int
    latest: int
    arity = None

    def verify(self, value: Node) -> None:
        source, *indices = value.operands
        self.require(clock_of(value.space) and clock_of(source.space), "it reads a stream")
        self.require(
            len(indices) == len(source.space) > 1, "it takes an offset, and an index for each other axis"
        )
        self.require(all(index.dtype is I64 for index in indices), "an index is an i64")

    def reads(self, value: Node) -> Sequence[Access]:
        return [Window(self.earliest, max(self.latest, 0)), *[SAME_POINT] * (len(value.operands) - 1)]

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        (source, offset, *indices), (advance, period) = operands, rate_ratio(value)
        return gathered(
            source, [call.indices(value)[0] * advance // period + offset, *indices], self.boundary
        )

    def sources(self, value: Node) -> Sequence[Node]:
        return value.operands[:1]

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Term:
        _, offset, *indices = value.operands
        space, index = space_read(value, cotangent), source_time(tape, value, cotangent) + offset
        return tape.transposed(cotangent, space, [index, *indices], self.boundary)


@dataclass(frozen=True)
class TickFraction(Primitive):
    """What the floor in `Tick` cuts off."""

    source_rate: Rate
    arity = 0

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        advance, period = Fraction(self.source_rate, rate_of(value.space)).as_integer_ratio()
        return call.indices(value)[0][None] * advance % period / period


def rate_ratio(value: Node) -> tuple[int, int]:
    """So many samples of the first operand pass in the time of so many of the result."""
    return Fraction(rate_of(value.operands[0].space), rate_of(value.space)).as_integer_ratio()


def source_time(tape: Tape, value: Node, cotangent: Node) -> Node:
    """The position in the first operand at each sample of the result."""
    advance, period = rate_ratio(value)
    return apply("quotient", tape.builder.positions(cotangent.space)[0] * advance, period)


def space_read(value: Node, cotangent: Node) -> Space:
    """That of the first operand, which is read through a window. An endless one ends where the reads do."""
    source, window = value.reads[0]
    clock, own = clock_of(source.space), clock_of(cotangent.space)
    assert clock and own and own.length is not None and isinstance(window, Window)
    reached = size.maximum(window.reached(own.length, Fraction(*rate_ratio(value))), 0)
    return (Clock(clock.rate, reached if clock.length is None else clock.length), *source.space[1:])
