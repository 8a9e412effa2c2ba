"""The examples of solvers and of state for each bin, against NumPy, SciPy and a published table."""

import numpy as np
from scipy import integrate, interpolate, signal, sparse
from scipy.cluster import vq
from scipy.sparse import linalg

from kairo_tool.verify.blocks import run_in_blocks
from support import RATE, assert_close, noise, tone

# Ghia, Ghia and Shin, Journal of Computational Physics 48 (1982), tables I and II, at Re 100.
GHIA_U = {
    0.0547: -0.03717, 0.0625: -0.04192, 0.0703: -0.04775, 0.1016: -0.06434, 0.1719: -0.10150,
    0.2813: -0.15662, 0.4531: -0.21090, 0.5: -0.20581, 0.6172: -0.13641, 0.7344: 0.00332,
    0.8516: 0.23151, 0.9531: 0.68717, 0.9609: 0.73722, 0.9688: 0.78871, 0.9766: 0.84123,
}  # fmt: skip
GHIA_V = {
    0.0625: 0.09233, 0.0703: 0.10091, 0.0781: 0.10890, 0.0938: 0.12317, 0.1563: 0.16077,
    0.2266: 0.17507, 0.2344: 0.17527, 0.5: 0.05454, 0.8047: -0.24533, 0.8594: -0.22445,
    0.9063: -0.16914, 0.9453: -0.10313, 0.9531: -0.08864, 0.9609: -0.07391, 0.9688: -0.05906,
}  # fmt: skip


def assert_gives(scene, expected, tolerance, **arguments):
    assert_close(scene(**arguments)["y"], expected, tolerance)
    assert_close(run_in_blocks(scene, arguments)["y"], expected, tolerance)


def test_the_gate_follows_each_bin(example):
    x = np.float32(tone(700, 9984) * (np.arange(9984) % 4000 < 1500) + 0.002 * noise(9984))
    window = signal.get_window("hann", 512)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(x, 256), 512)[::128]
    gain, total, weight = np.zeros(257), np.zeros(len(x) + 512), np.zeros(len(x) + 512)
    for k, spectrum in enumerate(np.fft.rfft(frames * window, norm="ortho")):
        is_open = abs(spectrum) > 0.05
        gain = is_open + np.exp(-128 / RATE / np.where(is_open > gain, 0.005, 0.08)) * (gain - is_open)
        total[128 * k :][:512] += np.fft.irfft(gain * spectrum, norm="ortho") * window
        weight[128 * k :][:512] += window**2
    assert_gives(example("Gate"), total[256:-256] / weight[256:-256], 1e-4, x=x, threshold=0.05)


def test_the_vocoder_moves_a_tone_up_by_a_fifth(example):
    x, window = np.float32(0.5 * tone(1000, 24000)), signal.get_window("hann", 1024)
    spectra = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x, 1024)[::128] * window)
    expected = 2 * np.pi * 128 * np.arange(513) / 1024
    advance = expected + np.angle(np.exp(1j * (np.diff(np.angle(spectra), axis=0, prepend=0) - expected)))
    stretched = np.zeros(192 * len(spectra) + 832)
    for k, frame in enumerate(np.fft.irfft(abs(spectra) * np.exp(1.5j * advance.cumsum(axis=0)))):
        stretched[192 * k :][:1024] += frame * window / 2
    faster = signal.resample_poly(stretched, 2, 3, window=("kaiser", 12))
    assert_gives(example("Fifth"), faster, 1e-3, x=x)
    assert abs(np.fft.rfft(faster, RATE)).argmax() == 1500


def test_the_wavetable_voice_is_its_harmonics(example):
    harmonics = np.arange(1, 33)[:, None]

    def wave(turns, slope):
        return (np.sin(2 * np.pi * harmonics * turns) / harmonics**slope).sum(axis=0)

    time = np.arange(9600) / RATE
    bright, mellow = (wave(331 * time, k) / abs(wave(np.arange(2048) / 2048, k)).max() for k in (1, 3))
    level = np.interp(time, [0, 0.005, 1.005], [0, 1, 0.2])
    expected = 0.5 * level * (mellow + level * (bright - mellow))
    assert_gives(example("Wavetable"), expected, 1e-4, pitch=331, samples=len(time))


def test_the_delay_network_is_its_recursion(example):
    x, lengths = (
        noise(9000) * (np.arange(9000) < 500),
        np.array([1031, 1327, 1523, 1871, 2053, 2311, 2689, 3001]),
    )
    mixing = np.kron(np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]]), [[1, 1], [1, -1]]) / np.sqrt(8)
    fed, low, expected = np.zeros((len(x) + 3001, 8)), np.zeros(8), np.zeros((len(x), 2))
    for n, sample in enumerate(x):
        lines = fed[n - lengths, np.arange(8)]
        low = lines + 0.3 * (low - lines)
        fed[n] = sample + (0.001 ** (lengths / (2 * RATE)) * low) @ mixing
        expected[n] = sample + lines.reshape(4, 2).sum(axis=0)
    assert_gives(example("Network"), expected, 1e-5, x=np.float32(x), wet=1)


def test_conjugate_gradients_take_as_many_steps_as_scipys(example):
    f, tolerances = noise(2, 20, 31, dtype=float), [1e-3, 1e-10]
    rows, columns = (sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n)) for n in (20, 31))
    got = example("ConjugateGradients")(f=f, tolerance=tolerances)
    for k, tolerance in enumerate(tolerances):
        steps = []
        u, _ = linalg.cg(sparse.kronsum(columns, rows), f[k].ravel(), rtol=tolerance, callback=steps.append)
        assert_close(got["u"][k].ravel(), u, 1e-9)
        assert got["iterations"][k] == len(steps)


def test_the_cavity_agrees_with_ghias_table(example):
    velocity, places = example("Cavity")()["velocity"], np.linspace(0, 1, 65)
    for line, table in ((velocity[:, 32, 1], GHIA_U), (velocity[32, :, 0], GHIA_V)):
        got = interpolate.CubicSpline(places, line)(list(table))
        np.testing.assert_allclose(got, list(table.values()), rtol=0, atol=0.01)


def test_the_bodies_move_as_scipy_integrates_them(example):
    start, speeds, mass = noise(40, 3), noise(40, 3, seed=1), abs(noise(40, seed=2))

    def change(time, state):
        place, speed = state.reshape(2, 40, 3)
        apart = place - place[:, None]
        return np.ravel(
            [speed, (mass[:, None] * apart / (0.25 + (apart**2).sum(2, keepdims=True)) ** 1.5).sum(1)]
        )

    end = integrate.solve_ivp(change, (0, 0.2), np.ravel([start, speeds]), rtol=1e-9, atol=1e-9).y[:, -1]
    got = example("Orbits")(start=start, speeds=speeds, mass=mass, softening=0.5, steps=200)
    assert_close(np.ravel([got["place"], got["speed"]]), end, 1e-4)


def test_k_means_finds_scipys_clusters(example):
    points = noise(500, 3) + 3 * noise(7, 3, seed=1)[np.arange(500) % 7]
    centres, labels = vq.kmeans2(points.astype(float), points[:5].astype(float), iter=100, minit="matrix")
    got = example("KMeans")(points=points, guesses=points[:5])
    assert_close(got["centres"], centres)
    assert (got["labels"] == labels).all()
