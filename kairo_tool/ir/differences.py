"""The reference of a derivative: central differences of the float64 reference."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np

from kairo_tool.errors import KairoError

Hold = Callable[[Hashable, np.ndarray], np.ndarray]
"""Gives the value of a `stop_gradient`, from that op and its operand."""

MOST_WORK = 100_000
_VALUES_IN_AN_OP = 2000
_STEP = 1e-5


class NoReferenceError(KairoError):
    """The scene may be right, but differences cannot tell."""


def as_it_is(op: Hashable, value: np.ndarray) -> np.ndarray:
    return value


@dataclass
class Held:
    """What each `stop_gradient` gave in one evaluation, so that it can give the same in a nudged one."""

    outer: Hold = as_it_is
    values: defaultdict[Hashable, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))

    def record(self, op: Hashable, value: np.ndarray) -> np.ndarray:
        self.values[op].append(self.outer(op, value))
        return self.values[op][-1]

    def replay(self) -> Hold:
        remaining: dict[Hashable, Iterator[np.ndarray]] = {op: iter(v) for op, v in self.values.items()}
        return lambda op, value: next(remaining.get(op, iter(())), value)


@dataclass
class Work:
    """Of an evaluation, in small ops."""

    done: float = 0

    def count(self, result: np.ndarray) -> None:
        self.done += 1 + result.size / _VALUES_IN_AN_OP


def gradient(
    function: Callable[[np.ndarray], np.ndarray], x: np.ndarray, work: Work, coarsely: bool
) -> np.ndarray:
    """Both have a batch axis first, and all instances are nudged at once. How far the result strays if it is
    taken `coarsely` shows how good it is."""
    result, places = np.zeros_like(x), list(np.ndindex(x.shape[1:]))
    level = np.sqrt(np.mean(abs(x) ** 2, axis=tuple(range(1, x.ndim)))) if places else 0
    for number, place in enumerate(places):
        before = work.done
        step = _STEP * (3 if coarsely else 1) * np.where(level, np.maximum(abs(x[:, *place]), level), 1)
        for unit in (1, 1j) if np.iscomplexobj(x) else (1,):
            nudge = np.zeros_like(x)
            nudge[:, *place] = step * unit
            result[:, *place] += unit * (function(x + nudge) - function(x - nudge)) / (2 * step)
        if work.done + (work.done - before) * (len(places) - number - 1) > MOST_WORK:
            raise NoReferenceError(
                "the reference of grad takes differences, and this case is too large for that"
            )
    return result
