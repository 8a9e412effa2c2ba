"""FIR filters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kairo_tool.diagnostics import CompileError
from kairo_tool.ir import size
from kairo_tool.ir.access import (
    Access,
    Along,
    Window,
)
from kairo_tool.ir.dtype import F32, F64, I64
from kairo_tool.ir.maps import Identity
from kairo_tool.ir.node import Complex, Node, apply, broadcast, constant, mul_add, node, select
from kairo_tool.ir.primitive import Call, Cycle, Primitive
from kairo_tool.ir.primitives.gathers import rate_ratio, samples_at, space_read
from kairo_tool.ir.space import clock_of

if TYPE_CHECKING:
    from kairo_tool.ir.gradients.tape import Tape

MOST_TAPS_IN_A_CYCLE = 1024


@dataclass(frozen=True)
class Polyphase(Identity):
    """The sum of `taps[phase, k] * source[whole + start + k]`, where the result's sample lies at
    `whole + fraction` in the source. The table has a row of `length` taps for each fraction that occurs;
    or else rows for evenly spaced fractions from 0 to 1, which are interpolated."""

    table: str
    length: int
    start: int

    @property
    def tables(self) -> tuple[str, ...]:
        return (self.table,)

    def taps(self, value: Node, tables: Mapping[str, bytes]) -> np.ndarray:
        return np.frombuffer(tables[self.table], value.dtype.numpy).reshape(-1, self.length)

    def ratio(self, value: Node) -> tuple[int, int]:
        """So many inputs pass in the time of so many outputs."""
        return rate_ratio(value)

    def verify(self, value: Node) -> None:
        super().verify(value)
        self.require(value.dtype.is_float and clock_of(value.operands[0].space), "it filters a float stream")

    def reads(self, value: Node) -> Sequence[Access]:
        return [Window(self.start, self.start + self.length - 1)]

    def past_read(self, value: Node) -> tuple[int, int]:
        return -self.start - self.length + 1, -self.start

    def unroll(self, value: Node, cycle: Cycle) -> Node:
        if self.length > MOST_TAPS_IN_A_CYCLE:
            message = f"a filter inside a cycle has more taps than the limit of {MOST_TAPS_IN_A_CYCLE}"
            raise CompileError.at(0, message)
        (source,), (oldest, *taps) = value.operands, self.taps(value, cycle.tables).ravel().tolist()
        total: Node = cycle.past(source, -self.start) * oldest
        for newer, tap in enumerate(taps, start=1):
            total = mul_add(cycle.past(source, -self.start - newer), tap, total)
        return total

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        (advance, period), taps = self.ratio(value), self.taps(value, call.tables).astype(float)
        whole, phase = np.divmod(call.indices(value)[0] * advance, period)
        row, between = np.divmod(phase * (period if len(taps) == period else len(taps) - 1), period)
        following = np.minimum(row + 1, len(taps) - 1)
        weights = (tap[row] + (tap[following] - tap[row]) * (between / period) for tap in taps.T)
        return sum(w * samples_at(operands[0], whole + k) for k, w in enumerate(weights, self.start))

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        builder, (advance, period) = tape.builder, self.ratio(value)
        if advance == period and self.start + self.length <= 1:
            return tape.backwards(cotangent, lambda x: node(self, x.dtype, x.space, x))
        # Each sample of the source gathers from the results whose taps cover it, from the last of them back.
        length = builder.length(broadcast(constant(0, value.dtype), space_read(value, cotangent)), 0)
        space = (length, -(-self.length * period // advance))
        sample, back = builder.positions(space)
        result = apply("floor_quotient", (sample - self.start + 1) * period - 1, advance) - back
        time = apply("max", result, 0) * advance
        k = sample - self.start - apply("quotient", time, period)
        is_covered = (k >= 0) & (k < self.length)
        taps = self.taps(value, builder.tables)
        weights = builder.polyphase_taps(taps, value.dtype, time, period, select(is_covered, k, 0))
        return tape.summed(select(is_covered, weights * builder.take(cotangent, [result]), 0), [1])


@dataclass(frozen=True)
class Convolution(Primitive):
    """The sum of `taps[k] * source[n - k]`, for taps that come with the call."""

    arity = 2

    def verify(self, value: Node) -> None:
        source, taps = value.operands
        self.require(clock_of(source.space[-1:]) and len(taps.space) == 1, "it takes a stream and a vector")
        self.require(value.dtype is source.dtype is taps.dtype, "it has its operands' type")

    def reads(self, value: Node) -> Sequence[Access]:
        # Its kernels keep what they need of the past, since its length is not known here.
        return [Window(0, 0), Along((0,))]

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        (source, taps), (positions,) = operands, call.indices(value)
        return sum(
            tap[:, None] * samples_at(source, positions - k) for k, tap in enumerate(taps.astype(float).T)
        )

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        builder, (source, taps) = tape.builder, value.operands
        if position == 0:
            taps = tape.spared(taps, tape.is_used(cotangent, [0]))
            return tape.backwards(cotangent, lambda x: builder.convolution(x, taps))
        # The correlation of the two streams, through transforms that are too long for it to wrap round.
        length = size.power_of_two(size.add(builder.length(cotangent, 0), builder.length(taps, 0)))
        dtype, places = F64 if value.dtype is F64 else F32, builder.index((length,), 0)
        seed, samples = (builder.take(broadcast(x, cotangent.space), [places]) for x in (cotangent, source))
        used = builder.cumulative(seed.differs(0).cast(I64), 0)
        reached = builder.take(used, [places + builder.extent(taps, 0) - 1], "clamp")
        samples = tape.spared(samples, reached > builder.take(used, [places - 1]))
        a, b = (builder.rfft(x.cast(dtype), length) for x in (seed, samples))
        product = Complex(a.real * b.real + a.imag * b.imag, a.imag * b.real - a.real * b.imag)
        lags = builder.take(builder.irfft(product, length), builder.positions(taps.space), "inside")
        return lags / builder.number(length).cast(dtype)
