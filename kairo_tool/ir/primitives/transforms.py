"""Fourier transforms, and streams that are cut into frames and joined again."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kairo_tool.ir import size
from kairo_tool.ir.access import (
    Access,
    Along,
    Window,
)
from kairo_tool.ir.dtype import F32, F64
from kairo_tool.ir.maps import Copy, Identity
from kairo_tool.ir.node import Complex, Node, apply, broadcast, constant, node, select
from kairo_tool.ir.primitive import Call, Primitive
from kairo_tool.ir.primitives.gathers import rate_ratio, samples_at
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import clock_of

if TYPE_CHECKING:
    from kairo_tool.ir.gradients.tape import Tape
    from kairo_tool.ir.gradients.transposition import Term

LEAST_WEIGHT = 1e-10
"""Where overlapping windows add up to less, the signal is taken to be 0."""


@dataclass(frozen=True)
class FftInput(Identity):
    """The real parts of the lines, along the axis -1 or -2, that a forward transform takes. The kind is
    "complex", "from_real" or its inverse, "to_real". None of them is scaled."""

    kind: str
    axis: int
    length: Size
    is_whole: bool = False
    """Whether the spectrum of real lines goes on past its middle."""
    arity, is_sink = None, True

    def verify(self, value: Node) -> None:
        super().verify(value)
        self.require(
            value.dtype in (F32, F64) and self.axis in (-1, -2), "it is of floats, along a last axis"
        )
        self.require(len(value.operands) == 2 - (self.kind == "from_real"), "it takes each part once")

    def partners(self, value: Node) -> Hashable:
        return value

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        shape = np.broadcast_shapes((1, *call.shape(value)), *(part.shape for part in operands))
        lines = np.broadcast_to(operands[0], shape).astype(complex)
        lines.imag = operands[1] if len(operands) > 1 else 0
        if self.kind == "to_real":
            result: np.ndarray = np.fft.irfft(lines, call.size(self.length), norm="forward")
        else:
            result = np.fft.fft(lines, axis=self.axis)
        return result.real, result.imag


@dataclass(frozen=True)
class Fft(Primitive):
    """The real or the imaginary `part` of the transform of an `FftInput`."""

    part: int
    can_run_early = False

    def verify(self, value: Node) -> None:
        self.require(value.operands[0].is_a(FftInput), "it takes an fft_input")

    def reads(self, value: Node) -> Sequence[Access]:
        (lines,) = value.operands
        return [Along((len(lines.space) + FftInput.of(lines).axis,))]

    def partners(self, value: Node) -> Hashable:
        return value.operands[0]

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return operands[0][self.part][..., : call.shape(value)[-1]]

    def sources(self, value: Node) -> Sequence[Node]:
        return value.operands[0].operands

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node | None:
        """One transform serves both parts. The real part makes it, unless that has no cotangent."""
        builder, (feed,) = tape.builder, value.operands
        about, other = (
            FftInput.of(feed),
            tape.cotangent(node(Fft(1 - self.part), value.dtype, value.space, feed)),
        )
        if self.part and other is not None:
            return None
        other = broadcast(constant(0, value.dtype), cotangent.space) if other is None else other
        parts = (other, cotangent) if self.part else (cotangent, other)
        z = Complex(*(builder.untimed(part) if len(part.space) == 1 else part for part in parts))
        if about.kind == "complex" or about.is_whole:
            return builder.fft(z, about.axis, inverse=True)[position]
        # Each bin but the first and the middle one stands for two.
        bins = builder.index((value if about.kind == "from_real" else feed).space[-1:], 0)
        is_paired = (bins > 0) & (bins * 2 < builder.number(about.length))
        if about.kind == "to_real":
            part = builder.rfft(z.real, about.length)[position]
            return select(is_paired, part * 2, 0 if position else part)
        halved = Complex(select(is_paired, z.real * 0.5, z.real), select(is_paired, z.imag * 0.5, 0))
        return builder.irfft(halved, about.length)


@dataclass(frozen=True)
class Frame(Identity):
    """A stream cut into rows of `length`, the first of which is at `start`. The rates give the hop."""

    boundary: str
    length: int
    start: int

    def hop(self, value: Node) -> int:
        return rate_ratio(value)[0]

    def verify(self, value: Node) -> None:
        super().verify(value)
        self.require(
            value.space[1:] == (self.length,) and rate_ratio(value)[1] == 1, "it has a row for each hop"
        )
        self.require(self.boundary in ("zero", "mirror"), "its boundary is zero or mirror")

    def reads(self, value: Node) -> Sequence[Access]:
        last = self.start + self.length - 1
        return [Window(self.start, max(last, -self.start) if self.boundary == "mirror" else last)]

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        (stream,), (frame, column) = operands, call.indices(value)
        positions = frame * self.hop(value) + self.start + column
        # A spare frame reaches past the mirror image, into zeros.
        return np.where(
            positions < stream.shape[1] - self.start, samples_at(stream, positions, self.boundary), 0
        )

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Term:
        builder, (stream,), hop = tape.builder, value.operands, self.hop(value)
        # The rows are added up over the stream and its margins, which then go back to where they came from.
        length = size.add(builder.length(stream, 0), -2 * self.start)
        place, back = builder.positions((length, -(-self.length // hop)))
        frame, column = apply("quotient", place, hop) - back, apply("remainder", place, hop) + back * hop
        padded = tape.summed(builder.take(cotangent, [frame, column]), [1])
        return tape.transposed(
            padded, stream.space, [builder.index((length,), 0) + self.start], self.boundary
        )


@dataclass(frozen=True)
class Addend(Copy):
    """The rows that an `OverlapAdd` takes, weighted as in the middle of the stream."""

    hop: int
    is_sink = True


@dataclass(frozen=True)
class OverlapAdd(Identity):
    """The sum of an `Addend`'s rows, `hop` apart. Near the ends, where fewer overlap, it is scaled up by the
    table, whose row k has the squared window summed over the k newest frames."""

    table: str
    length: int
    hop: int

    @property
    def tables(self) -> tuple[str, ...]:
        return (self.table,)

    def weights(self, tables: Mapping[str, bytes]) -> np.ndarray:
        return np.frombuffer(tables[self.table], np.float64).reshape(-1, self.hop)

    def verify(self, value: Node) -> None:
        super().verify(value)
        self.require(value.operands[0].is_a(Addend) and clock_of(value.space), "it makes an addend a stream")

    def reads(self, value: Node) -> Sequence[Access]:
        # A frame is added to the samples ahead as soon as it is there, so none has to be kept.
        return [Window(0, 0)]

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        (rows,), (positions,), weights = operands, call.indices(value), self.weights(call.tables)
        total = np.zeros((len(rows), len(positions) + rows.shape[1] * self.hop + self.length))
        for frame in range(rows.shape[1]):
            total[:, frame * self.hop :][:, : self.length] += rows[:, frame]
        newest, place = np.divmod(positions, self.hop)
        reached, passed = (
            weights[(newest + 1 - n).clip(0, len(weights) - 1), place] for n in (0, rows.shape[1])
        )
        weight = reached - passed
        return np.where(weight < LEAST_WEIGHT, 0, total[:, positions] * (weights[-1, place] / weight))

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        builder, (rows,), weights = tape.builder, value.operands, self.weights(tape.builder.tables)
        frames, table = builder.extent(rows, 0), builder.table(weights, F64)
        now = builder.index((builder.length(cotangent, 0),), 0)
        newest, place = apply("quotient", now, self.hop), apply("remainder", now, self.hop)
        ends = (newest + 1, newest + 1 - frames, constant(len(weights) - 1, newest.dtype))
        reached, passed, steady = (builder.take(table, [end, place], "clamp") for end in ends)
        scale = select(reached - passed < LEAST_WEIGHT, 0, steady / (reached - passed))
        frame, column = builder.positions((builder.length(rows, 0), self.length))
        return builder.take(builder.untimed(cotangent) * scale.cast(value.dtype), [frame * self.hop + column])
