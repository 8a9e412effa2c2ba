"""What a plugin's author is given: the start of a package, a helper for its tests, and devices."""

import runpy

import pytest

from engine.toy import Folder
from kairo_tool.api import assert_matches_reference
from support import X, write_project

SCENE = f"scene S {{ {X}; out y = emphasis(x) }}"
DEVICE = """
from kairo_tool.api import Device, hookimpl
from kairo_tool.runtime.sim import SimDriver

@hookimpl
def kairo_devices():
    return [Device("pausing", "ptx", SimDriver, longest_segment=500), Device("broken", "ptx", lambda: 1 / 0)]
"""


@pytest.fixture
def started(tmp_path, capsys):
    Folder(tmp_path, capsys).ok("init", "--plugin", tmp_path / "kairo-my-ops")
    return tmp_path / "kairo-my-ops/kairo_my_ops.py"


def test_a_new_plugin_is_right_and_the_helper_finds_a_wrong_one(started):
    runpy.run_path(str(started.with_name("test_my_ops.py")))
    assert_matches_reference(SCENE, ["cpu", "sim"], plugins=[started])
    started.write_text(started.read_text().replace("delay(x, 1)", "delay(x, 2)"))
    with pytest.raises(AssertionError, match="S on cpu: error"):
        assert_matches_reference(SCENE, ["cpu"], plugins=[started])


def test_a_plugin_for_a_later_api_is_refused_by_name(toy):
    toy.write("toy.py", (toy.root / "toy.py").read_text() + "KAIRO_API = 99")
    assert "plugin 'toy.py' cannot be loaded: it is for version 99" in toy.refused("build")


def test_a_project_has_its_own_device(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("kairo_tool.runtime.devices._of_plugins", {})
    monkeypatch.setattr("kairo_tool.runtime.devices._add_installed", lambda: None)
    source = f"scene S {{ {X}; out y = lpf(x, 1kHz) }}"
    write_project(tmp_path, source, files={"device.py": DEVICE}, config='plugins = ["device.py"]')
    folder, file = Folder(tmp_path, capsys), tmp_path / "main.kairo"
    assert "ok   S on pausing" in folder.ok("test", file, "--device", "pausing").out
    assert "'broken' cannot be opened: ZeroDivisionError" in folder.refused(
        "test", file, "--device", "broken"
    )
