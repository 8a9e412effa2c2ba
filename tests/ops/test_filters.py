"""Filters against SciPy, where accuracy is hardest to keep."""

import numpy as np
import pytest
from scipy import signal

from support import RATE, X, assert_close, noise


def cookbook(kind, cutoff, q=0.5**0.5, rate=RATE):
    angle = 2 * np.pi * cutoff / rate
    cos, alpha = np.cos(angle), np.sin(angle) / (2 * q)
    numerators = {
        "lpf": np.array([1, 2, 1]) * (1 - cos) / 2,
        "hpf": np.array([1, -2, 1]) * (1 + cos) / 2,
        "bpf": [alpha, 0, -alpha],
        "notch": [1, -2 * cos, 1],
    }
    return numerators[kind], [1 + alpha, -2 * cos, 1 - alpha]


def test_biquads_are_the_cookbooks_whether_constant_or_tuned(scene):
    kinds = ("lpf", "hpf", "bpf", "notch")
    s = scene(
        X,
        "param cutoff: f32 = 1kHz",
        *(
            f"out {kind} = {kind}(x, 1.2kHz, q=3)\nout tuned_{kind} = {kind}(x, cutoff, q=3)"
            for kind in kinds
        ),
    )
    x, cutoffs = noise(3, 9001), [30.0, 1200.0, 23000.0]
    got = s(x=x, cutoff=cutoffs)
    for kind in kinds:
        assert_close(got[kind], signal.lfilter(*cookbook(kind, 1200, 3), x.astype(float)))
        rows = [
            signal.lfilter(*cookbook(kind, c, 3), row.astype(float))
            for c, row in zip(cutoffs, x, strict=True)
        ]
        assert_close(got[f"tuned_{kind}"], rows)


def test_poles_near_and_on_the_unit_circle(scene):
    resonator = [1, -2 * np.cos(0.01), 1]
    s = scene(
        "in x: stream<f32>(sample_rate=96000)",
        "out low = lpf(x, 5Hz)",
        "out very_low = hpf(x, 0.2Hz)",
        "out near_nyquist = hpf(x, 47995Hz)",
        "out integral = filter(x, 1, [1, -1])",
        f"out ringing = filter(x, 1, {[float(c) for c in resonator]})",
        "out moving_sum = filter(x, [1, 0, -1], [1, -1])",
    )
    x = noise(300_000) + 1
    wide = x.astype(np.longdouble)
    coefficients = {
        "low": cookbook("lpf", np.longdouble(5), rate=96000),
        "very_low": cookbook("hpf", np.longdouble(0.2), rate=96000),
        "near_nyquist": cookbook("hpf", np.longdouble(47995), rate=96000),
        "integral": ([1], [1, -1]),
        "ringing": ([1], resonator),
        "moving_sum": ([1, 1], [1]),
    }
    for name, got in s(x=x).items():
        assert_close(got, signal.lfilter(*coefficients[name], wide).astype(float))


@pytest.mark.parametrize(
    "sos",
    [
        signal.butter(16, 0.2, output="sos"),
        signal.butter(5, [49, 51], "bandpass", fs=RATE, output="sos"),
        signal.ellip(25, 0.1, 80, 0.3, output="sos"),
    ],
    ids=["8 sections", "narrow", "more than one kernel holds"],
)
def test_cascades_at_every_split_of_the_work(scene, sos):
    s = scene(X, 'out y = sosfilt(x, load("sos.npy"))', files={"sos.npy": sos})
    for shape in (0,), (17,), (40_003,), (3, 9000), (9, 301), (33, 700):
        x = noise(*shape)
        assert_close(s(x=x)["y"], signal.sosfilt(sos, x.astype(float)) if x.size else x)


def test_a_nan_stays_in_a_filter_for_good(scene):
    x = noise(100_000)
    x[30_000] = np.nan
    y = scene(X, "out y = lpf(x, 5kHz)")(x=x)["y"]
    assert_close(y[:30_000], signal.lfilter(*cookbook("lpf", 5000), x[:30_000].astype(float)))
    assert np.isnan(y[30_000:]).all()


def test_high_orders_in_direct_form(scene):
    filters = {
        "smooth": signal.butter(8, 0.1),
        "repeated": ([1.0], np.poly([0.5] * 4)),
        "long": (noise(80), [2, -1.5]),
    }
    lines = (
        f"out {name} = filter(x, {list(map(float, b))}, {list(map(float, a))})"
        for name, (b, a) in filters.items()
    )
    x = noise(20_000)
    for name, got in scene(X, *lines)(x=x).items():
        assert_close(got, signal.lfilter(*filters[name], x.astype(float)))


def test_an_unstable_filter_warns_and_stays_silent_on_silence(build, diagnose, device):
    source = "scene S {\nin x: stream<f32>\nout y = filter(x, 1, [1, -1.1])\n}"
    (warning,) = diagnose(source)
    assert "main.kairo:3:" in warning and "unstable" in warning
    x = np.zeros(50_000, np.float32)
    x[-100] = 1
    with pytest.warns(UserWarning, match="unstable"):
        y = build(source, device)(x=x)["y"]
    assert_close(y, signal.lfilter([1], [1, -1.1], x.astype(float)))


@pytest.mark.parametrize("taps", [1, 32, 33, 1500])
def test_fir(scene, taps):
    x, h = noise(2, 3001), noise(taps, seed=1)
    s = scene(X, 'out y = filter(x, load("h.npy"))', files={"h.npy": h})
    assert_close(s(x=x)["y"], signal.lfilter(h.astype(float), 1, x.astype(float)))
    assert s.open().process(x=x[0, :5])["y"].shape == (5,)


def test_a_long_sum_of_equal_terms_stays_accurate(build):
    s = build(
        'scene S {\nin x: stream<f32>\nout y = filter(x, load("h.npy"))\n}',
        files={"h.npy": np.full(48000, 1 / 48000)},
    )
    assert_close(s(x=np.full(60_000, 0.7))["y"], 0.7 * np.minimum(np.arange(1, 60_001) / 48000, 1))


def test_a_violent_sweep_stays_bounded(scene):
    s = scene(X, "out y = lpf(x, 12kHz + 30kHz * square(7kHz), q=10)")
    assert 0.1 < np.abs(s(x=noise(20_000))["y"]).max() < 200


def test_a_slow_one_pole_in_let_rec_keeps_its_coefficient(scene):
    x = noise(200_000) + 1
    y = scene(X, "let rec y = 0.99999 * delay(y, 1) + 0.00001 * x", "out y = y")(x=x)["y"]
    assert y.dtype == np.float32
    assert_close(y, signal.lfilter([0.00001], [1, -0.99999], x.astype(float)), 1e-6)


def test_cycles_with_long_delays(scene):
    s = scene(
        X,
        "param by: f32 = 1",
        "let rec echo = x + 0.5 * delay(echo, 300)",
        "let rec comb = x + 0.7 * low, low = 0.8 * delay(comb, 111) + 0.2 * delay(low, 1)",
        "let rec held = x + 0.5 * delay(held, by, max_delay=9)",
        "out echo = echo; out comb = comb; out held = held",
    )
    x = noise(2, 4000).astype(float)
    got = s(x=x, by=[1, 4])
    assert_close(got["echo"], signal.lfilter([1], [1, *[0] * 299, -0.5], x))
    assert_close(got["comb"], signal.lfilter([1, -0.2], [1, -0.2, *[0] * 109, -0.56], x))
    assert_close(
        got["held"], [signal.lfilter([1], [1, -0.5], x[0]), signal.lfilter([1], [1, 0, 0, 0, -0.5], x[1])]
    )


def test_a_nonlinear_cycle_for_any_number_of_instances(scene):
    s = scene(
        X,
        "param fall: f32 = 0.9",
        "let rec e = if abs(x) > delay(e, 1) then abs(x) else tanh(fall * delay(e, 1))",
        "out y = e * x",
    )
    for instances in 1, 3, 13:
        x, fall = noise(instances, 1001), np.linspace(0.5, 0.99, instances)
        levels = [np.zeros(instances)]
        for size in np.abs(x.T):
            levels.append(np.where(size > levels[-1], size, np.tanh(fall * levels[-1])))
        assert_close(s(x=x, fall=fall)["y"], np.transpose(levels[1:]) * x)


@pytest.mark.parametrize("channels", [1, 19])
def test_feedback_with_many_short_delays(scene, channels):
    poles = {1: 0.3, 2: -0.2, 4: 0.1, 5: 0.15, 9: -0.1}
    s = scene(X, "let rec y = x" + "".join(f" + {a} * delay(y, {k})" for k, a in poles.items()), "out y = y")
    x = noise(channels, 700)
    expected = signal.lfilter([1], [1, *(-poles.get(k, 0) for k in range(1, 10))], x)
    assert_close(s(x=x)["y"], expected)
    stream = s.open(options={"channels": "first"})
    blocks = [stream.process(x=part)["y"] for part in np.split(x, [3, 4, 100], 1)]
    assert_close(np.concatenate(blocks, axis=1), expected)
