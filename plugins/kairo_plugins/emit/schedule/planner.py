"""Writes a scene's plan. The target turns each piece of work into launches."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from kairo_plugins.emit.kernel import work
from kairo_plugins.emit.schedule import plan
from kairo_plugins.emit.schedule.fusion import Kernel, Repeat, Schedule, fuse
from kairo_plugins.emit.schedule.plan import FINAL, Plan, Require, Set, Step, port_variable
from kairo_plugins.emit.schedule.recurrences import shortest_delay
from kairo_plugins.emit.schedule.stages import Driver
from kairo_plugins.emit.schedule.storage import Buffer, Storage, aim
from kairo_plugins.emit.schedule.timing import time_streams
from kairo_tool.api import Node, Size, primitives, size

MOST_SAMPLES = 2**62
"""Of a position times a rate."""


@dataclass(frozen=True)
class Stencil:
    """A flow whose every step is one kernel over a field."""

    job: work.Compute
    steps: Size
    counter: str
    reach: int
    """How far along the first axis it reads its variables."""
    buffers: Sequence[tuple[Buffer, Buffer]]
    """Each variable's at the start of a step, and at its end."""
    aim: Sequence[Step]
    """Points those at the right memory for the step that `counter` holds."""


class Target(Protocol):
    def map(self, job: work.Work) -> Sequence[Step]:
        """Work whose points are independent."""

    def sequential(self, job: work.Work) -> Sequence[Step]:
        """Work that goes through each row in order."""

    def recurrence(self, job: work.Compute) -> Sequence[Step]:
        """A kernel whose states are not linear, or that reads its own past."""

    def window(self, job: work.Work, width: int) -> Sequence[Step]:
        """Work whose points depend only on those at least `width` columns before."""

    def scan(self, job: work.Compute) -> Sequence[Step]:
        """A kernel whose states are linear."""

    def polyphase(self, storage: Storage, value: Node) -> Sequence[Step]: ...

    def stencil(self, stencil: Stencil) -> Sequence[Step]:
        """All steps of the flow."""


@dataclass(frozen=True)
class Planned:
    plan: Plan
    tables: Mapping[str, bytes]
    signature: Mapping[str, Any]
    """The program's, with its latency in samples at its own rate."""


def make_plan(program: primitives.Program, target: Target) -> Planned:
    planner = _Planner(program, target)
    timings, rate = planner.storage.fusion.timings, planner.rate
    lags = [
        size.rescale(-timings[out].lead, timings[out].rate, rate)
        for out in planner.program.outputs
        if out in timings
    ]
    latency = functools.reduce(size.maximum, [0, *lags])
    return Planned(planner.plan, planner.storage.tables, {**program.signature, "latency": latency})


class _Planner:
    def __init__(self, program: primitives.Program, target: Target) -> None:
        self.program, timings = time_streams(program)
        self.target, self.plan = target, Plan()
        self.rate: int = program.signature["sample_rate"]
        self.storage = Storage(fuse(self.program, timings), self.plan)
        self.plan.measure += self._sizes()
        self._streams()
        self.plan.measure += self._output_extents()
        self.plan.segment += self._steps(self.storage.fusion.schedule)
        self._carry_over()

    def _sizes(self) -> Iterator[Step]:
        """Reads the inputs' sizes, and checks them."""
        ports = self.program.signature["inputs"]
        streams = [port for port in ports if port["kind"] == "stream"]
        count = port_variable(streams[0]["name"], 0) if streams else plan.COUNT
        most = MOST_SAMPLES // max([self.rate, *(timing.rate for timing in self.storage.windows)])
        yield Require(
            size.both(size.less(-1, count), size.less(count, most)), "cannot process %ld samples", (count,)
        )
        yield Set(primitives.SAMPLES, size.add(plan.SEEN, count))

        totals = {primitives.SAMPLES}
        for port in ports:
            name = port["name"]
            for axis, declared in enumerate(port["shape"]):
                extent, variable = port_variable(name, axis), primitives.axis_variable(name, axis)
                if isinstance(declared, int):
                    message = f"axis {axis} of '{name}' must be {declared} long, not %ld"
                    yield Require(size.equal(extent, declared), message, (extent,))
                else:
                    yield Require(
                        size.less(-1, extent), f"axis {axis} of '{name}' cannot be %ld long", (extent,)
                    )
                if port not in streams[1:]:
                    yield Set(variable, extent)
                    continue
                before, now = (
                    size.rescale(n, self.rate, port["sample_rate"]) for n in (plan.SEEN, primitives.SAMPLES)
                )
                leader = streams[0]["name"]
                message = f"'{name}' has %ld samples in this block, but needs %ld to keep up with '{leader}'"
                yield Set(variable, size.add(before, extent))
                yield Require(
                    size.select(FINAL, 1, size.equal(variable, now)),
                    message,
                    (extent, size.subtract(now, before)),
                )
                totals.add(variable)

        for requirement in self.program.requirements:
            condition = requirement.condition
            if totals.intersection(size.variables(condition)):
                condition = size.select(FINAL, condition, 1)
            yield Require(condition, requirement.message, requirement.values)

    def _streams(self) -> None:
        """The range of positions that the call, and each of its segments, computes."""
        self.plan.counters.append(plan.SEEN)
        for timing, window in self.storage.windows.items():
            by_end, by_stop = (
                size.add(size.rescale(n, self.rate, timing.rate), timing.lead)
                for n in (primitives.SAMPLES, plan.STOP)
            )
            self.plan.counters.append(window.origin)
            self.plan.measure.append(
                Set(window.end, size.maximum(window.origin, size.select(FINAL, timing.end, by_end)))
            )
            self.plan.prepare.append(Set(window.last, window.origin))
            within_call = size.minimum(size.maximum(by_stop, window.first), window.end)
            self.plan.segment += [
                Set(window.first, window.last),
                Set(window.last, size.select(plan.CLOSING, window.end, within_call)),
            ]

    def _output_extents(self) -> Iterator[Step]:
        for output in self.program.outputs:
            extents = self.storage.extents(output.space, self.storage.fusion.timings.get(output))
            for axis, extent in enumerate(extents):
                yield Set(port_variable(f"out.{output.attributes[0]}", axis), extent)

    def _steps(self, schedule: Schedule) -> Iterator[Step]:
        for step in schedule:
            if isinstance(step, Repeat):
                yield from self._repeat(step)
            elif isinstance(step, Node):
                yield from self.target.polyphase(self.storage, step)
            elif step.stored or step.states:
                job = work.Compute(self.storage, step)
                match step.driver:
                    case Driver.MAP:
                        yield from self.target.map(job)
                    case Driver.SCAN | Driver.VARYING_SCAN:
                        yield from self.target.scan(job)
                    case Driver.WINDOW:
                        yield from self.target.window(job, shortest_delay(job.nodes))
                    case Driver.SEQUENTIAL:
                        yield from self.target.recurrence(job)

    def _repeat(self, repeat: Repeat) -> Iterator[Step]:
        """Each variable alternates between two buffers, so that the last step writes to its result's."""
        storage, steps = self.storage, self.program.loops[repeat.loop].steps
        counter = plan.step_variable(repeat.loop)
        to_result = size.remainder(size.subtract(steps, counter), 2)
        results = {value.operands[0]: storage.homes[value] for value in storage.nodes if value.op == "result"}
        aiming: list[Step] = []
        buffers = []
        for variable in repeat.variables:
            current, following = storage.homes[variable], storage.homes[self.program.updates[variable]]
            initial = storage.homes[variable.operands[0]]
            result, spare = results.get(variable) or storage.scratch(variable), storage.scratch(variable)
            buffers.append((current, following))
            aiming += [
                *aim(following, to_result, result, spare),
                *aim(current, to_result, spare, result),
                *aim(current, counter, current, initial),
            ]
            if variable in results and not (isinstance(steps, int) and steps > 0):
                yield from self.target.map(
                    work.Copy(storage, variable, initial, result, when=size.less(steps, 1))
                )
        if job := self._only_stencil(repeat):
            shifts = (v for v in job.nodes if v.op == "shift" and v.operands[0] in repeat.variables)
            reach = max((abs(shift.attributes[0][0]) for shift in shifts), default=0)
            yield from self.target.stencil(Stencil(job, steps, counter, max(reach, 1), buffers, aiming))
        else:
            yield plan.Loop(counter, steps, (*aiming, *self._steps(repeat.body)))

    def _only_stencil(self, repeat: Repeat) -> work.Compute | None:
        busy = [step for step in repeat.body if not isinstance(step, Kernel) or step.stored]
        if len(busy) != 1 or not isinstance(kernel := busy[0], Kernel):
            return None
        job = work.Compute(self.storage, kernel)
        return (
            job
            if job.outer and all(variable.space == kernel.space for variable in repeat.variables)
            else None
        )

    def _carry_over(self) -> None:
        """What the next segment or call will need. After a flush there is none."""
        storage = self.storage
        if ramps := [value for value in storage.slots if value.op == "ramp"]:
            more = size.subtract(1, size.both(FINAL, plan.CLOSING))
            self.plan.segment += self.target.map(work.AdvanceRamps(storage, ramps, when=more))
        for timing, window in storage.windows.items():
            for value in (value for value in storage.rings if storage.fusion.timings[value] == timing):
                self.plan.finish += self.target.map(
                    work.Remember(storage, value, when=size.subtract(1, FINAL))
                )
            self.plan.finish.append(Set(window.origin, window.end))
        self.plan.finish.append(Set(plan.SEEN, primitives.SAMPLES))
