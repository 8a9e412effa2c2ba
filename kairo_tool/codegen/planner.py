"""Writes a scene's plan: it times and fuses the program, and has a kernel claim each group."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kairo_tool.codegen import checks, demand, plan
from kairo_tool.codegen.arena import share_memory
from kairo_tool.codegen.buffer import Buffer
from kairo_tool.codegen.calls import begin_call, end_call, start_rings
from kairo_tool.codegen.costs import CpuCosts, GpuCosts
from kairo_tool.codegen.cpu import CpuEmitter
from kairo_tool.codegen.emitter import Emitter, Module
from kairo_tool.codegen.flows import Copy, Flow
from kairo_tool.codegen.fusion import Fusion
from kairo_tool.codegen.gpu import GpuEmitter
from kairo_tool.codegen.groups import Group, Repeat, Schedule, bodies_in
from kairo_tool.codegen.kernel import Kernel, Kernels
from kairo_tool.codegen.leapfrog import Leapfrog
from kairo_tool.codegen.loops.statements import Function
from kairo_tool.codegen.plan import Plan, Set, Step
from kairo_tool.codegen.remarks import Remark, ops_of, remark_on, subject_of
from kairo_tool.codegen.storage import Storage
from kairo_tool.codegen.timing import signature_with_latency, time_streams
from kairo_tool.codegen.work import Clear
from kairo_tool.diagnostics import Diagnostic
from kairo_tool.engine.stage import Context
from kairo_tool.ir import size
from kairo_tool.ir.dtype import I32, I64
from kairo_tool.ir.node import Node
from kairo_tool.ir.program import Program
from kairo_tool.ir.size import Size


@dataclass(frozen=True)
class Planned:
    """A program's plan, with the kernels that it launches and the tables that they read."""

    plan: Plan
    functions: Mapping[str, Function]
    tables: Mapping[str, bytes]
    signature: Mapping[str, Any]
    """The program's, with its latency in samples at its own rate."""
    fences: Sequence[tuple[int, str, float]]
    remarks: Sequence[Remark]

    def for_devices(self) -> dict[str, Any]:
        """An artifact's `info`, for a target whose plan the runtime runs."""
        return {"signature": self.signature, "plan": self.plan.to_json() | {"fences": self.fences}}


def plan_for(
    context: Context, program: Program, costs: CpuCosts | GpuCosts, has_lines: bool = False
) -> Planned:
    """With the kernels of all plugins, and a remark on each group for `--explain`."""
    planned = make_plan(program, context.kernels, costs, has_lines)
    for remark in planned.remarks:
        text = f"{program.name} on a {costs.processor.upper()}: {', '.join(remark.kernels)}: {remark.reason}"
        context.report(Diagnostic(text, severity="remark", lines=remark.ops or (0,)))
    return planned


def make_plan(
    program: Program,
    kernels: Sequence[type[Kernel[Any]]],
    costs: CpuCosts | GpuCosts,
    has_lines: bool = False,
) -> Planned:
    module, remarks = Module(has_lines), list[Remark]()

    def planner_of(part: Program, beside: Storage | None = None) -> _Planner:
        fusion = Fusion(time_streams(part), Kernels(kernels, costs.processor))
        storage = Storage(fusion, Plan(), costs, *((beside.tables, beside.names) if beside else ()))
        if isinstance(costs, CpuCosts):
            return _Planner(CpuEmitter(storage, module, costs), remarks)
        return _Planner(GpuEmitter(storage, module, costs), remarks)

    promises = [c for c in program.checks if checks.is_settled_by_inputs(c)]
    early = [
        check
        for check in program.checks
        if check not in promises and checks.goes_first(program, Kernels(kernels, costs.processor), check)
    ]
    main = planner_of(
        replace(program, checks=tuple(c for c in program.checks if c not in (*promises, *early)))
    )
    steps, storage = main.whole_plan(), main.storage

    def apart(*some: Node) -> list[Step]:
        if not some:
            return []
        planner = planner_of(replace(program, outputs=(), checks=some), storage)
        found = planner.checks_alone()
        steps.stretch += planner.plan.prepare
        return found

    # These come before anything else of a call, so a refusal changes nothing.
    steps.prepare[:0] = plan.only_if(plan.CHECKED, [step for check in promises for step in apart(check)])
    steps.vet += apart(*early)

    explained = {name for remark in remarks for name in remark.kernels}
    if others := tuple(name for name in module.names.values() if name not in explained):
        remarks.append(
            Remark(others, (), "serves the whole call, with a stream's history, a copy or a check")
        )

    # A factor that was packed at build time needs its table no more.
    read = set(plan.variables_read([*steps.prepare, *steps.vet, *steps.segment, *steps.finish]))
    tables = {name: data for name, data in storage.tables.items() if f"${name}" in read}
    signature = signature_with_latency(storage.program, storage.fusion.timings)
    return Planned(
        steps,
        {name: function for function, name in module.names.items()},
        tables,
        signature,
        program.fences,
        remarks,
    )


class _Planner:
    def __init__(self, emitter: Emitter, remarks: list[Remark]) -> None:
        self.emitter, self.storage, self.remarks = emitter, emitter.storage, remarks
        self.fusion, self.program, self.plan = self.storage.fusion, self.storage.program, self.storage.plan

    def whole_plan(self) -> Plan:
        begin_call(self.storage)
        self.plan.segment += start_rings(self.emitter)
        self.plan.segment += self._steps(self.fusion.schedule, may_skip=True)
        self.emitter.module.place, self.emitter.module.subject = 0, ""
        for check in self.program.checks:
            self.plan.segment += self.storage.over(
                self.fusion.domain(check), functools.partial(self._verdict, check)
            )
        for kernel in self.fusion.kernels.all:
            kernel.carry_over(self.emitter)
        end_call(self.emitter)
        share_memory(self.plan, self.storage.temporaries)
        return self.plan

    def checks_alone(self) -> list[Step]:
        """For a program of checks, which has buffers of its own."""
        every, count = self.storage.fresh_name(), self.storage.fresh_name()

        def instances(number: Size) -> list[Step]:
            return [Set(plan.BATCH, number), Set(plan.INSTANCES, plan.BATCH)]

        steps = list(self._steps(self.fusion.schedule))
        enter = [
            Set(every, plan.BATCH),
            Set(count, checks.distinct_instances(*self.program.checks)),
            *instances(count),
        ]
        homes = self.storage.homes
        verdicts = [
            step
            for check in self.program.checks
            for step in checks.verdict(check, homes[check].address, count)
        ]
        return [*enter, *self.plan.prepare, *steps, *instances(every), *verdicts]

    def _verdict(self, check: Node) -> list[Step]:
        if not check.space:
            return checks.verdict(check, self.storage.homes[check].address, plan.BATCH)
        work = checks.FirstOffence(self.storage, check, self.storage.reserve(1, I64))
        steps = [*self.emitter.sequential(work), *checks.verdict(check, work.result.address, plan.BATCH)]
        return plan.only_if(work.is_due, steps)

    def _steps(self, schedule: Schedule, may_skip: bool = False) -> Iterator[Step]:
        schedule = [item for item in schedule if isinstance(item, Repeat) or not item.is_idle]
        for kernel in self.fusion.kernels.all:
            schedule = kernel.merge(self.storage, schedule)
        conditions = demand.conditions(self.program, schedule) if may_skip else {}
        for item in schedule:
            steps = self._flow(item) if isinstance(item, Repeat) else self._group(item)
            yield from plan.only_if(conditions.get(item, 1), steps)

    def _group(self, group: Group, when: Size = 1) -> Iterator[Step]:
        """Each kernel that claims it has the calls which those before it have left."""
        unclaimed: Size = 1
        for kernel in self.fusion.kernels.all:
            if unclaimed != 0 and (claim := size.both(unclaimed, kernel.claims(self.emitter, group))) != 0:
                make = functools.partial(kernel.steps, self.emitter, group)
                over_domain = functools.partial(self.storage.over, group.domain, make)
                steps = self._explained(group, over_domain, size.both(when, claim))
                yield from plan.only_if(claim, steps or ())
                unclaimed = size.subtract(unclaimed, claim)
        if unclaimed != 0 and not group.parts:
            raise TypeError(f"no kernel claims {group.anchor} for all sizes")
        if unclaimed != 0:
            steps = [step for part in group.parts for step in self._group(part, unclaimed)]
            yield from plan.only_if(unclaimed, steps)

    def _flow(self, repeat: Repeat) -> Iterator[Step]:
        flow = Flow.of(self.storage, repeat)
        for kernel in self.fusion.kernels.all:
            if steps := self._explained(repeat, functools.partial(kernel.flow_steps, self.emitter, flow)):
                yield from () if kernel.may_take_no_steps else self._without_steps(flow)
                yield from steps
                return
        yield from self._without_steps(flow)
        for pair in flow.leapfrogs:
            yield from self._in_place(flow, pair)
        copies = [
            step
            for v in flow.variables
            if v.value in self.storage.changed_variables
            for step in self.emitter.map_like(v.value, Copy(self.storage, v.value, v.initial, v.current))
        ]
        first_state, first_counter = len(self.plan.state), len(self.plan.counters)
        body = list(self._steps(repeat.body))
        start = [*plan.only_if(size.equal(flow.counter, 0), copies), *self._forgetting(repeat, first_state)]
        start += (Set(counter, 0) for counter in self.plan.counters[first_counter:])
        yield from flow.step_by_step([*start, *body], flow.leapfrogs)

    def _without_steps(self, flow: Flow) -> Iterator[Step]:
        for variable in flow.variables:
            if variable.result and (is_idle := size.less(flow.steps, 1)):
                copy = Copy(self.storage, variable.value, variable.initial, variable.result, when=is_idle)
                yield from self.emitter.map_like(variable.value, copy)

    def _forgetting(self, repeat: Repeat, first_state: int) -> Iterator[Step]:
        """In each step an op with memory starts from zeros. Its kernels' own state is from that number on."""
        storage = self.storage
        for state, (buffer, row) in storage.slots.items():
            if self.program.scopes[state] == repeat.loop:
                yield from self.emitter.map(
                    Clear(storage, buffer, size.multiply(plan.INSTANCES, row), plan.INSTANCES)
                )
        for allocation in self.plan.state[first_state:]:
            words = size.floor_divide(allocation.bytes, I32.size)
            yield from self.emitter.map(Clear(storage, Buffer(allocation.variable, 0, I32), 0, words))

    def _in_place(self, flow: Flow, pair: Leapfrog) -> list[Step]:
        """Gives the copy that is left: after one step, the older variable is what the newer was at first."""
        copy, result = self.program.updates[pair.older], flow[pair.older].result
        for body in bodies_in(flow.repeat.body):
            body.stored = [value for value in body.stored if value is not copy]
        pair.body.in_place = True
        if not result:
            return []
        initial = flow[pair.newer].initial
        return self.emitter.map_like(
            copy, Copy(self.storage, copy, initial, result, when=size.equal(flow.steps, 1))
        )

    def _explained(
        self, item: Group | Repeat, make: Callable[[], Sequence[Step] | None], when: Size = 1
    ) -> Sequence[Step] | None:
        ops = ops_of(self.fusion, item)
        self.emitter.module.place = max(ops, default=0)
        if isinstance(self.emitter, GpuEmitter):
            self.emitter.module.subject = subject_of(self.fusion, item, ops)
        if steps := make():
            self.remarks.append(remark_on(self.fusion, item, steps, ops, when))
        return steps
