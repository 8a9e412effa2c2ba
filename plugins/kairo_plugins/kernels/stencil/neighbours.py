"""A neighbour's value, in any kernel."""

from collections.abc import Iterable, Sequence

from kairo_tool.api import Compute, Emitter, Kernel, Node, Point
from kairo_tool.api import primitives as p


class Neighbours(Kernel[Emitter]):
    primitives, is_standalone = (p.Shift,), False

    def value(self, point: Point, value: Node, operands: Sequence[Node]) -> Node:
        shift = p.Shift.of(value)
        return point.read(value.operands[0], shift.offsets, shift.boundary)


def reach_of(values: Iterable[Node], axis: int) -> int:
    """How far they read along an axis."""
    return max((abs(p.Shift.of(value).offsets[axis]) for value in values if value.is_a(p.Shift)), default=0)


def volume_reach(work: Compute, axis: int = 0) -> int:
    """0 unless the work is over a volume."""
    is_volume = len(work.outer) == 2 and not work.positions and work.vectorises
    return reach_of((value for value in work.nodes if len(value.space) == 3), axis) if is_volume else 0
