"""The builder that built-in ops and plugins expand through, and its primitives for streams and flows."""

import functools
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from kairo_tool.ir import size
from kairo_tool.ir.array_builder import SIZE_OPERATIONS
from kairo_tool.ir.check_builder import CheckBuilder
from kairo_tool.ir.dtype import BOOL, F32, F64, I64, DType
from kairo_tool.ir.matrix_builder import MatrixBuilder
from kairo_tool.ir.node import Node, broadcast, constant, node, select, walk
from kairo_tool.ir.primitives import (
    BOUNDARIES,
    Apply,
    Carried,
    Convolution,
    Delay,
    Feedback,
    Fresh,
    Initial,
    Next,
    Param,
    Polyphase,
    Ramp,
    Record,
    Result,
    Scatter,
    Shift,
    State,
    Step,
    Table,
    Tap,
    Tick,
    TickFraction,
    Toggles,
)
from kairo_tool.ir.program import Loop, needs_whole
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Clock, Space, clock_of, common_space
from kairo_tool.ir.transform_builder import TransformBuilder
from kairo_tool.ir.types import Mismatch
from kairo_tool.ir.variables import NO_OFFENCE


class Builder(TransformBuilder, MatrixBuilder, CheckBuilder):
    def __init__(self, sample_rate: int = 1, first_serial: int = 0) -> None:
        """States and copies are told apart by numbers, which start at `first_serial`."""
        super().__init__(sample_rate)
        self.updates: dict[Node, Node] = {}
        self.feedbacks: set[Node] = set()
        self.loops: list[Loop] = []
        self._serial = itertools.count(first_serial)
        self._current_loop: int | None = None

    @property
    def in_flow(self) -> bool:
        return self._current_loop is not None

    def shift(self, source: Node, offsets: Sequence[int], boundary: str) -> Node:
        """`source[i + offsets]`. Beyond an edge, "reflect" repeats the edge's value and "mirror" does not."""
        if clock_of(source.space) or len(offsets) != len(source.space) or boundary not in BOUNDARIES:
            raise TypeError(f"cannot shift {source} by {offsets} with the boundary {boundary}")
        if not any(offsets):
            return source
        return node(Shift(tuple(map(int, offsets)), boundary), source.dtype, source.space, source)

    def delay(self, source: Node, samples: int) -> Node:
        """`source[n - samples]`, and 0 before the stream's start."""
        if not clock_of(source.space) or samples < 0:
            raise TypeError(f"cannot delay {source} by {samples}")
        if samples == 0:
            return source
        return node(Delay(int(samples)), source.dtype, source.space, source)

    def tap(self, source: Node, delay: Node, least: int, most: int) -> Node:
        """`source[n - delay]`, for an i64 scalar or stream that the caller keeps from `least` to `most`."""
        if not clock_of(source.space) or delay.dtype is not I64 or not 0 <= least <= most:
            raise TypeError(f"cannot delay {source} by {delay}")
        return node(Tap(least, most), source.dtype, common_space((source.space, delay.space)), source, delay)

    def polyphase(self, source: Node, clock: Clock, taps: np.ndarray, start: int) -> Node:
        """The sum of `taps[phase, k] * source[whole + start + k]`, with zeros beyond the source's ends.

        Sample `n` lies at `whole + fraction` in the source. `taps` has a row for each fraction that
        occurs, in order; or else rows for evenly spaced fractions from 0 to 1, which are interpolated.
        """
        if not clock_of(source.space) or not source.dtype.is_float or taps.ndim != 2 or not taps.size:
            raise TypeError(f"cannot filter {source} with taps of shape {taps.shape}")
        name = Table.of(self.table(taps, source.dtype)).table
        return node(Polyphase(name, taps.shape[1], start), source.dtype, (clock,), source)

    def tick(self, source: Node, clock: Clock, offset: int = 0) -> Node:
        """A stream read at another rate: `source[floor(n * from / to) + offset]`, clamped to its ends."""
        if not clock_of(source.space):
            raise TypeError(f"{source} is not a stream")
        return node(Tick("clamp", offset), source.dtype, (clock,), source)

    def extended(self, source: Node, length: Size) -> Node:
        """A stream with zeros after its end, up to a length that is at least its own."""
        source = self.ended(source)
        clock = clock_of(source.space)
        if not clock or len(source.space) != 1:
            raise TypeError(f"{source} is not a stream")
        if clock.length == length:
            return source
        return node(Tick("zero"), source.dtype, (replace(clock, length=length),), source)

    def convolution(self, source: Node, taps: Node) -> Node:
        """The sum of `taps[k] * source[n - k]`, for a tensor of one or more taps."""
        if not clock_of(source.space[-1:]) or len(taps.space) != 1 or taps.dtype is not source.dtype:
            raise TypeError(f"cannot filter {source} with {taps}")
        return node(Convolution(), source.dtype, source.space, source, self.untimed(taps))

    def scatter_add(self, x: Node, places: Node, values: Node) -> Node:
        """`x` with `values[k]` added at the flat position `places[k]`, in order. One below 0 is skipped."""
        if len(places.space) != 1 or places.dtype is not I64 or values.dtype is not x.dtype:
            raise TypeError(f"cannot add {values} to {x} at {places}")
        x = self.untimed(x)
        start = node(Fresh(next(self._serial)), x.dtype, x.space, x)
        return node(Scatter(), x.dtype, x.space, start, places, broadcast(values, places.space))

    def record(self, value: Node, every: Size) -> Node:
        """In a loop's body: the value at the last of `every` so many steps, on a new first axis. It can be
        used after the loop."""
        if (loop := self._current_loop) is None:
            raise TypeError("only a loop can record")
        value = self.untimed(value)
        kept = node(Record(loop, next(self._serial), every), value.dtype, value.space, value)
        count = size.floor_divide(self.loops[loop].steps, size.maximum(every, 1))
        return node(Result(loop, every), value.dtype, (count, *value.space), kept)

    def range_of(self, number: Node) -> tuple[Size, Size] | None:
        """The least and the greatest that an integer scalar is in a call, if sizes and steps decide that."""
        steps = [value for value in walk([number]) if value.is_a(Step)]
        if not steps:
            with suppress(Mismatch):
                return (self.size_of(number, ""),) * 2
            return None
        if number.is_a(Step):
            return 0, size.add(self.loops[Step.of(number).loop].steps, -1)
        if not number.is_a(Apply) or Apply.of(number).function not in ("add", "sub", "mul", "min", "max"):
            return None
        a, b = map(self.range_of, number.operands)
        if not a or not b or (a[0] != a[1] and b[0] != b[1] and len(steps) < 2):
            return None
        corners = [SIZE_OPERATIONS[Apply.of(number).function](m, n) for m in a for n in b]
        return functools.reduce(size.minimum, corners), functools.reduce(size.maximum, corners)

    @property
    def is_reached(self) -> Size:
        """Whether the loops around the present op have any steps."""
        loop, conditions = self._current_loop, []
        while loop is not None:
            conditions.append(size.less(0, self.loops[loop].steps))
            loop = self.loops[loop].parent
        return size.both(*conditions)

    def tick_fraction(self, source_rate: int, clock: Clock, dtype: DType) -> Node:
        """What the floor in `tick` cuts off."""
        return node(TickFraction(source_rate), dtype, (clock,))

    def running_sum(self, increment: Node, clock: Clock) -> Node:
        """The sum of all earlier samples of an i64 scalar or stream. It wraps, so it never loses a digit."""
        if increment.dtype is not I64:
            raise TypeError(f"a running sum is of {I64}, not {increment.dtype}")
        if increment.value == 0:
            return increment
        if not increment.space and not self._is_known_late(increment):
            return node(Ramp(), I64, (clock,), increment)
        (total,) = self.states(1, I64, common_space(((clock,), increment.space)))
        self.update(total, total + increment)
        return total

    def toggles(self, flag: Node, clock: Clock) -> Node:
        """How often a truth value has changed up to each tick, starting from false. Changes count even if
        they come between two ticks: those of a scalar that events set, or of a faster stream."""
        if flag.dtype is not BOOL:
            raise TypeError(f"only truth values toggle, not {flag.dtype}")
        if not flag.space and not self._is_known_late(flag):
            return node(Toggles(), I64, (clock,), flag)
        own = clock_of(flag.space) or Clock(self.sample_rate)
        flag = broadcast(flag, (own,))
        # A scan over f64 is far faster than one over integers, and counts exactly up to 2 ** 53.
        changed = abs(flag.cast(F32) - self.delay(flag.cast(F32), 1)).cast(F64)
        (earlier,) = self.states(1, F64, flag.space)
        self.update(earlier, count := earlier + changed)
        return (count if own.rate == clock.rate else self.tick(count, clock)).cast(I64)

    def _is_known_late(self, scalar: Node) -> bool:
        """Whether events may change it, and yet it is known only once they have all passed."""
        sources = self._sources(scalar)
        return any(map(needs_whole, sources)) and any(value.is_a(Param) for value in sources)

    def _sources(self, value: Node) -> list[Node]:
        return list(walk([value], lambda v: (*v.operands, self.updates.get(v, v))))

    def states(self, count: int, dtype: DType, space: Space, joinable: bool = True) -> list[Node]:
        """Streams that start at 0, and go on together as `update` says.

        If the updates are linear in them, stretches of time run in parallel, and are joined through
        powers of the matrix. Say that they are not `joinable` where those would overflow or cancel.
        """
        if not clock_of(space):
            raise TypeError("only a stream has state")
        group = next(self._serial)
        return [node(State(group, k, bool(joinable)), dtype, space) for k in range(count)]

    def feedback(self, dtype: DType, space: Space) -> Node:
        """A stream that `update` defines later, perhaps in terms of its own past."""
        self.feedbacks.add(stream := node(Feedback(next(self._serial)), dtype, space))
        return stream

    def update(self, stream: Node, value: Node) -> None:
        """Give a state its value at the next sample, or a feedback its value. `value` may depend on it."""
        if not stream.is_a(State, Feedback) or stream in self.updates or value.dtype is not stream.dtype:
            raise TypeError(f"cannot update {stream} with {value}")
        self.updates[stream] = broadcast(value, stream.space)

    def loop(
        self,
        steps: Size,
        initial: Sequence[Node],
        body: Callable[[Node, Sequence[Node]], Sequence[Node]],
        place: int | None = None,
    ) -> list[Node]:
        """Replace `initial` by `body(step, values)`, `steps` times over. `body` is called again if
        it stretches a value's axes."""
        loop, parent = len(self.loops), self._current_loop
        self.loops.append(Loop(steps, parent, place))
        self._current_loop = loop
        spaces = [value.space for value in initial]
        earlier_checks, earlier_requirements = len(self.checks), len(self.requirements)
        while True:
            del self.checks[earlier_checks:], self.requirements[earlier_requirements:]
            carried = [
                _variable(loop, k, value, space)
                for k, (value, space) in enumerate(zip(initial, spaces, strict=True))
            ]
            following = body(node(Step(loop), I64, ()), carried)
            widened = [common_space((a.space, b.space)) for a, b in zip(carried, following, strict=True)]
            if widened == spaces:
                break
            spaces = widened
        self._current_loop = parent
        for k, (variable, value) in enumerate(zip(carried, following, strict=True)):
            self.updates[variable] = node(Next(loop, k), value.dtype, variable.space, value)
        self.checks[earlier_checks:] = [
            check.with_operands([self._first_offence(check.operands[0], loop, k)])
            for k, check in enumerate(dict.fromkeys(self.checks[earlier_checks:]), start=len(carried))
        ]
        return [node(Result(loop), variable.dtype, variable.space, variable) for variable in carried]

    def _first_offence(self, offence: Node, loop: int, number: int) -> Node:
        """Of any of a loop's steps. If it can differ between them, the variable of that number keeps it."""
        sources = self._sources(offence)
        if not any(isinstance(v.primitive, Carried | Step) and v.primitive.loop == loop for v in sources):
            return select(self.number(self.loops[loop].steps) > 0, offence, NO_OFFENCE)
        first = _variable(loop, number, constant(NO_OFFENCE, I64), ())
        self.updates[first] = node(
            Next(loop, number), I64, (), select(first.equal(NO_OFFENCE), offence, first)
        )
        return node(Result(loop), I64, (), first)


def _variable(loop: int, index: int, initial: Node, space: Space) -> Node:
    start = node(Initial(loop, index), initial.dtype, space, initial)
    return node(Carried(loop, index), initial.dtype, space, start)


def zero_like(value: Node) -> Node:
    return broadcast(constant(0, value.dtype), value.space)
