"""`convolve`, and filters whose coefficients come at run time."""

import pickle

import numpy as np
import pytest
from scipy import signal

from kairo_tool.runtime import KairoError
from kairo_tool.verify.check import run_in_blocks
from support import X, assert_close, noise

H = "in h: tensor<f32>[N]"


def test_any_length_of_response_whole_and_in_blocks(scene):
    s = scene(X, H, "out y = convolve(x, h) + x")
    for samples, taps in ((1, 1), (3000, 2), (10, 1025), (6000, 9000), (20000, 16385)):
        x, h = noise(samples), noise(2, taps, seed=1)
        expected = signal.fftconvolve(x[None].astype(float), h, axes=1) + np.pad(x, (0, taps - 1))
        assert_close(s(x=x, h=h)["y"], expected)
        assert_close(run_in_blocks(s, {"x": x, "h": h}, (1, 0, 4099, 9000))["y"], expected)
    assert s(x=[], h=[1, 2])["y"].shape == (0,)
    with pytest.raises(KairoError, match="one tap or more"):
        s(x=[1], h=[])


def test_a_response_of_several_groups_of_long_blocks(build):
    s, x, h = build(f"scene S {{ {X}; {H}; out y = convolve(x, h) }}"), noise(200000), noise(150000, seed=1)
    assert_close(run_in_blocks(s, {"x": x, "h": h}, (30011,))["y"], signal.fftconvolve(x.astype(float), h))


def test_a_stream_resumes_resets_and_changes_its_response(scene):
    s, x, (h, other) = scene(X, H, "out y = filter(x, h)"), noise(6000), noise(2, 5000, seed=1)
    stream = s.open(h=h)
    stream.process(x=x[:3000])
    with pytest.raises(KairoError, match="began with a filter of 5000 taps"):
        stream.process(x=x[3000:], h=h[:-1])
    resumed = pickle.loads(pickle.dumps(stream))
    assert_close(resumed.process(x=x[3000:], h=other)["y"], signal.lfilter(other, 1.0, x)[3000:])
    stream.reset()
    assert_close(stream.process(x=x, h=h[:9])["y"], signal.lfilter(h[:9], 1.0, x))


def test_constant_vector_and_stream_responses(scene):
    s = scene(
        X,
        "in pair: tensor<vec<2xf32>>[N]",
        "in other: stream<f32>",
        'out long = convolve(x, load("h.npy"))',
        "out stereo = convolve(x, pair)",
        "out both = convolve(x, other)",
        files={"h.npy": (h := noise(700, seed=1))},
    )
    got = s(x=(x := noise(500)), pair=h[:140].reshape(70, 2), other=h[:90])
    assert_close(got["long"], np.convolve(x, h))
    assert_close(got["stereo"], signal.fftconvolve(x[:, None], h[:140].reshape(70, 2), axes=0))
    assert_close(got["both"], np.convolve(x, h[:90]))


def test_given_sections_are_accurate_at_a_low_cutoff(scene):
    s, x = scene(X, "in sos: tensor<f64>[K, 6]", "out y = sosfilt(x, sos)"), noise(40000)
    for sos in (
        signal.butter(4, 5, fs=48000, output="sos"),
        signal.cheby1(12, 1, 23500, "high", fs=48000, output="sos"),
    ):
        assert_close(s(x=x, sos=sos)["y"], signal.sosfilt(sos, x.astype(float)), 1e-4)
    with pytest.raises(KairoError, match="from 1 to 8 long, or 32 if its type states that, not 9"):
        s(x=x, sos=np.ones((9, 6)))


def test_given_poles_and_zeros(scene):
    s, x = scene(X, "in b: tensor<f64>[B]", "in a: tensor<f64>[A]", "out y = filter(x, b, a)"), noise(3000)
    for b, a in (signal.butter(6, 0.2), ([1, 2, 3], [2.0])):
        assert_close(s(x=x, b=b, a=a)["y"], signal.lfilter(b, a, x.astype(float)))
