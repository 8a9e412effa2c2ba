"""A plugin's primitives, rewrites, kernels and targets."""

from pathlib import Path

import pytest

from engine.toy import Folder
from kairo_tool import runtime
from support import write_project

PLUGIN = Path(__file__).with_name("middle_plugin.py").read_text()
SOURCE = """scene S {
  in x: tensor<f32>[N]
  let negative = -cube(x)
  out y = -negative
}
scene Total { in x: tensor<f32>[N]; out y = reduce(x, "sum") }"""


@pytest.fixture
def project(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_project(tmp_path, SOURCE, files={"mine.py": PLUGIN}, config='plugins = ["mine.py"]')
    return Folder(tmp_path, capsys)


def test_a_primitive_is_fused_and_a_kernel_has_the_sizes_that_it_claims(project):
    project.ok("build", "--target", "cpu")
    scenes = runtime.load("build")
    assert scenes["S"](x=range(20))["y"].tolist() == [k**3 for k in range(20)]
    assert [scenes["Total"](x=[1] * n)["y"] for n in (3, 4)] == [-1, 4]


def test_a_target_gets_the_rewritten_program(project):
    project.ok("build", "--target", "names")
    assert Path("build/names/S.txt").read_text() == "input power output"
    assert "= power %0 {exponent=3} : f32[" in project.ok("opt", "main.kairo", "--until", "lower").out


def test_a_changed_kernel_is_built_again(project):
    project.ok("build", "--target", "cpu")
    project.write("mine.py", PLUGIN.replace("constant(-1,", "constant(-2,"))
    project.ok("build", "--target", "cpu")
    assert runtime.load("build")["Total"](x=[1])["y"] == -2


@pytest.mark.parametrize(
    ("target", "message"),
    [("ptx", "no plugin has a gpu kernel for the primitive 'power'"), ("linalg", "'power'")],
)
def test_a_target_that_cannot_compute_it_names_the_primitive(project, target, message):
    assert message in project.refused("build", "--target", target)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("return [Power]", "return []", "no plugin gives its primitive through kairo_primitives"),
        (
            "operands[0].operands[0] if",
            "node(Power(2), old.dtype, (), *operands) if",
            "the pass 'cancel-negations'",
        ),
        ("constant(-1, home.dtype)", "TASK", "is stored in a buffer of"),
        ("class Power(Primitive):", "class Power(Primitive):\n    name = 'shift'", "'shift'"),
    ],
)
def test_a_plugins_fault_is_a_message(project, right, wrong, message):
    project.write("mine.py", PLUGIN.replace(right, wrong))
    assert message in project.refused("build", "--target", "cpu")
