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
#include <mma.h>
using namespace nvcuda::wmma;

template <int M, int N, class Factor, class Total>
__device__ void product(const Factor* a, const Factor* b, Total* c) {
  fragment<matrix_a, M, N, 16, Factor, row_major> left;
  fragment<matrix_b, M, N, 16, Factor, col_major> right;
  fragment<accumulator, M, N, 16, Total> total;
  load_matrix_sync(left, a, 32);
  load_matrix_sync(right, b, 32);
  load_matrix_sync(total, c, N, mem_row_major);
  mma_sync(total, left, right, total);
  store_matrix_sync(c, total, M, mem_col_major);
}
extern "C" __global__ void square(half* a, half* b, float* c) { product<16, 16>(a, b, c); }
extern "C" __global__ void tall(half* a, half* b, half* c) { product<32, 8>(a, b, c); }
extern "C" __global__ void wide(signed char* a, signed char* b, int* c) { product<8, 32>(a, b, c); }

extern "C" __global__ void highest(float* top) {
  int seen = __float_as_int(top[1]), expected;
  do {
    expected = seen;
    seen = atomicCAS((int*)top + 1, expected, __float_as_int(fmaxf(__int_as_float(expected), threadIdx.x)));
  } while (seen != expected);
}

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


@pytest.mark.parametrize(
    ("name", "m", "n", "factor", "total"),
    [("square", 16, 16, "f2", "f4"), ("tall", 32, 8, "f2", "f2"), ("wide", 8, 32, "i1", "i4")],
)
def test_wmma(module, name, m, n, factor, total):
    random = np.random.default_rng(8)
    a, b = (random.integers(-4, 5, (rows, 32)).astype(factor) for rows in (m, n))
    c = random.integers(-4, 5, (m, n)).astype(total)
    expected = a[:, :16].astype(float) @ b[:, :16].T + c
    module[name](a, b, c, block=32)
    assert np.array_equal(c.reshape(n, m).T, expected)


@pytest.mark.parametrize("module", ["-lineinfo"], indirect=True)  # a debug build does not inline atomicCAS
def test_a_compare_and_swap_loop(module):
    top = np.zeros(2, np.float32)
    module["highest"](top, grid=2, block=70)
    assert top.tolist() == [0, 69]
