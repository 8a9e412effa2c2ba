"""Rows that are computed together, and comparisons that single out a row's edges."""

import operator

import numpy as np
import pytest
from scipy import ndimage

from support import assert_close, before_a_gap, noise

MODES = {"clamp": "nearest", "zero": "constant", "periodic": "wrap", "reflect": "reflect"}
SHAPES = [(1, 40), (3, 9), (4, 33), (5, 2), (7, 70), (2, 18, 101), (700, 900)]


@pytest.mark.parametrize("boundary", MODES)
def test_a_stencil_whose_rows_share_their_loads(build, boundary):
    s = build(
        f'scene S {{ in x: field<f32, 2>(boundary="{boundary}"); in w: tensor<f32>[5, 3]\n'
        "out y = stencil(x, w) * x + index(x, 0) }"
    )
    for shape in SHAPES:
        x, w = noise(*shape), noise(5, 3)
        weighted = ndimage.correlate(x, w, mode=MODES[boundary], axes=(-2, -1))
        assert_close(s(x=before_a_gap(x), w=w)["y"], weighted * x + np.arange(shape[-2])[:, None])


def test_the_greatest_of_a_window_passes_nan_on(build):
    s = build(
        "scene S { in x: field<f32, 2>\n"
        "out y[i < size(x, 0), j < size(x, 1)] = max[p < 5, q < 3](x[i + p - 2, j + q - 1]) }"
    )
    for shape in (shape for shape in SHAPES if len(shape) == 2):
        x = np.where(noise(*shape, seed=1) > 2.5, np.nan, noise(*shape))
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(2, 2), (1, 1)], "edge"), (5, 3))
        np.testing.assert_array_equal(s(x=x)["y"], windows.max((2, 3)))


def test_columns_are_compared_with_any_bound(scene):
    signs = {
        "<": operator.lt,
        "<=": operator.le,
        ">": operator.gt,
        ">=": operator.ge,
        "==": operator.eq,
        "!=": operator.ne,
    }
    bounds = {
        "2": lambda n: 2,
        "N - 3": lambda n: n - 3,
        "floor_div(N, 2)": lambda n: n // 2,
        "2.5": lambda n: 2.5,
    }
    cases = [(sign, bound) for sign in signs for bound in bounds]
    outputs = (
        f"out y{k} = if index(x, 1) {sign} {bound} then x else -x" for k, (sign, bound) in enumerate(cases)
    )
    s = scene("in x: tensor<f32>[M, N]", *outputs)
    for n in 1, 3, 16, 37, 130:
        got = s(x=(x := noise(2, n)))
        for k, (sign, bound) in enumerate(cases):
            np.testing.assert_array_equal(
                got[f"y{k}"], np.where(signs[sign](np.arange(n), bounds[bound](n)), x, -x)
            )


@pytest.mark.parametrize("comparison", ["j < 2", "j <= 2", "j == 2", "j > N - 3", "j >= N - 3", "j != N - 3"])
def test_an_edge_alone_bounds_the_interior(build, comparison):
    s = build(f"scene S {{ in x: tensor<f32>[M, N]; out y[i, j] = if {comparison} then x[i, j] else 0 }}")
    for n in 2, 17, 64, 131:
        holds = eval(comparison, {"j": np.arange(n), "N": n})
        np.testing.assert_array_equal(s(x=(x := noise(3, n)))["y"], np.where(holds, x, 0))


def test_padding_reads_nothing_outside(scene):
    s = scene("in x: tensor<f32>[M, N]", "out y = pad(x, [[2, 3], [1, 20]])")
    for shape in (0, 40), (3, 0), (1, 5), (4, 50):
        x = noise(*shape)
        np.testing.assert_array_equal(s(x=before_a_gap(x))["y"], np.pad(x, [(2, 3), (1, 20)]))


def test_work_after_a_reshape_is_done_before_it(scene):
    s = scene(
        "in x: tensor<f32>[M, 1, N]; in b: tensor<f32>[M]",
        "out y = relu(reshape(2 * x, [M, N]) + b[:, none])",
        "out z = exp(reshape(x + 1, [N, M]) / 9) * b",
    )
    x, b = noise(5, 1, 19), noise(5)
    got = s(x=x, b=b)
    assert_close(got["y"], np.maximum(2 * x[:, 0] + b[:, None], 0))
    assert_close(got["z"], np.exp((x + 1).reshape(19, 5) / 9) * b)
