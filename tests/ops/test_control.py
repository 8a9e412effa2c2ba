"""Code that runs at build time, `until`, memory inside flows, and the ranges of params."""

import numpy as np
import pytest
from scipy import signal

from kairo_tool.errors import KairoError
from kairo_tool.verify.blocks import run_in_blocks
from support import X, assert_close, noise


def test_for_format_and_several_results(scene):
    s = scene(
        "in t: tensor<f32>[N]",
        "var a = t; var b = 0",
        'for name in ["u", "v"] {',
        '  for k in range(3, 0, -2) { a, b = turned(a, b, load(format("{}{}.npy", name, k))) }',
        "}",
        "out y = stack(a, b)",
        top="fn turned(a, b, w) { return b + w * a, a }",
        files={f"{name}.npy": np.float32([k + 2]) for k, name in enumerate(["u3", "u1", "v3", "v1"])},
    )
    assert s(t=[1])["y"].tolist() == [[157], [30]]


def test_a_constant_if_ignores_errors_in_the_other_side(scene):
    s = scene("in t: tensor<f32>[N]", 'out y = if rank(t) == 1 then 2 * t else t[0, 0] + load("none.npy")')
    assert s(t=[1, 2])["y"].tolist() == [2, 4]


def test_rounds_share_their_kernels_and_each_weight_is_stored_once(build):
    def files(layers):
        source = f"""scene S {{
          in x: tensor<f32>[M, 256]
          var h = x
          for k in range({layers}) {{ h = tanh(h @ load("w.npy")[k]) }}
          out y = h
        }}"""
        return build(source, "sim", files={"w.npy": noise(layers, 256, 256)})._recipe[0].files

    few, many = files(3), files(12)
    kernels = [
        sum(data.count(b".entry") for path, data in f.items() if path.endswith(".ptx")) for f in (few, many)
    ]
    assert kernels[0] == kernels[1]
    assert sum(map(len, many.values())) < 1.2 * 12 * 256 * 256 * 4


def test_each_instance_leaves_a_flow_at_its_own_step(scene):
    s = scene(
        "in start: tensor<i32>[1]",
        "var n = start[0]; var count = 0",
        "flow(steps=50) {",
        "  until n == 1; n = if n % 2 then 3 * n + 1 else floor_div(n, 2); count = count + 1",
        "}",
        "out count = count",
    )
    assert s(start=[[1], [6], [7], [27]])["count"].tolist() == [0, 8, 16, 50]


def test_until_keeps_what_its_step_has_assigned_and_ends_only_the_inner_flow(scene):
    s = scene(
        "in t: tensor<f32>[N]",
        "var u = t",
        'flow(steps=2) { flow(steps=9) { u = 2 * u; until reduce(u, "max") > 7; u = u + 1 }; u = u / 8 }',
        "out u = u",
    )
    assert s(t=[[1, 0], [5, 1]])["u"].tolist() == [[1.125, 0.625], [2, 1]]


def test_memory_starts_anew_in_each_step(scene):
    taps = np.linspace(0, 1e-3, 2000)
    s = scene(
        X,
        "param n: i32 = 3",
        "var v = x",
        "flow(steps=n) {",
        "  let rec y = v + 0.5 * delay(y, 3)",
        '  v = filter(y, linspace(0, 1e-3, 2000)) + y / reduce(abs(y), "max")',
        "}",
        "out v = v",
    )
    x = v = noise(2500)
    for _ in range(3):
        y = signal.lfilter([1], [1, 0, 0, -0.5], v)
        v = signal.lfilter(taps, 1, y) + y / abs(y).max()
    assert_close(s(x=x)["v"], v)


def test_a_param_is_held_to_its_range(scene):
    s = scene(
        X,
        "param cutoff: f32(min=20Hz, max=2kHz) = 1kHz",
        "param gain: f32 = 1",
        "out y = gain * lpf(x, cutoff)",
    )
    assert [(param.min, param.max) for param in s.params.values()] == [(20, 2000), (None, None)]
    for wrong in ({"cutoff": 19}, {"cutoff": [100, np.nan]}, {"events": [(3, "cutoff", 2001)]}):
        with pytest.raises(KairoError, match="cutoff"):
            s(x=noise(9), **wrong)


def test_until_on_a_param_in_a_flow_of_frames(scene):
    s = scene(
        X,
        "param last: f32 = 1",
        "var rows = frames(x, 8, 4)",
        "flow(steps=5) { rows = 2 * rows; until step >= last }",
        "out y = overlap_add(rows, 4)",
    )
    x = noise(2, 100)
    got = run_in_blocks(s, {"x": x, "last": [0, 2]})["y"]
    assert_close(got[:, 4:-4], x[:, 4:-4] * [[4], [16]])


def test_a_check_on_an_inner_flows_step_alone(scene):
    s = scene(
        "in t: tensor<f32>[N]",
        "param n: i32 = 3",
        "var v = t",
        "flow(steps=n) { flow(steps=2) { v = v + t[2 * (step % N)] } }",
        "out v = v",
    )
    np.testing.assert_array_equal(s(t=[1, 0, 2])["v"], [10, 9, 11])
    with pytest.raises(KairoError, match="the index 2 is out of range"):
        s(t=[1, 0])
