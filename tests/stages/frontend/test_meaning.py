"""What correct programs mean."""

import io
import json
import math

import numpy as np
import pytest
from scipy import signal

from kairo_tool.ir.reference import evaluate
from kairo_tool.runtime import KairoError
from support import X, assert_close, noise, tone

EXPRESSIONS = {
    "1 + 2 * 3": 7,
    "10 - 3 - 2": 5,
    "7 / 2": 3.5,
    "-7 % 3": 2,
    "2 * 7 % 4": 2,
    "-2 ** 2": -4,
    "2 ** -1": 0.5,
    "2 ** 3 ** 2": 512,
    "1 + 1 == 2": 1,
    "not 1 > 2": 1,
    "true or true and false": 1,
    "not false and false": 0,
    "if false then 1 else if true then 2 else 3": 2,
    "if true then -1 else 2 |> abs": 1,
    "1 + 3 |> sqrt |> max(1)": 2,
    "clamp(5, hi=3, lo=1)": 3,
    "100000 * 100000": 1e10,
    "cos(pi)": -1,
    "[[1, 2], [3, 4]][1, -2]": 3,
    "[1, 2, 3, 4][::-2]": [4, 2],
    "vec(1, 2)[1]": 2,
    "1.5kHz": 1500,
    "250 ms + 1s": 1.25,
    "20us": 2e-5,
    "180deg": math.pi,
    "-20dB": 0.1,
    "2 * -20dB": 0.2,
    "2 -20dB": -8,
    "-(20dB)": -10,
    ".5e1": 5,
}
LAYOUTS = [
    "let a = 1; out y = a + 2",
    "out y = 1 +\n\n  2",
    "out y = (1\n  + 2)",
    "out y = [1,\n 3,\n][1]",
    "out y = 9 # nine\n  // a comment between\n  |> sqrt",
    "out y = if true\n  then 3\n  else 4",
    "out y = max(\n  1,\n  3,\n)",
    "let sin = 3; out y = sin + sin(0)",
    "let y = 3; out y = y",
]


@pytest.mark.parametrize(("expression", "expected"), EXPRESSIONS.items())
def test_expression(value, expression, expected):
    np.testing.assert_allclose(value(f"out y = {expression}"), expected, rtol=1e-12)


@pytest.mark.parametrize("body", LAYOUTS)
def test_layout(value, body):
    assert value(body) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(read, encoding, line_end):
    source = line_end.join(["scene S", "{", "# \N{MICRO SIGN}", "out y = 1 +", "2", "}"])
    assert evaluate(read(source.encode(encoding)), {})["y"] == 3


@pytest.mark.parametrize(
    ("top", "body", "expected"),
    [
        ("fn f(a, b=a + 1) = a * b", "out y = f(3) + f(b=1, a=2)", 14),
        ("fn f(x) { let y = x * x; return y + 1 }", "let y = 3; out y = f(y) + y", 13),
        ("const K = 2\nfn f(x) = K * x", "let K = 10; out y = f(K)", 20),
        ("const A = B + 1\nconst B = 1", "out y = A", 2),
        ("fn sin(x) = 2 * x", "out y = sin(4)", 8),
        ("fn fft(x) = x + 1", "out y = fft(4)", 5),
        ("", "var a = 0; flow(4) { a = a + step }; out y = a", 6),
        ("", "var a = 1; flow(0) { a = 2 }; out y = a", 1),
        ("", "var a = 1; var b = 0; flow(2) { a = 2 * a; b = b + a }; out y = b", 6),
        ("", "var a = 0; flow(3) { let i = step; flow(2) { a = a + 10 * i + step } }; out y = a", 63),
    ],
)
def test_scopes(value, top, body, expected):
    assert value(body, top=top) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x * 0.1 * wide", "stream<f32>"),
        ("x * d", "stream<f64>"),
        ("x > 0", "stream<f32>"),
        ("sine(wide)", "stream<f32>"),
        ("d * complex(1, 2)", "stream<complex<f64>>"),
        ("x * vec(1, 2)", "stream<vec<2xf32>>"),
        ("half * [1.5, 2]", "tensor<f16>[2]"),
        ("whole * 2", "tensor<i32>[N]"),
        ("whole / 2", "tensor<f32>[N]"),
    ],
)
def test_precision(read, expression, expected):
    inputs = "in d: stream<f64>; in half: tensor<f16>[2]; in whole: tensor<i32>[N]; param wide: f64 = 1"
    assert str(read(f"scene S {{ {X}; {inputs}; out y = {expression} }}").outputs["y"].type) == expected


@pytest.mark.parametrize(
    ("body", "rate"),
    [
        ("out y = sine(1)", 8000),
        ("out y = adsr(1, 1, 1, 1)", 1000),
        ("rate visual { let a = adsr(1, 1, 1, 1) }; out y = a", 60),
        ("rate sim { let a = sine(x) }; out y = a", 100),
        ("rate control { let a = 2 * x }; out y = a", 8000),
        ("out y = x * adsr(1, 1, 1, 1)", 8000),
        ("let rec a = delay(a, 1) + 1; out y = a", 8000),
        ("rate control { let rec a = delay(a, 1) + 1 }; out y = a", 1000),
        ("let rec a = delay(a, 1) + adsr(1, 1, 1, 1); out y = a", 1000),
        ("let rec a = delay(a, 1) + resample(x, 16000); out y = a", 16000),
        ("let rec a = resample(x, 16000); out y = a", 16000),
    ],
)
def test_rates(read, body, rate):
    assert read(f"scene S {{ {X}(sample_rate=8kHz); {body} }}").outputs["y"].type.sample_rate == rate


@pytest.mark.parametrize(
    ("by", "samples"), [("3", 3), ("3samples", 3), ("1ms", 48), ("0.99ms", 48), ("t", 96)]
)
def test_a_delay_counts_samples_and_rounds_times(value, by, samples):
    body = f"{X}; param t: f32 = 2ms; out y = delay(x, {by}, max_delay=1s)"
    assert value(body, {"x": signal.unit_impulse(100)}).tolist() == signal.unit_impulse(100, samples).tolist()


def test_at_changes_a_param_on_its_sample(value):
    events = "at 3samples { g = 3 }; at 1.4ms { g = 2 }"
    body = f"{X}(sample_rate=1000); param g: f32 = 1; {events}; out y = x * g"
    assert value(body, {"x": np.ones(5)}).tolist() == [1, 2, 2, 3, 3]


def test_imports_are_relative_and_transitive(value):
    files = {
        "lib/a.kairo": 'import "b.kairo"\nconst K = 1\nfn f(x) = x * W + K',
        "lib/b.kairo": 'const W = load("w.npy")',
        "lib/w.npy": np.array([1.0, 2.0]),
    }
    top = 'import "lib/a.kairo"\nimport "lib/b.kairo"\nconst K = 100'
    assert value("out y = f(3) + K + W", top=top, files=files).tolist() == [105, 109]


def test_load_by_name(value):
    archive = io.BytesIO()
    np.savez(archive, a=[1, 2], b=[10, 20])
    header = json.dumps({"w": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()
    halves = bytes.fromhex("c03f00c0")  # 1.5 and -2
    files = {
        "a.npz": archive.getvalue(),
        "w.safetensors": len(header).to_bytes(8, "little") + header + halves,
    }
    assert value('out y = load("a.npz", "b") + load("w.safetensors", "w")', files=files).tolist() == [
        11.5,
        18,
    ]


def test_define_replaces_a_constant_and_what_follows_from_it(value):
    assert value("out y = B", top="const A = 1Hz\nconst B = 2 * A", defines={"A": "1.5kHz"}) == 3000


def test_each_call_of_a_fn_has_its_own_cycle(build):
    source = f"""fn leak(x, k) {{ let rec y = x + k * delay(y, 1); return y }}
    scene S {{ {X}; out y = leak(leak(x, 0.5), -0.25) }}"""
    x = noise(500)
    y = build(source)(x=x)["y"]
    assert y.dtype == np.float32
    assert_close(y, signal.lfilter([1], np.convolve([1, -0.5], [1, 0.25]), x))


def test_mutual_recursion(build):
    x = noise(500)
    y = build(f"scene S {{ {X}; let rec a = x + delay(b, 2),\n b = 0.5 * delay(a, 1); out y = a }}")(x=x)["y"]
    assert_close(y, signal.lfilter([1], [1, 0, 0, -0.5], x))


def test_a_cycle_may_index_its_own_vector(build):
    source = """scene S { in x: stream<vec<2xf32>>
      let rec a = x + 0.5 * vec(delay(a[1], 2), delay(a[0], 2)); out y = a }"""
    x = noise(50, 2)
    expected = x.astype(float)
    for n in range(2, len(x)):
        expected[n] += 0.5 * expected[n - 2, ::-1]
    assert_close(build(source)(x=x)["y"], expected)


def test_a_cycle_runs_at_the_rate_of_a_faster_stream(build):
    x = noise(100)
    source = f'scene S {{ {X}; let rec a = 0.5 * delay(a, 1) + resample(x, 96kHz, "hold"); out y = a }}'
    assert_close(build(source)(x=x)["y"], signal.lfilter([1], [1, -0.5], np.repeat(x, 2)))


def test_the_only_delay_of_a_cycle_cannot_be_0(build):
    source = f"scene S {{ {X}; param d: f32 = 0; let rec a = x + delay(a, d, max_delay=8); out y = a }}"
    scene, x = build(source), np.ones(4, np.float32)
    assert scene(x=x, d=1)["y"].tolist() == [1, 2, 3, 4]
    with pytest.raises(KairoError, match="from 1 to 8 samples"):
        scene(x=x)


def test_a_slower_generator_is_interpolated(build):
    source = f"scene S {{ {X}; rate control {{ let lfo = sine(50Hz) }}; out y = x * lfo }}"
    expected = np.interp(np.arange(480) / 48, np.arange(11), tone(50, 11, rate=1000))
    assert_close(build(source)(x=np.ones(480, np.float32))["y"], expected)
