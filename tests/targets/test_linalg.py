"""The target `linalg`, through the stock passes of `mlir-opt` and through IREE."""

import re
from dataclasses import replace

import pytest

from corpus_scenes import SCENES, assert_agrees, mostly_slow
from kairo_tool.engine.driver import compile_project, run_until
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace
from support import X, write_project
from targets.upstream import arguments_for, with_iree, with_stock_mlir

UPSTREAM = {"arith", "cf", "complex", "func", "linalg", "math", "scf", "tensor"}
WITHOUT_STREAMS = """
    Functions Vectors Tensors Boundaries Volume Components Wave Nested Stencils Carried Axes Softmax
    FieldSlices Recorded Stretched Products Halves Plane Spirals GrayScott Heat Potential Pruned Seismic
    Smoke
""".split()  # noqa: SIM905


def exported(request):
    workspace = Workspace(replace(request, targets=("linalg",)), Listener())
    (artifact,) = run_until(workspace, "emit")
    return artifact.text, artifact.info["signature"], Workspace(request, Listener()).toolbox


def by_name(module, signature, function):
    names = [port["name"] for port in signature["outputs"]]

    def run(arguments):
        results = function(*arguments_for(module, signature, arguments))
        return dict(zip(names, results, strict=True))

    return run


@pytest.mark.parametrize("name", mostly_slow(SCENES, every=8))
def test_the_stock_pipeline_agrees_with_the_reference(tmp_path, name):
    request = Request(SCENES[name], scenes=(name,))
    module, signature, toolbox = exported(request)
    assert set(re.findall(r"^\s*(?:%\S+ = )?([a-z]+)\.[a-z]", module, re.M)) <= UPSTREAM
    assert_agrees(
        request, by_name(module, signature, with_stock_mlir(toolbox, module, tmp_path)), batches=False
    )


@pytest.mark.parametrize("name", mostly_slow(WITHOUT_STREAMS))
def test_iree_agrees_with_the_reference(name):
    pytest.importorskip("iree.compiler")
    request = Request(SCENES[name], scenes=(name,))
    module, signature, _ = exported(request)
    assert not any(port["kind"] == "stream" for port in signature["inputs"] + signature["outputs"])
    # The smallest cases have empty arrays, which IREE cannot bind.
    assert_agrees(request, by_name(module, signature, with_iree(module)), batches=False, first_case=2)


def test_a_build_writes_the_module_and_leaves_the_latency_as_other_targets_have_it(tmp_path):
    write_project(tmp_path, f"scene S {{ {X}; out y = resample(x, 44100) }}")
    manifests = {}
    for targets in (("linalg", "ptx"), ("ptx",)):
        contents = compile_project(Workspace(Request(tmp_path, targets=targets), Listener())).contents
        manifests[targets] = contents.manifest()["scenes"]["S"]["signature"]
        assert ("linalg/S.mlir" in contents.files) == ("linalg" in targets)
    assert manifests["linalg", "ptx"] == manifests["ptx",]
    assert manifests["ptx",]["latency"] > 0


def test_what_a_call_would_refuse_is_asserted(tmp_path):
    write_project(tmp_path, "scene S { in x: tensor<f32>[N]; in k: tensor<i32>[N]; out y = x[k] }")
    module, _, _ = exported(Request(tmp_path))
    assert re.search(r"cf.assert .*the index \? is out of range", module)
    assert re.search(r"cf.assert .*must agree", module)
