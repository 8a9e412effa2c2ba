"""The standard library, through the reference. The examples test more of it in compiled form."""

import numpy as np
import pytest
from scipy import ndimage, signal

from kairo_tool import graph
from kairo_tool.engine.request import Request
from kairo_tool.ir.scenes import Call, Result
from kairo_tool.verify.definitions import read_definitions
from support import RATE, X, assert_close, noise, write_project

TOP = 'import "std/audio"\nimport "std/field"\nimport "std/nn.kairo"'


def cookbook(kind, freq, gain, q):
    a, w = gain**0.5, 2 * np.pi * freq / RATE
    alpha, c = np.sin(w) / (2 * q), np.cos(w) * (-1 if kind == "high_shelf" else 1)
    if kind == "peaking":
        return [1 + alpha * a, -2 * c, 1 - alpha * a], [1 + alpha / a, -2 * c, 1 - alpha / a]
    edge, side = 2 * a**0.5 * alpha, -1 if kind == "high_shelf" else 1
    zeros = [a + 1 - (a - 1) * c + edge, side * 2 * (a - 1 - (a + 1) * c), a + 1 - (a - 1) * c - edge]
    poles = [a + 1 + (a - 1) * c + edge, side * -2 * (a - 1 + (a + 1) * c), a + 1 + (a - 1) * c - edge]
    return np.multiply(a, zeros), poles


@pytest.mark.parametrize("kind", ["peaking", "low_shelf", "high_shelf"])
def test_equalisers_are_the_cookbooks(value, kind):
    y = value(f"{X}; param g: f32 = 9dB; out y = {kind}(x, 7kHz, g, 0.9)", {"x": (x := noise(300))}, TOP)
    assert_close(y, signal.lfilter(*cookbook(kind, 7000, 10**0.45, 0.9), x.astype(float)), 1e-9)


def test_the_smoother_covers_63_percent_in_its_time(value):
    y = value(f"{X}; out y = smooth(x, 1ms)", {"x": np.ones(48)}, TOP)
    assert y[-1] == pytest.approx(1 - 1 / np.e)


def test_diffusion_solves_the_implicit_step(value):
    u = noise(9, 8)
    v = value("in u: field<f32, 2>(spacing=2); out y = diffuse(u, 3, 200)", {"u": u}, TOP)
    assert_close(v - 3 * ndimage.laplace(v, mode="nearest") / 4, u)


def test_layers(value):
    x = noise(3, 50).astype(float)
    y = value("in x: tensor<f32>[M, N]; out y = sigmoid(layer_norm(x, eps=0)) + gelu(1)", {"x": x}, TOP)
    assert_close(y, 1 / (1 + np.exp(-(x - x.mean(1)[:, None]) / x.std(1)[:, None])) + 0.8413447460685429)


def test_an_error_in_the_library_is_shown_at_the_call(refused):
    refused(TOP + f"\nscene S {{ {X}; out y = $smooth(x, 3Hz) }}", "in smooth:", "frequency")


def test_its_private_names_stay_in_it(refused):
    refused(TOP + f"\nscene S {{ {X}; out y = $_decay(x, 1s) }}", "unknown function")


def test_its_ops_stand_at_the_users_call(tmp_path):
    """Later stages, and errors of a call, report these places."""
    body = (
        "in u: field<f32, 2>\nout y = mine(x)\nout v = project(gradient(u))\nout z = high_shelf(x, 1kHz, 2)"
    )
    write_project(tmp_path, f"{TOP}\nfn mine(x) = smooth(x, 1ms)\nscene S {{ {X}; {body} }}")
    scene = read_definitions(Request(tmp_path))["S"]
    for name, line in (("y", 4), ("v", 7), ("z", 8)):
        values = graph.walk([scene.outputs[name]], lambda value: value.operands)
        assert {value.place.line for value in values if isinstance(value, Call | Result)} == {line}


def test_a_plugins_op_hides_a_built_in_one_but_not_from_the_library(build):
    plugin = """
from kairo_tool.api import Op, Operand, hookimpl
class Mine(Op):
    name, qualified_name, signature = "within", "mine.within", (Operand("x"),)
    def infer(self, site, x): return x.type
    def expand(self, builder, site, x): return x * 3
@hookimpl
def kairo_ops(): return [Mine()]
"""
    source = 'import "std/audio"\nscene S { in x: stream<f32>; out y = within(smooth(x, 0s)) }'
    scene = build(source, files={"mine.py": plugin}, config='plugins = ["mine.py"]')
    assert scene(x=[1, 2])["y"].tolist() == [3, 6]
