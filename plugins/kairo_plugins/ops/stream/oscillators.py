"""Oscillators. Their phase is a 64-bit fraction of a turn, summed exactly, so it never drifts and
does not depend on how the stream is cut into blocks."""

import math

import numpy as np

from kairo_plugins.ops.stream.generator import Generator, control, per_sample
from kairo_tool.api import (
    F32,
    F64,
    I32,
    I64,
    Builder,
    Clock,
    Node,
    Run,
    Site,
    Unit,
    apply,
    broadcast,
    common_space,
    differentiated_as,
    polynomial,
    select,
)

_SINE_OF_TURNS = [(-1) ** k * math.tau ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(6)]
"""Taylor's series, which over a quarter turn is as good as an f32."""


_HALF_TURN = 0x8000_0000


def _turns(phase: Node, drift: Node) -> Node:
    """From -0.5 to 0.5."""
    return differentiated_as(phase.cast(F32) * 2.0**-32, drift)


def _drift(builder: Builder, clock: Clock, step: Node, offset: Node) -> Node:
    """The phase in turns, as a float that never wraps. Only its derivative is used."""
    if not step.space and not builder.is_fenced(step):
        return builder.index((clock,), 0).cast(F64) * step + offset
    (elapsed,) = builder.states(1, F64, common_space(((clock,), step.space)))
    builder.update(elapsed, elapsed + step)
    return elapsed + offset


def _fixed_point(turns: Node) -> Node:
    nearest = select(turns.is_finite(), turns - apply("floor", turns + 0.5), 0)
    return (nearest * 2.0**63).cast(I64) << 1


class Oscillator(Generator):
    signature = (control("freq", Unit.HERTZ), control("phase", Unit.RADIANS, default=0))

    def reference_wave(self, turns: np.ndarray, step: np.ndarray) -> np.ndarray:
        """The wave at a phase in [0, 1), which advances by `step` turns a sample."""
        raise NotImplementedError

    def wave(self, phase: Node, drift: Node, step: Node) -> Node:
        """The same in primitives. The phase is a signed 32-bit fraction. `drift` has its derivative."""
        raise NotImplementedError

    def reference(self, run: Run, site: Site, freq: np.ndarray, phase: np.ndarray) -> np.ndarray:
        freq, phase = per_sample(self.length(run, site, freq, phase), freq, phase)
        elapsed = np.cumsum(np.pad(freq, [(0, 0), (1, 0)]), axis=1, dtype=np.longdouble) + run.recall(site, 0)
        run.remember(site, elapsed[:, -1:])
        turns = (elapsed[:, :-1] / site.sample_rate + phase / math.tau) % 1
        return self.reference_wave(turns.astype(float) % 1, freq / site.sample_rate)

    def expand(self, builder: Builder, site: Site, freq: Node, phase: Node) -> Node:
        clock = self.clock(site, freq, phase)
        step, offset = freq.cast(F64) / site.sample_rate, phase.cast(F64) / math.tau
        turns = builder.running_sum(_fixed_point(step), clock) + _fixed_point(offset)
        coarse = apply("shift_right_unsigned", turns, 32).cast(I32)
        # An integer cannot hold NaN, so a second sum remembers that the phase was lost.
        intact = builder.running_sum((~step.is_finite()).cast(I64), clock).equal(0) & offset.is_finite()
        wave = self.wave(coarse, _drift(builder, clock, step, offset), step)
        return broadcast(select(intact, wave, math.nan), (clock,))


class Sine(Oscillator):
    """A sine wave. `freq` and `phase` may be streams."""

    name = "sine"
    qualified_name = "kairo.stream.sine"

    def reference_wave(self, turns: np.ndarray, step: np.ndarray) -> np.ndarray:
        return np.asarray(np.sin(math.tau * turns))

    def wave(self, phase: Node, drift: Node, step: Node) -> Node:
        past_a_peak = (phase ^ (phase << 1)) < 0
        turns = _turns(select(past_a_peak, _HALF_TURN - phase, phase), select(past_a_peak, -drift, drift))
        return turns * polynomial(turns * turns, _SINE_OF_TURNS)


def _blep(turns: np.ndarray, step: np.ndarray) -> np.ndarray:
    """What two-sample PolyBLEP adds to a jump from -1 to 1 at phase 0."""
    width = np.abs(step)
    after = np.where(turns < np.minimum(width, 0.5), -((1 - turns / width) ** 2), 0)
    return np.asarray(
        after + np.where(1 - turns <= np.minimum(width, 0.5), (1 - (1 - turns) / width) ** 2, 0)
    )


def _smoothing(phase: Node, drift: Node, step: Node) -> Node:
    """The size of the same, in primitives."""
    distance, width = abs(_turns(phase, drift)), abs(step).cast(F32)
    nearness = select(distance < width, 1 - distance * (1 / width), 0)
    return nearness * nearness


def _signed(phase: Node, value: Node) -> Node:
    return select(phase < 0, -value, value)


class Saw(Oscillator):
    """A rising sawtooth from -1 to 1, with its jump smoothed by two-sample PolyBLEP."""

    name = "saw"
    qualified_name = "kairo.stream.saw"
    aliases = ("sawtooth",)

    def reference_wave(self, turns: np.ndarray, step: np.ndarray) -> np.ndarray:
        return np.asarray(2 * turns - 1 - _blep(turns, step))

    def wave(self, phase: Node, drift: Node, step: Node) -> Node:
        return 2 * _turns(phase, drift) - _signed(phase, 1 - _smoothing(phase, drift, step))


class Square(Oscillator):
    """1 for half a turn and then -1, with the jumps smoothed by two-sample PolyBLEP."""

    name = "square"
    qualified_name = "kairo.stream.square"

    def reference_wave(self, turns: np.ndarray, step: np.ndarray) -> np.ndarray:
        return np.asarray(
            np.where(turns < 0.5, 1, -1) + _blep(turns, step) - _blep((turns + 0.5) % 1, step) + 0 * turns
        )

    def wave(self, phase: Node, drift: Node, step: Node) -> Node:
        return _signed(
            phase, 1 - _smoothing(phase, drift, step) - _smoothing(phase + _HALF_TURN, drift, step)
        )


class Triangle(Oscillator):
    """From -1 up to 1 in half a turn, and down again."""

    name = "triangle"
    qualified_name = "kairo.stream.triangle"

    def reference_wave(self, turns: np.ndarray, step: np.ndarray) -> np.ndarray:
        return np.asarray(1 - 4 * np.abs(turns - 0.5))

    def wave(self, phase: Node, drift: Node, step: Node) -> Node:
        return 4 * abs(_turns(phase, drift)) - 1


class Phasor(Oscillator):
    """`sine`'s phase as a fraction of a turn, in [0, 1), as exactly."""

    name = "phasor"
    qualified_name = "kairo.stream.phasor"

    def reference_wave(self, turns: np.ndarray, step: np.ndarray) -> np.ndarray:
        return turns

    def reference(self, run: Run, site: Site, freq: np.ndarray, phase: np.ndarray) -> np.ndarray:
        turns = super().reference(run, site, freq, phase)
        return turns if run.smooth else np.asarray(np.floor(turns * 2**24 + 0.5) % 2**24 / 2**24)

    def wave(self, phase: Node, drift: Node, step: Node) -> Node:
        """It is rounded to 24 bits before it wraps, so a phase just short of a whole turn is 0."""
        return differentiated_as(
            apply("shift_right_unsigned", phase + (1 << 7), 8).cast(F32) * 2.0**-24, drift
        )


OPS = (Phasor(), Sine(), Saw(), Square(), Triangle())
