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
]


@pytest.mark.parametrize(("text", "phrase"), ERRORS, ids=[phrase for _, phrase in ERRORS])
def test_error(diagnose, text, phrase):
    (message,) = diagnose(text, main="g.json")
    assert phrase in message


def test_the_caret_is_on_the_value(refused):
    refused('{"nodes": [\n{"id": "a", "op": $"sinee"}]}', "unknown op", main="g.json")


def test_an_unknown_key_is_a_warning(diagnose):
    (message,) = diagnose(graph(X, ouputs={}), main="g.json")
    assert 'warning: the key "ouputs" is ignored' in message
    assert "did you mean 'outputs'?" in message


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
