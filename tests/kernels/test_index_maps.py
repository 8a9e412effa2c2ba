"""Slices, strides and assignments, which are fused into the work around them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from kairo_tool.api import primitives
from middle import lowered
from support import assert_close, before_a_gap, noise

MATRIX = "in x: tensor<f32>[M, N]"
SHAPES = [(1, 1), (2, 5), (3, 2), (5, 40), (13, 7), (37, 131), (300, 200)]
MAXWELL = """var hz = x; var ex = 0 * x; var ey = 0 * x
  param steps: i32 = 1
  flow(steps=steps) {
    ey[2:] = ey[2:] - 0.5 * (hz[2:] - hz[:-2])
    ex[:, 1:] = ex[:, 1:] - 0.5 * (hz[:, 1:] - hz[:, :-1])
    let curl = 0.25 * (ex + roll(ey, 1))
    hz[:-3, :-1] = hz[:-3, :-1] - (curl[3:, 1:] - curl[:-3, :-1])
  }
  out y = hz"""


@pytest.mark.parametrize("step", [2, 3, 8, 9, -1, -2])
def test_strided_rows_are_read_to_their_very_ends(scene, step):
    s = scene(
        MATRIX, f"out y = x[:, ::{step}]", f'out padded = pad(x, [[0, 0], [5, 5]], "edge")[:, 1::{step}]'
    )
    for columns in (1, 16, 31, 33, 47, 48, 49, 129, 400):
        x = noise(3, columns)
        got = s(x=x)
        assert_array_equal(got["y"], x[:, ::step])
        assert_array_equal(got["padded"], np.pad(x, [(0, 0), (5, 5)], "edge")[:, 1::step])


def test_slices_of_cheap_work_need_one_launch(scene, device):
    s = scene(
        MATRIX, "let d = x[1:] - x[:-1] * x[0]", "let e = d[:, 2:] * d[:, :-2]", "out y = e[1:] + e[:-1]"
    )
    for shape in SHAPES:
        x = noise(*shape)
        d = x[1:] - x[:-1] * x[0]
        e = d[:, 2:] * d[:, :-2]
        assert_close(s(x=x)["y"], e[1:] + e[:-1])
    assert device == "cpu" or s.counters["launches"] <= 2


def test_a_flow_of_several_assignments(scene, device):
    s = scene(MATRIX, MAXWELL)
    for shape, steps in [(shape, 3) for shape in SHAPES] + [((2, 700, 50), 37), ((9, 20), 5)] * (
        device == "cpu"
    ):
        x = noise(*shape)
        hz, ex, ey = (np.moveaxis(np.float64(k * x), (-2, -1), (0, 1)) for k in (1, 0, 0))
        for _ in range(steps):
            ey[2:] -= 0.5 * (hz[2:] - hz[:-2])
            ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
            curl = 0.25 * (ex + np.roll(ey, 1, 0))
            hz[:-3, :-1] -= curl[3:, 1:] - curl[:-3, :-1]
        got = s(x=x, steps=steps)["y"]
        assert_close(got, np.moveaxis(hz, (0, 1), (-2, -1)), 1e-4)
        if device == "cpu":
            assert_array_equal(got, s(x=x, steps=steps, options={"threads": 1})["y"])


@pytest.mark.parametrize(("boundary", "mode"), [("zero", "constant"), ("reflect", "reflect")])
@pytest.mark.parametrize("error", [0, 1e-3])
def test_weights_that_are_an_outer_product_or_nearly(scene, boundary, mode, error):
    weights = np.outer([1, 0, 3, 2, -1], [2, 1, 5, 1, 0, 4, 1]) + error * noise(5, 7)
    s = scene(f'in x: field<f32, 2>(boundary="{boundary}")', f"out y = stencil(x, {weights.tolist()})")
    for shape in SHAPES[3:6]:
        x = noise(*shape)
        assert_close(s(x=x)["y"], ndimage.correlate(np.float64(x), weights, mode=mode))
    x[20, 20] = np.nan
    assert np.isnan(s(x=x)["y"]).sum() == np.count_nonzero(weights)


def test_rows_of_a_few_components(scene):
    s = scene(
        "in x: tensor<f32>[H, W, 3]",
        "out scaled = (x[:, ::-1] - [1, 2, 3]) / x[0]",
        "out pairs = stack(x[:, :, 0], index(x[:, :, 0], 1), axis=-1)",
        'out unit = x / sqrt(reduce(x * x, "sum", axis=2)[:, :, none])',
    )
    for width in (1, 8, 9, 16, 17, 50):
        x = noise(2, 3, width, 3)
        got = s(x=x)
        assert_close(got["scaled"], (x[:, :, ::-1] - [1, 2, 3]) / x[:, :1])
        assert_array_equal(got["pairs"], np.stack(np.broadcast_arrays(x[..., 0], np.arange(width)), -1))
        assert_close(got["unit"], x / np.linalg.norm(x, axis=-1, keepdims=True))


def test_short_rows_of_any_length(scene):
    s = scene(MATRIX, 'out y = x - reduce(x, "max", axis=1)[:, none]', "out z = x + index(x)")
    for columns in range(1, 20):
        x = noise(5, columns)
        got = s(x=x)
        assert_array_equal(got["y"], x - x.max(1, keepdims=True))
        assert_close(got["z"], x + np.arange(5)[:, None])


def test_a_slice_of_a_guarded_read_from_an_axis_of_one(scene):
    s = scene(
        "in x: tensor<f32>[1]; in m: tensor<f32>[5]",
        "let y[i] = if m[i] then x[i - 2] else 0",
        "out z = y[1:]",
    )
    assert s(x=[7], m=[0, 0, 1, 0, 0])["z"].tolist() == [0, 7, 0, 0]


def test_new_axes_are_not_copied_for_a_reshape():
    program = lowered("in x: tensor<f32>[M, N]; out y = reshape(x[:, none], [N, M])")
    assert not any(value.is_a(primitives.Take) for value in program.nodes)


def test_only_axes_in_their_order_are_left_to_a_reshape(scene):
    s = scene(
        "in x: tensor<f32>[N, N]",
        "out same = reshape(x[:, none], [-1]); out turned = reshape(transpose(x)[none], [-1])",
        "let d[i] = x[i, i]; out diagonal = reshape(d, [1, -1]); out part = reshape(x[:2, none], [-1])",
    )
    got = s(x=(x := noise(5, 5)))
    for name, expected in {"same": x, "turned": x.T, "diagonal": np.diag(x), "part": x[:2]}.items():
        np.testing.assert_array_equal(got[name].ravel(), expected.ravel())


def test_factors_that_are_narrower_than_a_vector(scene):
    s = scene("in a: tensor<f32>[K, M]; in b: tensor<f32>[K, N]; out y = transpose(a) @ (2 * b)")
    for n in range(1, 21):
        a, b = noise(300, 21 - n), noise(300, n, seed=1)
        assert_close(s(a=before_a_gap(a), b=before_a_gap(b))["y"], a.T @ (2.0 * b))
