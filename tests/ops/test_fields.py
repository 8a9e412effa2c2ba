"""Fields and flows against SciPy."""

import numpy as np
import pytest
from scipy import ndimage

from kairo_tool.runtime import KairoError
from support import assert_close, noise

BOUNDARIES = {
    'boundary="periodic"': "grid-wrap",
    'boundary="clamp"': "nearest",
    'boundary="zero"': "grid-constant",
    'boundary="reflect"': "reflect",
    'boundary="reflect", centering="node"': "mirror",
}
EIGHTH_ORDER = [-1 / 560, 8 / 315, -1 / 5, 8 / 5, -205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560]


@pytest.mark.parametrize("attributes", BOUNDARIES)
def test_boundaries_even_where_the_field_is_narrower_than_the_stencil(scene, attributes):
    s = scene(f"in u: field<f64, 2>({attributes}, spacing=0.5)", "out y = laplacian(u, order=8)")
    for shape in (1, 1), (2, 3), (0, 4), (5, 24), (3, 41, 70):
        u = noise(*shape, dtype=float)
        expected = sum(
            ndimage.correlate1d(u, EIGHTH_ORDER, axis, mode=BOUNDARIES[attributes]) for axis in (-2, -1)
        )
        assert_close(s(u=u)["y"], 4 * expected, 1e-13)


def test_heat_for_any_number_of_steps(scene):
    s = scene(
        "in u0: field<f32, 3>",
        "param steps: i32 = 1",
        "param c: f32 = 0.1",
        "var u = u0",
        "flow(steps=steps) { u = u + c * laplacian(u) }",
        "out u = u",
    )
    u0, rates = noise(7, 9, 36), np.array([0.05, 0.15])
    u = np.stack([u0, u0]).astype(float)
    for steps in range(5):
        assert_close(s(u0=u0, steps=steps, c=rates)["u"], u)
        u = np.stack(
            [each + c * ndimage.laplace(each, mode="nearest") for each, c in zip(u, rates, strict=True)]
        )
    assert np.array_equal(u0, noise(7, 9, 36))
    with pytest.raises(KairoError, match="'steps' gives a flow -1 steps"):
        s(u0=u0, steps=-1)


def test_fields_that_meet_must_have_one_shape(scene):
    s = scene(
        "in a: field<f32, 2>", "in b: field<f32, 2>", "in c: field<f32, 2>", "out y = a + b", "out z = c"
    )
    assert s(a=noise(2, 3), b=noise(2, 3), c=noise(4, 5))["z"].shape == (4, 5)
    with pytest.raises(KairoError, match="axis 1 of 'a' has 3 values and axis 1 of 'b' has 4"):
        s(a=noise(2, 3), b=noise(2, 4), c=noise(1, 1))


def test_a_loaded_array_meets_a_field(scene):
    mask = noise(4, 6) > 0
    s = scene("in u: field<f32, 2>", 'out y = u * load("mask.npy")', files={"mask.npy": mask})
    assert np.array_equal(s(u=noise(2, 4, 6))["y"], noise(2, 4, 6) * mask)
    with pytest.raises(KairoError, match="'u' has 5"):
        s(u=noise(4, 5))


@pytest.mark.parametrize("attributes", ['boundary="periodic"', 'boundary="reflect"'])
def test_many_steps_a_pass_equal_one_step_at_a_time(build, attributes):
    s = build(f"""scene S {{
      in u0: field<f32, 2>({attributes}); in v0: field<f32, 2>
      param steps: i32 = 1; param start: f32 = 0
      var u = u0; var v = v0
      flow(steps=steps) {{ v = v + 0.1 * laplacian(u, order=4); u = u + v + (start + step) / 64 }}
      out u = u; out v = v
    }}""")
    for shape in (3, 40), (9, 33), (70, 50), (2, 389, 300), (131, 9000):
        u0, v0 = noise(*shape), noise(*shape[-2:], seed=1)
        stepped = {"u": u0, "v": v0}
        for steps in range(1, 36):
            stepped = s(u0=stepped["u"], v0=stepped["v"], start=steps - 1)
            if steps in (2, 3, 17, 18, 35):
                swept = s(u0=u0, v0=v0, steps=steps)
                assert all(np.array_equal(swept[name], stepped[name]) for name in "uv"), (shape, steps)


@pytest.mark.parametrize("attributes", BOUNDARIES)
def test_stencils_and_advection_see_each_boundary(scene, attributes):
    s = scene(
        f"in u: field<f64, 2>({attributes}, spacing=0.5)",
        "in v: field<vec<2xf64>, 2>",
        "in given: tensor<f64>[P, Q]",
        'out fixed = stencil(u, load("w.npy"))',
        "out given = stencil(u, given)",
        "out gradient = gradient(u)",
        "out moved = advect(u, v, 0.25)",
        files={"w.npy": (weights := noise(3, 5, dtype=float))},
    )
    mode = BOUNDARIES[attributes]
    for shape in (3, 4), (20, 37):
        u, v = noise(*shape, dtype=float), 9 * noise(*shape, 2, seed=1, dtype=float)
        got = s(u=u, v=v, given=weights.T)
        assert_close(got["fixed"], ndimage.correlate(u, weights, mode=mode), 1e-14)
        assert_close(got["given"], ndimage.correlate(u, weights.T, mode=mode), 1e-14)
        slopes = [ndimage.correlate1d(u, [-1, 0, 1], axis, mode=mode) for axis in (0, 1)]
        assert_close(got["gradient"], np.stack(slopes, axis=-1), 1e-14)
        origins = np.indices(shape) - np.moveaxis(v, -1, 0) / 2
        assert_close(got["moved"], ndimage.map_coordinates(u, origins, order=1, mode=mode), 1e-13)
    v[:5, 0, 0], v[5:10, 1, 1] = ([1e300, -1e19, np.inf, -np.inf, np.nan],) * 2
    assert_close(s(u=u, v=v, given=weights)["moved"][:, 2:], got["moved"][:, 2:], 0)
    with pytest.raises(KairoError, match="odd length, but axis 1 has 2"):
        s(u=u, v=v, given=weights[:, :2])


def test_a_created_field_takes_its_shape_from_params(scene):
    s = scene(
        "param n: i32 = 3",
        'let u = field([n, 2, n + 1], init=7, spacing=0.5, centering="node")',
        "out y = u + coords(u, 2)",
    )
    assert np.array_equal(s(n=4)["y"], np.broadcast_to(7 + np.arange(5) / 2, (4, 2, 5)))
    with pytest.raises(KairoError, match="axis 0 of a new field cannot be -2 long"):
        s(n=-2)


@pytest.mark.parametrize(
    ("attributes", "mode"),
    [
        ('boundary="zero"', "grid-constant"),
        ('boundary="clamp"', "nearest"),
        ('boundary="periodic"', "grid-wrap"),
        ('boundary="reflect"', "reflect"),
        ('boundary="reflect", centering="node"', "mirror"),
    ],
)
def test_a_wave_in_a_volume_overwrites_its_older_generation(scene, attributes, mode):
    s = scene(
        f"in now: field<f32, 3>({attributes})",
        "in past: field<f32, 3>",
        "param steps: i32 = 1",
        "var u = now; var before = past",
        "flow(steps=steps) { let next = 2 * u - before + 0.1 * laplacian(u, 4); before = u; u = next }",
        "out u = u; out before = before",
    )
    for shape, steps in (
        ((1, 1, 1), 3),
        ((6, 7, 32), 1),
        ((5, 9, 33), 2),
        ((2, 6, 5, 50), 5),
        ((7, 6, 31), 0),
    ):
        given = {"now": noise(*shape), "past": noise(*shape, seed=1)}
        u, before = (array.astype(float) for array in given.values())
        for _ in range(steps):
            curvatures = (ndimage.correlate1d(u, [-1, 16, -30, 16, -1], k, mode=mode) for k in (-1, -2, -3))
            u, before = 2 * u - before + 0.1 * sum(curvatures) / 12, u
        got = s(**given, steps=steps)
        assert_close(got["u"], u)
        assert_close(got["before"], before)
        assert (given["past"] == noise(*shape, seed=1)).all()
