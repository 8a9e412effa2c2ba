"""Cutting a stream into frames, and adding frames up again."""

import functools
import operator
from fractions import Fraction

import numpy as np

from kairo_plugins.ops.transform.short_time import HOP, check_sizes
from kairo_tool.api import (
    I64,
    Attribute,
    Builder,
    Clock,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Site,
    Stream,
    Tensor,
    Type,
    Unit,
    Value,
    apply,
    as_array,
    as_rate,
    clock_of,
    constant,
    declared,
    select,
    size,
)


class Frames(Op):
    """Every whole frame of `size` samples, `hop` apart: a stream of tensors, at the rate over `hop`."""

    name = "frames"
    qualified_name = "kairo.transform.frames"
    signature = (Operand("x", (Stream,), integers=True), Attribute("size", int, unit=Unit.SAMPLES), HOP)

    def infer(self, site: Site, x: Value, length: int, hop: int) -> Type:
        check_sizes("frames", size=length, hop=hop)
        stream: Stream = site.types["x"]
        if stream.domain != "time":
            raise Mismatch(
                f"frames needs a stream in the time domain, not the {stream.domain} domain", argument="x"
            )
        return Tensor(
            stream.element, (None, length), Fraction(stream.sample_rate, hop), strength=stream.strength
        )

    def reference(self, run: Run, site: Site, x: np.ndarray, length: int, hop: int) -> np.ndarray:
        x = run.ended(x, site.types["x"])
        return x[:, np.arange(0, x.shape[1] - length + 1, hop)[:, None] + np.arange(length)]

    def expand(self, builder: Builder, site: Site, x: Node, length: int, hop: int) -> Node:
        return builder.frames(builder.whole(x) if builder.in_flow else x, length, hop)


class OverlapAdd(Op):
    """Frames added up, `hop` apart: `(frames - 1) hop + size` samples, at `hop` times their rate. A plain
    tensor gives the scene's rate."""

    name = "overlap_add"
    qualified_name = "kairo.transform.overlap_add"
    signature = (Operand("s", (Tensor,)), HOP)
    takes_frames = True

    def infer(self, site: Site, s: Value, hop: int) -> Type:
        check_sizes("overlap_add", hop=hop)
        frames: Tensor = site.types["s"]
        if frames.rank != 2 or not isinstance(frames.shape[1], int) or not frames.shape[1]:
            raise Mismatch(f"overlap_add needs frames of a fixed size, not a {frames}", argument="s")
        rate = as_rate(frames.frame_rate * hop) if frames.frame_rate else site.sample_rate
        if rate > declared.HIGHEST_RATE:
            raise Mismatch(
                f"this gives a rate beyond the limit of {declared.HIGHEST_RATE:,} Hz", argument="hop"
            )
        return Stream(as_array(frames), rate, has_tail=True)

    def reference(self, run: Run, site: Site, s: np.ndarray, hop: int) -> np.ndarray:
        s = run.ended(s, site.types["s"])
        count, length = s.shape[1:3]
        total = np.zeros((len(s), count and (count - 1) * hop + length, *s.shape[3:]), s.dtype)
        for k in range(count):
            total[:, k * hop : k * hop + length] += s[:, k]
        return total

    def expand(self, builder: Builder, site: Site, s: Node, hop: int) -> Node:
        rate, length = site.result.sample_rate, site.types["s"].shape[1]
        s = builder.ended(builder.timed(s.cast(site.result.working_dtype), as_rate(Fraction(rate, hop))))
        frames, count = clock_of(s.space), builder.length(s, 0)
        assert frames
        total = size.select(count, size.add(size.multiply(count, hop), length - hop), 0)
        # Between frames that do not touch, only the next one shows that the stream goes on.
        clock, reach = Clock(rate, total, frames.pace), range(1 - -(-length // hop), 1 + (length < hop))
        now = builder.index((clock,), 0)

        def term(back: int) -> Node:
            at = apply("remainder", now, hop) + back * hop
            sample = builder.take_in_time(
                s, clock, constant(-back, I64), [apply("min", at, length - 1)], reach
            )
            return sample if (back + 1) * hop <= length else select(at < length, sample, 0)

        return functools.reduce(operator.add, map(term, range(1 - reach[0])))
