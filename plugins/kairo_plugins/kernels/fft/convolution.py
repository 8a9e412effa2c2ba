"""A long FIR filter, by partitioned overlap-save.

The taps are cut into partitions of one block each. Frame `f` is the stream's blocks `f - 1` and `f`. The
result's block `f` is the second half of the inverse of the sum, over the partitions `p`, of the spectrum
of frame `f - p` times that of partition `p`. The frame in which a segment ends is transformed with zeros for
what is yet to come, and again by the next segment, so the filter adds no latency.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kairo_plugins.kernels.fft.algorithm import Fourier
from kairo_plugins.kernels.fft.butterflies import Z
from kairo_plugins.kernels.fft.lines import Lines, Transform
from kairo_tool.api import (
    ROW_ALIGNMENT,
    Buffer,
    Node,
    Point,
    Size,
    Storage,
    Store,
    Work,
    mul_add,
    plan,
    primitives,
    size,
)


@dataclass
class Filter:
    storage: Storage
    value: Node
    block: int
    delay: int
    response: Buffer
    """The partitions' spectra."""
    unrolled: int
    """How many partitions one kernel takes."""
    ring_length: Size
    ring: Buffer | None
    """The spectra of earlier segments."""
    when: Size = 1

    def __post_init__(self) -> None:
        storage, block = self.storage, self.block
        self.positions, self.plane = storage.positions(self.value), plane_of(block)
        self.first_frame = size.floor_divide(self.positions.first, block)
        self.frames = size.subtract(size.ceil_divide(self.positions.last, block), self.first_frame)
        self.spectra = self.room_for_frames(self.when)

    def room_for_frames(self, when: Size) -> Buffer:
        count = size.multiply(self.storage.in_any_segment(self.frames), 2 * self.plane, when)
        return self.storage.reserve(count, self.value.dtype)

    def steps(self, fourier: Fourier, between: Sequence[plan.Step], multiply: "Multiply") -> list[plan.Step]:
        storage, dtype, length = self.storage, self.value.dtype, 2 * self.block
        phases = [_Cut(storage, self), _Keep(storage, self)]
        forward = Lines(phases, [Transform("from_real", length)], dtype, when=self.when)
        inverse = Lines(
            [multiply, _Save(storage, self)], [Transform("to_real", length)], dtype, when=self.when
        )
        steps = [*fourier.lines(forward), *between, *fourier.lines(inverse)]
        if self.ring:
            goes_on = size.negate(size.both(plan.FINAL, plan.CLOSING))
            steps += fourier.emitter.map(_Remember(storage, self, when=goes_on))
        return steps

    def in_segment(self, point: Point, frame: Node, buffer: Buffer | None = None) -> Node:
        return point.start(buffer or self.spectra) + (frame - point.size(self.first_frame)) * (2 * self.plane)

    def in_ring(self, point: Point, frame: Node) -> Node:
        assert self.ring
        return point.start(self.ring) + (frame & point.size(size.add(self.ring_length, -1))) * (
            2 * self.plane
        )


def plane_of(block: int) -> int:
    """The room for one part of a spectrum."""
    return block + ROW_ALIGNMENT


def convolution_steps(fourier: Fourier, value: Node, block: int) -> Sequence[plan.Step]:
    """For constant taps."""
    storage, polyphase, dtype = fourier.storage, primitives.Polyphase.of(value), value.dtype
    taps = polyphase.taps(value, storage.program.tables)[0, ::-1].astype(float)
    spectra = np.fft.rfft(np.pad(taps, (0, -len(taps) % block)).reshape(-1, block), 2 * block, norm="forward")
    planes = np.pad(np.stack([spectra.real, spectra.imag], axis=1), ((0, 0), (0, 0), (0, ROW_ALIGNMENT - 1)))
    response = storage.table(f"{polyphase.table}_spectra", planes.astype(dtype.numpy).tobytes(), dtype)
    ring_length = 1 << (len(spectra) - 1).bit_length()
    ring = storage.lasting(dtype, ring_length * 2 * plane_of(block)) if len(spectra) > 1 else None
    delay, _ = polyphase.past_read(value)
    filter_ = Filter(storage, value, block, delay, response, len(spectra), ring_length, ring)
    if ring:
        steps = filter_.steps(fourier, [], Multiply(storage, filter_))
    else:
        phases = [work(storage, filter_) for work in (_Cut, _MultiplyInPlace, _Save)]
        there_and_back = [Transform(kind, 2 * block) for kind in ("from_real", "to_real")]
        steps = list(fourier.lines(Lines(phases, there_and_back, dtype)))
    return plan.only_if(size.less(filter_.positions.first, filter_.positions.last), steps)


@dataclass
class FrameWork(Work):
    filter: Filter

    def __post_init__(self) -> None:
        self.name, self.vectorises = type(self).__name__.strip("_").lower(), True
        self.top, self.outer = self.filter.first_frame, [self.filter.frames]
        self.first, self.last = self.span(self.filter.block)

    def span(self, block: int) -> tuple[Size, Size]:
        """Its columns."""
        return 0, block + 1


class _Cut(FrameWork):
    def span(self, block: int) -> tuple[Size, Size]:
        return 0, 2 * block

    def stores(self, point: Point) -> list[Store]:
        assert point.line
        filter_, (frame, column) = self.filter, point.coordinates
        source, present = filter_.value.operands[0], size.subtract(filter_.positions.last, filter_.delay)
        start = (frame - 1) * filter_.block - filter_.delay
        if point.lanes > 1:
            return point.line.write([point.recent_samples(source, start, present)])
        return point.line.write(
            [point.element(source, [start + column], inside=start + column < point.size(present))]
        )


class _Keep(FrameWork):
    def stores(self, point: Point) -> list[Store]:
        assert point.line
        filter_, (frame, column) = self.filter, point.coordinates
        start = filter_.in_segment(point, frame)
        return [
            Store(
                filter_.spectra, start + part * filter_.plane + column, (point.line.read(part),), point.lanes
            )
            for part in (0, 1)
        ]


class Multiply(FrameWork):
    def stores(self, point: Point) -> list[Store]:
        assert point.line
        total = self.products(point, 0, None)
        return point.line.write([total.real, total.imag])

    def products(self, point: Point, first: Size, total: Z | None) -> Z:
        """The sum over so many partitions from the `first` on, added to `total`."""
        filter_, (frame, column) = self.filter, point.coordinates
        places = [part * filter_.plane + column for part in (0, 1)]
        for p in range(filter_.unrolled):
            partition = point.size(first) + p
            start = point.start(filter_.response) + partition * (2 * filter_.plane)
            h = Z(*(point.code.load(filter_.response, start + at, 0, point.lanes) for at in places))
            x = Z(*(self._spectrum(point, frame - partition, at, partition.value == 0) for at in places))
            total = x * h if total is None else _multiply_add(x, h, total)
        assert total
        return total

    def _spectrum(self, point: Point, frame: Node, place: Node, is_newest: bool) -> Node:
        filter_, offset = self.filter, self.filter.in_segment(point, frame) + place
        if is_newest or not filter_.ring:
            return point.code.load(filter_.spectra, offset, 0, point.lanes)
        earlier = frame < point.size(filter_.first_frame)
        return point.code.load_either(
            earlier, filter_.ring, filter_.in_ring(point, frame) + place, filter_.spectra, offset, point.lanes
        )


class _MultiplyInPlace(FrameWork):
    """With a single partition, no spectrum is needed twice."""

    def stores(self, point: Point) -> list[Store]:
        assert point.line
        places = (part * self.filter.plane + point.coordinates[-1] for part in (0, 1))
        h = Z(*(point.code.load(self.filter.response, at, 0, point.lanes) for at in places))
        product = Z(point.line.read(0), point.line.read(1)) * h
        return point.line.write([product.real, product.imag])


class _Save(FrameWork):
    def span(self, block: int) -> tuple[Size, Size]:
        return block, 2 * block

    def stores(self, point: Point) -> list[Store]:
        assert point.line
        positions, home, (frame, column) = (
            self.filter.positions,
            self.storage.homes[self.filter.value],
            point.coordinates,
        )
        start = (frame - 1) * self.filter.block
        left, right = point.size(positions.first) - start, point.size(positions.last) - start
        point.lowest.append(left)
        point.limits.append(right)
        offset = point.start(home) + start - point.size(positions.origin) + column
        is_due = (column >= left) & (column < right) if point.lanes == 1 else None
        return [Store(home, offset, (point.line.read(0),), point.lanes, when=is_due)]


class _Remember(FrameWork):
    """Keeps the spectra that the next segment will need."""

    def __post_init__(self) -> None:
        super().__post_init__()
        kept = size.minimum(self.filter.frames, self.filter.ring_length)
        self.top, self.outer = size.add(self.top, size.subtract(self.filter.frames, kept)), [kept]

    def stores(self, point: Point) -> list[Store]:
        filter_, (frame, column) = self.filter, point.coordinates
        assert filter_.ring
        places = [part * filter_.plane + column for part in (0, 1)]
        values = (
            point.code.load(filter_.spectra, filter_.in_segment(point, frame) + at, 0, point.lanes)
            for at in places
        )
        return [
            Store(filter_.ring, filter_.in_ring(point, frame) + at, (v,), point.lanes)
            for at, v in zip(places, values, strict=True)
        ]


def _multiply_add(x: Z, h: Z, total: Z) -> Z:
    return Z(
        mul_add(x.real, h.real, mul_add(-x.imag, h.imag, total.real)),
        mul_add(x.real, h.imag, mul_add(x.imag, h.real, total.imag)),
    )
