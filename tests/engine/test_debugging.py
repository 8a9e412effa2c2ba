"""What the author of a pass or a template is shown."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from engine.toy import Folder
from kairo_tool import runtime
from kairo_tool.api import assert_matches_reference

SCENE = "scene S { in x: stream<f32>; out y = 21 * x }"
DOUBLE = 'lambda ir: print("doubling") or re.sub(r"2.100000e\\+01|0x41A80000", "4.200000e+01", ir)'
PLUGIN = """
import re
from pathlib import Path
from kairo_tool.api import Pass, hookimpl

HERE = Path(__file__).parent

@hookimpl
def kairo_passes():
    return [{}]

@hookimpl
def kairo_templates():
    return [HERE / "templates"]
"""


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    def make(passes="", **files):
        folder = Folder(tmp_path, capsys)
        folder.write(
            "toolchain.toml", '[project]\nname = "t"\nsources = ["s.kairo"]\nplugins = ["mine.py"]\n'
        )
        folder.write("s.kairo", SCENE)
        folder.write("mine.py", PLUGIN.format(passes))
        for name, text in files.items():
            folder.write(f"{name}.py", text)
        return folder

    monkeypatch.chdir(tmp_path)
    return make


def gain(device="cpu"):
    return runtime.load("build", device=device)["S"](x=[1.0])["y"][0]


@pytest.mark.parametrize("phase", ["kernels", "nvptx-early", "nvptx-late", "cpu"])
def test_a_pass_is_switched_watched_and_stopped_after(project, phase):
    target, device = ("ptx", "sim") if phase.startswith("nvptx") else ("cpu", "cpu")
    made, only = project(f'Pass("double", "{phase}", {DOUBLE}, default=True)'), ("--target", target)
    made.ok("build", *only, "--skip-pass", "double")
    assert gain(device) == 21
    for _ in range(2):
        shown = made.ok("build", *only, "--print-before", "double", "--print-after", "double").err
        before, after = shown.split("IR after double")
        assert (
            re.search(r"2.100000e\+01|0x41A80000", before)
            and "doubling" in before
            and "2.100000e+01" not in after
        )
    assert gain(device) == 42
    assert "4.200000e+01" in made.ok("opt", "s.kairo", "--until", "double", *only).out


def test_all_passes_are_printed_in_their_order(project):
    shown = project().ok("build", "--target", "ptx", "--print-after", "all").err
    names = re.findall(r"; IR after ([\w-]+)", shown)
    assert names[:4] == ["ctor-dtor", "copy-byval", "intr-range", "lower-args"] and len(names) == 10


@pytest.mark.parametrize("flag", ["--extra-pass", "--skip-pass", "--print-before", "--print-after"])
def test_an_unknown_pass_is_refused(project, flag):
    assert "did you mean 'lower-args'?" in project().refused("build", flag, "lower_args")


def test_a_test_of_a_plugin_switches_its_pass(project):
    project(f'Pass("double", "cpu", {DOUBLE})')
    assert_matches_reference(SCENE, plugins=["mine.py"], devices=["cpu"])
    with pytest.raises(AssertionError, match="S on cpu"):
        assert_matches_reference(SCENE, plugins=["mine.py"], devices=["cpu"], extra_passes=["double"])


def test_what_a_script_and_a_pipeline_print_is_shown(project):
    made = project(
        'Pass("talk", "cpu", HERE / "talk.py", True), Pass("count", "kernels", "print-op-stats", True)',
        talk="def run(module): print(len(module.definitions), 'functions')",
    )
    shown = made.ok("build", "--target", "cpu").err
    assert re.search(r"\d+ functions", shown) and "arith.mulf" in shown


@pytest.mark.parametrize(
    ("phase", "old", "new"),
    [
        ("kernels", "arith.mulf", "arith.muli"),
        ("cpu", "fmul", "fmull"),
        ("nvptx-late", "ret void", "ret i8 0"),
    ],
)
def test_ir_that_a_pass_broke_is_kept_with_the_line(project, phase, old, new):
    message = project(f'Pass("bad", "{phase}", lambda ir: ir.replace("{old}", "{new}"), True)').refused(
        "build"
    )
    path, line = re.search(r"(\S+):(\d+):\d+: error: the pass 'bad' left IR", message).groups()
    assert new in Path(path).read_text().split("\n")[int(line) - 1]


@pytest.mark.parametrize("form", ["{}", "builtin.module({})", " builtin.module( cse, builtin.module({}) )"])
def test_a_pipeline_runs_with_or_without_its_anchor(project, form):
    made = project(f'Pass("flat", "kernels", "{form.format("convert-scf-to-cf")}", True)')
    flat = made.ok("opt", "s.kairo", "--until", "flat", "--target", "cpu").out
    assert "cf.br" in flat and "scf.for" not in flat


def test_an_override_extends_the_template_that_it_hides(project):
    made = project()
    override = '{% extends "cpu/header.h.j2" %}{% block body %}/* ours */\n{{ super() }}{% endblock %}'
    made.write("templates/cpu/header.h.j2", override)
    made.ok("build", "--target", "cpu")
    header = Path("build/include/S.h").read_text()
    assert header.startswith("/* ours */") and "kairo_S_process" in header


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("{{ no_such_slot }}", "'no_such_slot' is undefined"),
        ("{% fi %}", "unknown tag 'fi'"),
        ("{{ 1 // 0 }}", "by zero"),
        ('{% include "nothing.j2" %}', "there is no template 'nothing.j2'"),
        ("these words are not an op {{ 1 }}", "a template wrote IR that is not valid"),
    ],
)
def test_a_fault_in_an_override_names_its_line(project, line, phrase):
    made = project()
    made.write("templates/cpu/module.mlir.j2", f'{{% include "cpu/module.mlir.j2" %}}\n{line}\n')
    message = made.refused("build", "--target", "cpu")
    assert "templates/cpu/module.mlir.j2:2:" in message and phrase in message and "plugin" not in message


def test_an_installed_plugin_is_locked_only_if_it_is_used(project):
    made = project()
    made.ok("build", "--target", "cpu")
    made.write("site/idle.py", PLUGIN.format('Pass("idle", "cpu", "dce")'))
    made.write("site/idle-1.0.dist-info/METADATA", "Name: idle\nVersion: 1.0\n")
    made.write("site/idle-1.0.dist-info/entry_points.txt", "[kairo]\nidle = idle\n")

    def locked_build(*flags):
        command = [sys.executable, "-m", "kairo_tool", "build", "--target", "cpu", "--locked", *flags]
        return subprocess.run(
            command, env=os.environ | {"PYTHONPATH": "site"}, capture_output=True, text=True
        )

    assert locked_build().returncode == 0
    assert "the plugin idle is new" in locked_build("--extra-pass", "idle").stderr
