"""When each check is made, and the steps that act on what it finds."""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_plugins.stages.emit.kernel import code
from kairo_plugins.stages.emit.kernel.point import Point
from kairo_plugins.stages.emit.kernel.work import Work
from kairo_plugins.stages.emit.schedule import plan
from kairo_plugins.stages.emit.schedule.plan import Require, Step
from kairo_plugins.stages.emit.schedule.storage import Buffer
from kairo_tool.api import I64, Node, Size, clock_of, constant, primitives, select, size, walk

_INSTANCE = "$offender"
_COSTLY = ("reduce", "matmul", "scatter", "result")


def goes_first(program: primitives.Program, check: Node) -> bool:
    """Whether it is made before the call, so that a refusal changes nothing. That computes its sources twice,
    which for costly ones is worth it only where there are streams, whose state would be lost."""
    nodes = list(walk([check], program.inputs_of))
    if any(map(primitives.needs_the_call, nodes)):
        return False
    # One reduction is the check's own.
    is_cheap = sum(value.op in _COSTLY for value in nodes) <= 1
    return is_cheap or any(clock_of(value.space) for value in program.nodes())


def distinct_instances(*values: Node) -> Size:
    """One stands for all if they share the inputs that the values come of, and nothing else varies."""
    nodes = list(walk(values))
    if any(source.op in ("param", "carried", "state", "instance", "regroup") for source in nodes):
        return plan.BATCH
    strides = (plan.port_variable(source.attributes[0], "stride") for source in nodes if source.op == "input")
    shared = size.both(*(size.equal(stride, 0) for stride in strides))
    return size.select(shared, size.minimum(plan.BATCH, 1), plan.BATCH)


def verdict(check: Node, offences: Size, count: Size) -> list[Step]:
    """`offences` is the address of those of `count` instances."""
    message, values, is_promise = check.attributes
    holds, shown = size.equal(primitives.OFFENCE, primitives.NO_OFFENCE), tuple(map(size.from_json, values))
    steps: list[Step] = [
        plan.Search(primitives.OFFENCE, _INSTANCE, offences, count),
        Require(size.maximum(holds, size.less(1, plan.BATCH)), message, shown),
        Require(holds, f"{message} (instance %ld)", (*shown, _INSTANCE)),
    ]
    return plan.only_if(plan.CHECKED if is_promise else 1, steps)


@dataclass
class FirstOffence(Work):
    """Of a segment's frames."""

    check: Node
    result: Buffer

    def __post_init__(self) -> None:
        window = self.storage.window(self.check)
        self.name, self.versions = "first_offence", (plan.Level.BASELINE,)
        self.first, self.last = window.first, window.last

    def begin(self, point: Point) -> list[Node]:
        return [constant(primitives.NO_OFFENCE, I64)]

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[code.Store], list[Node]]:
        (first,), offence = states, point.recent_sample(self.check, point.coordinates[-1])
        return [], [select(first.equal(primitives.NO_OFFENCE), offence, first)]

    def end(self, point: Point, states: Sequence[Node]) -> list[code.Store]:
        return [code.Store(self.result, point.instance, tuple(states))]
