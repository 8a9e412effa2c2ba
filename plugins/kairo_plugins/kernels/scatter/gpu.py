"""Many places on a GPU. A stable radix sort brings each place's addends together, in their order, and one
thread adds them. So the result has the same bits as if they were added one by one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kairo_plugins.kernels.scatter.in_order import Scatter
from kairo_tool.api import (
    BLOCK,
    I32,
    I64,
    THREAD,
    Buffer,
    Code,
    Compute,
    Emitter,
    GpuEmitter,
    Group,
    Node,
    Point,
    Size,
    Store,
    Work,
    apply,
    constant,
    divided_in_32_bits,
    plan,
    select,
    size,
    sizes_of,
)

_BITS = 5
_DIGITS, _THREADS = 1 << _BITS, 128
_PITCH = _THREADS + 1
_FEWEST = 256
_FEWEST_A_THREAD, _MOST_BLOCKS = 16, 256


class SortingScatter(Scatter):
    processors, priority = ("gpu",), 1

    def claims(self, emitter: Emitter, group: Group) -> Size:
        if not super().claims(emitter, group) or group.anchor is None or group.domain.timing:
            return 0
        count, length = group.domain.sizes[-1], size.multiply(*sizes_of(group.anchor.space))
        return size.both(size.less(_FEWEST, count), size.less(size.maximum(count, length), 2**31 - 1))

    def steps(self, emitter: Emitter, group: Group) -> Sequence[plan.Step]:
        assert isinstance(emitter, GpuEmitter) and group.anchor is not None
        storage, value, (places, addends) = emitter.storage, group.anchor, group.prologue
        count, length = group.domain.sizes[-1], size.multiply(*sizes_of(value.space))
        room = size.multiply(count, self.claims(emitter, group))
        one, other = ([storage.reserve(room, dtype) for dtype in (I32, value.dtype)] for _ in range(2))
        source, result = (
            [Buffer(name := storage.fresh_name(), f"{name}.stride", x.dtype) for x in one] for _ in range(2)
        )
        turn, turns = storage.fresh_name(), size.ceil_divide(size.ceil_log2(size.add(length, 1), 31), _BITS)
        later, given = (
            size.maximum(size.subtract(turns, 1), 0),
            [Compute(storage, x) for x in (places, addends)],
        )

        def bound(buffers: Sequence[Buffer], number: Size) -> list[plan.Set]:
            trios = zip(buffers, other, one, strict=True)
            return [
                step for own, odd, even in trios for step in own.bind(size.remainder(number, 2), odd, even)
            ]

        def computed(point: Point, k: Node) -> list[Node]:
            """A key is one more than the place, and 0 for what is skipped."""
            place, addend = (work.operand(work.point(point.code, point.instance, k)) for work in given)
            return [(apply("max", place, -1) + 1).cast(I32), addend]

        def stored(point: Point, k: Node) -> list[Node]:
            return [point.code.load(own, point.start(own) + k) for own in source]

        passing = _Pass(emitter, count, stored, result, size.multiply(size.add(turn, 1), _BITS)).steps()
        return [
            *_Pass(emitter, count, computed, one, 0).steps(),
            plan.Loop(turn, later, (*bound(source, turn), *bound(result, size.add(turn, 1)), *passing)),
            *bound(source, later),
            *emitter.map(_AddRuns(storage, count, source, storage.homes[value])),
        ]


@dataclass
class _Pass:
    """For one digit. A block has a stretch of the pairs, and each of its threads a run of that."""

    emitter: GpuEmitter
    count: Size
    pair: Callable[[Point, Node], list[Node]]
    """Gives a key and its addend."""
    result: Sequence[Buffer]
    shift: Size

    def __post_init__(self) -> None:
        emitter, count = self.emitter, self.count
        self.run = size.maximum(size.ceil_divide(count, _THREADS * _MOST_BLOCKS), _FEWEST_A_THREAD)
        self.blocks = size.ceil_divide(count, size.multiply(self.run, _THREADS))
        self.totals = emitter.storage.reserve(size.multiply(size.minimum(count, _MOST_BLOCKS), _DIGITS), I32)

    def steps(self) -> list[plan.Step]:
        return [self._counting(), self._moving()]

    def _counting(self) -> plan.Step:
        code = self.emitter.code()
        point, _, total = self._ranks(code)
        with code.when(THREAD < _DIGITS):
            offset = point.start(self.totals) + point.coordinates[0] * _DIGITS + THREAD
            code.store(Store(self.totals, offset, (total,)))
        return self.emitter.launch(code, "count_digits", size.multiply(plan.BATCH, self.blocks), _THREADS)

    def _moving(self) -> plan.Step:
        code = self.emitter.code()
        point, ranks, _ = self._ranks(code)
        sums, starts = (code.array(I32, _DIGITS) for _ in range(2))
        before, total = code.variables([constant(0, I32)] * 2)
        with code.when(THREAD < _DIGITS):
            with code.loop(0, self.blocks, unroll=8) as block:
                own = code.load(self.totals, point.start(self.totals) + block * _DIGITS + THREAD)
                code.assign(
                    [before, total], [before + select(block < point.coordinates[0], own, 0), total + own]
                )
            code.store(Store(sums, THREAD, (total,)))
        code.barrier()
        with code.when(THREAD < _DIGITS):
            with code.loop(0, THREAD) as lower:
                code.assign([before], [before + code.load(sums, lower)])
            code.store(Store(starts, THREAD, (before,)))
        code.barrier()
        with code.loop(*self._own(point)) as k:
            digit = self._digit(point, k)
            rank = code.load(ranks, digit * _PITCH + THREAD)
            place = (code.load(starts, digit) + rank).cast(I64)
            pair = zip(self.pair(point, k), self.result, strict=True)
            moves = (Store(to, point.start(to) + place, (value,)) for value, to in pair)
            code.store(*moves, Store(ranks, digit * _PITCH + THREAD, (rank + 1,)))
        return self.emitter.launch(code, "move_by_digit", size.multiply(plan.BATCH, self.blocks), _THREADS)

    def _ranks(self, code: Code) -> tuple[Point, Buffer, Node]:
        """For each digit and thread, how often the block's earlier threads have it. The first threads also
        get the whole block's count of one digit each."""
        instance, block = divided_in_32_bits(BLOCK, code.size(self.blocks))
        point, ranks = Point(self.emitter.storage, code, instance, [block]), code.array(I32, _DIGITS * _PITCH)
        code.store(*(Store(ranks, THREAD + digit * _PITCH, (constant(0, I32),)) for digit in range(_DIGITS)))
        with code.loop(*self._own(point)) as k:
            place = self._digit(point, k) * _PITCH + THREAD
            code.store(Store(ranks, place, (code.load(ranks, place) + 1,)))
        code.barrier()
        total = code.variable(constant(0, I32))
        with code.when(THREAD < _DIGITS), code.loop(0, _THREADS, unroll=8) as thread:
            place = THREAD * _PITCH + thread
            code.assign([total], [total + code.load(ranks, place)], [Store(ranks, place, (total,))])
        return point, ranks, total

    def _own(self, point: Point) -> tuple[Node, Node]:
        first = (point.coordinates[0] * _THREADS + THREAD) * point.size(self.run)
        return first, apply("min", first + point.size(self.run), point.size(self.count))

    def _digit(self, point: Point, k: Node) -> Node:
        key, _ = self.pair(point, k)
        return ((key >> point.size(self.shift).cast(I32)) & (_DIGITS - 1)).cast(I64)


@dataclass
class _AddRuns(Work):
    """The thread at the start of a run of equal keys takes all of it."""

    count: Size
    pairs: Sequence[Buffer]
    totals: Buffer

    def __post_init__(self) -> None:
        self.name, self.last, self.repeatable = "add_runs", self.count, False

    def emit(self, point: Point) -> None:
        code, (first,), (keys, addends) = point.code, point.coordinates, self.pairs

        def key_at(k: Node) -> Node:
            return code.load(keys, point.start(keys) + k)

        key = key_at(first)
        with code.when((key > 0) & (first.equal(0) | key_at(apply("max", first - 1, 0)).differs(key))):
            # A search that doubles its steps finds the run's end, so that the addends' loads can overlap.
            last, step = code.variables([first, constant(1, I64)])
            with code.repeat_while(step > 0):
                ahead = last + step
                is_same = (ahead < code.size(self.count)) & key_at(
                    apply("min", ahead, code.size(self.count) - 1)
                ).equal(key)
                code.assign(
                    [last, step], [select(is_same, ahead, last), select(is_same, 2 * step, step >> 1)]
                )
            offset = point.start(self.totals) + (key - 1).cast(I64)
            total = code.variable(code.load(self.totals, offset))
            with code.loop(first, last + 1, unroll=8) as k:
                code.assign([total], [total + code.load(addends, point.start(addends) + k)])
            code.store(Store(self.totals, offset, (total,)))
