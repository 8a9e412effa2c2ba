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
    Size,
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
    priority = 1

    def flow_steps(self, emitter: Emitter, flow: Flow) -> Sequence[plan.Step] | None:
        storage, fusion, bodies = emitter.storage, emitter.storage.fusion, flow.plain_bodies()
        reads = (read for body in bodies or () for read in fusion.reads(body))
        if bodies is None or any(
            a != SAME_POINT and fusion.program.scopes[v] == flow.repeat.loop for v, a in reads
        ):
            return None
        rounds = replace(
            flow, steps=size.ceil_divide(flow.steps, MOST_STEPS_A_LAUNCH), counter=f"{flow.counter}.round"
        )
        stored, steps = [value for body in bodies for value in body.stored], []
        for domain, variable in {fusion.domain(v.value): v for v in flow.variables}.items():
            work = _Steps(storage, Body(variable.value.space, domain, stored), flow, rounds.counter)
            steps += storage.over(domain, functools.partial(self.launches, emitter, work))
        return rounds.step_by_step(steps)

    def launches(self, emitter: Any, work: "_Steps") -> Sequence[plan.Step]:
        steps: Sequence[plan.Step] = emitter.map(work)
        return steps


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
    round: str

    def __post_init__(self) -> None:
        super().__post_init__()
        fusion, updates = self.storage.fusion, self.storage.program.updates
        self.following = {v.value: updates[v.value].operands[0] for v in self.flow.variables}
        self.own = [v for v in self.flow.variables if fusion.domain(v.value) == self.body.domain]

        def inputs(value: Node) -> Sequence[Node]:
            if value in self.following:
                return [self.following[value]]
            return [] if fusion.is_loaded(value, self.body) else fusion.local_operands(value)

        self.name, self.nodes = "steps", list(walk((v.value for v in self.own), inputs))
        self.cover(self.body.space, self.positions, all(map(self.is_uniform, self.nodes)))

    def emit(self, point: Point) -> None:
        code, first = point.code, size.multiply(self.round, MOST_STEPS_A_LAUNCH)
        registers = {v: code.variable(point.read(v).cast(v.dtype)) for v in self.nodes if v in self.following}
        last = code.size(size.minimum(size.add(first, MOST_STEPS_A_LAUNCH), self.flow.steps))
        step = code.bound[self.flow.counter] = vectors.variable("step")
        values = self.evaluate(point, (self.following[v] for v in registers), registers)
        state, following = list(registers.values()), [values[self.following[v]] for v in registers]
        whole = nullcontext((first, last))
        stretches = whole if step in walk(following) else _until_settled(code, state, first, last)
        with stretches as (start, stop), code.loop(start, stop, counter=step):
            code.assign(state, following)
        code.store(
            *(point.store(v.following, v.value.space, self.positions, [registers[v.value]]) for v in self.own)
        )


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
