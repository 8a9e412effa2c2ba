"""Scenes as JSON."""

import json

import numpy as np
import pytest
from scipy import signal

from kairo_tool.ir.reference import evaluate
from support import assert_close, noise, tone


def node(name, op, **params):
    return {"id": name, "op": op, "params": params}


def graph(*nodes, edges="", **keys):
    pairs = (edge.split(">") for edge in edges.split())
    return json.dumps({"nodes": nodes, "edges": [{"from": a, "to": b} for a, b in pairs], **keys}, indent=1)


X = node("x", "input")
GAIN = node("g", "param", default=1)
ERRORS = [
    ("[]", "a graph is a JSON object"),
    ('{"nodes": [],}', "invalid JSON"),
    ('{"nodes": [], "nodes": []}', "appears twice"),
    ('{"nodes": [1]}', "a list of objects"),
    ('{"nodes": {}}', "must be a list"),
    (graph(), "the graph has no output"),
    (graph({"id": "a"}), 'needs the key "op"'),
    (graph(X, X), "two nodes have the id 'x'"),
    (graph(node("a", "lowpas")), "did you mean 'lowpass'?"),
    (graph(node("a", "sine", freq="3s")), "must be a frequency"),
    (graph(node("a", "sine", freq="high")), "is not a number"),
    (graph(node("a", "sine", freq=None)), "cannot be null"),
    (graph(node("a", "sine", freq=[1, [2]])), "a regular list of numbers"),
    (graph(node("a", "sine", frq=1)), "did you mean 'freq'?"),
    (graph(node("a", "sine", freq=1) | {"rate": "contrl"}), "did you mean 'control'?"),
    (graph(node("a-b", "sine", freq=1)), "'a-b' cannot be a name"),
    (graph(node("g", "param")), "needs a default"),
    (graph(node("x", "input", type="tensor<f32>[2.5]")), "a size is a whole number"),
    (graph(node("x", "input", type="tensor<f32>[1 + 1]")), "only plain numbers and strings"),
    (graph(node("x", "input", type="stream<f32>; more")), "expected one type"),
    (graph(X, node("a", "multiply"), edges="x>a:in1 q>a:in2"), "there is no node 'q'"),
    (graph(X, node("a", "mix"), edges="x>a x>a:in1"), "two edges end at input 1"),
    (graph(X, node("a", "sin"), edges="x>a:in2"), "has no input 'in2'"),
    (graph(X, node("a", "sin"), edges="x:left>a"), "has no output 'left'"),
    (graph(X, GAIN, edges="g>x"), "takes no edges"),
    (graph(X, node("a", "mix"), edges="x>a a>a:in2", outputs={"y": "a"}), "no delay"),
    (graph(X, outputs={"y": []}), "at least one port"),
    (graph(X, outputs={"y": [1]}), "a port is a string"),
    (graph(X, metadata={"scene_name": "My Synth"}), "cannot be a name"),
    (graph(X, sample_rate=0), "a whole number of Hz"),
    (graph(X, events=[{"id": "x", "data": []}]), "'x' is not a param"),
    (graph(X, GAIN, events=[{"id": "g", "data": [{"time": -1, "value": 0}]}]), "cannot happen"),
    (graph(X, version="2.0"), 'version is "2.0"'),
    (graph(X, version=10), "version is 10"),
    (graph(X, version=True), "version is true"),
    (graph(X, sampleRate=8000), 'error: unknown key "sampleRate"'),
    (graph(X, sampling_rate=8000), "did you mean 'sample_rate'?"),
    (graph(X, ouputs={}), "did you mean 'outputs'?"),
    (graph(X, edge=[]), "did you mean 'edges'?"),
    (graph(X | {"Rate": "control"}), "did you mean 'rate'?"),
    (graph(X, {"id": "a", "op": "pan", "parameters": {}}, edges="x>a"), "did you mean 'params'?"),
    (graph(X, node("g", "param", default=1, typ="i32")), "did you mean 'type'?"),
    (graph(X, metadata={"sceneName": "A"}), "did you mean 'scene_name'?"),
    (graph(X, metadata={"sampleRate": 8000, "author": ""}), "the graph runs at 48000 Hz"),
    (graph(X | {"outputs": [{"name": "out", "type": "stream<f64>"}]}), "'x:out' is a stream<f32>"),
    (graph(X, node("a", "sin") | {"rate": "control"}, edges="x>a"), "cannot run at the control rate"),
    (graph(node("a", "sin", x=7)).replace("7", "1e999"), "beyond the limit"),
]


@pytest.mark.parametrize(("text", "phrase"), ERRORS, ids=[phrase for _, phrase in ERRORS])
def test_error(diagnose, text, phrase):
    (message,) = diagnose(text, main="g.json")
    assert phrase in message


def test_the_caret_is_on_the_value(refused):
    refused('{"nodes": [\n{"id": "a", "op": $"sinee"}]}', "unknown op", main="g.json")


@pytest.mark.parametrize("key", ["editor", "notes", "name", "description", "inputs"])
def test_an_unknown_key_is_a_warning(diagnose, key):
    (message,) = diagnose(graph(X, **{key: {}}), main="g.json")
    assert f'warning: the key "{key}" is ignored' in message


@pytest.mark.parametrize("version", [1, 1.0, 1.5, "1", "1.0", "1.12.3", "1.x", None])
def test_a_version_of_1(diagnose, version):
    assert diagnose(graph(X, version=version), main="g.json") == []


def typed(source, type_):
    nodes = [
        X, GAIN, node("u", "input", type="field<f64, 2>", boundary="zero"), node("p", "pan"),
        node("t", "input", type="tensor<f32>[N, 3]"), node("y", "abs"),
    ]  # fmt: skip
    edges = [{"from": "x", "to": "p"}, {"from": source, "to": "y", "type": type_}]
    return json.dumps({"nodes": nodes, "edges": edges})


@pytest.mark.parametrize(
    ("source", "right", "wrong"),
    [
        ("x", "stream<f32>", "field<f32, 2>"),
        ("x", "Stream<f32>", "Stream<f64>"),
        ("x", "stream", "f32"),
        ("x", "Stream<f32, time, audio>", "tensor"),
        ("x", "audio", 'stream<f32>(rate="control")'),
        ("x", "stream<f32>(sample_rate=48kHz)", 'stream<f32>(domain="frequency")'),
        ("g", "f32", "stream<f32>"),
        ("g", "number", "i32"),
        ("p", "stream<vec<2xf32>>", "stream<f32>"),
        ("p:left", "stream<f32>", "stream<vec<2xf32>>"),
        ("u", "field<f64, 2>", "field<f64, 3>"),
        ("u", 'field<f64, 2>(boundary="zero")', "field<f64, 2>(spacing=2)"),
        ("t", "tensor<f32>[M, 3]", "tensor<f32>[M, 4]"),
    ],
)
def test_the_type_of_an_edge_agrees_with_its_port(diagnose, source, right, wrong):
    assert diagnose(typed(source, right), main="g.json") == []
    (message,) = diagnose(typed(source, wrong), main="g.json")
    assert f"the type is given as {wrong}" in message


def test_names(read, diagnose):
    assert read(graph(X), main="echo.graph.json").name == "echo"
    assert read(graph(X, metadata={"scene_name": "Echo"}), main="a-b.json").name == "Echo"
    assert "scene_name" in diagnose(graph(X), main="a-b.json")[0]


def test_unread_nodes_are_the_outputs(read):
    scene = read(graph(X, GAIN, node("a", "sin"), node("b", "cos"), edges="x>a x>b"), main="g.json")
    assert list(scene.outputs) == ["a", "b"]


@pytest.mark.parametrize(
    ("alias", "name"), [("lowpass", "lpf"), ("highpass", "hpf"), ("bandpass", "bpf"), ("sawtooth", "saw")]
)
def test_alias(read, alias, name):
    params = {} if name == "saw" else {"cutoff": "1kHz"}
    assert read(graph(X, node("y", alias, **params), edges="x>y"), main="g.json").outputs["y"].op.name == name


def test_sample_rate_and_node_rates(read):
    nodes = node("a", "sine", freq="1kHz"), node("b", "sine", freq=5) | {"rate": "control"}
    outputs = evaluate(read(graph(*nodes, sample_rate="8kHz"), main="g.json"), {"samples": 80})
    assert_close(outputs["a"], tone(1000, 80, rate=8000))
    assert_close(outputs["b"], tone(5, 10, rate=1000))


def test_pan_ports_and_events(build):
    events = [{"id": "g", "data": [{"time": "2samples", "value": -1}]}]
    outputs = {"swapped": ["p:right", "p:left"], "left": "p:left"}
    text = graph(X, GAIN, node("p", "pan"), edges="x:out>p:in g>p:pos", outputs=outputs, events=events)
    result = build(text, main="g.json")(x=np.ones(3, np.float32))
    assert_close(result["swapped"], [[1, 0], [1, 0], [0, 1]])
    assert_close(result["left"], [0, 0, 1])


@pytest.mark.parametrize("first", range(3))
def test_a_cycle_does_not_depend_on_the_order_of_its_nodes(read, first):
    cycle = [node("m", "mix"), node("p", "pan"), node("d", "delay", by=2)]
    nodes = [*cycle[first:], *cycle[:first], X]
    text = graph(*nodes, edges="x>m:in1 d>m:in2 m>p p:left>d", outputs={"y": "m"})
    x = noise(40)
    y = evaluate(read(text, main="g.json"), {"x": x})["y"]
    assert_close(y, signal.lfilter([1], [1, 0, -np.sqrt(0.5)], x))
