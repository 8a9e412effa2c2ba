"""Streams of tensors, whole and in blocks."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

from kairo_tool.verify.blocks import run_in_blocks
from support import RATE, X, assert_close, noise


def assert_streams(s, expected, **arguments):
    for got in (s(**arguments), run_in_blocks(s, arguments)):
        for name, values in expected.items():
            assert_close(got[name], values)


def delayed(x, samples):
    return np.concatenate([np.zeros_like(x[:samples]), x[: len(x) - samples]])


def test_stream_ops_act_on_each_element(scene):
    s = scene(
        "in x: stream<f32>[N]",
        "in w: tensor<f32>[N, 2]",
        "out filtered = filter(x, [1, 0.5], [1, -0.9])",
        "out total = cumsum(x)",
        "out mixed = delay(x, 5) @ w",
    )
    x, w = noise(700, 5), noise(5, 2)
    expected = {
        "filtered": signal.lfilter([1, 0.5], [1, -0.9], x, axis=0),
        "total": x.astype(float).cumsum(0),
        "mixed": delayed(x, 5) @ w,
    }
    assert_streams(s, expected, x=x, w=w)


def test_a_matrix_and_a_delay_for_each_element_in_a_cycle(scene):
    lags, w = [1, 4, 70], noise(3, 3) / 3
    s = scene(
        X,
        f'let rec h: stream<f32>[3] = tanh(x[:, none] + delay(h, {lags}) @ load("w.npy"))',
        "out h = h",
        files={"w.npy": w},
    )
    x, h = noise(500), np.zeros((570, 3))
    for n in range(500):
        h[n] = np.tanh(x[n] + h[n - np.array(lags), range(3)] @ w)
    assert_streams(s, {"h": h[:500]}, x=x)


def test_frames_keep_state_and_add_up_again(scene):
    s = scene(
        X,
        "let rec peaks = max(frames(x, 12, 5), 0.5 * delay(peaks, 1))",
        "out y = overlap_add(peaks, 7)",
    )
    x = noise(400)
    rows = sliding_window_view(x, 12)[::5]
    peaks, y = np.zeros(12), np.zeros((len(rows) - 1) * 7 + 12)
    for k, row in enumerate(rows):
        peaks = np.maximum(row, 0.5 * peaks)
        y[7 * k : 7 * k + 12] += peaks
    assert_streams(s, {"y": y}, x=x)
    assert s.outputs["y"].sample_rate == RATE * 7 / 5


def test_tables(scene):
    s = scene(
        X,
        "in table: tensor<f32>[N]",
        "out clamped = lookup(table, x)",
        "out wrapped = lookup(table, x, wrap=true)",
        "out picked = table[i32(abs(x)) % N]",
    )
    x, table = 9 * noise(300), noise(8)
    expected = {
        "clamped": np.interp(x, range(8), table),
        "wrapped": np.interp(x, range(8), table, period=8),
        "picked": table[abs(x).astype(int) % 8],
    }
    assert_streams(s, expected, x=x, table=table)


@pytest.mark.parametrize(("cell", "gates"), [("lstm", 4), ("gru", 3)])
def test_recurrent_layers(scene, cell, gates):
    def sigmoid(v):
        return 1 / (1 + np.exp(-v))

    w, u, b, d = (
        noise(gates * 5, 2),
        noise(gates * 5, 5, seed=1) / 2,
        noise(gates * 5),
        noise(gates * 5, seed=2),
    )
    s = scene(
        "in x: stream<f32>[2]",
        f'out h = {cell}(x, load("w.npy"), load("u.npy"), load("b.npy"), load("d.npy"))',
        top='import "std/nn"',
        files={"w.npy": w, "u.npy": u, "b.npy": b, "d.npy": d},
    )
    x, h, c, hidden = noise(150, 2), np.zeros(5), np.zeros(5), []
    for sample in x:
        driven, recalled = (w @ sample + b).reshape(-1, 5), (u @ h + d).reshape(-1, 5)
        both = driven + recalled
        if cell == "lstm":
            c = sigmoid(both[1]) * c + sigmoid(both[0]) * np.tanh(both[2])
            h = sigmoid(both[3]) * np.tanh(c)
        else:
            new = np.tanh(driven[2] + sigmoid(both[0]) * recalled[2])
            h = (1 - sigmoid(both[1])) * new + sigmoid(both[1]) * h
        hidden.append(h)
    assert_streams(s, {"h": hidden}, x=x)
