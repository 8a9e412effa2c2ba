"""Runs one scene on its cases, in one call and in blocks, and compares it with the reference."""

import functools
import itertools
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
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
_MOST_TURNS_OF_A_CYCLE = 2203

Outputs = Mapping[str, np.ndarray]


@dataclass
class Verdict:
    """Of one scene on one device."""

    scene: str
    device: str
    failures: list[str] = field(default_factory=list)
    worst: tuple[float, str] = (-1, "")
    """The worst error, and where it is."""
    refusals: list[str] = field(default_factory=list)
    """The cases whose sizes the scene does not take."""
    runs: int = 0
    seconds: float = 0


def seeded_cases(definition: scenes.Scene, build: runtime.Scene, seed: int = 0) -> Iterable[Case]:
    """The reference goes through a short cycle of feedback sample by sample, so that gets shorter streams."""
    values = graph.walk(definition.outputs.values(), lambda value: value.operands)
    cycles = (
        v.region for v in values if isinstance(v, scenes.Result) and isinstance(v.region, scenes.Feedback)
    )
    delay = min((max(regions.shortest_delay(cycle), 1) for cycle in cycles), default=1000)
    return cases(build, seed, int(_MOST_TURNS_OF_A_CYCLE * delay))


def check_scene(
    definition: scenes.Scene, builds: Sequence[runtime.Scene], cases: Iterable[Case]
) -> list[Verdict]:
    """`builds` is the scene on each device. They share the reference, which is the slow part."""
    verdicts = [Verdict(build.name, build.device) for build in builds]
    for case in cases:
        evaluate = functools.cache(functools.partial(reference.evaluate, definition, case.arguments))
        refusals = []
        for build, verdict in zip(builds, verdicts, strict=True):
            started = time.perf_counter()
            if refusal := _check_case(verdict, build, case, evaluate):
                refusals.append((verdict, f"{case.label}: {refusal}"))
            verdict.seconds += time.perf_counter() - started
        # Sizes that one device takes are fit for all.
        for verdict, text in refusals:
            (verdict.refusals if len(refusals) == len(builds) else verdict.failures).append(text)
    for verdict in verdicts:
        if not verdict.runs and not verdict.failures:
            last = "".join(verdict.refusals[-1:])
            verdict.failures.append(f"the scene took none of the inputs; give it some with -i. {last}")
    return verdicts


def _check_case(
    verdict: Verdict, scene: runtime.Scene, case: Case, evaluate: Callable[[bool], Outputs]
) -> SizeError | None:
    """Add to the verdict, or else give the reason why the scene refuses the case's sizes."""
    try:
        outputs = _run_whole(scene, case.arguments)
    except SizeError as error:
        return error
    except KairoError as error:
        verdict.failures.append(f"{case.label}: {error}")
        return None
    exact, rounded = evaluate(False), evaluate(True)
    _judge(verdict, case.label, outputs, exact, rounded)
    if can_run_in_blocks(scene, case.arguments):
        label = f"{case.label}, in blocks"
        try:
            # A block may happen to be as long as a batch of params.
            with warnings.catch_warnings(action="ignore"):
                outputs = run_in_blocks(scene, case.arguments)
        except KairoError as error:
            verdict.failures.append(f"{label}: {error}")
        else:
            _judge(verdict, label, outputs, exact, rounded)
    return None


def _judge(verdict: Verdict, label: str, outputs: Outputs, exact: Outputs, rounded: Outputs) -> None:
    verdict.runs += 1
    for name, got in outputs.items():
        comparison = compare(got, exact[name], rounded[name])
        where = f"'{name}' {comparison.detail} ({label})"
        verdict.worst = max(verdict.worst, (comparison.error, where))
        if not comparison.passed:
            verdict.failures.append(f"error {comparison.error:.1e} in {where}")


def _run_whole(scene: runtime.Scene, arguments: Mapping[str, Any]) -> Outputs:
    outputs = scene(**arguments)
    if scene.device != "cpu":
        return outputs
    # Recycled memory may hold the right value at a point that the kernels skip, so run again on poison.
    for array in outputs.values():
        array.fill(np.iinfo(array.dtype).min if array.dtype.kind == "i" else np.nan)
    return scene(**arguments, out=outputs)


def can_run_in_blocks(scene: runtime.Scene, arguments: Mapping[str, Any]) -> bool:
    """Whether it gives a stream, and its input streams last equally long, so that they advance in step."""
    signature = scene._signature
    if signature.whole or not (signature.stream_inputs or signature.generates):
        return False
    streams = [
        (port, np.shape(arguments[name])[_time_axis(port)])
        for name, port in scene.inputs.items()
        if port.kind == "stream"
    ]
    in_step = all(length == _at_rate_of(port, streams[0][1], scene) for port, length in streams)
    return in_step and any(port.is_timed for port in scene.outputs.values())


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
    parts: list[Outputs] = []
    start = 0
    for count in itertools.cycle(sizes):
        stop = min(start + count, total)
        block: dict[str, Any] = {} if streams else {"samples": stop - start}
        for name, port in streams.items():
            part = whole[name][_at_rate_of(port, start, scene) : _at_rate_of(port, stop, scene)]
            block[name] = np.moveaxis(part, 0, _time_axis(port))
        parts.append(stream.process(**block, events=None if parts else arguments.get("events")))
        if (start := stop) == total:
            break
    parts.append(stream.flush())
    return {
        name: np.concatenate([part[name] for part in parts], _time_axis(scene.outputs[name]))
        for name in parts[-1]
    }


def _at_rate_of(port: Port, samples: int, scene: runtime.Scene) -> int:
    """How many of a stream's samples fall within the scene's first `samples`."""
    return -(-samples * (port.sample_rate or 0) // scene.sample_rate)


def _time_axis(port: Port) -> int:
    return -len(port.shape) - bool(port.components)
