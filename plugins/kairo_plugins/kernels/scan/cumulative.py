"""Running sums along an axis that is not time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kairo_tool.api import (
    Body,
    Compute,
    CpuEmitter,
    Emitter,
    Group,
    Kernel,
    Level,
    Node,
    Point,
    Prefetch,
    constant,
    plan,
    size,
    vectors,
)
from kairo_tool.api import primitives as p

_LINE, _ROWS_AHEAD = 16, 8


class Cumulating(Kernel[Emitter]):
    primitives = (p.Cumulative,)

    def steps(self, emitter: Emitter, group: Group) -> Sequence[plan.Step]:
        assert group.anchor is not None
        work = _Lines(emitter.storage, Body(group.anchor.space, group.domain), group.anchor)
        if not isinstance(emitter, CpuEmitter):
            return emitter.map(work)
        points = size.ceil_divide(emitter.costs.points_a_task(instructions=4), size.maximum(work.length, 1))
        work.lanes_along = emitter.costs.lanes if work.axis == len(work.outer) and not work.positions else 1

        def tiled(lanes: int, levels: tuple[Level, ...]) -> Sequence[plan.Step]:
            work.versions = tuple(Level) if work.lanes_along > 1 else levels
            band = size.ceil_divide(points, size.maximum(work.columns, 1))
            return emitter.tiled(work, lanes, size.round_up(points, 4 * lanes), band)

        return emitter.by_row_length(work.columns, 8 * emitter.costs.lanes, tiled)


@dataclass
class _Lines(Compute):
    """A point stands for a whole line along the axis. Across the rows, neighbouring lines are a vector."""

    result: Node
    lanes_along: int = 1
    """Along a row, so many values at a time are summed within a vector."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.axis = "cumulative", p.Cumulative.of(self.result).axis
        extents = [*self.outer, self.last]
        self.length, extents[self.axis] = extents[self.axis], 1
        *self.outer, self.last = extents
        self.vectorises = self.last != 1

    def emit(self, point: Point) -> None:
        dtype, length = p.Cumulative.of(self.result).working_dtype(self.result), point.size(self.length)
        total, whole = point.code.variable(constant(0, dtype), point.lanes), length & -self.lanes_along
        if self.lanes_along > 1:
            self._add(point, total, point.size(0), whole, self.lanes_along)
        self._add(point, total, whole if self.lanes_along > 1 else point.size(0), length, 1)

    def _add(self, point: Point, total: Node, start: Node, stop: Node, lanes: int) -> None:
        code, source, (*place,) = point.code, self.result.operands[0], point.coordinates
        with code.loop(start, stop, lanes) as place[self.axis]:
            at = replace(point, coordinates=place, lanes=max(lanes, point.lanes))
            sums = (values := at.read(source)).cast(total.dtype)
            # Adding -0.0 changes nothing.
            nothing = vectors.splat(constant(-0.0, total.dtype), lanes)
            for back in (2**k for k in range(lanes.bit_length() - 1)):
                sums += vectors.shuffle(nothing, sums, range(lanes - back, 2 * lanes - back))
            stores = [
                at.store(self.storage.homes[self.result], self.result.space, self.positions, [total + sums])
            ]
            if point.lanes >= _LINE and not self.positions:
                # The processor does not foresee accesses that are a whole row apart.
                ahead = point.size(self.last) * _ROWS_AHEAD
                for lane in range(0, point.lanes, _LINE):
                    stores += [vectors.prefetch_of(load, ahead + lane) for load in vectors.runs_in(values)]
                    stores.append(Prefetch(stores[0].buffer, stores[0].offset + ahead + lane))
            code.assign([total], [total + (vectors.extract(sums, lanes - 1) if lanes > 1 else sums)], stores)
