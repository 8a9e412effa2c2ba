"""How long `kairo build` takes, start-up included. `KAIRO` names another release's program to time."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness import Result

SYNTH = """scene SimpleSynth {
  out mono = sine(440Hz) * adsr(attack=0.01s, decay=0.1s, sustain=0.7, release=0.3s)
}
"""
VOICE = """scene Voice{number} {{
  in x: stream<f32>
  param gain: f32 = 0.5
  out y = lpf(tanh(x * gain) * sine({number}Hz), {cutoff}Hz)
}}
"""


def _build(root: Path, cold: bool = False) -> float:
    for name in ("cache", "build") if cold else ():
        shutil.rmtree(root / name, ignore_errors=True)
    (root / "toolchain.toml").write_text('[project]\nname = "timed"\nsources = ["*.kairo"]\n')
    command = [os.environ.get("KAIRO") or Path(sys.executable).with_name("kairo"), "build"]
    environment = os.environ | {"KAIRO_CACHE_DIR": str(root / "cache")}
    start = time.perf_counter()
    subprocess.run(command, cwd=root, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def _median(workload: str, seconds: Iterable[float], target: float) -> Result:
    return Result(workload, statistics.median(seconds), "s", target, lower_is_better=True)


def _one_scene(root: Path) -> Iterator[Result]:
    (root / "synth.kairo").write_text(SYNTH)
    yield _median("cold build of SimpleSynth", (_build(root, cold=True) for _ in range(5)), 1.7)
    yield _median("build with nothing to do", (_build(root) for _ in range(5)), 0.3)


def _many_scenes(root: Path) -> Iterator[Result]:
    def write(number: int, cutoff: int = 2000) -> None:
        (root / f"voice{number}.kairo").write_text(VOICE.format(number=number, cutoff=cutoff + number))

    def edited(cutoff: int) -> float:
        write(50, cutoff)
        return _build(root)

    cold = []
    for count in (10, 100):
        for number in range(1, count + 1):
            write(number)
        cold.append(_build(root, cold=True))
    yield Result("cold build of 100 scenes", cold[1], "s", 60, True, f"10 scenes take {cold[0]:.1f} s")
    yield _median("100 scenes, nothing to do", (_build(root) for _ in range(5)), 0.3)
    yield _median("100 scenes, one edited", map(edited, range(3001, 3006)), 2.5)


def results() -> Iterator[Result]:
    for measure in (_one_scene, _many_scenes):
        with tempfile.TemporaryDirectory() as folder:
            yield from measure(Path(folder))
