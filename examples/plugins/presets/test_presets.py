import subprocess
import sys

import numpy as np

from kairo_tool import runtime

PRESET = (
    "Preamp: -6 dB\nFilter 1: ON PK Fc 1000 Hz Gain 9.0 dB Q 2\nFilter 2: OFF LSC Fc 90 Hz Gain 3 dB Q 0.7\n"
)


def build(folder, preset):
    (folder / "toolchain.toml").write_text('project = { name = "t", sources = ["*.eq"] }')
    (folder / "Phones.eq").write_text(preset)
    command = [sys.executable, "-m", "kairo_tool", "build", "Phones", "--target", "cpu", "-C", folder]
    return subprocess.run(command, capture_output=True, text=True).stderr


def test_a_preset_is_a_scene(tmp_path):
    assert "Built 1 scene" in build(tmp_path, PRESET)
    y = runtime.load(tmp_path / "build")["Phones"](x=np.eye(1, 48000)[0])["y"]
    np.testing.assert_allclose(20 * np.log10(abs(np.fft.rfft(y)[[0, 1000]])), [-6, 3], atol=1e-3)


def test_faults_are_shown_at_their_lines(tmp_path):
    assert "Phones.eq:4:1: error: expected a preamp" in build(tmp_path, PRESET + "Delay: 5 ms")
    assert "Phones.eq:2:" in build(tmp_path, PRESET.replace("1000 Hz", "90000 Hz"))
