"""Loops for CPUs. A kernel is a numbered task, which the library's own threads share out.

How work is split depends only on its shape, so results do not depend on the number of threads.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from kairo_tool.codegen.costs import CpuCosts, Level
from kairo_tool.codegen.emitter import COLUMN, ROW, Emitter, Module, footprint_of, written_aside
from kairo_tool.codegen.loops import vectors
from kairo_tool.codegen.loops.code import TASK, Code, divided, share
from kairo_tool.codegen.loops.instructions import Poll
from kairo_tool.codegen.loops.odometers import with_odometers
from kairo_tool.codegen.loops.statements import Block, Statement, Store
from kairo_tool.codegen.plan import LEVEL, Step, either
from kairo_tool.codegen.storage import Storage
from kairo_tool.codegen.work import Work
from kairo_tool.ir import size
from kairo_tool.ir.dtype import BOOL, I32
from kairo_tool.ir.node import Node, apply, constant, node, select
from kairo_tool.ir.size import Size

_MOST_FOR_A_COPY = 8
_FEWEST_LANES, _MOST_WRITTEN_THRICE = 4, 16
_IS_STOPPED = node(Poll(), BOOL, ())


class CpuEmitter(Emitter):
    """The emitter for a CPU: tasks for its threads, with vectors along the rows."""

    def __init__(self, storage: Storage, module: Module, costs: CpuCosts) -> None:
        super().__init__(storage, module)
        self.costs = costs

    def finished(self, code: Code) -> Block:
        return tuple(with_odometers(tuple(code.statements), ROW))

    def lanes_for(self, work: Work) -> int:
        return self.costs.lanes_for(self.footprint(work)) if work.vectorises else 1

    def map(self, work: Work) -> Sequence[Step]:
        footprint = self.footprint(work)
        points = self.costs.points_a_task(footprint.instructions)
        lanes, band = self.costs.lanes_for(footprint), self.costs.rows_a_task(work.columns, points)
        if work.repeatable and work.vectorises and work.first == 0 and work.last in range(2, 2 * lanes):
            with (code := self.code()).loop(*share(code, TASK, band, 0, work.rows), counter=ROW):
                self.fixed_row(code, work, ROW)
            return [self.launch(code, work.name, size.ceil_divide(work.rows, band), like=work)]
        # Less work only waits for the memory.
        if (
            work.vectorises
            and work.versions == Work.versions
            and footprint.accesses + footprint.instructions > _MOST_FOR_A_COPY
        ):
            work.versions = tuple(Level)
        if lanes > self.costs.lanes or Level.AVX512 not in work.versions:
            return self.tiled(work, lanes, points, band)

        return self.at_full_width(work, lambda own: self.tiled(work, own, points, band))

    def at_full_width(self, work: Work, steps: Callable[[int], Sequence[Step]]) -> list[Step]:
        """With the lanes of one register, at each level."""

        def at(levels: tuple[Level, ...]) -> Sequence[Step]:
            work.versions = levels
            return steps(self.costs.lanes * (1 + (Level.AVX512 in levels)))

        return self.by_level(size.less(2 * self.costs.lanes, work.columns), at)

    def by_level(self, is_wide: Size, steps: Callable[[tuple[Level, ...]], Sequence[Step]]) -> list[Step]:
        """Steps for AVX-512 alone, in calls whose work `is_wide` enough for them; and steps for all else."""
        is_wide = size.both(size.equal(LEVEL, Level.AVX512.value), is_wide)
        return either(is_wide, lambda holds: steps((Level.AVX512,) if holds else Work.versions))

    def tiled(self, work: Work, lanes: int, tile: Size, band: Size) -> Sequence[Step]:
        """A task takes `tile` columns of `band` rows."""
        code, tiles = self.code(), size.ceil_divide(work.columns, tile)
        band_number, tile_number = divided(TASK, code.size(tiles))
        left, right = share(code, tile_number, tile, work.first, work.last)
        with code.loop(*share(code, band_number, band, 0, work.rows), counter=ROW):
            self.row(code, work, ROW, left, right, lanes)
        return [
            self.launch(code, work.name, size.multiply(tiles, size.ceil_divide(work.rows, band)), like=work)
        ]

    def by_row_length(
        self, columns: Size, lanes: int, steps: Callable[[int, tuple[Level, ...]], Sequence[Step]]
    ) -> list[Step]:
        """Steps with many lanes for every level; and, for rows that would not fill them, with one vector."""
        is_long = size.less(lanes - 1, columns) if lanes > self.costs.lanes else 1
        levels = tuple(Level) if lanes > self.costs.lanes else Work.versions
        return either(
            is_long, lambda holds: steps(lanes, levels) if holds else steps(self.costs.lanes, Work.versions)
        )

    def sequential(self, work: Work) -> Sequence[Step]:
        with (code := self.code()).aside() as statements:
            self.along_row(code, work, ROW)
        points = self.costs.task_instructions // 4 // (footprint_of(statements).instructions + 1)
        band = self.costs.rows_a_task(work.columns, points)
        with code.loop(*share(code, TASK, band, 0, work.rows), counter=ROW):
            code.extend(statements)
        return [self.launch(code, work.name, size.ceil_divide(work.rows, band), like=work)]

    def window(self, work: Work, width: int) -> Sequence[Step]:
        """A row's vectors are computed in order, so each may read what those before it stored."""
        code, costs = self.code(), self.costs
        band = costs.rows_a_task(work.columns, costs.points_a_task(self.footprint(work).instructions))
        with (
            code.loop(*share(code, TASK, band, 0, work.rows), counter=ROW),
            self.stretches(code, code.size(work.first), code.size(work.last)) as (left, right),
        ):
            self.row(code, work, ROW, left, right, costs.lanes if width >= costs.lanes else 1)
        return [self.launch(code, work.name, size.ceil_divide(work.rows, band), like=work)]

    @contextmanager
    def stretches(self, code: Code, start: Node, stop: Node) -> Iterator[tuple[Node, Node]]:
        """Once the call has been stopped they are empty, since nothing reads what the task leaves. The first
        does not poll, so that short work costs no call."""
        with code.loop(start, stop, self.costs.steps_between_polls) as left:
            right = code.variable(apply("min", left + self.costs.steps_between_polls, stop))
            with code.when(left > start):
                code.assign([right], [select(_IS_STOPPED, left, right)])
            yield left, right

    def row(
        self, code: Code, work: Work, row: Node, left: Node, right: Node, lanes: int, ends: bool = False
    ) -> None:
        """The columns from `left` to `right` in order: vectors in the interior, and single points outside.
        With `ends`, those at a row's edges are vectors too if they can be, which pays in short rows."""
        scalar = written_aside(work, work.point(code, row, COLUMN))
        if lanes == 1 or not work.vectorises:
            with code.loop(left, right, counter=COLUMN):
                code.extend(scalar)
            return
        point = work.point(code, row, COLUMN, lanes)
        run = _Run(code, work, row, left, right, lanes, scalar, written_aside(work, point))
        if not (point.lowest or point.limits) and (work.repeatable or work.accumulates):
            run.without_edges(narrows=work.may_be_narrow and lanes > _FEWEST_LANES)
            return
        start, stop = work.interior(point)
        if not (ends and run.with_ends(start, stop)):
            run.plain(apply("max", left, start), apply("min", right, stop))

    def fixed_row(self, code: Code, work: Work, row: Node) -> None:
        """A whole row whose length is a constant, as one vector or two. The second may overlap the first."""
        assert isinstance(work.last, int)
        # LLVM takes a vector of any other length apart lane by lane.
        first = 1 << work.last.bit_length() - 1
        second = 1 << (work.last - first - 1).bit_length() if work.last > first else 0
        runs = [(0, first), *[(work.last - second, second)] * bool(second)]
        points = [work.point(code, row, code.size(column), lanes) for column, lanes in runs]
        statements = [statement for point in points for statement in written_aside(work, point)]
        is_interior = constant(True, BOOL)
        for start, stop in map(work.interior, points):
            is_interior &= start.equal(0) & stop.equal(work.last)
        if is_interior.value:
            code.extend(statements)
            return
        with code.when(is_interior, guards=False):
            code.extend(statements)
        with code.otherwise(), code.loop(0, work.last, counter=COLUMN):
            work.emit(work.point(code, row, COLUMN))


class _Run:
    """The loops over a stretch of one row."""

    def __init__(
        self,
        code: Code,
        work: Work,
        row: Node,
        left: Node,
        right: Node,
        lanes: int,
        scalar: Sequence[Statement],
        vector: Sequence[Statement],
    ) -> None:
        self.code, self.work, self.row, self.left, self.right, self.lanes = (
            code,
            work,
            row,
            left,
            right,
            lanes,
        )
        self.scalar, self.vector = scalar, vector

    def plain(self, start: Node, stop: Node) -> None:
        code, work, lanes, last_vector = self.code, self.work, self.lanes, stop - self.lanes
        has_vectors = start <= last_vector
        first = select(has_vectors, start, self.right)
        whole = select(has_vectors, stop - apply("remainder", stop - start, lanes), self.right)
        end = select(has_vectors, stop, self.right) if work.repeatable or work.accumulates else whole
        with self._edges((self.left, first), (end, self.right)) as is_left:
            if work.repeatable:
                # The first and the last vector overlap their aligned neighbours, and store the same again.
                aligned = first - ((first - self.left) & (lanes - 1))
                with code.loop(aligned, select(is_left & has_vectors, end, aligned), lanes) as column:
                    code.define(COLUMN, apply("min", apply("max", column, first), last_vector))
                    code.extend(self.vector)
                return
            with code.loop(first, select(is_left, whole, first), lanes, counter=COLUMN):
                code.extend(self.vector)
            if work.accumulates:
                self._overlapping(is_left, whole, end)

    def without_edges(self, narrows: bool = False) -> None:
        """A stretch that is shorter than a vector takes narrow ones if the work is little, or else single
        points."""
        code, lanes, left, right = self.code, self.lanes, self.left, self.right
        with code.when(left <= right - lanes, guards=False):
            if self.work.repeatable:
                with code.loop(left, right, lanes) as column:
                    code.define(COLUMN, apply("min", column, right - lanes))
                    code.extend(self.vector)
            else:
                whole = right - ((right - left) & (lanes - 1))
                with code.loop(left, whole, lanes, counter=COLUMN):
                    code.extend(self.vector)
                self._overlapping(constant(True, BOOL), whole, right)
        with code.otherwise():
            footprint = footprint_of(self.scalar)
            if not narrows or footprint.instructions > _MOST_WRITTEN_THRICE:
                with code.loop(left, right, counter=COLUMN):
                    code.extend(self.scalar)
                return
            point = self.work.point(code, self.row, COLUMN, _FEWEST_LANES)
            vector = written_aside(self.work, point)
            _Run(code, self.work, self.row, left, right, _FEWEST_LANES, self.scalar, vector).without_edges()

    def _overlapping(self, is_due: Node, done: Node, end: Node) -> None:
        """The last vector, of whose lanes only those from `done` on count."""
        code = self.code
        with code.when(is_due & (done < end), guards=False):
            code.define(COLUMN, end - self.lanes)
            is_new = vectors.lane(self.lanes, I32) >= (done - COLUMN).cast(I32)
            self.work.emit(replace(self.work.point(code, self.row, COLUMN, self.lanes), is_new=is_new))

    def with_ends(self, start: Node, stop: Node) -> bool:
        """Whether the work allows it."""
        code, work, lanes, left, right = self.code, self.work, self.lanes, self.left, self.right
        points = [replace(work.point(code, self.row, COLUMN, lanes), side=side) for side in (-1, 1)]
        first, last = map(work.stores, points)
        if any(point.lowest or point.limits for point in points):
            return False
        is_wide = right - left >= 2 * lanes
        has_first, has_last = is_wide & left.equal(0), is_wide & right.equal(code.size(work.last))
        begin, end = select(has_first, left + lanes, left), select(has_last, right - lanes, right)
        start = apply("max", begin, start)
        done = start + (apply("max", apply("min", right, stop) - start, 0) & -lanes)
        with code.when(has_first, guards=False):
            code.define(COLUMN, left)
            code.store(*first)
        with code.loop(start, done, lanes, counter=COLUMN):
            code.extend(self.vector)
        with self._edges((begin, apply("min", start, end)), (done, end)):
            pass
        with code.when(has_last, guards=False):
            code.define(COLUMN, end)
            is_done = points[1].index(-1) < done
            code.store(*(last if work.repeatable else [self._blended(store, is_done) for store in last]))
        return True

    def _blended(self, store: Store, is_done: Node) -> Store:
        old = (self.code.load(store.buffer, store.offset, k, self.lanes) for k in range(len(store.parts)))
        return replace(
            store, parts=tuple(select(is_done, *pair) for pair in zip(old, store.parts, strict=True))
        )

    @contextmanager
    def _edges(self, before: tuple[Node, Node], after: tuple[Node, Node]) -> Iterator[Node]:
        """A loop of two turns, so that the code for a single point stands only once."""
        with self.code.loop(0, 2) as side:
            start, stop = (select(side.equal(0), a, b) for a, b in zip(before, after, strict=True))
            with self.code.loop(start, stop, counter=COLUMN):
                self.code.extend(self.scalar)
            yield side.equal(0)
