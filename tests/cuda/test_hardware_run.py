"""The run that is meant for a real GPU, rehearsed on the stand-in."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent.parent
SCENES, BENCHMARKS = ("Voice", "TwoRates", "Tensors"), ("Chain", "Biquads")


@pytest.fixture(scope="module")
def prepared(library, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hardware")
    selection = [*(f"--scene={name}" for name in SCENES), *(f"--benchmark={name}" for name in BENCHMARKS)]
    command = [
        sys.executable,
        ROOT / "scripts/prepare_hardware_run.py",
        folder,
        "--project",
        ROOT / "tests/corpus",
    ]
    subprocess.run([*command, *selection], check=True, timeout=600)
    return folder


def test_it_finds_a_wrong_value_and_goes_on_past_a_failure(prepared, library, tmp_path):
    runs = pickle.loads((prepared / "corpus/Voice.pickle").read_bytes())
    label, steps = next(run for run in reversed(runs) if run[0].endswith("in blocks"))
    _, _, outputs = steps[5]
    outputs["y"][3] += 0.01
    (prepared / "bad").mkdir()
    (prepared / "bad/bundle.zip").symlink_to(prepared / "corpus/bundle.zip")
    (prepared / "bad/Voice.pickle").write_bytes(pickle.dumps([(label, steps)]))
    (prepared / "bad/Tensors.pickle").write_bytes(b"")

    (tmp_path / "sitecustomize.py").write_text(
        f"from cuda.stand_in import StandIn\nStandIn({str(library)!r})"
    )
    paths = os.pathsep.join(
        [str(tmp_path), str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
    )
    command = [sys.executable, prepared / "run.py", "--rehearse"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, cwd=tmp_path, timeout=500)
    report = (prepared / "report.md").read_text()
    assert done.returncode == 1 and report.startswith("Stand-in, sm_86")
    for part in "PyCUDA", "library":
        assert f"{part}: 3 of 5 passed.\n- {part}, bad/Tensors: EOFError" in report
        assert f"- {part}, bad/Voice: error" in report
    assert "in 'y' at [75]" in report
    assert "speed: 3 of 3 passed." in report and "| 8 biquads, 256 channels x 10 s | " in report


def test_the_folder_needs_only_numpy(prepared, library, tmp_path):
    for installed in Path(np.__file__).parent.parent.glob("numpy*"):
        (tmp_path / installed.name).symlink_to(installed)
    wheel = "import pycuda.driver" if (prepared / "site").exists() else ""
    script = f"import recordings, timing, sys; sys.path.append('site'); {wheel}"
    environment = {"PYTHONPATH": str(tmp_path), "LD_LIBRARY_PATH": str(library.parent)}
    subprocess.run([sys.executable, "-S", "-c", script], cwd=prepared, env=environment, check=True)

    (tmp_path / "libcuda.so.1").touch()  # hides a real one
    environment["LD_LIBRARY_PATH"] = str(tmp_path)
    done = subprocess.run(
        [sys.executable, "-S", "run.py"], cwd=prepared, env=environment, capture_output=True
    )
    assert b"no NVIDIA driver was found" in done.stderr and b"Traceback" not in done.stderr
