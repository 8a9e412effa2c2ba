"""Runs one scene on its cases, in one call and in blocks, and compares it with the reference."""

import itertools
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kairo_tool import runtime
from kairo_tool.errors import KairoError, SizeError
from kairo_tool.ir import regions, scenes
from kairo_tool.ir.differences import NoReferenceError
from kairo_tool.verify.blocks import can_run_in_blocks, run_in_blocks
from kairo_tool.verify.cases import Case, cases
from kairo_tool.verify.compare import Comparison
from kairo_tool.verify.expectation import Expectation, Outputs, regions_of, sources_of
from kairo_tool.verify.variations import variations

_MOST_TURNS_OF_A_CYCLE = 2203
_CHAOTIC = "is chaotic, or mere rounding error"


@dataclass
class Verdict:
    """Of one scene on one device."""

    scene: str
    device: str
    faults: list[str] = field(default_factory=list)
    """Where the build differs from the reference."""
    unproven: dict[str, str] = field(default_factory=dict)
    """The outputs for which no case could tell right from wrong, each with the reason."""
    worst: tuple[float, str] = (-1, "")
    """The worst error, and where it is."""
    refusals: list[str] = field(default_factory=list)
    """The cases that the scene does not take."""
    met_chaos: bool = False
    runs: int = 0
    seconds: float = 0

    @property
    def failures(self) -> list[str]:
        """Empty if the scene has passed."""
        if self.faults:
            return self.faults
        if not self.runs:
            last = "".join(self.refusals[-1:])
            return [f"inconclusive: the scene took none of the inputs; give it some with -i and -p. {last}"]
        return [
            f"inconclusive: '{name}' {doubt}, so a wrong build would pass too; "
            "give inputs with -i, or params with -p, for which it is finite, varied and stable"
            for name, doubt in self.unproven.items()
        ]

    def add(self, other: "Verdict", where: str) -> None:
        """Take in the verdict on a part of the scene."""
        self.faults += [f"{fault}, {where}" for fault in other.faults]
        self.unproven = {name: doubt for name, doubt in self.unproven.items() if name in other.unproven}
        self.worst = max(self.worst, (other.worst[0], f"{other.worst[1]}, {where}"))
        self.runs += other.runs
        self.seconds += other.seconds


def seeded_cases(definition: scenes.Scene, build: runtime.Scene, seed: int = 0) -> Iterable[Case]:
    """The reference goes through a short cycle of feedback sample by sample, so that gets shorter streams."""
    cycles = (region for region in regions_of(definition) if isinstance(region, scenes.Feedback))
    delay = min((max(regions.shortest_delay(cycle), 1) for cycle in cycles), default=1000)
    return cases(build, seed, int(_MOST_TURNS_OF_A_CYCLE * delay))


def check_scene(
    definition: scenes.Scene, builds: Sequence[runtime.Scene], cases: Iterable[Case]
) -> list[Verdict]:
    """`builds` is the scene on each device. They share the reference, which is the slow part."""
    check = _Check(definition, builds)
    # A block may happen to be as long as a batch of params.
    with warnings.catch_warnings(action="ignore"):
        for case in cases:
            check.run_until_telling(case)
    return check.verdicts


class _Check:
    def __init__(self, definition: scenes.Scene, builds: Sequence[runtime.Scene]) -> None:
        self._definition, self._builds = definition, builds
        # An output that is known at build time has nothing to prove.
        self._to_prove = {name for name, value in definition.outputs.items() if value.constant is None}
        self._worth_varying = set(self._to_prove)
        self._extremes: dict[str, set[complex]] = {name: set() for name in definition.outputs}
        self.verdicts = [
            Verdict(
                build.name, build.device, unproven=dict.fromkeys(sorted(self._to_prove), "is never computed")
            )
            for build in builds
        ]

    def run_until_telling(self, case: Case) -> None:
        """Where the scene refuses the case's values, or an output tells nothing, it tries others."""
        wanted = set() if case.is_slight else set(self._worth_varying)
        refusals, has_run = [], False
        for attempt in itertools.chain([case], variations(self._builds[0], case)):
            told = self._run(attempt)
            if isinstance(told, KairoError):
                refusals.append(f"{attempt.label}: {told}")
            else:
                wanted, has_run = wanted - told, True
            if (
                isinstance(told, SizeError | NoReferenceError)
                or (has_run and not wanted)
                or any(v.faults for v in self.verdicts)
            ):
                break
        if has_run:
            self._worth_varying -= wanted  # larger cases would take long, and fare no better
        else:
            for verdict in self.verdicts:
                verdict.refusals += refusals[:1]

    def _run(self, case: Case) -> set[str] | KairoError:
        """The outputs that tell right from wrong, or else why the scene refuses the case."""
        expected = Expectation(self._definition, self._builds[0], case)
        if isinstance(expected.refusal, NoReferenceError):
            return expected.refusal
        results = []
        for build, verdict in zip(self._builds, self.verdicts, strict=True):
            started = time.perf_counter()
            results.append(_run_both_ways(build, case))
            verdict.seconds += time.perf_counter() - started
        errors = [error for runs in results if isinstance(error := runs[case.label], KairoError)]
        # What one device or the reference takes is fit for all.
        if len(errors) == len(results) and (isinstance(errors[0], SizeError) or expected.refusal):
            return errors[0]
        told = set(self._to_prove)
        for runs, verdict in zip(results, self.verdicts, strict=True):
            for label, outputs in runs.items():
                if isinstance(outputs, KairoError):
                    verdict.faults.append(f"{label}: {outputs}")
                elif expected.refusal:
                    verdict.faults.append(f"{label}: only the reference refuses it: {expected.refusal}")
                else:
                    verdict.runs += 1
                    told -= {
                        n for n, got in outputs.items() if not self._judge(verdict, label, n, got, expected)
                    }
        return told

    def _judge(self, verdict: Verdict, label: str, name: str, got: np.ndarray, expected: Expectation) -> bool:
        """Whether the comparison was telling."""
        comparison = expected.compare(name, got)
        where = f"'{name}' {comparison.detail} ({label})"
        if not comparison.passed:
            verdict.faults.append(f"error {comparison.error:.1e} in {where}")
        doubt = self._doubt(name, comparison, expected)
        verdict.met_chaos |= doubt == _CHAOTIC
        if doubt is None or name not in self._to_prove:
            verdict.worst = max(verdict.worst, (comparison.error, where))
        if name in verdict.unproven and not expected.case.is_slight:
            if doubt is None:
                del verdict.unproven[name]
            else:
                verdict.unproven[name] = doubt
        return doubt is None

    def _doubt(self, name: str, comparison: Comparison, expected: Expectation) -> str | None:
        """Why the comparison proves nothing, if so."""
        exact = expected.exact[name]
        finite = exact[np.isfinite(exact)]
        if not exact.size:
            return "is empty"
        if not comparison.is_telling:
            if 2 * finite.size < exact.size:
                return "is NaN or infinite"
            return _CHAOTIC if finite.any() else "is all zeros"
        # Noise that comes out as one value, in this case and the earlier ones, has been lost on its way.
        self._extremes[name] |= {finite.min(), finite.max()}
        sources = sources_of([self._definition.outputs[name]])
        is_of_noise = any(isinstance(v, scenes.Input) and v.name not in expected.case.given for v in sources)
        return f"is always {finite[0]:.9g}" if is_of_noise and len(self._extremes[name]) == 1 else None


def _run_both_ways(scene: runtime.Scene, case: Case) -> dict[str, Outputs | KairoError]:
    """By label: in one call, and if it can, in blocks."""
    runs: dict[str, Outputs | KairoError] = {}
    label = case.label
    try:
        runs[label] = _run_whole(scene, case.arguments)
        if can_run_in_blocks(scene, case.arguments):
            label += ", in blocks"
            runs[label] = run_in_blocks(scene, case.arguments)
    except KairoError as error:
        runs[label] = error
    return runs


def _run_whole(scene: runtime.Scene, arguments: Mapping[str, Any]) -> Outputs:
    outputs = scene(**arguments)
    if scene.device != "cpu":
        return outputs
    # Recycled memory may hold the right value at a point that the kernels skip, so run again on poison.
    for array in outputs.values():
        array.fill(np.iinfo(array.dtype).min if array.dtype.kind == "i" else np.nan)
    return scene(**arguments, out=outputs)
