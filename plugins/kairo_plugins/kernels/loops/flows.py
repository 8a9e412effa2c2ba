"""Flows that record, and flows whose loop can go inside a kernel."""

import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from kairo_tool.api import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    SAME_POINT,
    Body,
    Buffer,
    Code,
    Compute,
    CpuEmitter,
    Emitter,
    Flow,
    Group,
    Kernel,
    Level,
    Node,
    Point,
    Repeat,
    Schedule,
    Size,
    Storage,
    Store,
    apply,
    constant,
    plan,
    size,
    vectors,
    walk,
)
from kairo_tool.api import primitives as p

MOST_STEPS_A_LAUNCH = 1024
"""Between launches a call can be stopped, and no GPU's watchdog minds."""
_STRETCH = 16


class Recording(Kernel[Emitter]):
    """At the steps that are kept, it writes to that step's place in the result."""

    primitives, prologue = (p.Record,), (0,)

    def steps(self, emitter: Emitter, group: Group) -> Sequence[plan.Step]:
        storage, value = emitter.storage, group.prologue[0].operand
        assert group.anchor is not None and value is not None
        record, own = p.Record.of(group.anchor), storage.homes[group.anchor]
        (whole,) = (storage.homes[v] for v in storage.program.nodes if group.anchor in v.operands)
        step = plan.step_variable(record.loop)
        earlier = size.multiply(size.floor_divide(step, record.every), *group.domain.sizes, value.dtype.size)
        binding = [
            plan.Set(own.address, size.add(whole.address, earlier)),
            plan.Set(str(own.stride), whole.stride),
        ]
        stores = emitter.map(_Keep(storage, group.prologue[0], own, may_flatten=True))
        return plan.only_if(size.divides(record.every, size.add(step, 1)), [*binding, *stores])


@dataclass
class _Keep(Compute):
    home: Buffer

    def stores(self, point: Point, given: Mapping[Node, Node] = {}) -> list[Store]:
        return [point.store(self.home, self.body.space, None, [self.operand(point)])]


class SunkFlow(Kernel[Emitter]):
    """If no step reads another point of what the steps change, each point takes many steps in registers."""

    processors: ClassVar[tuple[str, ...]] = ("gpu",)
    priority, may_take_no_steps = 1, True

    def __init__(self) -> None:
        self._own_initials: set[Node] = set()
        """Those that the first round computes, so that they are never stored."""

    def merge(self, storage: Storage, schedule: Schedule) -> Schedule:
        flows = (Flow.of(storage, item) for item in schedule if isinstance(item, Repeat))
        initials = {v.value.operands[0] for flow in flows if _is_sunk(flow) for v in flow.variables}
        for body in (item.bodies[0] for item in schedule if isinstance(item, Group) and item.is_plain):
            self._own_initials |= {v for v in body.stored if v in initials and _is_of_inputs(storage, v)}
            body.stored = [value for value in body.stored if value not in self._own_initials]
        return [item for item in schedule if isinstance(item, Repeat) or not item.is_idle]

    def flow_steps(self, emitter: Emitter, flow: Flow) -> Sequence[plan.Step] | None:
        if not _is_sunk(flow):
            return None
        storage, fusion = emitter.storage, emitter.storage.fusion
        count = size.maximum(size.ceil_divide(flow.steps, MOST_STEPS_A_LAUNCH), 1)
        rounds, steps = replace(flow, steps=count, counter=f"{flow.counter}.round"), list[plan.Step]()
        stored = [*self._own_initials, *(v for body in flow.plain_bodies() or () for v in body.stored)]
        for domain, variable in {fusion.domain(v.value): v for v in flow.variables}.items():
            work = _Steps(storage, Body(variable.value.space, domain, stored), flow, rounds)
            steps += storage.over(domain, functools.partial(self.launches, emitter, work))
        return rounds.step_by_step(steps)

    def launches(self, emitter: Any, work: "_Steps") -> Sequence[plan.Step]:
        steps: Sequence[plan.Step] = emitter.map(work)
        return steps


def _is_sunk(flow: Flow) -> bool:
    fusion, bodies = flow.storage.fusion, flow.plain_bodies()
    reads = (read for body in bodies or () for read in fusion.reads(body))
    return bodies is not None and not any(
        access != SAME_POINT and fusion.program.scopes[v] == flow.repeat.loop for v, access in reads
    )


def _is_of_inputs(storage: Storage, initial: Node) -> bool:
    """Whether it reads only what stays as it is through the call, and at its own points."""
    body = Body(initial.space, storage.fusion.domain(initial), [initial])
    return not body.timing and all(
        value.is_a(p.Input, p.Table) and access == SAME_POINT for value, access in storage.fusion.reads(body)
    )


class CpuSunkFlow(SunkFlow):
    processors = ("cpu",)

    def launches(self, emitter: CpuEmitter, work: "_Steps") -> Sequence[plan.Step]:
        costs, footprint = emitter.costs, emitter.footprint(work)
        steps = size.maximum(size.minimum(work.flow.steps, MOST_STEPS_A_LAUNCH), 1)
        wanted = size.ceil_divide(costs.points_a_task(footprint.instructions), steps)

        def tiled(lanes: int, levels: tuple[Level, ...]) -> Sequence[plan.Step]:
            work.versions, points = levels, size.round_up(wanted, 4 * lanes)
            return emitter.tiled(work, lanes, points, costs.rows_a_task(work.columns, points))

        state_bytes = sum(value.dtype.size for value in work.nodes if value in work.following)
        return emitter.by_row_length(work.columns, costs.lanes_for_steps(footprint, state_bytes), tiled)


@dataclass
class _Steps(Compute):
    """It stores the variables of its own domain. Smaller ones that those need, it computes again."""

    flow: Flow
    rounds: Flow

    def __post_init__(self) -> None:
        super().__post_init__()
        fusion, updates = self.storage.fusion, self.storage.program.updates
        self.following = {v.value: updates[v.value].operands[0] for v in self.flow.variables}
        self.own = [v for v in self.flow.variables if fusion.domain(v.value) == self.body.domain]

        def inputs(value: Node) -> Sequence[Node]:
            if value in self.following:
                return [self.following[value], *self._computed_start(value)]
            return [] if fusion.is_loaded(value, self.body) else fusion.local_operands(value)

        self.name, self.nodes = "steps", list(walk((v.value for v in self.own), inputs))
        self.cover(self.body.space, self.positions, all(map(self.is_uniform, self.nodes)))

    def _computed_start(self, variable: Node) -> Sequence[Node]:
        return variable.operands[0].operands if variable.operands[0] in self.body.stored else ()

    def _register(self, point: Point, variable: Node) -> Node:
        code, stored = point.code, point.read(variable).cast(variable.dtype)
        if not (start := self._computed_start(variable)):
            return code.variable(stored)
        register = code.variable(self.evaluate(point, start)[start[0]], vectors.lanes_of(stored))
        with code.when(code.size(self.rounds.counter) > 0):
            code.assign([register], [stored])
        return register

    def emit(self, point: Point) -> None:
        code, first = point.code, size.multiply(self.rounds.counter, MOST_STEPS_A_LAUNCH)
        registers = {v: self._register(point, v) for v in self.nodes if v in self.following}
        last = code.size(size.minimum(size.add(first, MOST_STEPS_A_LAUNCH), self.flow.steps))
        step = code.bound[self.flow.counter] = vectors.variable("step")
        values = self.evaluate(point, (self.following[v] for v in registers), registers)
        state, following = list(registers.values()), [values[self.following[v]] for v in registers]
        whole = nullcontext((first, last))
        stretches = whole if step in walk(following) else _until_settled(code, state, first, last)
        with stretches as (start, stop), code.loop(start, stop, counter=step):
            code.assign(state, following)
        goes_on = code.size(size.less(size.add(self.rounds.counter, 1), self.rounds.steps)).differs(0)
        for own in self.own:
            store = point.store(own.following, own.value.space, self.positions, [registers[own.value]])
            code.store(store if own.result else replace(store, when=goes_on))


@contextmanager
def _until_settled(code: Code, state: Sequence[Node], first: Size, last: Node) -> Iterator[tuple[Node, Node]]:
    """Stretches of steps that depend on the state alone. If one leaves the state as it was, so would all
    that are as long, and those are left out. That is how the points of a fractal stop once they escape."""
    is_changing = code.variable(constant(True, BOOL))
    with code.loop(first, last, _STRETCH) as start, code.when(is_changing | (last - start < _STRETCH)):
        before = code.variables(state)
        yield start, apply("min", start + _STRETCH, last)
        changes = (_bits(old).differs(_bits(new)) for old, new in zip(before, state, strict=True))
        code.assign(
            [is_changing], [vectors.across_lanes(functools.reduce(operator.or_, changes), operator.or_)]
        )


def _bits(value: Node) -> Node:
    """They tell 0 from -0, and a NaN equals itself."""
    if value.dtype is F64:
        return value.bitcast(I64)
    return value.cast(F32).bitcast(I32) if value.dtype.is_float else value
