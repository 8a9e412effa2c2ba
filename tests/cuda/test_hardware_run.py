"""The run that is meant for a real GPU, rehearsed on the stand-in."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
SCENES = ("Voice", "TwoRates", "Tensors")
# The stand-in has loaded the simulator by now; the run itself must do without it and the compiler.
ON_A_BARE_MACHINE = """
    import pytest
    for name in ("jinja2", "lark", "pydantic", "xdsl", "kairo_tool.engine", "kairo_tool.runtime.sim"):
        sys.modules[name] = None
    pytest.main([os.environ["TESTS"], "-q", "-p", "no:cacheprovider", "--tb=line", "-rf"])
"""


def test_it_passes_and_finds_a_wrong_value(in_new_process, tmp_path):
    selection = ["--project", ROOT / "tests/corpus", *(f"--scene={name}" for name in SCENES)]
    script = ROOT / "scripts/prepare_hardware_run.py"
    subprocess.run([sys.executable, script, tmp_path, *selection], check=True, timeout=600)

    runs = pickle.loads((tmp_path / "corpus/Voice.pickle").read_bytes())
    label, steps = runs[-1]
    assert label.endswith("in blocks")
    _, _, outputs = steps[5]
    outputs["y"][3] += 0.01
    (tmp_path / "spoiled").mkdir()
    (tmp_path / "spoiled/bundle").symlink_to(tmp_path / "corpus/bundle")
    (tmp_path / "spoiled/Voice.pickle").write_bytes(pickle.dumps([(label, steps)]))

    tests = os.fspath(ROOT / "tests/hardware/test_recorded_runs.py")
    printed = in_new_process(ON_A_BARE_MACHINE, TESTS=tests, KAIRO_RECORDINGS=os.fspath(tmp_path))
    assert "Stand-in, sm_86" in printed
    assert "2 failed, 7 passed" in printed
    assert [line.count("spoiled/Voice") for line in printed.splitlines() if line.startswith("FAILED")] == [
        1,
        1,
    ]
    assert "in 'y' at [75]" in printed
