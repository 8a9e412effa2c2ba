"""Streams that have a closed form between events. Each has a slot for where earlier segments left it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kairo_tool.api import (
    I64,
    Body,
    Compute,
    Emitter,
    Kernel,
    Level,
    Node,
    Point,
    Positions,
    Size,
    Store,
    constant,
    plan,
    size,
    vectors,
)
from kairo_tool.api import primitives as p


class Counters(Kernel[Emitter]):
    primitives, is_standalone = (p.Ramp, p.Toggles), False

    def value(self, point: Point, value: Node, operands: Sequence[Node]) -> Node:
        (operand,), storage = operands, point.storage
        if value.is_a(p.Toggles):
            # The count is odd if the flag was set.
            earlier = point.slot(*storage.slots[value], value)
            return earlier + ((earlier ^ operand.cast(I64)) & 1)
        start, elapsed = constant(0, I64), point.coordinates[-1]
        if value in storage.slots:
            start = point.slot(*storage.slots[value], value)
            elapsed -= point.size(_increments(storage.positions(value), storage.positions(value).first))
        return (start + elapsed * operand) + (vectors.lane(point.lanes) * operand if point.lanes > 1 else 0)

    def carry_over(self, emitter: Emitter) -> None:
        storage, fusion = emitter.storage, emitter.storage.fusion
        live = [
            value
            for value in storage.slots
            if value.is_a(*self.primitives) and not fusion.timings[value].whole
        ]
        more = size.negate(size.both(plan.FINAL, plan.CLOSING))
        for by_groups in (False, True):
            if counters := [value for value in live if (value in fusion.per_group) == by_groups]:
                work = _Advance(
                    storage, Body((), fusion.domain(counters[0])._replace(timing=None)), counters, when=more
                )
                storage.plan.segment += emitter.map_like(counters[0], work)


def _increments(positions: Positions, position: Size) -> Size:
    """A ramp that runs ahead has added one increment fewer than it has samples."""
    return size.maximum(size.subtract(position, positions.timing.lead), 0)


@dataclass
class _Advance(Compute):
    """Adds a segment's increments to each ramp, and its change to each count of toggles."""

    counters: Sequence[Node]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.versions = "advance", (Level.BASELINE,)

    def stores(self, point: Point, given: Mapping[Node, Node] = {}) -> list[Store]:
        values, stores = self.evaluate(point, (counter.operands[0] for counter in self.counters)), []
        for counter in self.counters:
            at, (buffer, row) = self.storage.positions(counter), self.storage.slots[counter]
            operand = values[counter.operands[0]]
            if counter.is_a(p.Toggles):
                total = Counters().value(point, counter, [operand])
            else:
                count = point.size(size.subtract(_increments(at, at.last), _increments(at, at.first)))
                total = point.slot(buffer, row) + count * operand
            stores.append(Store(buffer, point.slot_offset(row), (total,)))
        return stores
