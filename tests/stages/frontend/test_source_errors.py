"""Each fault in a source gives one message, with its caret where `$` stands."""

import re

import numpy as np
import pytest

from support import X

SYNTAX = [
    ("out y = x\n$+ 1", "end it with the operator"),
    ("out y = sin(x) + $(x\nlet z = 2", "this '(' is never closed"),
    ("out y = x $+", "expected a value"),
    ("out y = x $|> tanh * 2", "must be followed by a call alone"),
    ("out y = 1 < x $< 2", "do not chain"),
    ("out y = 2 * $if x > 0 then 1 else 0", "in parentheses"),
    ("out y = if x > 0 then $x", "if c then a else b"),
    ("out y = if x $= 2 then 1 else 0", "'=='"),
    ("out y = x $^ 2", "a power is written **"),
    ("out y = x $\N{MULTIPLICATION SIGN} 2", "write '*'"),
    ("out y = x /$* note */", "a comment starts with"),
    ("out y = sine(440 $hz)", "the unit is misspelt"),
    ("let a$: f32 = 1\nout y = a", "only 'in', 'param' and 'let rec' state a type"),
    ("$lett a = 1\nout y = a", "did you mean 'let'?"),
    ("param $rate: f32 = 1", "'rate' is a keyword"),
    ("param g: $f32\nout y = g", "param gain: f32 = 0.5"),
    ("var v = x\nflow(2) { v $+= 1 }\nout y = v", "write a = a + b"),
    ("$flow(steps=2)", "'flow' needs a block"),
    ('rate $"control" { let a = sine(1) }\nout y = a', "expected a name"),
    ("let rec a = delay(b, 1), b = a $+\nout y = b", "the line ends after '+'"),
    ("out y = x; ${ }", "a block follows one of"),
]
NAMES = [
    ("let gain = 1\nout y = $gian", "did you mean 'gain'?"),
    ("out y = $b\nlet b = x", "known only after line 4"),
    ("let a = x + delay($a, 1)\nout y = a", "'let rec'"),
    ("out y = x\nout z = $y", "'out' names no value"),
    ("flow(2) { let q = x }\nout y = $q", "only inside its flow"),
    ("out y = $step", "inside a flow"),
    ("out y = $sin", "'sin' is a function"),
    ("out y = $x(1)", "cannot be called"),
    ("out y = $sinee(440Hz)", "did you mean 'sine'?"),
    ("let a = 1\nlet $a = 2", "first defined here"),
    ("out y = x\nout $y = x", "two outputs named 'y'"),
    ("out $\N{GREEK SMALL LETTER PI} = x", "cannot be a name"),
    ("param $samples: f32 = 1", "cannot name an input or a param"),
]
CALLS = [
    ("out y = lpf(x, $cutof=2)", "did you mean 'cutoff'?"),
    ("out y = $lpf(x)", "needs the argument 'cutoff'"),
    ("out y = lpf(x, 1, $cutoff=2)", "given twice"),
    ("out y = lpf(x=x, $1)", "cannot follow a named one"),
    ("out y = sin(x, $1)", "takes at most 1 argument"),
    ("out y = lpf($1, 1)", "must be a stream, not a scalar"),
    ('out y = x + $"a"', "must be a number or an array, not a string"),
    ('out y = $"a"', "not a string"),
    ('out y = resample(x, 8000, $"cubik")', "did you mean 'cubic'?"),
    ("out y = resample(x, $x)", "must be a constant number"),
    ("out y = resample(x, 8000, $1)", "must be a string"),
    ("out y = filter(x, $x)", "a real scalar or tensor"),
    ("out y = sine($3s)", "must be a frequency (Hz), but this is a time (s)"),
    ("out y = 1s $+ 2Hz", "cannot be combined"),
    ("out y = $440hz", "did you mean 'Hz'?"),
    ("out y = $1e999", "too large"),
    ("out y = [1, $[2]]", "equally long"),
    ("out y = [1, $x]", "only numbers"),
    ("out y = [1, 2]$[2]", "out of range"),
    ("out y = [1, 2]$[0.5]", "a whole number"),
    ('out y = "a"$[0]', "a string cannot be indexed"),
]
TYPES = [
    ("in u: $f32", "declared with 'param'"),
    ("in u: $Stream<f32>", "did you mean 'stream'?"),
    ("in u: stream<$float>", "unknown element type 'float'"),
    ("in u: $stream<f16>", "is for tensors"),
    ("in u: stream<$vec<300xf32>>", "from 1 to 256 components"),
    ("in u: $field<f32>", "write it like field<f32, 2>"),
    ("in u: $field<f32, 4>", "2 or 3 dimensions"),
    ('in u: field<f32, 2>(boundary=$"wrap")', "unknown boundary 'wrap'"),
    ("in u: field<f32, 2>(spacng=$1)", "did you mean 'spacing'?"),
    ("in u: field<f32, 2>(spacing=$0)", "above 0"),
    ('in u: field<f32, 2>(spacing=$"h")', "a number or a param"),
    ("in u: field<f32, 2>($1)", "needs its name"),
    ("in u: field<f32, 2>(origin=1, $origin=2)", "given twice"),
    ("in u: stream<f32>(sample_rate=$0.5)", "a whole number of Hz"),
    ("in u: tensor<f32>[$2.5]", "a size is a whole number"),
    ("in u: tensor<f32>[2](origin=$1)", "a tensor has no attribute"),
    ("param p: $stream<f32> = 1", "declared with 'in'"),
    ("param $p: i32 = 1.5", "cannot be 1.5"),
    ("in u: field<f32, 2>\nout y = x $+ u", "a stream<f32> cannot be combined with a field<f32, 2>"),
    ('in s: stream<f32>(domain="frequency")\nout y = x $+ s', "frequency domain"),
    ("out y = vec(x, x) $+ vec(1, 2, 3)", "2 and 3 components"),
    ("out y = vec(x, x) $+ complex(1, 2)", "with a complex value"),
    ("out y = [1, 2] $+ [1, 2, 3]", "do not broadcast"),
]
STATEMENTS = [
    ("let rec $a = a + x\nout y = a", "no delay of a sample or more"),
    ("let rec $a = x + delay(a, 0.5)", "no delay of a sample or more"),
    ("let rec a = $1", "only streams"),
    ("let rec $a = x + resample(resample(delay(a, 99), 96000), 48000)", "at one rate"),
    ("let a = x\nflow(2) { $a = 1 }", "declare it with 'var'"),
    ('var a = "s"\nflow(2) { $a = 1 }\nout y = x', "holds a string"),
    ("flow(2) { $a = 1 }", "unknown name 'a'"),
    ("flow($2.5) { }", "whole-number constant or an i32 param"),
    ("flow($-1) { }", "cannot be negative"),
    ("$flow() { }", "needs its number of steps"),
    ("flow(2) { out $y = x }", "directly in a scene"),
    ("rate control { in $z: stream<f32> }\nout y = z", "directly in a scene"),
    ("rate $contrl { let a = sine(1) }\nout y = a", "did you mean 'control'?"),
    ("param g: f32 = 1\nlet h = g\nat 1s { $h = 2 }", "'h' is not a param"),
    ("param g: f32 = 1\nat $1Hz { g = 2 }", "must be a time"),
    ("param g: f32 = 1\nat $-1s { g = 2 }", "cannot happen"),
    ("param g: f32 = 1\nat 1s { g = $2s }", "takes no unit"),
    ("param g: f32 = 1\nat 1s { g = $x }", "a constant number"),
    ("at 1s { let $g = 1 }", "only assignments to params"),
    ("return $x", "last statement of a fn"),
    ("fn $f(x) = x\nout y = x", "top level of the file"),
]
T = "in t: tensor<f32>[6, 4]\n"
ARRAY_PROGRAMS = [
    (T + "out y = reshape(t, $[5, -1])", "keep its number of values"),
    (T + "out y = reshape(t, $[-1, -1])", "-1"),
    (T + "out y = transpose(t, $[0, 0])", "each axis"),
    (T + "out y = $concat(t, transpose(t))", "along axis 0"),
    (T + "out y[$i] = t[2 * i, 0]", "range"),
    (T + "out y[$i] = t[i, i]", "axes of 6 and 4"),
    (T + "out y[i] = t$[i + 1, 0] + t[i, 0]", "error: the index 6 is out of range"),
    (T + "out y = $max[k < 0](t[k, 0])", "empty"),
    (T + "var u = t\n$u[9] = 1\nout y = u", "index 9"),
    ("var v = x\nfor k in $range(1000000000) { v = v + k }\nout y = v", "rounds"),
    ("var v = x\nfor k in $x { v = v + k }\nout y = v", "constant"),
    ("$until 1\nout y = x", "in a flow"),
    ("var v = x\nflow(2) { until v $> 0 }\nout y = v", "scalar"),
    ("let a, b = $sin(x)\nout y = a", "result"),
    ('out y = load($format("{}.{}", 1))', "{}"),
    ("param $g: f32(min=0, max=1) = 2\nout y = x * g", "from 0 to 1"),
    ("in s: stream<f32>[3]\nout y = s $+ x", "none"),
    ("in s: stream<f32>[3]\nlet rec h = s + roll(delay(h, 1), 1, axis=$1)\nout y = h", "state a type"),
]
AROUND_A_SCENE = [
    ("fn f(x) = $f(x)", "calls itself"),
    ("fn f(x) = $foo", "in this call of f"),
    ("fn $f(x) { }", "must end with 'return'"),
    ("fn f(x, $x=1) = x", "defined twice"),
    ("fn f(x) = x\nfn $f(x) = x", "defined twice"),
    ("$def f(x) = x", "unknown statement 'def'"),
    ("fn f(x) = x\n$}", "closes nothing"),
    ("let $A = 1\nfn f(x) = A", "belongs inside a scene"),
    ("const $A = B\nconst B = A\nfn f(x) = B", "in terms of itself"),
    ("const $A = sine(1)\nfn f(x) = A", "not known at build time"),
    ('import $"none.kairo"', "there is no file none.kairo"),
    ('import $"main.kairo"', "main.kairo -> main.kairo"),
    ('import $"std/filters.kairo"', "it has std/audio"),
    ("import $filters", 'import "std/nn"'),
    ('fn f(x) = load($"none.npy")', "there is no file none.npy"),
    ('fn f(x) = load($"a.txt")', "load reads .npy"),
    ('fn f(x) = load($"bad.npz")', "not a readable .npz file"),
    ('fn f(x) = load($"objects.npy")', "not a readable .npy file"),
    ('fn f(x) = load("a.npy", $"w")', "has no name"),
    ("fn f(x) = $load(1)", "as strings"),
    ('import "a.kairo"\nimport "b.kairo"\nfn f(x) = $K', "more than one import"),
]
FILES = {
    "a.txt": "1",
    "bad.npz": b"PK",
    "a.npy": np.ones(2),
    "objects.npy": np.array([None]),
    "a.kairo": "const K = 1",
    "b.kairo": "const K = 2",
}


@pytest.mark.parametrize(("body", "phrase"), [*SYNTAX, *NAMES, *CALLS, *TYPES, *STATEMENTS, *ARRAY_PROGRAMS])
def test_error_in_a_scene(refused, body, phrase):
    refused(f"scene S {{\n{X}\n{body}\n}}\n", phrase)


@pytest.mark.parametrize(("top", "phrase"), AROUND_A_SCENE)
def test_error_outside_a_scene_is_not_repeated_at_each_use(refused, top, phrase):
    refused(f"{top}\nscene S {{\n{X}\nout y = f(x)\nout z = f(x)\n}}\n", phrase, files=FILES)


@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        ("scene $S { let a = 1 }", "has no output"),
        ("scene S ${ out y = 1", "never closed"),
        ("fn f(a) = a\nscene S { out y = $f() }", "needs the argument 'a'"),
        ("scene S {" + "flow(1) {" * 31 + "flow(1) ${", "beyond the limit of 32"),
    ],
)
def test_error_in_a_whole_file(refused, source, phrase):
    refused(source, phrase)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("2s", "must be a frequency"),
        ("x", "unknown name 'x'"),
        ("", "one expression"),
        ("1;2", "one expression"),
    ],
)
def test_bad_define(refused, text, phrase):
    refused("const $F = 1Hz\nscene S { out y = sine(F) }", f"-D F={text}: ", phrase, defines={"F": text})


def test_deep_nesting_is_refused(diagnose):
    (message,) = diagnose("scene S { out y = " + "1 + (" * 200 + "1" + ")" * 200 + " }")
    assert "nested beyond the limit" in message


def test_one_run_finds_each_independent_error(diagnose):
    lines = [
        "scene S {",
        "param g: f32 = 1",
        "let a = sine(3s)",
        "let b = a *",
        "let c = a + b + g",
        "at 1s { h = 1",
        "g = 1s }",
        "out y = c }",
        "scene T { out y = nothing }",
    ]
    found = [int(re.search(r"kairo:(\d+):", message)[1]) for message in diagnose("\n".join(lines))]
    assert sorted(found) == [3, 4, 6, 7, 9]
