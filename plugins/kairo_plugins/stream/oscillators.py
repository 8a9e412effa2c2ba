"""Oscillators. Their phase is a 64-bit fraction of a turn, summed exactly, so it never drifts and
does not depend on how the stream is cut into blocks."""

import math

import numpy as np

from kairo_plugins.stream.generator import Generator, control, per_sample
from kairo_tool.api import (
    F32,
    F64,
    I32,
    I64,
    Builder,
    Node,
    Run,
    Site,
    Unit,
    apply,
    broadcast,
    polynomial,
    select,
)

_SINE_OF_TURNS = [(-1) ** k * math.tau ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(6)]
"""Taylor's series, which over a quarter turn is as good as an f32."""


def _is_finite(x: Node) -> Node:
    return abs(x) < math.inf


def _fixed_point(turns: Node) -> Node:
    nearest = select(_is_finite(turns), turns - apply("floor", turns + 0.5), 0)
    return (nearest * 2.0**63).cast(I64) << 1


class Oscillator(Generator):
    signature = (control("freq", Unit.HERTZ), control("phase", Unit.RADIANS, default=0))

    def reference_wave(self, turns: np.ndarray, step: np.ndarray) -> np.ndarray:
        """The wave at a phase in [0, 1), which advances by `step` turns a sample."""
        raise NotImplementedError

    def wave(self, phase: Node, step: Node) -> Node:
        """The same in primitives, with the phase as a signed 64-bit fraction."""
        raise NotImplementedError

    def reference(self, run: Run, site: Site, freq: np.ndarray, phase: np.ndarray) -> np.ndarray:
        freq, phase = per_sample(self.length(run, site, freq, phase), freq, phase)
        elapsed = np.zeros(freq.shape, np.longdouble)
        np.cumsum(freq[:, :-1], axis=1, dtype=np.longdouble, out=elapsed[:, 1:])
        turns = (elapsed / site.sample_rate + phase / math.tau) % 1
        return self.reference_wave(turns.astype(float) % 1, freq / site.sample_rate)

    def expand(self, builder: Builder, site: Site, freq: Node, phase: Node) -> Node:
        clock = self.clock(site, freq, phase)
        step, offset = freq.cast(F64) / site.sample_rate, phase.cast(F64) / math.tau
        turns = builder.running_sum(_fixed_point(step), clock) + _fixed_point(offset)
        # An integer cannot hold NaN, so a second sum remembers that the phase was lost.
        intact = builder.running_sum((~_is_finite(step)).cast(I64), clock).equal(0) & _is_finite(offset)
        return broadcast(select(intact, self.wave(turns, step), math.nan), (clock,))


class Sine(Oscillator):
    """A sine wave. `freq` and `phase` may be streams."""

    name = "sine"
    qualified_name = "kairo.stream.sine"

    def reference_wave(self, turns: np.ndarray, step: np.ndarray) -> np.ndarray:
        return np.asarray(np.sin(math.tau * turns))

    def wave(self, phase: Node, step: Node) -> Node:
        coarse = apply("shift_right_unsigned", phase, 32).cast(I32)
        past_a_peak = (coarse ^ (coarse << 1)) < 0
        turns = select(past_a_peak, 0x8000_0000 - coarse, coarse).cast(F32) * 2.0**-32
        return turns * polynomial(turns * turns, _SINE_OF_TURNS)
