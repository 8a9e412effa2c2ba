"""A denominator of any order as second-order sections."""

from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from kairo_plugins.ops.stream.sections import Section

HIGHEST_ORDER = 24


@lru_cache(maxsize=64)
def pole_sections(a: tuple[float, ...]) -> tuple[Section, ...] | None:
    """None if the order is too high, or the poles cannot be told apart.

    The roots are found in many more digits than the coefficients have, since poles that lie close
    together move far with the last one. That also makes them the same on every machine.
    """
    if len(a) - 1 > HIGHEST_ORDER:
        return None
    import mpmath  # slow to import, and seldom needed

    context = mpmath.MPContext()
    context.dps = 30
    # SymPy, and so PyTorch, holds mpmath at 1.3, which has no such keyword. Later versions warn without it.
    order = {} if mpmath.__version__.startswith("1.3") else {"asc": False}
    try:
        roots = context.polyroots([context.mpf(c) for c in a], maxsteps=400, extraprec=400, **order)
    except context.NoConvergence:
        return None
    real = sorted(root.real for root in roots if abs(root.imag) < 1e-20)
    quadratics = [(-2 * root.real, abs(root) ** 2) for root in roots if root.imag >= 1e-20]
    quadratics += [(-p - q, p * q) for p, q in zip(real[::2], [*real[1::2], 0], strict=False)]

    def exact(value: Any) -> Fraction:
        return Fraction(context.nstr(context.mpf(value), 30))

    sections = (Section.of([1], [1, exact(a1), exact(a2)]) for a1, a2 in quadratics)
    return tuple(sorted(sections, key=lambda section: section.radius))


def has_poles_outside(a: np.ndarray) -> bool:
    """By the Schur-Cohn test, which needs no roots."""
    a = a * (1 + 1e-7) ** -np.arange(len(a))
    while len(a) > 1:
        reflection = a[-1] / a[0]
        if not abs(reflection) < 1:
            return True
        a = np.trim_zeros((a - reflection * a[::-1])[:-1], "b")
    return False
