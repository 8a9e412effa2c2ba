"""Compares a scene's `vjp` with differences of the reference, along a random direction of each argument."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kairo_tool import runtime
from kairo_tool.errors import KairoError
from kairo_tool.ir import differences, reference, scenes
from kairo_tool.verify.cases import Case
from kairo_tool.verify.check import Verdict

_TOLERANCES = {2: 5e-2, 4: 2e-3, 8: 1e-4}
"""By the bytes of the narrowest real number."""
_STEP = 1e-6
_MOST_BEND = 1e-3
_MOST_CASES = 4


class _Probe(NamedTuple):
    name: str
    direction: np.ndarray
    cotangents: dict[str, np.ndarray]
    slope: float
    scale: float
    """That of the slope's terms, and of their errors."""


def check_gradients(
    definition: scenes.Scene, builds: Sequence[runtime.Scene], cases: Iterable[Case]
) -> list[Verdict]:
    verdicts = [Verdict(f"{build.name}'s gradients", build.device) for build in builds]
    types = builds[0].adjoint._recipe[0].signature["types"]
    width = 2 if "f16" in types else 4 if "f32" in types else 8
    tolerance, negligible = _TOLERANCES[width], np.finfo(f"f{width}").eps
    for case in itertools.islice(cases, _MOST_CASES):
        arguments = {name: value for name, value in case.arguments.items() if name != "events"}
        try:
            with warnings.catch_warnings(action="ignore"):
                builds[0](**arguments)
                probes = list(_probes(definition, builds[0], arguments))
        except KairoError as error:
            for verdict in verdicts:
                verdict.refusals.append(f"{case.label}: {error}")
            continue
        for (build, verdict), probe in itertools.product(zip(builds, verdicts, strict=True), probes):
            where = f"the gradient by '{probe.name}' ({case.label})"
            try:
                with warnings.catch_warnings(action="ignore"):
                    gradient = build.vjp(probe.cotangents, [probe.name], **arguments)[probe.name]
            except KairoError as error:
                verdict.faults.append(f"{where}: {error}")
                continue
            terms = (gradient.conj() * probe.direction).real
            found, scale = terms.sum(), probe.scale + np.linalg.norm(terms)
            error_size = 0 if abs(found - probe.slope) <= negligible else abs(found - probe.slope) / scale
            verdict.runs += 1
            verdict.worst = max(verdict.worst, (float(error_size), where))
            if not error_size <= tolerance:
                verdict.faults.append(
                    f"{where} gives the slope {found:.9g}, and differences give {probe.slope:.9g}"
                )
    return verdicts


def _probes(definition: scenes.Scene, build: runtime.Scene, arguments: Mapping[str, Any]) -> Iterator[_Probe]:
    """An output value that is not smooth along the direction, as at a jump or a kink, is left out."""
    random, held = np.random.default_rng(0), differences.Held()
    unmoved = {name: np.zeros(()) for name in build.adjoint.outputs}
    middle = reference.evaluate(definition, arguments, nudges=unmoved, hold=held.record)

    def noise(like: np.ndarray) -> np.ndarray:
        real, imaginary = random.uniform(0.5, 1, (2, *like.shape)) * random.choice([-1, 1], (2, *like.shape))
        return np.asarray(real + 1j * imaginary if np.iscomplexobj(like) else real)

    for name in build.adjoint.outputs:
        x = np.asarray(arguments[name] if name in arguments else build.params[name].default)
        direction = noise(x) * (float(np.abs(x).mean()) if x.any() else 1)
        if name in build.inputs and build.inputs[name].promises:
            direction *= x != 0
        try:
            above, below = (
                reference.evaluate(
                    definition, arguments, nudges={name: side * _STEP * direction}, hold=held.replay()
                )
                for side in (1, -1)
            )
        except differences.NoReferenceError:
            raise
        except KairoError:
            continue  # it is at the end of its range
        cotangents, terms, rounding = {}, [], 0.0
        for output, port in ((n, port) for n, port in build.outputs.items() if port.dtype.kind in "fc"):
            y, up, down = middle[output], above[output], below[output]
            with np.errstate(all="ignore"):
                floor = 64 * np.finfo(float).eps * (abs(y) + np.abs(y[np.isfinite(y)]).mean())
                is_smooth = abs(up - 2 * y + down) <= _MOST_BEND * abs(up - down) + floor
                is_smooth &= np.isfinite(y.astype(port.dtype)) & np.isfinite(up - down)
                cotangents[output] = np.where(is_smooth, noise(y), 0).astype(port.dtype)
                slopes = np.where(is_smooth, up - down, 0) / (2 * _STEP)
            terms.append((cotangents[output].conj() * slopes).real.ravel())
            rounding += float(np.linalg.norm(np.where(is_smooth, floor, 0))) / _STEP
        every = np.concatenate(terms)
        yield _Probe(name, direction, cotangents, every.sum(), float(np.linalg.norm(every)) + 1e4 * rounding)
