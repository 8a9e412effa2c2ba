"""Finds the promises of sparsity that an array keeps."""

import numpy as np

from kairo_tool.ir import masks

_GROUPINGS = ((1, 4), (2, 4), (4, 8))
"""The tightest first."""


def observed_promises(flags: np.ndarray, rank: int) -> dict[str, str | int]:
    """As a declaration's attributes. `flags` says which values are not zero, and its last `rank` axes are the
    tensor's own."""
    if not flags.size:
        return {}
    planes = flags.reshape(-1, *(1, *flags.shape[-rank:])[-2:])
    promises: dict[str, str | int] = {}
    lines = [np.asarray(planes.any(axis=others)) for others in ((0, 2), (0, 1))]
    for name, mask in zip(("rows", "cols"), lines, strict=True):
        if not mask.all() and (name == "cols" or rank > 1):
            promises[name] = _period(masks.spell(mask))
    for most, group in _GROUPINGS:
        for axis in (1, 0):
            is_news = masks.in_groups(lines[axis], 0, group).max() > most
            if is_news and masks.in_groups(planes, 1 + axis, group).max() <= most:
                return promises | {"nm": f"{most}:{group}"} | ({} if axis else {"nm_axis": rank - 2})
    return promises


def _period(pattern: str) -> str:
    """The shortest start that repeats, and is seen at least twice; else all of it."""
    repeats = (n for n in range(1, len(pattern) // 2 + 1) if pattern.startswith(pattern[n:]))
    return pattern[: next(repeats, len(pattern))]
