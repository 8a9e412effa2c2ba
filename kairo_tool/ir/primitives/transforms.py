"""Fourier transforms, and streams that are cut into frames and joined again."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kairo_tool.ir.access import (
    Access,
    Along,
    Window,
)
from kairo_tool.ir.dtype import F32, F64
from kairo_tool.ir.maps import Identity
from kairo_tool.ir.node import Node
from kairo_tool.ir.primitive import Call, Primitive
from kairo_tool.ir.primitives.gathers import rate_ratio, samples_at
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import clock_of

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


@dataclass(frozen=True)
class Addend(Identity):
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
