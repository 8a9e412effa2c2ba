"""Reductions, running sums, sorts and thin products, at the sizes where their kernels change their ways."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kairo_tool.verify.profile import profile
from support import assert_close, before_a_gap, noise

MATRIX = "in x: tensor<f32>[M, N]"
SHAPES = [(1, 1), (7, 9), (8, 63), (9, 64), (65, 65), (130, 17), (3, 2100), (600, 200)]


def test_sums_along_either_axis(scene):
    s = scene(
        MATRIX,
        'out columns = reduce(x, "sum", axis=0)',
        "out rows[i] = sum[j](x[i, j] ** 2)",
        "out down = cumsum(x)",
        "out along = cumsum(x, axis=1)",
    )
    for shape in SHAPES:
        x = noise(2, *shape)
        got, exact = s(x=x), np.float64(x)
        assert_close(got["columns"], exact.sum(1), 2e-7)
        assert_close(got["rows"], (exact**2).sum(2), 1e-6)
        assert_close(got["down"], exact.cumsum(1), 2e-7)
        assert_close(got["along"], exact.cumsum(2), 2e-7)


def test_reductions_of_one_array_share_a_pass(build):
    terms = {"total": "x", "power": "x * x", "lagged": "x * delay(x, 1)"}
    s = build(
        "scene S { in x: stream<f32>; "
        + "".join(f'out {name} = reduce({term}, "sum"); ' for name, term in terms.items())
        + 'out peak = reduce(x, "max"); out spread = reduce((x - reduce(x, "max")) ** 2, "sum") }'
    )
    for length in (1, 63, 4097, 70001):
        x = noise(3, length)
        got, exact = s(x=x, options={"channels": "first"}), np.float64(x)
        assert_close(got["total"], exact.sum(1), 1e-5)
        assert_close(got["power"], (exact**2).sum(1), 1e-6)
        assert_close(got["lagged"], (exact[:, 1:] * exact[:, :-1]).sum(1), 1e-5)
        assert_close(got["spread"], ((exact - exact.max(1, keepdims=True)) ** 2).sum(1), 1e-6)
        assert_array_equal(got["peak"], x.max(1))
    folds = [each["launches"] for name, each in profile(s, {"x": x[0, :99]}).items() if "fold" in name]
    assert sum(folds) == 3  # of five


def test_sums_over_pairs(scene):
    s = scene(
        "in p: tensor<f32>[M, 3]; in q: tensor<f32>[N, D]",
        "out apart[i, j] = sum[k](abs(q[i, k] - q[j, k]))",
        "let d = p[none] - p[:, none]",
        'out pull = reduce(d * (1 + reduce(d ** 2, "sum", axis=2, keepdims=true)) ** -1.5, "sum", axis=1)',
    )
    for count, depth in ((1, 1), (9, 300), (70, 5), (129, 0)):
        p, q = noise(count, 3), noise(count, depth)
        got, d = s(p=p, q=q), np.float64(p[None] - p[:, None])
        assert_close(got["apart"], abs(q[:, None] - q).sum(2))
        assert_close(got["pull"], (d * (1 + (d**2).sum(2, keepdims=True)) ** -1.5).sum(1))


@pytest.mark.parametrize(("element", "dtype"), [("f32", np.float32), ("f64", np.float64), ("i32", np.int32)])
def test_a_sort_is_stable_at_every_length(build, element, dtype):
    s = build(f"scene S {{ in x: tensor<{element}>[M, N]; out y = argsort(x) }}")
    for length in (*range(35), 47, 48, 49, 64, 100, 1000, 5003):
        x = np.round(20 * noise(3, length)).astype(dtype)
        x[0, ::7] = np.iinfo(dtype).max if dtype is np.int32 else np.nan
        assert_array_equal(s(x=x)["y"], np.argsort(x, kind="stable"))


def test_products_with_few_rows_or_a_transposed_factor(build):
    s = build("""scene S {
      in x: tensor<f32>[M, K]; in w: tensor<f32>[K, N]; in v: tensor<f32>[N, K]
      out plain = tanh(x @ (2 * w)); out turned = x @ transpose(v) + 1
    }""")
    for m, k, n in [
        (1, 15, 5),
        (1, 16, 1),
        (2, 17, 33),
        (1, 5000, 70),
        (2, 300, 9000),
        (3, 263, 67),
        (50, 7, 9),
    ]:
        for batch in ((), (3,)):
            x, w, v = noise(*batch, m, k) / k**0.5, noise(*batch, k, n), noise(*batch, n, k, seed=1)
            got = s(x=x, w=w, v=v)
            assert_close(got["plain"], np.tanh(x @ (2.0 * np.float64(w))))
            assert_close(got["turned"], np.float64(x) @ v.swapaxes(-1, -2) + 1)


def test_tiny_products_are_written_out(scene):
    s = scene(
        "in a: tensor<f32>[B, 5, 3]; in b: tensor<f32>[B, 3, 7]", "out y = a @ b", "out z = a[0, 0] @ b[0]"
    )
    a, b = noise(2, 50, 5, 3), noise(50, 3, 7)
    got = s(a=a, b=b)
    assert_close(got["y"], a @ b)
    assert_close(got["z"], a[:, 0, 0] @ b[0])


@pytest.mark.parametrize("length", [1 << 18, 3 << 17, 5**8])
def test_threads_share_one_long_transform(build, length):
    s, x = build("scene S { in x: tensor<f32>[N]; out y = fft(x) }"), noise(length)
    got = s(x=x)["y"]
    assert_close(got, np.fft.fft(np.float64(x), norm="ortho"))
    assert_array_equal(got, s(x=x, options={"threads": 1})["y"])


@pytest.mark.parametrize(("element", "dtype"), [("f16", "f2"), ("f32", "f4"), ("f64", "f8"), ("i32", "i4")])
def test_sorted_values_keep_their_bits(scene, element, dtype):
    s = scene(
        f"in x: tensor<{element}>[M, N]", "out y = sort(x)", "out top = argmax(x)", "out low = argmin(x)"
    )
    special = [2**31 - 1, -(2**31), 0] if element == "i32" else [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
    for n in 1, 7, 32, 33, 100, 257:
        x = (9 * noise(3, n)).astype(dtype)
        x[0, ::3] = np.resize(special, x[0, ::3].shape)
        got = s(x=x)
        np.testing.assert_array_equal(got["y"], np.sort(x))
        assert np.signbit(got["y"][got["y"] == 0]).sum() == np.signbit(x[x == 0]).sum()
        assert (got["top"].tolist(), got["low"].tolist()) == (x.argmax(1).tolist(), x.argmin(1).tolist())


def test_whole_numbers_are_tallied_and_fractions_are_added_in_order(build):
    s = build(
        "scene S { in to: tensor<i32>[K, 1]; in v: tensor<f32>[K]\n"
        'out counts = add_at(zeros([10]) + 0.5, to, -2, mode="skip")\n'
        'out whole = add_at(i32(zeros([10])), to, i32(9 * v), mode="skip")\n'
        'out parts = add_at(zeros([10]), to, v, mode="skip") }'
    )
    for count in 0, 5, 641, 100_003:
        at, v = (4 * noise(2, count, 1) + 4).astype("i4"), noise(2, count, seed=1)
        got = s(to=at, v=v)
        for k, (places, addends) in enumerate(zip(at[..., 0], v, strict=True)):
            inside = (places >= -10) & (places < 10)
            for name, start, terms in (
                ("counts", 0.5, 0 * addends - 2),
                ("whole", 0, (9 * addends).astype("i4")),
                ("parts", 0, addends),
            ):
                np.add.at(totals := np.full(10, start, terms.dtype), places[inside], terms[inside])
                np.testing.assert_array_equal(got[name][k], totals)


def test_sums_are_as_accurate_as_numpys_and_wider_if_asked(build):
    s = build(
        'scene S { in x: tensor<f32>[M, N]; out rows = reduce(x, "sum", axis=1)\n'
        'out columns = reduce(x, "sum", axis=0); out wide = f32(reduce(f64(x), "sum", axis=1)) }'
    )
    for shape in (3, 1_000_001), (1_000_001, 3), (1_000_001, 1):
        got = s(x=(x := np.full(shape, 0.1, "f4")))
        assert_close(got["rows"], x.sum(1, float), 2e-7)
        assert_close(got["columns"], x.sum(0, float), 5e-7)
    assert (
        s(x=np.resize(np.float32([2**30] * 16 + [1] * 16 + [-(2**30)] * 16 + [1] * 16), (1, 640)))["wide"]
        == 320
    )


@pytest.mark.parametrize(("element", "dtype"), [("f32", "f4"), ("f64", "f8")])
def test_threads_share_the_sorting_of_a_long_row(build, element, dtype):
    s = build(f"scene S {{ in x: tensor<{element}>[M, N]; out y = sort(x); out order = argsort(x) }}")
    for shape in (1, 65_537), (1, 131_072), (3, 200_001), (1, 0):
        got = s(x=(x := noise(*shape, dtype=dtype).round(3)), options={"threads": 4})
        assert_array_equal(got["y"], np.sort(x))
        assert_array_equal(got["order"], np.argsort(x, kind="stable"))


def test_rows_by_number_are_fetched_ahead_within_bounds(build):
    s = build("scene S { in x: tensor<f32>[M, N]; in ids: tensor<i32>[K]; out y = 2 * x[ids] }")
    for count in 1, 5, 40:
        x, ids = noise(9, 37), np.resize(np.int32([3, -1, 0, 8]), count)
        assert_array_equal(s(x=before_a_gap(x), ids=before_a_gap(ids))["y"], 2 * x[ids])
