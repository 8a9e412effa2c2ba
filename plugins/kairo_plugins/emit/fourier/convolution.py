"""A long FIR filter, by partitioned overlap-save.

The taps are cut into partitions of one block each. Frame `f` is the stream's blocks `f - 1` and `f`. The
result's block `f` is the second half of the inverse of the sum, over the partitions `p`, of the spectrum
of frame `f - p` times that of partition `p`. The frame in which a segment ends is transformed with zeros for
what is yet to come, and again by the next segment, so the filter adds no latency.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kairo_plugins.emit.fourier.algorithm import Machine
from kairo_plugins.emit.fourier.butterflies import Z
from kairo_plugins.emit.fourier.lines import Lines, Transform
from kairo_plugins.emit.kernel import code
from kairo_plugins.emit.kernel.point import Point
from kairo_plugins.emit.kernel.work import Work
from kairo_plugins.emit.schedule import plan
from kairo_plugins.emit.schedule.plan import Step
from kairo_plugins.emit.schedule.storage import ROW_ALIGNMENT, Storage
from kairo_tool.api import Node, Size, mul_add, primitives, size


def convolution_steps(storage: Storage, value: Node, block: int, machine: Machine) -> Sequence[Step]:
    filter_ = _Filter(storage, value, block)
    forward = Lines(
        [_Cut(storage, filter_), _Keep(storage, filter_)], [Transform("from_real", 2 * block)], value.dtype
    )
    inverse = Lines(
        [_Multiply(storage, filter_), _Save(storage, filter_)], [Transform("to_real", 2 * block)], value.dtype
    )
    steps = [*machine.lines(storage, forward), *machine.lines(storage, inverse)]
    if filter_.partitions > 1:
        steps += machine.map(
            _Remember(storage, filter_, when=size.negate(size.both(plan.FINAL, plan.CLOSING)))
        )
    return plan.only_if(size.less(filter_.window.first, filter_.window.last), steps)


class _Filter:
    def __init__(self, storage: Storage, value: Node, block: int) -> None:
        self.value, self.block, self.window = value, block, storage.window(value)
        self.delay, _ = primitives.delay_range(value)
        self.plane = block + ROW_ALIGNMENT
        """The room for one part of a spectrum."""
        self.first_frame = size.floor_divide(self.window.first, block)
        self.frames = size.subtract(size.ceil_divide(self.window.last, block), self.first_frame)

        name, dtype = value.attributes[0], value.dtype
        taps = np.frombuffer(storage.fusion.program.tables[name], dtype.numpy)[::-1].astype(float)
        spectra = np.fft.rfft(
            np.pad(taps, (0, -len(taps) % block)).reshape(-1, block), 2 * block, norm="forward"
        )
        planes = np.pad(
            np.stack([spectra.real, spectra.imag], axis=1), ((0, 0), (0, 0), (0, ROW_ALIGNMENT - 1))
        )
        self.partitions = len(spectra)
        self.response = storage.table(f"{name}_spectra", planes.astype(dtype.numpy).tobytes(), dtype)
        self.spectra = storage.reserve(
            size.multiply(storage.in_any_segment(self.frames), 2 * self.plane), dtype
        )
        self.ring_length = 1 << (self.partitions - 1).bit_length()
        self.ring = storage.lasting(dtype, self.ring_length * 2 * self.plane) if self.partitions > 1 else None

    def in_segment(self, point: Point, frame: Node) -> Node:
        return point.start(self.spectra) + (frame - point.size(self.first_frame)) * (2 * self.plane)

    def in_ring(self, point: Point, frame: Node) -> Node:
        assert self.ring
        return point.start(self.ring) + (frame & (self.ring_length - 1)) * (2 * self.plane)


@dataclass
class _FrameWork(Work):
    filter: _Filter

    def __post_init__(self) -> None:
        self.name, self.vectorises = type(self).__name__.strip("_").lower(), True
        self.top, self.outer = self.filter.first_frame, [self.filter.frames]
        self.first, self.last = self.span(self.filter.block)

    def span(self, block: int) -> tuple[Size, Size]:
        """Its columns."""
        return 0, block + 1


class _Cut(_FrameWork):
    def span(self, block: int) -> tuple[Size, Size]:
        return 0, 2 * block

    def stores(self, point: Point) -> list[code.Store]:
        assert point.line
        filter_, (frame, column) = self.filter, point.coordinates
        (source,), present = filter_.value.operands, size.subtract(filter_.window.last, filter_.delay)
        start = (frame - 1) * filter_.block - filter_.delay
        if point.lanes > 1:
            return point.line.write([point.recent_samples(source, start, present)])
        return point.line.write(
            [point.element(source, [start + column], inside=start + column < point.size(present))]
        )


class _Keep(_FrameWork):
    def stores(self, point: Point) -> list[code.Store]:
        assert point.line
        filter_, (frame, column) = self.filter, point.coordinates
        start = filter_.in_segment(point, frame)
        return [
            code.Store(
                filter_.spectra, start + part * filter_.plane + column, (point.line.read(part),), point.lanes
            )
            for part in (0, 1)
        ]


class _Multiply(_FrameWork):
    def stores(self, point: Point) -> list[code.Store]:
        assert point.line
        filter_, (frame, column), load = self.filter, point.coordinates, point.arguments.load
        total: Z | None = None
        for p in range(filter_.partitions):
            h = Z(
                *(
                    load(filter_.response, (2 * p + part) * filter_.plane + column, 0, point.lanes)
                    for part in (0, 1)
                )
            )
            x = Z(
                *(
                    self._spectrum(point, frame - p, part * filter_.plane + column, is_newest=not p)
                    for part in (0, 1)
                )
            )
            total = (
                x * h
                if total is None
                else Z(
                    mul_add(x.real, h.real, mul_add(-x.imag, h.imag, total.real)),
                    mul_add(x.real, h.imag, mul_add(x.imag, h.real, total.imag)),
                )
            )
        assert total
        return point.line.write([total.real, total.imag])

    def _spectrum(self, point: Point, frame: Node, place: Node, is_newest: bool) -> Node:
        filter_, offset = self.filter, self.filter.in_segment(point, frame) + place
        if is_newest or not filter_.ring:
            return point.arguments.load(filter_.spectra, offset, 0, point.lanes)
        earlier = frame < point.size(filter_.first_frame)
        return point.arguments.load_either(
            earlier, filter_.ring, filter_.in_ring(point, frame) + place, filter_.spectra, offset, point.lanes
        )


class _Save(_FrameWork):
    def span(self, block: int) -> tuple[Size, Size]:
        return block, 2 * block

    def stores(self, point: Point) -> list[code.Store]:
        assert point.line
        window, home, (frame, column) = (
            self.filter.window,
            self.storage.homes[self.filter.value],
            point.coordinates,
        )
        start = (frame - 1) * self.filter.block
        left, right = point.size(window.first) - start, point.size(window.last) - start
        point.lowest.append(left)
        point.limits.append(right)
        offset = point.start(home) + start - point.size(window.origin) + column
        is_due = (column >= left) & (column < right) if point.lanes == 1 else None
        return [code.Store(home, offset, (point.line.read(0),), point.lanes, when=is_due)]


class _Remember(_FrameWork):
    """Keeps the spectra that the next segment will need."""

    def __post_init__(self) -> None:
        super().__post_init__()
        kept = size.minimum(self.filter.frames, self.filter.ring_length)
        self.top, self.outer = size.add(self.top, size.subtract(self.filter.frames, kept)), [kept]

    def stores(self, point: Point) -> list[code.Store]:
        filter_, (frame, column) = self.filter, point.coordinates
        assert filter_.ring
        places = [part * filter_.plane + column for part in (0, 1)]
        values = (
            point.arguments.load(filter_.spectra, filter_.in_segment(point, frame) + at, 0, point.lanes)
            for at in places
        )
        return [
            code.Store(filter_.ring, filter_.in_ring(point, frame) + at, (v,), point.lanes)
            for at, v in zip(places, values, strict=True)
        ]
