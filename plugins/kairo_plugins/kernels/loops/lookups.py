"""Maps on a CPU that read rows whose numbers come from data. No processor foresees those, so each row fetches
what a later one will read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from kairo_tool.api import (
    Compute,
    CpuEmitter,
    Group,
    Kernel,
    Node,
    Point,
    Size,
    Store,
    apply,
    plan,
    primitives,
    vectors,
    walk,
)

_ROWS_AHEAD = 6


class LookingUp(Kernel[CpuEmitter]):
    processors, priority = ("cpu",), -1

    def claims(self, emitter: CpuEmitter, group: Group) -> Size:
        is_table = group.is_plain and not group.domain.timing and len(group.domain.sizes) > 1
        return int(is_table and bool(_lookups(Compute(emitter.storage, group.bodies[0]))))

    def steps(self, emitter: CpuEmitter, group: Group) -> Sequence[plan.Step]:
        return emitter.map(_Fetching(emitter.storage, group.bodies[0]))


def _lookups(work: Compute) -> list[Node]:
    def is_row_from_data(index: Node) -> bool:
        is_by_row = len(index.space) > 1 and index.space[-1] == 1 and index.space[-2] != 1
        return is_by_row and any(value.is_a(primitives.Input) and value.space for value in walk([index]))

    takes = (
        v for v in work.nodes if v.is_a(primitives.Take) and not work.storage.fusion.is_loaded(v, work.body)
    )
    return [take for take in takes if any(map(is_row_from_data, take.operands[1:-1]))]


class _Fetching(Compute):
    def stores(self, point: Point, given: Mapping[Node, Node] = {}) -> list[Store]:
        if point.lanes == 1:
            return super().stores(point)
        *sheets, row, column = point.coordinates
        later = apply("min", row + _ROWS_AHEAD, point.size(self.outer[-1]) - 1)
        ahead = replace(point, coordinates=[*sheets, later, column], lowest=[], limits=[])
        values = self.evaluate(ahead, takes := _lookups(self))
        return [
            *map(vectors.prefetch_of, vectors.runs_by_first_use(*map(values.__getitem__, takes))),
            *super().stores(point),
        ]
