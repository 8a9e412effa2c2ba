"""On a CPU a task sorts whole rows, between the two halves of its thread's own memory."""

from collections.abc import Sequence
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
    Group,
    Kernel,
    Level,
    Node,
    Store,
    apply,
    constant,
    plan,
    primitives,
    select,
    share,
    size,
)


class CpuSort(Kernel[CpuEmitter]):
    primitives, processors, prologue = (primitives.Argsort,), ("cpu",), (0,)

    def steps(self, emitter: CpuEmitter, group: Group) -> Sequence[plan.Step]:
        assert group.anchor is not None
        storage, code, source = emitter.storage, emitter.code(), Compute(emitter.storage, group.prologue[0])
        (key,) = group.anchor.operands
        runs = (_PackedRuns if key.is_a(primitives.Cast) and key.operands[0].dtype is I32 else _Runs)(
            code, source
        )
        band = emitter.costs.rows_a_task(source.last, emitter.costs.worth_a_task(instructions=32))
        with code.loop(*share(code, TASK, band, 0, source.rows), counter=ROW):
            runs.begin()
            width, start = code.variables([code.size(runs.lanes), runs.origin])
            with code.repeat_while(width < runs.length):
                other = 2 * runs.origin + runs.length - start
                with code.loop(0, runs.length, 2 * width) as first:
                    ends = (start + apply("min", first + k * width, runs.length) for k in range(3))
                    runs.merge(next(ends), next(ends), next(ends), other - start)
                code.assign([width, start], [2 * width, other])
            with code.loop(0, source.last) as k:
                home, point = storage.homes[group.anchor], source.point(code, ROW, k)
                code.store(point.store(home, source.body.space, source.positions, [runs.position(start + k)]))
        source.versions = tuple(Level)
        return [emitter.launch(code, "sort", size.ceil_divide(source.rows, band), like=source)]


class _Runs:
    """Keys, and beside them the position that each has come from. Merging has no branch, since no processor
    could foresee it."""

    lanes = 1

    def __init__(self, code: Code, source: Compute) -> None:
        room = size.round_up(source.last, self.lanes)
        self.code, self.source, self.length = code, source, code.size(room)
        self.keys = source.storage.reserve(size.multiply(2, room), I64, plan.WORKERS)
        self.origin = WORKER * code.size(self.keys.stride)

    @cached_property
    def order(self) -> Buffer:
        return self.source.storage.reserve(size.multiply(2, self.source.last), I32, plan.WORKERS)

    def key(self, k: Node) -> Node:
        return self.source.operand(self.source.point(self.code, ROW, k))

    def position(self, at: Node) -> Node:
        return self.code.load(self.order, at)

    def begin(self) -> None:
        """Makes the first runs, which are `lanes` long."""
        with self.code.loop(0, self.length) as k:
            at = self.origin + k
            self.code.store(Store(self.keys, at, (self.key(k),)), Store(self.order, at, (k.cast(I32),)))

    def merge(self, first: Node, middle: Node, end: Node, shift: Node) -> None:
        code = self.code
        left, right = code.variables([first, middle])
        with code.loop(first, end) as k:
            a, b = (code.load(self.keys, apply("min", at, end - 1)) for at in (left, right))
            is_left = (right >= end) | ((left < middle) & (a <= b))
            stores = [
                Store(self.keys, k + shift, (select(is_left, a, b),)),
                Store(self.order, k + shift, (self.position(select(is_left, left, right)),)),
            ]
            code.assign([left, right], [left + is_left.cast(I64), right + (~is_left).cast(I64)], stores)


class _PackedRuns(_Runs):
    """A key of 32 bits has its position in its low half. No two are then equal, so networks can sort them a
    vector at a time, and the order is still stable."""

    lanes = 16

    def position(self, at: Node) -> Node:
        return self.code.load(self.keys, at).cast(I32)

    def begin(self) -> None:
        code, count = self.code, self.code.size(self.source.last)
        with code.loop(0, count) as k:
            code.store(Store(self.keys, self.origin + k, ((self.key(k) << 32) + k,)))
        with code.loop(count, self.length) as k:
            code.store(Store(self.keys, self.origin + k, (constant(2**63 - 1, I64),)))
        with code.loop(self.origin, self.origin + self.length, self.lanes) as at:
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
