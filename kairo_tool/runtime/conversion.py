"""Converts a caller's numbers to a port's type. Rounding is the only loss that it allows."""

from typing import Any

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.runtime.foreign import NEEDS_CUDA, is_on_gpu


def as_numbers(name: str, value: Any, dtype: np.dtype) -> np.ndarray:
    if is_on_gpu(value):
        raise KairoError(f"'{name}' {NEEDS_CUDA}")
    if has_masked_values(value):
        raise KairoError(
            f"'{name}' has masked values, and a scene takes no mask; say what they stand for, "
            "as with .filled(0) or .filled(np.nan)"
        )
    try:
        array = np.asarray(as_numpy(value))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise KairoError(f"'{name}' is not an array of numbers: {error}") from None
    if array.dtype.kind not in "biufc":
        found = array.dtype if array.ndim else type(value).__name__
        raise KairoError(f"'{name}' must hold numbers of at most 64 bits, not {found}")
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise KairoError(f"'{name}' must be real, but is complex")
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    if dtype.kind == "i":
        if not np.array_equal(converted, array):
            raise KairoError(f"'{name}' must hold whole numbers that fit in {dtype}")
    elif np.isinf(converted).any():
        _check_overflow(name, array, converted)
    return converted


def as_numpy(value: Any) -> Any:
    """A view, if it is another library's array in the host's memory."""
    is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray) and not is_on_gpu(value)
    return np.from_dlpack(value) if is_foreign else value


def has_masked_values(value: Any) -> bool:
    """Also within lists, whose arrays NumPy would join without their masks."""
    if isinstance(value, list | tuple):
        is_nested = any(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, value)))
        return is_nested and any(map(has_masked_values, value))
    # Only a subclass can have a mask, so plain arrays never cost the import of `np.ma`.
    return isinstance(value, np.ndarray) and type(value) is not np.ndarray and np.ma.is_masked(value)


def _check_overflow(name: str, given: np.ndarray, converted: np.ndarray) -> None:
    for part in (np.real, np.imag):
        overflowed = np.isinf(part(converted)) & ~np.isinf(part(given))
        if overflowed.any():
            index = [int(k) for k in np.unravel_index(overflowed.argmax(), given.shape)]
            largest = float(np.finfo(converted.dtype).max)
            raise KairoError(
                f"'{name}'{index or ''} is {given[*index]!s}, which does not fit in {converted.dtype}: "
                f"its range is {-largest:.8g} to {largest:.8g}"
            )
