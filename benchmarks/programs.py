"""Whole examples: Whisper's log-mel against librosa, and a 3-D wave against Devito and Numba."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numba
import numpy as np
from threadpoolctl import threadpool_limits

import kairo_tool
from harness import THREADS, Result, race, threaded

EXAMPLES = Path(__file__).parent.parent / "examples"
CELLS, STEPS, H, DT, PEAK = 256, 100, 10.0, 1e-3, 60.0
SOURCE = (128, 128, 128)
RECEIVERS = np.int32([(126, 128, k) for k in range(112, 144)])
WEIGHTS = tuple(np.float32([-3 * 205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560]))


def _log_mel() -> Result:
    import librosa

    source = (EXAMPLES / "log_mel.kairo").read_text().replace("stream<f32>", "stream<f32>(sample_rate=16000)")
    scene = kairo_tool.compile(source, device="cpu")["LogMel"]
    clips = np.random.default_rng(0).standard_normal((64, 30 * 16000), np.float32)
    bank, out = librosa.filters.mel(sr=16000, n_fft=400, n_mels=80), np.empty((64, 80, 3000), np.float32)

    def recipe(audio: np.ndarray) -> np.ndarray:
        power = np.abs(librosa.stft(audio, n_fft=400, hop_length=160, pad_mode="reflect")[..., :-1]) ** 2
        level = np.log10(np.maximum(bank @ power, 1e-10))
        return (np.maximum(level, level.max(axis=(-2, -1), keepdims=True) - 8) + 4) / 4

    def by_clip() -> list[np.ndarray]:
        with threadpool_limits(1):
            return list(threaded(lambda k: recipe(clips[k]), len(clips)))

    peers = {"librosa by clip": by_clip, "librosa at once": lambda: recipe(clips)}
    return race("log-mel of 64 clips of 30 s", lambda: scene(audio=clips, out={"mel": out})["mel"], peers, 3)


@numba.njit(parallel=True, fastmath=True)
def _numba_step(u: np.ndarray, before: np.ndarray, factor: np.ndarray, block: int) -> None:
    """With a halo of zeros, in place of the oldest field, and in blocks of rows that stay in the cache."""
    w0, w1, w2, w3, w4 = WEIGHTS
    for number in numba.prange(CELLS // block):
        for i in range(4, CELLS + 4):
            for j in range(4 + number * block, 4 + (number + 1) * block):
                row, out, own = u[i, j], before[i, j, 4:], factor[i - 4, j - 4]
                for k in range(CELLS):
                    c = k + 4
                    one = (
                        u[i - 1, j, c]
                        + u[i + 1, j, c]
                        + u[i, j - 1, c]
                        + u[i, j + 1, c]
                        + row[k + 3]
                        + row[k + 5]
                    )
                    two = (
                        u[i - 2, j, c]
                        + u[i + 2, j, c]
                        + u[i, j - 2, c]
                        + u[i, j + 2, c]
                        + row[k + 2]
                        + row[k + 6]
                    )
                    three = (
                        u[i - 3, j, c]
                        + u[i + 3, j, c]
                        + u[i, j - 3, c]
                        + u[i, j + 3, c]
                        + row[k + 1]
                        + row[k + 7]
                    )
                    four = (
                        u[i - 4, j, c]
                        + u[i + 4, j, c]
                        + u[i, j - 4, c]
                        + u[i, j + 4, c]
                        + row[k]
                        + row[k + 8]
                    )
                    total = w0 * row[c] + w1 * one + w2 * two + w3 * three + w4 * four
                    out[k] = row[c] + row[c] - out[k] + own[k] * total


def _numba(velocity: np.ndarray, wavelet: np.ndarray, block: int) -> Callable[[], np.ndarray]:
    fields, factor = np.zeros((2, *[CELLS + 8] * 3), np.float32), (velocity * np.float32(DT / H)) ** 2

    def run() -> np.ndarray:
        fields.fill(0)
        (u, before), traces = fields, []
        for strength in wavelet:
            _numba_step(u, before, factor, block)
            u, before = before, u
            u[tuple(np.add(SOURCE, 4))] += strength
            traces.append(u[tuple(RECEIVERS.T + 4)])
        return np.array(traces)

    return run


def _devito(velocity: np.ndarray, wavelet: np.ndarray) -> Callable[[], np.ndarray]:
    import devito

    devito.configuration["log-level"], devito.configuration["language"] = "ERROR", "openmp"
    grid = devito.Grid((CELLS,) * 3, extent=(H * (CELLS - 1),) * 3)
    u = devito.TimeFunction(name="u", grid=grid, time_order=2, space_order=8)
    factor = devito.Function(name="factor", grid=grid)
    factor.data[:] = (velocity * DT) ** 2
    shot, line = (
        devito.SparseTimeFunction(
            name=name, grid=grid, npoint=len(at), nt=STEPS, coordinates=H * np.array(at)
        )
        for name, at in (("shot", [SOURCE]), ("line", RECEIVERS))
    )
    shot.data[:, 0] = wavelet
    step = devito.Eq(u.forward, 2 * u - u.backward + factor * u.laplace)
    operator = devito.Operator(
        [step, shot.inject(u.forward, shot), line.interpolate(u.forward)], subs=grid.spacing_map
    )
    span = {"time_m": 0, "time_M": STEPS - 1, "nthreads": THREADS}
    tuned = operator.arguments(**span, autotune=("aggressive", "destructive"))
    blocks = {name: value for name, value in tuned.items() if name.endswith("_size") and "blk" in name}

    def run() -> np.ndarray:
        u.data[:] = 0
        operator.apply(**span, **blocks)
        return np.array(line.data)

    return run


def _wave() -> Result:
    scene = kairo_tool.compile((EXAMPLES / "seismic.kairo").read_text(), device="cpu")["Seismic"]
    velocity = np.random.default_rng(0).uniform(2000, 3000, (CELLS,) * 3).astype(np.float32)
    square = (np.pi * (PEAK * DT * np.arange(STEPS) - 1.5)) ** 2
    wavelet = np.float32((1 - 2 * square) * np.exp(-square))
    given = {"velocity": velocity, "sources": np.int32([SOURCE]), "receivers": RECEIVERS, "peak": PEAK}
    peers = {f"Numba in blocks of {rows}": _numba(velocity, wavelet, rows) for rows in (16, 64)}
    peers["Devito"] = _devito(velocity, wavelet)
    return race(
        f"3-D wave, 256 cubed, order 8, {STEPS} steps",
        lambda: scene(**given, steps=STEPS)["traces"],
        peers,
        1,
    )


def results() -> Iterator[Result]:
    yield _log_mel()
    yield _wave()
