"""A `var` whose type widens in a flow has the wider type from the start."""

import numpy as np
import pytest
from scipy import ndimage

from kairo_tool.ir.reference import evaluate
from support import X, assert_close, noise

x, d, t, u = noise(9), noise(9, seed=1, dtype=float), noise(2, 3, seed=2), noise(4, 5, seed=3)
ids = np.int32([1, 2, 3])
ARGUMENTS = {"x": x, "d": d, "t": t, "u": u, "ids": ids}
INPUTS = f"""{X}; in d: stream<f64>; in t: tensor<f32>[M, 3]; in u: field<f32, 2>(spacing=2)
  in ids: tensor<i32>[3]; param n: i32 = 2; param never: i32 = 0"""
LAPLACIAN = ndimage.laplace(u, mode="nearest") / 4
# The statements, and what `a` comes to.
FLOWS = {
    "stream": ("var a = 0; flow(steps=2) { a = 0.5 * a + x }", 1.5 * x),
    "long": ("var a = 1; flow(steps=40) { a = a + x }", 1 + 40 * x),
    "no_steps": ("var a = 3; flow(steps=never) { a = a + x }", np.full(9, 3, np.float32)),
    "replaced": ("var a = 3; flow(steps=n) { a = u }", u),
    "not_replaced": ("var a = 3; flow(steps=never) { a = t }", np.full_like(t, 3)),
    "tensor": ("var a = 1; flow(steps=n) { a = a * t }", t * t),
    "more_axes": ("var a = t[0]; flow(steps=n) { a = a + t }", t[0] + 2 * t),
    "field": ("var a = 0.1; flow(steps=n) { a = a + u }", 0.1 + 2 * u),
    "fraction": ("var a = 1; flow(steps=n) { a = a / 2 }", np.float32(0.25)),
    "integers": ("var a = ids; flow(steps=n) { a = a * 0.5 }", np.float32(ids / 4)),
    "half": ("var a = f16(ids); flow(steps=n) { a = a + t[0] }", np.float32(ids + 2 * t[0])),
    "wide": ("var a = x; flow(steps=n) { a = a / 3 + d }", (x.astype(float) / 3 + d) / 3 + d),
    "imaginary": ("var a = u; flow(steps=3) { a = a * complex(0, 1) }", -1j * u),
    "vector": ("var a = 1; flow(steps=n) { a = a + vec(u, -u) }", 1 + 2 * np.stack([u, -u], -1)),
    "chain": (
        "var a = 0; var b = 0; var c = x; flow(steps=4) { a = a + b; b = b + c; c = c + d }",
        6 * x.astype(float) + 4 * d,
    ),
    "nested": (
        "var a = 0; var b = 1; flow(steps=n) { flow(steps=n) { a = a + b }; b = b * u }",
        2 + 2 * u,
    ),
    "inner": (
        "var a = 0; flow(steps=n) { var b = 0; flow(steps=3) { b = b + a + u }; a = a + b }",
        15 * u,
    ),
    "used_first": (
        "var a = 0; var b = 0; flow(steps=n) { let l = laplacian(b); a = a + l; b = b + u }",
        LAPLACIAN,
    ),
    "filtered": (
        "var a = 0; var b = 0; flow(steps=2) { a = a + delay(b, 1); b = b + x }",
        np.r_[np.float32(0), x[:-1]],
    ),
    "decays": ("var a = 0; flow(steps=n) { a = 0.5 * a + u }", 1.5 * u),
    "indexed": ("var a = 1; var b = 0; flow(steps=n) { a = a + b[1, 2]; b = 2 * b + t }", 1 + t[1, 2]),
    "root": (
        "var a = -4; flow(steps=1) { a = sqrt(a) * complex(1, 0 * u) }",
        np.full(u.shape, 2j, np.complex64),
    ),
    "spectrum": ("var s = 0; flow(steps=2) { s = s + fft(x) }; let a = ifft(s)", 2 * x),
    "product": (
        "var a = 0; var b = 1; flow(steps=n) { a = a + b @ transpose(t); b = b + t }",
        (2 + t) @ t.T,
    ),
    "gains_a_unit": (
        "var a = x; var by = 0.0; flow(steps=2) { a = delay(a, by, max_delay=4); by = by + 1s / 24000 }",
        np.r_[np.zeros(2, np.float32), x[:-2]],
    ),
}


@pytest.mark.parametrize("name", FLOWS)
def test_meaning(value, name):
    body, expected = FLOWS[name]
    got = value(f"{INPUTS}; {body}; out y = a", ARGUMENTS)
    assert_close(np.broadcast_to(got, expected.shape), expected)


def test_they_build_and_run(scene):
    names = "x, d, t, u, ids, n, never"
    functions = "\n".join(f"fn {name}({names}) {{ {FLOWS[name][0]}; return a }}" for name in FLOWS)
    outputs = scene(INPUTS, *(f"out {name} = {name}({names})" for name in FLOWS), top=functions)(**ARGUMENTS)
    for name, (_, expected) in FLOWS.items():
        assert outputs[name].dtype == expected.dtype, name
        assert_close(outputs[name], expected, 1e-12 if expected.dtype == float else 1e-5)


def test_it_is_recorded_as_what_it_becomes(scene):
    s = scene("in u: field<f32, 2>; var a = 1; flow(steps=2) { out r = record(a); a = a * u }")
    assert_close(s(u=u)["r"], [np.ones_like(u), u])


def test_a_slower_stream_that_it_becomes_is_resampled(read):
    scene = read(f"""scene S {{ {X}; rate control {{ let slow = sine(0, pi / 2) }}
      var a = 0; var b = 0; flow(steps=2) {{ b = b + a * x; a = a + slow }}; out y = b }}""")
    assert_close(evaluate(scene, {"x": x})["y"], x)


def test_an_op_that_needs_an_array_is_refused_a_number_that_stays_one(refused):
    refused(f"scene S {{ {X}; var a = 0; flow(steps=2) {{ a = laplacian($a) }}; out y = a }}", "not a scalar")


def test_a_fault_in_an_imported_constant_outlives_the_first_reading(diagnose):
    source = (
        f'import "k.kairo"\nscene S {{ {X}; var a = 0; flow(steps=2) {{ let b = K; a = x }}; out y = a }}'
    )
    (message,) = diagnose(source, files={"k.kairo": "const K = 1s + 1Hz"})
    assert "cannot be combined" in message


def test_types_in_dialect_ir_are_checked_once_they_have_settled(refused):
    refused(
        """func.func @F(%x: tensor<3xf32>) -> tensor<3xf32> {
          %zero = arith.constant 0.0 : f64
          %y = kairo.schedule.flow 2, %zero {
          ^bb0(%step: i32, %a: tensor<3xf32>):
            %half = kairo.mul %a, 0.5 : tensor<3xf32>, f64 -> tensor<3xf32>
            $%wrong = kairo.neg %a : tensor<3xf32> -> tensor<4xf32>
            %sum = kairo.add %half, %x : tensor<3xf32> -> tensor<3xf32>
            kairo.schedule.yield %sum : tensor<3xf32>
          }
          return %y : tensor<3xf32>
        }""",
        "is written as tensor<4xf32>",
        main="f.mlir",
    )
