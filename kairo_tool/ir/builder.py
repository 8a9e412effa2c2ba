"""The builder that built-in ops and plugins expand through, and its primitives for streams and flows."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from typing import Literal

import numpy as np

from kairo_tool.ir import size
from kairo_tool.ir.array_builder import SIZE_OPERATIONS
from kairo_tool.ir.boundaries import Sides
from kairo_tool.ir.check_builder import CheckBuilder
from kairo_tool.ir.dtype import BOOL, F32, F64, I64, DType
from kairo_tool.ir.matrix_builder import MatrixBuilder
from kairo_tool.ir.node import Node, apply, broadcast, constant, interpolate, node, select, walk
from kairo_tool.ir.primitives import (
    BOUNDARIES,
    Apply,
    Broadcast,
    Carried,
    Cast,
    Convolution,
    Delay,
    Feedback,
    Index,
    Initial,
    Next,
    Param,
    Polyphase,
    Ramp,
    Record,
    Result,
    Shift,
    State,
    Step,
    Table,
    Take,
    TakeInTime,
    Tap,
    Tick,
    TickFraction,
    Toggles,
)
from kairo_tool.ir.program import Loop, needs_whole
from kairo_tool.ir.shape_builder import ShapeBuilder
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Clock, Rate, Space, clock_of, common_space, rate_of
from kairo_tool.ir.transform_builder import TransformBuilder
from kairo_tool.ir.types import Mismatch
from kairo_tool.ir.variables import NO_OFFENCE


class Builder(TransformBuilder, MatrixBuilder, CheckBuilder, ShapeBuilder):
    """Makes the primitives that an op expands into. `Op.expand` is given one."""

    def __init__(self, sample_rate: int = 1, first_serial: int = 0) -> None:
        """States and copies are told apart by numbers, which start at `first_serial`."""
        super().__init__(sample_rate)
        self.updates: dict[Node, Node] = {}
        self.feedbacks: set[Node] = set()
        self.loops: list[Loop] = []
        self._serial = itertools.count(first_serial)
        self.current_loop: int | None = None
        self._stopping: set[int] = set()
        """The loops that may end early."""
        self._sums: dict[tuple[Node, Clock], Node] = {}
        self.fenced: set[Node] = set()
        """The params that an `at` changes."""

    @property
    def in_flow(self) -> bool:
        return self.current_loop is not None

    def shift(self, source: Node, offsets: Sequence[int], boundary: str) -> Node:
        """`source[i + offsets]`. Beyond an edge, "reflect" repeats the edge's value and "mirror" does not."""
        if clock_of(source.space) or len(offsets) != len(source.space) or boundary not in BOUNDARIES:
            raise TypeError(f"cannot shift {source} by {offsets} with the boundary {boundary}")
        if not any(offsets):
            return source
        return node(Shift(tuple(map(int, offsets)), boundary), source.dtype, source.space, source)

    def shift_on_grid(self, source: Node, offsets: Sequence[int], sides: Sequence[Sides]) -> Node:
        """`shift`, with a boundary for each side of each axis."""
        met = [pair[offset > 0] if offset else None for pair, offset in zip(sides, offsets, strict=True)]
        for boundary in dict.fromkeys(filter(None, met)):
            source = self.shift(
                source, [k * (own == boundary) for k, own in zip(offsets, met, strict=True)], boundary
            )
        return source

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

    def samples_at(self, stream: Node, time: Node, space: Space, may_miss: bool) -> Node:
        """A whole stream at these times, and 0 outside it. One that only widens, delays or picks from another
        array is not made: that array is read."""
        x, *indices = stream.operands or [stream]
        match stream.primitive:
            case Cast() if x.dtype.size <= stream.dtype.size and x.space == stream.space:
                return self.samples_at(x, time, space, may_miss).cast(stream.dtype)
            case Broadcast() if only_renames(stream):
                return self.samples_at(x, time, space, may_miss)
            case Delay(samples) if not may_miss:
                return self.samples_at(x, time - samples, space, may_miss=True)
            case Take("inside") if clock_of(x.space) and len(indices) == len(x.space) - 1 and len(space) == 1:
                if not any(index.space for index in map(_unstretched, indices)):
                    return self.gather(x, [time, *indices], space, "zero" if may_miss else "inside")
        return self.gather(
            stream, [time, *self.positions(space)[1:]], space, "zero" if may_miss else "inside"
        )

    def polyphase(self, source: Node, clock: Clock, taps: np.ndarray, start: int) -> Node:
        """The sum of `taps[phase, k] * source[whole + start + k]`, with zeros beyond the source's ends.

        Sample `n` lies at `whole + fraction` in the source. `taps` has a row for each fraction that
        occurs, in order; or else rows for evenly spaced fractions from 0 to 1, which are interpolated.
        """
        if not clock_of(source.space) or not source.dtype.is_float or taps.ndim != 2 or not taps.size:
            raise TypeError(f"cannot filter {source} with taps of shape {taps.shape}")
        if len(source.space) > 1:
            return self._polyphase_of_tensors(source, clock, taps, start)
        name = Table.of(self.table(taps, source.dtype)).table
        return node(Polyphase(name, taps.shape[1], start), source.dtype, (clock,), source)

    def _polyphase_of_tensors(self, source: Node, clock: Clock, taps: np.ndarray, start: int) -> Node:
        now, k, *others = self.positions((clock, taps.shape[1], *source.space[1:]))
        advance, period = Fraction(rate_of(source.space), clock.rate).as_integer_ratio()
        weights = self.polyphase_taps(taps, source.dtype, now * advance, period, k)
        samples = self.take_in_time(source, clock, k + start, others, range(start, start + taps.shape[1]))
        return self.reduce(weights * samples, "sum", axis=1)

    def polyphase_taps(self, taps: np.ndarray, dtype: DType, time: Node, period: int, k: Node) -> Node:
        """The tap `k` for a sample that lies at `time / period` in the source."""
        table, phase = self.table(taps, dtype), apply("remainder", time, period)
        if len(taps) == period:
            return self.take(table, [phase, k], "inside")
        row, between = (apply(f, phase * (len(taps) - 1), period) for f in ("quotient", "remainder"))
        rows = (self.take(table, [row + step, k], "inside") for step in (0, 1))
        return interpolate(next(rows), next(rows), between.cast(dtype) * (1 / period))

    def take_in_time(
        self,
        source: Node,
        clock: Clock,
        offset: Node,
        indices: Sequence[Node],
        reach: range,
        boundary: Literal["clamp", "zero"] = "zero",
    ) -> Node:
        """`source[floor(n * from / to) + offset, *indices]`, of a stream of tensors. The offset stays within
        `reach`, and the indices within their axes."""
        space = common_space(index.space for index in (offset, *indices))
        space = common_space((space, (clock, *[1] * (len(space) - 1))))
        return node(TakeInTime(boundary, reach[0], reach[-1]), source.dtype, space, source, offset, *indices)

    def tick(self, source: Node, clock: Clock, offset: int = 0) -> Node:
        """A stream read at another rate: `source[floor(n * from / to) + offset]`, clamped to its ends."""
        if not clock_of(source.space):
            raise TypeError(f"{source} is not a stream")
        return self._ticks(source, clock, offset, "clamp")

    def _ticks(self, source: Node, clock: Clock, offset: int, boundary: Literal["clamp", "zero"]) -> Node:
        if len(source.space) == 1:
            return node(Tick(boundary, offset), source.dtype, (clock,), source)
        others = self.positions((clock, *source.space[1:]))[1:]
        return self.take_in_time(
            source, clock, constant(offset, I64), others, range(offset, offset + 1), boundary
        )

    def extended(self, source: Node, length: Size) -> Node:
        """A stream with zeros after its end, up to a length that is at least its own."""
        source = self.ended(source)
        clock = clock_of(source.space)
        if not clock:
            raise TypeError(f"{source} is not a stream")
        if clock.length == length:
            return source
        return self._ticks(source, replace(clock, length=length), 0, "zero")

    def convolution(self, source: Node, taps: Node) -> Node:
        """The sum of `taps[k] * source[n - k]`, for a tensor of one or more taps."""
        if len(source.space) > 1:
            raise Mismatch(
                "taps that come at run time cannot filter a stream of tensors", "take constant ones"
            )
        if not clock_of(source.space) or len(taps.space) != 1 or taps.dtype is not source.dtype:
            raise TypeError(f"cannot filter {source} with {taps}")
        return node(Convolution(), source.dtype, source.space, source, self.untimed(taps))

    def record(self, value: Node, every: Size, loop: int | None = None) -> Node:
        """In a loop's body: the value at the last of `every` so many steps, on a new first axis. It can be
        used after the loop. For one that is finished, give its number."""
        if (loop := self.current_loop if loop is None else loop) is None:
            raise TypeError("only a loop can record")
        value = self.untimed(value)
        kept = node(Record(loop, self.serial(), every), value.dtype, value.space, value)
        count = size.floor_divide(self.loops[loop].steps, size.maximum(every, 1))
        return node(Result(loop, every), value.dtype, (count, *value.space), kept)

    def range_of(self, number: Node) -> tuple[Size, Size] | None:
        """The least and the greatest that an integer is in a call, if sizes, steps and positions decide
        that."""
        if not (counters := _counters_in(number)):
            with suppress(Mismatch):
                return (self.size_of(_unstretched(number), ""),) * 2
            return None
        match number.primitive:
            case Step(loop) if loop not in self._stopping:
                return 0, size.add(self.loops[loop].steps, -1)
            case Index(axis) if not isinstance(number.space[axis], Clock):
                return 0, size.add(self.length(number, axis), -1)
            case Broadcast():
                return self.range_of(number.operands[0])
            case Apply("neg"):
                return self.range_of(0 - number.operands[0])
            case Apply(function) if function in SIZE_OPERATIONS:
                a, b = map(self.range_of, number.operands)
                # With a counter on both sides, the corners need not be reached.
                is_tight = len(counters) == sum(len(_counters_in(x)) for x in number.operands)
                if a and b and is_tight and (function != "floor_quotient" or number.operands[1].value):
                    corners = [SIZE_OPERATIONS[function](m, n) for m in a for n in b]
                    if function in ("add", "sub"):
                        return corners[function == "sub"], corners[3 - (function == "sub")]
                    return functools.reduce(size.minimum, corners), functools.reduce(size.maximum, corners)
        return None

    @contextmanager
    def only_where(self, is_running: Node) -> Iterator[None]:
        """In a loop: the checks that are made within count only for the instances that are still running."""
        earlier = len(self.checks)
        yield
        for k, check in list(enumerate(self.checks))[earlier:]:
            self.checks[k] = check.with_operands([select(is_running, check.operands[0], NO_OFFENCE)])

    @property
    def is_reached(self) -> Size:
        """Whether the loops around the present op have any steps."""
        loop, conditions = self.current_loop, []
        while loop is not None:
            conditions.append(size.less(0, self.loops[loop].steps))
            loop = self.loops[loop].parent
        return size.both(*conditions)

    def tick_fraction(self, source_rate: Rate, clock: Clock, dtype: DType) -> Node:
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
        if (increment, clock) not in self._sums:
            (total,) = self.states(1, I64, common_space(((clock,), increment.space)))
            self.update(total, total + increment)
            self._sums[increment, clock] = total
        return self._sums[increment, clock]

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

    def is_fenced(self, value: Node) -> bool:
        """Whether it depends on a param that an `at` changes."""
        return bool(self.fenced) and not self.fenced.isdisjoint(self._sources(value))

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
        group = self.serial()
        return [node(State(group, k, bool(joinable)), dtype, space) for k in range(count)]

    def feedback(self, dtype: DType, space: Space) -> Node:
        """A stream that `update` defines later, perhaps in terms of its own past."""
        self.feedbacks.add(stream := node(Feedback(self.serial()), dtype, space))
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
        stops: bool = False,
    ) -> list[Node]:
        """Replace `initial` by `body(step, values)`, `steps` times over. `body` is called again if
        it stretches a value's axes. If the loop `stops`, the last value is an i64 scalar. Once that is -1 the
        steps change nothing more, and when it is so in all instances the rest may be left out."""
        loop, parent = len(self.loops), self.current_loop
        self.loops.append(Loop(steps, parent, place))
        self.current_loop = loop
        self._stopping |= {loop} if stops else set()
        spaces = [value.space for value in initial]
        earlier_checks, earlier_requirements = len(self.checks), len(self.requirements)
        while True:
            del self.checks[earlier_checks:], self.requirements[earlier_requirements:]
            carried = [
                _variable(loop, k, value, space, stops and k == len(initial) - 1)
                for k, (value, space) in enumerate(zip(initial, spaces, strict=True))
            ]
            following = body(node(Step(loop), I64, ()), carried)
            widened = [common_space((a.space, b.space)) for a, b in zip(carried, following, strict=True)]
            if widened == spaces:
                break
            spaces = widened
        self.current_loop = parent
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
        # An inner loop has a greater number, and its results lie within this one.
        if not any(isinstance(v.primitive, Carried | Step) and v.primitive.loop >= loop for v in sources):
            return select(self.number(self.loops[loop].steps) > 0, offence, NO_OFFENCE)
        first = _variable(loop, number, constant(NO_OFFENCE, I64), ())
        self.updates[first] = node(
            Next(loop, number), I64, (), select(first.equal(NO_OFFENCE), offence, first)
        )
        return node(Result(loop), I64, (), first)


def _variable(loop: int, index: int, initial: Node, space: Space, stops: bool = False) -> Node:
    start = node(Initial(loop, index), initial.dtype, space, initial)
    return node(Carried(loop, index, stops), initial.dtype, space, start)


def _counters_in(number: Node) -> set[object]:
    """The loops and the axes that it counts along."""
    leaves = (value for value in walk([number]) if value.is_a(Step, Index))
    return {Index.of(leaf).axis - len(leaf.space) if leaf.space else leaf for leaf in leaves}


def _unstretched(number: Node) -> Node:
    return _unstretched(number.operands[0]) if number.is_a(Broadcast) else number


def only_renames(x: Node) -> bool:
    """Whether it is a broadcast that stretches no axis, and ends no stream."""
    if not x.is_a(Broadcast) or len(own := x.operands[0].space) != len(x.space):
        return False
    lengths = (axis.length if isinstance(axis, Clock) else axis for axis in own)
    return not any(n is None or n == 1 or size.is_at_most_one(n) for n in lengths)


def zero_like(value: Node) -> Node:
    """Zeros with the value's type and axes."""
    return broadcast(constant(0, value.dtype), value.space)
