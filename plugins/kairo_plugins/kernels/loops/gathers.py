"""Reads of a stream at other times, and of an array at computed places."""

from collections.abc import Sequence
from fractions import Fraction

from kairo_plugins.kernels.loops.takes import take
from kairo_tool.api import (
    I32,
    I64,
    Emitter,
    Kernel,
    Node,
    Point,
    Rate,
    apply,
    constant,
    rate_of,
    select,
    size,
    vectors,
    within,
)
from kairo_tool.api import primitives as p


class Gathers(Kernel[Emitter]):
    primitives = (p.Take, p.TakeInTime, p.Delay, p.Tap, p.Tick, p.TickFraction)
    is_standalone = False

    def value(self, point: Point, value: Node, operands: Sequence[Node]) -> Node:
        sources = [source for source, _ in point.storage.fusion.gathered(value)]
        match value.primitive:
            case p.Delay(samples) if len(value.space) > 1:
                return _earlier_tensor(point, sources[0], point.size(samples))
            case p.Tap() if len(value.space) > 1:
                return _earlier_tensor(point, sources[0], operands[0])
            case p.TakeInTime(boundary):
                return _in_time(point, value, boundary, *operands)
            case p.Delay(samples):
                return point.read(sources[0], [-samples])
            case p.Tap(_, most):
                return _tap(point, sources[0], operands[0], most)
            case p.Tick(boundary, offset):
                return _tick(point, sources[0], rate_of(value.space), boundary, offset)
            case p.TickFraction(source_rate):
                _, rest, period = _ticks(point, source_rate, rate_of(value.space))
                return apply("remainder", rest, period).cast(value.dtype) * (1 / period)
        return take(point, value, operands)


def _earlier_tensor(point: Point, source: Node, delay: Node) -> Node:
    now, *others = (
        constant(0, I64) if n == 1 else point.index(axis - len(source.space))
        for axis, n in enumerate(source.space)
    )
    return _of_tensor(point, source, [now - delay, *others])


def _in_time(point: Point, value: Node, boundary: str, offset: Node, *indices: Node) -> Node:
    source = value.operands[0]
    advance, period = Fraction(rate_of(source.space), rate_of(value.space)).as_integer_ratio()
    position = apply("quotient", point.index(-len(value.space)) * advance, period) + offset
    available = point.size(point.storage.positions(source).available)
    if boundary == "clamp":
        return _of_tensor(point, source, [within(position, available, boundary), *indices])
    return _of_tensor(point, source, [position, *indices], (position >= 0) & (position < available))


def _of_tensor(point: Point, source: Node, place: Sequence[Node], inside: Node | None = None) -> Node:
    """In one load, if the lanes read neighbours."""
    *others, last = place
    if last is point.index(-1) and not any(index.space for index in others):
        return point.element(source, [*others, point.coordinates[-1]], point.lanes, inside)
    return point.element(source, place, inside=inside)


def _tap(point: Point, source: Node, delay: Node, most: int) -> Node:
    position = point.coordinates[-1]
    if point.lanes == 1:
        return point.sample(source, position - delay)
    point.lowest.append(size.add(point.storage.positions(source).origin, most))
    lanes = vectors.lane(point.lanes) if delay.space else 0
    return point.recent_sample(source, position - delay + lanes, lanes=point.lanes)


def _ticks(point: Point, source_rate: Rate, rate: Rate) -> tuple[Node, Node, int]:
    """Each lane's position in the source is `whole + rest / period`; only `rest` is a vector."""
    advance, period = Fraction(source_rate, rate).as_integer_ratio()
    scaled = point.coordinates[-1] * advance
    rest = apply("remainder", scaled, period).cast(I32) + vectors.lane(point.lanes, I32) * advance
    return apply("quotient", scaled, period), rest, period


def _tick(point: Point, source: Node, rate: Rate, boundary: str, offset: int) -> Node:
    positions = point.storage.positions(source)
    source_rate, available = positions.timing.rate, positions.available
    whole, rest, period = _ticks(point, source_rate, rate)
    if point.lanes == 1 and boundary == "zero":
        return point.element(source, [whole], inside=whole < point.size(available))
    if point.lanes == 1:
        return point.sample(source, apply("min", apply("max", whole + offset, 0), point.size(available) - 1))

    present = size.minimum(available, positions.last)
    if source_rate == rate:
        return point.recent_samples(source, point.size(offset), present)
    spans_two = source_rate * point.lanes <= rate
    point.lowest.append(size.rescale(size.subtract(positions.origin, offset), source_rate, rate))
    point.limits.append(size.rescale(size.subtract(present, offset + spans_two), source_rate, rate))
    if spans_two:
        return select(rest < period, *(point.recent_sample(source, whole + (offset + k)) for k in (0, 1)))
    return point.recent_sample(source, (whole + offset) + apply("quotient", rest, period).cast(I64))
