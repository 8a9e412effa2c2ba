"""The corpus and the examples, in the forms that tests of the compiler's middle need."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest

from kairo_plugins.stages.lower import lowered
from kairo_tool.engine.driver import run_until
from kairo_tool.engine.load import load_scenes
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.workspace import Workspace
from kairo_tool.errors import KairoError
from kairo_tool.ir.mlir.reader import read_scenes
from kairo_tool.verify.cases import Case
from kairo_tool.verify.check import seeded_cases
from kairo_tool.verify.definitions import read_definitions
from kairo_tool.verify.expectation import Expectation

ROOT = Path(__file__).parent.parent
SCENES = {
    name: project
    for project, sources in ((ROOT / "tests/corpus", "*.kairo"), (ROOT, "examples/*.kairo"))
    for source in sorted(project.glob(sources))
    for name in re.findall(r"^scene (\w+)", source.read_text(), re.MULTILINE)
}


SLOW_TO_BUILD = (
    "AxisAttributes",
    "NestedCycles",
    "Plane",
    "Potential",
    "Rearranged",
    "Spectra",
    "WholeSignal",
)


def mostly_slow(names, every=4):
    """CI takes a sample, for the ways of running that come after `cpu` and `sim`."""
    return [
        pytest.param(name, marks=[pytest.mark.slow] * bool(k % every or name in SLOW_TO_BUILD))
        for k, name in enumerate(names)
    ]


def after_each_pass(request):
    """The request's one scene in primitives, by the name of the pass of `lower` that has just run."""
    workspace = Workspace(request, Listener())
    (dialect,), plugins = run_until(workspace, "spa"), workspace.plugins
    (scene,) = read_scenes(dialect.text, plugins.ops, workspace.settings.rates, blobs=dialect.files)
    return dict(lowered(scene, plugins.rewrites, plugins.primitives))


def assert_agrees(request, run, batches, first_case=0):
    """`run(arguments)` gives the reference's outputs on the seeded cases that are small, and that it
    takes."""
    (name,) = request.scenes
    build, definition, compared = load_scenes(request, "cpu")[name], read_definitions(request)[name], 0
    for case in itertools.islice(seeded_cases(definition, build), first_case, 4):
        arguments = {key: value for key, value in case.arguments.items() if key not in ("events", "options")}
        if case.batch and not batches:
            arguments = {
                key: value[0] if _has_batch(build, key, value) else value for key, value in arguments.items()
            }
        # Another compiler gets a param as a tensor of its declared type.
        arguments |= {key: np.asarray(arguments[key], param.dtype)[()] for key, param in build.params.items()}
        expected = Expectation(definition, build, Case(case.label, arguments))
        try:
            build(**arguments, options={"channels": "first"})
        except KairoError:
            continue
        assert expected.refusal is None
        for output, got in run(arguments).items():
            comparison = expected.compare(output, got)
            assert comparison.passed, f"{output} {comparison.detail}, with {case.label}"
            compared += 1
    assert compared


def _has_batch(build, name, value):
    return np.ndim(value) > (build.inputs[name].own_axes if name in build.inputs else 0)
