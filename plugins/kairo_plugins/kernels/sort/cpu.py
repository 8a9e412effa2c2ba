"""On a CPU a task sorts whole rows, between the two halves of its thread's own memory. Where there are too
few rows for the threads, they share the pieces of long ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from kairo_plugins.kernels.sort import networks
from kairo_tool.api import (
    I32,
    I64,
    ROW,
    TASK,
    WORKER,
    Buffer,
    Code,
    Compute,
    CpuEmitter,
    DType,
    Group,
    Kernel,
    Level,
    Node,
    Point,
    Size,
    Store,
    apply,
    constant,
    divided,
    plan,
    primitives,
    select,
    share,
    size,
)

_PIECES = 8
_BYTES_AT_ONCE = 128
"""Each merge waits for the one before, so it takes several registers."""


class CpuSort(Kernel[CpuEmitter]):
    primitives, processors, prologue = (primitives.Sort,), ("cpu",), (0,)

    def steps(self, emitter: CpuEmitter, group: Group) -> Sequence[plan.Step]:
        """A launch makes runs of `span` keys from those of `done`. Mostly there is only one."""
        assert group.anchor is not None
        storage, code, source = emitter.storage, emitter.code(), Compute(emitter.storage, group.prologue[0])
        dtype, home = group.anchor.operands[0].dtype, storage.homes[group.anchor]
        worthwhile = emitter.costs.worth_a_task(instructions=32)
        is_shared = size.both(
            size.less(source.rows, plan.WORKERS),
            size.less(_PIECES * worthwhile, source.last),
            int(not source.positions),
        )
        slots = size.select(is_shared, source.rows, plan.WORKERS)
        slot = select(code.size(is_shared).differs(0), ROW, WORKER)
        if not primitives.Sort.of(group.anchor).gives_positions:
            runs: _Runs = _VectorRuns(code, source, dtype, slots, slot)
        else:
            runs = (_PackedRuns if dtype is I32 else _Runs)(code, source, I64, slots, slot)
        done, span = storage.fresh_name(), storage.fresh_name()
        pieces = size.maximum(size.ceil_divide(runs.room, span), 1)

        def along_row(left: Node, right: Node, stores: Callable[[Point], list[Store]]) -> None:
            work = _AlongRow(storage, source.body, stores)
            emitter.row(
                code, work, ROW, left, apply("min", right, code.size(source.last)), emitter.costs.lanes
            )

        def results(point: Point) -> list[Store]:
            values = runs.result(start + point.coordinates[-1], point.lanes)
            return [point.store(home, source.body.space, source.positions, [values])]

        band, count = emitter.costs.rows_a_task(source.last, worthwhile), size.multiply(source.rows, pieces)
        with code.loop(*share(code, TASK, band, 0, count)) as number:
            row, piece = divided(number, code.size(pieces))
            code.define(ROW, row)
            left, right = share(code, piece, span, 0, runs.room)
            with code.when(code.size(done).equal(runs.lanes)):
                along_row(left, right, runs.entered)
                runs.begin(left, right)
            # Each doubling changes sides, and every other power of two leaves 2 when divided by 3.
            side = size.add(size.remainder(size.floor_divide(done, runs.lanes), 3), -1)
            width, start = code.variables([code.size(done), runs.origin + code.size(side) * runs.length])
            with code.repeat_while(width < apply("min", code.size(span), runs.length)):
                other = 2 * runs.origin + runs.length - start
                with code.loop(left, right, 2 * width) as first:
                    ends = (start + apply("min", first + k * width, right) for k in range(3))
                    runs.merge(next(ends), next(ends), next(ends), other - start)
                code.assign([width, start], [2 * width, other])
            with code.when(code.size(pieces).equal(1)):
                along_row(left, right, results)
        source.versions = tuple(Level)
        launch = emitter.launch(code, "sort", size.ceil_divide(count, band), like=source)
        first_span = size.power_of_two(size.ceil_divide(runs.room, _PIECES)) if is_shared != 0 else 0
        doubling = (plan.Set(done, span), plan.Set(span, size.multiply(span, 2)), launch)
        return [
            plan.Set(done, runs.lanes),
            plan.Set(span, size.select(is_shared, first_span, size.maximum(runs.room, 1))),
            launch,
            plan.While(size.less(span, runs.room), doubling),
        ]


@dataclass
class _AlongRow(Compute):
    at_point: Callable[[Point], list[Store]]

    def stores(self, point: Point, given: Mapping[Node, Node] = {}) -> list[Store]:
        return self.at_point(point)


class _Runs:
    """Keys, and beside them the position that each has come from. Merging has no branch, since no processor
    could foresee it."""

    lanes = 1

    def __init__(self, code: Code, source: Compute, dtype: DType, slots: Size, slot: Node) -> None:
        self.room, self.slots = size.round_up(source.last, self.lanes), slots
        self.code, self.source, self.length = code, source, code.size(self.room)
        self.keys = source.storage.reserve(size.multiply(2, self.room), dtype, slots)
        self.origin = slot * code.size(self.keys.stride)

    @cached_property
    def order(self) -> Buffer:
        return self.source.storage.reserve(size.multiply(2, self.source.last), I32, self.slots)

    def result(self, at: Node, lanes: int = 1) -> Node:
        return self.code.load(self.order, at, 0, lanes)

    def entered(self, point: Point) -> list[Store]:
        at = self.origin + point.coordinates[-1]
        pairs = (self.keys, self.source.operand(point)), (self.order, point.index(-1))
        return [Store(buffer, at, (value.cast(buffer.dtype),), point.lanes) for buffer, value in pairs]

    def begin(self, left: Node, right: Node) -> None:
        """Makes the first runs, which are `lanes` long."""

    def merge(self, first: Node, middle: Node, end: Node, shift: Node) -> None:
        code = self.code
        left, right = code.variables([first, middle])
        with code.loop(first, end) as k:
            a, b = (code.load(self.keys, apply("min", at, end - 1)) for at in (left, right))
            is_left = (right >= end) | ((left < middle) & (a <= b))
            stores = [
                Store(self.keys, k + shift, (select(is_left, a, b),)),
                Store(self.order, k + shift, (self.result(select(is_left, left, right)),)),
            ]
            code.assign([left, right], [left + is_left.cast(I64), right + (~is_left).cast(I64)], stores)


class _VectorRuns(_Runs):
    """Keys alone, which networks sort a vector at a time."""

    def __init__(self, code: Code, source: Compute, dtype: DType, slots: Size, slot: Node) -> None:
        self.lanes = _BYTES_AT_ONCE // dtype.size
        super().__init__(code, source, dtype, slots, slot)

    def key(self, point: Point) -> Node:
        return self.source.operand(point)

    def result(self, at: Node, lanes: int = 1) -> Node:
        return self.code.load(self.keys, at, 0, lanes)

    def entered(self, point: Point) -> list[Store]:
        return [Store(self.keys, self.origin + point.coordinates[-1], (self.key(point),), point.lanes)]

    def begin(self, left: Node, right: Node) -> None:
        code, dtype = self.code, self.keys.dtype
        with code.loop(self.source.last, right) as k:
            code.store(Store(self.keys, self.origin + k, (constant(2 ** (dtype.bits - 1) - 1, dtype),)))
        with code.loop(self.origin + left, self.origin + right, self.lanes) as at:
            code.store(self._store(at, networks.sorted_lanes(self._load(at))))

    def merge(self, first: Node, middle: Node, end: Node, shift: Node) -> None:
        code, lanes = self.code, self.lanes
        left, right, waiting = code.variables([first + lanes, middle, self._load(first)])
        with code.loop(first, end - lanes, lanes) as k:
            a, b = (code.load(self.keys, apply("min", at, end - 1)) for at in (left, right))
            is_left = (right >= end) | ((left < middle) & (a <= b))
            lesser, greater = networks.merged_lanes(waiting, self._load(select(is_left, left, right)))
            following = [select(is_left, left + lanes, left), select(is_left, right, right + lanes), greater]
            code.assign([left, right, waiting], following, [self._store(k + shift, lesser)])
        code.store(self._store(end - lanes + shift, waiting))

    def _load(self, at: Node) -> Node:
        return self.code.load(self.keys, at, 0, self.lanes)

    def _store(self, at: Node, keys: Node) -> Store:
        return Store(self.keys, at, (keys,), self.lanes)


class _PackedRuns(_VectorRuns):
    """A key of 32 bits has its position in its low half. No two are then equal, so the order is stable."""

    def key(self, point: Point) -> Node:
        return (super().key(point).cast(I64) << 32) + point.index(-1)

    def result(self, at: Node, lanes: int = 1) -> Node:
        return super().result(at, lanes).cast(I32)
