"""The general kernel, at the sizes where it changes its way."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage, special

from support import assert_close, noise

NN = 'import "std/nn"'
MATRIX = "in x: tensor<f32>[M, N]"


def test_rows_of_every_length_go_through_a_softmax_and_a_layer_norm(scene):
    both = scene(MATRIX, "out soft = softmax(x)", "out norm = layer_norm(x * x)", top=NN)
    for shape in [(3, n) for n in (1, 2, 7, 8, 9, 31, 32, 33, 100, 1024, 1027, 9000, 33000)] + [(2, 301, 40)]:
        x = 3 * noise(*shape)
        got, squares = both(x=x), np.float64(x * x)
        assert_close(got["soft"], special.softmax(np.float64(x), -1))
        centred = squares - squares.mean(-1, keepdims=True)
        assert_close(got["norm"], centred / np.sqrt(squares.var(-1, keepdims=True) + 1e-5))


@pytest.mark.parametrize("columns", [5, 20, 75])
def test_a_nan_anywhere_in_a_row_is_its_maximum(scene, columns):
    x = np.where(np.eye(columns + 1, columns), np.nan, noise(columns + 1, columns))
    got = scene(MATRIX, 'out y = x - reduce(x, "max", axis=-1, keepdims=true)')(x=x)["y"]
    assert np.isnan(got[:-1]).all() and got[-1].max() == 0


def test_a_softmax_is_one_launch_and_one_pass_over_memory(build):
    softmax, x = build(f"{NN}\nscene S {{ {MATRIX}; out y = softmax(x) }}", "sim"), noise(64, 1000)
    softmax(x=x)
    assert softmax.counters["launches"] == 1 and softmax.counters["dram_bytes"] <= 2.1 * x.nbytes


@pytest.mark.parametrize(
    ("boundary", "mode"),
    [("clamp", "nearest"), ("periodic", "wrap"), ("zero", "constant"), ("reflect", "reflect")],
)
def test_a_chain_of_stencils_slides_over_any_field(build, boundary, mode):
    across, down = np.array([[1, 2, 4, 3, 0.5]]), np.array([[1], [-2], [5], [1], [3], [2], [1]])
    chain = build(f"""scene S {{
      in x: field<f32, 2>(boundary="{boundary}")
      let wide = stencil(x, {across.tolist()})
      let tall = stencil(wide, {down.tolist()})
      out y = stencil(abs(tall), {across.T.tolist()}) + wide
    }}""")
    for shape in [(1, 1), (2, 3), (5, 31), (40, 32), (9, 67), (700, 300), (20, 5000), (2, 33, 70)]:
        x = noise(*shape)

        def filtered(array, weights):
            return ndimage.correlate(
                array, weights.reshape((1,) * (array.ndim - 2) + weights.shape), mode=mode
            )

        wide = filtered(np.float64(x), across)
        assert_close(chain(x=x)["y"], filtered(abs(filtered(wide, down)), across.T) + wide)


@pytest.mark.parametrize("element", ["f16", "f32", "f64", "i32", "complex<f32>"])
def test_a_transpose_of_any_shape(build, element):
    turn = build(f"scene S {{ in x: tensor<{element}>[M, N]; out y = transpose(x) * 2 }}")
    for shape in [(1, 1), (3, 40), (40, 3), (8, 16), (15, 17), (16, 16), (33, 47), (300, 530), (2, 20, 19)]:
        x = (100 * noise(*shape)).astype(turn.inputs["x"].dtype)
        assert_array_equal(turn(x=x)["y"], 2 * x.swapaxes(-1, -2))


@pytest.mark.parametrize(
    ("step", "in_numpy"),
    [
        ("if u < 40 then u + 1 else u", lambda u, k: np.where(u < 40, u + 1, u)),
        ("-u", lambda u, k: -u),
        ("if u > 2 then 0 else u + 1", lambda u, k: np.where(u > 2, 0, u + 1)),
        ("if step == 70 then u + 1 else u", lambda u, k: u + 1 if k == 70 else u),
    ],
)
def test_a_flow_in_registers_leaves_out_only_steps_that_change_nothing(scene, step, in_numpy):
    flow = scene(
        "in x: tensor<f32>[N]",
        "param n: i32 = 1",
        "var u = x",
        f"flow(steps=n) {{ u = {step} }}",
        "out y = u",
    )
    for length in (3, 20, 150):
        x = np.arange(length, dtype=np.float32) // 8
        for steps in (0, 1, 15, 16, 17, 33, 75, 1024, 1031):
            expected = x
            for k in range(steps):
                expected = in_numpy(expected, k)
            assert flow(x=x, n=steps)["y"].tobytes() == expected.tobytes()
