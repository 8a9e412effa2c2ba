"""Partitioned convolution with taps that come at run time, and so in any number of partitions.

Their spectra are kept until the taps change. The partitions are taken a few at a time: all groups but the
first are summed in passes of their own, and the first on the way into the inverse transform.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from kairo_plugins.kernels.fft import partitions
from kairo_plugins.kernels.fft.algorithm import Fourier
from kairo_plugins.kernels.fft.butterflies import Z
from kairo_plugins.kernels.fft.convolution import Filter, FrameWork, Multiply, plane_of
from kairo_plugins.kernels.fft.lines import Lines, Transform
from kairo_tool.api import (
    F32,
    I32,
    I64,
    Buffer,
    Clear,
    Node,
    Point,
    Size,
    Store,
    Work,
    apply,
    constant,
    plan,
    select,
    size,
    sizes_of,
    vectors,
)

GROUP = 4
_COMPARED_AT_ONCE = 512


def runtime_convolution_steps(fourier: Fourier, value: Node) -> Sequence[plan.Step]:
    storage = fourier.storage
    (taps,), positions, began_with = (
        sizes_of(value.operands[1].space),
        storage.positions(value),
        storage.fresh_name(),
    )
    storage.plan.counters.append(began_with)
    stays = size.select(began_with, size.equal(began_with, taps), 1)
    message = "the stream began with a filter of %ld taps, so it cannot go on with %ld"
    storage.plan.measure.append(plan.Require(stays, message, (began_with, taps)))
    storage.plan.finish.append(plan.Set(began_with, taps))
    steps: list[plan.Step] = []
    for block, when in partitions.given_blocks(value).items():
        is_due = size.both(when, size.less(positions.first, positions.last))
        steps += plan.only_if(is_due, _in_blocks_of(fourier, value, block, storage.prepared(when)))
    return steps


def _in_blocks_of(fourier: Fourier, value: Node, block: int, when: Size) -> list[plan.Step]:
    storage, emitter = fourier.storage, fourier.emitter
    (taps,), dtype, room = sizes_of(value.operands[1].space), value.dtype, 2 * plane_of(block)
    count = storage.prepared(size.round_up(size.ceil_divide(taps, block), GROUP))
    ring_length = storage.prepared(size.power_of_two(count))
    ring, in_use = storage.lasting_once_known(dtype, size.multiply(ring_length, room, when))
    response, has_response = storage.lasting_once_known(dtype, size.multiply(count, room, when))
    copy, has_copy = storage.lasting_once_known(dtype, size.multiply(taps, when))
    filter_ = Filter(storage, value, block, 0, response, GROUP, ring_length, ring, when)

    phases = [_CutTaps(storage, filter_, count), _KeepTaps(storage, filter_, count)]
    transforms = Lines(phases, [Transform("from_real", 2 * block)], dtype, when=when)
    stretches = size.multiply(plan.BATCH, size.ceil_divide(taps, _COMPARED_AT_ONCE))
    flags, lanes = storage.reserve(stretches, I64, 1), fourier.vector_bytes // dtype.size or 1
    changed, is_first = storage.fresh_name(), size.equal(has_copy.variable, 0)
    steps = [
        *emitter.map(_Clear(storage, filter_, ring_length, when=size.equal(in_use.variable, 0))),
        in_use,
        *emitter.map(Clear(storage, copy, 0, size.multiply(plan.BATCH, copy.stride), when=is_first)),
        *emitter.map(_CopyTaps(storage, value.operands[1], copy, flags, lanes)),
        plan.Search(changed, storage.fresh_name(), flags.address, stretches),
        *plan.only_if(size.select(is_first, 1, size.less(-1, changed)), fourier.lines(transforms)),
        has_response,
        has_copy,
    ]
    further, group = size.add(size.floor_divide(count, GROUP), -1), storage.fresh_name()
    sums = filter_.room_for_frames(size.both(when, size.less(0, further)))
    passes = plan.Loop(group, further, tuple(emitter.map(_Accumulate(storage, filter_, sums, group))))
    return steps + filter_.steps(fourier, [passes], _Finish(storage, filter_, sums, further))


@dataclass
class _CopyTaps(Work):
    """A point is a stretch of the taps. Its flag is -1 if no bit differs from the copy before."""

    taps: Node
    copy: Buffer
    flags: Buffer
    lanes: int

    def __post_init__(self) -> None:
        (self.count,) = sizes_of(self.taps.space)
        self.name, self.last = "copy_taps", size.ceil_divide(self.count, _COMPARED_AT_ONCE)

    def emit(self, point: Point) -> None:
        code, lanes, bits = point.code, self.lanes, I32 if self.copy.dtype is F32 else I64
        first, count = point.coordinates[-1] * _COMPARED_AT_ONCE, point.size(self.count)
        changes, stop = (
            code.variable(constant(0, bits), lanes),
            apply("min", first + _COMPARED_AT_ONCE, count),
        )
        with code.loop(first, stop, lanes) as wanted:
            tap = apply("min", wanted, count - lanes)
            offset, new = (
                point.start(self.copy) + tap,
                point.element(self.taps, [tap], lanes).cast(self.copy.dtype),
            )
            change = code.load(self.copy, offset, 0, lanes).bitcast(bits) ^ new.bitcast(bits)
            code.assign([changes], [changes | change])
        has_changed = code.variable(vectors.across_lanes(changes, operator.or_).differs(0))
        with code.loop(first, select(has_changed, stop, first), lanes, counter=wanted):
            code.store(Store(self.copy, offset, (new,), lanes))
        flag = has_changed.cast(I64) - 1
        code.store(Store(self.flags, point.instance * point.size(self.last) + point.coordinates[-1], (flag,)))


@dataclass
class _Rows(FrameWork):
    """Its rows are not frames, but so many spectra."""

    count: Size

    def __post_init__(self) -> None:
        super().__post_init__()
        self.top, self.outer = 0, [self.count]

    def spectrum(self, point: Point, buffer: Buffer, parts: Sequence[Node]) -> list[Store]:
        (row, column), plane = point.coordinates, self.filter.plane
        start = point.start(buffer) + row * (2 * plane) + column
        return [Store(buffer, start + k * plane, (part,), point.lanes) for k, part in enumerate(parts)]


class _Clear(_Rows):
    def stores(self, point: Point) -> list[Store]:
        assert self.filter.ring
        return self.spectrum(point, self.filter.ring, [constant(0, self.filter.value.dtype)] * 2)


class _CutTaps(_Rows):
    def span(self, block: int) -> tuple[Size, Size]:
        return 0, 2 * block

    def stores(self, point: Point) -> list[Store]:
        assert point.line
        taps, block, (partition, _) = self.filter.value.operands[1], self.filter.block, point.coordinates
        start, columns = partition * block, point.index(-1)
        inside = (columns < block) & (start + columns < point.size(sizes_of(taps.space)[0]))
        return point.line.write([point.element(taps, [start + columns], inside=inside) * (0.5 / block)])


class _KeepTaps(_Rows):
    def stores(self, point: Point) -> list[Store]:
        assert point.line
        return self.spectrum(point, self.filter.response, [point.line.read(part) for part in (0, 1)])


@dataclass
class _Summing(Multiply):
    totals: Buffer
    earlier: Size
    """How many passes have added to the sums."""

    def so_far(self, point: Point) -> tuple[list[Node], Z]:
        """Their places, and their values."""
        frame, column = point.coordinates
        start = self.filter.in_segment(point, frame, self.totals) + column
        places = [start + part * self.filter.plane for part in (0, 1)]
        # Until there are sums, a spectrum is read in their place, and dropped.
        exist, other = point.size(self.earlier) > 0, self.filter.in_segment(point, frame) + column
        load = point.code.load_either
        loads = (load(exist, self.totals, place, self.filter.spectra, other, point.lanes) for place in places)
        return places, Z(*(select(exist, value, 0) for value in loads))


class _Accumulate(_Summing):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.repeatable = False

    def stores(self, point: Point) -> list[Store]:
        places, total = self.so_far(point)
        total = self.products(point, size.multiply(size.add(self.earlier, 1), GROUP), total)
        parts = zip(places, (total.real, total.imag), strict=True)
        return [Store(self.totals, place, (part,), point.lanes) for place, part in parts]


class _Finish(_Summing):
    def stores(self, point: Point) -> list[Store]:
        assert point.line
        total = self.products(point, 0, self.so_far(point)[1])
        return point.line.write([total.real, total.imag])
