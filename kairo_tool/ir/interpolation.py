"""A value between samples, from those around it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kairo_tool.ir.node import Node, interpolate, select

OFFSETS = {"hold": (0,), "linear": (0, 1), "cubic": (-1, 0, 1, 2)}
"""The samples that each mode takes, counted from the one at or before the place."""


def interpolated(mode: str, samples: Sequence[Node], fraction: Node) -> Node:
    if mode == "linear":
        return interpolate(samples[0], samples[1], fraction)
    return (
        samples[0]
        if mode == "hold"
        else select(fraction.equal(0), samples[1], _catmull_rom(samples, fraction))
    )


def reference(mode: str, samples: Sequence[np.ndarray], fraction: np.ndarray) -> np.ndarray:
    if mode == "linear":
        return np.where(fraction == 0, samples[0], samples[0] * (1 - fraction) + samples[1] * fraction)
    return (
        samples[0] if mode == "hold" else np.where(fraction == 0, samples[1], _catmull_rom(samples, fraction))
    )


def _catmull_rom(samples: Sequence[Any], fraction: Any) -> Any:
    a, b, c, d = samples
    return b + fraction * 0.5 * (
        c - a + fraction * (2 * a - 5 * b + 4 * c - d + fraction * (3 * (b - c) + d - a))
    )
