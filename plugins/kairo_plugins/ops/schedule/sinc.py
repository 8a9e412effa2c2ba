"""The band-limited interpolator: a sinc under a Kaiser window."""

import math
from functools import lru_cache

import numpy as np

# For 103 dB across a transition from 90% to 100% of the lower Nyquist frequency.
_CUTOFF = 0.95
_BETA = 10.4
_HALF_WIDTH = 67
"""In samples at the lower rate."""
_MOST_EXACT_ENTRIES = 1 << 20
_FRACTIONS = 1024
"""A sample at the lower rate. Interpolating between so many is right to about 1e-6."""


def reach(source: int, to: int) -> int:
    """How many source samples it takes on each side."""
    return math.ceil(_HALF_WIDTH * max(1, source / to))


@lru_cache(maxsize=8)
def taps(source: int, to: int) -> np.ndarray:
    """As `Builder.polyphase` takes them, starting `reach - 1` samples back."""
    scale, half = min(1, to / source), reach(source, to)
    period, spaced = to // math.gcd(source, to), math.ceil(_FRACTIONS * scale)
    exact = period * 2 * half <= _MOST_EXACT_ENTRIES or period <= spaced + 1
    fractions = np.arange(period) / period if exact else np.arange(spaced + 1) / spaced
    distance = (np.arange(1 - half, half + 1) - fractions[:, None]) * scale
    inside = np.maximum(1 - (distance / _HALF_WIDTH) ** 2, 0)
    # Lowered to end at 0, so that the response does not step as a tap enters the window.
    window = (np.i0(_BETA * np.sqrt(inside)) - 1) / (np.i0(_BETA) - 1)
    return np.asarray(scale * _CUTOFF * np.sinc(_CUTOFF * distance) * window)


def reference(x: np.ndarray, source: int, to: int, length: int) -> np.ndarray:
    table, half, period = taps(source, to), reach(source, to), to // math.gcd(source, to)
    whole, rest = np.divmod(np.arange(length) * source, to)
    row, between = np.divmod(rest * (period if len(table) == period else len(table) - 1), to)
    beyond = max(int(whole.max(initial=0)) + half + 1 - x.shape[1], 0)
    padded = np.moveaxis(np.pad(x, [(0, 0), (half - 1, beyond), *[(0, 0)] * (x.ndim - 2)]), 1, -1)
    total = np.zeros((*padded.shape[:-1], length), x.dtype)
    chunk = max(1, _MOST_EXACT_ENTRIES // (2 * half))
    for part in (slice(start, start + chunk) for start in range(0, length, chunk)):
        weights = table[row[part]]
        weights = weights + (between[part] / to)[:, None] * (table[(row[part] + 1) % len(table)] - weights)
        total[..., part] = (padded[..., whole[part, None] + np.arange(2 * half)] * weights).sum(axis=-1)
    return np.moveaxis(total, -1, 1)
