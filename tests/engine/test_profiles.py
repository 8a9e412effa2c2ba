"""`[options]`, profiles, and the one lock that serves them all."""

import os
import re
import tomllib

import pytest

from engine.toy import CONFIG, stages, tool_script

PROFILES = '[options.vet]\nsuffix = "?"\nbanned = []\n[profile.sure.vet]\nsuffix = "!"\n'
GENERATOR = """
from dataclasses import replace
from kairo_tool.api import Options, Stage, hookimpl

class Which(Options):
    program: str = "stamp"

class Stamp(Stage):
    name, routes, order, options, uses_tools = "stamp", {"words": ("words",)}, 2, Which, True

    def run(self, context, artifact, options):
        yield replace(artifact, text=context.tool(options.program, inputs={}).stdout.strip())

@hookimpl
def kairo_stages():
    return [Stamp()]
"""


def lock_of(toy):
    return tomllib.loads((toy.root / "toolchain.lock").read_text())


def test_a_profile_lies_over_the_options_and_has_its_own_bundle(toy):
    toy.write("toolchain.toml", CONFIG + PROFILES)
    toy.write("src/main.toy", "A = bad\n")
    toy.ok("build")
    toy.ok("build", "--profile", "sure", "--locked")
    assert (toy.files()["loud/A.txt"], toy.files("build-sure")["loud/A.txt"]) == ("LOUD: BAD?", "LOUD: BAD!")
    toy.ok("clean", "--profile", "sure")
    assert toy.files() and not toy.files("build-sure")


def test_options_serve_each_use_of_a_stage_and_those_of_an_id_one(toy):
    pipeline = stages("parse", "vet", "vet") + 'id = "again"\nsuffix = "0"\n' + stages("fork", "loud")
    toy.write("toolchain.toml", CONFIG + pipeline + '[options.vet]\nsuffix = "1"\n')
    toy.ok("build")
    assert toy.files()["loud/B.txt"] == "LOUD: TWO11"
    toy.write(
        "toolchain.toml", CONFIG + pipeline + '[options.vet]\nsuffix = "1"\n[options.again]\nsuffix = "2"\n'
    )
    toy.ok("build")
    assert toy.files()["loud/B.txt"] == "LOUD: TWO12"


@pytest.mark.parametrize(
    ("tables", "place", "phrase"),
    [
        ("[options.vett]\n", "5:", "did you mean 'vet'?"),
        ("[options.vet]\nsufix = ''\n", "6:1", "did you mean 'suffix'?"),
        ("[profile.unused.vet]\nsuffix = 1\n", "6:", "suffix"),
        ("[profile.unused]\nsuffix = ''\n", "6:", "suffix"),
        ('[profile."../up".vet]\n', "5:", "../up"),
    ],
)
def test_a_fault_in_any_table_is_refused_at_its_line(toy, tables, place, phrase):
    toy.write("toolchain.toml", CONFIG + tables)
    message = toy.refused("build")
    assert f"toolchain.toml:{place}" in message and phrase in message


@pytest.mark.parametrize("command", ["build", "check", "lock"])
def test_an_unknown_profile_is_refused(toy, command):
    assert "has no [profile.NAME] table" in toy.refused(command, "--profile", "sure")
    toy.write("toolchain.toml", CONFIG + PROFILES)
    assert "did you mean 'sure'?" in toy.refused(command, "--profile", "Sure")


@pytest.fixture
def stamped(toy, monkeypatch):
    """A stage runs `stamp` from PATH, and in a profile a script of the project."""
    profile = '[profile.own.stamp]\nprogram = "tools/seal"\n'
    toy.write("toolchain.toml", CONFIG.replace('"toy.py"', '"toy.py", "stamp.py"') + profile)
    toy.write("stamp.py", GENERATOR)
    for path in ("../bin/stamp", "tools/seal"):
        toy.write(path, tool_script("echo old")).chmod(0o755)
    monkeypatch.setenv("PATH", f"{toy.root.parent / 'bin'}:{os.environ['PATH']}")
    return toy


def test_lock_serves_every_profile_and_writes_no_bundle(stamped):
    stamped.ok("lock")
    assert {"stamp", "tools/seal", "opt"} == lock_of(stamped)["tools"].keys()
    assert not list(stamped.root.glob("build*"))
    stamped.ok("build")
    stamped.ok("build", "--locked", "--profile", "own")
    assert "up to date" in stamped.ok("lock").err
    assert str(stamped.root.parent) not in (stamped.root / "toolchain.lock").read_text()


@pytest.mark.parametrize(("path", "flags"), [("../bin/stamp", []), ("tools/seal", ["--profile", "own"])])
def test_an_edited_program_is_run_again_and_breaks_the_lock(stamped, path, flags):
    stamped.ok("build", *flags, "--out", "out")
    stamped.write(path, tool_script("echo new"))
    assert "has other content" in stamped.refused("build", *flags, "--out", "out", "--locked")
    stamped.ok("build", *flags, "--out", "out", "--depfile", "out.d")
    assert stamped.files("out")["loud/A.txt"] == "LOUD: NEW"
    assert path.lstrip(".") in (stamped.root / "out.d").read_text()


def test_a_missing_program_is_named_by_a_build_and_by_doctor(stamped):
    stamped.ok("lock")
    (stamped.root / "../bin/stamp").unlink()
    assert "stamp" in stamped.refused("build")
    done = stamped.kairo("doctor")
    assert done.status == 1 and re.search("PROBLEM +stamp", done.out)


def test_the_lock_names_libraries_and_one_without_them_still_binds(toy):
    toy.write("toy.py", (toy.root / "toy.py").read_text() + "import pytest\n")
    toy.ok("lock")
    assert lock_of(toy)["libraries"]["pytest"] == {"version": pytest.__version__}
    text = (toy.root / "toolchain.lock").read_text()
    toy.write("toolchain.lock", text.replace(f'"{pytest.__version__}"', '"0.1"'))
    assert f"the library pytest is {pytest.__version__}, not 0.1" in toy.refused("build", "--locked")
    toy.write("toolchain.lock", text.partition("[libraries")[0])
    toy.ok("build", "--locked")
