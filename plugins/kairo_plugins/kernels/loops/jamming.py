"""Maps on a CPU whose neighbouring rows read much the same, as those of a stencil do.

A few rows are computed together, so that they share their loads, and whatever else they have in common.
"""

from collections.abc import Sequence
from dataclasses import replace

from kairo_tool.api import (
    COLUMN,
    F32,
    ROW,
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
    size,
    vectors,
)

_HEIGHT = 4
_FEWEST_LOADS, _MANY_LOADS, _MOST_INSTRUCTIONS = 6, 20, 400
_SHORTEST_STREAMED = 384
_MOST_LEFT = 2 / 3
"""Of the loads that the rows would have by themselves."""


class Jamming(Kernel[CpuEmitter]):
    processors, priority = ("cpu",), -1

    def claims(self, emitter: CpuEmitter, group: Group) -> Size:
        if not group.is_plain or group.domain.timing or len(group.domain.sizes) < 2:
            return 0
        (body,) = group.bodies
        reads = [value for value, _ in emitter.storage.fusion.reads(body) if len(value.space) > 1]
        if body.in_place or len(reads) - len(set(reads)) < _FEWEST_LOADS - 1:
            return 0
        work = _Jammed(emitter.storage, body)
        if not work.vectorises or emitter.footprint(work).instructions > _MOST_INSTRUCTIONS:
            return 0
        loads = [
            _loads(stores)
            for stores in work.by_row(work.point(emitter.code(), ROW, COLUMN, emitter.costs.lanes))
        ]
        is_shared = len({load for own in loads for load in own}) < _MOST_LEFT * sum(map(len, loads))
        # From memory, short rows that are read side by side mislead the processor's prefetcher.
        is_cached = size.less(size.multiply(*group.domain.sizes), emitter.costs.last_level_bytes // F32.size)
        pays = size.maximum(is_cached, size.less(_SHORTEST_STREAMED - 1, work.columns))
        is_filled = size.both(
            size.less(_HEIGHT - 1, work.height), size.less(emitter.costs.lanes - 1, work.columns)
        )
        return size.both(int(is_shared), is_filled, 1 if len(loads[0]) > _MANY_LOADS else pays)

    def steps(self, emitter: CpuEmitter, group: Group) -> Sequence[plan.Step]:
        work, costs = _Jammed(emitter.storage, group.bodies[0]), emitter.costs
        points = costs.points_a_task(_HEIGHT * emitter.footprint(work).instructions)
        return emitter.at_full_width(
            work, lambda lanes: emitter.tiled(work, lanes, points, costs.rows_a_task(work.columns, points))
        )


def _loads(stores: Sequence[Store]) -> list[Node]:
    return vectors.runs_by_first_use(*(part for store in stores for part in store.parts))


class _Jammed(Compute):
    """Each of its rows stands for several of the body's. The last such block overlaps the one before."""

    def __post_init__(self) -> None:
        super().__post_init__()
        *sheets, self.height = self.outer
        self.name, self.outer = "jammed", [*sheets, size.ceil_divide(self.height, _HEIGHT)]

    def _row(self, point: Point, below: Node | int) -> Point:
        *sheets, block, column = point.coordinates
        first = apply("min", block * _HEIGHT, point.size(self.height) - _HEIGHT)
        return replace(
            point, coordinates=[*sheets, first + below, column], below=below if isinstance(below, int) else 0
        )

    def by_row(self, point: Point) -> list[list[Store]]:
        return [self.stores(self._row(point, k)) for k in range(_HEIGHT)]

    def emit(self, point: Point) -> None:
        if point.lanes == 1:
            with point.code.loop(0, _HEIGHT) as below:
                super().emit(self._row(point, below))
            return
        rows = self.by_row(point)
        # The row whose first load the others do not need goes ahead of them.
        is_behind = not set(_loads(rows[0])[:1]).isdisjoint(_loads(rows[1]))
        point.code.store(
            *(store for row in rows[:: -1 if is_behind else 1] for store in row), follows_loads=True
        )
