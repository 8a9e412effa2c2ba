"""Maps on a CPU that read an array across its rows.

A vector along the columns would take each lane from another cache line. So several rows are computed
together: the array is loaded along its own rows, and transposed in registers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kairo_tool.api import (
    Anywhere,
    Body,
    Compute,
    CpuEmitter,
    Fusion,
    Group,
    Kernel,
    Node,
    Point,
    Size,
    Store,
    apply,
    clock_of,
    instructions,
    plan,
    primitives,
    size,
    vectors,
)

SIDE = 8
"""Of the squares that are transposed."""
_TILE = 256


class Transposing(Kernel[CpuEmitter]):
    processors = ("cpu",)

    def claims(self, emitter: CpuEmitter, group: Group) -> Size:
        if not group.is_plain or group.domain.timing or group.bodies[0].in_place:
            return 0
        axes = _crossing(emitter.storage.fusion, group.bodies[0])
        return size.less(SIDE - 1, group.domain.sizes[next(iter(axes.values()))]) if axes else 0

    def steps(self, emitter: CpuEmitter, group: Group) -> Sequence[plan.Step]:
        work = _Blocks(emitter.storage, group.bodies[0])
        return emitter.tiled(work, SIDE, _TILE, _TILE // SIDE)


def _crossing(fusion: Fusion, body: Body) -> dict[Node, int]:
    """The takes whose source's rows run along another axis than the columns, each with that axis."""
    found = {}
    for value in fusion.computed(body):
        if value.primitive == primitives.Take("inside") and not fusion.is_loaded(value, body):
            (source, access), *indices = value.reads
            assert isinstance(access, Anywhere)
            *others, last = access.follows
            are_arrays = [True] * (len(source.space) - len(indices)) + [
                bool(index.space) for index, _ in indices
            ]
            is_known = all(
                axis is not None or not is_array
                for axis, is_array in zip(access.follows, are_arrays, strict=True)
            )
            if (
                is_known
                and last not in (None, -1)
                and last not in others
                and -1 in others
                and not clock_of(source.space)
            ):
                found[value] = last
    return {value: axis for value, axis in found.items() if axis is not None}


@dataclass
class _Blocks(Compute):
    """Each of its rows stands for `SIDE` of the body's. The last such block overlaps the one before."""

    def __post_init__(self) -> None:
        super().__post_init__()
        crossing = _crossing(self.storage.fusion, self.body)
        self.name, self.axis = "transpose", next(iter(crossing.values()))
        self.takes = [value for value, axis in crossing.items() if axis == self.axis]
        # That axis goes last, so that a task's rows are neighbours in the source.
        outer = list(self.outer)
        self.length = outer.pop(self.axis + 1)
        self.outer = [*outer, size.ceil_divide(self.length, SIDE)]

    def stores(self, point: Point, given: Mapping[Node, Node] = {}) -> list[Store]:
        *outer, block, column = point.coordinates
        first = apply("min", block * SIDE, point.size(self.length) - SIDE)

        def at(row: int, right: int, lanes: int) -> Point:
            coordinates = [*outer, column + right]
            coordinates.insert(len(coordinates) + 1 + self.axis, first + row)
            return replace(point, coordinates=coordinates, lanes=lanes)

        squares = {}
        for take in self.takes if point.lanes > 1 else ():
            corners = (self.evaluate(at(0, k, 1), [take])[take] for k in range(SIDE))
            loads = [corner if corner.is_a(instructions.Load) else None for corner in corners]
            if None not in loads:
                squares[take] = vectors.transposed(
                    [vectors.part_of_load(x, 0, SIDE) for x in loads if x is not None]
                )
        rows = (
            (at(k, 0, point.lanes), {take: square[k] for take, square in squares.items()})
            for k in range(SIDE)
        )
        return [store for row, taken in rows for store in Compute.stores(self, row, taken)]
