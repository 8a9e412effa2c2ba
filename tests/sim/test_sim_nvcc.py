"""PTX as nvcc writes it, with its maths library inlined."""

import shutil
import subprocess

import numpy as np
import pytest
import scipy.special

from kairo_tool.runtime.ptx_module import PtxModule
from kairo_tool.runtime.sim import SimDriver

FUNCTIONS = {"sin": np.sin, "tan": np.tan, "log1p": np.log1p, "cbrt": np.cbrt, "erf": scipy.special.erf}

SOURCE = """
struct Shape { __device__ virtual int area() const = 0; int side; };
struct Square : Shape { __device__ int area() const override { return side * side; } };
struct Strip : Shape { __device__ int area() const override { return side; } };

extern "C" __global__ void areas(int* result) {
  Square square;
  Strip strip;
  square.side = strip.side = threadIdx.x;
  Shape* volatile shape = threadIdx.x % 2 ? (Shape*)&square : (Shape*)&strip;
  result[threadIdx.x] = shape->area();
}

#define BOTH_PRECISIONS(f) extern "C" __global__ void both_##f(float* x, double* y) { \\
  x[threadIdx.x] = f(x[threadIdx.x]); y[threadIdx.x] = f(y[threadIdx.x]); }
""" + "".join(f"BOTH_PRECISIONS({name})\n" for name in FUNCTIONS)


@pytest.fixture(scope="module", params=["-lineinfo", "--device-debug"])
def module(request, tmp_path_factory):
    if shutil.which("nvcc") is None:
        pytest.skip("needs nvcc")
    folder = tmp_path_factory.mktemp("nvcc")
    (folder / "k.cu").write_text(SOURCE)
    subprocess.run(["nvcc", "-arch=sm_80", "-ptx", request.param, "k.cu"], cwd=folder, check=True)
    return PtxModule(SimDriver(sanitize=True), (folder / "k.ptx").read_text(), "k.ptx")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_library_functions(module, name):
    single = np.geomspace(1e-6, 1e15, 500, dtype=np.float32)
    double = single.astype(np.float64)
    expected = FUNCTIONS[name](double)
    module[f"both_{name}"](single, double, block=500)
    np.testing.assert_allclose(single, expected, rtol=1e-6)
    np.testing.assert_allclose(double, expected, rtol=1e-14)


def test_virtual_calls(module):
    result = np.zeros(40, np.int32)
    module["areas"](result, block=40)
    assert result.tolist() == [n * n if n % 2 else n for n in range(40)]
