"""A scene that is too large is refused before it is parsed or inlined."""

import json

import pytest

from kairo_plugins.stages.frontend import calls, located_json, outline, tokens
from kairo_tool.ir.mlir import reader
from support import X


def doubling(first, last):
    return "".join(f"fn f{k}(x) = f{k - 1}(f{k - 1}(x))\n" for k in range(first, last + 1))


def doubling_mlir(depth):
    def function(k, body):
        return f"func.func {'private' * (k < depth)} @f{k}(%x: f32) -> f32 {{\n{body}\nreturn %y : f32 }}\n"

    call = "{} = call @f{}({}) : (f32) -> f32\n"
    bodies = [call.format("%t", k, "%x") + call.format("%y", k, "%t") for k in range(depth)]
    return "".join(map(function, range(depth + 1), ["%y = arith.negf %x : f32", *bodies]))


NESTED = "fn f0(x) = x + 1\n" + doubling(1, 30)
LINES = "let a = x + 1\n" * 110_000
SOURCES = {
    "nested.kairo": lambda: NESTED + f"scene S {{ {X}; out y = f30(x) }}",
    "constant.kairo": lambda: NESTED + "const C = f30(1)\nscene S { out y = C }",
    "flat.kairo": lambda: f"scene S {{ {X}\n{LINES} out y = a }}",
    "function.kairo": lambda: f"fn f(x) {{\n{LINES} return a }}",
    "line.kairo": lambda: f"scene S {{ {X}; out y = x{' |> tanh' * 110_000} }}",
    "constants.kairo": lambda: "".join(f"const c{k} = 1 + 2 * 3 - 4 / 5 + 6\n" for k in range(22_000)),
    "flat.json": lambda: json.dumps({"nodes": [{"id": "a", "op": "sin"}] * 110_000}),
    "flat.mlir": lambda: "func.func @F(%x: f32) {\n" + "%y = arith.negf %x : f32\n" * 110_000 + "}",
    "nested.mlir": lambda: doubling_mlir(30),
}


@pytest.mark.parametrize("name", SOURCES)
def test_it_is_refused_unparsed(diagnose, monkeypatch, name):
    for module, function in ((tokens, "statements"), (located_json, "parse"), (reader, "parse_module")):
        monkeypatch.delattr(module, function)
    (message,) = diagnose(SOURCES[name](), main=name)
    assert "beyond the limit of 100,000" in message


@pytest.mark.parametrize("use", ["scene S { out y = f24(1) }", "const C = f24(1)"])
def test_imported_functions_count(diagnose, monkeypatch, use):
    monkeypatch.delattr(calls.Calls, "spend")
    library = {"a.kairo": "fn f0(x) = x + 1\n" + doubling(1, 12)}
    (message,) = diagnose(f'import "a.kairo"\n{doubling(13, 24)}{use}', files=library)
    assert "50,331,647 ops" in message


def test_a_large_function_that_is_not_called_is_no_fault(value):
    assert value("out y = f2(0)", top=NESTED) == 4


def test_only_ops_are_counted():
    (scene,) = outline.outlines("""scene S {
      in x: stream<f32>(rate="a+b")  # a + b
      const k = [1e-5, -6dB, load("a/b.npy")]
      flow(steps=2) { out r = record(x) }  // f(x)
      out y = if (x[0] >= 1) then (-x) else x ** 2 |> tanh |> lpf(1kHz)
    }""")
    assert scene.ops == {"": 4, "if": 1, "tanh": 1, "lpf": 1}
