"""The commands that need no device, on the toy compiler."""

import pytest

from kairo_tool.project.config import Config


def test_json_messages(toy):
    toy.write("src/main.toy", "A = odd")
    messages = toy.messages("--target", "loud")
    assert [m["reason"] for m in messages] == [*["stage"] * 4, "diagnostic", "artifact", "finished"]
    assert messages[4]["place"] == {"file": "src/main.toy", "line": 1, "column": 5, "length": 3, "rounds": ""}
    assert messages[5]["files"] == ["build/loud/A.txt"]
    assert toy.messages("--target", "loud")[4:6] == messages[4:6]
    toy.write("src/main.toy", "A = bad")
    *_, error, finished = toy.messages()
    assert (error["severity"], error["message"], finished["success"]) == ("error", "'bad' is banned", False)


def test_check_finds_late_errors_and_writes_no_bundle(toy):
    toy.write("src/main.toy", "A = odd")
    assert "Checked 1 scene: no errors, 1 warning" in toy.ok("check").err
    toy.write("src/main.toy", "A = bad")
    assert "'bad' is banned" in toy.refused("check")
    assert not (toy.root / "build").exists()


@pytest.mark.parametrize(
    "arguments,printed",
    [
        (["--until", "parse"], "one shared\ntwo\n"),
        (["--until", "fork", "--scene", "B"], "loud: two\nsoft: two\n"),
        (["--until", "fork", "--target", "soft"], "soft: one shared\nsoft: two\n"),
        (["--until", "loud", "--scene", "B"], "LOUD: TWO\n"),
    ],
)
def test_opt_prints_the_ir_after_a_stage(toy, arguments, printed):
    assert toy.ok("opt", "src/main.toy", *arguments).out == printed


@pytest.mark.parametrize(
    "arguments,words",
    [
        (["src/main.toy", "--until", "frok"], "did you mean 'fork'?"),
        (["src/main.toy", "--until", "loud", "--target", "soft"], "not on the way to soft"),
        (["gone.toy", "--until", "fork"], "there is no file gone.toy"),
    ],
)
def test_opt_refuses(toy, arguments, words):
    assert words in toy.refused("opt", *arguments)


def test_plugins_lists_stages_by_plugin(toy):
    lines = toy.ok("plugins").out.splitlines()
    assert lines[0] == "toy.py (this project)"
    assert "stage fork words -> loud-words, soft-words" in [" ".join(line.split()) for line in lines]


def test_doctor_reports_each_fault_and_goes_on(toy, tmp_path):
    assert f"22.1.0 in {tmp_path / 'llvm'}" in toy.ok("doctor").out
    (tmp_path / "llvm/ld.lld").unlink()
    toy.write("toy.py", "import no_such_module")
    done = toy.kairo("doctor")
    assert done.status == 1 and done.out.count("PROBLEM") == 2
    assert "lacks ld.lld" in done.out and "no_such_module" in done.out and "libdevice.10.bc" in done.out


def test_init_names_the_project_and_never_overwrites(toy):
    folder = toy.root / 'my "demo"'
    toy.ok("init", folder)
    assert Config.parse((folder / "toolchain.toml").read_text()).project.name == 'my "demo"'
    (folder / "toolchain.toml").unlink()
    (folder / "src/synth.kairo").write_text("mine")
    assert "synth.kairo" in toy.refused("init", folder)
    assert (folder / "src/synth.kairo").read_text() == "mine" and not (folder / "toolchain.toml").exists()


@pytest.mark.parametrize(
    "arguments,words",
    [(["biuld"], "did you mean 'build'?"), (["build", "-j", "0"], "-j"), (["opt", "a.toy"], "--until")],
)
def test_wrong_usage_exits_with_2(toy, arguments, words):
    done = toy.kairo(*arguments)
    assert done.status == 2 and words in done.err
