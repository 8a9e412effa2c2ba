"""Fourier transforms as loops of maps: passes of radix 2, and Bluestein's method for other lengths."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kairo_plugins.targets.linalg.values import Array
from kairo_plugins.targets.linalg.writer import Coordinates, Writer
from kairo_tool.api import F64, DType, Node, Size, apply, constant, primitives, select, size

_Pair = tuple[Node, Node]
_LONGEST_BITS = 30


def transformed(writer: Writer, value: Node, parts: Sequence[Array]) -> list[Array]:
    """The two parts of what an `FftInput` comes to."""
    own, dtype, shape = primitives.FftInput.of(value), value.dtype, list(parts[0].shape)
    lines, length = _Lines(writer, shape, own.axis, dtype), writer.number(own.length)

    def given(point: Coordinates) -> _Pair:
        if own.kind != "to_real":
            return parts[0].at(*point), parts[1].at(*point) if own.kind == "complex" else constant(0, dtype)
        # The bins that the first half implies are added. With the parts swapped, the transform is its
        # inverse.
        k = point[-1]
        real, imag = (part.at(*point[:-1], apply("min", k, length - k)) for part in parts)
        return select((k * 2 > length), -imag, select((k > 0) & (k * 2 < length), imag, 0)), real

    is_easy = isinstance(own.length, int) and own.length.bit_count() == 1
    real, imag = lines.passes(lines.map(own.length, given)) if is_easy else lines.bluestein(own.length, given)
    return [imag, real] if own.kind == "to_real" else [real, imag]


@dataclass
class _Lines:
    writer: Writer
    shape: Sequence[Size]
    axis: int
    dtype: DType

    def map(self, length: Size, at: Callable[[Coordinates], _Pair]) -> list[Array]:
        shape = list(self.shape)
        shape[self.axis] = length
        return self.writer.map(shape, at)

    def moved(self, point: Coordinates, index: Node) -> list[Node]:
        moved = list(point)
        moved[self.axis] = index
        return moved

    def root(self, power: Node, order: Node) -> _Pair:
        """`exp(-2 pi i power / order)`. Its angle is brought within half a turn in f64."""
        turns = apply("remainder", power, order).cast(F64) / order.cast(F64)
        angle = (select(turns > 0.5, turns - 1, turns) * (-2 * math.pi)).cast(self.dtype)
        return apply("cos", angle), apply("sin", angle)

    def passes(self, parts: Sequence[Array]) -> list[Array]:
        """Stockham's, for a length that is a power of two."""
        length = parts[0].shape[self.axis]
        n = self.writer.number(length)
        roots = self.writer.map([length], lambda point: self.root(point[0], n))

        def one_pass(bits: Node, earlier: list[Array]) -> list[Array]:
            def butterfly(point: Coordinates) -> _Pair:
                index = point[self.axis]
                run, is_odd = (index >> (bits + 1)) << bits, ((index >> bits) & 1).differs(0)
                first = run + (index & (apply("shift_left", 1, bits) - 1))
                (a, b), (c, d) = (_at(earlier, self.moved(point, k)) for k in (first, first + (n >> 1)))
                real, imag = _product((a - c, b - d), _at(roots, [run]))
                return select(is_odd, real, a + c), select(is_odd, imag, b + d)

            return self.writer.map(earlier[0].shape, butterfly)

        return self.writer.loop(size.ceil_log2(length, _LONGEST_BITS), parts, one_pass)

    def bluestein(self, length: Size, given: Callable[[Coordinates], _Pair]) -> list[Array]:
        """The transform as a convolution with a chirp."""
        padded = size.power_of_two(size.multiply(length, 2))
        n, whole = map(self.writer.number, (length, padded))
        chirp, single = (
            self.writer.map([length], lambda p: self.root(p[0] * p[0], 2 * n)),
            _Lines(self.writer, [1], -1, self.dtype),
        )

        def modulated(point: Coordinates) -> _Pair:
            index = apply("min", point[self.axis], n - 1)
            real, imag = _product(given(self.moved(point, index)), _at(chirp, [index]))
            return select(point[self.axis] < n, real, 0), select(point[self.axis] < n, imag, 0)

        def wrapped(point: Coordinates) -> _Pair:
            distance = apply("min", point[0], whole - point[0])
            real, imag = (
                select(distance < n, part.at(apply("min", distance, n - 1)), 0) / whole.cast(self.dtype)
                for part in chirp
            )
            return real, -imag

        spectrum, response = (
            self.passes(self.map(padded, modulated)),
            single.passes(single.map(padded, wrapped)),
        )
        swapped = self.passes(
            self.map(padded, lambda p: _product(_at(spectrum, p), _at(response, [p[self.axis]]))[::-1])
        )
        return self.map(length, lambda p: _product(_at(swapped[::-1], p), _at(chirp, [p[self.axis]])))


def _at(parts: Sequence[Array], point: Coordinates) -> _Pair:
    return parts[0].at(*point), parts[1].at(*point)


def _product(a: _Pair, b: _Pair) -> _Pair:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]
