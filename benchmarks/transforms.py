"""Fourier transforms and what is built on them, against ducc0, FFTW and SciPy."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import ducc0
import numpy as np
import pyfftw
import scipy.fft
from scipy import signal

import kairo_tool
from harness import THREADS, Result, race, threaded

RATE, SECONDS = 48000, 60
N_FFT, HOP = 1024, 256

FFT = 'scene Fft { in x: stream<complex<f32>>; out y = fft(x, norm="backward") }'
PLANE = 'scene Plane { in u: field<complex<f32>, 2>; out y = fft2d(u, norm="backward") }'
EQUALISER = f"""
scene Equaliser {{
  in x: stream<f32>
  in gains: tensor<f32>[{N_FFT // 2 + 1}]
  out y = istft(stft(x, {N_FFT}, {HOP}) * gains, {HOP})
}}
"""


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def complex_transform(
    workload: str, source: str, shape: tuple[int, int], axes: tuple[int, ...], target: float | None
) -> Result:
    """All write to arrays that are aligned and already in memory. FFTW has planned with patience."""
    x, ours, theirs = (pyfftw.empty_aligned(shape, np.complex64, n=64) for _ in range(3))
    plan = pyfftw.FFTW(x, theirs, axes, flags=("FFTW_PATIENT",), threads=THREADS, planning_timelimit=20)
    x[...] = noise(*shape, 2).view(np.complex64)[..., 0]
    (scene,) = kairo_tool.compile(source, device="cpu").values()
    keywords = {next(iter(scene.inputs)): x, "out": {"y": ours}}
    peers = {"ducc0": lambda: ducc0.fft.c2c(x, axes, out=theirs, nthreads=THREADS), "FFTW": plan}
    return race(workload, lambda: scene(**keywords)["y"], peers, target)


def equalise_with_ducc0(x: np.ndarray, gains: np.ndarray, y: np.ndarray) -> np.ndarray:
    """One channel, in f32, a cache-sized run of frames at a time, with no loop over single frames."""
    window, overlap, run = signal.get_window("hann", N_FFT).astype(np.float32), N_FFT // HOP, 64
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(x, N_FFT // 2), N_FFT)[::HOP]
    total = np.zeros((len(frames) + overlap - 1, HOP), np.float32)
    synthesis, paired_gains = window / N_FFT, gains.repeat(2)
    for start in range(0, len(frames), run):
        spectra = ducc0.fft.r2c(frames[start : start + run] * window, axes=(1,))
        spectra.view(np.float32)[...] *= paired_gains
        rows = ducc0.fft.c2r(spectra, axes=(1,), lastsize=N_FFT, forward=False, allow_overwriting_input=True)
        rows *= synthesis
        for k in range(overlap):
            total[start + k : start + k + len(rows)] += rows[:, k * HOP : (k + 1) * HOP]
    squares = (window**2).reshape(overlap, HOP)
    total[overlap - 1 : 1 - overlap] /= squares.sum(axis=0)
    for k in range(1, overlap - 1):
        total[k] /= squares[: k + 1].sum(axis=0)
        total[-1 - k] /= squares[-1 - k :].sum(axis=0)
    y[...] = total.ravel()[N_FFT // 2 :][: len(x)]
    return y


def equaliser() -> Result:
    x, gains = noise(4, RATE * SECONDS), np.linspace(0.5, 1.5, N_FFT // 2 + 1, dtype=np.float32)
    ours, theirs, scene = (
        np.empty_like(x),
        np.empty_like(x),
        kairo_tool.compile(EQUALISER, device="cpu")["Equaliser"],
    )
    return race(
        f"STFT, gains, inverse; {N_FFT}/{HOP}, 4 x 60 s",
        lambda: scene(x=x, gains=gains, out={"y": ours})["y"],
        {"NumPy with ducc0": lambda: threaded(lambda k: equalise_with_ducc0(x[k], gains, theirs[k]), len(x))},
        2.5,
    )


def long_filter() -> Result:
    x, taps = noise(2, RATE * SECONDS), noise(48000) * np.exp(-np.arange(48000, dtype=np.float32) / 9000)
    with TemporaryDirectory() as folder:
        np.save(path := Path(folder, "taps.npy"), taps)
        source = f'scene Room {{ in x: stream<f32>; out y = filter(x, load("{path}")) }}'
        scene = kairo_tool.compile(source, device="cpu")["Room"]
    y, length = np.empty_like(x), x.shape[1]

    def with_workers() -> np.ndarray:
        with scipy.fft.set_workers(THREADS):
            return signal.oaconvolve(x, taps[None], axes=1)[:, :length]

    peers = {
        "oaconvolve by channel": lambda: threaded(lambda k: signal.oaconvolve(x[k], taps)[:length], len(x)),
        "oaconvolve with workers": with_workers,
    }
    return race("FIR of 48,000 taps, 2 x 60 s", lambda: scene(x=x, out={"y": y})["y"], peers, 2)


def results() -> Iterator[Result]:
    yield complex_transform("1,024 complex FFTs of 4,096", FFT, (1024, 4096), (1,), 1)
    yield complex_transform("a complex FFT of 2048 x 2048", PLANE, (2048, 2048), (0, 1), None)
    yield equaliser()
    yield long_filter()
