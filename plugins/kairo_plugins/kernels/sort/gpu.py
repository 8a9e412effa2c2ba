"""On a GPU each launch doubles the runs. A thread finds its key's new place by a search of the other run."""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_tool.api import (
    I32,
    Buffer,
    Compute,
    GpuEmitter,
    Group,
    Kernel,
    Node,
    Point,
    Size,
    Store,
    apply,
    plan,
    primitives,
    select,
    size,
)


class GpuSort(Kernel[GpuEmitter]):
    primitives, processors, prologue = (primitives.Sort,), ("gpu",), (0,)

    def steps(self, emitter: GpuEmitter, group: Group) -> Sequence[plan.Step]:
        assert group.anchor is not None
        storage, value, body = emitter.storage, group.anchor, group.prologue[0]
        count = size.multiply(*storage.extents(value.space, body.timing))
        pairs = [[storage.homes[value], storage.reserve(count, value.dtype)]]
        if primitives.Sort.of(value).gives_positions:
            pairs.insert(0, [storage.reserve(count, value.operands[0].dtype) for _ in range(2)])
        turn, width, length = storage.fresh_name(), storage.fresh_name(), group.domain.sizes[-1]
        sources, results = ([_stand_in(storage.fresh_name(), pair[0]) for pair in pairs] for _ in range(2))
        turns = size.ceil_log2(length, 31)

        def bound(buffers: Sequence[Buffer], remaining: Size) -> list[plan.Set]:
            """So that the last turn writes to the value's own buffer."""
            is_odd = size.remainder(remaining, 2)
            return [
                step
                for own, pair in zip(buffers, pairs, strict=True)
                for step in own.bind(is_odd, pair[1], pair[0])
            ]

        merging = (
            *bound(sources, size.subtract(turns, turn)),
            *bound(results, size.subtract(size.subtract(turns, turn), 1)),
            *emitter.map(_Merge(storage, body, results, sources, width)),
            plan.Set(width, size.multiply(width, 2)),
        )
        start = emitter.map(_Start(storage, body, results))
        return [*bound(results, turns), *start, plan.Set(width, 1), plan.Loop(turn, turns, merging)]


def _stand_in(name: str, like: Buffer) -> Buffer:
    return Buffer(name, f"{name}.stride", like.dtype)


@dataclass
class _Start(Compute):
    results: Sequence[Buffer]
    """The keys, and if that is wanted, where each has come from."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.vectorises = "sort", False

    def emit(self, point: Point) -> None:
        values = [self.operand(point), point.coordinates[-1].cast(I32)]
        self.put(point, values[: len(self.results)], point.coordinates[-1])

    def row_start(self, point: Point, buffer: Buffer) -> Node:
        return point.store(buffer, self.body.space, self.positions, ()).offset - point.coordinates[-1]

    def put(self, point: Point, values: Sequence[Node], column: Node) -> None:
        pairs = zip(self.results, values, strict=True)
        point.code.store(*(Store(own, self.row_start(point, own) + column, (x,)) for own, x in pairs))


@dataclass
class _Merge(_Start):
    sources: Sequence[Buffer]
    width: str

    def emit(self, point: Point) -> None:
        code, column, width = point.code, point.coordinates[-1], point.size(self.width)
        key, *origin = (code.load(own, self.row_start(point, own) + column) for own in self.sources)
        is_left, other = (column & width).equal(0), (column ^ width) & -width
        low, high = code.variables([other, apply("min", other + width, point.size(self.last))])
        with code.repeat_while(low < high):
            middle = (low + high) >> 1
            found = code.load(self.sources[0], self.row_start(point, self.sources[0]) + middle)
            is_before = (found < key) | (found.equal(key) & ~is_left)
            code.assign([low, high], [select(is_before, middle + 1, low), select(is_before, high, middle)])
        self.put(point, [key, *origin], (column - (column & width)) + (low - other))
