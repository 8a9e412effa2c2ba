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
    Level,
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

NARROW, WIDE = 8, 16
"""The sides of the squares that are transposed: with AVX2, and with AVX-512."""


class Transposing(Kernel[CpuEmitter]):
    processors = ("cpu",)

    def claims(self, emitter: CpuEmitter, group: Group) -> Size:
        if not group.is_plain or group.domain.timing or group.bodies[0].in_place:
            return 0
        if not (axes := crossing_takes(emitter.storage.fusion, group.bodies[0])):
            return 0
        length = group.domain.sizes[next(iter(axes.values()))]
        return size.less(_height(length) - 1, length)

    def steps(self, emitter: CpuEmitter, group: Group) -> Sequence[plan.Step]:
        work, tile = _Blocks(emitter.storage, group.bodies[0]), emitter.costs.transposed_tile
        has_room = work.height == WIDE and all(take.dtype.size <= 4 for take in work.takes)

        def tiled(levels: tuple[Level, ...]) -> Sequence[plan.Step]:
            work.versions = levels
            return emitter.tiled(work, WIDE if Level.AVX512 in levels else NARROW, tile, tile // work.height)

        return emitter.by_level(size.both(int(has_room), size.less(WIDE - 1, work.columns)), tiled)


def _height(length: Size) -> int:
    """The rows that are computed together. Sixteen use up a cache line of f32."""
    return NARROW if isinstance(length, int) and length < WIDE else WIDE


def crossing_takes(fusion: Fusion, body: Body) -> dict[Node, int]:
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
    """Each of its rows stands for `height` of the body's. The last such block overlaps the one before."""

    def __post_init__(self) -> None:
        super().__post_init__()
        crossing = crossing_takes(self.storage.fusion, self.body)
        self.name, self.axis = "transpose", next(iter(crossing.values()))
        self.takes = [value for value, axis in crossing.items() if axis == self.axis]
        # That axis goes last, so that a task's rows are neighbours in the source.
        outer = list(self.outer)
        self.length = outer.pop(self.axis + 1)
        self.height = _height(self.length)
        self.outer = [*outer, size.ceil_divide(self.length, self.height)]

    def stores(self, point: Point, given: Mapping[Node, Node] = {}) -> list[Store]:
        *outer, block, column = point.coordinates
        first = apply("min", block * self.height, point.size(self.length) - self.height)

        def at(row: int, right: int, lanes: int) -> Point:
            coordinates = [*outer, column + right]
            coordinates.insert(len(coordinates) + 1 + self.axis, first + row)
            return replace(point, coordinates=coordinates, lanes=lanes)

        columns, side = {}, point.lanes
        for take in self.takes if point.lanes > 1 else ():
            corners = [self.evaluate(at(0, k, 1), [take])[take] for k in range(side)]
            if all(corner.is_a(instructions.Load) for corner in corners):
                squares = (
                    [vectors.part_of_load(x, k, side) for x in corners] for k in range(0, self.height, side)
                )
                columns[take] = [column for square in squares for column in vectors.transposed(square)]
        rows = (
            (at(k, 0, point.lanes), {take: each[k] for take, each in columns.items()})
            for k in range(self.height)
        )
        return [store for row, taken in rows for store in Compute.stores(self, row, taken)]
