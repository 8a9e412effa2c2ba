"""Indexing, sizes, `add_at` and `record`, against NumPy."""

import numpy as np
import pytest

from kairo_tool.engine.request import Request
from kairo_tool.ir import reference
from kairo_tool.runtime import KairoError
from kairo_tool.verify.definitions import read_definitions
from support import X, assert_close, noise, write_project

SLICES = [
    ":",
    "2:",
    ":-3",
    "-4:",
    "1:-1:2",
    "::-1",
    "-2:1:-3",
    "100:",
    "-100:100",
    "5:2",
    "n:",
    ":-n",
    "n::-2",
]


def test_slices_are_numpys_at_every_length(scene):
    s = scene(
        "in x: tensor<f32>[N]", "param n: i32 = 3", *(f"out y{k} = x[{c}]" for k, c in enumerate(SLICES))
    )
    for length in (0, 1, 4, 37):
        x = noise(2, length)
        got = s(x=x)
        for k, cut in enumerate(SLICES):
            np.testing.assert_array_equal(got[f"y{k}"], eval(f"x[:, {cut}]", {"x": x, "n": 3}), cut)


def test_index_tensors_go_where_numpy_puts_them(scene):
    keys = ["i", ":, i", "i, :, j", ":, i, j", "1, :, i", ":, 2, i", "i, j, 0", "1:, j, ::2", "-1, -2, -3"]
    s = scene(
        "in x: tensor<f32>[A, B, C]",
        "in i: tensor<i32>[K, L]",
        "in j: tensor<i32>[L]",
        *(f"out y{k} = x[{key}]" for k, key in enumerate(keys)),
    )
    given = {"x": noise(4, 5, 6), "i": np.int32([[0, -1, 3], [2, 2, -4]]), "j": np.int32([1, 0, -2])}
    got = s(**given)
    for k, key in enumerate(keys):
        np.testing.assert_array_equal(got[f"y{k}"], eval(f"x[{key}]", given), key)


def test_a_single_index_out_of_range_is_refused(scene):
    s = scene("in x: tensor<f32>[N]", "in i: tensor<i32>[K]", "param k: i32 = 0", "out y = x[i] + 0 * x[k]")
    assert s(x=[1, 2, 3], i=[2, -3], k=-3)["y"].tolist() == [3, 1]
    for k in (3, -4):
        with pytest.raises(KairoError, match=f"index {k} is out of range for an axis of 3"):
            s(x=[1, 2, 3], i=[0], k=k)


def test_an_index_that_follows_the_step_is_checked(scene):
    s = scene(
        "in w: tensor<f32>[N]",
        "param steps: i32 = 2",
        "var total = 0.0",
        "flow(steps=steps) { total = 10 * total + w[2 * step + 1] }",
        "out total = total",
    )
    assert s(w=[1, 2, 3, 4])["total"] == 24 and s(w=[], steps=0)["total"] == 0
    with pytest.raises(KairoError, match="index 5 is out of range for an axis of 4"):
        s(w=[1, 2, 3, 4], steps=3)


def test_a_slice_of_a_stream_has_a_lower_rate_and_needs_the_whole(scene):
    s = scene(X, "out y = x[::3]", "out hz = sample_rate(x[::3])")
    assert s.outputs["y"].sample_rate == s(x=[1])["hz"] == 16000
    with pytest.raises(KairoError, match="indexing"):
        s.open()


def test_sizes_make_shapes(scene):
    s = scene("in u: field<f32, 2>", "out y = field([size(u, 1), size(u) + 1], size(u, -1) / 2)")
    np.testing.assert_array_equal(s(u=noise(3, 5))["y"], np.full((5, 4), 2.5))


def test_add_at_is_numpys_and_leaves_its_operand(scene):
    s = scene(
        "in u: field<f32, 2>",
        "in rows: tensor<i32>[K, 2]",
        "in v: tensor<f32>[K]",
        'out y = add_at(add_at(u, rows, v, mode="skip"), [[0, 0]], 1) - u',
    )
    random = np.random.default_rng(0)
    u, at, v = noise(2, 5, 9), random.integers(-12, 12, (2, 3000, 2), np.int32), noise(3000)
    expected = np.zeros(u.shape)
    expected[:, 0, 0] = 1
    for own, places in zip(expected, at, strict=True):
        inside = ((places >= (-5, -9)) & (places < (5, 9))).all(axis=1)
        np.add.at(own, tuple(places[inside].T), v[inside])
    assert_close(got := s(u=u, rows=at, v=v)["y"], expected)
    assert (s(u=u, rows=at, v=v)["y"] == got).all()
    assert s(u=u, rows=np.zeros((0, 2), np.int32), v=[])["y"].sum() == pytest.approx(2)


def test_the_rounded_reference_rounds_halves_where_the_kernels_do(tmp_path):
    places = [[0]] * 90
    write_project(
        tmp_path, f"scene S {{ in u: tensor<f16>[2]; out y = 0.3 * add_at(u, {places}, 0.25 * u[1]) }}"
    )
    u = np.float16([3.3, 1.1])
    expected = u.copy()
    np.add.at(expected, [0] * 90, u[1] / 4)
    got = reference.evaluate(read_definitions(Request(tmp_path))["S"], {"u": u}, True)["y"]
    assert np.array_equal(got, np.float16(0.3) * expected)


def test_add_at_takes_streams_and_complex_values(scene):
    s = scene(
        X, "out y = delay(add_at(x, [[1], [-1]], [10, 20]), 1)", "out z = add_at(x, [[0]], complex(0, 1))"
    )
    got = s(x=[1, 2, 3])
    assert got["y"].tolist() == [0, 1, 12] and got["z"].tolist() == [1 + 1j, 2, 3]


def test_record_keeps_every_nth_step(scene):
    s = scene(
        X,
        "param steps: i32 = 7",
        "param every: i32 = 3",
        "var y = x",
        "flow(steps=steps) { y = 2 * y; out kept = record(y, every=every); out fixed = record(x[0]) }",
    )
    got = s(x=[[1, 2], [3, 4]])
    assert got["kept"].tolist() == [[[8, 16], [64, 128]], [[24, 32], [192, 256]]]
    assert got["fixed"].tolist() == [[1] * 7, [3] * 7]
    assert s(x=[1, 2], steps=2)["kept"].shape == (0, 2)
    with pytest.raises(KairoError, match="'every' of record must be 1 or more, not 0"):
        s(x=[1, 2], every=0)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("out y = x[1, 2]", "cannot take 2 subscripts"),
        ("out y = x[1.5]", "a whole number, not 1.5"),
        ("out y = x[x]", "an index is a whole number, not stream<f32>"),
        ("out y = x[::0]", "not 0"),
        ("out y = x[1Hz:]", "an index must be"),
        ("out y = [1, 2][2]", "index 2 is out of range"),
        ("out y = size(x, 1)", "no axis 1"),
        ("out y = zeros([100000, 100000])", "limit"),
        ("out y = add_at(x, [1, 2], 1)", "tensor<i32>[K, 1]"),
        ("out y = add_at(x, [[1], [2]], [1, 2, 3])", "one value for each row"),
        ("out y = record(x)", "in an outermost flow"),
        ("flow(steps=2) { flow(steps=2) { out y = record(x) } }", "outermost flow"),
        ("flow(steps=2) { out y = record(x, every=0) }", "1 or more"),
        ("flow(steps=2) { out y = record(x); out y = record(x) }", "two outputs"),
        ("let rec y = x + delay(y, 1)[0]; out y = y", "its own cycle"),
    ],
)
def test_what_is_refused(diagnose, body, words):
    assert words in diagnose(f"scene S {{ {X}; {body} }}")[0]
