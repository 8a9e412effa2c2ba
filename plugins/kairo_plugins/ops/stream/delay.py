"""The delay line."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.stream.generator import control
from kairo_tool.api import (
    F32,
    I32,
    I64,
    Attribute,
    Builder,
    Element,
    Mismatch,
    Node,
    Op,
    Operand,
    Range,
    Run,
    Site,
    Stream,
    Type,
    Unit,
    Value,
    apply,
    common_type,
    interpolate,
    mul_add,
    select,
)

LONGEST = 2**28
_ANY = Range(0, LONGEST, unit="samples")


class Delay(Op):
    """`x[n - by]`, with 0 before the start. A `by` that is not constant needs `max_delay`. Its range is from
    0 to that; or from 1, if a cycle depends on it alone. A fraction of a sample interpolates linearly. A time
    is rounded to whole samples, unless it is a stream. For a stream of tensors, `by` may be a list, with one
    for each element."""

    name = "delay"
    qualified_name = "kairo.stream.delay"
    signature = (
        Operand("x", (Stream,), integers=True),
        control("by", Unit.SAMPLES, integers=True),
        Attribute("max_delay", float, default=None, unit=Unit.SAMPLES),
    )

    def infer(self, site: Site, x: Value, by: Value, max_delay: float | None) -> Type:
        if by.constant is None and max_delay is None:
            raise Mismatch(
                "a delay that can change needs 'max_delay'",
                "add one such as max_delay=1s",
                "by",
                mlir_hint="add one in samples, such as {max_delay = 48000}",
            )
        if max_delay is not None and not 0 <= max_delay <= LONGEST:
            message = _ANY.refusal("'max_delay' of delay", f"{max_delay:,.15g}")
            raise Mismatch(message, argument="max_delay")
        is_whole = not by.type.element.dtype.is_float if by.constant is None else not (by.constant % 1).any()
        element = x.type.element if x.type.element.dtype.is_float or is_whole else Element(F32)
        return replace(common_type([x.type, by.type]), element=element)

    def ranges(self, site: Site, x: Value, by: Value, max_delay: float | None) -> Mapping[str, Range]:
        if max_delay is None:
            return {"by": _ANY}
        hint = "its cycle has no other delay, and " * site.least_delay + "its max_delay sets the limit"
        return {"by": replace(_ANY, min=site.least_delay, max=max_delay, hint=hint)}

    def delay(self, site: Site, x: Value, by: Value, max_delay: float | None) -> tuple[float, float]:
        if by.constant is None:
            return site.least_delay, max_delay or 0
        return float(by.constant.min()), float(by.constant.max())

    def reference(
        self, run: Run, site: Site, x: np.ndarray, by: np.ndarray, max_delay: float | None
    ) -> np.ndarray:
        by = by if by.ndim == 2 else by[:, None]
        batch, length, kept = (
            max(len(x), len(by)),
            x.shape[1],
            math.ceil(by.max(initial=0) if max_delay is None else max_delay) + 1,
        )
        earlier = run.recall(site, np.zeros((1, 0, *x.shape[2:])))
        parts = [np.broadcast_to(part, (batch, *part.shape[1:])) for part in (earlier, x)]
        line = np.concatenate([np.zeros((batch, 1, *x.shape[2:])), *parts], axis=1)
        run.remember(site, line[:, 1:][:, -kept:])

        whole = np.floor(np.nan_to_num(by, nan=site.least_delay)).astype(int)
        nearer = np.broadcast_to(line.shape[1] - length + np.arange(length) - whole, (batch, length))
        a, b = (line[np.arange(batch)[:, None], np.maximum(nearer - k, 0)] for k in (0, 1))
        fraction: Any = (by - whole).reshape(by.shape + (1,) * (x.ndim - 2))
        values = np.where(fraction == 0, a, a * (1 - fraction) + b * fraction)
        return np.asarray(values, None if site.result.element.dtype.is_float else np.int64)

    def expand(self, builder: Builder, site: Site, x: Node, by: Node, max_delay: float | None) -> Node:
        x = (
            x
            if x.dtype.is_float or not site.result.element.dtype.is_float
            else x.cast(site.result.working_dtype)
        )
        if by.value is not None and not by.space:
            whole, part = divmod(by.value, 1)
            nearer = builder.delay(x, int(whole))
            return mul_add(builder.delay(x, int(whole) + 1) - nearer, part, nearer) if part else nearer
        least, most, is_whole = site.least_delay, math.floor(max_delay or 0), not by.dtype.is_float
        if (each := site.known.operands[1].constant) is not None:
            least, most, is_whole = math.floor(each.min()), math.floor(each.max()), not (each % 1).any()
        floor = apply("floor", select(by > least, by, least)) if by.dtype.is_float else by
        index = floor.cast(I32).cast(I64)
        nearer, further = (builder.tap(x, index + k, least + k, most + k) for k in (0, 1))
        return nearer if is_whole else interpolate(nearer, further, (by - floor).cast(x.dtype))
