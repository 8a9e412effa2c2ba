"""The small kernels that join the stretches of a scan, and the buffers that they share."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from kairo_plugins.kernels.scan.linear_system import LinearSystem, Matrix
from kairo_plugins.kernels.scan.recurrences import Recurrence
from kairo_tool.api import (
    F64,
    I64,
    Buffer,
    Level,
    Node,
    Point,
    Size,
    Storage,
    Store,
    Work,
    apply,
    constant,
    select,
    size,
)

NEGLIGIBLE = 2.0**-60


@dataclass(frozen=True)
class Records:
    """For each instance, a list of records of `width` numbers. Integers lie in it as their bits."""

    buffer: Buffer
    width: int

    @classmethod
    def reserve(cls, storage: Storage, count: Size, width: int) -> Self:
        return cls(storage.reserve(size.multiply(count, width), F64), width)

    def offset(self, point: Point, index: Node | int) -> Node:
        return point.instance * point.size(self.buffer.stride) + index * self.width

    def load(
        self, point: Point, index: Node | int, like: Sequence[Node], start: Node | int = 0
    ) -> list[Node]:
        offset = self.offset(point, index) + start
        return [from_word(point.code.load(self.buffer, offset + k), value) for k, value in enumerate(like)]

    def stores(
        self, point: Point, index: Node | int, values: Sequence[Node], start: Node | int = 0
    ) -> list[Store]:
        offset = self.offset(point, index) + start
        return [Store(self.buffer, offset + k, (to_word(value),)) for k, value in enumerate(values)]


def to_word(value: Node) -> Node:
    return value.cast(F64) if value.dtype.is_float else value.cast(I64).bitcast(F64)


def from_word(word: Node, like: Node) -> Node:
    return word.cast(like.dtype) if like.dtype.is_float else word.bitcast(I64).cast(like.dtype)


class Matrices(Records):
    """Each record is a square matrix, column by column."""

    def matrix(self, system: LinearSystem, point: Point, index: Node | int) -> Matrix:
        offset, order = self.offset(point, index), len(system.states)
        return {(i, j): point.code.load(self.buffer, offset + (j * order + i)) for i, j in system.entries}


@dataclass
class _Joining(Work):
    system: LinearSystem

    def __post_init__(self) -> None:
        self.name, self.versions, self.decays = type(self).__name__.lower(), (Level.BASELINE,), True
        self.order = len(self.system.states)
        self.zeros = self.system.filled([None] * self.order)


@dataclass
class Seed(_Joining):
    """Writes A as the first of its powers."""

    powers: Matrices

    def stores(self, point: Point) -> list[Store]:
        system = self.system
        weights = system.recurrence.evaluate(point, system.scalars)
        columns = (system.filled(system.propagate(system.unit(j), weights)) for j in range(self.order))
        return self.powers.stores(point, 0, [entry for column in columns for entry in column])


@dataclass
class Square(_Joining):
    """Makes power `k` be `A ** 2 ** k`, a column at each point."""

    powers: Matrices
    levels: Size

    def __post_init__(self) -> None:
        super().__post_init__()
        self.last = size.multiply(size.subtract(self.levels, 1), self.order)

    def stores(self, point: Point) -> list[Store]:
        level = apply("quotient", point.coordinates[-1], self.order)
        start = (point.coordinates[-1] - level * self.order) * self.order
        column = self.powers.load(point, level, self.zeros, start)
        squared = self.system.apply(self.powers.matrix(self.system, point, level), column)
        return self.powers.stores(point, level + 1, squared, start)


@dataclass
class Raise(_Joining):
    """`A ** length`, a column in each row, as the product of the powers that the bits of `length` name."""

    powers: Matrices
    levels: Size
    length: Size
    result: Matrices

    def __post_init__(self) -> None:
        super().__post_init__()
        self.outer, self.last = [self.order], self.levels

    def begin(self, point: Point) -> list[Node]:
        return [point.coordinates[0].equal(i).cast(F64) for i in range(self.order)]

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[Store], list[Node]]:
        level = point.coordinates[-1]
        wanted = ((point.size(self.length) >> level) & 1).differs(0)
        product = self.system.apply(self.powers.matrix(self.system, point, level), states)
        return [], [select(wanted, new, old) for new, old in zip(product, states, strict=True)]

    def end(self, point: Point, states: Sequence[Node]) -> list[Store]:
        return self.result.stores(point, 0, states, point.coordinates[0] * self.order)


@dataclass
class Forget(_Joining):
    """After how many samples the states no longer show where they began; `length` if that is sooner."""

    powers: Matrices
    levels: Size
    length: Size
    result: Records

    def __post_init__(self) -> None:
        super().__post_init__()
        self.last = self.levels

    def begin(self, point: Point) -> list[Node]:
        return [point.size(self.length)]

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[Store], list[Node]]:
        level, (memory,) = point.coordinates[-1], states
        total = functools.reduce(
            Node.__add__, map(abs, self.powers.matrix(self.system, point, level).values())
        )
        return [], [select(total < NEGLIGIBLE, apply("min", memory, constant(1, I64) << level), memory)]

    def end(self, point: Point, states: Sequence[Node]) -> list[Store]:
        return self.result.stores(point, 0, states)


@dataclass
class Join(_Joining):
    """Goes through the stretches' summaries in order, and writes the states that each starts with."""

    count: Size
    summaries: Records
    transition: Matrices | None
    """The matrix of every stretch, unless the summaries have their own."""
    starts: Records

    def __post_init__(self) -> None:
        super().__post_init__()
        self.last = self.count

    def begin(self, point: Point) -> list[Node]:
        return initial_states(self.system, point)

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[Store], list[Node]]:
        system, index = self.system, point.coordinates[-1]
        response, own = system.split(self.summaries.load(point, index, system.empty_summary()))
        matrix = self.transition.matrix(system, point, unhoistable(index)) if self.transition else own
        return self.starts.stores(point, index, states), system.apply(matrix, states, response)


@dataclass
class Settle(_Joining):
    """Keeps the states at the end of the last stretch that stayed finite, and notes its number.

    A join that skips forgotten samples would also forget a NaN among them, which a filter never does.
    """

    count: Size
    ends: Records
    result: Records

    def __post_init__(self) -> None:
        super().__post_init__()
        self.last = self.count

    def begin(self, point: Point) -> list[Node]:
        return [constant(0, I64), *initial_states(self.system, point)]

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[Store], list[Node]]:
        index, (sound, *kept) = point.coordinates[-1], states
        ends = self.ends.load(point, index, self.zeros)
        tests = (value.is_finite() for value in ends if value.dtype.is_float)
        good = functools.reduce(Node.__and__, tests, sound.equal(index))
        return [], [
            sound + good.cast(I64),
            *(select(good, new, old) for new, old in zip(ends, kept, strict=True)),
        ]

    def end(self, point: Point, states: Sequence[Node]) -> list[Store]:
        return self.result.stores(point, 0, states[:1]) + final_stores(self.system, point, states[1:])


@dataclass
class Resume(Recurrence):
    """The scan's own kernel, sample by sample, from where `Settle` left off."""

    settled: Records
    stretches: Size
    length: Size

    def first_column(self, point: Point) -> Node:
        (sound,) = self.settled.load(point, 0, [constant(0, I64)])
        return point.size(self.first) + select(point.size(self.stretches) > 0, sound, 0) * point.size(
            self.length
        )


def initial_states(system: LinearSystem, point: Point) -> list[Node]:
    return [value.cast(system.number_type(k)) for k, value in enumerate(system.recurrence.begin(point))]


def final_stores(system: LinearSystem, point: Point, states: Sequence[Node]) -> list[Store]:
    return system.recurrence.end(
        point, [value.cast(state.dtype) for value, state in zip(states, system.states, strict=True)]
    )


def unhoistable(index: Node) -> Node:
    """Zero, in a form that LLVM cannot see through: a matrix loaded ahead of its loop would be spilled."""
    return index >> 62
