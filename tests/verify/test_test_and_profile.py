"""`kairo test` and `kairo profile`, on good builds and on builds with a planted fault."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

from engine.toy import Folder
from kairo_tool import runtime
from kairo_tool.errors import SizeError
from support import X, noise, write_project

GAIN = f"scene S {{ {X}; param gain: f32 = 0.5; out y = x * gain }}"
LOW_PASS = f"scene S {{ {X}; out y = lpf(x, 1kHz) }}"
PLUGIN = """import re

from kairo_tool.api import Pass, hookimpl


def plant(text):
    planted, count = re.subn({right!r}, {wrong!r}, text)
    assert count
    return planted


@hookimpl
def kairo_passes():
    return [Pass("plant", "kernels", plant, default=True)]
"""


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    write_project(tmp_path, GAIN)
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path, capsys)


def test_a_good_scene_passes_with_its_worst_error_and_a_junit_report(project):
    write_project(project.root, LOW_PASS)
    *lines, summary = project.ok("test", "--junit", "report.xml").out.splitlines()
    assert summary == "2 passed, 0 failed"
    for device, line in zip(("cpu", "sim"), lines, strict=True):
        pattern = rf"ok   S on {device}: worst error (\S+) in 'y' at \[[\d, ]+\]: (\S+), .* has (\S+) \(x .*"
        error, got, expected = map(float, re.fullmatch(pattern, line).groups())
        assert 0 < error < 1e-5
        assert got == pytest.approx(expected, abs=1e-5)
    suite = ElementTree.parse("report.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "0")
    assert [(case.get("name"), case.get("classname")) for case in suite] == [("S", "cpu"), ("S", "sim")]


def test_given_inputs_and_params_replace_the_seeded_ones(project):
    np.save("x.npy", np.array([0, 3, 0], np.float32))
    out = project.ok("test", "S", "--device", "cpu", "-i", "x=x.npy", "-p", "gain=0.1").out
    assert re.search(r"'y' at \[1\]: 0\.3000000\d+, and the reference has 0\.3\d* \(the given inputs", out)
    assert "-p gain=0.1" in project.ok("test", "--device", "cpu", "-p", "gain=0.1").out
    assert "did you mean 'gain'" in project.refused("test", "--device", "cpu", "-p", "gian=1")


def moved_bound(which, by):
    """A pattern and its replacement, which move the start (2) or the stop (3) of every loop."""
    return (
        r"scf\.for (%v\d+) = (\S+) to (\S+) step",
        rf"\1_by = arith.constant {by} : i64\n\1_moved = arith.addi \{which}, \1_by : i64\n"
        + (r"scf.for \1 = \1_moved to \3 step" if which == 2 else r"scf.for \1 = \2 to \1_moved step"),
    )


FAULTS = {
    "GPU loops one too long": (GAIN, "sim", moved_bound(3, 1), "out-of-bounds"),
    "GPU loops one too short": (GAIN, "sim", moved_bound(3, -1), "nan"),
    "CPU loops start one late": (GAIN, "cpu", moved_bound(2, 1), "at [0]: nan"),
    "no barriers in a scan": (LOW_PASS, "sim", (r"gpu\.barrier", ""), "data race"),
}


@pytest.mark.parametrize(("source", "device", "change", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_planted_in_a_kernel_fails(project, source, device, change, words):
    planted = {"fault.py": PLUGIN.format(right=change[0], wrong=change[1])}
    write_project(project.root, source, files=planted, config='plugins = ["fault.py"]')
    done = project.kairo("test", "--device", device, "--junit", "report.xml")
    assert done.status == 1
    assert done.out.startswith(f"FAIL S on {device}\n"), done.err
    assert words in done.out, done.out
    assert words in ElementTree.parse("report.xml").find("testsuite/testcase/failure").text


def test_a_refusal_in_blocks_is_a_failure(project, monkeypatch):
    def refuse(stream):
        raise SizeError("planted")

    monkeypatch.setattr(runtime.Stream, "flush", refuse)
    done = project.kairo("test", "--device", "cpu")
    assert (done.status, "in blocks: planted" in done.out) == (1, True)


def test_state_lost_between_blocks_is_a_failure(project, monkeypatch):
    write_project(project.root, LOW_PASS)
    process = runtime.Stream.process

    def forgetful(stream, **given):
        stream.reset()
        return process(stream, **given)

    monkeypatch.setattr(runtime.Stream, "process", forgetful)
    done = project.kairo("test", "--device", "cpu")
    assert (done.status, "in blocks)" in done.out) == (1, True)


def test_refused_sizes_are_shown_and_fail_if_another_device_takes_them(project, monkeypatch):
    call = runtime.Scene.__call__

    def choosy(scene, **given):
        if scene.device == "cpu" and given["x"].shape == (7,):
            raise SizeError("planted")
        return call(scene, **given)

    monkeypatch.setattr(runtime.Scene, "__call__", choosy)
    assert "skipped x (7,): planted" in project.ok("test", "--device", "cpu").out
    assert project.kairo("test").out.startswith("FAIL S on cpu\n     x (7,): planted\nok   S on sim")


def test_profile_shows_time_on_cpu_and_counters_on_sim(project):
    np.save("x.npy", noise(4096))
    printed = project.ok("profile", "S", "-i", "x=x.npy", "--gpu", "a100").out
    cpu_table, cpu_remark, sim_table, caveat, sim_remark = printed.strip().split("\n\n")
    assert cpu_remark == "  map0: writes the output 'y'\n    from main.kairo:1"
    assert sim_remark == cpu_remark.replace("map0", "y_mul_map0")
    assert re.fullmatch("  For an A100.* A time is a lower bound, not a measurement.", caveat)
    assert [table.split(",")[0] for table in (cpu_table, sim_table)] == ["S on cpu", "S on sim"]
    assert re.search(r"occupancy +100%\n +limited by +warps\n.*\n +bound by +memory", sim_table)
    cpu, sim = (
        {
            label: float(cell.replace(",", ""))
            for label, cell in re.findall(r"(?m)^  (\w+) +([\d,.]+)$", table)
        }
        for table in (cpu_table, sim_table)
    )
    assert (list(cpu), cpu["launches"]) == (["launches", "microseconds"], 1)
    assert (sim["launches"], sim["flops"], sim["spilled"]) == (1, 4096, 0)
    assert 2 * 4 * 4096 <= sim["dram_bytes"] <= 2 * 4 * 4096 + 64
    assert 0 < sim["registers"] <= 64
    assert "microseconds" not in sim


def test_profile_of_a_scene_with_gradients_and_kept_coefficients(tmp_path, monkeypatch, capsys):
    source = f"scene S {{ {X}; param f: f32 = 1kHz; out y = lpf(x, f) }}"
    write_project(tmp_path, source, config='gradients = ["S"]')
    monkeypatch.chdir(tmp_path)
    folder = Folder(tmp_path, capsys)
    assert "writes the output 'y'" in (printed := folder.ok("profile", "S", "--device", "cpu").out)
    assert "writes the output 'x'" not in printed
    assert folder.ok("test", "--gradients", "--device", "cpu").out.startswith("ok   S's gradients on cpu")
    assert "no scene named 'S_vjp'" in folder.kairo("build", "S_vjp").err
