"""What people write who come from NumPy, PyTorch or Faust, and what Kairo has for it."""

import re
from collections.abc import Collection, Sequence

from lark import Token

from kairo_plugins.stages.frontend.tokens import depth_change, ends_an_operand

_REDUCTIONS = ("sum", "mean", "prod", "max", "min")
_CONTROL = "a control is a param: param gain: f32(min=0, max=1) = 0.5"
_FUNCTIONS = {
    **{name: f'write reduce(x, "{name}"), or with an index, {name}[i](x[i])' for name in _REDUCTIONS},
    **dict.fromkeys(
        ("len", "shape", "numel"), "write size(x, axis); a size with a name, such as N, is a value too"
    ),
    **dict.fromkeys(("dot", "matmul", "mm"), "write a @ b"),
    **dict.fromkeys(("concatenate", "cat"), "write concat(a, b, axis=0)"),
    **dict.fromkeys(("float", "astype", "float32"), "write f32(x), f64(x) or i32(x)"),
    **dict.fromkeys(("osc", "oscsin"), "write sine(440Hz)"),
    **dict.fromkeys(("hslider", "vslider", "nentry", "button", "checkbox"), _CONTROL),
    **dict.fromkeys(("array", "asarray", "tensor"), "a list is a tensor already: write [1, 2, 3]"),
    **dict.fromkeys(("unsqueeze", "expand_dims"), "write x[:, none]"),
    "T": "write transpose(x)",
    "int": "write i32(x)",
    "where": "write: if c then a else b",
    "clip": "write clamp(x, lo, hi)",
    "ones": "write 1 + zeros(shape)",
    "flatten": "write reshape(x, [-1])",
    "std": 'write sqrt(reduce((x - reduce(x, "mean")) ** 2, "mean"))',
    "lowpass": "write lpf(x, cutoff)",
    "highpass": "write hpf(x, cutoff)",
    "bandpass": "write bpf(x, cutoff)",
    "lfilter": "write filter(x, b, a)",
    "print": "to see a value, make it an output: out seen = x",
}
_NAMES = {
    **{name: f"write {name.lower()}" for name in ("True", "False")},
    **dict.fromkeys(("SR", "sr", "fs"), "write sample_rate(x)"),
    **dict.fromkeys(("t", "time"), "the time in a stream x is index(x) / sample_rate(x)"),
    "n": "a stream has no index: its last sample is delay(x, 1)",
    "None": "leave the argument out; or to add an axis, write x[:, none]",
    "none": "as a subscript, none adds an axis: x[:, none]",
    "step": "it counts the steps inside a flow",
}
_ARGUMENTS = {"dim": "axis", "keepdim": "keepdims", "freq": "cutoff"}
_MODULES = ("np", "numpy", "torch", "jnp", "math", "F", "nn", "signal", "os", "fi", "ma", "de", "no")
_IMPORT = 'ops need no import; the library is imported as in: import "std/nn"'
STATEMENTS = {
    "while": "write flow(steps=most) { until not c; ... }",
    "break": "'until c' ends a flow",
    "def": "write fn name(x) = ..., or fn name(x) { ...; return y }",
    "from": _IMPORT,
}
"""By their first word."""
PROCESS = "a program is a scene: scene Name { in x: stream<f32>; out y = x }"


def for_function(name: str) -> str:
    return _FUNCTIONS.get(name, "")


def for_name(name: str) -> str:
    return _NAMES.get(name, "")


def for_argument(callee: str, name: str, known: Collection[str]) -> str:
    if callee in _REDUCTIONS and name in ("axis", "dim"):
        return f'write reduce(x, "{callee}", axis=0)'
    return f"write {_ARGUMENTS[name]}" if _ARGUMENTS.get(name) in known else ""


def for_syntax(words: Sequence[Token], position: int) -> str:
    """For the word at which a statement stopped parsing."""
    word, before, first = words[position], words[:position], words[0]
    last, after = (before[-1] if before else None), "".join(words[position + 1 : position + 2])
    if first == "process":
        return PROCESS
    if first == "import":
        return _IMPORT
    if word == ".":
        return _for_dot(last, after)
    if word == "'" and ends_an_operand(last):
        return "write delay(x, 1)"
    if word == "~":
        return "feedback is written: let rec y = x + 0.5 * delay(y, 1)"
    depth = sum(map(depth_change, before))
    if word == ":" and "=" in before and depth == 0:
        return "a chain is written x |> lpf(1kHz)"
    if word == "if" and (not before or ends_an_operand(last)):
        return "'if' chooses a value: write if c then a else b"
    if word == "," and depth and "=" in before:
        return "a list is written in square brackets: [a, b]"
    if first == "scene" and word == "(":
        return "a scene declares its inputs inside: scene Name { in x: stream<f32>; ... }"
    if first in ("in", "param") and position > 1 and ":" not in before:
        return for_declaration(first)
    if position == 1 and first.type == "NAME" and word != "=" and after != "=":
        return for_function(first) or "a value needs 'let name =', 'out name =' or 'return' before it"
    return ""


def for_declaration(keyword: str) -> str:
    return {"in": "write it like: in x: stream<f32>", "param": "write it like: param gain: f32 = 0.5"}.get(
        keyword, ""
    )


def _for_dot(last: Token | None, member: str) -> str:
    if member == ".":
        return "there is no '...': write ':' for each axis. The batch's axes are never written"
    if not re.fullmatch(r"[A-Za-z_]\w*", member):
        return ""
    if last in _MODULES:
        return f"there are no modules: {for_function(member) or for_name(member) or f'write {member} alone'}"
    return f"values have no members: {for_function(member) or f'write {member}(x, ...)'}"
