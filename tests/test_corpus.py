"""Every program of the corpus and every example, on every device, against the reference."""

import pytest

from corpus_scenes import SCENES
from kairo_tool.engine.load import load_scenes
from kairo_tool.engine.request import Request
from kairo_tool.verify.check import check_scene, seeded_cases
from kairo_tool.verify.definitions import read_definitions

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


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.sample] * (name in SAMPLE)) for name in SCENES]
)
def test_scene_agrees_with_the_reference_and_does_not_spill(name):
    request = Request(SCENES[name], scenes=(name,))
    builds = [load_scenes(request, device, sanitize=device == "sim")[name] for device in ("cpu", "sim")]
    definition = read_definitions(request)[name]

    for verdict in check_scene(definition, builds, seeded_cases(definition, builds[0])):
        assert verdict.failures == [], verdict.device
        assert verdict.runs >= (3 if name == "LogMel" else 5)  # it needs a whole frame
    assert not any(usage["spilled"] for usage in builds[1]._executor.usage.values())
