"""What each primitive comes to at one point, if it needs no op of its own."""

from collections.abc import Container, Mapping, Sequence
from fractions import Fraction

from kairo_plugins.targets.linalg.values import Array
from kairo_plugins.targets.linalg.writer import Coordinates, Writer
from kairo_tool.api import (
    BOOL,
    I64,
    Access,
    Neighbour,
    Node,
    Past,
    Program,
    Size,
    apply,
    constant,
    divided,
    rate_of,
    select,
    size,
    sizes_of,
    stream_lengths,
    vectors,
    walk,
    within,
)
from kairo_tool.api import primitives as p

_MAPS = (p.Constant, p.Apply, p.Cast, p.Bitcast, p.Select, p.Broadcast, p.Keep, p.Regroup, p.ReduceBatch)
_SOURCES = (p.Param, p.Index, p.Instance, p.Extent, p.Step, p.TickFraction, p.Ramp, p.Toggles, p.Fft)
_GATHERS = (p.Take, p.TakeInTime, p.Reshape, p.Shift, p.Delay, p.Tap, p.Tick, p.Frame)
POINTWISE = (*_MAPS, *_SOURCES, *_GATHERS, p.Input)
COPIES = (p.Initial, p.Next, p.Record, p.Fresh, p.Addend, p.Check)


def is_gathered(access: Access) -> bool:
    """There is one instance, so a read across the batch is none."""
    return not access.aligns or isinstance(access, Neighbour | Past)


class Points:
    def __init__(self, program: Program, writer: Writer) -> None:
        self.program, self.writer, self.lengths = program, writer, stream_lengths(program)
        self.arrays: dict[Node, Array] = {}
        """The values that have been made as tensors."""
        self.arguments: dict[str, Array] = {}
        self.spectra: dict[Node, Sequence[Array]] = {}
        self._padded: dict[Array, Array] = {}
        self.steps: dict[int, Node] = {}

    def shape(self, value: Node) -> tuple[Size, ...]:
        lengths = [size.maximum(self.lengths[value], 0)] if value in self.lengths else []
        return (*lengths, *sizes_of(value.space))

    def at(
        self,
        roots: Sequence[Node],
        point: Coordinates,
        given: Mapping[Node, Node] = {},
        unfinished: Container[Node] = (),
    ) -> list[Node]:
        """Values whose spaces broadcast to that of the point. Of an `unfinished` tensor, only the past is
        read."""

        def inputs(value: Node) -> list[Node]:
            is_known = value in given or (value in self.arrays and value not in unfinished)
            return [] if is_known else [operand for operand, access in value.reads if not is_gathered(access)]

        values = dict(given)
        for value in (value for value in walk(roots, inputs) if value not in given):
            pairs = zip(value.space, point[len(point) - len(value.space) :], strict=True)
            own = [constant(0, I64) if n == 1 or size.is_at_most_one(n) else index for n, index in pairs]
            if value in self.arrays and value not in unfinished:
                values[value] = self.arrays[value].at(*own)
            else:
                values[value] = self._computed(value, own, [values[x] for x in inputs(value)]).cast(
                    value.dtype
                )
        return [values[root] for root in roots]

    def pad_sources(self, value: Node) -> None:
        """Before `gather` is called for it. An array that is read near the point itself is not empty."""
        reads_zeros = value.is_a(
            p.Tick, p.TakeInTime, p.Frame, p.Polyphase, p.OverlapAdd
        ) or value.primitive == p.Take("zero")
        if reads_zeros and (array := self.arrays[value.operands[0]]) not in self._padded:
            self._padded[array] = self.writer.never_empty(array)

    def gather(self, source: Node, indices: Sequence[Node], boundary: str) -> Node:
        """With no branch. A delay line is the stream that fills it."""
        array = self.arrays[self.program.updates[source] if source.is_a(p.DelayLine) else source]
        inside, places = constant(True, BOOL), []
        for index, length in zip(indices, map(self.writer.number, array.shape), strict=True):
            is_own = (index >= 0) & (index < length)
            inside &= is_own if boundary == "zero" else True
            # An empty stream has been given one zero to read.
            nearest = within(index, apply("max", length, 1), boundary)
            places.append(select(is_own, index, 0) if boundary == "zero" else nearest)
        return select(inside, self._padded.get(array, array).at(*places), 0)

    def _computed(self, value: Node, point: Coordinates, operands: Sequence[Node]) -> Node:
        match value.primitive:
            case p.Input(name, part, width):
                array = self.arguments[name]
                if len(array.shape) > len(point):
                    return array.at(*point, constant(part, I64))
                return array.at(*point, part=part if width > 1 else None)
            case p.Param(name):
                return self.arguments[name].at()
            case p.Index(axis):
                return point[axis]
            case p.Instance():
                return constant(0, I64)
            case p.Extent(extent):
                return self.writer.number(extent)
            case p.Step(loop):
                return self.steps[loop]
            case p.TickFraction(source_rate):
                advance, period = Fraction(source_rate, rate_of(value.space)).as_integer_ratio()
                return apply("remainder", point[0] * advance, period).cast(value.dtype) * (1 / period)
            case p.Ramp():
                return point[0] * operands[0]
            case p.Toggles():
                return operands[0]
            case p.Fft(part):
                return self.spectra[value.operands[0]][part].at(*point)
        return (
            self._gathered(value, point, operands)
            if value.is_a(*_GATHERS)
            else vectors.mapped(value, operands)
        )

    def _gathered(self, value: Node, point: Coordinates, operands: Sequence[Node]) -> Node:
        source = value.operands[0]
        match value.primitive:
            case p.Shift(offsets, boundary):
                return self._neighbour(source, point, offsets, boundary)
            case p.Delay(samples):
                return self.gather(source, [point[0] - samples, *point[1:]], "zero")
            case p.Tap():
                return self.gather(source, [point[0] - operands[0], *point[1:]], "zero")
            case p.Tick(boundary, offset):
                advance, period = Fraction(rate_of(source.space), rate_of(value.space)).as_integer_ratio()
                return self.gather(source, [apply("quotient", point[0] * advance, period) + offset], boundary)
            case p.TakeInTime(boundary):
                advance, period = Fraction(rate_of(source.space), rate_of(value.space)).as_integer_ratio()
                position = apply("quotient", point[0] * advance, period) + operands[0]
                return self.gather(source, [position, *operands[1:]], boundary)
            case p.Reshape():
                flat, places = constant(0, I64), list[Node]()
                for index, length in zip(point, self.shape(value), strict=True):
                    flat = flat * self.writer.number(length) + index
                for length in reversed(self.shape(source)):
                    flat, index = divided(flat, self.writer.number(length))
                    places.insert(0, index)
                return self.gather(source, places, "inside")
            case p.Frame(boundary, _, start) as frame:
                position = point[0] * frame.hop(value) + start + point[1]
                # A spare frame reaches past the mirror image, into zeros.
                is_spare = position >= self.writer.number(self.shape(source)[0]) - start
                return select(is_spare, 0, self.gather(source, [position], boundary))
        own = zip(source.space[: len(source.space) - len(operands)], point, strict=False)
        kept = [constant(0, I64) if n == 1 else index for n, index in own]
        return self.gather(
            source, [*kept, *(index.cast(I64) for index in operands)], p.Take.of(value).boundary
        )

    def _neighbour(self, source: Node, point: Coordinates, offsets: Sequence[int], boundary: str) -> Node:
        """Only the axes that it moves along are tested."""
        array, inside, places = self.arrays[source], constant(True, BOOL), []
        for index, offset, length in zip(point, offsets, map(self.writer.number, array.shape), strict=True):
            inside &= (
                (index + offset >= 0) & (index + offset < length) if offset and boundary == "zero" else True
            )
            places.append(
                within(index + offset, length, "clamp" if boundary == "zero" else boundary)
                if offset
                else index
            )
        return select(inside, array.at(*places), 0)
