"""Resampling at any rational ratio. Positions are counted in integers, so rates never drift apart."""

from dataclasses import replace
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
    broadcast,
    clock_of,
    declared,
    interpolate,
    select,
    size,
    variables,
)

MOST_SINC_RATIO = 10_000
_OFFSETS = {"hold": (0,), "linear": (0, 1), "cubic": (-1, 0, 1, 2)}


def _catmull_rom(samples: list[Any], fraction: Any) -> Any:
    """For NumPy arrays and for nodes."""
    a, b, c, d = samples
    return b + fraction * 0.5 * (
        c - a + fraction * (2 * a - 5 * b + 4 * c - d + fraction * (3 * (b - c) + d - a))
    )


class Resample(Op):
    """`x` at the rate `to`, with `ceil(len * to / from)` samples. "hold", "linear" and "cubic"
    (Catmull-Rom) clamp their indices to the ends. "sinc" sees zeros beyond the ends, has no delay, is
    flat within 1e-4 up to 90% of the lower Nyquist frequency, and rejects all above it by 100 dB."""

    name = "resample"
    qualified_name = "kairo.schedule.resample"
    signature = (
        Operand("x", (Stream,)),
        Attribute("to", float, unit=Unit.HERTZ),
        Attribute("mode", str, default="sinc", choices=(*_OFFSETS, "sinc")),
        # The rate that `x` is claimed to have.
        Attribute("from", int, default=None, internal=True),
        # Set where two rates meet: the result then lasts as long as the stream that it meets.
        Attribute("fit", bool, default=None, internal=True),
    )
    custom_form = ("x", "from", "to", "mode")

    def infer(
        self, site: Site, x: Value, to: float, mode: str, source: int | None, fit: bool | None
    ) -> Stream:
        stream: Stream = site.types["x"]
        if source not in (None, stream.sample_rate):
            raise Mismatch(f"the stream runs at {stream.sample_rate} Hz, not at {source} Hz")
        if stream.domain != "time":
            raise Mismatch(f"resample needs a stream in the time domain, not the {stream.domain} domain")
        rate = declared.checked_rate(to, "to")
        if mode == "sinc" and stream.sample_rate > MOST_SINC_RATIO * rate:
            raise Mismatch(
                f"sinc lowers a rate by at most {MOST_SINC_RATIO:,} times (the limit)", "take two steps", "to"
            )
        # A generator at the scene's rate ends with the scene. A slower one runs on, to cover what it meets.
        runs_on = stream.endless and stream.sample_rate < site.sample_rate
        return replace(stream, sample_rate=rate, endless=runs_on or bool(fit))

    def lookahead(self, site: Site, *arguments: Any) -> float:
        source, to, mode = site.types["x"].sample_rate, site.result.sample_rate, arguments[2]
        return float(3 / min(source, to) + (mode == "sinc") * sinc.reach(source, to) / source)

    def reference(self, run: Run, site: Site, x: np.ndarray, _: float, mode: str, *unused: Any) -> np.ndarray:
        source, to = site.types["x"].sample_rate, site.result.sample_rate
        if site.types["x"].endless and not site.result.endless:
            x = x[:, : run.length(source)]
        length = run.samples(to) if site.result.endless else -(-x.shape[1] * to // source)
        if source == to:
            return x
        if mode == "sinc" or not x.shape[1]:
            return sinc.reference(x, source, to, length)
        whole, rest = np.divmod(np.arange(length) * source, to)
        samples = [x[:, np.clip(whole + offset, 0, x.shape[1] - 1)] for offset in _OFFSETS[mode]]
        fraction = (rest / to).reshape(-1, *[1] * (x.ndim - 2))
        if mode == "hold":
            return samples[0]
        if mode == "linear":
            return np.where(fraction == 0, samples[0], samples[0] * (1 - fraction) + samples[1] * fraction)
        return np.where(fraction == 0, samples[1], _catmull_rom(samples, fraction))

    def expand(self, builder: Builder, site: Site, x: Node, _: float, mode: str, *unused: Any) -> Node:
        source, to = clock_of(x.space), site.result.sample_rate
        assert source
        clock = Clock(to)
        if not site.result.endless:
            length = source.length or size.rescale(variables.SAMPLES, site.sample_rate, source.rate)
            x, clock = (
                broadcast(x, (Clock(source.rate, length),)),
                Clock(to, size.rescale(length, source.rate, to)),
            )
        if (rate := site.types["x"].sample_rate) == to:
            return x
        if mode == "sinc":
            return builder.polyphase(x, clock, sinc.taps(rate, to), 1 - sinc.reach(rate, to))
        samples = [builder.tick(x, clock, offset) for offset in _OFFSETS[mode]]
        fraction = builder.tick_fraction(rate, clock, x.dtype)
        if mode == "hold":
            return samples[0]
        if mode == "linear":
            return interpolate(samples[0], samples[1], fraction)
        return select(fraction.equal(0), samples[1], _catmull_rom(samples, fraction))
