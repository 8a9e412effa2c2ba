"""`kairo fmt`."""

import random
import re
from pathlib import Path

import pytest

from corpus_scenes import ROOT
from engine.toy import Folder
from kairo_plugins.stages.frontend.formatter import formatted
from kairo_plugins.stages.frontend.parser import lex
from kairo_tool.engine.driver import run_until
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace
from random_programs.program import Program
from support import write_project

UNTIDY = """

import   "std/nn"
const  K=-2 # kept
fn twice( v,by = -6dB )=v*K-by


scene S
{in x:stream< f32 >(rate = "audio");;
        in t : tensor<complex<f32>> [ N,3 ]

  // before
let a=twice(x)
|>lpf(1kHz,q = 0.8)   # after
    let rec h:stream<f32>[2] =x[:,none]+delay(h,1)
let m=[
[1,- 2],
    # inside
[3,4]
]
var v=t[ 1 : -1 , : : 2 ];flow (steps=2){until not(N>2);v=- v;}
out z[i<2]=sum [j](m[i,j]);out v=v;out h=h

out y=if a<0 then -a else a}"""
TIDY = """import "std/nn"
const K = -2  # kept
fn twice(v, by=-6dB) = v * K - by

scene S {
  in x: stream<f32>(rate="audio");
  in t: tensor<complex<f32>>[N, 3]

  // before
  let a = twice(x)
    |> lpf(1kHz, q=0.8)  # after
  let rec h: stream<f32>[2] = x[:, none] + delay(h, 1)
  let m = [
    [1, -2],
    # inside
    [3, 4]
  ]
  var v = t[1:-1, ::2]; flow(steps=2) { until not (N > 2); v = -v }
  out z[i < 2] = sum[j](m[i, j]); out v = v; out h = h

  out y = if a < 0 then -a else a
}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path, capsys)


def test_the_style():
    assert formatted("s.kairo", UNTIDY) == TIDY == formatted("s.kairo", TIDY)


def scrambled(text, seed):
    """With other spaces and more comments between its tokens."""
    choose, parts = random.Random(seed).choice, []
    for number, word in enumerate(lex(text, with_comments=True)):
        is_free_end = word == "\n" and parts and not parts[-1].lstrip().startswith(("#", "//"))
        parts.append(
            choose([" ", "  ", "\t"]) + (choose(["\n", "\n\n\n", f"# {number}\n"]) if is_free_end else word)
        )
    return "".join(parts)


def comments(text):
    return [word.strip() for word in lex(text, with_comments=True) if word.startswith(("#", "//"))]


def frontends_ir(root, text):
    request = Request(root, in_project=False, source="<text>.kairo", text=text)
    scenes = run_until(Workspace(request, Listener()), "frontend")
    return [(re.sub(r"kairo:\d+", "", each.text), each.files) for each in scenes]  # lines may move


def assert_keeps_meaning_and_comments(root, text):
    untidy = scrambled(text, len(text))
    tidy = formatted("s.kairo", untidy)
    assert formatted("s.kairo", tidy) == tidy and comments(tidy) == comments(untidy)
    assert frontends_ir(root, tidy) == frontends_ir(root, text)
    assert re.sub(r" *# \d+\n|\n+", "", tidy).replace(" ", "") == re.sub(
        r"\s", "", formatted("s.kairo", text)
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "path", [*ROOT.glob("tests/corpus/*.kairo"), *ROOT.glob("examples/*.kairo")], ids=lambda path: path.name
)
def test_the_corpus(path):
    assert_keeps_meaning_and_comments(path.parent, path.read_text())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(12))
def test_random_programs(tmp_path, seed):
    program = Program(seed)
    write_project(tmp_path, program.source, files=program.files)
    assert_keeps_meaning_and_comments(tmp_path, program.source)


def test_the_projects_own_sources_are_formatted(folder):
    assert "0 of" in folder.ok("fmt", "--check", ROOT).err


def test_a_file_keeps_its_line_ends_its_mode_and_its_links(folder):
    write_project(folder.root, UNTIDY.replace("\n", "\r\n").encode("utf-16"), files={"lib/fine.kairo": TIDY})
    Path("main.kairo").rename("real.txt")
    Path("main.kairo").symlink_to("real.txt")
    Path("real.txt").chmod(0o640)
    assert "Would format main.kairo" in folder.refused("fmt", "--check")
    assert "Formatted 1 of 2 files" in folder.ok("fmt").err
    assert Path("real.txt").read_bytes() == TIDY.replace("\n", "\r\n").encode()
    assert Path("real.txt").stat().st_mode & 0o777 == 0o640
    folder.ok("fmt", "--check")


def test_a_file_that_does_not_parse_is_reported_and_the_others_are_formatted(folder):
    broken, other = (
        folder.write("a.kairo", "scene S {  out y = (1 + }"),
        folder.write("b.kairo", "const  A=1"),
    )
    assert "a.kairo:1:20: error" in folder.refused("fmt", ".")
    assert (broken.read_text(), other.read_text()) == ("scene S {  out y = (1 + }", "const A = 1\n")
    assert "there is no file c.kairo" in folder.refused("fmt", "c.kairo")
