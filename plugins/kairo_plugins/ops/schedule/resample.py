"""Resampling at any rational ratio. Positions are counted in integers, so rates never drift apart."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from kairo_plugins.ops.schedule import sinc
from kairo_tool.api import (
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
    Unit,
    Value,
    as_rate,
    broadcast,
    clock_of,
    declared,
    interpolation,
    size,
    variables,
)

MOST_SINC_RATIO = 10_000


class Resample(Op):
    """`x` at the rate `to`, with `ceil(len * to / from)` samples. "hold", "linear" and "cubic"
    (Catmull-Rom) clamp their indices to the ends. "sinc" sees zeros beyond the ends, has no delay, is
    flat within 1e-4 up to 90% of the lower Nyquist frequency, and rejects all above it by 100 dB."""

    name = "resample"
    qualified_name = "kairo.schedule.resample"
    signature = (
        Operand("x", (Stream,)),
        Attribute("to", float, unit=Unit.HERTZ),
        Attribute("mode", str, default="sinc", choices=(*interpolation.OFFSETS, "sinc")),
        # The rate that `x` is claimed to have.
        Attribute("from", int, default=None, internal=True),
        # Set where two rates meet: the result then lasts as long as the stream that it meets.
        Attribute("fit", bool, default=None, internal=True),
        # For a rate that is not whole: `to` counts the samples in so many seconds.
        Attribute("every", int, default=None, internal=True),
    )
    custom_form = ("x", "from", "to", "mode")

    def infer(
        self,
        site: Site,
        x: Value,
        to: float,
        mode: str,
        source: int | None,
        fit: bool | None,
        every: int | None,
    ) -> Stream:
        stream: Stream = site.types["x"]
        if source not in (None, stream.sample_rate):
            raise Mismatch(f"the stream runs at {stream.sample_rate} Hz, not at {source} Hz")
        if stream.domain != "time":
            raise Mismatch(f"resample needs a stream in the time domain, not the {stream.domain} domain")
        rate = (
            as_rate(Fraction(round(to), every))
            if every and min(to, every) >= 1
            else declared.checked_rate(to, "to")
        )
        if mode == "sinc" and stream.sample_rate > MOST_SINC_RATIO * rate:
            raise Mismatch(
                f"sinc lowers a rate by at most {MOST_SINC_RATIO:,} times (the limit)", "take two steps", "to"
            )
        # A generator at the scene's rate ends with the scene. A slower one runs on, to cover what it meets.
        runs_on = stream.endless and stream.sample_rate < site.sample_rate
        return replace(stream, sample_rate=rate, endless=runs_on or bool(fit))

    def lookahead(self, site: Site, *arguments: Any) -> float:
        source, to, mode = site.types["x"].sample_rate, site.result.sample_rate, arguments[2]
        return float(3 / min(source, to) + (mode == "sinc") * sinc.reach(*_ratio(site)) / source)

    def reference(self, run: Run, site: Site, x: np.ndarray, _: float, mode: str, *unused: Any) -> np.ndarray:
        source, to = site.types["x"].sample_rate, site.result.sample_rate
        if site.types["x"].endless and not site.result.endless:
            x = x[:, : run.length(source)]
        length = run.samples(to) if site.result.endless else -(-x.shape[1] * to // source)
        if source == to:
            return x
        advance, period = _ratio(site)
        if mode == "sinc" or not x.shape[1]:
            return sinc.reference(x, advance, period, length)
        whole, rest = np.divmod(np.arange(length) * advance, period)
        samples = [x[:, np.clip(whole + k, 0, x.shape[1] - 1)] for k in interpolation.OFFSETS[mode]]
        return interpolation.reference(mode, samples, (rest / period).reshape(-1, *[1] * (x.ndim - 2)))

    def expand(self, builder: Builder, site: Site, x: Node, _: float, mode: str, *unused: Any) -> Node:
        source, to = clock_of(x.space), site.result.sample_rate
        assert source
        clock = Clock(to)
        if not site.result.endless:
            length = source.length or size.rescale(variables.SAMPLES, site.sample_rate, source.rate)
            x = broadcast(x, (Clock(source.rate, length), *x.space[1:]))
            clock = Clock(to, size.rescale(length, source.rate, to))
        if source.rate == to:
            return x
        if mode == "sinc":
            return builder.polyphase(x, clock, sinc.taps(*_ratio(site)), 1 - sinc.reach(*_ratio(site)))
        samples = [builder.tick(x, clock, offset) for offset in interpolation.OFFSETS[mode]]
        fraction = builder.with_axes(builder.tick_fraction(source.rate, clock, x.dtype), len(x.space) - 1)
        return interpolation.interpolated(mode, samples, fraction)


def _ratio(site: Site) -> tuple[int, int]:
    """So many samples go in for so many that come out."""
    return Fraction(site.types["x"].sample_rate, site.result.sample_rate).as_integer_ratio()
