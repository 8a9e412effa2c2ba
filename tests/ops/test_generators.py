"""Oscillators, noise and the envelope against their definitions."""

import numpy as np
from scipy import signal

from support import RATE, X, assert_close, noise, tone


def test_simple_synth(scene):
    s = scene("out y = sine(440Hz) * adsr(attack=0.01s, decay=0.1s, sustain=0.7, release=0.3s)")
    for samples in 0, 1, 10_007:
        envelope = np.interp(np.arange(samples) / RATE, [0, 0.01, 0.11], [0, 1, 0.7])
        assert_close(s(samples=samples)["y"], tone(440, samples) * envelope, 1e-6)


def test_phase_is_exact_after_an_hour(build):
    stream = build("scene S {\nparam f: f32 = 1\nout y = vec(sine(440.1Hz), sine(f))\n}").open(f=19_999.9)
    for _ in range(360):
        stream.process(samples=10 * RATE)
    assert_close(stream.process(samples=500)["y"], tone([440.1, 19_999.9], 500).T, 1e-6)


def test_frequency_modulation_sums_the_phase(scene):
    freq = 440 + 3000 * noise(2, 70_001)
    phase = 2 * np.pi * (np.cumsum(freq, axis=1, dtype=float) - freq) / RATE
    assert_close(scene(X, "out y = sine(x, phase=90deg)")(x=freq)["y"], np.cos(phase), 1e-6)


def test_a_frequency_that_is_not_a_number_shows(scene):
    y = scene(X, "out y = sine(x)")(x=[100, 100, np.nan, 100, 100])["y"]
    assert np.isnan(y).tolist() == [False, False, False, True, True]


def test_waves_are_scipys_away_from_their_jumps_and_alias_less(scene):
    s = scene("param f: f32 = 1", "out saw = saw(f)", "out square = square(f)", "out triangle = triangle(f)")
    phase = 2 * np.pi * 1237 * np.arange(RATE) / RATE
    naive = {
        "saw": signal.sawtooth(phase),
        "square": signal.square(phase),
        "triangle": signal.sawtooth(phase, 0.5),
    }
    got, smooth = s(f=1237, samples=RATE), np.abs(np.sin(phase)) > np.sin(2 * np.pi * 1238 / RATE)
    for name in naive:
        assert_close(got[name][smooth], naive[name][smooth])
    assert got["saw"][0] == got["square"][0] == 0

    def aliases(wave):
        return np.linalg.norm(np.delete(np.abs(np.fft.rfft(wave)), slice(None, None, 1237)))

    assert aliases(got["saw"]) < 0.2 * aliases(naive["saw"])
    assert aliases(got["square"]) < 0.2 * aliases(naive["square"])


def test_noise_is_uniform_white_and_its_own(scene):
    s = scene(
        "param g: f32 = 1", "out y = g * vec(noise(1), noise(2), noise(), noise())", "out again = noise(1)"
    )
    got = s(g=[1, 1], samples=60_000)
    assert np.array_equal(got["again"], got["y"][..., 0])
    streams = got["y"].swapaxes(1, 2).reshape(8, -1)
    assert streams.min() >= -1 and streams.max() < 1
    assert np.abs(np.histogram(streams, 16, (-1, 1))[0] / (streams.size / 16) - 1).max() < 0.03
    lagged = np.concatenate([np.roll(streams, lag, axis=1) for lag in (0, 1, 2)])
    assert np.abs(np.corrcoef(lagged) - np.eye(24)).max() < 0.02


def test_noise_has_the_same_bits_everywhere(build):
    source = "scene S { out y = noise(seed=3) }"
    on_cpu, stream = build(source)(samples=5000)["y"], build(source, "sim").open()
    assert np.array_equal(on_cpu, np.concatenate([stream.process(samples=n)["y"] for n in (1, 999, 4000)]))


def test_envelope_corners_between_ticks_release_and_retrigger(scene):
    s = scene(
        "param gate: f32 = 1",
        "at 30ms { gate = 0 }",
        "at 40ms { gate = 1 }",
        "out y = adsr(4.5ms, 10.25ms, 0.5, 20ms, gate=gate)",
    )
    peak_again = 40 + 0.75 * 4.5
    corners = {0: 0, 4.5: 1, 14.75: 0.5, 30: 0.5, 40: 0.25, peak_again: 1, peak_again + 10.25: 0.5}
    assert_close(
        s(samples=70 * 48)["y"], np.interp(np.arange(70), list(corners), list(corners.values())), 1e-6
    )


def test_stages_of_no_length(scene):
    s = scene("param gate: f32 = 1", "at 3ms { gate = 0 }", "out y = adsr(0, 0, 0.25, 0, gate=gate)")
    assert s(samples=6 * 48)["y"].tolist() == [0, 0.25, 0.25, 0.25, 0, 0]


def test_a_gated_envelope_and_a_tuned_lfo_add_no_latency(scene):
    s = scene(
        X,
        "param p: f32 = 1",
        "rate control { let lfo = sine(p) }",
        "out y = x * lfo * adsr(1ms, 1ms, 1, 1ms, p)",
    )
    stream = s.open()
    assert stream.latency == 0
    assert [len(stream.process(x=noise(n))["y"]) for n in (0, 1, 47, 100)] == [0, 1, 47, 100]
