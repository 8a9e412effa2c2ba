"""`grad`, against the reference's differences and against known values."""

import numpy as np
import pytest

from kairo_tool.api import assert_matches_reference
from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError
from kairo_tool.ir.gradients.flows import segment_length
from kairo_tool.verify.project import check_project
from support import X, assert_close, noise

TOTAL = 'fn total(v) = reduce(v, "sum")'
T, U = "in t: tensor<f64>[M, N]", 'in u: field<f64, 2>(boundary="{}")'
Z = "in z: tensor<complex<f64>>[N]"
SCENES = {
    "functions": "in x: tensor<f64>[N]; "
    "out y = sinh(x) * cosh(x) + exp2(x) + log2(2 + x) + asin(x / 2) + erf(x) + (2 + x) ** x + x % 0.3",
    "complex": f"{Z}; out y = exp(z) + sqrt(z) * log(z) + tanh(z) / cos(z) + z ** z; "
    f"out m = abs(z) + angle(z)",
    "slices": f"{T}; out y = t[1::2, ::-3]; out r = roll(t, 2); "
    f'out s = sort(t) * cumsum(t, axis=0); out p = pad(t, [[2, 1], [0, 3]], "reflect")',
    "windows": "in x: tensor<f64>[24]; in k: tensor<f64>[3]; "
    "out y[i < 10] = sum[j](x[2 * i + j] * k[j]); out d[i < 3] = x[i * 7] * k[i]",
    "tiny product": "in x: stream<f32>[4]; in w: tensor<f32>[4, 3]; out y = x @ w",
    "reductions": f'{T}; out a = reduce(t, "max", axis=0); out b = reduce(t, "prod", axis=1); '
    f"out c = t @ transpose(t)",
    "clamp": U.format("clamp") + "; out y = laplacian(u * u, order=4)",
    "reflect": U.format("reflect") + "; out y = laplacian(u * u, order=4)",
    "wide windows": U.format("clamp")
    + "; out y[i < size(u, 0) + 3, j < 4] = max[p < 5, q < 2](u[2 * i + p - 7, j + q])"
    "; out z = stencil(u, arange(11)[:, none] + 1)",
    "periodic windows": U.format("periodic") + "; out y[i < 9, j < 4] = sum[p < 3](u[i + p - 5, 3 * j] ** 2)",
    "changing poles": f"{X}; in a: stream<f32>[3]; "
    "let rec y = x + (a[:, 0] * delay(y, 1) + a[:, 1] * delay(y, 2) - a[:, 2] * delay(y, 5)) / 4; out y = y",
    "filters": f"{X}; param f: f32 = 900Hz; in h: tensor<f32>[K]; out y = convolve(lpf(tanh(x), f), h)",
    "given poles": f"{X}; in c: tensor<f64>[3]; let a = concat([2], c / 3); "
    "out y = sosfilt(filter(x, c, a), stack(concat(c, a[:3]), concat(-c, a[:3])))",
    "given poles in a cycle": f"{X}; param g: f32 = 0.3; "
    "let rec y = x + filter(delay(y, 3), [g, g], [1, -g]); out y = y",
    "flanger": f"{X}; param depth: f32 = 3; "
    f"let rec y = x + 0.5 * delay(y, 6.3 + depth * sine(400Hz), 12); out y = y",
    "tensor cycle": "in x: stream<f32>[3]; in w: tensor<f32>[3, 3]; "
    "let rec h: stream<f32>[3] = tanh(x + delay(h, 1) @ w / 3); out y = h",
    "rates": f'{X}; out y = resample(x, 20000); out z = resample(x, 70000, "cubic")',
    "frames": f"{X}; out y = istft(stft(x, 16, 4) ** 2, 4)",
    "oscillators": f"{X}; param f: f32 = 700Hz; out y = saw(f) + sine(f * (1 + x), x) + square(f, 1)",
    "at": f"{X}; param f: f32 = 700Hz; param g: f32 = 0.3; "
    "at 9samples { f = 900Hz }; at 20samples { g = 0.5 }; "
    "out y = sine(f) + filter(x, [g, g], [1, -g]); out last = g * f",
    "voices": f"{X}; param g: f32 = 0.5; param master: f32 = 2; "
    f'out y = master * tanh(reduce(g * x, "sum", axis="batch"))',
    "flows": f"{T}; param n: i32 = 7; var v = t; "
    f"flow(steps=n) {{ flow(steps=2) {{ v = sin(v) + t[0, step % N] }}; "
    f"out r = record(v[0], every=2) }}; out v = v",
    "until": f"{T}; var v = t; flow(steps=23) {{ v = 0.6 * v + 0.1 * v * v; "
    f'until reduce(abs(v), "max") < 0.05 }}; out v = v',
    "filter in a flow": f"{X}; param n: i32 = 3; var v = x; "
    f"flow(steps=n) {{ v = tanh(lpf(v, 2kHz * (step + 1))) + x }}; out y = v",
}


@pytest.mark.parametrize("name", SCENES)
def test_vjp_agrees_with_differences(name):
    request = Request.for_text(f"scene S {{ {SCENES[name]} }}", gradients=True)
    verdicts = list(check_project(request, ["cpu", "sim"]))
    assert [verdict.failures for verdict in verdicts] == [[], []]


def test_the_reference_of_grad_holds_what_is_stopped():
    body = "var v = x; flow(steps=3) { v = sin(v) * stop_gradient(v) + x }; out g = grad(total(v * v), x)"
    assert_matches_reference(f"{TOTAL}\nscene S {{ in x: tensor<f64>[N]; {body} }}")


def test_only_the_uses_of_the_name_count(scene):
    lines = "let a = x", "let b = 2 * x", "let c = 2 * x", "let k = 3.0", "let y = total(a * x + b * c * k)"
    x, grads = noise(5), (f"out {name} = grad(y, {name})" for name in "abkx")
    got = scene("in x: tensor<f32>[N]", *lines, *grads, top=TOTAL)(x=x)
    for name, expected in {"a": x, "b": 6 * x, "k": 4 * x @ x, "x": 26 * x}.items():
        assert_close(got[name], expected)


def test_special_points(scene):
    cases = {
        "relu(x)": 0,
        "abs(x)": 0,
        "max(x, 0)": 0.5,
        "sinh(x)": 1,
        "log2(x + 4)": 0.25 / np.log(2),
        "round(x + 0.2)": 0,
        "(x + 2) % 1": 1,
        "imag(exp(complex(1, x)))": np.e,
        "hypot(x, x)": 0,
        "if x > 0 then log(x) else 3 * x": 3,
        "x * argmax(x + 1)": 0,
        "(x + 0) ** 5": 0,
    }
    got = scene(
        "in x: tensor<f64>[1]",
        *(f"out d{k} = grad(total({text}), x)" for k, text in enumerate(cases)),
        top=TOTAL,
    )(x=[0])
    assert_close(np.concatenate(list(got.values())), np.array(list(cases.values()), float))


@pytest.mark.parametrize(
    ("x", "w", "text", "kept"),
    [
        ("tensor<f32>[M, K]", "tensor<f32>[K, N]", "x @ w", "[1:, 1:]"),
        ("tensor<f32>[B, M, K]", "tensor<f32>[K, N]", "x @ w", "[1:, :, 1:]"),
        ("tensor<f32>[B, M, K]", "tensor<f32>[B, K, N]", "x @ w", "[:, 1:, 1:]"),
        ("tensor<f32>[M, K]", "tensor<f32>[K]", "x @ w", "[1:]"),
        ("tensor<f32>[K]", "tensor<f32>[K, N]", "x @ w", "[1:]"),
        ("tensor<f32>[M, K]", "tensor<f32>[K, 1]", "x @ w", "[1:]"),
        ("stream<f32>", "tensor<f32>[K]", "convolve(x, w)", "[20:]"),
    ],
)
def test_a_nan_that_only_reaches_unused_results_adds_nothing(scene, x, w, text, kept):
    lines = f"let y = total(({text}){kept})", "out dx = grad(y, x)", "out dw = grad(y, w)"
    s = scene(f"in x: {x}", f"in w: {w}", *lines, top=TOTAL)
    x, w = (noise(*[1 if "1" in axis else 20 for axis in type_.split(",")]) for type_ in (x, w))
    clean, bad_x, bad_w = s(x=x, w=w), x.copy(), w.copy()
    bad_x.flat[0] = np.nan if x.ndim > 1 or "convolve" in text else x[0]
    bad_w.flat[0] = np.inf if w.shape[1:] not in ((), (1,)) else w.flat[0]
    for name, got in s(x=bad_x, w=bad_w).items():
        assert_close(got, clean[name])
    bad_x.flat[-1] = np.nan
    assert np.isnan(s(x=bad_x, w=w)["dw"]).any()


def test_all_that_tie_in_a_window_share_equally(scene):
    s = scene(
        "in x: tensor<f32>[1, 3, 3]",
        "out g = grad(total(max_pool2d(x, 3, 3)), x)",
        top=f'import "std/nn"\n{TOTAL}',
    )
    x = np.array([[[0, 0, 0], [-1, 0, -1], [-1, -1, 0]]])
    assert_close(s(x=x)["g"], (x == 0) / 5)


def test_a_second_derivative_through_given_poles(scene):
    lines = "let y = filter(f64(x), 1, [1, -p, 0])", "out h = grad(grad(total(y), p), p)"
    got = scene(X, "param p: f64 = 0.5", *lines, top=TOTAL)(x=[1, 0, 0, 0, 0])["h"]
    assert got == pytest.approx(2 + 6 * 0.5 + 12 * 0.5**2)  # of 1 + p + ... + p ** 4


def test_a_second_derivative_where_the_first_is_zero(scene):
    s = scene("in x: tensor<f64>[2]", "out h = grad(total(grad(total(sin(x) ** 2), x)), x)", top=TOTAL)
    assert_close(s(x=[0, 1])["h"], 2 * np.cos([0, 2]))


def test_a_value_known_to_be_zero_has_a_gradient(scene):
    s = scene(
        "in w: tensor<f32>[16, 16]",
        "let a = w * [1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0]",
        "out g = grad(total(a @ w), a)",
        top=TOTAL,
    )
    w = noise(16, 16)
    assert_close(s(w=w)["g"], np.tile(w.sum(1), (16, 1)))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("out g = grad(total(x), 2 * x)", "must be a name"),
        ("param n: i32 = 1; out g = grad(total(x * n), n)", "make it a float"),
        ("param time: f32 = 1ms; out g = grad(total(delay(x, time, 1s)), time)", "give it in samples"),
        (
            "param k: f32 = 1; at 1s { k = 2 }; var v = k; "
            "flow(steps=300) { v = v - grad(total(x * k * v), v) }; out v = v",
            "'at' cannot change both",
        ),
        (
            "param k: f32 = 1; var v = 1.0; flow(steps=3) { v = v * k + grad(v * k, k) }; out v = v",
            "earlier steps",
        ),
    ],
)
def test_what_has_no_gradient_says_why(scene, body, words):
    with pytest.raises(KairoError, match=words):
        scene(X, body, top=TOTAL)


def test_at_leaves_a_param_the_samples_before_it(scene):
    lines = "at 2samples { k = 5 }", "let a = 2 * k", "let y = total(a * a * x)", "out o = k * x"
    grads = (f"out d{name} = grad(y, {name})" for name in "kax")
    s = scene(X, "param k: f32 = 3", *lines, *grads, "out h = grad(grad(y, k), k)", top=TOTAL)
    x = np.array([1, 2, 4, 8], np.float32)
    expected = {"o": [3, 6, 20, 40], "dk": 24 * 3, "da": 12 * 3 + 20 * 12, "dx": [36, 36, 100, 100], "h": 24}
    for name, got in s(x=x).items():
        assert_close(got, np.array(expected[name], float))
    assert s(x=x[:2])["da"] == 12 * 3


def test_a_flow_before_a_gradient_sees_the_last_value_of_a_param(scene):
    flow = "var v = t; flow(steps=3) { v = v * k }; out v = v; out g = grad(total(v) * total(x), t)"
    s = scene(X, "in t: tensor<f32>[2]", "param k: f32 = 1", "at 2samples { k = 2 }", flow, top=TOTAL)
    got = s(x=[1, 1, 1], t=[1, 2])
    assert (got["v"].tolist(), got["g"].tolist()) == ([8, 16], [24, 24])


def test_a_flow_fits_a_scene_that_has_an_at(scene):
    step = "flow(steps=300) { v = v - 0.01 * grad(total((k * v - x) ** 2), v) }"
    s = scene(X, "param k: f32 = 1", "at 2samples { k = 2 }", "var v = 0.0", step, "out v = v", top=TOTAL)
    assert s(x=[3, 3, 6, 6])["v"] == pytest.approx(3)


def test_events_cannot_change_what_a_gradient_depends_on(scene):
    s = scene(X, "param k: f32 = 1", "out g = grad(total(lpf(x * k, 1kHz)), x)", top=TOTAL)
    with pytest.raises(KairoError, match="a gradient over time"):
        s(x=noise(9), events=[(3, "k", 2)])


PLUGIN = """
from kairo_tool.api import F32, I32, Op, Operand, differentiated_as, hookimpl


class Crush(Op):
    name, qualified_name, signature = "crush", "kairo.crush", (Operand("x"),)

    def infer(self, site, x):
        return x.type

    def expand(self, builder, site, x):
        crushed = (x * 8).cast(I32).cast(F32) / 8
        return {}


@hookimpl
def kairo_ops():
    return [Crush()]
"""


def test_an_op_that_goes_through_an_integer_must_state_its_derivative(build):
    def built(result):
        source = f"{TOTAL}\nscene S {{ {X}; out g = grad(total(3 * crush(x)), x) }}"
        return build(source, config='plugins = ["ops.py"]', files={"ops.py": PLUGIN.format(result)})

    with pytest.raises(KairoError, match="crush has no derivative"):
        built("crushed")
    assert_close(built("differentiated_as(crushed, x)")(x=noise(4))["g"], np.full(4, 3.0))


@pytest.mark.parametrize("steps", [9, 97, 2000, 10**6 + 3])
def test_a_flow_keeps_about_twice_the_root_of_its_steps(steps):
    length = segment_length(steps)
    assert length + steps / length <= 2.5 * steps**0.5
