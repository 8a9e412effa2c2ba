"""Periodic windows, as from `scipy.signal.get_window`."""

import numpy as np

from kairo_tool.api import F64, I32, Attribute, Builder, Node, apply, polynomial, select

# As polynomials in cos(2 pi k / n).
_WINDOWS = {
    "hann": (0.5, -0.5),
    "hamming": (0.54, -0.46),
    "blackman": (0.34, -0.5, 0.16),
    "rectangular": (1.0,),
}
LONGEST_TABLE = 1 << 16


def attribute(default: str) -> Attribute:
    return Attribute("window", str, default=default, choices=tuple(_WINDOWS))


def values(name: str, length: int) -> np.ndarray:
    if length == 1:
        return np.ones(1)
    cosine = np.cos(2 * np.pi * np.arange(length) / length)
    return np.asarray(np.polynomial.polynomial.polyval(cosine, _WINDOWS[name]))


def along(builder: Builder, name: str, x: Node, axis: int) -> Node:
    """The window over an axis of `x`, which is counted from the last, in its type."""
    length = builder.extent(x, axis)
    if length.value is not None and length.value <= LONGEST_TABLE:
        return builder.table(values(name, length.value).reshape(-1, *[1] * (-1 - axis)), x.dtype)
    position = builder.index(x.space, axis).cast(I32).cast(x.dtype)
    cosine = apply("cos", position * (2 * np.pi / length.cast(F64)).cast(x.dtype))
    return select(length > 1, polynomial(cosine, _WINDOWS[name]), 1)
