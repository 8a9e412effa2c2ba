"""Fourier transforms, and the filters made of them, against NumPy and SciPy."""

import pickle

import numpy as np
import pytest
import scipy.fft
from scipy import signal

from kairo_tool.runtime import KairoError
from support import X, assert_close, noise

# Every radix, their products, primes, and lines beyond the first-level cache and a GPU's shared memory.
LENGTHS = [*range(1, 34), 49, 60, 64, 97, 100, 121, 125, 243, 256, 360, 509, 1000, 1024, 1537, 4096, 4099]


def complex_noise(*shape, dtype=np.complex64):
    return (noise(*shape, dtype=float) + 1j * noise(*shape, seed=1, dtype=float)).astype(dtype)


def in_blocks(stream, x, sizes, name="y", axis=-1):
    blocks = np.split(x, np.cumsum(sizes), axis=-1)
    return np.concatenate([*(stream.process(x=block)[name] for block in blocks), stream.flush()[name]], axis)


@pytest.mark.parametrize(("element", "dtype", "tolerance"), [("f32", "c8", 1e-6), ("f64", "c16", 2e-15)])
def test_one_build_transforms_every_length(scene, device, element, dtype, tolerance):
    s = scene(f"in x: stream<complex<{element}>>", 'out y = fft(x, norm="backward")')
    for length in LENGTHS + [65536, 100_003] * (device == "cpu"):
        x = complex_noise(3, length, dtype=dtype)
        assert_close(s(x=x)["y"], np.fft.fft(x.astype(complex)), tolerance)


@pytest.mark.parametrize("norm", ["ortho", "forward", "backward"])
def test_norms_are_numpys(build, norm):
    s = build(
        f'scene S {{ {X}; let s = fft(x, 50, "hamming", "{norm}"); out s = s; out y = ifft(s, "{norm}")\n'
        f'out c = dct(x, "{norm}"); out z = idct(dct(x, "{norm}"), "{norm}") }}'
    )
    for length in 1, 2, 37, 50, 64:
        x = noise(2, length).astype(float)
        windowed = np.pad(x, ((0, 0), (0, 50)))[:, :50] * signal.get_window("hamming", 50)
        got = s(x=x)
        assert_close(got["s"], np.fft.fft(windowed, norm=norm))
        assert_close(got["y"], windowed)
        assert_close(got["c"], scipy.fft.dct(x, norm=norm))
        assert_close(got["z"], x)
        assert got["y"].dtype == np.float32


def test_a_plane_and_back(scene):
    s = scene("in u: field<f32, 2>", "out k = fft2d(u)", "out y = ifft2d(fft2d(u) * 2)")
    for shape in (1, 1), (1, 7), (2, 31, 20), (64, 33):
        u = noise(*shape)
        assert_close(s(u=u)["k"], np.fft.fft2(u.astype(float), norm="ortho"))
        assert_close(s(u=u)["y"], 2 * u)


def test_a_size_from_a_param_is_checked_and_cannot_change(scene):
    s = scene(X, "param n: i32 = 8", "out y = fft(x, nfft=2 * n + 1)")
    assert_close(s(x=noise(20), n=5)["y"], np.fft.fft(noise(20)[:11], norm="ortho"))
    with pytest.raises(KairoError, match="-1"):
        s(x=noise(20), n=-1)
    with pytest.raises(KairoError, match="'n', which sets a size"):
        s(x=noise(20), events=[(3, "n", 4)])
    with pytest.raises(KairoError, match="fft needs the whole signal"):
        s.open()


def test_frames_stream_and_the_inverse_follows(scene):
    s = scene(
        X,
        "param gain: f32 = 1",
        'let s = stft(x, 48, 12, window="blackman", pad="reflect", norm="backward")',
        "out s = s",
        'out y = istft(s * gain, 12, window="blackman", norm="backward")',
    )
    x = noise(2, 700)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((0, 0), (24, 24)), "reflect"), 48, 1)
    spectra = np.fft.rfft(frames[:, ::12] * signal.get_window("blackman", 48))
    assert_close(s(x=x)["s"], spectra)
    sizes = [1, 0, 30, 11, 200, 5, 48]
    assert_close(in_blocks(s.open(), x, sizes, "s", axis=1), spectra)
    assert_close(in_blocks(s.open(gain=3), x, sizes), 3 * x)
    assert s.open().latency < 3 * 48
    for length in 1, 5, 24:
        assert_close(s(x=x[:, :length])["y"], x[:, :length])


@pytest.mark.parametrize(("element", "tolerance"), [("f32", 2e-6), ("f64", 1e-14)])
def test_a_long_filter_has_no_latency_and_its_state_pickles(scene, element, tolerance):
    taps = noise(1900, dtype=float)
    s = scene(
        f"in x: stream<{element}>",
        "param gain: f32 = 1",
        'out y = filter(x * gain, load("taps.npy"))',
        files={"taps.npy": taps},
    )
    x, gains = noise(2, 6000).astype(float), np.repeat([1, 0.5], [777, 5223])
    expected = signal.lfilter(taps, 1, x * gains)
    assert_close(s(x=x, events=[(777, "gain", 0.5)])["y"], expected, tolerance)
    stream = s.open()
    first = stream.process(x=x[:, :1030], events=[(777, "gain", 0.5)])["y"]
    assert first.shape == (2, 1030) and stream.latency == 0
    rest = in_blocks(pickle.loads(pickle.dumps(stream)), x[:, 1030:], [1, 505, 0, 2600, 64])
    assert_close(np.hstack([first, rest]), expected, tolerance)


@pytest.mark.parametrize(
    ("statement", "phrase"),
    [
        ("out y = ifft(x)", "time domain"),
        ("out y = fft(x) + x", "cannot be combined with one in the time domain"),
        ("out y = fft(x, nfft=0)", "'nfft' of fft"),
        ('out y = fft(x, window="han")', "did you mean 'hann'?"),
        ("out y = istft(stft(x, 64, 64), 64)", "leaves gaps"),
        ("out y = stft(x, 64, 0)", "'hop' of stft must be from 1"),
        ("let rec y = x + delay(idct(dct(y)), 5); out y = y", "dct cannot be part of a cycle"),
    ],
)
def test_misuse_is_named(build, statement, phrase):
    with pytest.raises(KairoError) as refusal:
        build(f"scene S {{ {X}; {statement} }}")
    assert phrase in str(refusal.value)


@pytest.mark.parametrize("length", [2, 3, 4, 6, 10, 18])
def test_frames_that_are_shorter_than_a_vector(scene, length):
    s = scene(
        f"in x: tensor<f32>[M, {length}]",
        "out half = rfft(x)",
        f"out back = irfft(rfft(x), {length})",
        f"out y = istft(stft(as_stream(x[:, 0]), {length}, 1), 1)",
    )
    x = noise(40, length)
    got = s(x=x)
    assert_close(got["half"], np.fft.rfft(x, norm="ortho"))
    assert_close(got["back"], x)
    assert_close(got["y"], x[:, 0])


@pytest.mark.parametrize(("element", "dtype", "tolerance"), [("f32", "f4", 2e-6), ("f64", "f8", 4e-15)])
def test_real_lines_of_every_length_and_count(build, element, dtype, tolerance):
    s = build(
        f"scene S {{ in x: tensor<{element}>[M, N]\n"
        "out whole = fft(x); out half = rfft(x); out back = irfft(rfft(x), N); out down = fft(x, axis=0) }"
    )
    shapes = [(rows, length) for rows in (1, 3, 21) for length in LENGTHS]
    for shape in *shapes, *(shape[::-1] for shape in shapes):
        got = s(x=(x := noise(*shape, dtype=dtype)))
        assert_close(got["whole"], np.fft.fft(x.astype(float), norm="ortho"), tolerance)
        assert_close(got["half"], np.fft.rfft(x.astype(float), norm="ortho"), tolerance)
        assert_close(got["back"], x, tolerance)
        assert_close(got["down"], np.fft.fft(x.astype(float), axis=0, norm="ortho"), tolerance)
