"""A real signal's spectrum is its own conjugate, mirrored. An inverse that is real by default needs that."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kairo_tool.api import (
    F64,
    Builder,
    Complex,
    Mismatch,
    Node,
    Type,
    Value,
    clock_of,
    graph,
    is_timed,
    scenes,
    select,
)

MOST_DROPPED = 0.01
"""Of the result's norm."""
_FORWARD = ("kairo.transform.fft", "kairo.transform.fft2d", "kairo.transform.fftn")
_KEEP_SYMMETRY = {
    "add", "sub", "neg", "mul", "div", "amplify", "multiply", "mix", "conj", "real", "abs", "abs2",
    "f32", "f64",
}  # fmt: skip


def _is_forward(value: Value) -> bool:
    return isinstance(value, scenes.Call) and value.op.qualified_name in _FORWARD


def is_proven(s: Value) -> bool:
    """Whether `s` is symmetric whatever the inputs, as sums and products of real signals' spectra are."""

    def keeps_symmetry(value: Value) -> bool:
        if not value.type.rank or not isinstance(value, scenes.Call) or not value.op.pointwise:
            return False
        is_real = not any(each.type.element.complex for each in (value, *value.operands))
        return is_real or value.op.name in _KEEP_SYMMETRY

    def is_symmetric(value: Value) -> bool:
        if _is_forward(value):
            return not value.operands[0].type.element.complex
        return not value.type.element.complex and not value.type.rank

    values = graph.walk([s], lambda value: value.operands if keeps_symmetry(value) else ())
    return all(keeps_symmetry(value) or is_symmetric(value) for value in values)


def demand_exact(s: Value) -> None:
    """Of the transforms that `s` comes from. A mask may leave nothing but their rounding errors, and those
    would fail the check."""

    def sources(value: Value) -> Sequence[Value]:
        if isinstance(value, scenes.Placeholder) and value.scope:
            return value.scope.operands
        return () if _is_forward(value) else value.operands

    for value in graph.walk([s], sources):
        if isinstance(value, scenes.Call) and _is_forward(value):
            value.site.needs_symmetry = not value.operands[0].type.element.complex


def made_exact(builder: Builder, z: Complex, axes: Sequence[int]) -> Complex:
    """The mean of a spectrum and its conjugate, mirrored along these axes, which are counted from the
    last."""
    mirror = []
    for axis in range(min(axes), 0):
        index = builder.index(z.real.space, axis)
        mirror.append(
            select(index.equal(0), 0, builder.extent(z.real, axis) - index) if axis in axes else index
        )
    real, imag = (builder.take(part, mirror, "inside") for part in z)
    return Complex((z.real + real) * 0.5, (z.imag - imag) * 0.5)


def reference_exact(z: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    mirrored = tuple(axes)
    return np.asarray((z + np.roll(np.flip(z, mirrored), 1, mirrored).conj()) / 2)


def _excess(real: Any, imag: Any) -> Any:
    """Its sum is above 0 if too much would be dropped."""
    return imag * imag * (1 - MOST_DROPPED**2) - real * real * MOST_DROPPED**2


def _refusal(op: str) -> str:
    return (
        f"{op} would drop an imaginary part of more than {100 * MOST_DROPPED:g}% of its result, as the "
        "spectrum is no longer a real signal's; write real=false to keep it, or real=true to drop it"
    )


def reference_real(op: str, z: np.ndarray, type_: Type) -> np.ndarray:
    axes = -1 if is_timed(type_) else tuple(range(1, z.ndim))
    if (_excess(z.real, z.imag).sum(axis=axes) > 0).any():
        raise Mismatch(_refusal(op))
    return z.real


def checked_real(builder: Builder, op: str, z: Complex) -> Node:
    """The real part, in calls where the imaginary one is next to nothing: in all of `z`, or in each frame."""
    excess = _excess(z.real.cast(F64), z.imag.cast(F64))
    has_frames = len(excess.space) > 1 and clock_of(excess.space)
    builder.refuse(
        builder.reduce(excess, "sum", -1 if has_frames else None) > 0, _refusal(op).replace("%", "%%")
    )
    return z.real
