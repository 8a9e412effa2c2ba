"""The sum over a sliding window."""

import functools
import itertools
import math
import operator

import numpy as np

from kairo_plugins.ops.stream.delay import LONGEST
from kairo_tool.api import (
    Attribute,
    Builder,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Site,
    Stream,
    Type,
    Unit,
    Value,
)

_GREATEST_RADIX = 16
"""The terms of a partial sum. More would save passes over memory, but cost more loads in each."""


class MovingSum(Op):
    """The sum of the last `count` samples, at a cost that grows with the logarithm of that. Nothing is
    subtracted, so a sample that has left the window leaves no trace, however large it was."""

    name = "moving_sum"
    qualified_name = "kairo.stream.moving_sum"
    signature = (Operand("x", (Stream,)), Attribute("count", int, unit=Unit.SAMPLES))

    def infer(self, site: Site, x: Value, count: int) -> Type:
        if not 1 <= count <= LONGEST:
            raise Mismatch(
                f"a window must be from 1 to {LONGEST:,} samples long, not {count:,}", argument="count"
            )
        return x.type

    def reference(self, run: Run, site: Site, x: np.ndarray, count: int) -> np.ndarray:
        earlier = run.recall(site, x[:, :0])
        line = np.concatenate([earlier, x], axis=1)
        run.remember(site, line[:, max(line.shape[1] - count, 0) :])
        # A window is the end of one block of its length, and the start of the next.
        length, width = line.shape[1], min(count, max(line.shape[1], 1))
        padding = [(0, 0), (width, -length % width)] + [(0, 0)] * (x.ndim - 2)
        blocks = np.pad(line, padding).reshape(len(x), -1, width, *x.shape[2:])
        sums = blocks[:, 1:].cumsum(axis=2)
        sums[:, :, :-1] += blocks[:, :-1, :0:-1].cumsum(axis=2)[:, :, ::-1]
        return sums.reshape(len(x), sums.shape[1] * width, *x.shape[2:])[:, earlier.shape[1] : length]

    def expand(self, builder: Builder, site: Site, x: Node, count: int) -> Node:
        """Each digit of the count takes so many sums of a power of the radix."""
        levels = math.ceil(math.log(count + 1, _GREATEST_RADIX))
        radix = next(n for n in itertools.count(2) if n**levels > count)
        terms, covered, width = [], 0, 1
        while count:
            count, digit = divmod(count, radix)
            terms += [builder.delay(x, covered + k * width) for k in range(digit)]
            x = functools.reduce(operator.add, (builder.delay(x, k * width) for k in range(radix)))
            covered, width = covered + digit * width, width * radix
        total: Node = functools.reduce(operator.add, terms)
        return total
