"""Goes through the places in order, so that a place which comes twice gets both, the same each time."""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_tool.api import (
    I64,
    Buffer,
    Compute,
    CpuEmitter,
    Emitter,
    Group,
    Kernel,
    Node,
    Point,
    Store,
    constant,
    plan,
    vectors,
)
from kairo_tool.api import primitives as p


class Scatter(Kernel[Emitter]):
    primitives, prologue = (p.Scatter,), (1, 2)

    def steps(self, emitter: Emitter, group: Group) -> Sequence[plan.Step]:
        assert group.anchor is not None
        storage, (places, addends) = emitter.storage, group.prologue
        work = AddAt(storage, places, Compute(storage, addends), storage.homes[group.anchor])
        return (
            emitter.window(work, emitter.costs.lanes)
            if isinstance(emitter, CpuEmitter)
            else emitter.sequential(work)
        )


@dataclass
class AddAt(Compute):
    """Places and addends are computed in vectors, and then added one by one."""

    addends: Compute
    totals: Buffer

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.repeatable = "add_at", False

    def emit(self, point: Point) -> None:
        places, addends = self._terms(point)
        if point.lanes == 1:
            point.code.store(self.added(point, places, addends, 0))
            return
        places, addends = point.code.variables([places, addends])
        for lane in range(point.lanes):
            point.code.store(
                self.added(point, vectors.extract(places, lane), vectors.extract(addends, lane), lane)
            )

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[Store], list[Node]]:
        return [self.added(point, *self._terms(point), 0)], []

    def _terms(self, point: Point) -> tuple[Node, Node]:
        return self.operand(point), self.addends.operand(point)

    def added(self, point: Point, place: Node, addend: Node, lane: int) -> Store:
        zero = self.storage.table("zero", bytes(8), self.totals.dtype)
        offset = point.start(self.totals) + place
        before = point.code.load_either(place >= 0, self.totals, offset, zero, constant(0, I64))
        return Store(self.totals, offset, (before + addend,), when=place >= 0)
