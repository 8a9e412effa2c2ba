"""The kernels of a polyphase filter. Each row is a tile of outputs, whose sums stay in registers while
the columns go through the taps."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Protocol

import numpy as np

from kairo_tool.api import (
    MOST_DIRECT_TAPS,
    Buffer,
    Code,
    Node,
    Point,
    Size,
    Storage,
    Store,
    Work,
    apply,
    constant,
    mul_add,
    primitives,
    size,
    sizes_of,
    vectors,
)

MOST_BAND_ENTRIES = 1 << 20


class Memory(Protocol):
    """Where the tiles' inputs and outputs lie. Offsets count from a tile's first."""

    def input(self, point: Point, tile: Node, offset: Node, lanes: int) -> Node: ...

    def output(self, point: Point, tile: Node, offset: Node, value: Node) -> Store: ...


@dataclass
class Filter(Work):
    """`tile` outputs at a time, which read at most `span` inputs."""

    value: Node
    lanes: int

    def __post_init__(self) -> None:
        storage, value = self.storage, self.value
        self.advance_by, self.period = _ratio(storage, value)
        self.start: Size = primitives.Polyphase.of(value).start if value.is_a(primitives.Polyphase) else 0
        self.name, self.decays, self.sums = type(self).__name__.lower(), True, True
        self.tile, self.span = self.arrange()

        self.overrun = 2 * self.lanes
        """How many outputs past its end a tile may store."""

        # The plan says which tiles a launch computes, and where their first input and output lie.
        self.variables = name = storage.fresh_name()
        self.origin, self.tiles = f"{name}.origin", f"{name}.tiles"
        self.source, self.result = (
            Buffer(f"{name}.{x}", f"{name}.{x}_stride", value.dtype) for x in ("source", "result")
        )
        self.source_skip, self.result_skip = f"{name}.source_skip", f"{name}.result_skip"
        self.outer = [self.tiles, *self.outer]
        self.memory: Memory = self
        self.at: tuple[Node, list[Node]] | None = None
        """The instance and the coordinates of a row, where the kernel has found them itself."""

    alignment = 1
    """The first tile starts at a multiple of this."""
    tile_inputs = 0
    """From one tile's first input to the next one's; 0 if that varies."""

    def arrange(self) -> tuple[int, Size]:
        """Lay out the taps, set the axes within a tile and the number of columns, and give tile and span."""
        raise NotImplementedError

    def inputs_for(self, tiles: Size) -> Size:
        before_last = size.multiply(size.maximum(size.subtract(tiles, 1), 0), self.tile * self.advance_by)
        return size.add(size.floor_divide(before_last, self.period), size.add(self.span, 1))

    @property
    def longest_span(self) -> int:
        assert isinstance(self.span, int)
        return self.span

    @property
    def source_origin(self) -> Size:
        return size.add(
            size.floor_divide(size.multiply(self.origin, self.advance_by), self.period), self.start
        )

    @functools.cached_property
    def taps(self) -> np.ndarray:
        return _taps(self.storage, self.value)

    def keep_taps(self, taps: np.ndarray) -> Buffer:
        name = f"{primitives.Polyphase.of(self.value).table}_{len(self.storage.tables)}"
        return self.storage.table(name, np.ascontiguousarray(taps).tobytes(), self.value.dtype)

    def source_start(self, code: Code, position: Node) -> Node:
        """The first input of an output."""
        return apply("quotient", position * self.advance_by, self.period) + code.size(self.start)

    def point(self, code: Code, row: Node, column: Node, lanes: int = 1, aligned: bool = False) -> Point:
        if self.at:
            return Point(self.storage, code, self.at[0], [*self.at[1], column])
        return super().point(code, row, column, lanes, aligned)

    def input(self, point: Point, tile: Node, offset: Node, lanes: int) -> Node:
        start = point.instance * point.size(self.source.stride) + point.size(self.source_skip)
        return point.code.load(self.source, start + tile * self.tile_inputs + offset, 0, lanes)

    def output(self, point: Point, tile: Node, offset: Node, value: Node) -> Store:
        start = point.instance * point.size(self.result.stride) + point.size(self.result_skip)
        return Store(self.result, start + tile * self.tile + offset, (value,), vectors.lanes_of(value))

    def _load(self, point: Point, offset: Node, lanes: int = 1) -> Node:
        return self.memory.input(point, point.coordinates[0], offset, lanes)

    def _store(self, point: Point, offset: Node | int, value: Node) -> Store:
        return self.memory.output(point, point.coordinates[0], point.code.size(offset), value)

    def zeros(self, count: int) -> list[Node]:
        return [vectors.splat(constant(0, self.value.dtype), self.lanes)] * count


class Direct(Filter):
    """One rate. Lanes are consecutive outputs, and each tap is read once for all sums."""

    @property
    def vectors(self) -> int:
        """Of sums. On a GPU an odd number keeps neighbouring threads in different banks."""
        return 8 if self.lanes > 1 else 9

    def arrange(self) -> tuple[int, Size]:
        # With one lane, consecutive taps read nearly the same inputs, so they share the loads.
        self.unroll, self.tile_inputs = 1 if self.lanes > 1 else 16, self.vectors * self.lanes
        (taps,) = self.taps
        self.table = self.keep_taps(taps)
        # Padding the taps with zeros would let a NaN reach further than they do.
        self.last, self.left_over = divmod(len(taps), self.unroll)
        return self.tile_inputs, self.tile_inputs + len(taps)

    def tap(self, point: Point, number: Node) -> Node:
        """Counted from that of the oldest input."""
        return point.code.load(self.table, number)

    def begin(self, point: Point) -> list[Node]:
        return self.zeros(self.vectors)

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[Store], list[Node]]:
        return [], self._added(point, states, point.coordinates[1] * self.unroll, self.unroll)

    def end(self, point: Point, states: Sequence[Node]) -> list[Store]:
        totals = self._added(point, states, point.size(self.last) * self.unroll, self.left_over)
        return [self._store(point, s * self.lanes, total) for s, total in enumerate(totals)]

    def _added(self, point: Point, sums: Sequence[Node], first: Node, count: int) -> list[Node]:
        """With the terms of `count` taps, from the `first` on."""
        for k in range(count):
            tap = self.tap(point, first + k)
            sums = [
                mul_add(self._load(point, first + (k + s * self.lanes), self.lanes), tap, total)
                for s, total in enumerate(sums)
            ]
        return list(sums)


class RuntimeDirect(Direct):
    """The same for a few taps that come with the call."""

    def arrange(self) -> tuple[int, Size]:
        (count,) = sizes_of(self.value.operands[1].space)
        self.unroll, self.left_over, self.tile_inputs = 1, 0, self.vectors * self.lanes
        self.last = self.storage.prepared(size.minimum(count, MOST_DIRECT_TAPS))
        self.start = size.subtract(1, self.last)
        return self.tile_inputs, size.add(self.last, self.tile_inputs)

    @property
    def longest_span(self) -> int:
        return MOST_DIRECT_TAPS + self.tile_inputs

    def tap(self, point: Point, number: Node) -> Node:
        return point.element(self.value.operands[1], [point.size(self.last) - 1 - number])


class Banded(Filter):
    """A banded matrix product. The phases repeat, so a row takes the same few consecutive outputs of
    several repeats: each vector of weights serves all repeats, and each input all lanes."""

    def arrange(self) -> tuple[int, int]:
        # A GPU's thread takes four inputs at a time, from a multiple of four on.
        self.repeats, self.together = (6, 1) if self.lanes > 1 else (1, 4)
        self.width, self.alignment, band = self.shape(
            self.advance_by, self.period, self.taps.shape[1], self.lanes
        )
        groups, band = -(-self.alignment // self.width), band + self.together - 1
        band += -band % self.together
        wholes, phases = np.divmod(
            np.arange(groups * self.width).reshape(groups, -1) * self.advance_by, self.period
        )
        weights = np.zeros((groups, band, self.width), self.taps.dtype)
        for (group, lane), skipped in np.ndenumerate(wholes - (wholes[:, :1] & -self.together)):
            weights[group, skipped : skipped + self.taps.shape[1], lane] = self.taps[phases[group, lane]]
        self.table, self.band = self.keep_taps(weights), band
        self.outer, self.last = [groups], band // self.together
        self.repeat_inputs = self.alignment * self.advance_by // self.period
        self.tile_inputs = self.repeats * self.repeat_inputs
        return self.repeats * self.alignment, self.tile_inputs + band

    @staticmethod
    def shape(advance: int, period: int, taps: int, lanes: int) -> tuple[int, int, int]:
        """The outputs in a group, and in a repeat; and the inputs that a group reads."""
        width = 2 * lanes if lanes > 1 else 8
        # The last group of a long period may run into the next repeat, where it stores the same values.
        repeat = period if period >= 64 else math.lcm(period, max(width, 16) if lanes > 1 else width)
        return width, repeat, taps + -(-(width - 1) * advance // period)

    def begin(self, point: Point) -> list[Node]:
        return self.zeros(self.repeats * self.width // self.lanes)

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[Store], list[Node]]:
        _, group, step = point.coordinates
        start = apply("quotient", group * (self.width * self.advance_by), self.period)
        row, load = group * (self.band * self.width) + step * (self.together * self.width), point.code.load
        if self.lanes == 1:
            inputs = self._load(point, (start & -self.together) + step * self.together, self.together)
            for k in range(self.together):
                x, own = (
                    vectors.extract(inputs, k),
                    load(self.table, row + k * self.width, 0, self.width, True),
                )
                states = [mul_add(x, vectors.extract(own, j), total) for j, total in enumerate(states)]
            return [], list(states)
        weights = [load(self.table, row + k, 0, self.lanes) for k in range(0, self.width, self.lanes)]
        samples = (self._load(point, start + step + r * self.repeat_inputs) for r in range(self.repeats))
        terms = [(x, weight) for x in samples for weight in weights]
        return [], [mul_add(x, weight, total) for (x, weight), total in zip(terms, states, strict=True)]

    def end(self, point: Point, states: Sequence[Node]) -> list[Store]:
        start = point.coordinates[1] * self.width
        places = [
            r * self.alignment + k for r in range(self.repeats) for k in range(0, self.width, self.lanes)
        ]
        stores = [
            self._store(point, start + place, total) for place, total in zip(places, states, strict=True)
        ]
        if self.lanes > 1:
            return stores
        return [replace(store, when=start + k < self.alignment) for k, store in enumerate(stores)]


class Dot(Filter):
    """One output a row, with lanes along the taps: for ratios whose phases repeat too seldom."""

    def arrange(self) -> tuple[int, int]:
        self.exact = len(self.taps) == self.period
        padded = np.pad(self.taps, [(0, 0), (0, -self.taps.shape[1] % (2 * self.lanes))])
        self.table, self.row_length = self.keep_taps(padded), padded.shape[1]
        self.last = self.row_length // (2 * self.lanes)
        return 1, self.row_length + 1

    def _position(self, point: Point) -> tuple[Node, Node, Node]:
        """The output's first input, its row of taps, and how far it is towards the next row."""
        origin = point.size(self.origin)
        scaled = (origin + point.coordinates[0]) * self.advance_by
        start = self.source_start(point.code, origin + point.coordinates[0]) - self.source_start(
            point.code, origin
        )
        phase = apply("remainder", scaled, self.period) * (self.period if self.exact else len(self.taps) - 1)
        between = apply("remainder", phase, self.period).cast(self.value.dtype) * (1 / self.period)
        return start, apply("quotient", phase, self.period), between

    def begin(self, point: Point) -> list[Node]:
        return self.zeros(2 if self.exact else 4)

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[Store], list[Node]]:
        (start, row, _), column = self._position(point), point.coordinates[-1] * (2 * self.lanes)
        totals = []
        for k, total in enumerate(states):
            further, half = divmod(k, 2)
            tap = column + half * self.lanes
            weights = point.code.load(self.table, (row + further) * self.row_length + tap, 0, self.lanes)
            totals.append(mul_add(self._load(point, start + tap, self.lanes), weights, total))
        return [], totals

    def end(self, point: Point, states: Sequence[Node]) -> list[Store]:
        total = states[0] + states[1]
        if not self.exact:
            total = mul_add(states[2] + states[3] - total, self._position(point)[2], total)
        return [self._store(point, 0, vectors.across_lanes(total, Node.__add__))]


def choose_filter(storage: Storage, value: Node, lanes: int) -> Filter:
    if value.is_a(primitives.Convolution):
        return RuntimeDirect(storage, value, lanes)
    (advance, period), (rows, count) = _ratio(storage, value), _taps(storage, value).shape
    if advance == period and rows == 1:
        return Direct(storage, value, lanes)
    _, repeat, band = Banded.shape(advance, period, count, lanes)
    return (Banded if rows == period and repeat * band <= MOST_BAND_ENTRIES else Dot)(storage, value, lanes)


def _taps(storage: Storage, value: Node) -> np.ndarray:
    return primitives.Polyphase.of(value).taps(value, storage.program.tables)


def _ratio(storage: Storage, value: Node) -> tuple[int, int]:
    """So many inputs pass in the time of so many outputs."""
    source, own = (storage.positions(stream).timing.rate for stream in (value.operands[0], value))
    return Fraction(source, own).as_integer_ratio()
