"""Running sums along an axis that is not time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kairo_tool.api import Body, Compute, Emitter, Group, Kernel, Node, Point, constant, plan
from kairo_tool.api import primitives as p


class Cumulating(Kernel[Emitter]):
    primitives = (p.Cumulative,)

    def steps(self, emitter: Emitter, group: Group) -> Sequence[plan.Step]:
        assert group.anchor is not None
        return emitter.map(_Lines(emitter.storage, Body(group.anchor.space, group.domain), group.anchor))


@dataclass
class _Lines(Compute):
    """A point stands for a whole line along the axis. Across the rows, neighbouring lines are a vector."""

    result: Node

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.axis = "cumulative", p.Cumulative.of(self.result).axis
        extents = [*self.outer, self.last]
        self.length, extents[self.axis] = extents[self.axis], 1
        *self.outer, self.last = extents
        self.vectorises = self.last != 1

    def emit(self, point: Point) -> None:
        code, sums = point.code, self.result
        total = code.variable(constant(0, p.Cumulative.of(sums).working_dtype(sums)), point.lanes)
        with code.loop(0, self.length) as k:
            at = replace(
                point, coordinates=[*point.coordinates[: self.axis], k, *point.coordinates[self.axis + 1 :]]
            )
            following = total + at.read(sums.operands[0]).cast(total.dtype)
            code.assign(
                [total],
                [following],
                [at.store(self.storage.homes[sums], sums.space, self.positions, [following])],
            )
