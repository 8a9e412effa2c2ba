"""The primitives of Fourier transforms, and of cutting a stream into frames and joining them again."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from kairo_tool.ir import size
from kairo_tool.ir.array_builder import ArrayBuilder
from kairo_tool.ir.dtype import F32, F64
from kairo_tool.ir.maps import Broadcast
from kairo_tool.ir.node import Complex, Node, broadcast, node
from kairo_tool.ir.primitives import Addend, Fft, FftInput, Frame, OverlapAdd, Table
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Clock, Pace, Space, clock_of, common_space

LONGEST_TRANSFORM = 2**28


class TransformBuilder(ArrayBuilder):
    def fft(self, z: Complex, axis: int = -1, inverse: bool = False, pace: Pace = Pace.WHOLE) -> Complex:
        """The discrete Fourier transform along the last axis or the one before. Neither direction is
        scaled. If `z` is a stream, the result's clock has that `pace`."""
        space = common_space(part.space for part in z)
        if axis not in (-1, -2) or (axis == -2 and clock_of(space)):
            raise TypeError(f"cannot transform the axis {axis} of {z.real}")
        parts = [broadcast(part, space) for part in z]
        is_real = (z.imag.operands[0] if z.imag.is_a(Broadcast) else z.imag).value == 0
        if len(space) == 1 and clock_of(space):
            parts = [self.whole(part) for part in parts]
            space = (replace(clock, pace=pace),) if (clock := clock_of(parts[0].space)) else space
        if is_real and axis == -1 and not (inverse or clock_of(space[-1:])):
            return Complex(*self._transform(parts[:1], "from_real", -1, self.length(parts[0], -1), space))
        # With the parts swapped, before and after, the forward transform is the inverse.
        order = -1 if inverse else 1
        results = self._transform(parts[::order], "complex", axis, self.length(parts[0], axis), space)
        return Complex(*results[::order])

    def rfft(self, x: Node, length: Size) -> Complex:
        """The first `length // 2 + 1` bins of real rows of that length."""
        bins = size.add(size.floor_divide(length, 2), 1)
        return Complex(*self._transform([x], "from_real", -1, length, (*x.space[:-1], bins)))

    def irfft(self, z: Complex, length: Size) -> Node:
        """The rows that `rfft` would have come from, times their length."""
        space = common_space(part.space for part in z)
        parts = [broadcast(part, space) for part in z]
        return self._transform(parts, "to_real", -1, length, (*space[:-1], length))[0]

    def _transform(self, parts: list[Node], kind: str, axis: int, length: Size, space: Space) -> list[Node]:
        dtype = parts[0].dtype
        if dtype not in (F32, F64) or (kind != "complex" and clock_of(parts[0].space[-1:])):
            raise TypeError(f"cannot transform {parts[0]}")
        fits = size.both(size.less(0, length), size.less(length, LONGEST_TRANSFORM + 1))
        self.require(fits, f"a transform takes from 1 to {LONGEST_TRANSFORM:,} values, not %ld", length)
        is_whole = kind == "from_real" and space[-1] == length
        feed = node(FftInput(kind, axis, length, is_whole), dtype, parts[0].space, *parts)
        return [node(Fft(part), dtype, space, feed) for part in range(2)]

    def frames(
        self, x: Node, length: int, hop: int, margin: int = 0, boundary: str = "zero", extra: Size = 0
    ) -> Node:
        """Every whole row of `length` samples, `hop` apart, of a stream with a `margin` added at both
        ends, which is "zero" or a "mirror" image; and `extra` more rows, which reach into zeros."""
        x = self.ended(x)
        clock = clock_of(x.space)
        if not clock or len(x.space) != 1 or boundary not in ("zero", "mirror"):
            raise TypeError(f"cannot cut {x} into frames with the boundary {boundary}")
        spare = size.add(self.length(x, 0), 2 * margin - length)
        count = size.add(size.maximum(size.add(size.floor_divide(spare, hop), 1), 0), extra)
        space = (Clock(Fraction(clock.rate, hop), count, min(clock.pace, Pace.WHOLE)), length)
        return node(Frame(boundary, length, -margin), x.dtype, space, x)

    def overlap_add(self, rows: Node, window: np.ndarray, hop: int, clock: Clock) -> Node:
        """The sum of the windowed rows, `hop` apart, over that of the squared window, which must leave
        no gaps. The clock must last at least as long as the rows, and be whole unless it keeps their time."""
        frames = clock_of(rows.space)
        in_time = frames and frames.rate * hop == clock.rate
        if len(rows.space) != 2 or not (in_time or clock.pace is Pace.WHOLE):
            raise TypeError(f"cannot add {rows} up on {clock}")
        squares = np.pad(window**2, (0, -len(window) % hop)).reshape(-1, hop)
        steady = np.resize(squares.sum(axis=0), len(window))
        weighted = rows * self.table(window / steady, rows.dtype)
        addend = node(Addend(hop), rows.dtype, rows.space, weighted)
        # At the ends fewer windows overlap. The running sums give any run of them.
        sums = Table.of(self.table(np.cumsum(np.pad(squares, ((1, 0), (0, 0))), axis=0), F64)).table
        return node(OverlapAdd(sums, len(window), hop), rows.dtype, (clock,), addend)
