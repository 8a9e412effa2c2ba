"""The points that a node has values at."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from fractions import Fraction
from typing import TypeAlias

from kairo_tool.ir.size import Size, is_at_most_one

Rate: TypeAlias = int | Fraction
"""Samples a second. Only frames, and what is made of them, come at a rate that is not whole."""


def as_rate(rate: Rate) -> Rate:
    """An int if it is whole."""
    return rate.numerator if rate.denominator == 1 else rate


class Pace(IntEnum):
    """When a clock's samples are computed. Where clocks meet, the latest pace holds."""

    LIVE = 0
    """Block by block."""
    WHOLE = 1
    """All at once, when the streams have ended. Each sample still sees the params of its own time."""
    TIMELESS = 2
    """The same for samples that stand for no time, such as bins. They see the params' last values."""


@dataclass(frozen=True)
class Clock:
    """The axis of a stream, or of its frames. Its positions are absolute: 0 is the stream's first."""

    rate: Rate
    length: Size | None = None
    """The number of samples once the stream has ended; None if it runs for as long as it is read."""
    pace: Pace = Pace.LIVE


Axis: TypeAlias = Clock | Size
Space: TypeAlias = tuple[Axis, ...]
"""Without the batch. A scalar's is empty, a stream's is one clock. Only a first axis can be a clock."""


def common_space(spaces: Iterable[Space]) -> Space:
    """The space in which values meet: aligned at the last axis, with axes of 1 stretched."""
    result: Space = ()
    for space in spaces:
        if space and space != result:
            longer, shorter = (result, space) if len(result) >= len(space) else (space, result)
            extra = len(longer) - len(shorter)
            result = longer[:extra] + tuple(map(_common_axis, longer[extra:], shorter))
    return result


def _common_axis(a: Axis, b: Axis) -> Axis:
    """Sizes that differ here are required to be equal when the scene is called, or to be 1 if they can
    be no more."""
    if a == 1 or b == 1:
        return b if a == 1 else a
    if is_at_most_one(a) != is_at_most_one(b):
        return b if is_at_most_one(a) else a
    if not isinstance(a, Clock):
        return Clock(b.rate, a, max(b.pace, Pace.WHOLE)) if isinstance(b, Clock) else a
    if not isinstance(b, Clock):
        b = Clock(a.rate, b, Pace.WHOLE)
    if a.rate != b.rate:
        raise TypeError(f"the axes {a} and {b} cannot meet")
    return Clock(a.rate, b.length if a.length is None else a.length, max(a.pace, b.pace))


def clock_of(space: Space) -> Clock | None:
    """The first axis if that is time, and else None."""
    return space[0] if space and isinstance(space[0], Clock) else None


def sizes_of(space: Space) -> tuple[Size, ...]:
    """The axes that are not a clock."""
    return tuple(axis for axis in space if not isinstance(axis, Clock))


def rate_of(space: Space) -> Rate:
    """Of a stream, or of its frames."""
    clock = clock_of(space)
    assert clock, space
    return clock.rate
