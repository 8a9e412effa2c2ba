"""The ADSR envelope."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kairo_plugins.ops.stream.generator import Generator, control, per_sample
from kairo_tool.api import (
    F32,
    F64,
    I64,
    Builder,
    Node,
    Range,
    Rate,
    Run,
    Site,
    Stream,
    Unit,
    apply,
    clock_of,
    select,
)


class Adsr(Generator):
    """Straight lines: up to 1 at the slope `1 / attack`, then to `sustain` in `decay`. When `gate`
    falls to 0.5 or under, from the current level to 0 in `release`. A rising gate attacks from the
    current level at the next tick, however briefly it was low or high. It runs at the control rate, and a
    stage of length 0 takes one tick."""

    name = "adsr"
    qualified_name = "kairo.stream.adsr"
    signature = (
        control("attack", Unit.SECONDS),
        control("decay", Unit.SECONDS),
        control("sustain"),
        control("release", Unit.SECONDS),
        control("gate", default=1, own_rate=True),
    )
    generates = "control"
    meets = False

    def ranges(self, site: Site, *arguments: Any) -> Mapping[str, Range]:
        return dict.fromkeys(("attack", "decay", "release"), Range(min=0, unit="s"))

    def reference(self, run: Run, site: Site, *arguments: np.ndarray) -> np.ndarray:
        *shape, gate = arguments
        rates = [type_.sample_rate if isinstance(type_, Stream) else 0 for type_ in site.types.values()]
        lengths = [a.shape[1] for a, rate in zip(arguments, rates, strict=True) if rate == site.sample_rate]
        length = min(lengths, default=run.samples(site.sample_rate))
        shape = [array[:, :length] if array.ndim == 2 else array for array in shape]
        toggles = _reference_toggles(run, site, gate > 0.5, rates[-1], length)
        controls = np.stack(per_sample(length, *shape, toggles), axis=-1)
        curves = [
            _reference_curve(run, (site, k), rows.tolist(), 1 / site.sample_rate)
            for k, rows in enumerate(controls)
        ]
        return np.reshape(curves, controls.shape[:2])

    def expand(self, builder: Builder, site: Site, *arguments: Node) -> Node:
        in_step = (a for a in arguments if (own := clock_of(a.space)) and own.rate == site.sample_rate)
        clock = self.clock(site, *in_step)
        attack, decay, sustain, release, gate = (argument.cast(F64) for argument in arguments)
        tick = 1 / site.sample_rate
        level, last_origin, last_progress, was_on, earlier_rises = builder.states(5, F64, (clock,))

        high = gate > 0.5
        toggles = high.cast(I64) if high.value is not None else builder.toggles(high, clock)
        rises = ((toggles + 1) >> 1).cast(F64)
        rose = rises > earlier_rises
        on = rose | (toggles & 1).equal(1)
        switched = rose | on.differs(was_on > 0)
        origin = select(switched, level, last_origin)
        progress = select(switched, 0, last_progress)

        # The attack may end between two ticks; the rest of that tick belongs to the decay.
        to_peak = select(on & progress.equal(0), apply("max", 1 - level, 0) * attack, 0)
        attacking = to_peak >= tick
        advanced = apply("min", progress + (tick - to_peak) / select(on, decay, release), 1)
        progress = select(attacking, 0, advanced)
        held = select(attacking, level + tick / attack, 1 + (sustain - 1) * progress)
        following = select(on, held, origin * (1 - progress))

        for state, update in ((level, following), (last_origin, origin), (last_progress, progress)):
            builder.update(state, update)
        builder.update(was_on, on.cast(F64))
        builder.update(earlier_rises, rises)
        # This is `level`, in a form that shows it is known a tick ahead, so interpolation adds no latency.
        return builder.delay(following.cast(F32), 1)


def _reference_toggles(run: Run, site: Site, high: np.ndarray, rate: Rate, length: int) -> np.ndarray:
    """How often the gate has changed by each tick. It is a stream of that rate, or else a scalar."""
    ticks, high = np.arange(length), high if high.ndim == 2 else high[:, None]
    earlier = run.recall((site, "toggles"), 0) if rate else 0
    if rate:
        at = np.minimum(ticks * rate.numerator // (site.sample_rate * rate.denominator), high.shape[1] - 1)
    elif high.shape[1] > 1:
        # A value that another replaces at the same sample never holds.
        lasts = np.append(np.diff([0, *run.event_samples]) > 0, True)
        stretches = run.stretches(ticks + (run.window.start if run.window else 0), site.sample_rate)
        high, at = high[:, lasts], np.cumsum(lasts)[stretches] - 1
    else:
        at = 0 * ticks
    before = np.broadcast_to(earlier % 2 == 1, (len(high), 1))
    counts = earlier + np.cumsum(np.diff(high, prepend=before), axis=1)
    run.remember((site, "toggles"), counts[:, -1:] if counts.size else earlier)
    return np.asarray(counts[:, at] if counts.size else np.zeros((len(high), length)))


def _reference_curve(run: Run, key: Any, controls: list[list[float]], tick: float) -> list[float]:
    curve, (stage, level, origin, progress, rises) = [], run.recall(key, ("release", 0.0, 0.0, 0.0, 0))
    for attack, decay, sustain, release, toggles in controls:
        curve.append(level)
        if (toggles + 1) // 2 > rises:
            stage, origin, progress, rises = "attack", level, 0.0, (toggles + 1) // 2
        elif toggles % 2 == 0 and stage != "release":
            stage, origin, progress = "release", level, 0.0
        time = tick
        if stage == "attack":
            to_peak = max(1 - level, 0) * attack
            if to_peak >= tick:
                level += tick / attack
                continue
            stage, time = "decay", tick - to_peak
        duration, start, end = (decay, 1, sustain) if stage == "decay" else (release, origin, 0)
        progress = min(progress + time / duration, 1) if duration > 0 else 1
        level = start + (end - start) * progress
    run.remember(key, (stage, level, origin, progress, rises))
    return curve
