"""Every program of the corpus and every example, on every device, against the reference."""

import itertools
import pickle

import numpy as np
import pytest

from corpus_scenes import SCENES, SLOW_TO_BUILD, mostly_slow
from kairo_tool.engine.load import load_scenes
from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError
from kairo_tool.verify.cases import cases
from kairo_tool.verify.check import check_scene, seeded_cases
from kairo_tool.verify.definitions import read_definitions
from kairo_tool.verify.project import check_project

# Between them, these use every family of kernels.
SAMPLE = (
    "Phrase",
    "Biquads",
    "Echoes",
    "Oversampled",
    "Wave",
    "Softmax",
    "Voices",
    "Denoise",
    "Functions",
    "Halves",
)
MARKS = dict.fromkeys(SAMPLE, pytest.mark.sample) | dict.fromkeys(SLOW_TO_BUILD, pytest.mark.slow)


@pytest.mark.parametrize("name", [pytest.param(name, marks=MARKS.get(name, ())) for name in SCENES])
def test_scene_agrees_with_the_reference_and_does_not_spill(name):
    request = Request(SCENES[name], scenes=(name,))
    builds = [load_scenes(request, device, sanitize=device == "sim")[name] for device in ("cpu", "sim")]
    definition = read_definitions(request)[name]

    for verdict in check_scene(definition, builds, seeded_cases(definition, builds[0])):
        assert verdict.failures == [], verdict.device
        assert verdict.runs >= (3 if name == "LogMel" else 5)  # it needs a whole frame
    assert not any(usage["spilled"] for usage in builds[1]._executor.usage.values())


@pytest.mark.parametrize("name", mostly_slow(SCENES, every=32))
def test_vjp_agrees_with_differences_and_each_gradient_comes_alone(name):
    request = Request(SCENES[name], scenes=(name,), gradients=True)
    if not (scene := load_scenes(request, "cpu")[name]).has_gradients:
        pytest.skip("it has no float argument")
    assert [verdict.failures for verdict in check_project(request, ["cpu"])] == [[]]
    for case in itertools.islice(cases(scene), 2, 4):
        arguments = {key: value for key, value in case.arguments.items() if key != "events"}
        try:
            cotangents = {key: y for key, y in scene(**arguments).items() if y.dtype.kind in "fc"}
        except KairoError:
            continue
        together = scene.vjp(cotangents, **arguments)
        for wanted, expected in together.items():
            # A copy has none of the tables or the values that the last call left.
            alone = pickle.loads(pickle.dumps(scene)).vjp(cotangents, [wanted], **arguments)
            np.testing.assert_array_equal(alone[wanted], expected)
