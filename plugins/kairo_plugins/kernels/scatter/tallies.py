"""Many whole numbers into a small array, on a CPU. Their order cannot matter, so each thread adds to tallies
of its own, which are summed at the end."""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_plugins.kernels.scatter.in_order import AddAt, Scatter
from kairo_tool.api import (
    I32,
    WORKER,
    Buffer,
    Clear,
    Compute,
    CpuEmitter,
    Emitter,
    Group,
    Node,
    Point,
    Size,
    Store,
    Work,
    apply,
    constant,
    plan,
    size,
    sizes_of,
)
from kairo_tool.api import primitives as p

_COPIES = 4
"""For each thread. Neighbours use different ones, so that they do not wait for each other."""
_FEWEST_A_PLACE = 64


class Tallying(Scatter):
    processors, priority = ("cpu",), 1

    def claims(self, emitter: Emitter, group: Group) -> Size:
        if not super().claims(emitter, group) or (value := group.anchor) is None:
            return 0
        if value.dtype.is_float and _whole_addend(value) is None:
            return 0
        count, places = group.domain.sizes[-1], size.multiply(*sizes_of(value.space))
        return size.both(size.less(size.multiply(places, _FEWEST_A_PLACE), count), size.less(count, 2**31))

    def steps(self, emitter: Emitter, group: Group) -> Sequence[plan.Step]:
        value = group.anchor
        assert isinstance(emitter, CpuEmitter) and value is not None
        storage, (places, addends) = emitter.storage, group.prologue
        length = size.multiply(*sizes_of(value.space))
        # Each starts with a place for what is skipped.
        pitch, copies = size.add(size.round_up(length, 16), 16), size.multiply(plan.WORKERS, _COPIES)
        factor = _whole_addend(value) if value.dtype.is_float else None
        count = size.multiply(copies, pitch, self.claims(emitter, group))
        tallies = storage.reserve(count, value.dtype if factor is None else I32)
        work = _Tally(storage, places, Compute(storage, addends), tallies, pitch, factor is not None)
        return [
            *emitter.map(Clear(storage, tallies, 0, size.multiply(plan.BATCH, tallies.stride))),
            *emitter.tiled(work, emitter.costs.lanes, emitter.costs.worth_a_task(instructions=16), 1),
            *emitter.map(_Total(storage, tallies, copies, pitch, length, storage.homes[value], factor or 1)),
        ]


def _whole_addend(value: Node) -> float | None:
    """If all are that one constant."""
    addends = value.operands[2]
    addend = (addends.operands[0] if addends.is_a(p.Broadcast) else addends).value
    return addend if addend and float(addend).is_integer() else None


@dataclass
class _Tally(AddAt):
    pitch: Size
    counts: bool

    def added(self, point: Point, place: Node, addend: Node, lane: int) -> Store:
        offset = (
            point.start(self.totals)
            + ((WORKER * _COPIES + lane % _COPIES) * point.size(self.pitch) + 1)
            + apply("max", place, -1)
        )
        return Store(
            self.totals, offset, (point.code.load(self.totals, offset) + (1 if self.counts else addend),)
        )


@dataclass
class _Total(Work):
    tallies: Buffer
    copies: Size
    pitch: Size
    length: Size
    result: Buffer
    factor: float

    def __post_init__(self) -> None:
        self.name, self.last, self.repeatable = "tallies", self.length, False

    def emit(self, point: Point) -> None:
        code, place = point.code, point.coordinates[-1]
        total, offset = code.variable(constant(0, self.tallies.dtype)), point.start(self.result) + place
        with code.loop(0, self.copies) as copy:
            at = point.start(self.tallies) + copy * code.size(self.pitch) + place + 1
            code.assign([total], [total + code.load(self.tallies, at)])
        before = code.load(self.result, offset)
        code.store(Store(self.result, offset, (before + total.cast(before.dtype) * self.factor,)))
