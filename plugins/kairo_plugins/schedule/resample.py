"""Resampling at any rational ratio. Positions are counted in integers, so rates never drift apart."""

from dataclasses import replace
from typing import Any

import numpy as np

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
    clock_of,
    declared,
    size,
)

_OFFSETS = {"hold": (0,), "linear": (0, 1), "cubic": (-1, 0, 1, 2)}


def _interpolate(samples: list[Any], fraction: Any) -> Any:
    """For NumPy arrays and for nodes."""
    if len(samples) == 1:
        return samples[0]
    if len(samples) == 2:
        a, b = samples
        return a + fraction * (b - a)
    a, b, c, d = samples
    return b + fraction * 0.5 * (
        c - a + fraction * (2 * a - 5 * b + 4 * c - d + fraction * (3 * (b - c) + d - a))
    )


class Resample(Op):
    """`x` at the rate `to`, with `ceil(len * to / from)` samples. "hold", "linear" and "cubic"
    (Catmull-Rom) clamp their indices to the ends."""

    name = "resample"
    qualified_name = "kairo.schedule.resample"
    signature = (
        Operand("x", (Stream,)),
        Attribute("to", float, unit=Unit.HERTZ),
        Attribute("mode", str, choices=tuple(_OFFSETS)),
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
        return replace(
            stream, sample_rate=declared.checked_rate(to, "to"), endless=stream.endless or bool(fit)
        )

    def lookahead(self, site: Site, *arguments: Any) -> float:
        return float(3 / min(site.types["x"].sample_rate, site.result.sample_rate))

    def reference(self, run: Run, site: Site, x: np.ndarray, _: float, mode: str, *unused: Any) -> np.ndarray:
        source, to, available = site.types["x"].sample_rate, site.result.sample_rate, x.shape[1]
        length = run.samples(to) if site.result.endless and available else -(-available * to // source)
        whole, rest = np.divmod(np.arange(length) * source, to)
        samples = [x[:, np.clip(whole + offset, 0, available - 1)] for offset in _OFFSETS[mode]]
        return np.asarray(_interpolate(samples, (rest / to).reshape(-1, *[1] * (x.ndim - 2))))

    def expand(self, builder: Builder, site: Site, x: Node, _: float, mode: str, *unused: Any) -> Node:
        source, to = clock_of(x.space), site.result.sample_rate
        assert source
        if source.rate == to:
            return x
        endless = site.result.endless or source.length is None
        clock = Clock(to, None if endless else size.rescale(source.length or 0, source.rate, to))
        samples = [builder.tick(x, clock, offset) for offset in _OFFSETS[mode]]
        result: Node = _interpolate(samples, builder.tick_fraction(source.rate, clock, x.dtype))
        return result
