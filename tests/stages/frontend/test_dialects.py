"""Dialect IR as a source. In the IR here, STREAM stands for `!kairo.stream<f32>`."""

from pathlib import Path

import numpy as np
import pytest

from kairo_tool.engine.driver import run_until
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from kairo_tool.engine.workspace import Workspace
from kairo_tool.ir.mlir.reader import read_scenes
from kairo_tool.ir.mlir.writer import write_scene
from kairo_tool.ir.reference import evaluate
from support import assert_close, tone

CORPUS = Path(__file__).parents[2] / "corpus"


def spelled(text):
    return text.replace("STREAM", "!kairo.stream<f32>")


def function(body):
    arguments = '%x: STREAM {kairo.name = "x"}, %g: f32 {kairo.name = "g", kairo.default = 2.0}'
    return spelled(f"func.func @F({arguments}) -> STREAM {{\n{body}\nreturn %y : STREAM\n}}")


PROGRAMS = [
    ("%y = kairo.stream.mix %x, %x, %x : STREAM -> STREAM", [3, 6, 9, 12]),
    ("%y = kairo.stream.delay %x, 1 : STREAM, i32 -> STREAM", [0, 1, 2, 3]),
    ("%y = kairo.stream.delay %x, %g {max_delay = 8} : STREAM, f32 -> STREAM", [0, 0, 1, 2]),
    ('%y = "kairo.stream.delay"(%x) {by = 3} : (STREAM) -> STREAM', [0, 0, 0, 1]),
    ('%y = "kairo.stream.delay"(%x) <{by = 3}> : (STREAM) -> STREAM', [0, 0, 0, 1]),
    ('%y = kairo.schedule.resample %x, 48000, 24000, "hold" : STREAM, i32, i32, string -> STREAM', [1, 3]),
    (
        """%b = arith.constant dense<[1.0, -1.0]> : tensor<2xf32>
        %y = kairo.stream.filter %x, %b : STREAM, tensor<2xf32> -> STREAM""",
        [1, 1, 1, 1],
    ),
    (
        """%now = kairo.stream.sample %x : STREAM -> f32
        %y = kairo.stream.amplify %x, %now : STREAM, f32 -> STREAM""",
        [1, 4, 9, 16],
    ),
    (
        """%now = kairo.stream.sample %x : STREAM -> f32
        %square = arith.mulf %now, %now : f32
        %root = math.sqrt %square : f32
        %y = kairo.stream.amplify %x, %root : STREAM, f32 -> STREAM""",
        [1, 4, 9, 16],
    ),
    (
        """kairo.schedule.fence 2 {param = "g", value = 0.0}
        %y = kairo.stream.amplify %x, %g : STREAM, f32 -> STREAM""",
        [2, 4, 0, 0],
    ),
    (
        """%y = kairo.schedule.hop 0, 2 {
        ^bb0(%n: index):
          %gain = kairo.f32 %n : index -> f32
          %z = kairo.stream.amplify %x, %gain : STREAM, f32 -> STREAM
          kairo.schedule.yield %z : STREAM
        }""",
        [0, 2, 6, 12],
    ),
    (
        """%y = kairo.schedule.flow 2, %x {
        ^bb0(%step: i32, %v: STREAM):
          %z = kairo.mul %v, %v : STREAM -> STREAM
          kairo.schedule.yield %z : STREAM
        }""",
        [1, 16, 81, 256],
    ),
    (
        """%y = kairo.stream.feedback {
        ^bb0(%v: STREAM):
          %past = kairo.stream.delay %v, 1 : STREAM, i32 -> STREAM
          %z = kairo.add %past, %x : STREAM -> STREAM
          kairo.schedule.yield %z : STREAM
        }""",
        [1, 3, 6, 10],
    ),
]
COPY = "\n%y = kairo.stream.mix %x : STREAM -> STREAM"
YIELD = "kairo.schedule.yield %x : STREAM"
ERRORS = [
    ("%z = $kairo.stream.mixx %x : STREAM -> STREAM", "did you mean 'kairo.stream.mix'?"),
    ("$%z = kairo.sin %x : STREAM -> !kairo.stream<f64>", "is written as !kairo.stream<f64>"),
    ("$%z = kairo.stream.amplify %x, %g : f32, STREAM -> STREAM", "argument 1 of"),
    ("$%z = kairo.sin %x : STREAM, f32 -> STREAM", "but 2 types"),
    ("$%z = kairo.sin %x, %x : STREAM -> STREAM", "at most 1 operands"),
    ("$%z = kairo.sin %x, 1 -> STREAM", "at most 1 arguments"),
    ("$%z = kairo.stream.lpf %x {cutof = 1.0} : STREAM -> STREAM", "did you mean 'cutoff'?"),
    ("$%z = kairo.stream.lpf %x {cutoff = [1, [2]]} : STREAM -> STREAM", "equally long"),
    ("$%z = kairo.schedule.resample %x, 44100, 8000 -> STREAM", "not at 44100 Hz"),
    ("%slow = kairo.stream.adsr 1, 1, 1, 1 -> STREAM\n$%z = kairo.mul %x, %slow -> STREAM", "resample one"),
    (f'$%z = kairo.schedule.rate "contrl" {{ {YIELD} }}', "did you mean 'control'?"),
    (f"$%z = kairo.schedule.hop 1, 64 {{ {YIELD} }}", "start at the constant 0"),
    (f"$%z = kairo.schedule.flow 1, %x {{ {YIELD} }}", "one block with 2 arguments"),
    (f"$%z = kairo.schedule.flow 1, %x {{ ^b(%i: i32, %v: f32): {YIELD} }}", "is written as f32"),
    ("$%z = kairo.stream.feedback { ^b(%v: STREAM): kairo.schedule.yield %v }", "no delay"),
    (f"$%z = kairo.stream.feedback {{ ^b(%v: f32): {YIELD} }}", "one or more streams"),
    ("$kairo.schedule.fence %g : f32", "a constant number of samples"),
    ('$kairo.schedule.fence 1 {param = "h", value = 1}', "no param 'h'"),
    ('$kairo.schedule.fence 1 {parm = "g", value = 1}', "did you mean 'param'?"),
    ('$%z = kairo.blob {file = "a"} -> tensor<2xf64>', "not in the text"),
    ('$%z = kairo.blob {hex = "00"} -> tensor<2xf64>', "does not fit its type"),
    ("%z = kairo.sin $%q -> STREAM", "%q is not defined above"),
    (f"${YIELD}", "must be the last op"),
    ("$%z = kairo.stream.delay %x, %g : STREAM, f32 -> STREAM", "such as {max_delay = 48000}"),
    ("$%z = kairo.stream.feedback { ^b(%v: STREAM): kairo.schedule.yield %v }", "kairo.stream.delay %y, 1"),
    ("$%z = kairo.field.create {shape = [1, 2, 3, 4]} -> !kairo.field<f32, 2>", "{shape = [64, 128]}"),
    (f"$%z = kairo.schedule.rate {{rate_nam = 1}} {{ {YIELD} }}", "did you mean 'rate_name'?"),
]


@pytest.mark.parametrize(("body", "expected"), PROGRAMS)
def test_op(read, body, expected):
    scene = read(function(body), main="f.mlir")
    assert evaluate(scene, {"x": np.arange(1.0, 5)})["out0"].tolist() == expected


@pytest.mark.parametrize(("body", "phrase"), ERRORS)
def test_error(refused, body, phrase):
    refused(function(body + COPY), phrase, main="f.mlir")


@pytest.mark.parametrize(
    "stated",
    [
        '"control", 500',
        '"control" {sample_rate = 500}',
        '{rate_name = "control", sample_rate = 500 : i32}',
        'attributes {"sample_rate" = 500, rate_name = "control"}',
    ],
)
def test_a_rate_block_takes_arguments_or_attributes(read, stated):
    body = "%s = kairo.stream.sine 3.0 : f32 -> STREAM\nkairo.schedule.yield %s : STREAM"
    scene = read(function(f"%y = kairo.schedule.rate {stated} {{\n{body}\n}}"), main="f.mlir")
    assert scene.outputs["out0"].type.sample_rate == 500


def test_rate_blocks_build_and_run(build):
    text = """func.func @voice(%unused: i32) -> STREAM {
      %tone = kairo.schedule.rate "audio" {
        %s = kairo.stream.sine 300.0 : f32 -> STREAM
        kairo.schedule.yield %s : STREAM
      }
      %slow = kairo.schedule.rate "control" {
        %e = kairo.stream.adsr 0.02, 1.0, 1.0, 1.0 : f32 -> STREAM
        kairo.schedule.yield %e : STREAM
      }
      %fast = kairo.schedule.resample %slow, 1000, 48000, "linear" : STREAM, i32, i32, string -> STREAM
      %y = kairo.stream.multiply %tone, %fast : STREAM, STREAM -> STREAM
      return %y : STREAM
    }"""
    y = build(spelled(text), main="f.mlir")(samples=500)["out0"]
    assert_close(y, tone(300, 500) * np.arange(500) / 960)


@pytest.fixture(scope="module")
def corpus():
    workspace = Workspace(Request(CORPUS), Listener())
    return workspace, run_until(workspace, "frontend")


def rewritten(text, workspace):
    scenes = read_scenes(text, workspace.plugins.ops, workspace.settings.rates)
    return [write_scene(scene).text for scene in scenes]


def test_written_ir_reads_back_to_the_same_text(corpus):
    workspace, artifacts = corpus
    assert len(artifacts) >= 20
    for artifact in artifacts:
        assert rewritten(artifact.text, workspace) == [artifact.text]


def test_written_ir_survives_mlir_opt(corpus):
    _, artifacts = corpus
    workspace = Workspace(Request(CORPUS), Listener())  # one that has run a plan starts no more tools
    arguments = ["--allow-unregistered-dialect", "in.mlir"]
    for artifact in artifacts:
        printed, _, _ = workspace.toolbox.run("mlir-opt", arguments, {"in.mlir": artifact.text}, ())
        assert rewritten(printed, workspace) == [artifact.text]
