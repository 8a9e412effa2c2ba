"""Stencils on a GPU. A block takes a tile of the last two axes through a whole chain of them.

What a stencil reads is kept in shared memory, with a halo that goes on past the array's edges as the boundary
says. So neighbours lie at constant distances. A thread takes a few vectors below each other, or in three
dimensions behind each other, which share their loads.
"""

import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kairo_plugins.kernels.loops.rows import Nest
from kairo_tool.api import (
    BOOL,
    I32,
    I64,
    SAME_POINT,
    THREAD,
    Buffer,
    Code,
    Compute,
    GpuEmitter,
    Group,
    Kernel,
    Node,
    Point,
    Size,
    Store,
    Work,
    constant,
    corner_of_block,
    divided_in_32_bits,
    instructions_for,
    plan,
    primitives,
    select,
    size,
    vectors,
    within,
)

WIDTH = 64
_HEIGHTS = (64, 32, 16, 8)
_JAMMED = 4
_FEWEST_SHIFTS = 10
"""The cache serves a single stencil with fewer just as well."""
_MOST_JAMMED_INSTRUCTIONS = 256


class GpuTiles(Kernel[GpuEmitter]):
    processors = ("gpu",)

    def claims(self, emitter: GpuEmitter, group: Group) -> Size:
        if not (tiling := _Tiling.of(emitter, group)):
            return 0
        *_, rows, columns = group.domain.sizes
        return size.both(
            size.less(_HEIGHTS[-1] - 1, rows),
            size.less(WIDTH // 2 - 1, columns),
            size.less(tiling.planes - 1, tiling.depth),
        )

    def steps(self, emitter: GpuEmitter, group: Group) -> Sequence[plan.Step]:
        storage, tiling, claim = emitter.storage, _Tiling.of(emitter, group), self.claims(emitter, group)
        assert tiling
        storage.temporaries |= {storage.homes[v].address: size.negate(claim) for v in tiling.private}
        return [_Block(emitter, tiling).launch()]


@dataclass
class _Sweep:
    """It goes over the tile, and so many rows and columns on each side."""

    work: Compute | None
    """None if it only copies from memory."""
    values: Sequence[Node]
    halo: tuple[int, int] = (0, 0)
    kept: list[Node] = field(default_factory=list)
    """Those of its values that go to shared memory."""


class _Tiling:
    @classmethod
    def of(cls, emitter: GpuEmitter, group: Group) -> "_Tiling | None":
        parts = group.parts or [group]
        if group.domain.timing or len(group.domain.sizes) < 2 or not all(part.is_plain for part in parts):
            return None
        tiling = cls(emitter, parts)
        return tiling if tiling.height and tiling.is_worthwhile else None

    def __init__(self, emitter: GpuEmitter, groups: Sequence[Group]) -> None:
        self.storage, self.lanes, self.sizes = emitter.storage, emitter.costs.lanes, groups[0].domain.sizes
        works = [Compute(self.storage, group.bodies[0]) for group in groups]
        made = [value for work in works for value in work.body.stored]
        every = [shift for work in works for shift in self._shifts(work)]
        self.shifts = [shift for shift in every if not any(_offsets(shift)[:-2])]
        self.boundaries = {primitives.Shift.of(shift).boundary for shift in self.shifts}
        is_deep = len(works) == 1 and any(_offsets(s)[-3:-2] not in ((), (0,)) for s in every)
        self.planes, self.depth = (_JAMMED, self.sizes[-3]) if is_deep else (1, 1)
        self.private = Nest(self.storage, groups).private if len(groups) > 1 else set()

        sources = dict.fromkeys(shift.operands[0] for shift in self.shifts)
        self.sweeps = [_Sweep(None, [value]) for value in sources if value not in made]
        self.sweeps += (_Sweep(work, work.body.stored) for work in works)
        self._find_halos()
        heights = (h for h in _HEIGHTS if self._bytes(h) <= emitter.costs.shared_bytes)
        self.height = next((h for h in heights if all(sweep.halo[0] <= h for sweep in self.sweeps)), 0)
        self.is_worthwhile = len(self.boundaries) == 1 and (
            len(works) > 1 or len(self.shifts) >= _FEWEST_SHIFTS
        )

    def _shifts(self, work: Compute) -> Iterator[Node]:
        shifts = (v for v in work.nodes if v.is_a(primitives.Shift) and v.space == work.body.space)
        return (shift for shift in shifts if not self.storage.fusion.is_loaded(shift, work.body))

    def reads(self, work: Compute) -> dict[Node, tuple[Node, int, int]]:
        """The nodes that may come from shared memory, with the source and its offsets."""
        shifted = {s: (s.operands[0], *_offsets(s)[-2:]) for s in self._shifts(work) if s in self.shifts}
        plain = (value for value, access in self.storage.fusion.reads(work.body) if access == SAME_POINT)
        return {value: (value, 0, 0) for value in plain} | shifted  # type: ignore[return-value]

    def _find_halos(self) -> None:
        """They are rounded, so that a sweep is whole vectors and whole sets of jammed rows."""
        makers, rows = (
            {v: sweep for sweep in self.sweeps for v in sweep.values},
            _JAMMED // 2 if self.planes == 1 else 1,
        )
        for reader in reversed(self.sweeps):
            for value, down, right in self.reads(reader.work).values() if reader.work else ():
                if (maker := makers.get(value)) and maker is not reader:
                    maker.kept += [value] * (value not in maker.kept)
                    maker.halo = (
                        max(maker.halo[0], reader.halo[0] - (-abs(down) // rows) * rows),
                        max(maker.halo[1], reader.halo[1] - (-abs(right) // self.lanes) * self.lanes),
                    )

    def count(self, sweep: _Sweep, height: int) -> int:
        return self.planes * (height + 2 * sweep.halo[0]) * (WIDTH + 2 * sweep.halo[1])

    def _bytes(self, height: int) -> int:
        homes = self.storage.homes
        return sum(
            self.count(sweep, height) * homes[v].dtype.size for sweep in self.sweeps for v in sweep.kept
        )


def _offsets(shift: Node) -> tuple[int, ...]:
    return primitives.Shift.of(shift).offsets


@dataclass(frozen=True)
class _Place:
    """Within the tile: a part that varies, and a constant one. The second ends up in an instruction."""

    base: tuple[Node, Node, Node]
    plane: int = 0
    down: int = 0


class _Block:
    def __init__(self, emitter: GpuEmitter, tiling: _Tiling) -> None:
        self.emitter, self.tiling, self.storage = emitter, tiling, emitter.storage
        self.code: Code = emitter.code()
        (self.boundary,), (*_, rows, columns) = tiling.boundaries, tiling.sizes
        self.lengths = self.code.size(rows), self.code.size(columns)
        self.arrays: dict[Node, tuple[Buffer, _Sweep]] = {
            value: (
                self.code.array(self.storage.homes[value].dtype, tiling.count(sweep, tiling.height)),
                sweep,
            )
            for sweep in tiling.sweeps
            for value in sweep.kept
        }
        sides = [*[1] * len(tiling.sizes), tiling.planes, tiling.height, WIDTH][-len(tiling.sizes) :]
        self.blocks, self.instance, (*self.sheet, self.top, self.left) = corner_of_block(
            self.code, tiling.sizes, sides
        )

    def launch(self) -> plan.Step:
        like = Work(self.storage)
        for sweep in self.tiling.sweeps:
            self._sweep(sweep)
            like.in_place |= bool(sweep.work and sweep.work.in_place)
            if sweep.kept:
                self.code.barrier()
        return self.emitter.launch(self.code, "tiles", self.blocks, self.emitter.costs.threads, like)

    def _sweep(self, sweep: _Sweep) -> None:
        code, tiling, lanes, (above, beside) = self.code, self.tiling, self.tiling.lanes, sweep.halo
        cost = (
            instructions_for(v for v in sweep.work.nodes if v.space and v.primitive.is_map)
            if sweep.work
            else 1
        )
        jammed = _JAMMED if cost * _JAMMED <= _MOST_JAMMED_INSTRUCTIONS else 1
        planes, rows = (jammed, 1) if tiling.planes > 1 else (1, jammed)
        across, down = (WIDTH + 2 * beside) // lanes, (tiling.height + 2 * above) // rows
        with code.loop(THREAD, tiling.planes // planes * down * across, self.emitter.costs.threads) as number:
            rest, x = divided_in_32_bits(number, code.size(across))
            z, y = divided_in_32_bits(rest, code.size(down)) if tiling.planes > 1 else (code.size(0), rest)
            base = z * planes, y * rows - above, x * lanes - beside
            is_inner, stores = self._vectors(
                sweep, [_Place(base, p, r) for p in range(planes) for r in range(rows)]
            )
            with code.when(is_inner):
                code.store(*stores)
            with code.otherwise(), code.loop(0, jammed * lanes, unroll=1) as turn:
                step, lane = divided_in_32_bits(turn, code.size(lanes))
                z, y = (base[0] + step, base[1]) if tiling.planes > 1 else (base[0], base[1] + step)
                self._single(sweep, z, y, base[2] + lane)

    def _point(self, place: _Place, row: Node, column: Node, lanes: int) -> Point:
        sheet = [*self.sheet[:-1], *(vectors.moved(z + place.base[0], place.plane) for z in self.sheet[-1:])]
        point = Point(
            self.storage,
            self.code,
            self.instance,
            [*sheet, vectors.moved(row, place.down), column],
            lanes,
            wants_alignment=lanes > 1,
        )
        point.below, point.jammed_axis = (place.plane, -3) if self.tiling.planes > 1 else (place.down, -2)
        return point

    def _has_plane(self, point: Point) -> Node:
        return (
            point.coordinates[-3] < point.size(self.tiling.depth)
            if self.tiling.planes > 1
            else constant(True, BOOL)
        )

    def _vectors(self, sweep: _Sweep, places: Sequence[_Place]) -> tuple[Node, list[Store]]:
        """With the condition under which they hold."""
        (_, y, x), lanes, stores = places[0].base, self.tiling.lanes, list[Store]()
        row, column = self.top + y, self.left + x
        conditions = [row >= 0, row + places[-1].down < self.lengths[0]]
        for place in places:
            point = self._point(place, row, column, lanes)
            stores += self._stores(sweep, point, place, place, constant(True, BOOL))
            start, stop = point.interior(0, self.tiling.sizes[-1])
            conditions += [
                column >= start,
                column + lanes <= stop,
                point.size(size.both(*point.alignment)).differs(0),
            ]
        return functools.reduce(operator.and_, dict.fromkeys([*conditions, self._has_plane(point)])), stores

    def _single(self, sweep: _Sweep, z: Node, y: Node, x: Node) -> None:
        """Beyond an edge it computes the point that the boundary leads to."""
        wanted, boundary = (
            (self.top + y, self.left + x),
            "clamp" if self.boundary == "zero" else self.boundary,
        )
        row, column = (within(at, n, boundary) for at, n in zip(wanted, self.lengths, strict=True))
        target = _Place((z, y, x))
        source = target if boundary == "periodic" else _Place((z, row - self.top, column - self.left))
        point = self._point(target, row, column, 1)
        is_read = (wanted[0] < self.lengths[0] + sweep.halo[0]) & (
            wanted[1] < self.lengths[1] + sweep.halo[1]
        )
        with self.code.when(is_read & self._has_plane(point)):
            self.code.store(
                *self._stores(sweep, point, source, target, row.equal(wanted[0]) & column.equal(wanted[1]))
            )

    def _stores(
        self, sweep: _Sweep, point: Point, source: _Place, target: _Place, is_inside: Node
    ) -> list[Store]:
        work, stores = sweep.work, list[Store]()
        if work:
            reads = ((v, read) for v, read in self.tiling.reads(work).items() if read[0] in self.arrays)
            values: Mapping[Node, Node] = work.evaluate(
                point,
                sweep.values,
                {v: self._read(source, point.lanes, *read).cast(v.dtype) for v, read in reads},
            )
            (_, y, x), down = target.base, target.down
            is_ours = is_inside & (y + down >= 0) & (y + down < self.tiling.height) & (x >= 0) & (x < WIDTH)
            for value in (value for value in sweep.values if value not in self.tiling.private):
                stores += (
                    replace(s, when=is_ours if any(sweep.halo) else None)
                    for s in work.store(point, value, values)
                )
        else:
            values = {value: point.read(value) for value in sweep.values}
        for value in sweep.kept:
            array, _ = self.arrays[value]
            part = select(is_inside, values[value], 0) if self.boundary == "zero" else values[value]
            stores.append(
                Store(
                    array,
                    self._offset(value, target, 0, 0),
                    (part.cast(array.dtype),),
                    point.lanes,
                    point.lanes > 1,
                )
            )
        return stores

    def _offset(self, value: Node, place: _Place, down: int, right: int) -> Node:
        (above, beside), (z, y, x) = self.arrays[value][1].halo, (part.cast(I32) for part in place.base)
        rows, pitch = self.tiling.height + 2 * above, WIDTH + 2 * beside
        start = ((z * rows + y + above) * pitch + x + beside).cast(I64)
        return start + ((place.plane * rows + place.down + down) * pitch + right)

    def _read(self, place: _Place, lanes: int, value: Node, down: int, right: int) -> Node:
        """A vector that is not aligned is taken from the two that are."""
        array, skew = self.arrays[value][0], right % lanes
        first, second = (
            self.code.load(array, self._offset(value, place, down, right - skew + k), 0, lanes, lanes > 1)
            for k in (0, lanes)
        )
        return vectors.shuffle(first, second, range(skew, skew + lanes)) if skew else first
