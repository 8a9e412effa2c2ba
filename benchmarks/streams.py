"""Filters against SciPy and Faust, resampling against soxr, and the cost of a small block."""

import timeit
from collections.abc import Iterator
from functools import partial

import numpy as np
import soxr
from scipy import signal

import faust
import kairo_tool
from harness import Result, race, threaded
from kairo_tool import runtime

RATE = 48000


def equaliser() -> np.ndarray:
    """Eight peaking sections an octave apart. No coefficient is 0, 1 or 2, so none can be folded away."""
    rows = []
    for band, decibels in enumerate([3, -4, 2, -3, 5, -2, 4, -5]):
        angle, gain = 2 * np.pi * 125 * 2**band / RATE, 10 ** (decibels / 40)
        alpha, middle = np.sin(angle) / 2.8, -2 * np.cos(angle)
        row = np.array(
            [1 + alpha * gain, middle, 1 - alpha * gain, 1 + alpha / gain, middle, 1 - alpha / gain]
        )
        rows.append(row / row[3])
    return np.array(rows)


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def scene(*statements: str, device: str = "cpu") -> runtime.Scene:
    return kairo_tool.compile("scene S {\n" + "\n".join(statements) + "\n}", device)["S"]


def biquads() -> Iterator[Result]:
    sos = equaliser()
    source = ("in x: stream<f32>", f"out y = sosfilt(x, {sos.tolist()})")
    cascade = scene(*source)
    compiled = {variant: faust.compile_cascade(sos, variant) for variant in faust.VARIANTS}

    def with_faust(variant: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        threaded(lambda channel: compiled[variant](x[channel], y[channel]), len(x))
        return y

    def with_scipy(x: np.ndarray) -> list[np.ndarray]:
        return list(threaded(lambda channel: signal.sosfilt(sos.astype(np.float32), x[channel]), len(x)))

    for label, x, target in (
        ("64 channels x 10 s", noise(64, 10 * RATE), 4),
        ("1 channel x 5 min", noise(1, 300 * RATE), 3),
    ):
        y = np.zeros_like(x)
        peers = {"SciPy": partial(with_scipy, x)} | {
            name: partial(with_faust, name, x, y) for name in compiled
        }
        ours = partial(lambda x, y: cascade(x=x, out={"y": y})["y"], x, y)
        yield race(f"8 biquads, {label}", ours, peers, target, tolerance=1e-3)

    stream, block = cascade.open(), noise(64)
    seconds = min(timeit.repeat(lambda: stream.process(x=block), number=5000, repeat=7)) / 5000
    yield Result("a 64-sample block of those, from Python", seconds * 1e6, "us", 15, lower_is_better=True)

    simulated, x = scene(*source, device="sim"), noise(1 << 20)
    simulated(x=x)
    counters = simulated.counters
    yield Result("2 ** 20 samples of those on sim: threads", counters["threads"], "", 10_000)
    yield Result(
        "the same: DRAM bytes over input and output", counters["dram_bytes"] / (2 * x.nbytes), "x", 1.6, True
    )


def resampling() -> Iterator[Result]:
    resample = scene("in x: stream<f32>(sample_rate=44100)", "out y = resample(x, 48000)")
    # The two filters differ above 90% of the Nyquist frequency, so the signal has nothing there.
    x = signal.sosfilt(signal.butter(12, 0.5, output="sos"), noise(2, 60 * 44100)).astype(np.float32)
    peers = {
        "soxr HQ": lambda: threaded(lambda channel: soxr.resample(x[channel], 44100, 48000, "HQ"), len(x))
    }
    yield race("44.1 to 48 kHz, 2 channels x 60 s", lambda: resample(x=x)["y"], peers, 1.5, tolerance=1e-3)


def long_response() -> Iterator[Result]:
    """Each block's best of three streams, since the machine interrupts some at random."""
    source = "scene S { in x: stream<f32>; in h: tensor<f32>[N]; out y = convolve(x, h) }"
    hall, blocks, response = kairo_tool.compile(source, device="cpu")["S"], noise(1000, 64), noise(144000)
    streams = (hall.open(h=response) for _ in range(3))
    seconds = [[timeit.timeit(partial(stream.process, x=x), number=1) for x in blocks] for stream in streams]
    worst = np.min(seconds, axis=0)[1:].max()
    yield Result(
        "3 s of taps from the call: the worst block of 64", worst * 1e3, "ms", 0.33, lower_is_better=True
    )


def results() -> Iterator[Result]:
    yield from long_response()
    yield from biquads()
    yield from resampling()
