"""When each check is made, and the steps that act on what it finds."""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_tool.codegen import plan
from kairo_tool.codegen.buffer import Buffer
from kairo_tool.codegen.costs import Level
from kairo_tool.codegen.kernel import Kernels
from kairo_tool.codegen.loops.statements import Store
from kairo_tool.codegen.plan import Require, Step
from kairo_tool.codegen.point import Point
from kairo_tool.codegen.work import Work
from kairo_tool.ir import size
from kairo_tool.ir.dtype import I64
from kairo_tool.ir.node import Node, constant, select, walk
from kairo_tool.ir.primitives import Check
from kairo_tool.ir.program import Program, is_fixed_by_inputs, needs_the_call
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import clock_of
from kairo_tool.ir.variables import NO_OFFENCE, OFFENCE

_INSTANCE = "$offender"


def is_settled_by_inputs(check: Node) -> bool:
    """Whether it is a promise that needs to be checked only when the inputs are new."""
    return Check.of(check).is_promise and is_fixed_by_inputs(check)


def goes_first(program: Program, kernels: Kernels, check: Node) -> bool:
    """Whether it is made before the call, so that a refusal changes nothing. That computes its sources twice,
    which for costly ones is worth it only where there are streams, whose state would be lost."""
    nodes = list(walk([check], program.inputs_of))
    if any(map(needs_the_call, nodes)):
        return False
    # One reduction is the check's own.
    specialists = (kernels.of(v).is_standalone or kernels.of(v).prologue for v in nodes)
    is_cheap = sum(map(bool, specialists)) + sum(v.primitive.awaited_loop is not None for v in nodes) <= 1
    return is_cheap or any(clock_of(value.space) for value in program.nodes)


def distinct_instances(*values: Node) -> Size:
    """One stands for all if they share the inputs that the values come of, and nothing else varies."""
    nodes = list(walk(values))
    if any(source.primitive.varies_by_instance for source in nodes):
        return plan.BATCH
    ports = (
        port for source in nodes if source.primitive.is_given and (port := source.primitive.port(source))
    )
    shared = size.both(*(size.equal(plan.port_variable(port.name, "stride"), 0) for port in ports))
    return size.select(shared, size.minimum(plan.BATCH, 1), plan.BATCH)


def verdict(value: Node, offences: Size, count: Size) -> list[Step]:
    """`offences` is the address of those of `count` instances."""
    check, holds = Check.of(value), size.equal(OFFENCE, NO_OFFENCE)
    steps: list[Step] = [
        plan.Search(OFFENCE, _INSTANCE, offences, count),
        Require(size.maximum(holds, size.less(1, plan.BATCH)), check.message, check.shown),
        Require(holds, f"{check.message} (instance %ld)", (*check.shown, _INSTANCE)),
    ]
    return plan.only_if(plan.CHECKED if check.is_promise else 1, steps)


@dataclass
class FirstOffence(Work):
    """Of a segment's frames."""

    check: Node
    result: Buffer

    def __post_init__(self) -> None:
        positions = self.storage.positions(self.check)
        self.name, self.versions = "first_offence", (Level.BASELINE,)
        self.first, self.last = positions.first, positions.last

    def begin(self, point: Point) -> list[Node]:
        return [constant(NO_OFFENCE, I64)]

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[Store], list[Node]]:
        (first,), offence = states, point.recent_sample(self.check, point.coordinates[-1])
        return [], [select(first.equal(NO_OFFENCE), offence, first)]

    def end(self, point: Point, states: Sequence[Node]) -> list[Store]:
        return [Store(self.result, point.instance, tuple(states))]
