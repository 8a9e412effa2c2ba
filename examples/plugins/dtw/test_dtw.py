import numpy as np
import pytest

import kairo_tool
from kairo_tool.api import KairoError, assert_matches_reference

SOURCE = """
scene Align { in x: tensor<f32>[K, N]; in y: tensor<f32>[L, M]; out total = dtw(x, y) }
scene Costs { in costs: tensor<f64>[N, M]; out total = dtw(costs) }
"""


@pytest.fixture(scope="module", params=["cpu", "sim"])
def scenes(request):
    return kairo_tool.compile(SOURCE, device=request.param)


def by_definition(costs):
    total = {(-1, -1): 0.0}
    for (i, j), cost in np.ndenumerate(costs):
        total[i, j] = cost + min(total.get(p, np.inf) for p in [(i - 1, j - 1), (i - 1, j), (i, j - 1)])
    return np.reshape([total[place] for place in np.ndindex(costs.shape)], costs.shape)


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (70, 1), (64, 256), (130, 530), (0, 5), (5, 0)])
def test_tiles_join_up(scenes, shape):
    costs = np.random.default_rng(0).standard_normal((2, *shape))
    np.testing.assert_array_equal(scenes["Costs"](costs=costs)["total"], list(map(by_definition, costs)))


def test_a_slowed_sequence_is_at_no_distance(scenes):
    x = np.random.default_rng(0).standard_normal((12, 40))
    assert scenes["Align"](x=x, y=x.repeat(3, axis=1))["total"][-1, -1] == 0
    assert scenes["Align"](x=[[0, 3], [0, 4]], y=[[0], [0]])["total"].tolist() == [[0], [5]]


def test_both_need_the_same_features(scenes):
    with pytest.raises(KairoError, match="'x' has 2 features, but 'y' has 3"):
        scenes["Align"](x=np.ones((2, 4)), y=np.ones((3, 4)))


@pytest.mark.parametrize(
    "body",
    [
        "in x: tensor<f32>[K, N]; in y: tensor<f32>[K, M]; out total = dtw(x, y)",
        "in x: tensor<f16>[3, N]; in y: tensor<f16>[3, 1]; out total = 2 * dtw(dtw(x, y) + 1)",
        "in x: stream<f32>; let s = transpose(abs(stft(x, 64, 32))); out total = dtw(s, s * 2)",
        "in x: tensor<complex<f32>>[N, M]; var u = imag(x); flow(steps=3) { u = dtw(u) / 9 }; out total = u",
    ],
)
def test_on_every_device(body):
    assert_matches_reference(f"scene Warp {{ {body} }}")
