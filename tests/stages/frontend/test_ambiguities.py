"""What can be read in two ways is refused: `//` as a comment or a division, dB as a factor or a level."""

import json

import numpy as np
import pytest

from support import X

TOP = 'import "std/audio"\nconst N = 9; const hop = 4; const QUIET = -20dB\nfn twice(a) = 2 * a\n'


def source(body, top=""):
    return f"{TOP}{top}\nscene S {{\n{X}; param g: f32 = -6dB; param p: f32 = 1\n{body}\n}}\n"


@pytest.mark.parametrize(
    "body",
    [
        "out y = N$//2",
        "out y = N $// hop",
        "out y = (N + 1) $// (hop - 1) * x",
        "out y = N $// twice(hop) # half",
        "out y = N $// 2 // half",
        "out y = size(x) $// max(p, 1) |> tanh",
        "out y = x[0] $// -pi",
        "let n = 3; out y = N $// n",
        "let n = N$//2; out y = n",
        "out y = zeros([N$//2])",
        "out y = x[N$//4:N//2]",
        "out y = max(N$//2, hop//2)",
        "out y = [N$//2,\n-3]",
        "out y = if N$//2 > 3 then x else 0",
        "out y = x $// 2\n|> tanh",
        "param q: f32 = N $// 2\nout y = q",
        "in t: tensor<f32>[N$//2]\nout y = t",
        "let rec e = x + delay(e, 1) $// e\nout y = e",
        "var a = x; flow(steps=N$//2) {\na = a * 2\n}\nout y = a",
        "var a = x; flow(steps=2) {\na = a $// step\n}\nout y = a",
        "at 1s {\np = N$//2\n}\nout y = p",
    ],
)
def test_floor_division_is_refused(refused, body):
    refused(source(body), "floor_div", "#")


@pytest.mark.parametrize("top", ["const f = N$//2", "fn f(n) = n $// hop", "fn f(n) {\nreturn 9 $// n\n}"])
def test_floor_division_is_refused_outside_a_scene(refused, top):
    refused(source("out y = f(1)" if top.startswith("fn") else "out y = f", top), "floor_div")


def test_floor_division_is_refused_on_the_command_line(diagnose):
    (message,) = diagnose(source("out y = N"), defines={"N": "9//2"})
    assert "floor division" in message


@pytest.mark.parametrize(
    "comment",
    ["", "a comment", "unscaled", "y", "tanh", "twice", "50%", "2nd", "x, the input", "x; see above", "N.",
     "p: a gain", "unknown(x)", '"nine"', "N = 9", "(x", "x)", "{", "hop * later", "9 of them", "/ 2", "--"],
)  # fmt: skip
def test_other_comments_are_comments(value, comment):
    top = f"{TOP}const ONE = 1 // ONE\n"
    body = f"{X}; param p: f32 = 1\n// 2\nlet n = N //{comment}\nlet later = 1\nout y = ONE * // 2\nn // n?\n"
    assert value(body, {"x": [1]}, top) == 9


def test_a_comment_is_not_blamed_for_another_fault(refused):
    refused(source("out y = (x // unscaled\n) $$ 2").replace("$$", "$?"), "unexpected character")


@pytest.mark.parametrize(
    "body",
    [
        "out y = x * (-6dB $- 3dB)",
        "out y = x * (QUIET $+ 3dB)",
        "out y = x * (g $- 3dB)",
        "let less = g * -3dB; out y = less $+ QUIET",
        "out y = $mix(-6dB, x, -3dB)",
        "out y = [-6dB, -3dB] $- 3dB",
        "out y = (if p > 0 then -6dB else -3dB) $- 3dB",
        "var a = 0dB; flow(steps=2) { a = a $- 1dB }; out y = a",
    ],
)
def test_factors_are_not_added(refused, body):
    refused(source(body), "are factors", "-6dB * -3dB")


def test_factors_are_not_added_in_a_fn(refused):
    refused(source("out y = less(-6dB)", "fn less(gain) = gain $- 3dB"), "are factors")


@pytest.mark.parametrize(
    "body",
    [
        "out y = $from_decibels(-6dB)",
        "out y = $from_decibels(g)",
        "out y = $from_decibels(twice(QUIET) + 1)",
        "out y = $from_decibels(if x > 0 then -6dB else -3dB)",
        "out y = $decibels(x, floor=-60dB)",
        "out y = decibels(x) $> -20dB",
        "out y = QUIET $<= decibels(x)",
        "let level = decibels(x); out y = level $- g",
        "out y = 0.5 * (decibels(x) - 3) $+ 3dB",
        "out y = $max(decibels(x), -60dB)",
        "out y = $if x > 0 then decibels(x) else -60dB",
        "out y = smooth(delay(decibels(x), 3), 1ms) $> -20dB",
        'out y = reduce(f64(decibels(x)), "max") $> -20dB',
        "var a = x; var b = x; flow(steps=2) { b = a $> -20dB; a = decibels(x) }; out y = b",
        "out y = as_level(p) $+ 3dB",
        "at 1s { p = $-6dB }; out y = from_decibels(p)",
        "at 1s { p = $-6dB }; out y = decibels(x) > p",
    ],
)
def test_a_factor_is_no_level(refused, body):
    refused(source(body), "a level in decibels is wanted", "-20 for -20dB")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x * -20dB * -20dB / -20dB", 0.1),
        ("x * -20dB + x * -40dB", 0.11),
        ("1 * QUIET + QUIET", 0.2),
        ("p * QUIET + (1 - p) * g", 0.1),
        ("1 - QUIET - QUIET", 0.8),
        ("(abs(x) > QUIET) + (g > QUIET)", 2),
        ("from_decibels(decibels(x) - 20) + QUIET", 0.2),
        ("decibels(x * QUIET) - decibels(QUIET)", 0),
        ("decibels(10 * x) * QUIET", 2),
        ("decibels(10 * x) * x > QUIET", 1),
        ("(decibels(x) > -20) + QUIET", 1.1),
        ("delay(x, 1ms * decibels(1)) + sine(440Hz + decibels(x))", 1),
        ("moving_average(if x > 0 then QUIET else g, 1s / 48000)", 0.1),
    ],
)
def test_what_is_plain_is_accepted(value, expression, expected):
    body = f"{X}; param g: f32 = -6dB; param p: f32 = 1; out y = {expression}"
    np.testing.assert_allclose(value(body, {"x": [1]}, TOP), expected, atol=1e-6)


def test_factors_are_not_added_in_a_graph(diagnose):
    nodes = [
        {"id": "g", "op": "param", "params": {"default": "-6dB"}},
        {"id": "y", "op": "sub", "params": {"b": "3dB"}},
    ]
    (message,) = diagnose(json.dumps({"nodes": nodes, "edges": [{"from": "g", "to": "y"}]}), main="g.json")
    assert "are factors" in message
