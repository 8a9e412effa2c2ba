"""Ops that move values, and assignment to parts, against NumPy."""

import numpy as np
import pytest

from kairo_tool.errors import KairoError
from support import assert_close, noise

T = "in t: tensor<f32>[M, N]"
MOVES = {
    "reshape(t, [N, -1])": lambda t: t.reshape(t.shape[1], -1),
    "reshape(transpose(t), [-1])[::3]": lambda t: t.T.ravel()[::3],
    "transpose(t[:, none] * t[none], [2, 0, 1])": lambda t: (t[:, None] * t[None]).transpose(2, 0, 1),
    "concat(t, t[:, :1], 2 * t, axis=1)": lambda t: np.concatenate([t, t[:, :1], 2 * t], 1),
    "stack(t, -t, axis=-1)": lambda t: np.stack([t, -t], -1),
    "pad(t, [[1, 0], [2, 3]])": lambda t: np.pad(t, [(1, 0), (2, 3)]),
    'pad(t, [[0, 2], [9, 1]], "edge")': lambda t: np.pad(t, [(0, 2), (9, 1)], "edge"),
    'pad(t, [[7, 7], [0, 9]], "reflect")': lambda t: np.pad(t, [(7, 7), (0, 9)], "reflect"),
    'pad(t, [[7, 0], [1, 9]], "wrap")': lambda t: np.pad(t, [(7, 0), (1, 9)], "wrap"),
    "roll(t, -11, axis=1)": lambda t: np.roll(t, -11, 1),
    "sort(t, axis=0)": lambda t: np.sort(t, 0),
    "argsort(t)": lambda t: np.argsort(t, kind="stable"),
    "argmax(t, axis=0)": lambda t: t.argmax(0),
    "argmin(t)": lambda t: t.argmin(-1),
}


def test_moves_are_exact_at_any_size(scene):
    s = scene(T, *(f"out y{k} = {text}" for k, text in enumerate(MOVES)))
    for shape in ((1, 1), (3, 4), (37, 70)):
        batch = np.round(noise(2, *shape), 1)  # with ties
        got = s(t=batch)
        for k, (text, move) in enumerate(MOVES.items()):
            np.testing.assert_array_equal(got[f"y{k}"], [move(t) for t in batch], text)


def test_nan_sorts_last_and_is_the_extreme(scene):
    s = scene("in t: tensor<f32>[N]", "out order = argsort(t)", "out top = argmax(t)", "out low = argmin(t)")
    got = s(t=[0.0, np.nan, -np.inf, -0.0, np.inf, np.nan])
    assert (got["order"].tolist(), got["top"], got["low"]) == ([2, 0, 3, 4, 1, 5], 1, 1)


def test_running_sums_and_products_along_axes(scene):
    s = scene(
        "in t: tensor<f32>[3, M, N]",
        "out down = cumsum(t, axis=1)",
        "out along = cumsum(t, axis=-1)",
        'out product = reduce(1 + t / 9, "prod", axis=[0, 2])',
    )
    t = noise(3, 41, 19)
    got = s(t=t)
    assert_close(got["down"], t.astype(float).cumsum(1))
    assert_close(got["along"], t.astype(float).cumsum(2))
    assert_close(got["product"], (1 + t.astype(float) / 9).prod((0, 2)))


def test_a_reshape_that_the_call_does_not_fit_is_refused(scene):
    s = scene("in t: tensor<f32>[N]", "out y = reshape(t, [-1, 4])")
    assert s(t=np.arange(8))["y"].tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]
    with pytest.raises(KairoError, match="reshape"):
        s(t=np.arange(9))


def test_assignment_to_a_part_reads_the_old_values_and_leaves_other_names(scene):
    s = scene(
        T,
        "param n: i32 = 2",
        "var u = t",
        "u[1:] = u[:-1]",
        "let before = u",
        "flow(steps=n) { u[step, ::-2] = u[-1, ::2] + 1; u[:, 0] = step }",
        "out before = before",
        "out after = u",
        "out same = t",
    )
    t = noise(5, 7)
    before = t[[0, 0, 1, 2, 3]]
    after = before.copy()
    for step in range(2):
        after[step, ::-2] = after[-1, ::2] + 1
        after[:, 0] = step
    got = s(t=t)
    for name, expected in (("before", before), ("after", after), ("same", t)):
        np.testing.assert_array_equal(got[name], expected)


def test_transforms_along_any_axis(scene):
    s = scene(
        T,
        "out down = fft(t, axis=0)",
        'out all = fftn(t, norm="backward")',
        "out half = rfft(t, axis=0)",
        "out back = irfft(rfft(t), N)",
    )
    t = noise(9, 14)
    got = s(t=t)
    assert_close(got["down"], np.fft.fft(t, axis=0, norm="ortho"))
    assert_close(got["all"], np.fft.fft2(t))
    assert_close(got["half"], np.fft.rfft(t, axis=0, norm="ortho"))
    assert_close(got["back"], t)


def test_conversion_to_integers_saturates_and_bits_wrap(scene):
    s = scene(
        "in t: tensor<f64>[N]",
        "out whole = i32(t)",
        "out mixed = bit_xor(shift_left(i32(t), 30), shift_right(bit_or(i32(t), 8), 2))",
    )
    got = s(t=[-2.9, 2.9, 1e12, -np.inf, np.nan])
    whole = np.int32([-2, 2, 2**31 - 1, -(2**31), 0])
    assert got["whole"].tolist() == whole.tolist()
    assert got["mixed"].tolist() == ((whole << 30) ^ ((whole | 8) >> 2)).tolist()


def test_random_tensors_depend_on_the_seed_and_the_instance(scene):
    s = scene(
        "param seed: i32 = 1",
        "param gain: f32 = 1",
        "out even = gain * random([100, 100], seed)",
        "out bell = normal([100, 100], seed)",
    )
    got, again, other = s(gain=[1, 1]), s(gain=[1, 1]), s(gain=[1, 1], seed=2)
    assert np.array_equal(got["even"], again["even"])
    assert got["even"].min() >= 0 and got["even"].max() < 1 and abs(got["even"].mean() - 0.5) < 0.01
    assert abs(got["bell"].mean()) < 0.03 and abs(got["bell"].std() - 1) < 0.03
    for different in (got["even"][1], other["even"][0]):
        assert abs(np.corrcoef(got["even"][0].ravel(), different.ravel())[0, 1]) < 0.04
