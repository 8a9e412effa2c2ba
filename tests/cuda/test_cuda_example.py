"""`examples/cuda`, through plain PyCUDA and through Kairo."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage

from kairo_tool import runtime

EXAMPLE = Path(__file__).parents[2] / "examples/cuda"


@pytest.fixture(scope="module")
def bundle(library, tmp_path_factory):
    root = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("example") / "cuda")
    subprocess.run(
        [sys.executable, "-m", "kairo_tool", "build", "--profile", "release"], cwd=root, check=True
    )
    return root / "build-release"


def test_the_plain_program_spreads_the_heat_and_keeps_it(bundle, in_new_process):
    heat = np.zeros((64, 64))
    heat[0, 0] = 100
    for _ in range(20):
        heat += 0.2 * scipy.ndimage.laplace(heat, mode="nearest")
    script = f"import runpy; sys.argv[1:] = [{str(bundle)!r}]; runpy.run_path({str(EXAMPLE / 'run.py')!r})"
    assert in_new_process(script) == f"peak {heat.max():.2f}, total 100.00\n"


def test_a_variable_is_written_and_read(bundle, gpu):
    plate = runtime.load(bundle, device="cuda")["plate"]
    plate.write("conductivity", np.float32(0.25))
    plate["diffuse"](after := np.zeros(4, np.float32), np.float32([8, 0, 0, 0]), 2, grid=(1, 2), block=128)
    assert after.tolist() == [4, 2, 2, 0] and plate.read("conductivity", np.float32).tolist() == [0.25]
