"""First programs of people who know NumPy, PyTorch or Faust. `§` marks where the message must point."""

import pytest

T, X = "in t: tensor<f32>[M, N]\n", "in x: stream<f32>\n"
IN_A_SCENE = [
    # The wrong statements, words of the hint, and the statements once that is followed.
    (T + "out y = np§.sum(t)", 'write reduce(x, "sum")', T + 'out y = reduce(t, "sum")'),
    (T + "out y = torch§.relu(t)", "write relu alone", T + "out y = relu(t)"),
    (T + "out y = 2 * math§.pi * t", "write pi alone", T + "out y = 2 * pi * t"),
    (T + "out y = t§.shape[0]", "write size(x, axis)", T + "out y = size(t, 0)"),
    (T + "out y = t§.T", "write transpose(x)", T + "out y = transpose(t)"),
    (T + "out y = t§.mean(axis=0)", 'write reduce(x, "mean")', T + 'out y = reduce(t, "mean", axis=0)'),
    (T + "out y = t§.reshape([-1])", "write reshape(x, ...)", T + "out y = reshape(t, [-1])"),
    (T + "out y = t[§..., 0]", "write ':' for each axis", T + "out y = t[:, 0]"),
    (T + "out y = t§^2", "**", T + "out y = t ** 2"),
    (T + 'out y = reduce(t, "sum", axis=§None)', "leave the argument out", T + 'out y = reduce(t, "sum")'),
    (T + "out y = t[:, §None]", "x[:, none]", T + "out y = t[:, none]"),
    (
        T + 'out y = reduce(t, "max", keepdims=§True)',
        "write true",
        T + 'out y = reduce(t, "max", keepdims=true)',
    ),
    (T + 'out y = reduce(t, "sum", §dim=1)', "write axis", T + 'out y = reduce(t, "sum", axis=1)'),
    (T + "out y = §max(t)", 'reduce(x, "max")', T + 'out y = reduce(t, "max")'),
    (T + "out y = max(t, §axis=0)", 'reduce(x, "max", axis=0)', T + 'out y = reduce(t, "max", axis=0)'),
    (T + "out y = §len(t)", "size(x, axis)", T + "out y = size(t, 0)"),
    (T + "out y = §where(t > 0, t, 0)", "if c then a else b", T + "out y = if t > 0 then t else 0"),
    (T + "out y = t §if t > 0 else 0", "if c then a else b", T + "out y = if t > 0 then t else 0"),
    (T + "out y = §dot(t, transpose(t))", "a @ b", T + "out y = t @ transpose(t)"),
    (T + "out y = §float(t)", "f32(x)", T + "out y = f32(t)"),
    (
        T + "out y = §std(t)",
        'sqrt(reduce((x - reduce(x, "mean"))',
        T + 'out y = sqrt(reduce((t - reduce(t, "mean")) ** 2, "mean"))',
    ),
    (T + "out y = reshape(t, (N§, M))", "square brackets", T + "out y = reshape(t, [N, M])"),
    (T + "out y = reduce(t, §'sum')", "double quotes", T + 'out y = reduce(t, "sum")'),
    (T + "out y = (t > 0) §& (t < 1)", "write 'and'", T + "out y = (t > 0) and (t < 1)"),
    (T + "out y = lpf(§t, 1kHz)", "as_stream(t)", T + "out y = lpf(as_stream(t), 1kHz)"),
    (T + "§y = 2 * t; out y = y", "'let'", T + "let y = 2 * t; out y = y"),
    (
        T + "let y = t; y §+= 1; out y = y",
        "a = a + b, where a is a 'var'",
        T + "var y = t; y = y + 1; out y = y",
    ),
    (T + "return §t", "out y = ...", T + "out y = t"),
    (T + "print§(t); out y = t", "out seen = x", T + "out seen = t; out y = t"),
    ("out y = zeros(3, §4)", "[3, 4]", "out y = zeros([3, 4])"),
    ("out y = §ones([3])", "1 + zeros(shape)", "out y = 1 + zeros([3])"),
    ("param g §= 0.5; out y = g", "param gain: f32 = 0.5", "param g: f32 = 0.5; out y = g"),
    ("in §x\nout y = x", "in x: stream<f32>", X + "out y = x"),
    (X + "out y = x - x§'", "delay(x, 1)", X + "out y = x - delay(x, 1)"),
    (X + "out y = x[§n - 1]", "delay(x, 1)", X + "out y = delay(x, 1)"),
    (X + "out y = §x @ 10", "delay(x, 10)", X + "out y = delay(x, 10)"),
    (X + "out y = x §: lpf(1kHz)", "x |> lpf(1kHz)", X + "out y = x |> lpf(1kHz)"),
    (X + "out y = fi§.lowpass(2, 1000, x)", "lpf(x, cutoff)", X + "out y = lpf(x, 1000)"),
    (X + "out y = x + 0.5 * delay(§y, 1)", "'let rec'", X + "let rec y = x + 0.5 * delay(y, 1); out y = y"),
    (
        X + "out y = x * sin(2 * pi * 440 * §t)",
        "index(x) / sample_rate(x)",
        X + "out y = x * sin(2 * pi * 440 * index(x) / sample_rate(x))",
    ),
    (X + "out y = x / §SR", "sample_rate(x)", X + "out y = x / sample_rate(x)"),
    (
        X + 'out y = x * §hslider("g", 0.5, 0, 1, 0.01)',
        "param gain: f32(min=0, max=1) = 0.5",
        X + "param gain: f32(min=0, max=1) = 0.5; out y = x * gain",
    ),
    ("out y = os§.osc(440)", "sine(440Hz)", "out y = sine(440Hz)"),
]
SOFTMAX = "scene S {{ in t: tensor<f32>[N]; out y = {}softmax(t) }}"
FILES = [
    (SOFTMAX.format("§"), 'import "std/nn"', 'import "std/nn"\n' + SOFTMAX.format("")),
    ("§from std import nn", 'import "std/nn"', 'import "std/nn"\n' + SOFTMAX.format("")),
    ("import §numpy as np", "ops need no import", "scene S { out y = sin(1) }"),
    ("§def f(x):\n  return 2 * x", "fn name(x) = ...", "fn f(x) = 2 * x\nscene S { out y = f(1) }"),
    ("fn f(x) { x §* 2 }", "'return'", "fn f(x) { return x * 2 }\nscene S { out y = f(1) }"),
    ("§N = 3\nscene S { out y = N }", "const N = ...", "const N = 3\nscene S { out y = N }"),
    ("scene S§(x) { out y = x }", "in x: stream<f32>", "scene S { in x: stream<f32>; out y = x }"),
    ("process = os§.osc(440);", "scene Name {", "scene Name { out y = sine(440Hz) }"),
]


def in_scene(body):
    return f"scene S {{\n{body}\n}}"


@pytest.mark.parametrize(
    ("wrong", "advice", "mended"), [*((in_scene(a), b, in_scene(c)) for a, b, c in IN_A_SCENE), *FILES]
)
def test_the_message_is_at_the_fault_and_its_hint_works(diagnose, wrong, advice, mended):
    *above, start = wrong[: wrong.index("§")].split("\n")
    message = diagnose(wrong.replace("§", ""))[0]
    assert f"main.kairo:{len(above) + 1}:{len(start) + 1}: error" in message
    assert advice in message.partition("hint:")[2], message
    assert diagnose(mended) == []
