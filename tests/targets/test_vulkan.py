"""The GPU kernels under a driver that is not ours: by default Mesa's llvmpipe."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from kairo_plugins.vulkan.heap import Heap
from kairo_tool.engine.load import load_scenes
from kairo_tool.engine.request import Request
from kairo_tool.runtime import KairoError
from kairo_tool.runtime.devices import open_device, usable_devices
from kairo_tool.verify.project import check_project
from support import X, noise

CORPUS = Path(__file__).parent.parent / "corpus"
# Between them, these use every template of the GPU, and every type.
SCENES = (
    "Biquads",
    "Echoes",
    "Oversampled",
    "Softmax",
    "Voices",
    "Functions",
    "Halves",
    "Bands",
    "Recorded",
    "FieldSlices",
)


@pytest.fixture
def device():
    if "vulkan" not in usable_devices():
        (pytest.fail if os.environ.get("KAIRO_REQUIRE_VULKAN") else pytest.skip)(
            "needs wgpu and a Vulkan driver"
        )
    return "vulkan"


@pytest.mark.parametrize("name", SCENES)
def test_a_scene_is_valid_and_agrees_with_the_reference(device, name, tmp_path):
    (verdict,) = check_project(Request(CORPUS, scenes=(name,)), [device])
    assert verdict.failures == [] and verdict.runs >= 5
    files = load_scenes(Request(CORPUS, scenes=(name,)), device)[name]._recipe[0]
    (tmp_path / "s.spv").write_bytes(files.files[files.target["path"]])
    if shutil.which("spirv-val") or os.environ.get("KAIRO_REQUIRE_VULKAN"):
        subprocess.run(["spirv-val", "--target-env", "vulkan1.1", tmp_path / "s.spv"], check=True)


def test_the_driver_cannot_rewrite_arithmetic(scene):
    got = scene(X, "out a = (x + 1e8) - 1e8", "out b = 0 * x", "out c = x != x", "out s = sin(x)")(
        x=[1, np.inf, np.nan]
    )
    np.testing.assert_array_equal(
        [got[k] for k in "abc"], [[0, np.inf, np.nan], [0, np.nan, np.nan], [0, 0, 1]]
    )
    np.testing.assert_array_max_ulp(got["s"], np.float32([np.sin(1), np.nan, np.nan]), 2)


def test_what_cannot_be_exact_is_refused_and_the_device_goes_on(scene):
    s = scene(X, "out y = sin(x) + x % 0.001")
    for x, words in (([-2e5], "sin, cos or tan|'%'"), ([9e4], "'%' met a quotient")):
        with pytest.raises(KairoError, match=words):
            s(x=x)
    assert s(x=[0])["y"] == 0


def test_a_long_loop_is_right_or_refused(scene):
    s = scene(X, "let r = x[::-1]", "let rec y = max(r, delay(y, 1))", "out y = y")
    x = np.arange(200000, 0, -1, dtype=np.float32)
    try:
        assert (s(x=x)["y"] == x[::-1]).all()
    except KairoError as error:
        assert "cut a kernel's loop short" in str(error)


def test_more_blocks_than_one_dispatch_takes(scene):
    x = noise(70000, 129)
    assert (scene(X, "out y = 2 * x")(x=x)["y"] == 2 * x).all()


def test_a_missing_feature_or_too_little_memory_is_named(scene, monkeypatch):
    driver, _ = open_device("vulkan")
    with pytest.raises(KairoError, match="out of memory"):
        driver.allocate(1 << 33)
    monkeypatch.setattr(driver, "features", {"shader-int64"})
    assert scene(X, "out y = x + 1")(x=[1])["y"] == 2
    with pytest.raises(KairoError, match="lpf needs f64, and the device lacks the feature shader-f64"):
        scene(X, "out y = lpf(x, 1kHz)")
    monkeypatch.setitem(driver.limits, "max-compute-invocations-per-workgroup", 128)
    message = "needs 256 threads, and the device's max-compute-invocations-per-workgroup is 128"
    with pytest.raises(KairoError, match=message):
        scene(X, "out y = x + 2")


def test_the_heap_joins_what_is_returned():
    heap = Heap(256 * 5)
    blocks = [heap.allocate(size) for size in (0, 1, 256, 200)]
    assert [block.address for block in blocks] == [256, 512, 768, 1024] and heap.allocate(1) is None
    for k in (1, 3, 0, 2):
        blocks[k] = None
    assert heap.allocate(1024).address == 256
