"""A chain of element-wise ops, against NumPy and Numba."""

from collections.abc import Iterator

import numba
import numpy as np

import kairo_tool
from harness import Result, race

CHAIN = "scene S {\nin x: stream<f32>\nout y = tanh(3 * x + 1) * exp(-x * x) + sin(x)\n}"


@numba.njit(parallel=True, fastmath=True)
def chain(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    for n in numba.prange(len(x)):
        y[n] = np.tanh(np.float32(3) * x[n] + np.float32(1)) * np.exp(-x[n] * x[n]) + np.sin(x[n])
    return y


def results() -> Iterator[Result]:
    x = np.random.default_rng(0).standard_normal(1 << 23, np.float32)
    y, scene = np.empty_like(x), kairo_tool.compile(CHAIN, device="cpu")["S"]
    peers = {"NumPy": lambda: np.tanh(3 * x + 1) * np.exp(-x * x) + np.sin(x), "Numba": lambda: chain(x, y)}
    yield race("tanh, exp and sin of 2 ** 23 values", lambda: scene(x=x, out={"y": y})["y"], peers, None)
