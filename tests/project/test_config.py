"""`toolchain.toml`: its faults point at their line, and it decides the sources and the pipeline."""

import pytest

from engine.toy import CONFIG, stages
from kairo_tool.project.config import Config


@pytest.mark.parametrize(
    "extra,place,words",
    [
        ("sample_rte = 44100", "5:1", "did you mean 'sample_rate'?"),
        ('sample_rate = "48k"', "5:1", 'should be a whole number, not "48k"'),
        ("control_rate = 0", "5:1", "greater than 0"),
        ("edition = 2", "5:1", "'edition' is 2, but should be 1"),
        ('llvm = "system"', "5:1", "it belongs under [tools]"),
        ("[tool]", "5:2", "did you mean 'tools'?"),
        ('[stage]\nname = "parse"', "5:2", "write [[stage]]"),
        ("[[stage]]", "5:3", "'name' is missing"),
        ("sample_rate = ", "5:15", "not valid TOML"),
        ("edition = \u201c1\u201d", "5:11", "plain quotes"),
        (stages("prase"), "6:8", "did you mean 'parse'?"),
        (stages("parse", "vet") + 'sufix = "!"', "9:1", "did you mean 'suffix'?"),
        (stages("parse", "vet") + "banned = [1]", "9:1", "an entry of 'banned' should be a string"),
        (stages("parse") + "fast = true", "7:1", "has no options"),
        (stages("parse", "vet", "vet"), "10:8", "its own id"),
        (stages("loud", "parse"), "6:8", "list 'fork' before it"),
        (stages("parse", "fork", "vet", "loud"), "10:8", "list it before 'fork'"),
        (stages("parse", "vet"), "8:8", "do not lead from src/main.toy to a target"),
    ],
)
def test_a_fault_is_shown_at_its_line(toy, extra, place, words):
    toy.write("toolchain.toml", f"{CONFIG}{extra}\n")
    error = toy.refused("build")
    assert error.startswith(f"toolchain.toml:{place}: error:") and words in error, error


def test_all_faults_come_in_one_run(toy):
    toy.write("toolchain.toml", '[project]\nsources = "a.toy"\nsim_rate = 1.5')
    assert toy.refused("build").count("error:") == 3


@pytest.mark.parametrize(
    "sources,words",
    [
        ('"src/mian.toy", "src/*.toy"', "there is no file src/mian.toy; did you mean 'main.toy'?"),
        ('"lib/*.toy"', "no file matches 'lib/*.toy'"),
        ('"src"', "it is a folder"),
        ('"lib.txt"', "no stage of the pipeline reads a file such as lib.txt"),
    ],
)
def test_sources_that_give_nothing(toy, sources, words):
    toy.write("toolchain.toml", CONFIG.replace('"src/*.toy"', sources))
    assert words in toy.refused("build")


def test_patterns_overlap_skip_hidden_files_and_may_match_nothing(toy):
    patterns = '"**/*.toy", "./src/main.toy", "graphs/*.toy", "take[1].TOY"'
    toy.write("toolchain.toml", CONFIG.replace('"src/*.toy"', patterns))
    toy.write("src/._main.toy", b"\0\5\x16\7")
    toy.write("src/deep/er.toy", "C = c")
    toy.write("take[1].TOY", "D = d")
    parsed = {job for job in toy.ran() if job.startswith("parse")}
    assert parsed == {"parse src/main.toy", "parse src/deep/er.toy", "parse take[1].TOY"}


def test_an_id_lets_a_stage_run_twice(toy):
    twice = stages("vet") + 'suffix = "1"\n' + stages("vet") + 'id = "again"\nsuffix = "2"\nbanned = ["x"]\n'
    toy.write("toolchain.toml", CONFIG + stages("parse") + twice + stages("fork", "loud"))
    assert {"vet B", "again B"} <= toy.ran()
    assert toy.files()["loud/B.txt"] == "LOUD: TWO12"


def test_naming_a_target_adds_its_stage(toy):
    toy.write("toolchain.toml", CONFIG + stages("parse", "fork", "loud"))
    toy.ok("build")
    assert "soft/B.txt" not in toy.files()
    toy.ok("build", "--target", "soft")
    assert {"soft/B.txt", "loud/B.txt"} <= set(toy.files())


def test_rates_have_defaults():
    rates = Config.parse(CONFIG + "control_rate = 500").project.rates
    assert rates == {"audio": 48000, "control": 500, "visual": 60, "sim": 100}


def test_outside_a_project(toy, tmp_path):
    assert "`kairo init` makes a project" in toy.refused("build", "-C", tmp_path)
