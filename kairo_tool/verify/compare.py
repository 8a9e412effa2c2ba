"""Judges one output against the reference."""

from dataclasses import dataclass

import numpy as np

TOLERANCES = {2: 4e-3, 4: 1e-4, 8: 1e-9}
"""By the bytes of a real number: the error allowed, relative to the value or to the whole output's RMS."""
ROUNDING_MARGIN = 8


@dataclass(frozen=True)
class Comparison:
    passed: bool
    error: float
    """The worst relative error."""
    detail: str
    """Where that is, and the two values."""


def compare(got: np.ndarray, exact: np.ndarray, rounded: np.ndarray) -> Comparison:
    """`rounded` is the reference with each op's result rounded to its type. As far as that strays
    from `exact`, the scene itself is ill-conditioned, and the compiled code may stray too."""
    if got.shape != exact.shape:
        return Comparison(False, np.inf, f"the shape is {got.shape}, not {exact.shape}")
    if not got.size:
        return Comparison(True, 0, "empty")
    tolerance = TOLERANCES[got.real.dtype.itemsize] if got.dtype.kind != "i" else 0
    with np.errstate(all="ignore"):
        scale = np.abs(exact) + _rms(exact) + np.finfo(float).tiny
        error = np.where(_same(got, exact), 0, np.abs(got - exact) / scale)
        error[np.isnan(error)] = np.inf
        straying = np.where(_same(rounded, exact), 0, np.abs(rounded - exact))
        allowed = tolerance + ROUNDING_MARGIN * (straying + _rms(straying)) / scale
        wrong = (error > allowed) & ~_same(got, rounded) | (
            np.isinf(error) & np.isnan(allowed) & np.isfinite(straying)
        )
    worst = np.unravel_index(np.argmax(np.where(wrong, error, 0) if wrong.any() else error), got.shape)
    detail = f"at {list(map(int, worst))}: {got[worst]:.9g}, and the reference has {exact[worst]:.9g}"
    return Comparison(not wrong.any(), float(error[worst]), detail)


def _same(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray((a == b) | (np.isnan(a) & np.isnan(b)))


def _rms(values: np.ndarray) -> float:
    finite = np.abs(values[np.isfinite(values)]).astype(float)
    peak = finite.max(initial=0)
    return float(peak * np.sqrt(np.mean((finite / peak) ** 2))) if peak else 0
