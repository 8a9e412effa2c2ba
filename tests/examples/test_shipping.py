"""The examples that take Kairo into Makefiles and C programs, and onto clusters."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
from distributed import LocalCluster

from kairo_tool import runtime
from support import tone

ROOT = Path(__file__).parents[2]


def make(folder, *goals):
    """In a copy of the example that the folder is named after."""
    shutil.copytree(ROOT / "examples" / folder.name, folder, ignore=shutil.ignore_patterns("build*", "*.so"))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["make", "-j2", *goals], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    return done


def test_make_builds_both_profiles_of_the_cuda_project(tmp_path):
    make(folder := tmp_path / "cuda")
    debug, release = (
        (folder / f"build-{name}/ptx/sm_80/plate.ptx").read_text() for name in ("debug", "release")
    )
    assert ".loc" in debug and "__assertfail" in debug and "__assertfail" not in release
    assert (folder / "build-release/cubin/sm_90/statistics.cubin").exists()


def test_the_native_pass_compiles_and_runs(tmp_path):
    folder = tmp_path / "native_pass"
    assert "replaced a division in thirds" in make(folder).stderr
    assert "div." not in (folder / "build/ptx/sm_80/thirds.ptx").read_text()
    runtime.load(folder / "build", device="sim")["thirds"]["thirds"](x := np.float32([3, 6]), block=2)
    assert x.tolist() == [1, 2]


def test_make_check_runs_both_c_programs(tmp_path):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    done = make(tmp_path / "examples/embed", "check")
    assert "echoes: 0.5 0.25 0.0625" in done.stdout and "faded: 0 0.5 1" in done.stdout


def test_files_are_measured_by_worker_processes(tmp_path):
    levels = np.arange(-30, -18)
    for level in levels:
        rate = 44100 if level % 2 else 48000
        soundfile.write(
            tmp_path / f"{-level}.flac", np.outer(tone(1000, 2 * rate, rate), [10 ** (level / 20)] * 2), rate
        )
    with LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        command = [sys.executable, ROOT / "examples/cluster.py", "--scheduler", cluster.scheduler_address]
        done = subprocess.run(
            [*command, *(tmp_path / f"{-level}.flac" for level in levels)], capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(
        [float(line.split()[0]) for line in done.stdout.splitlines()], levels, atol=0.05
    )
