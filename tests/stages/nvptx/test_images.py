"""Textures and surfaces on the simulator. test_kernels.py samples them in every mode."""

import numpy as np
import pytest

from kairo_tool.runtime import KairoError
from support import noise

SOURCE = """
#define I threadIdx.x
extern "C" {
__global__ void fetch1(float* y, const float* at, cudaTextureObject_t t) { y[I] = tex1D<float>(t, at[I]); }
__global__ void by_index(float* y, cudaTextureObject_t t) { y[I] = tex1Dfetch<float>(t, int(I) - 1); }
__global__ void increment(cudaSurfaceObject_t s) {
  surf1Dwrite(surf1Dread<float>(s, 0) + 1, s, 0);
  surf1Dwrite(surf1Dread<float>(s, 0) + 1, s, 0);
}
__global__ void colour(uchar4* y, cudaTextureObject_t t) { y[I] = tex2D<uchar4>(t, I, 1); }
__global__ void turn(cudaSurfaceObject_t to, cudaSurfaceObject_t from) {
  surf3Dwrite(surf2Dread<float2>(from, 8 * I, threadIdx.y), to, 8 * threadIdx.y, I, 1);
}
__global__ void edges(short* y, cudaSurfaceObject_t s, int x) {
  y[0] = surf1Dread<short>(s, x, cudaBoundaryModeClamp);
  y[1] = surf1Dread<short>(s, x, cudaBoundaryModeZero);
  surf1Dwrite(short(9), s, x, cudaBoundaryModeZero);
}
__global__ void trapping(short* y, cudaSurfaceObject_t s, int x) { *y = surf1Dread<short>(s, x); }
}
"""


@pytest.fixture
def module(cuda_project):
    return cuda_project(SOURCE).build().load()


def test_a_texture_of_colours(module):
    texels = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    module["colour"](y := np.zeros((3, 4), np.uint8), module.texture(texels, channels=4), block=3)
    assert (y == texels[1]).all()


def test_surfaces_are_read_and_written(module):
    source, turned = noise(3, 5, 2), np.zeros((2, 5, 3, 2), np.float32)
    module["turn"](module.surface(turned, channels=2), module.surface(source, channels=2), block=(5, 3))
    assert (turned[1] == source.swapaxes(0, 1)).all() and not turned[0].any()

    row, y = np.int16([1, 2, 3]), np.zeros(2, np.int16)
    for x, expected in ((-2, [1, 0]), (6, [3, 0]), (2, [2, 2])):
        module["edges"](y, module.surface(row), x)
        assert y.tolist() == expected
    assert row.tolist() == [1, 9, 3]
    with pytest.raises(KairoError, match="surface"):
        module["trapping"](y, module.surface(row), 6)


def test_a_surface_load_sees_the_store_before_it(module):
    module["increment"](module.surface(count := np.float32([5])))
    assert count[0] == 7


def test_only_linear_memory_is_fetched_by_index(module):
    texels, y = np.float32([5, 6]), np.ones(4, np.float32)
    module["by_index"](y, module.texture(texels, memory="linear"), block=4)
    assert y.tolist() == [0, 5, 6, 0]
    with pytest.raises(KairoError, match="memory='linear'"):
        module["by_index"](y, module.texture(texels))
    with pytest.raises(KairoError, match="memory='array'"):
        module["fetch1"](y, texels, module.texture(texels, memory="linear"))


def test_what_a_gpu_could_not_do_is_refused(module):
    for array, options, words in (
        (np.zeros(4), {}, "float64"),
        (np.zeros(4, np.int32), {"filter": "linear"}, "floats"),
        (noise(4), {"address": "wrap", "normalized": False}, "normalized"),
        (noise(4), {"address": "warp"}, "'wrap'"),
        (noise(2, 2, 2, 2), {}, "1, 2 or 3 axes"),
        (noise(65537, 1), {}, "at most"),
        (noise(2, 2), {"memory": "linear"}, "1 axis"),
        (noise(4), {"memory": "linear", "filter": "linear"}, "takes no 'filter'"),
        (noise(4, 3), {"channels": 3}, "channels"),
    ):
        with pytest.raises(KairoError, match=words):
            module.texture(array, **options)
    with pytest.raises(KairoError, match=r"surface .* at most \(32768,\)"):
        module.surface(noise(32769))
