"""The steps that check a promise. They come before anything else of a call, so a refusal changes nothing."""

from collections.abc import Iterator

from kairo_plugins.emit.schedule import plan
from kairo_plugins.emit.schedule.plan import Require, Step
from kairo_tool.api import Node, Size, size, sizes_of, walk

_FIRST, _INSTANCE = "$offence", "$offender"


def distinct_instances(value: Node) -> Size:
    """One stands for all if they share the inputs that the value comes of, and nothing else varies."""
    nodes = list(walk([value]))
    if any(source.op in ("param", "carried", "state", "instance", "regroup") for source in nodes):
        return plan.BATCH
    strides = (plan.port_variable(source.attributes[0], "stride") for source in nodes if source.op == "input")
    shared = size.both(*(size.equal(stride, 0) for stride in strides))
    return size.select(shared, size.minimum(plan.BATCH, 1), plan.BATCH)


def verdict(check: Node, offences: Size, batch: Size) -> Iterator[Step]:
    """`offences` is the address of each instance's first."""
    message, steps = check.attributes
    first = [value for value in walk([check]) if value.op == "reduce"][-1]
    rest: Size = _FIRST
    index: list[Size] = []
    for extent, step in reversed(list(zip(sizes_of(first.operands[0].space), steps, strict=True))):
        extent = size.maximum(extent, 1)
        index.insert(0, size.multiply(size.remainder(rest, extent), step))
        rest = size.floor_divide(rest, extent)
    holds, place = size.equal(_FIRST, -1), f"[{', '.join(['%ld'] * len(index))}]"
    yield plan.Search(_FIRST, _INSTANCE, offences, plan.BATCH)
    alone = size.maximum(holds, size.less(1, batch))
    yield Require(alone, message.replace("%s", place), tuple(index))
    yield Require(holds, message.replace("%s", f"{place} of instance %ld"), (*index, _INSTANCE))
