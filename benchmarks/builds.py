"""How long `kairo build` takes, start-up included."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Result

SYNTH = """scene SimpleSynth {
  out mono = sine(440Hz) * adsr(attack=0.01s, decay=0.1s, sustain=0.7, release=0.3s)
}
"""


def results() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "synth.kairo").write_text(SYNTH)
        (root / "toolchain.toml").write_text('[project]\nname = "synth"\nsources = ["*.kairo"]\n')

        def build(cold: bool) -> float:
            for name in ("cache", "build") if cold else ():
                shutil.rmtree(root / name, ignore_errors=True)
            command = [Path(sys.executable).with_name("kairo"), "build"]
            environment = os.environ | {"KAIRO_CACHE_DIR": str(root / "cache")}
            start = time.perf_counter()
            subprocess.run(command, cwd=root, env=environment, check=True, capture_output=True)
            return time.perf_counter() - start

        for workload, cold, target in (
            ("cold build of SimpleSynth", True, 3),
            ("build with nothing to do", False, 0.35),
        ):
            yield Result(
                workload, statistics.median(build(cold) for _ in range(5)), "s", target, lower_is_better=True
            )
