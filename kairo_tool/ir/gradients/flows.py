"""The adjoint of a flow. It keeps the variables at the start of each segment of about sqrt(steps) steps. From
the last segment to the first, it takes the steps again and keeps each, and then goes back through them."""

import functools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from kairo_tool.ir import size
from kairo_tool.ir.builder import zero_like
from kairo_tool.ir.dtype import BOOL, I64
from kairo_tool.ir.gradients.marks import watched
from kairo_tool.ir.gradients.reversal import on_space
from kairo_tool.ir.node import Node, apply, constant, node, select
from kairo_tool.ir.primitives import Carried, Feedback, Result, Step
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Clock, Pace, Space, clock_of

if TYPE_CHECKING:
    from kairo_tool.ir.gradients.tape import Tape

_FEW_STEPS = 8
"""So many are all kept."""


def segment_length(steps: Size) -> Size:
    """If it can, it divides the steps, so that none has to be masked."""
    if not isinstance(steps, int):
        doublings = (size.multiply(size.less(4**k, steps), 2**k) for k in range(16))
        return size.add(functools.reduce(size.add, doublings), 1)
    root = math.isqrt(steps)
    if steps <= _FEW_STEPS:
        return max(steps, 1)
    return next((n for n in range(root, 2 * root) if steps % n == 0), root)


class FlowAdjoint:
    def __init__(self, tape: "Tape", loop: int, active: Sequence[Node]) -> None:
        """`active` are the flow's values and results that lie between the tape's variables and results."""
        self.tape, self.builder, self.program, self.loop = tape, tape.builder, tape.program, loop
        self.steps = self.program.loops[loop].steps
        self.length = segment_length(self.steps)
        self.variables = [v for v in self.program.nodes if v.is_a(Carried) and Carried.of(v).loop == loop]
        self.varied = [v for v in self.variables if v in tape.active and v.dtype.is_float]
        results = ((v, tape.cotangent(v)) for v in active if v.primitive.awaited_loop == loop)
        self.given = {result.operands[0]: cotangent for result, cotangent in results if cotangent is not None}
        """The cotangents of the variables' last values, and of the records."""
        self.records = {v.operands[0]: Result.of(v).every for v in active if v.primitive.awaited_loop == loop}
        inside = [v for v in active if self._is_inside(v) and v not in self.variables]
        read = (x for value in inside for x in tape.sources(value))
        self.captured = list(dict.fromkeys(x for x in read if x in tape.active and not self._is_inside(x)))

    def _is_inside(self, value: Node) -> bool:
        return self.loop in self.tape.flow_around(value)

    def run(self) -> None:
        if not self.given:
            return
        builder, count = self.builder, size.ceil_divide(self.steps, self.length)
        totals = [self._last_cotangent(variable) for variable in self.varied]
        totals += [zero_like(builder.untimed(value)) for value in self.captured]
        if count == 1:
            totals = self._back_through_segment(constant(0, I64), self._initial(), totals)
        else:
            checkpoints = self._checkpoints()

            def segment(done: Node, totals: Sequence[Node]) -> list[Node]:
                number = builder.number(count) - 1 - done
                starts = zip(self._initial(), self._kept(checkpoints, number - 1, "zero"), strict=True)
                values = [select(number.equal(0), initial, kept) for initial, kept in starts]
                return self._back_through_segment(number * builder.number(self.length), values, totals)

            totals = builder.loop(count, totals, segment, self.program.loops[self.loop].place)
        receivers = [*(variable.operands[0] for variable in self.varied), *self.captured]
        for receiver, total in zip(receivers, totals, strict=True):
            self.tape.add(receiver, total)

    def _space(self, variable: Node) -> Space:
        return _whole(self.builder.ended(variable).space)

    def _last_cotangent(self, variable: Node) -> Node:
        return on_space(self.given.get(variable, constant(0, variable.dtype)), self._space(variable))

    def _initial(self) -> list[Node]:
        return [on_space(v.operands[0].operands[0], self._space(v)) for v in self.variables]

    def _checkpoints(self) -> list[Node]:
        builder, kept = self.builder, list[Node]()
        if not any(variable.primitive.stops_flow for variable in self.variables):
            following = (on_space(self.program.updates[v].operands[0], v.space) for v in self.variables)
            return [builder.record(value, self.length, self.loop) for value in following]

        # A flow that ends early would leave the later ones unwritten. Its copy goes on, and changes nothing.
        def step(number: Node, values: Sequence[Node]) -> list[Node]:
            following = self._following(self._step(number, values))
            kept[:] = (builder.record(value, self.length) for value in following)
            return following

        builder.loop(self.steps, self._initial(), step)
        return kept

    def _kept(self, records: Sequence[Node], number: Node, boundary: str = "inside") -> list[Node]:
        rows = (self._row(record, number, boundary) for record in records)
        return [on_space(row, self._space(v)) for row, v in zip(rows, self.variables, strict=True)]

    def _row(self, array: Node, number: Node, boundary: str) -> Node:
        space = array.space[1:]
        return on_space(self.builder.take(array, [number, *self.builder.positions(space)], boundary), space)

    def _back_through_segment(
        self, first: Node, values: Sequence[Node], totals: Sequence[Node]
    ) -> list[Node]:
        builder, history = self.builder, list[Node]()
        is_even, last = size.divides(self.length, self.steps) == 1, builder.number(self.steps) - 1

        def again(done: Node, values: Sequence[Node]) -> list[Node]:
            history[:] = (builder.record(value, 1) for value in values)
            return self._following(
                self._step(first + done if is_even else apply("min", first + done, last), values)
            )

        def back(done: Node, totals: Sequence[Node]) -> list[Node]:
            number = first + (builder.number(self.length) - 1 - done)
            counts = constant(True, BOOL) if is_even else number <= last
            number = number if is_even else apply("min", number, last)
            return self._back_through_step(number, self._kept(history, number - first), totals, counts)

        builder.loop(self.length, values, again)
        return builder.loop(self.length, totals, back)

    def _back_through_step(
        self, number: Node, values: Sequence[Node], totals: Sequence[Node], counts: Node
    ) -> list[Node]:
        """The last segment may have too many steps. Those that do not count change nothing."""
        starts = dict(zip(self.variables, map(watched, values), strict=True))
        outer = {value: watched(value) for value in self.captured}
        copies = self._step(number, list(starts.values()), outer)
        later, sums = totals[: len(self.varied)], totals[len(self.varied) :]
        seeds = [(copies[self.program.updates[v]], c) for v, c in zip(self.varied, later, strict=True)]
        for record, every in self.records.items():
            if every is not None and record in self.given:
                period = self.builder.number(every)
                row = self._row(self.given[record], apply("quotient", number, period), "zero")
                is_kept = (
                    apply("remainder", number + 1, period).equal(0) if every != 1 else constant(True, BOOL)
                )
                seeds.append((copies[record], select(is_kept, row, 0)))
        tape = self.tape.inner(
            (value for value, _ in seeds), [*map(starts.__getitem__, self.varied), *outer.values()]
        )
        for value, cotangent in seeds:
            tape.add(value, select(counts, cotangent, 0))
        tape.run()
        earlier = []
        for variable, cotangent in zip(self.varied, later, strict=True):
            found = tape.cotangent(starts[variable])
            earlier.append(select(counts, zero_like(cotangent) if found is None else found, cotangent))
        return [
            *earlier,
            *(tape.total(value, start) for value, start in zip(outer.values(), sums, strict=True)),
        ]

    def _following(self, copies: Mapping[Node, Node]) -> list[Node]:
        return [on_space(copies[self.program.updates[v]], self._space(v)) for v in self.variables]

    def _step(
        self, number: Node, values: Sequence[Node], outer: Mapping[Node, Node] = {}
    ) -> dict[Node, Node]:
        """A copy of the body, at that step and with those values. It has its own states and inner flows."""
        builder, program = self.builder, self.program
        copies = {
            **outer,
            **dict(zip(self.variables, values, strict=True)),
            node(Step(self.loop), I64, ()): number,
        }
        ends = [*(program.updates[v] for v in self.variables), *(v for v in self.records if v not in copies)]
        loops: dict[int | None, int | None] = {self.loop: builder.current_loop}
        for inner, about in enumerate(program.loops):
            if about.parent in loops:
                loops[inner] = len(builder.loops)
                builder.loops.append(replace(about, parent=loops[about.parent]))
        serials: defaultdict[int, int] = defaultdict(builder.serial)
        numbers: dict[str, Mapping[Any, Any]] = {"loop": loops, "group": serials, "serial": serials}
        body = [v for v in program.nodes if self._is_inside(v) and v not in copies]
        for value in body:
            operands = [copies.get(x, x) for x in value.operands]
            if value in ends:
                copies[value] = on_space(operands[0], _whole(value.space))
                continue
            own = (f.name for f in fields(value.primitive) if f.name in numbers)
            primitive = replace(value.primitive, **{n: numbers[n][getattr(value.primitive, n)] for n in own})
            copies[value] = node(primitive, value.dtype, _whole(value.space), *operands)
        for value in body:
            if (update := program.updates.get(value)) is not None:
                builder.updates[copies[value]] = copies.get(update, update)
            if value.is_a(Feedback):
                builder.feedbacks.add(copies[value])
            if value in self.tape.makers:
                self.tape.makers.setdefault(copies[value], self.tape.makers[value])
        return copies


def _whole(space: Space) -> Space:
    clock = clock_of(space)
    return (Clock(clock.rate, clock.length, max(clock.pace, Pace.WHOLE)), *space[1:]) if clock else space
