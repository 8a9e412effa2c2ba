"""Complex arithmetic in a kernel's code: roots of unity, and transforms of a few points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kairo_tool.api import F32, I32, DType, Node, constant, mul_add, polynomial, select

RADICES = (8, 4, 2, 3, 5, 7)
"""In the order in which they are tried."""


@dataclass(frozen=True)
class Z:
    real: Node
    imag: Node

    def __add__(self, other: "Z") -> "Z":
        return Z(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Z") -> "Z":
        return Z(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "Z") -> "Z":
        return Z(
            mul_add(self.real, other.real, -(self.imag * other.imag)),
            mul_add(self.real, other.imag, self.imag * other.real),
        )

    def scaled(self, factor: Node | float) -> "Z":
        return Z(self.real * factor, self.imag * factor)

    def plus(self, other: "Z", factor: float) -> "Z":
        return Z(mul_add(other.real, factor, self.real), mul_add(other.imag, factor, self.imag))

    def conjugate(self) -> "Z":
        return Z(self.real, -self.imag)

    def swapped(self) -> "Z":
        return Z(self.imag, self.real)

    def plus_turned(self, other: "Z") -> tuple["Z", "Z"]:
        """`self - i other` and `self + i other`."""
        return Z(self.real + other.imag, self.imag - other.real), Z(
            self.real - other.imag, self.imag + other.real
        )


def root(power: Node, order: Node, dtype: DType) -> Z:
    """`exp(-2 pi i power / order)`, for a power from 0 to the order. Whole quarter turns are taken off
    in integers, so the angle that is left has all its digits."""
    power, order = power.cast(I32), order.cast(I32)
    quarter = 1 / order.cast(dtype)
    turns = mul_add(power.cast(dtype), 4 * quarter, 0.5).cast(I32)
    angle = (4 * power - turns * order).cast(dtype) * (quarter * (math.pi / 2))
    terms, square = range(5 if dtype is F32 else 9), angle * angle
    cosine = polynomial(square, [(-1) ** k / math.factorial(2 * k) for k in (*terms, len(terms))])
    sine = angle * polynomial(square, [(-1) ** k / math.factorial(2 * k + 1) for k in terms])
    is_odd = (turns & 1).differs(0)
    real, imag = select(is_odd, sine, cosine), select(is_odd, cosine, sine)
    return Z(select(((turns + 1) & 2).differs(0), -real, real), select((turns & 2).differs(0), imag, -imag))


def powers(w: Z, count: int) -> list[Z]:
    """`w` to the powers 1 to `count`, each through as few products as can be."""
    result = [w]
    for k in range(2, count + 1):
        result.append(result[k // 2 - 1] * result[k - k // 2 - 1])
    return result


def transform(x: Sequence[Z]) -> list[Z]:
    """The forward transform of as many points as one of `RADICES`, or of 16."""
    if len(x) % 2:
        return _odd_length(x)
    return [z for pair in zip(even_results(x), odd_results(x), strict=True) for z in pair]


def even_results(x: Sequence[Z]) -> list[Z]:
    half = len(x) // 2
    return transform([a + b for a, b in zip(x[:half], x[half:], strict=True)])


def odd_results(x: Sequence[Z]) -> list[Z]:
    """Of 2, 4, 8 or 16 points."""
    half = len(x) // 2
    d = [a - b for a, b in zip(x[:half], x[half:], strict=True)]
    if half > 4:
        return _in_pairs(d)
    if half < 4:
        return list(d[0].plus_turned(d[1])) if half == 2 else d
    (near, far), (back, forth), root_half = d[0].plus_turned(d[2]), d[1].plus_turned(d[3]), math.sqrt(0.5)
    one_eighth = Z(back.real + back.imag, back.imag - back.real)
    three_eighths = Z(forth.real - forth.imag, forth.real + forth.imag)
    first, third = near.plus(one_eighth, root_half), far.plus(three_eighths, -root_half)
    return [first, third, near.plus(one_eighth, -root_half), far.plus(three_eighths, root_half)]


def _in_pairs(d: Sequence[Z]) -> list[Z]:
    """The odd results, from the differences of opposite points: the split radix."""
    quarter, like = len(d) // 2, d[0].real.dtype

    def turned(z: Z, power: int) -> Z:
        angle = -math.pi * power / len(d)
        return z * Z(constant(math.cos(angle), like), constant(math.sin(angle), like)) if power else z

    pairs = [a.plus_turned(b) for a, b in zip(d[:quarter], d[quarter:], strict=True)]
    ones, threes = (transform([turned(z[k], (1 + 2 * k) * j) for j, z in enumerate(pairs)]) for k in (0, 1))
    return [z for pair in zip(ones, threes, strict=True) for z in pair]


def _odd_length(x: Sequence[Z]) -> list[Z]:
    """Opposite points share their cosines and their sines."""
    n, near = len(x), range(1, len(x) // 2 + 1)
    sums, differences = [x[j] + x[n - j] for j in near], [x[j] - x[n - j] for j in near]
    result = [sum(sums, x[0])] * n
    for k in near:
        even, odd = x[0], differences[0].scaled(math.sin(2 * math.pi * k / n))
        for j in near:
            even = even.plus(sums[j - 1], math.cos(2 * math.pi * j * k / n))
            odd = odd.plus(differences[j - 1], math.sin(2 * math.pi * j * k / n)) if j > 1 else odd
        result[k], result[n - k] = even.plus_turned(odd)
    return result
