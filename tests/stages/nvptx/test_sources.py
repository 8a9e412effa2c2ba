"""LLVM IR and CUDA C++ as sources."""

import json
import re
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import scipy.special

from support import assert_close, noise

KERNELS = """
#include <cuda_runtime.h>
#include <cuda_fp16.h>
#include <cmath>
#include "lib/gain.h"

struct Span { int start, count; };
template <class T> __device__ T warp_sum(T x) {
  for (int step = warpSize / 2; step; step /= 2) x += __shfl_down_sync(~0u, x, step);
  return x;
}
extern "C" __global__ void __launch_bounds__(64) total(const float* __restrict__ x, float* sum, Span span) {
  extern __shared__ float parts[];
  float own = 0;
  for (int i = threadIdx.x; i < span.count; i += blockDim.x) own += GAIN * x[span.start + i];
  own = warp_sum(own);
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = own;
  __syncthreads();
  if (threadIdx.x < 2) atomicAdd(sum, parts[threadIdx.x]);
}
__global__ void mathematics(const float4* x, double* y, half* h) {
  float4 v = x[threadIdx.x];
  y[threadIdx.x] = sinf(v.x) + erf(double(v.y)) + max(v.z, v.w) + sqrt(fabs(v.x));
  h[threadIdx.x] = __hmul(__float2half(v.x), half(2));
}
"""


def test_cuda_kernels_build_and_launch_from_the_bundle(cuda_project):
    made = cuda_project(KERNELS)
    made.write("lib/gain.h", '#include "value.h"\n')
    made.write("lib/value.h", "#define GAIN 2\n")
    x, total = noise(32, 4), np.zeros(1, np.float32)
    module = made.build().load()
    module["total"](x, total, np.int32([3, 100]).tobytes(), block=64, shared=8)
    assert_close(total, [2 * x.reshape(-1)[3:103].sum()])
    y, halves = np.zeros(32), np.zeros(32, np.float16)
    module["mathematics"](x, y, halves, block=32)
    assert_close(y, np.sin(x[:, 0]) + scipy.special.erf(x[:, 1]) + x[:, 2:].max(1) + np.sqrt(abs(x[:, 0])))
    assert (halves == 2 * x[:, 0].astype(np.float16)).all()
    manifest = json.loads((made.root / "build/manifest.json").read_text())
    parameters = manifest["scenes"]["k"]["targets"]["ptx"]["kernels"]["total"]
    assert [parameter["size"] for parameter in parameters] == [8, 8, 8]

    made.write("lib/value.h", "#define GAIN 3\n")
    assert "lib/value.h" in made.build().remarks
    made.load()["total"](x, total := np.zeros(1, np.float32), np.int32([0, 1]).tobytes(), block=64, shared=8)
    assert total[0] == 3 * x[0, 0]


AS_NVCC_HAS_THEM = """
#include <cuda.h>
__device__ float lerp(float a, float b, float t) { return a + t * (b - a); }
extern "C" __global__ void k(double* y, float one, int negative) {
  clock_t start = clock();
  CUtexObject texture = 5;
  assert(one < FLT_MAX && negative > INT_MIN);
  y[0] = nextafter(one, 2.f) - one;
  y[1] = min(negative, 5u) + max(one, 2.) + pow(2 * one, 3.) + lerp(0, 2, one) + texture + (clock() >= start);
  y[2] = __CUDA_ARCH__;
}
void launch(double* y) { k<<<1, 1>>>(y, 1, -1); }
"""


@pytest.mark.parametrize("arch", [70, 90, 103, 120])
def test_nvidias_own_declarations_serve_every_architecture(cuda_project, arch):
    made = cuda_project(AS_NVCC_HAS_THEM, f'arch = "sm_{arch}"')
    if arch == 103 and version("nvidia-cuda-nvcc-cu12").startswith("12.8"):
        assert "ptxas is too old" in made.refused("build")
        return
    assert f".target sm_{arch}" in made.build().ptx
    made.load()["k"](y := np.zeros(3), np.float32(1), np.int32(-1))
    assert y.tolist() == [2**-23, 5 + 2 + 8 + 2 + 5 + 1, 10 * arch]


def test_only_what_is_declared_constant_takes_room_in_the_constant_bank(cuda_project):
    values = ", ".join(f"{k}.5" for k in range(10_000))
    built = cuda_project(f"""
    __device__ const double large[] = {{{values}}};
    __device__ const double* const halves[] = {{large, large + 5000}};
    __constant__ const int small[] = {{4000, 7}};
    extern "C" __global__ void k(double* y) {{ int t = threadIdx.x; y[t] = halves[1 - t][small[t]]; }}
    """).build()
    built.load()["k"](y := np.zeros(2), block=2)
    assert y.tolist() == [9000.5, 7.5]
    assert re.findall(r"^\.const .*(large|halves|small)", built.ptx, re.MULTILINE) == ["small"]


def test_a_cube_map_compiles(cuda_project):
    source = "__global__ void k(float* y, cudaTextureObject_t t) { *y = texCubemap<float>(t, 1, y[1], 0); }"
    assert "tex.cube.v4.f32.f32" in cuda_project(source).build().ptx


def test_a_newer_instruction_raises_the_version_only_as_far_as_it_must(cuda_project):
    source = '__global__ void k(unsigned* y) { asm("bmsk.clamp.b32 %0, %1, 3;" : "=r"(*y) : "r"(y[1])); }'
    assert ".version 7.6" in cuda_project(source).build().ptx


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("__global__ void k() {\n  nothing();\n}", "", ["k.cu:2:3", "undeclared identifier 'nothing'"]),
        ("#include <cufft.h>", "", ["k.cu:1", "'cufft.h' file not found"]),
        ("__device__ double f() {\n return surf1Dread<double>(1, 0); }", "", ["k.cu:2:9", "surf1Dread"]),
        pytest.param("#warning careful\n" * 40 + "nonsense;", "", ["k.cu:41", "error"], id="after warnings"),
        ("__constant__ char big[70000];\n__global__ void k(int* y) { *y = big[*y]; }", "", ["constant"]),
        ("__device__ int far(int);\n__global__ void k(int* y) { *y = far(1); }", "", ["k.cu:1:16", "'far'"]),
        ("__global__ void __launch_bounds__(2048) k() {}", "", ["k.cu:1:17", "2048", "1024"]),
        ('__global__ void k() { asm("frobnicate;"); }', "", ["sm_80", "frobnicate"]),
        (
            "__global__ void k(int* y) { *y = __reduce_add_sync(1, 2); }",
            'arch = "sm_75"',
            ["__reduce_add_sync"],
        ),
    ],
)
def test_bad_cuda_is_refused(cuda_project, source, options, words):
    message = cuda_project(source, options).refused("build")
    assert all(word in message for word in words), message


def kernel(body, attributes=""):
    return f"define ptx_kernel void @k(ptr %p) {attributes} {{\n{body}\nret void\n}}\n"


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (kernel("bogus"), "", ["k.ll:2"]),
        (kernel("%a = add i32 %b, 1\n%b = add i32 %a, 1"), "", ["not valid", "dominate"]),
        ("declare void @llvm.nvvm.wish()\n" + kernel("call void @llvm.nvvm.wish()"), "", ["k.ll:1", "wish"]),
        (kernel("", '"nvvm.maxntid"="32,32,2"'), "", ["maxntid", "1024"]),
        (kernel("", '"nvvm.maxntid"="32" "nvvm.reqntid"="64"'), "", ["reqntid", "above"]),
        ("@x = external global i32\n" + kernel("store ptr @x, ptr %p"), "", ["'x'", "not defined"]),
        (
            kernel("%v = call i32 @llvm.nvvm.redux.sync.add(i32 1, i32 1)\nstore i32 %v, ptr %p"),
            'arch = "sm_75"',
            ["k.ll:2", "sm_75", "redux"],
        ),
        ("define ptx_kernel void @k(i4 %n) { ret void }", "", ["i4"]),
        ('target triple = "x86_64-unknown-linux-gnu"\n', "", ["x86_64"]),
    ],
)  # fmt: skip
def test_bad_ir_is_refused(project, source, options, words):
    message = project(source, options).refused("build")
    assert all(word in message for word in words), message


def test_a_module_and_a_scene_cannot_share_a_name(project):
    made = project(kernel(""), main="S.ll")
    made.write("main.kairo", "scene S { in x: stream<f32>\n out y = x }")
    made.write("toolchain.toml", '[project]\nname = "t"\nsources = ["S.ll", "main.kairo"]')
    message = made.refused("build")
    assert "S.ll" in message and "main.kairo" in message


def test_the_manuals_sample_runs(project):
    page = (Path(__file__).parents[3] / "docs/nvptx.md").read_text()
    source, script = re.findall(r"```(?:cuda|python)\n(.*?)```", page, re.DOTALL)
    project(source, main="scale.cu").ok("build")
    exec(script, names := {})
    assert names["y"].tolist() == [0.5, 1, 1.5]
