"""Every constant reaches the kernels bit for bit."""

import numpy as np
import pytest
from xdsl.parser import Parser

from kairo_tool.engine.request import Request
from kairo_tool.ir.mlir.attributes import from_attribute, to_attribute
from kairo_tool.ir.mlir.dialect import context
from kairo_tool.ir.reference import evaluate
from kairo_tool.verify.project import check_project
from support import X, write_project

AWKWARD = [np.inf, -np.inf, np.nan, -0.0, 0.0, 1000001, 1048576, 2.0**53 - 1, 1e22, 1e300, 5e-324, 0.1, 1 / 3]
RANDOM = np.random.default_rng(0).integers(2**63, size=101).view(float)
ARRAYS = {
    "few": np.array(AWKWARD),
    "many": np.resize(AWKWARD, 101),
    "beside the text": np.resize(AWKWARD, 9000),
    "random": RANDOM[:100].reshape(10, 10),
    "zeros": np.array([0.0, -0.0]),
    "many zeros": np.resize([-0.0, 0.0], 200),
    "one infinity": np.full((20, 20), -np.inf),
    "one whole number": np.full(1, 1234567.0),
    "complex": np.array([*AWKWARD, 1]).view(complex),
}


def assert_same_bits(got, expected):
    assert np.asarray(got, expected.dtype).tobytes().hex() == expected.tobytes().hex()


@pytest.mark.parametrize("name", ARRAYS)
def test_an_array_passes_through_the_text(read, name):
    scene = read('scene S { out y = load("a.npy") }', files={"a.npy": ARRAYS[name]})
    assert_same_bits(evaluate(scene, {})["y"], ARRAYS[name])


@pytest.mark.parametrize("number", [1000001.0, 2.0**53 - 1, 1e22, 1e300, 5e-324, 1e-5, 1 / 3])
def test_a_number_passes_through_the_text_wherever_it_stands(read, number):
    scene = read(f"""scene S {{
      param p: f64 = {number}; at 1s {{ p = -{number} }}
      in u: field<f64, 2>(spacing={number}, origin=-{number})
      out literal = {number}; out origin = coords(u, 0); out weight = stencil(u, [[{number}]])
    }}""")
    assert (scene.params[0].default, scene.fences[0].value) == (number, -number)
    outputs = evaluate(scene, {"u": np.ones((1, 1))})
    assert (outputs["literal"], outputs["weight"]) == (number, number)
    assert outputs["origin"] == 0.5 * number - number


def test_constants_reach_the_kernels(scene):
    outputs = scene(
        "in x: tensor<f64>[13]; in z: tensor<f32>[3]; param p: f64 = 1234567891",
        'out y = load("a.npy") - x; out whole = z + [0.5, 1000001, 1048576]',
        "out scalars = vec(p, -1 / 0 - x[0], -0.0 - x[0], 9007199254740991 - x[0])",
        files={"a.npy": ARRAYS["few"]},
    )(x=np.zeros(13), z=np.zeros(3))
    assert repr(outputs["y"].tolist()) == repr(ARRAYS["few"].tolist())
    assert outputs["whole"].tolist() == [0.5, 1000001, 1048576]
    assert_same_bits(outputs["scalars"], np.array([1234567891, -np.inf, -0.0, 2**53 - 1]))


@pytest.mark.parametrize("value", [10**19, -(2**63), 2**80, -0.0, np.inf, 1e22, 'é "\\\n', [1e7 + 1, np.nan]])
def test_an_attribute_passes_through_the_text(value):
    parsed = Parser(context([], with_arithmetic=False), str(to_attribute(value))).parse_attribute()
    assert repr(from_attribute(parsed)) == repr(value)


DAMAGE = """
from dataclasses import replace
from kairo_tool.api import Stage, hookimpl

class Damage(Stage):
    name, routes, order = "damage", {"dialect": ("dialect",)}, 15

    def run(self, context, artifact, options):
        return [replace(artifact, text=artifact.text.replace("2.5", "3.5"))]

@hookimpl
def kairo_stages():
    return [Damage()]
"""


def test_the_reference_does_not_read_the_text(tmp_path):
    source = f"scene S {{ {X}; out y = 2.5 * x }}"
    write_project(tmp_path, source, files={"damage.py": DAMAGE}, config='plugins = ["damage.py"]')
    (verdict,) = check_project(Request(tmp_path), ["cpu"])
    assert verdict.failures
