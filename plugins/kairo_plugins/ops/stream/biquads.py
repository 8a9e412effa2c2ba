"""The biquads of Robert Bristow-Johnson's Audio EQ Cookbook.

A constant one is a section like any other. One that can change is a state-variable filter with
trapezoidal integrators. It has the same response, and stays stable however fast it is swept.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from kairo_plugins.ops.stream import sections
from kairo_plugins.ops.stream.generator import control, per_sample
from kairo_plugins.ops.stream.runtime_filters import lfilter
from kairo_tool.api import (
    F64,
    Builder,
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
    common_space,
    common_type,
    mul_add,
)


@dataclass(eq=False)
class Biquad(Op):
    name: str
    alias: str | None
    description: str
    numerator: Callable[[Any, Any], tuple[Any, Any, Any]]
    """From `tan(pi cutoff / rate)` and `1 / q`."""
    output: Callable[[Any, Any, Any], Any]
    """From the input, the band-pass at unit peak, and the low-pass."""

    signature = (Operand("x", (Stream,)), control("cutoff", Unit.HERTZ), control("q", default=math.sqrt(0.5)))

    def __post_init__(self) -> None:
        self.qualified_name = f"kairo.stream.{self.name}"
        self.aliases = (self.alias,) if self.alias else ()

    @property
    def summary(self) -> str:
        return f"{self.description} `cutoff` and `q` may be params or streams."

    def infer(self, site: Site, x: Value, cutoff: Value, q: Value) -> Type:
        return replace(common_type([x.type, cutoff.type, q.type]), element=x.type.element)

    def ranges(self, site: Site, *arguments: Value) -> Mapping[str, Range]:
        nyquist, hint = float(site.result.sample_rate / 2), "a cutoff lies between 0 and half the sample rate"
        return {
            "cutoff": Range(above=0, below=nyquist, unit="Hz", hint=hint),
            "q": Range(above=0, below=math.inf),
        }

    def coefficients(self, g: Any, k: Any) -> tuple[Any, Any]:
        return self.numerator(g, k), (1 + g * k + g * g, 2 * (g * g - 1), 1 - g * k + g * g)

    def reference(self, run: Run, site: Site, x: np.ndarray, cutoff: np.ndarray, q: np.ndarray) -> np.ndarray:
        steady = cutoff.ndim == q.ndim == 1
        cutoff, q = per_sample(1 if steady else x.shape[1], cutoff, q)
        g, k = np.tan(math.pi * (cutoff / float(site.result.sample_rate))), 1 / q
        x = np.broadcast_to(x, (max(len(x), len(g)), *x.shape[1:]))
        if steady:
            g, k = (np.broadcast_to(values[:, 0], len(x)) for values in (g, k))
            filters = (map(np.array, self.coefficients(*pair)) for pair in zip(g, k, strict=True))
            rows = (lfilter(run, (site, n), b, a, x[n : n + 1]) for n, (b, a) in enumerate(filters))
            return np.concatenate([x[:0], *rows])

        g, k = (values.reshape(values.shape + (1,) * (x.ndim - 2)) for values in (g, k))
        y, (s1, s2) = np.empty_like(x), run.recall(site, (0, 0))
        for n in range(x.shape[1]):
            band = (s1 + g[:, n] * (x[:, n] - s2)) / (1 + g[:, n] * (g[:, n] + k[:, n]))
            low = s2 + g[:, n] * band
            y[:, n], s1, s2 = self.output(x[:, n], k[:, n] * band, low), 2 * band - s1, 2 * low - s2
        run.remember(site, (s1, s2))
        return y

    def expand(self, builder: Builder, site: Site, x: Node, cutoff: Node, q: Node) -> Node:
        g, k = apply("tan", cutoff.cast(F64) / site.result.sample_rate * math.pi), 1 / q.cast(F64)
        if g.value is not None and k.value is not None:
            section = sections.Section.of(*self.coefficients(Fraction(g.value), Fraction(k.value)))
            return sections.cascade(builder, x, [section]).cast(x.dtype)

        wide = sections.widened(x)
        s1, s2 = builder.states(2, F64, common_space((x.space, g.space, k.space)))
        scale = 1 / mul_add(g, g + k, 1)
        band = mul_add(wide - s2, g * scale, s1 * scale)
        low = mul_add(band, g, s2)
        builder.update(s1, mul_add(band, 2, -s1))
        builder.update(s2, mul_add(low, 2, -s2))
        result: Node = self.output(wide, band * k, low)
        return result.cast(x.dtype)


OPS = (
    Biquad(
        "lpf",
        "lowpass",
        "A low-pass biquad.",
        lambda g, k: (g * g, 2 * g * g, g * g),
        lambda x, band, low: low,
    ),
    Biquad(
        "hpf", "highpass", "A high-pass biquad.", lambda g, k: (1, -2, 1), lambda x, band, low: x - band - low
    ),
    Biquad(
        "bpf",
        "bandpass",
        "A band-pass biquad with a peak of 0 dB.",
        lambda g, k: (g * k, 0, -g * k),
        lambda x, band, low: band,
    ),
    Biquad(
        "notch",
        None,
        "A notch biquad.",
        lambda g, k: (1 + g * g, 2 * (g * g - 1), 1 + g * g),
        lambda x, band, low: x - band,
    ),
)
