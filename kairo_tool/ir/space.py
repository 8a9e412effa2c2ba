"""The points that a node has values at."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from kairo_tool.ir.size import Size


@dataclass(frozen=True)
class Clock:
    """The axis of a stream. Its positions are absolute: sample 0 is the stream's first."""

    rate: int
    length: Size | None = None
    """The number of samples once the stream has ended; None if it runs for as long as it is read."""


Axis: TypeAlias = Clock | Size
Space: TypeAlias = tuple[Axis, ...]
"""Without the batch. A scalar's is empty, a stream's is one clock."""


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
    if isinstance(a, Clock) and isinstance(b, Clock) and a.rate == b.rate:
        return b if a.length is None else a
    if isinstance(a, Clock) or isinstance(b, Clock):
        raise TypeError(f"the axes {a} and {b} cannot meet")
    # Sizes that differ here are required to be equal when the scene is called.
    return b if a == 1 else a


def clock_of(space: Space) -> Clock | None:
    return space[0] if space and isinstance(space[0], Clock) else None
