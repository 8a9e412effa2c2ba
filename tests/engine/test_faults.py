"""What a build says when sources, plugins or tools are at fault."""

import os
import signal
import subprocess
from importlib.metadata import EntryPoint

import pytest

from engine.toy import CONFIG, fake_llvm
from kairo_tool.engine import plugins

HOOK = "from kairo_tool.engine.hooks import hookimpl\n@hookimpl\n"
OP = "__import__('types').SimpleNamespace"


def with_plugin(toy, code):
    toy.write("extra.py", code)
    toy.write("toolchain.toml", CONFIG.replace('"toy.py"', '"toy.py", "extra.py"'))


def test_a_diagnostic_shows_its_line_and_caret(toy):
    toy.write("src/main.toy", "A = fine\nB = \t\u97f3 bad")
    assert toy.refused("build").splitlines() == [
        "src/main.toy:2:8: error: 'bad' is banned",
        "   2 | B =     \u97f3 bad",
        "     |            ^^^",
    ]


def test_a_long_line_is_cut_around_the_caret(toy):
    toy.write("src/main.toy", "A = " + "word " * 5000 + "bad" + " word" * 5000)
    _, line, caret = toy.refused("build").splitlines()
    assert len(line) < 140 and caret.index("^^^") == line.index("bad")


def test_paths_are_relative_to_the_current_folder(toy):
    toy.write("src/main.toy", "A = bad")
    assert toy.refused("-C", "src", "build").startswith("main.toy:1:5: error")


def test_the_errors_of_all_sources_come_in_the_order_of_the_sources(toy):
    toy.write("src/a.toy", "C = bad\nD = odd")
    toy.write("src/b.toy", "no equals\nnor here")
    toy.write("src/c.toy", b"caf\xe9")
    toy.write("src/d.toy", "E = bad")
    for jobs in ("1", "4"):
        lines = [line for line in toy.refused("build", "-j", jobs).splitlines() if not line.startswith(" ")]
        assert [line.split(": ")[0] for line in lines] == [
            *("src/a.toy:1:5", "src/a.toy:2:5", "src/b.toy:1:1", "src/b.toy:2:1", "error", "src/d.toy:1:5")
        ]
        assert "src/c.toy is not UTF-8" in lines[4]


def test_two_scenes_of_one_name_are_both_shown(toy):
    toy.write("src/other.toy", "\nB = again")
    error = toy.refused("build")
    assert "src/other.toy:2:1: error: there are two scenes named 'B'" in error
    assert "src/main.toy:2:1: note:" in error


@pytest.mark.parametrize(
    "arguments,words",
    [
        (["Alpa"], "did you mean 'Alpha'?"),
        (["--target", "lout"], "did you mean 'loud'?"),
        (["-D", "GIAN=2"], "did you mean 'GAIN'?"),
        (["-D", "GAIN"], "as in -D GAIN=2"),
        (["-D", "GAIN=1", "-D", "GAIN=2"], "given twice"),
        (["-C", "nowhere"], "nowhere"),
    ],
)
def test_unknown_names_on_the_command_line(toy, arguments, words):
    toy.write("src/main.toy", "Alpha = $GAIN")
    assert words in toy.refused("build", *arguments)


def test_a_missing_file_is_named_and_found_once_it_is_there(toy):
    (toy.root / "lib.txt").rename("libs.txt")
    assert "there is no file lib.txt; did you mean 'libs.txt'?" in toy.refused("build")
    toy.write("lib.txt", "back")
    toy.ok("build")


def test_a_stage_that_raises_is_named_by_its_plugin(toy, monkeypatch):
    toy.write("src/main.toy", "A = crash")
    assert "plugin 'toy.py' failed in stage 'vet' for A: ZeroDivisionError: the toy broke" in toy.refused(
        "build"
    )
    monkeypatch.setenv("KAIRO_DEBUG", "1")
    assert 'toy.py", line' in toy.kairo("build").err


def test_an_op_that_raises_is_blamed_rather_than_the_stage_that_called_it(toy):
    with_plugin(
        toy, HOOK + f"def kairo_ops(): return [{OP}(name='f', qualified_name='x.f', go=lambda: 1 / 0)]"
    )
    code = (toy.root / "toy.py").read_text()
    toy.write("toy.py", code.replace("artifact.text.upper()", "context.ops[0].go()"))
    assert "plugin 'extra.py' failed in stage 'loud'" in toy.refused("build")


@pytest.mark.parametrize(
    "code,words",
    [
        ("import no_such_module", "no_such_module"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        (HOOK + "def kairo_stages(): raise ValueError('no stages today')", "no stages today"),
        (HOOK + "def kairo_stages(): return [int]", "not an instance of Stage"),
        (HOOK + "def kairo_stagez(): return []", "kairo_stagez"),
    ],
)
def test_a_plugin_that_cannot_be_loaded(toy, code, words):
    with_plugin(toy, code)
    error = toy.refused("build")
    assert "plugin 'extra.py' cannot be loaded" in error and words in error


def test_an_installed_plugin_that_cannot_be_loaded(toy, monkeypatch):
    entry = EntryPoint("wavelets", "kairo_no_such_package.ops", "kairo")
    monkeypatch.setattr(plugins.metadata, "entry_points", lambda group: [entry])
    assert "plugin 'wavelets' cannot be loaded: ModuleNotFoundError" in toy.refused("build")


def test_a_clash_of_stages_names_both_plugins(toy):
    with_plugin(toy, (toy.root / "toy.py").read_text())
    error = toy.refused("build")
    assert "stage 'parse' is defined twice" in error and "'toy.py'" in error and "'extra.py'" in error


@pytest.mark.parametrize(
    "ops,clash",
    [
        ([("f", "a.f"), ("f", "b.f")], "f"),
        ([(None, "a.f"), ("g", "a.f")], "a.f"),
        ([(None, "a.f"), (None, "b.f")], None),
    ],
)
def test_ops_clash_by_either_name(toy, ops, clash):
    with_plugin(toy, HOOK + f"def kairo_ops(): return [{OP}(name=n, qualified_name=q) for n, q in {ops}]")
    if clash:
        assert f"op '{clash}' is defined twice" in toy.refused("build")
    else:
        toy.ok("build")


def test_a_failing_tool_gives_the_command_that_repeats_it(toy, tmp_path):
    fake_llvm(tmp_path / "llvm", body='echo "cannot digest $(cat "$1")" >&2; exit 3')
    error = toy.refused("build", "B")
    assert "in stage 'soft' for B: opt failed with status 3\n  cannot digest soft: two" in error
    repeated = subprocess.run(error.split("to repeat it: ")[1], shell=True, capture_output=True, text=True)
    assert (repeated.returncode, repeated.stderr) == (3, "cannot digest soft: two\n")


def test_a_missing_llvm_is_reported_once_and_does_not_stop_check(toy, tmp_path):
    (tmp_path / "llvm/llc").unlink()
    assert toy.refused("build").count("lacks llc") == 1
    assert "Checked 2 scenes: no errors" in toy.ok("check").err


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_tools_and_writes_no_bundle(toy, tmp_path, interrupt):
    os.mkfifo(tmp_path / "pipe")
    fake_llvm(tmp_path / "llvm", body=f"exec sleep 1000 > {tmp_path}/pipe")
    build = toy.spawn("build", "A", prelude="import signal; signal.signal(2, signal.default_int_handler)\n")
    with (tmp_path / "pipe").open() as pipe:  # opens once the tool runs, and ends when it does
        build.send_signal(interrupt)
        assert pipe.read() == ""
    assert (build.communicate()[1].strip(), build.returncode) == ("", 130)
    assert not (toy.root / "build").exists() and not list(tmp_path.glob("kairo-opt-*"))
