"""Where an index leads that lies beyond an edge."""

import numpy as np

from kairo_tool.ir.dtype import BOOL
from kairo_tool.ir.node import Node, apply, constant, select

BOUNDARIES = ("clamp", "periodic", "reflect", "mirror", "zero")
"""Beyond an edge, "reflect" repeats the edge's value and "mirror" does not."""
Sides = tuple[str, str]
"""The boundaries below an axis and above it."""


def within(index: Node, length: Node, boundary: str) -> Node:
    """The index that a boundary gives for one that may lie outside. With "zero" and "inside" it stays."""
    if boundary in ("zero", "inside"):
        return index
    if boundary == "clamp":
        return apply("min", apply("max", index, 0), length - 1)
    periods = {"periodic": length, "reflect": 2 * length, "mirror": 2 * length - 2}
    period = apply("max", periods[boundary], 1)
    index = apply("remainder", index, period)
    index = select(index < 0, index + period, index)
    return select(index < length, index, period - int(boundary == "reflect") - index)


def within_sides(index: Node, length: Node, sides: Sides) -> tuple[Node, Node]:
    """An index inside the axis, and whether its value counts, or a zero stands in its place."""
    low, high = (within(index, length, "clamp" if side == "zero" else side) for side in sides)
    counts = constant(True, BOOL) & (index >= 0 if sides[0] == "zero" else True)
    return select(index < 0, low, high), counts & (index < length if sides[1] == "zero" else True)


def reference_within(index: np.ndarray, length: int, sides: Sides) -> tuple[np.ndarray, np.ndarray]:
    """The same in NumPy."""

    def folded(boundary: str) -> np.ndarray:
        there = np.arange(max(length, 1))
        back = {"periodic": there[:0], "reflect": there[::-1], "mirror": there[-2:0:-1]}.get(boundary)
        if back is None:
            return np.asarray(index.clip(0, there[-1]))
        return np.asarray(np.concatenate([there, back])[index % (len(there) + len(back))])

    is_zero = ((index < 0) & (sides[0] == "zero")) | ((index >= length) & (sides[1] == "zero"))
    return np.where(index < 0, *map(folded, sides)), ~is_zero
