"""The kernels of a polyphase filter. Each row is a tile of outputs, whose sums stay in registers while
the columns go through the taps."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from kairo_tool.api import (
    MOST_DIRECT_TAPS,
    Buffer,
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

    alignment = 1
    """The first tile starts at a multiple of this."""

    def arrange(self) -> tuple[int, Size]:
        """Lay out the taps, set the axes within a tile and the number of columns, and give tile and span."""
        raise NotImplementedError

    def inputs_for(self, tiles: Size) -> Size:
        before_last = size.multiply(size.maximum(size.subtract(tiles, 1), 0), self.tile * self.advance_by)
        return size.add(size.floor_divide(before_last, self.period), size.add(self.span, 1))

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

    def input(self, point: Point, offset: Node, lanes: int = 1) -> Node:
        start = point.instance * point.size(self.source.stride) + point.size(self.source_skip)
        return point.code.load(self.source, start + offset, 0, lanes)

    def output(self, point: Point, offset: Node, value: Node) -> Store:
        start = point.instance * point.size(self.result.stride) + point.size(self.result_skip)
        return Store(self.result, start + offset, (value,), vectors.lanes_of(value))

    def zeros(self, count: int) -> list[Node]:
        return [vectors.splat(constant(0, self.value.dtype), self.lanes)] * count


class Direct(Filter):
    """One rate. Lanes are consecutive outputs, and each tap is read once for all sums."""

    SUMS = 8

    def arrange(self) -> tuple[int, Size]:
        # With one lane, consecutive taps read nearly the same inputs, so they share the loads.
        self.unroll = 1 if self.lanes > 1 else self.SUMS
        (taps,) = self.taps
        self.table = self.keep_taps(taps)
        # Padding the taps with zeros would let a NaN reach further than they do.
        self.last, self.left_over = divmod(len(taps), self.unroll)
        return self.SUMS * self.lanes, self.SUMS * self.lanes + len(taps)

    def tap(self, point: Point, number: Node) -> Node:
        """Counted from that of the oldest input."""
        return point.code.load(self.table, number)

    def begin(self, point: Point) -> list[Node]:
        return self.zeros(self.SUMS)

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[Store], list[Node]]:
        return [], self._added(point, states, point.coordinates[1] * self.unroll, self.unroll)

    def end(self, point: Point, states: Sequence[Node]) -> list[Store]:
        totals = self._added(point, states, point.size(self.last) * self.unroll, self.left_over)
        start = point.coordinates[0] * self.tile
        return [self.output(point, start + s * self.lanes, total) for s, total in enumerate(totals)]

    def _added(self, point: Point, sums: Sequence[Node], first: Node, count: int) -> list[Node]:
        """With the terms of `count` taps, from the `first` on."""
        start = point.coordinates[0] * self.tile + first
        for k in range(count):
            tap = self.tap(point, first + k)
            sums = [
                mul_add(self.input(point, start + (k + s * self.lanes), self.lanes), tap, total)
                for s, total in enumerate(sums)
            ]
        return list(sums)


class RuntimeDirect(Direct):
    """The same for a few taps that come with the call."""

    def arrange(self) -> tuple[int, Size]:
        (count,) = sizes_of(self.value.operands[1].space)
        self.unroll, self.left_over = 1, 0
        self.last = self.storage.prepared(size.minimum(count, MOST_DIRECT_TAPS))
        self.start = size.subtract(1, self.last)
        return self.SUMS * self.lanes, size.add(self.last, self.SUMS * self.lanes)

    def tap(self, point: Point, number: Node) -> Node:
        return point.element(self.value.operands[1], [point.size(self.last) - 1 - number])


class Banded(Filter):
    """A banded matrix product. The phases repeat, so a row takes the same few consecutive outputs of
    several repeats: each vector of weights serves all repeats, and each input all lanes."""

    REPEATS = 6

    def arrange(self) -> tuple[int, int]:
        self.width, self.alignment, band = self.shape(
            self.advance_by, self.period, self.taps.shape[1], self.lanes
        )
        groups = -(-self.alignment // self.width)
        wholes, phases = np.divmod(
            np.arange(groups * self.width).reshape(groups, -1) * self.advance_by, self.period
        )
        weights = np.zeros((groups, band, self.width), self.taps.dtype)
        for (group, lane), skipped in np.ndenumerate(wholes - wholes[:, :1]):
            weights[group, skipped : skipped + self.taps.shape[1], lane] = self.taps[phases[group, lane]]
        # A GPU's neighbouring threads are neighbouring groups, so their weights must be neighbours too.
        self.strides = (band * self.width, self.width) if self.lanes > 1 else (1, groups)
        self.table = self.keep_taps(weights if self.lanes > 1 else weights.swapaxes(0, 1))
        self.outer, self.last = [groups], band
        self.repeat_inputs = self.alignment * self.advance_by // self.period
        return self.REPEATS * self.alignment, self.REPEATS * self.repeat_inputs + band

    @staticmethod
    def shape(advance: int, period: int, taps: int, lanes: int) -> tuple[int, int, int]:
        """The outputs in a group, and in a repeat; and the inputs that a group reads."""
        width = 2 * lanes if lanes > 1 else 1
        # The last group of a long period may run into the next repeat, where it stores the same values.
        repeat = period if period >= 64 else math.lcm(period, max(width, 16))
        return width, repeat, taps + -(-(width - 1) * advance // period)

    def begin(self, point: Point) -> list[Node]:
        return self.zeros(self.REPEATS * self.width // self.lanes)

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[Store], list[Node]]:
        tile, group, step = point.coordinates
        start = (
            tile * (self.REPEATS * self.repeat_inputs)
            + apply("quotient", group * (self.width * self.advance_by), self.period)
            + step
        )
        row = group * self.strides[0] + step * self.strides[1]
        weights = [
            point.code.load(self.table, row + k, 0, self.lanes) for k in range(0, self.width, self.lanes)
        ]
        terms = [
            (self.input(point, start + r * self.repeat_inputs), w)
            for r in range(self.REPEATS)
            for w in weights
        ]
        return [], [mul_add(x, weight, total) for (x, weight), total in zip(terms, states, strict=True)]

    def end(self, point: Point, states: Sequence[Node]) -> list[Store]:
        start = point.coordinates[0] * self.tile + point.coordinates[1] * self.width
        places = [
            r * self.alignment + k for r in range(self.REPEATS) for k in range(0, self.width, self.lanes)
        ]
        return [self.output(point, start + place, total) for place, total in zip(places, states, strict=True)]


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
        scaled = (point.size(self.origin) + point.coordinates[0]) * self.advance_by
        start = (
            apply("quotient", scaled, self.period) + point.size(self.start) - point.size(self.source_origin)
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
            totals.append(mul_add(self.input(point, start + tap, self.lanes), weights, total))
        return [], totals

    def end(self, point: Point, states: Sequence[Node]) -> list[Store]:
        total = states[0] + states[1]
        if not self.exact:
            total = mul_add(states[2] + states[3] - total, self._position(point)[2], total)
        return [self.output(point, point.coordinates[0], vectors.across_lanes(total, Node.__add__))]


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
