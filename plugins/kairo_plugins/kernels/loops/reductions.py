"""The steps of a reduction: passes that each shorten the axis many times, until one value is left.

The chunks depend only on the shape, so reruns give the same bits, and errors grow as in a pairwise sum.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, TypeVar

from kairo_plugins.kernels.loops.accumulators import Accumulator, Operation, ThreadAccumulator, across_threads
from kairo_plugins.kernels.loops.folds import (
    FoldLast,
    FoldLayers,
    FoldLayersInRegisters,
    FoldLayersInRuns,
    FoldNothing,
    FoldRows,
    Partials,
    Stack,
)
from kairo_plugins.kernels.loops.siblings import with_siblings
from kairo_tool.api import (
    BLOCK,
    F64,
    ROW,
    SAME_POINT,
    TASK,
    THREAD,
    Body,
    Buffer,
    Compute,
    CpuEmitter,
    Emitter,
    GpuEmitter,
    Group,
    Kernel,
    Level,
    Node,
    Repeat,
    Schedule,
    Size,
    Storage,
    apply,
    place_in_row,
    plan,
    share,
    size,
    variables,
)
from kairo_tool.api import primitives as p

E = TypeVar("E", bound=Emitter)


class _Reduction(Kernel[E]):
    primitives, prologue = (p.Reduce, p.ReduceBatch), (0,)
    layers: ClassVar[type[FoldLayers]]

    def steps(self, emitter: E, group: Group) -> Sequence[plan.Step]:
        return self._passes(emitter, group).steps()

    def _passes(self, emitter: E, group: Group) -> "_Passes[E]":
        assert group.anchor is not None
        return _Passes(emitter, self, group.anchor, group.prologue[0], group.bodies)

    def chunk(self, emitter: E, operation: Operation) -> int:
        """The columns of a piece."""
        raise NotImplementedError

    def fold_rows(self, emitter: E, work: FoldRows) -> Sequence[plan.Step]:
        raise NotImplementedError

    def fold_layers(self, emitter: E, work: FoldLayers) -> Sequence[plan.Step]:
        raise NotImplementedError


class CpuReduction(_Reduction[CpuEmitter]):
    processors, layers = ("cpu",), FoldLayersInRuns

    def chunk(self, emitter: CpuEmitter, operation: Operation) -> int:
        return operation.chunk(emitter.costs)

    def merge(self, storage: Storage, schedule: Schedule) -> Schedule:
        return with_siblings(storage, schedule)

    def steps(self, emitter: CpuEmitter, group: Group) -> Sequence[plan.Step]:
        """Siblings share their first pass, if they cut their rows alike."""
        if not group.parts:
            return super().steps(emitter, group)
        alike = defaultdict[Hashable, list[tuple[_Passes[CpuEmitter], FoldRows]]](list)
        for passes in (self._passes(emitter, part) for part in group.parts):
            work = passes.rows(passes.source)
            alike[work.chunk, work.vectorises, work.first, work.last, *work.outer].append((passes, work))
        steps: list[plan.Step] = []
        for siblings in alike.values():
            around = [passes.around(passes.left_by(work)) for passes, work in siblings]
            steps += (step for before, _ in around for step in before)
            steps += self.fold_rows(emitter, *(work for _, work in siblings))
            steps += (step for _, after in around for step in after)
        return steps

    def fold_rows(self, emitter: CpuEmitter, work: FoldRows, *siblings: FoldRows) -> Sequence[plan.Step]:
        """A task takes a band of pieces. Siblings find each piece in the cache."""
        costs, works = emitter.costs, (work, *siblings)

        def bands(lanes: int, levels: tuple[Level, ...]) -> Sequence[plan.Step]:
            work.versions, code = levels, emitter.code()
            with code.aside() as statements:
                for each in works:
                    each.accumulator = Accumulator(code, each.operation, lanes if each.vectorises else 1)
                    row, left, right = each.locate(code, ROW)
                    emitter.row(code, each, row, left, right, lanes)
                    code.store(each.store(each.point(code, row, left), ROW, each.accumulator.total))
            points = costs.points_a_task(sum(emitter.footprint(each).instructions for each in works))
            band = costs.rows_a_task(size.minimum(work.columns, work.chunk), points)
            with code.loop(*share(code, TASK, band, 0, work.pieces), counter=ROW):
                code.extend(statements)
            return [emitter.launch(code, work.name, size.ceil_divide(work.pieces, band), like=work)]

        return _variants(emitter, work, costs.row_lanes, bands)

    def fold_layers(self, emitter: CpuEmitter, work: FoldLayers) -> Sequence[plan.Step]:
        """A task adds to its partial results again and again, so they must stay in the cache."""
        assert isinstance(work, FoldLayersInRuns)
        costs, footprint = emitter.costs, emitter.footprint(work)
        tile = size.round_up(size.evenly(work.columns, costs.first_level_bytes // (2 * F64.size)), 64)
        turns = size.minimum(work.turns, work.run)
        points = size.ceil_divide(costs.points_a_task(footprint.instructions), turns)
        band = size.round_up(costs.rows_a_task(tile, points), work.runs)

        def tiled(lanes: int, levels: tuple[Level, ...]) -> Sequence[plan.Step]:
            work.versions = levels
            return emitter.tiled(work, lanes, size.maximum(tile, 1), band)

        lanes = costs.lanes_for_steps(footprint, 2 * work.result.dtype.size)
        return _variants(emitter, work, lanes, tiled)


def _variants(
    emitter: CpuEmitter,
    work: FoldRows | FoldLayers,
    lanes: int,
    steps: Callable[[int, tuple[Level, ...]], Sequence[plan.Step]],
) -> Sequence[plan.Step]:
    """A later pass has little to do, and so is compiled only once."""
    if isinstance(work.source, Partials):
        return steps(emitter.costs.lanes, (Level.BASELINE,))
    return emitter.by_row_length(work.columns, lanes if work.vectorises else emitter.costs.lanes, steps)


class GpuReduction(_Reduction[GpuEmitter]):
    processors, layers = ("gpu",), FoldLayersInRegisters

    def merge(self, storage: Storage, schedule: Schedule) -> Schedule:
        """A map that follows at the same points takes the last pass, which saves a launch."""
        merged: Schedule = []
        for item in schedule:
            if merged and isinstance(last := merged[-1], Group) and _may_finish(storage, last, item):
                assert isinstance(item, Group)
                merged[-1] = replace(last, bodies=item.bodies)
            else:
                merged.append(item)
        return merged

    def chunk(self, emitter: GpuEmitter, operation: Operation) -> int:
        return emitter.costs.reduced_by_a_thread * emitter.costs.threads

    def fold_rows(self, emitter: GpuEmitter, work: FoldRows) -> Sequence[plan.Step]:
        """Some threads lie along each piece. Spare ones go through the last again, to reach the barriers."""
        code, costs = emitter.code(), emitter.costs
        bits = costs.bits_a_row(size.minimum(work.columns, work.chunk), costs.most_columns_a_thread)
        wanted, x, across = place_in_row(BLOCK * costs.threads + THREAD, code.size(bits))
        piece = apply("min", wanted, code.size(work.pieces) - 1)
        row, left, right = work.locate(code, piece)
        work.accumulator = ThreadAccumulator(code, work.operation)
        emitter.side_by_side(code, work, row, left, right, x, across)
        total = across_threads(code, costs, work.accumulator, code.size(bits), code.array(F64, costs.threads))
        code.store(
            work.store(work.point(code, row, left), piece, total, when=x.equal(0) & wanted.equal(piece))
        )
        return [emitter.launch(code, work.name, costs.blocks_for(work.pieces, bits), costs.threads, work)]

    def fold_layers(self, emitter: GpuEmitter, work: FoldLayers) -> Sequence[plan.Step]:
        return emitter.map(work)


def _may_finish(storage: Storage, group: Group, following: Group | Repeat) -> bool:
    if group.anchor is None or not group.anchor.is_a(p.Reduce) or group.bodies or group.domain.timing:
        return False
    if isinstance(following, Repeat) or not following.is_plain or following.bodies[0].in_place:
        return False
    reads = {access for value, access in storage.fusion.reads(following.bodies[0]) if value is group.anchor}
    home = storage.homes[group.anchor]
    is_alike = following.domain == storage.fusion.domain(group.anchor)
    is_alone = sum(other == home for other in storage.homes.values()) == 1
    return reads == {SAME_POINT} and is_alike and is_alone


@dataclass
class _Passes(Generic[E]):
    emitter: E
    kernel: _Reduction[E]
    value: Node
    operand: Body
    epilogue: Sequence[Body]

    def __post_init__(self) -> None:
        value, self.storage, self.operation = self.value, self.emitter.storage, Operation(self.value)
        over_batch = value.is_a(p.ReduceBatch)
        axes = () if over_batch else p.Reduce.of(value).axes(value)
        self.source = Compute(
            self.storage, self.operand, may_flatten=len(axes) in (0, len(self.operand.space))
        )
        self.along_rows = len(self.operand.space) - 1 in axes
        self.chunk = self.kernel.chunk(self.emitter, self.operation)

        outer = self.source.outer
        if over_batch:
            self.stack = Stack(plan.GROUPS, 1, variables.GROUP, size.multiply(*outer))
        elif self.along_rows:
            self.stack = Stack(plan.BATCH, size.multiply(*outer[: axes[0]]), self.source.columns, 1)
        else:
            parts = outer[: axes[0]], outer[axes[0] : axes[-1] + 1], outer[axes[-1] + 1 :]
            before, depth, after = (size.multiply(*part) for part in parts)
            self.stack = Stack(plan.BATCH, before, depth, after, (axes[0], axes[-1] + 1))
        self.joined = outer[axes[0] :] if self.along_rows else ()
        """The extents of the rows that have one result together."""
        self.layer_size = 1 if self.along_rows else size.multiply(self.stack.after, self.source.columns)

        name = self.storage.fresh_name()
        self.count = f"{name}.count"
        self.result, self.partials = (
            Buffer(f"{name}.{x}", f"{name}.{x}_stride", value.dtype) for x in ("to", "from")
        )

    def steps(self) -> Sequence[plan.Step]:
        count, first_pass = self._pass(self.source, self.stack)
        before, after = self.around(count)
        return [*before, *first_pass, *after]

    def around(self, count: Size) -> tuple[Sequence[plan.Step], Sequence[plan.Step]]:
        """The steps before and after a first pass that leaves `count` partial results of each."""
        if count == 1 and not self.epilogue:
            return self._bind(1, self.result), []
        most = self.storage.in_any_segment(size.multiply(self.stack.before, count, self.layer_size))
        one, other = (self.storage.reserve(most, self.result.dtype, self.stack.instances) for _ in range(2))

        shape = [self.stack.before, self.count, *([] if self.along_rows else [self.layer_size])]
        partials = Partials(self.storage, self.partials, self.stack.instances, shape)
        fewer, later_pass = self._pass(
            partials, Stack(self.stack.instances, self.stack.before, self.count, 1, (1, 2))
        )
        free = size.select(size.equal(self.partials.address, one.address), other.address, one.address)
        body = [
            plan.Set(self.partials.address, self.result.address),
            plan.Set(str(self.partials.stride), one.stride),
            *self._bind(fewer, one, free),
            *later_pass,
            plan.Set(self.count, fewer),
        ]
        most_left = FoldLast.MOST_TURNS if self.epilogue else 1
        steps: list[plan.Step] = []
        if size.less(most_left, count) != 0:
            steps.append(plan.While(size.less(most_left, self.count), tuple(body)))
        for each in self.epilogue:
            last = FoldLast(self.storage, each, self.operation, self.result, self.count, self.layer_size)
            steps += self.emitter.map(last)
        return [plan.Set(self.count, count), *self._bind(self.count, one)], steps

    def rows(self, source: Compute | Partials) -> FoldRows:
        return FoldRows(self.storage, source, self.operation, self.chunk, self.result)

    def left_by(self, rows: FoldRows) -> Size:
        return size.multiply(rows.chunks, *(self.joined if rows.source is self.source else ()))

    def _pass(self, source: Compute | Partials, stack: Stack) -> tuple[Size, Sequence[plan.Step]]:
        """How many partial results it leaves of each, and its steps."""
        if self.along_rows:
            return self.left_by(rows := self.rows(source)), self.kernel.fold_rows(self.emitter, rows)
        when = size.less(0, stack.depth) if source is self.source else 1
        layers = self.kernel.layers(self.storage, source, self.operation, stack, self.result, when=when)
        steps = list(self.kernel.fold_layers(self.emitter, layers))
        if when != 1:
            count = size.multiply(stack.before, self.layer_size)
            empty = FoldNothing(
                self.storage, self.operation, stack, count, self.result, when=size.negate(when)
            )
            steps += self.emitter.map(empty)
        return layers.chunks, steps

    def _bind(self, count: Size, scratch: Buffer, address: Size | None = None) -> list[plan.Set]:
        """The last pass writes to the value's own buffer."""
        value, is_last = self.value, 0 if self.epilogue else size.equal(count, 1)
        home, earlier = self.storage.homes[value], self._earlier_segments()
        own = size.add(home.address, size.multiply(earlier, value.dtype.size))
        return [
            plan.Set(self.result.address, size.select(is_last, own, address or scratch.address)),
            plan.Set(str(self.result.stride), size.select(is_last, home.stride, scratch.stride)),
        ]

    def _earlier_segments(self) -> Size:
        """How many of the result's values they have stored in this call."""
        value = self.value
        if not (timing := self.storage.fusion.timings.get(value)):
            return 0
        positions = self.storage.clocks[timing]
        return size.multiply(
            size.subtract(positions.first, positions.origin), *self.storage.extents(value.space, None)
        )
