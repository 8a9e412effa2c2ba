"""The delay line."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.stream.generator import control
from kairo_tool.api import (
    F64,
    I32,
    I64,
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
    apply,
    common_type,
    mul_add,
    select,
)

LONGEST = 2**28


class Delay(Op):
    """`x[n - by]`, with 0 before the start. A `by` that is not constant needs `max_delay`, and is
    clamped to [0, max_delay]; or to [1, max_delay] if a cycle depends on it alone. A fraction of a
    sample interpolates linearly. Times are rounded to whole samples."""

    name = "delay"
    qualified_name = "kairo.stream.delay"
    signature = (
        Operand("x", (Stream,)),
        control("by", Unit.SAMPLES),
        Attribute("max_delay", float, default=None, unit=Unit.SAMPLES),
    )

    def infer(self, site: Site, x: Value, by: Value, max_delay: float | None) -> Type:
        if by.constant is None and max_delay is None:
            raise Mismatch("a delay that can change needs 'max_delay'", "add one such as max_delay=1s", "by")
        for name, samples in (("by", by.constant), ("max_delay", max_delay)):
            if samples is not None and not 0 <= samples <= LONGEST:
                raise Mismatch(
                    f"'{name}' of delay must be from 0 to {LONGEST:,} samples, not {samples:g}", argument=name
                )
        if by.constant is not None and max_delay is not None and by.constant > max_delay:
            site.warnings.append(
                f"the delay of {by.constant:g} samples is cut to its max_delay, {max_delay:g}"
            )
        return replace(common_type([x.type, by.type]), element=x.type.element)

    def delay(self, site: Site, x: Value, by: Value, max_delay: float | None) -> tuple[float, float]:
        if by.constant is None:
            return site.least_delay, max_delay or 0
        samples = min(float(by.constant), math.inf if max_delay is None else max_delay)
        return samples, samples

    def reference(
        self, run: Run, site: Site, x: np.ndarray, by: np.ndarray, max_delay: float | None
    ) -> np.ndarray:
        by = np.clip(np.nan_to_num(by if by.ndim == 2 else by[:, None]), site.least_delay, max_delay)
        batch, length, kept = (
            max(len(x), len(by)),
            x.shape[1],
            math.ceil(by.max(initial=0) if max_delay is None else max_delay) + 1,
        )
        earlier = run.recall(site, np.zeros((1, 0, *x.shape[2:])))
        parts = [np.broadcast_to(part, (batch, *part.shape[1:])) for part in (earlier, x)]
        line = np.concatenate([np.zeros((batch, 1, *x.shape[2:])), *parts], axis=1)
        run.remember(site, line[:, 1:][:, -kept:])

        whole = np.floor(by).astype(int)
        nearer = np.broadcast_to(line.shape[1] - length + np.arange(length) - whole, (batch, length))
        a, b = (line[np.arange(batch)[:, None], np.maximum(nearer - k, 0)] for k in (0, 1))
        fraction: Any = (by - whole).reshape(by.shape + (1,) * (x.ndim - 2))
        return np.asarray(np.where(fraction > 0, a + fraction * (b - a), a))

    def expand(self, builder: Builder, site: Site, x: Node, by: Node, max_delay: float | None) -> Node:
        if by.value is not None and not by.space:
            whole, part = divmod(
                max(site.least_delay, min(by.value, math.inf if max_delay is None else max_delay)), 1
            )
            nearer = builder.delay(x, int(whole))
            return mul_add(builder.delay(x, int(whole) + 1) - nearer, part, nearer) if part else nearer

        assert max_delay is not None
        least, most = site.least_delay, math.floor(max_delay)
        by = by if by.dtype.is_float and max_delay < 2**24 else by.cast(F64)
        by = select(by > least, apply("min", by, max_delay), least)
        floor = apply("floor", by)
        index, fraction = floor.cast(I32).cast(I64), (by - floor).cast(x.dtype)
        nearer, further = (builder.tap(x, index + k, least + k, most + k) for k in (0, 1))
        return select(fraction > 0, mul_add(further - nearer, fraction, nearer), nearer)
