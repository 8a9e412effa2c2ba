"""Runs one scene on its cases, in one call and in blocks, and compares it with the reference."""

import contextlib
import itertools
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kairo_tool import runtime
from kairo_tool.errors import KairoError, SizeError
from kairo_tool.ir import graph, reference, regions, scenes
from kairo_tool.runtime.signature import Port
from kairo_tool.verify.cases import Case, cases
from kairo_tool.verify.compare import compare

BLOCK_SIZES = (1, 7, 0, 64, 333, 4099)


@dataclass
class Verdict:
    """Of one scene on one device."""

    scene: str
    device: str
    failures: list[str] = field(default_factory=list)
    worst: tuple[float, str] = (-1, "")
    """The worst error, and where it is."""
    runs: int = 0
    seconds: float = 0


def seeded_cases(definition: scenes.Scene, build: runtime.Scene, seed: int = 0) -> Iterable[Case]:
    """The reference goes through a short cycle of feedback sample by sample, so that gets shorter streams."""
    values = graph.walk(definition.outputs.values(), lambda value: value.operands)
    cycles = (
        v.region for v in values if isinstance(v, scenes.Result) and isinstance(v.region, scenes.Feedback)
    )
    delay = min((max(regions.shortest_delay(cycle), 1) for cycle in cycles), default=1000)
    return cases(build, seed, int(2203 * delay))


def check_scene(
    definition: scenes.Scene, builds: Sequence[runtime.Scene], cases: Iterable[Case]
) -> list[Verdict]:
    """`builds` is the scene on each device. They share the reference, which is the slow part."""
    verdicts = [Verdict(build.name, build.device) for build in builds]
    refusal = ""
    for case in cases:
        expected = None
        for build, verdict in zip(builds, verdicts, strict=True):
            started = time.perf_counter()
            try:
                results = _run(build, case)
            except SizeError as error:
                refusal = f"{case.label}: {error}"
                continue
            except KairoError as error:
                verdict.failures.append(f"{case.label}: {error}")
                continue
            expected = expected or [
                reference.evaluate(definition, case.arguments, rounded) for rounded in (False, True)
            ]
            _judge(verdict, results, *expected)
            verdict.seconds += time.perf_counter() - started
    for verdict in verdicts:
        if not verdict.runs and not verdict.failures:
            verdict.failures.append(f"the scene took none of the inputs; give it some with -i. {refusal}")
    return verdicts


def _judge(
    verdict: Verdict,
    results: Mapping[str, Mapping[str, np.ndarray]],
    exact: Mapping[str, np.ndarray],
    rounded: Mapping[str, np.ndarray],
) -> None:
    for label, outputs in results.items():
        verdict.runs += 1
        for name, got in outputs.items():
            comparison = compare(got, exact[name], rounded[name])
            where = f"'{name}' {comparison.detail} ({label})"
            verdict.worst = max(verdict.worst, (comparison.error, where))
            if not comparison.passed:
                verdict.failures.append(f"error {comparison.error:.1e} in {where}")


def _run(scene: runtime.Scene, case: Case) -> dict[str, dict[str, np.ndarray]]:
    results = {case.label: scene(**case.arguments)}
    if any(port.kind == "stream" for port in scene.outputs.values()):
        # Inputs that fit one call may not fit each other block by block.
        with contextlib.suppress(SizeError), warnings.catch_warnings(action="ignore"):
            results[f"{case.label}, in blocks"] = run_in_blocks(scene, case.arguments)
    return results


def run_in_blocks(
    scene: runtime.Scene, arguments: Mapping[str, Any], sizes: Sequence[int] = BLOCK_SIZES
) -> dict[str, np.ndarray]:
    """The stream outputs of a call, made by feeding blocks of these sizes in turn, and flushing."""
    streams = {name: port for name, port in scene.inputs.items() if port.sample_rate}
    whole = {
        name: np.moveaxis(np.asarray(arguments[name]), _time_axis(port), 0) for name, port in streams.items()
    }
    total = len(next(iter(whole.values()))) if whole else arguments["samples"]
    stream = scene.open(**{k: v for k, v in arguments.items() if k not in (*streams, "samples", "events")})
    parts, start = [], 0
    for count in itertools.cycle(sizes):
        stop = min(start + count, total)
        block: dict[str, Any] = {} if streams else {"samples": stop - start}
        for name, port in streams.items():
            first, last = (-(-n * (port.sample_rate or 0) // scene.sample_rate) for n in (start, stop))
            block[name] = np.moveaxis(
                whole[name][first : last if stop < total else None], 0, _time_axis(port)
            )
        parts.append(stream.process(**block, events=None if parts else arguments.get("events")))
        if (start := stop) == total:
            break
    parts.append(stream.flush())
    return {
        name: np.concatenate([part[name] for part in parts], _time_axis(scene.outputs[name]))
        for name in parts[-1]
    }


def _time_axis(port: Port) -> int:
    return -2 if port.components else -1
