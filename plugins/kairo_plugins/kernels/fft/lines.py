"""Work that takes each line of an array through phases, with a transform between one and the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from kairo_plugins.kernels.fft.passes import CACHE_LINE
from kairo_plugins.kernels.fft.tile import Packing
from kairo_tool.api import (
    Buffer,
    Code,
    DType,
    Line,
    Node,
    Point,
    Prefetch,
    Size,
    Store,
    Work,
    plan,
    size,
    vectors,
)

ROWS_AHEAD = 6


@dataclass(frozen=True)
class Transform:
    kind: str
    """"complex", "from_real" or "to_real"."""
    length: Size
    is_easy: bool = False
    """Whether the length is known to have only small prime factors."""
    is_whole: bool = False
    """Whether a real line's spectrum is wanted with the half that the other implies."""

    @property
    def is_paired(self) -> Size:
        """Whether a real line goes through it as half as many complex values."""
        return 0 if self.kind == "complex" else size.divides(2, self.length)

    @property
    def count(self) -> Size:
        """Of the complex values."""
        return size.select(self.is_paired, size.floor_divide(self.length, 2), self.length)

    @property
    def takes(self) -> Packing:
        return Packing(paired=self.is_paired if self.kind == "from_real" else 0)

    @property
    def gives(self) -> Packing:
        """An inverse works with its parts swapped."""
        return Packing((1, 0), self.is_paired) if self.kind == "to_real" else Packing()


@dataclass(frozen=True)
class Lines:
    phases: Sequence[Work]
    """They have the same rows, but for their lines. Each reaches the tile through its point's `line`."""
    transforms: Sequence[Transform]
    dtype: DType
    across: bool = False
    """Whether the lines run along the last axis but one. Else they are the rows."""
    overlap: int = 1
    """Lines that are fewer than so many apart add to the same memory, and must not run at the same time."""
    reads: Buffer | None = field(default=None, kw_only=True)
    writes: Buffer | None = field(default=None, kw_only=True)
    """Arrays that the first phase and the last go through row by row, if there are any."""
    when: Size = field(default=1, kw_only=True)
    """A condition that is known when the call begins."""
    is_rare: bool = field(default=False, kw_only=True)
    """Whether it runs so seldom that one way to run it is enough."""

    @property
    def sheets(self) -> Size:
        """The rows; or if `across`, the arrays of two axes whose columns are the lines."""
        first = self.phases[0]
        return size.multiply(self.when, first.instances, *first.outer[: -1 if self.across else None])

    @property
    def width(self) -> Size:
        """The lines of a sheet."""
        return self.phases[0].columns if self.across else 1


@dataclass(frozen=True)
class LineGroup:
    """The lines in a tile: of `count` sheets, `step` apart, those from `left` to `right`."""

    first: Size
    count: Size
    step: Size = 1
    left: Size = 0
    right: Size = 1

    @property
    def width(self) -> Size:
        return size.subtract(self.right, self.left)

    @property
    def lines(self) -> Size:
        return size.multiply(self.count, self.width)

    def named(self, prefix: str) -> tuple[list[plan.Set], "LineGroup"]:
        """Steps that evaluate its formulas once, and the group in terms of what they set."""
        formulas = {name: value for name, value in vars(self).items() if not isinstance(value, int | str)}
        steps = [plan.Set(f"{prefix}.{name}", value) for name, value in formulas.items()]
        return steps, replace(self, **{name: f"{prefix}.{name}" for name in formulas})


def strip(chain: Lines, number: Size, width: Size) -> LineGroup:
    """For lines that go `across`: one of the runs of neighbouring lines that the sheets are cut into."""
    strips = size.ceil_divide(chain.width, width)
    left = size.multiply(size.remainder(number, strips), width)
    return LineGroup(
        size.floor_divide(number, strips), 1, 1, left, size.minimum(size.add(left, width), chain.width)
    )


class Slots(Protocol):
    """Memory with a slot for each line of a group."""

    def place(
        self, point: Point, slot: Node, index: Node, across: bool, incoming: Packing, outgoing: Packing
    ) -> Line: ...


@dataclass
class Phase(Work):
    """One phase, over the lines of one group."""

    chain: Lines
    number: int
    tile: Slots
    group: LineGroup

    def __post_init__(self) -> None:
        self.inner = inner = self.chain.phases[self.number]
        self.name, self.vectorises, self.repeatable = inner.name, inner.vectorises, inner.repeatable
        self.instances = self.group.count
        if self.chain.across:
            self.outer, self.first, self.last = inner.outer[-1:], self.group.left, self.group.right
        else:
            self.first, self.last = inner.first, inner.last

    def point(self, code: Code, row: Node, column: Node, lanes: int = 1, aligned: bool = False) -> Point:
        chain, group, own = self.chain, self.group, super().point(code, row, column)
        sheet = own.size(group.first) + own.instance * own.size(group.step)
        if chain.across:
            slot, index = (
                own.instance * own.size(group.width) + (column - own.size(group.left)),
                own.coordinates[0],
            )
            point = self.inner.point(code, sheet * own.size(self.outer[0]) + index, column, lanes)
        else:
            slot, index, point = row, column, self.inner.point(code, sheet, column, lanes, aligned)
        incoming = chain.transforms[self.number - 1].gives if self.number else Packing()
        outgoing = chain.transforms[self.number].takes if self.number < len(chain.transforms) else Packing()
        point.line = self.tile.place(point, slot, index, chain.across, incoming, outgoing)
        return point

    def stores(self, point: Point) -> list[Store]:
        stores = self.inner.stores(point)
        if not self.chain.across or point.lanes == 1:
            return stores
        # The processor does not foresee accesses that are a whole row apart.
        distance, moved = point.size(self.inner.columns) * ROWS_AHEAD, list[Store]()
        for load in vectors.runs_in(*(part for store in stores for part in store.parts)):
            moved += [vectors.prefetch_of(load, distance)] if load.space else []
        moved += [Prefetch(store.buffer, store.offset + distance) for store in stores if store.lanes > 1]
        lines = (
            Prefetch(replace(ahead.buffer, width=1), ahead.offset * ahead.buffer.width + line)
            for ahead in dict.fromkeys(moved)
            for line in range(0, point.lanes * ahead.buffer.width, CACHE_LINE // ahead.buffer.dtype.size)
        )
        return [*lines, *stores]
