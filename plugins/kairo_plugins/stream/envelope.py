"""The ADSR envelope."""

from typing import Any

import numpy as np

from kairo_plugins.stream.generator import Generator, control, per_sample
from kairo_tool.api import F32, F64, Builder, Mismatch, Node, Run, Site, Stream, Unit, apply, select


class Adsr(Generator):
    """Straight lines: up to 1 at the slope `1 / attack`, then to `sustain` in `decay`. When `gate`
    falls to 0.5 or under, from the current level to 0 in `release`. A rising gate attacks from the
    current level. It runs at the control rate, and a stage of length 0 takes one tick."""

    name = "adsr"
    qualified_name = "kairo.stream.adsr"
    signature = (
        control("attack", Unit.SECONDS),
        control("decay", Unit.SECONDS),
        control("sustain"),
        control("release", Unit.SECONDS),
        control("gate", default=1),
    )
    generates = "control"

    def infer(self, site: Site, *arguments: Any) -> Stream:
        attack, decay, _, release, _ = arguments
        for name, time in {"attack": attack, "decay": decay, "release": release}.items():
            if time.constant is not None and not time.constant >= 0:
                raise Mismatch(f"'{name}' of adsr must be 0 s or more, not {time.constant:g}", argument=name)
        return super().infer(site, *arguments)

    def reference(self, run: Run, site: Site, *arguments: np.ndarray) -> np.ndarray:
        controls = np.stack(per_sample(self.length(run, site, *arguments), *arguments), axis=-1)
        curves = [
            _reference_curve(run, (site, k), rows.tolist(), 1 / site.sample_rate)
            for k, rows in enumerate(controls)
        ]
        return np.reshape(curves, controls.shape[:2])

    def expand(self, builder: Builder, site: Site, *arguments: Node) -> Node:
        space = (self.clock(site, *arguments),)
        attack, decay, sustain, release, gate = (argument.cast(F64) for argument in arguments)
        attack, decay, release = (apply("max", time, 0) for time in (attack, decay, release))
        tick = 1 / site.sample_rate
        level, last_origin, last_progress, was_on = builder.states(4, F64, space)

        on = gate > 0.5
        switched = on.differs(was_on > 0)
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
        # This is `level`, in a form that shows it is known a tick ahead, so interpolation adds no latency.
        return builder.delay(following.cast(F32), 1)


def _reference_curve(run: Run, key: Any, controls: list[list[float]], tick: float) -> list[float]:
    curve, (stage, level, origin, progress) = [], run.recall(key, ("release", 0.0, 0.0, 0.0))
    for attack, decay, sustain, release, gate in controls:
        curve.append(level)
        if (gate > 0.5) == (stage == "release"):
            stage, origin, progress = "attack" if gate > 0.5 else "release", level, 0.0
        time = tick
        if stage == "attack":
            to_peak = max(1 - level, 0) * max(attack, 0)
            if to_peak >= tick:
                level += tick / attack
                continue
            stage, time = "decay", tick - to_peak
        duration, start, end = (decay, 1, sustain) if stage == "decay" else (release, origin, 0)
        progress = min(progress + time / duration, 1) if duration > 0 else 1
        level = start + (end - start) * progress
    run.remember(key, (stage, level, origin, progress))
    return curve
