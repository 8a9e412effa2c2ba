"""Writes a scene's plan. The target turns each piece of work into launches."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from kairo_plugins.stages.emit.fourier import fused
from kairo_plugins.stages.emit.fourier.algorithm import Machine
from kairo_plugins.stages.emit.fourier.convolution import convolution_steps
from kairo_plugins.stages.emit.fourier.given_taps import given_convolution_steps
from kairo_plugins.stages.emit.kernel import work
from kairo_plugins.stages.emit.kernel.products import Multiplication
from kairo_plugins.stages.emit.schedule import checking, partitions, plan
from kairo_plugins.stages.emit.schedule.flows import Flow, record_steps
from kairo_plugins.stages.emit.schedule.fusion import (
    Chain,
    Kernel,
    Points,
    Product,
    Reduction,
    Repeat,
    Scatter,
    Schedule,
    fuse,
)
from kairo_plugins.stages.emit.schedule.leapfrog import Leapfrog, find_leapfrogs
from kairo_plugins.stages.emit.schedule.plan import FINAL, Plan, Require, Set, Step, port_variable
from kairo_plugins.stages.emit.schedule.recurrences import shortest_delay
from kairo_plugins.stages.emit.schedule.reducing import Folder, reduction_steps
from kairo_plugins.stages.emit.schedule.stages import Driver
from kairo_plugins.stages.emit.schedule.storage import Storage
from kairo_plugins.stages.emit.schedule.timing import time_streams
from kairo_tool.api import I64, Node, Size, primitives, size

MOST_SAMPLES = 2**62
"""Of a position times a rate."""


class Target(Machine, Folder, Protocol):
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

    def product(self, job: Multiplication) -> Sequence[Step]: ...

    def stencil(self, job: work.Compute, flow: Flow) -> Sequence[Step]:
        """All steps of a flow whose every step is this one kernel over a field."""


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
        if out.op == "output" and out in timings
    ]
    latency = functools.reduce(size.maximum, [0, *lags])
    # A factor that was packed at build time needs its table no more.
    sections = (planner.plan.prepare, planner.plan.vet, planner.plan.segment, planner.plan.finish)
    read = {name for section in sections for name in plan.variables_read(section)}
    tables = {name: data for name, data in planner.storage.tables.items() if f"${name}" in read}
    return Planned(planner.plan, tables, {**program.signature, "latency": latency})


class _Planner:
    def __init__(self, program: primitives.Program, target: Target) -> None:
        checks = [value for value in program.outputs if value.op == "check"]
        promises = [c for c in checks if primitives.is_promise(c) and primitives.is_fixed_by_inputs(c)]
        early = [c for c in checks if c not in promises and checking.goes_first(program, c)]
        apart = {*promises, *early}
        timed = time_streams(replace(program, outputs=tuple(v for v in program.outputs if v not in apart)))
        self.program = timed.program
        self.target, self.plan = target, Plan()
        self.rate: int = program.signature["sample_rate"]
        self.storage = Storage(fuse(timed), self.plan)
        self.plan.measure += self._sizes()
        self._streams()
        self.plan.measure += self._output_extents()
        self.plan.segment += self._steps(self.storage.fusion.schedule)
        for check in (value for value in self.program.outputs if value.op == "check"):
            self.plan.segment += self._over(self.storage.fusion.points(check), self._verdict, check)
        self._carry_over()
        # These come before anything else of a call, so a refusal changes nothing.
        first = [step for check in promises for step in self._apart(replace(program, outputs=(check,)))]
        self.plan.prepare[:0] = plan.only_if(plan.CHECKED, first)
        self.plan.vet += self._apart(replace(program, outputs=tuple(early))) if early else []

    def _apart(self, program: primitives.Program) -> list[Step]:
        """Checks as a scene of their own, with its own buffers."""
        main, own, every, count = self.storage, Plan(), self.storage.fresh_name(), self.storage.fresh_name()
        timed = time_streams(program)
        self.storage = Storage(fuse(timed), own, tables=main.tables, names=main.names)
        steps, homes = list(self._steps(self.storage.fusion.schedule)), self.storage.homes
        distinct, self.storage = checking.distinct_instances(*program.outputs), main

        def instances(number: Size) -> list[Step]:
            return [Set(plan.BATCH, number), Set(plan.INSTANCES, plan.BATCH)]

        enter = [Set(every, plan.BATCH), Set(count, distinct), *instances(count)]
        verdicts = [
            s for check in timed.program.outputs for s in checking.verdict(check, homes[check].address, count)
        ]
        return [*enter, *own.prepare, *steps, *instances(every), *verdicts]

    def _verdict(self, check: Node) -> list[Step]:
        if not check.space:
            return checking.verdict(check, self.storage.homes[check].address, plan.BATCH)
        job = checking.FirstOffence(self.storage, check, self.storage.reserve(1, I64))
        steps = [*self.target.sequential(job), *checking.verdict(check, job.result.address, plan.BATCH)]
        return plan.only_if(job.is_due, steps)

    def _sizes(self) -> Iterator[Step]:
        """Reads the inputs' sizes, and checks them."""
        ports = self.program.signature["inputs"]
        streams = [port for port in ports if port["kind"] == "stream"]
        count = port_variable(streams[0]["name"], 0) if streams else plan.COUNT
        most = MOST_SAMPLES // max([self.rate, *(math.ceil(timing.rate) for timing in self.storage.windows)])
        yield Require(
            size.both(size.less(-1, count), size.less(count, most)), "cannot process %ld samples", (count,)
        )
        yield Set(primitives.SAMPLES, size.add(plan.SEEN, count))
        if whole := self.program.signature["whole"]:
            yield Require(FINAL, f"{whole} needs the whole signal, so the only block must be a flush")
        yield Set(plan.INSTANCES, plan.BATCH)
        if self.storage.fusion.reduced:
            message = "the batch of %ld instances is no whole number of groups of %ld"
            yield Require(size.divides(primitives.GROUP, plan.BATCH), message, (plan.BATCH, primitives.GROUP))
            yield Set(plan.GROUPS, size.floor_divide(plan.BATCH, primitives.GROUP))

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
            within_call = (
                window.first
                if timing.whole
                else size.minimum(size.maximum(by_stop, window.first), window.end)
            )
            self.plan.segment += [
                Set(window.first, window.last),
                Set(window.last, size.select(plan.CLOSING, window.end, within_call)),
            ]

    def _output_extents(self) -> Iterator[Step]:
        for output in (value for value in self.program.outputs if value.op == "output"):
            extents = self.storage.extents(output.space, self.storage.fusion.timings.get(output))
            for axis, extent in enumerate(extents):
                yield Set(port_variable(f"out.{output.attributes[0]}", axis), extent)

    def _steps(self, schedule: Schedule) -> Iterator[Step]:
        for step in schedule:
            if isinstance(step, Repeat):
                yield from self._repeat(step)
            elif isinstance(step, Node):
                yield from self._over(self.storage.fusion.points(step), self._made_by_steps, step)
            elif isinstance(step, Chain):
                yield from self._over(step.links[0].points, self._chain, step)
            elif isinstance(step, Product):
                yield from self._over(step.kernel.points, self._product, step)
            elif isinstance(step, Reduction):
                yield from self._over(step.kernel.points, reduction_steps, self.storage, step, self.target)
            elif isinstance(step, Scatter):
                yield from self._over(step.kernel.points, self._scatter, step)
            elif step.stored or step.states:
                yield from self._over(step.points, self._kernel, step)

    def _over(self, points: Points, make: Callable[..., Iterable[Step]], *arguments: Any) -> list[Step]:
        """The steps that `make` gives, for the segments and the instances that compute those points."""
        enter, leave = ([Set(plan.BATCH, n)] * points.by_groups for n in (plan.GROUPS, plan.INSTANCES))
        self.plan.prepare += enter
        self.storage.by_groups = points.by_groups
        steps = [*enter, *make(*arguments), *leave]
        self.storage.by_groups = False
        self.plan.prepare += leave
        return plan.only_if(plan.CLOSING if points.late and self.storage.windows else 1, steps)

    def _kernel(self, kernel: Kernel) -> Sequence[Step]:
        job = work.Compute(self.storage, kernel)
        match kernel.driver:
            case Driver.SCAN | Driver.VARYING_SCAN:
                return self.target.scan(job)
            case Driver.WINDOW:
                return self.target.window(job, shortest_delay(job.nodes))
            case Driver.SEQUENTIAL:
                return self.target.recurrence(job)
        if kernel.stored[0].op == "record":
            return record_steps(self.storage, kernel.stored[0], self.target.map(job))
        return self.target.map(job)

    def _scatter(self, scatter: Scatter) -> Sequence[Step]:
        return self.target.sequential(work.AddAt(self.storage, scatter.kernel, scatter.value))

    def _product(self, product: Product) -> Sequence[Step]:
        return self.target.product(Multiplication(self.storage, product))

    def _chain(self, chain: Chain) -> Iterator[Step]:
        job, total = fused.chain_job(self.storage, chain)
        if total is not None:
            yield from self.target.map(fused.Resume(self.storage, total))
            yield from self.target.map(fused.Clear(self.storage, total))
        yield from self.target.lines(self.storage, job)

    def _made_by_steps(self, value: Node) -> Sequence[Step]:
        if value.op == "overlap_add":
            ends = (fused.MendEnd(self.storage, value, is_start) for is_start in (True, False))
            return [step for job in ends for step in self.target.map(job)]
        if value.op == "convolution":
            is_short = partitions.is_short(value)
            direct = self.target.polyphase(self.storage, value) if is_short != 0 else ()
            return [
                *given_convolution_steps(self.storage, value, self.target),
                *plan.only_if(is_short, direct),
            ]
        if block := partitions.block_length(value):
            return convolution_steps(self.storage, value, block, self.target)
        return self.target.polyphase(self.storage, value)

    def _map(self, like: Node, job: work.Work) -> list[Step]:
        """Work at the points of a value."""
        return self._over(self.storage.fusion.points(like), self.target.map, job)

    def _repeat(self, repeat: Repeat) -> Iterator[Step]:
        flow = Flow.of(self.storage, repeat)
        for variable in flow.variables:
            if variable.result and (is_idle := size.less(flow.steps, 1)):
                copy = work.Copy(
                    self.storage, variable.value, variable.initial, variable.result, when=is_idle
                )
                yield from self._map(variable.value, copy)
        leapfrogs, job = list(find_leapfrogs(self.storage, repeat)), self._only_stencil(repeat)
        # Several steps of a plane fit the cache, but seldom those of a volume.
        if job and not (leapfrogs and len(job.outer) > 1):
            yield from self._over(job.kernel.points, self.target.stencil, job, flow)
            return
        for pair in leapfrogs:
            yield from self._in_place(flow, repeat, pair)
        yield flow.step_by_step(list(self._steps(repeat.body)), leapfrogs)

    def _in_place(self, flow: Flow, repeat: Repeat, pair: Leapfrog) -> list[Step]:
        """Gives the copy that is left: after one step, the older variable is what the newer was at first."""
        copy, result = self.program.updates[pair.older], flow[pair.older].result
        for kernel in (step for step in repeat.body if isinstance(step, Kernel)):
            kernel.stored = [value for value in kernel.stored if value is not copy]
        pair.kernel.in_place = True
        if not result:
            return []
        initial = flow[pair.newer].initial
        return self._map(copy, work.Copy(self.storage, copy, initial, result, when=size.equal(flow.steps, 1)))

    def _only_stencil(self, repeat: Repeat) -> work.Compute | None:
        busy = [step for step in repeat.body if not isinstance(step, Kernel) or step.stored]
        if len(busy) != 1 or not isinstance(kernel := busy[0], Kernel):
            return None
        job = work.Compute(self.storage, kernel)
        reads_anywhere = any(
            value.op == "take" and value.operands[0] in repeat.variables for value in job.nodes
        )
        is_field = job.outer and not kernel.timing and all(v.space == kernel.space for v in repeat.variables)
        only_variables = all(value.op != "record" for value in kernel.stored)
        return job if is_field and only_variables and not reads_anywhere else None

    def _carry_over(self) -> None:
        """What the next segment or call will need. After a flush there is none."""
        storage = self.storage
        more, timings = size.negate(size.both(FINAL, plan.CLOSING)), storage.fusion.timings
        live_ramps = [value for value in storage.slots if value.op != "state" and not timings[value].whole]
        for by_groups in (False, True):
            if ramps := [ramp for ramp in live_ramps if (ramp in storage.fusion.reduced) == by_groups]:
                self.plan.segment += self._map(ramps[0], work.AdvanceRamps(storage, ramps, when=more))
        if self.program.signature["whole"]:
            return
        for total in storage.tails:
            self.plan.finish += self._map(total, fused.Suspend(storage, total))
        for timing, window in storage.windows.items():
            for value in (value for value in storage.rings if storage.fusion.timings[value] == timing):
                self.plan.finish += self._map(value, work.Remember(storage, value, when=size.negate(FINAL)))
            self.plan.finish.append(Set(window.origin, window.end))
        self.plan.finish.append(Set(plan.SEEN, primitives.SAMPLES))
