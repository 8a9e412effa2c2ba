"""Index notation against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from kairo_tool.errors import KairoError
from support import assert_close, noise

CONTRACTIONS = ["ik,kj->ij", "ki,jk->ji", "bik,bkj->bij", "ikl,lkj->ij", "bij,b->ji", "ii,ij->j", "ij,ij->i"]


@pytest.mark.parametrize("formula", CONTRACTIONS)
def test_contractions(scene, formula):
    (first, second), kept = formula.partition("->")[0].split(","), formula.partition("->")[2]
    summed = sorted(set(first + second) - set(kept))
    term = f"x[{', '.join(first)}] * w[{', '.join(second)}]"
    s = scene(
        f"in x: tensor<f32>[{', '.join(first.upper())}]",
        f"in w: tensor<f32>[{', '.join(second.upper())}]",
        f"out y[{', '.join(kept)}] = sum[{', '.join(summed)}]({term})",
    )
    sizes = {"b": 3, "i": 19, "j": 33, "k": 21, "l": 2}
    x, w = noise(2, *map(sizes.get, first)), noise(*map(sizes.get, second), seed=1)
    assert_close(s(x=x, w=w)["y"], [np.einsum(formula, each, w) for each in x.astype(float)])


def test_windows_nested_reducers_and_triangles(scene):
    s = scene(
        "in x: tensor<f32>[H, W]",
        "out pooled[i < floor_div(H - 1, 2), j < W - 1] = max[p < 3, q < 2](x[2 * i + p, j + q])",
        "out nearest[i] = argmin[j](if i == j then inf else sum[k]((x[i, k] - x[j, k]) ** 2))",
        "out earlier[i < H, k] = sum[j < i](x[j, k])",
        "out worst = max[i](mean[k](abs(x[i, k])))",
    )
    x = noise(23, 9)
    got, distances = s(x=x), ((x[:, None] - x) ** 2).sum(-1) + np.diag([np.inf] * 23)
    assert_close(got["pooled"], sliding_window_view(x, (3, 2))[::2].max((2, 3)))
    assert got["nearest"].tolist() == distances.argmin(1).tolist()
    assert_close(got["earlier"], x.cumsum(0) - x)
    assert_close(got["worst"], abs(x).mean(1).max())


def test_a_read_outside_a_tensor_is_refused_unless_it_is_ruled_out(scene):
    s = scene(
        "in x: tensor<f32>[N]",
        "in places: tensor<i32>[K]",
        "out y[k] = if places[k] < N then x[places[k]] else -1",
    )
    assert s(x=[5, 6], places=[1, 99, 0])["y"].tolist() == [6, -1, 5]
    with pytest.raises(KairoError, match="-1"):
        s(x=[5, 6], places=[-1])


def test_a_read_outside_a_field_gives_its_boundary(scene):
    s = scene(
        'in u: field<f32, 2>(boundary=["periodic", ["zero", "clamp"]])',
        "out y[i < size(u, 0), j < size(u, 1) + 4] = u[i - 1, j - 2]",
    )
    u = noise(4, 5)
    expected = np.pad(np.pad(np.roll(u, 1, 0), [(0, 0), (0, 2)], "edge"), [(0, 0), (2, 0)])
    np.testing.assert_array_equal(s(u=u)["y"], expected)


def test_empty_ranges(scene):
    s = scene("in x: tensor<f32>[N]", "out total = sum[i](x[i])", "out product = prod[i](x[i])")
    assert dict(s(x=np.zeros(0))) == {"total": 0, "product": 1}


def test_a_sum_over_all_pairs_takes_no_memory_for_them(build):
    s = build("scene S { in x: tensor<f32>[N]; out y[i] = sum[j](abs(x[i] - x[j])) }")
    x = np.arange(200_000, dtype=np.float32) % 2  # the pairs would take 160 GB
    assert (s(x=x)["y"] == 100_000).all()
