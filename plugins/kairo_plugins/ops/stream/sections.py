"""Linear filters with constant coefficients, in primitives. Whatever feeds back is computed in f64."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from kairo_tool.api import F64, Builder, Node, clock_of, mul_add, primitives, zero_like

MOST_UNROLLED_TAPS = 32
_UNIT_CIRCLE = 1 + 1e-7


@dataclass(frozen=True)
class Section:
    """`(b0 + b1 / z + b2 / z ** 2) / (1 + a1 / z + a2 / z ** 2)`, exactly."""

    b: tuple[Fraction, ...]
    a: tuple[Fraction, ...]

    @classmethod
    def of(cls, b: Sequence[float | Fraction], a: Sequence[float | Fraction]) -> "Section":
        b, a = ([Fraction(c) / Fraction(a[0]) for c in (*side, 0, 0)[:3]] for side in (b, a))
        return cls(tuple(b), tuple(a))

    @property
    def radius(self) -> float:
        """Of its outer pole."""
        _, a1, a2 = self.a
        discriminant = a1 * a1 - 4 * a2
        return math.sqrt(a2) if discriminant < 0 else (abs(a1) + math.sqrt(discriminant)) / 2


def is_unstable(radius: float) -> bool:
    return radius > _UNIT_CIRCLE


def widened(x: Node) -> Node:
    """In f64. The output of one filter enters the next without being rounded in between."""
    return x.operands[0] if x.is_a(primitives.Cast) and x.operands[0].dtype is F64 else x.cast(F64)


def cascade(builder: Builder, x: Node, sections: Iterable[Section]) -> Node:
    """The sections' gains are gathered into one factor at the end, that of the filter before included."""
    x, gain = widened(x), 1.0
    if x.primitive == primitives.Apply("mul") and x.operands[1].value is not None:
        x, gain = x.operands[0], x.operands[1].value
    for section in sections:
        scale = section.b[0] or 1
        if not 1e-100 < abs(gain) < 1e100:
            x, gain = x * gain, 1.0
        x, gain = (
            _section(builder, x, Section(tuple(c / scale for c in section.b), section.a)),
            gain * float(scale),
        )
    return x * gain


def _section(builder: Builder, x: Node, section: Section) -> Node:
    """`b0` is 1 or 0. The states are those of the transposed direct form, but with their sum in place
    of the second. Near z = 1, where the direct form's powers cancel, this one's small entries then
    stand by themselves. Near z = -1, the difference does the same."""
    (b0, b1, b2), (_, a1, a2) = section.b, section.a
    d1, d2, side = b1 - b0 * a1, b2 - b0 * a2, -1 if a1 > 0 else 1
    joinable = not is_unstable(section.radius)
    if not d1 and not d2:
        return x if b0 else zero_like(x)
    if not a2 and not b2:
        (first,) = builder.states(1, F64, x.space, joinable)
        builder.update(first, _weighted_sum([(d1, x), (-a1, first)]))
    else:
        first, second = builder.states(2, F64, x.space, joinable)
        builder.update(first, _weighted_sum([(side, second), (d1, x), (-a1 - side, first)]))
        builder.update(
            second, _weighted_sum([(side, second), (d1 + side * d2, x), (-a1 - side - side * a2, first)])
        )
    return x + first if b0 else first


def _weighted_sum(terms: Sequence[tuple[Fraction | float, Node]]) -> Node:
    (weight, value), *rest = [(float(w), v) for w, v in terms if w] or [(0.0, terms[0][1])]
    return functools.reduce(
        lambda total, term: mul_add(term[1], term[0], total), rest, -value if weight == -1 else value * weight
    )


def fir(builder: Builder, x: Node, taps: np.ndarray, wide: bool = False) -> Node:
    """In the type of `x`, or if `wide` in f64."""
    clock = clock_of(x.space)
    assert clock
    if np.count_nonzero(taps) > MOST_UNROLLED_TAPS:
        used = np.flatnonzero(taps)
        return builder.polyphase(
            x.cast(F64) if wide else x, clock, taps[None, used[0] : used[-1] + 1][:, ::-1], -int(used[-1])
        )
    delayed = [(taps[k], builder.delay(x, int(k))) for k in np.flatnonzero(taps)] or [(0.0, x)]
    return _weighted_sum([(tap, value.cast(F64) if wide else value) for tap, value in delayed])


def all_pole(builder: Builder, x: Node, a: np.ndarray) -> Node:
    """`1 / A` as written, for an `a` that starts with 1: the way for combs, and for what has no factors."""
    y = builder.feedback(F64, x.space)
    builder.update(
        y, _weighted_sum([(1, x), *((-a[k], builder.delay(y, int(k))) for k in np.flatnonzero(a)[:0:-1])])
    )
    return y
