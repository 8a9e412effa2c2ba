"""The GPU kernels under a driver that is not ours: by default Mesa's llvmpipe."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from kairo_plugins.devices.vulkan.heap import Heap
from kairo_tool.codegen.vector_math import division, floats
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


@pytest.mark.parametrize(("name", "dtype", "ulps"), [("f32", np.float32, 2), ("f64", np.float64, 2 << 29)])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_quotient_is_exact_though_the_drivers_is_not(scene, monkeypatch, tmp_path, name, dtype, ulps, sign):
    def inexact(a, b, own=division.estimate):
        return (floats.bits_of(own(a, b)) + sign * ulps).bitcast(a.dtype)

    monkeypatch.setattr(division, "estimate", inexact)
    monkeypatch.setenv("KAIRO_CACHE_DIR", str(tmp_path))
    rng = np.random.default_rng(0)
    b = np.r_[1:1000, rng.normal(size=9000) * 10 ** rng.uniform(-15, 15, 9000)].astype(dtype)
    a = (b * np.r_[np.ones(999), rng.integers(1, 999, 4000), rng.normal(size=5000)]).astype(dtype)
    ports = f"in a: stream<{name}>; in b: stream<{name}>  # off by {sign * ulps} ulp"
    got = scene(ports, "out q = a / b", "out whole = floor(a / b)", "out rest = a % b")(a=a, b=b)
    np.testing.assert_array_equal(got["q"], a / b)
    np.testing.assert_array_equal(got["whole"], np.floor(a / b))
    np.testing.assert_array_equal(got["rest"], a % b)


def test_quotients_at_the_ends_of_the_range(scene):
    values = np.float32([0, -0.0, 1, -3, 3e38, 2e-30, np.inf, np.nan])
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        expected = a / b
    got = scene("in a: stream<f32>; in b: stream<f32>", "out q = a / b")(a=a, b=b)["q"]
    np.testing.assert_allclose(got, expected, rtol=0, atol=np.finfo(np.float32).tiny)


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
