"""Merges loops that go over the same rows, so that each row is taken through all of them while it is at hand.

A softmax is a reduction, a map, a reduction and a map of each row. A chain of stencils is maps of which each
reads a few rows of the one before. What only passes from one loop to the next then never goes to memory.
"""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kairo_plugins.kernels.loops.accumulators import Accumulator
from kairo_tool.api import (
    I64,
    SAME_POINT,
    Access,
    Body,
    Code,
    Compute,
    Group,
    Neighbour,
    Node,
    Point,
    Repeat,
    Rows,
    Schedule,
    Size,
    Space,
    Storage,
    Store,
    Work,
    constant,
    groups_in,
    primitives,
    size,
)


@dataclass(eq=False)
class RowPass:
    """One loop along a row."""

    columns: Size
    groups: list[Group]
    ahead: int = 0
    margin: int = 0
    """The rows, and the columns, that later passes read of it beyond their own on each side."""

    @property
    def bodies(self) -> list[Body]:
        return [body for group in self.groups for body in group.bodies]

    @property
    def reductions(self) -> dict[Node, Body]:
        return {group.anchor: group.prologue[0] for group in self.groups if group.anchor is not None}

    @property
    def made(self) -> list[Node]:
        return [value for group in self.groups for value in _made(group)]


class Nest:
    """The passes of a merged group, and what they hand to each other."""

    def __init__(self, storage: Storage, groups: Sequence[Group]) -> None:
        self.storage, self.outer = storage, _outer(groups[0])
        self.passes: list[RowPass] = []
        self.reads: list[tuple[RowPass, Node, Access]] = []
        """Those of what an earlier pass has made."""
        self.has_reduction = any(group.anchor is not None for group in groups)
        for group in groups:
            self._add(group)
        self.kept = {value: each for each in self.passes for value in each.made if self._is_read(value)}
        for reader, value, access in reversed(self.reads):
            (down, right), maker = _reach(access), self.kept[value]
            maker.ahead, maker.margin = (
                max(maker.ahead, reader.ahead + down),
                max(maker.margin, reader.margin + right),
            )

    def _add(self, group: Group) -> None:
        reads, last = list(_reads(self.storage, group)), self.passes[-1] if self.passes else None
        waits = last and any(v in last.reductions or (v in last.made and a != SAME_POINT) for v, a in reads)
        if not last or waits or last.columns != _columns(group) or not self.has_reduction:
            self.passes.append(last := RowPass(_columns(group), []))
        earlier = {value for each in self.passes[:-1] for value in each.made}
        self.reads += [(last, value, access) for value, access in reads if value in earlier]
        last.groups.append(group)

    def _is_read(self, value: Node) -> bool:
        return any(read is value for _, read, _ in self.reads)

    @property
    def is_worthwhile(self) -> bool:
        """Whether it goes along a row again, or once for several reductions."""
        is_shared = any(len(each.reductions) > 1 for each in self.passes)
        return is_shared or any(reader.columns != 1 for reader, _, _ in self.reads)

    @property
    def is_chain(self) -> bool:
        """Whether it is one of stencils."""
        is_alike = all(each.columns == self.longest for each in self.passes)
        return is_alike and any(isinstance(access, Neighbour) for _, _, access in self.reads)

    @property
    def longest(self) -> Size:
        return functools.reduce(size.maximum, (each.columns for each in self.passes))

    @property
    def arrays(self) -> list[Node]:
        """The kept values that have more than one column."""
        return [value for value in self.kept if not is_one_a_row(value, self.outer)]

    def in_memory(self, each: RowPass) -> list[Node]:
        """The values of which a pass reads or writes a whole row in their homes."""
        reads = (read for group in each.groups for read in _reads(self.storage, group))
        values = [value for value, access in reads if access == SAME_POINT and value not in self.kept]
        values += (value for value in each.made if value not in self.private)
        return [value for value in values if value.space == (*self.outer, each.columns)]

    @functools.cached_property
    def reread(self) -> dict[Node, RowPass]:
        """The values in memory of which several passes read the same row, each with the first of those."""
        reads = [
            (v, each)
            for each in self.passes
            if each.columns != 1
            for v in dict.fromkeys(self.in_memory(each))
        ]
        counts, made = Counter(v for v, _ in reads), {v for each in self.passes for v in each.made}
        # A read at other points finds no neighbouring row in a copy, and no other part of an element.
        plain = {
            v
            for v in counts
            if all(a == SAME_POINT for _, a in self.readers(v)) and self.storage.homes[v].width == 1
        }
        return {v: each for v, each in reversed(reads) if counts[v] > 1 and v in plain - made}

    def readers(self, value: Node) -> list[tuple[RowPass, Access]]:
        reads = (
            (each, read) for each in self.passes for g in each.groups for read in _reads(self.storage, g)
        )
        return [(each, access) for each, (read, access) in reads if read is value]

    def rows_of(self, value: Node) -> int:
        """How many must be there at once. It is a power of two."""
        lags = (reader.ahead - _reach(access)[0] for reader, read, access in self.reads if read is value)
        return 1 << (self.kept[value].ahead - min(lags)).bit_length()

    @functools.cached_property
    def private(self) -> set[Node]:
        """The values that nothing else reads."""
        storage, own = self.storage, [group for each in self.passes for group in each.groups]
        others = (group for group in groups_in(storage.fusion.schedule) if group not in own)
        read = {value for group in others for value, _ in _reads(storage, group)}
        sharers = Counter(home.address for home in storage.homes.values())
        addresses = {
            v: storage.homes[v].address for each in self.passes for v in each.made if not v.primitive.is_sink
        }
        return {
            v
            for v, at in addresses.items()
            if v not in read and at in storage.temporaries and sharers[at] == 1
        }


@dataclass
class PassWork(Work):
    nest: Nest
    own: RowPass
    scalars: dict[Node, Node]
    """The variables of the values that have one column."""
    kept: Mapping[Node, Rows]
    is_ours: Node | None = None
    """A condition for storing to a value's home."""
    accumulators: dict[Node, Accumulator] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.outer, self.last = self.nest.outer, self.own.columns
        self.vectorises, self.accumulates = self.last != 1, bool(self.own.reductions)
        self.repeatable = not self.accumulates
        self.maps = [Compute(self.storage, body) for body in self.own.bodies]
        self.operands = {value: Compute(self.storage, body) for value, body in self.own.reductions.items()}

    def point(self, code: Code, row: Node, column: Node, lanes: int = 1, aligned: bool = False) -> Point:
        return replace(super().point(code, row, column, lanes, aligned), kept=self.kept)

    def values(self, point: Point) -> dict[Node, Node]:
        values = dict(self.scalars)
        for work in self.maps:
            values = work.evaluate(point, work.body.stored, values)
        return values

    def stores(self, point: Point) -> list[Store]:
        values, stores = self.values(point), []
        for work, value in [(each, value) for each in self.maps for value in each.body.stored]:
            if rows := self.kept.get(value):
                place, part = rows.start(0) + point.coordinates[-1], values[value].cast(rows.buffer.dtype)
                stores.append(Store(rows.buffer, place, (part,), point.lanes, point.wants_alignment))
            if value not in self.nest.private:
                stores += (replace(store, when=self.is_ours) for store in work.store(point, value, values))
        return stores

    def emit(self, point: Point) -> None:
        values = self.values(point)
        pairs = [
            total.added(point, self.operands[v].operand(point, values))
            for v, total in self.accumulators.items()
        ]
        point.code.assign([old for old, _ in pairs], [new for _, new in pairs], self.stores(point))

    def single_column(self, code: Code, row: Node) -> None:
        """In place of a loop, where the row has only one."""
        point = self.point(code, row, constant(0, I64))
        values = self.values(point)
        stored = [value for work in self.maps for value in work.body.stored]
        parts = (part for value in stored if value.primitive.is_sink for part in value.operands)
        self.scalars |= {value: code.variable(values[value]) for value in (*stored, *parts)}
        code.store(*self.stores(point))
        self.conclude(
            code, row, {value: work.operand(point, self.scalars) for value, work in self.operands.items()}
        )

    def conclude(self, code: Code, row: Node, totals: Mapping[Node, Node]) -> None:
        """With the row's reductions."""
        point = self.point(code, row, constant(0, I64))
        for value, total in totals.items():
            self.scalars[value] = code.variable(total)
            if value not in self.nest.private:
                store = point.store(self.storage.homes[value], (*self.outer, 1), None, [self.scalars[value]])
                code.store(replace(store, when=self.is_ours))


def merged(storage: Storage, schedule: Schedule) -> Schedule:
    """A group moves up to join the last one that it reads."""
    runs: list[list[Group] | Repeat] = []
    made_by: dict[Node, int] = {}
    fence = 0  # nothing moves up to a run before this one

    for item in schedule:
        if isinstance(item, Repeat) or any(body.in_place for body in item.bodies):
            runs.append(item if isinstance(item, Repeat) else [item])
            fence = len(runs)
            continue
        latest = max((made_by.get(value, -1) for value, _ in _reads(storage, item)), default=-1)
        # Reductions of one array also join each other.
        places = range(max(latest, fence), len(runs) if item.anchor is not None else latest + 1)
        number = next((k for k in places if _can_join(storage, runs[k], item)), len(runs))
        runs += [[]] * (number == len(runs))
        run = runs[number]
        assert isinstance(run, list)
        run.append(item)
        made_by |= dict.fromkeys(_made(item), number)

    result: Schedule = []
    for run in runs:
        if isinstance(run, Repeat):
            result.append(run)
        elif (
            len(run) > 1
            and (nest := Nest(storage, run)).is_worthwhile
            and (nest.has_reduction or nest.is_chain)
        ):
            result.append(Group(run[0].domain, run[0].placement, parts=run))
        else:
            result += run
    return result


def is_one_a_row(value: Node, outer: Sequence[Size]) -> bool:
    return value.space[len(outer) :] in ((), (1,))


def _can_join(storage: Storage, run: list[Group] | Repeat, group: Group) -> bool:
    if isinstance(run, Repeat) or not (_goes_by_rows(run[0]) and _goes_by_rows(group)):
        return False
    outer, alike = _outer(group), run[0].domain._replace(sizes=()) == group.domain._replace(sizes=())
    if not alike or _outer(run[0]) != outer:
        return False
    made = {value for each in run for value in _made(each)}
    reads = [
        (value, access) for each in (*run, group) for value, access in _reads(storage, each) if value in made
    ]
    if not all(_is_nearby(value, access, outer) for value, access in reads):
        return False
    may_slide = all(each.anchor is None for each in (*run, group))
    return may_slide or not any(_reach(access)[0] for _, access in reads)


def _is_nearby(value: Node, access: Access, outer: Space) -> bool:
    """Whether a row reads only that row of the value, or its neighbours on the axis before the last."""
    if value.space[:-1] != outer:
        return False
    if isinstance(access, Neighbour):
        return not any(access.offsets[:-2]) and 1 not in value.space[-2:]
    return access == SAME_POINT and not size.is_at_most_one(value.space[-1] if value.space else 1)


def _goes_by_rows(group: Group) -> bool:
    if group.anchor is None or group.domain.timing:
        return group.is_plain and not group.domain.timing
    last_axis = len(group.prologue[0].space) - 1 if group.prologue else 0
    return group.anchor.is_a(primitives.Reduce) and primitives.Reduce.of(group.anchor).axes(group.anchor) == (
        last_axis,
    )


def _outer(group: Group) -> tuple[Size, ...]:
    return group.domain.sizes[:-1]


def _columns(group: Group) -> Size:
    return group.domain.sizes[-1] if group.domain.sizes else 1


def _reach(access: Access) -> tuple[int, int]:
    """In rows and in columns."""
    down, right = (0, 0, *access.offsets)[-2:] if isinstance(access, Neighbour) else (0, 0)
    return abs(down), abs(right)


def _made(group: Group) -> list[Node]:
    anchors = [] if group.anchor is None else [group.anchor]
    return [*anchors, *(value for body in group.bodies for value in body.stored)]


def _reads(storage: Storage, group: Group) -> Iterator[tuple[Node, Access]]:
    for body in (*group.prologue, *group.bodies):
        yield from storage.fusion.reads(body)
    if group.anchor is not None:
        yield from storage.fusion.gathered(group.anchor)
