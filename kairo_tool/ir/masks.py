"""Masks along one axis. True means "maybe not zero", and a mask repeats if the axis is longer."""

import math
from typing import TypeAlias

import numpy as np

Mask: TypeAlias = np.ndarray

EVERY, NONE = np.ones(1, bool), np.zeros(1, bool)
TILE = 16
LONGEST_PERIOD = 4096
"""Of two patterns that meet on an axis sized at run time. Beyond it, some zeros are forgotten."""
LONGEST_SPELLED = 1 << 20


def spelled_length(length: object) -> int | None:
    """If the axis is fixed, and short enough for a flag at each position. Others have periodic masks."""
    return length if isinstance(length, int) and length <= LONGEST_SPELLED else None


def parse(text: str) -> Mask:
    return np.asarray(np.frombuffer(text.encode(), np.uint8) == ord("1"))


def spell(mask: Mask, length: int | None = None) -> str:
    """As "1100": over the whole axis if its length is given, else one period."""
    return (repeated(mask, length or len(mask)).view(np.uint8) + ord("0")).tobytes().decode()


def repeated(mask: Mask, length: int) -> Mask:
    return mask if len(mask) == length else mask[np.arange(length) % len(mask)]


def fitted(mask: Mask, length: int | None) -> Mask:
    """The one form that a mask has on an axis: a single flag if they all agree; else a flag for each
    position, or the shortest period if the length is given at run time. An axis of 1 is broadcast."""
    if length == 0:
        return EVERY
    if len(mask) == 1:
        return EVERY if mask[0] else NONE
    if length is not None and length > 1:
        mask = repeated(mask, length)
    if not mask.any():
        return NONE
    if length == 1 or mask.all():
        return EVERY
    if length is not None:
        return mask
    text = mask.tobytes()
    period = (text + text).index(text, 1)
    return mask[:period] if period <= LONGEST_SPELLED else EVERY


def both(a: Mask, b: Mask, length: int | None) -> Mask:
    period = _period(a, b, length)
    return fitted(repeated(a, period) & repeated(b, period), length) if period else a


def either(a: Mask, b: Mask, length: int | None) -> Mask:
    period = _period(a, b, length)
    return fitted(repeated(a, period) | repeated(b, period), length) if period else EVERY


def _period(a: Mask, b: Mask, length: int | None) -> int:
    if min(len(a), len(b)) == 1:
        return max(len(a), len(b))
    period = math.lcm(len(a), len(b))
    return length or period * (period <= LONGEST_PERIOD)


def in_groups(flags: np.ndarray, axis: int, size: int) -> np.ndarray:
    """How many flags are set among each `size` neighbours. The last group may be short."""
    return np.add.reduceat(flags, np.arange(0, flags.shape[axis], size), axis, np.int32)


def by_tile(mask: Mask, length: int) -> Mask:
    return np.logical_or.reduceat(repeated(mask, length), np.arange(0, length, TILE))
