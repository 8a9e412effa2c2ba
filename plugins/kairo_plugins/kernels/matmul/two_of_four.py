"""2:4 factors as `mma.sp` takes them: two values of each four, and their positions in two bits each.

A group with fewer than two values that are not zero is filled up with zeros, so that its positions always
rise.
"""

from collections.abc import Sequence

import numpy as np

from kairo_tool.api import F32, I32, Node, constant, select


def compressed(values: Sequence[Node]) -> tuple[list[Node], Node]:
    """Of 16 values, in a kernel: the 8 that are kept, and 16 bits of positions."""
    kept, word = [], constant(0, I32)
    for start in range(0, len(values), 4):
        group = values[start : start + 4]
        is_set, numbers = (
            [value.cast(F32).differs(0) for value in group],
            [constant(k, I32) for k in range(4)],
        )

        def first(of: Sequence[Node], is_set: Sequence[Node] = is_set) -> Node:
            return select(is_set[0], of[0], select(is_set[1], of[1], of[2]))

        def second(of: Sequence[Node], is_set: Sequence[Node] = is_set) -> Node:
            return select(
                is_set[0] & is_set[1], of[1], select((is_set[0] | is_set[1]) & is_set[2], of[2], of[3])
            )

        kept += [first(group), second(group)]
        word |= (first(numbers) | second(numbers) << 2) << start
    return kept, word


def compressed_values(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same at build time, down the columns of a matrix."""
    groups = lines.reshape(-1, 4, lines.shape[1])
    positions = np.sort(np.argsort(groups == 0, axis=1, kind="stable")[:, :2], axis=1)
    words = (positions.reshape(-1, 8, lines.shape[1]) << 2 * np.arange(8)[:, None]).sum(axis=1)
    return np.take_along_axis(groups, positions, axis=1).reshape(-1, lines.shape[1]), words
