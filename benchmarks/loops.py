"""Programs that have no kernel of their own, against PyTorch, XLA, OpenCV, Halide and Numba."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import cv2
import jax
import numba
import numpy as np
import torch
from scipy import signal

import halide_loops
import kairo_tool
from harness import Result, race

TARGET = 0.95
LEAST_VALUES = 1 << 24
"""A small array is computed again and again, until so many values have been."""
STEPS = 200
BELL = (signal.windows.gaussian(15, 3) / signal.windows.gaussian(15, 3).sum()).astype(np.float32)
SOURCE = f"""import "std/nn"
scene Softmax {{ in x: tensor<f32>[M, N]; out y = softmax(x) }}
scene Transpose {{ in x: tensor<f32>[M, N]; out y = transpose(x) }}
scene Blur {{ in x: field<f32, 2>; out y = stencil(stencil(x, {[BELL.tolist()]}), {BELL[:, None].tolist()}) }}
scene Fractal {{
  in x: field<complex<f32>, 2>
  param steps: i32 = {STEPS}
  var z = 0 * x
  var count = 0 * real(x)
  flow(steps=steps) {{
    let inside = real(z) ** 2 + imag(z) ** 2 <= 4
    z = if inside then z * z + x else z
    count = count + inside
  }}
  out y = count
}}
"""
Peers = Mapping[str, Callable[[], Any]]


@numba.njit(parallel=True, fastmath=True)
def _numba_transpose(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    for block in numba.prange(-(-len(y) // 32)):
        for left in range(0, len(x), 32):
            for i in range(32 * block, min(32 * block + 32, len(y))):
                for j in range(left, min(left + 32, len(x))):
                    y[i, j] = x[j, i]
    return y


@numba.njit(parallel=True, fastmath=True)
def _numba_fractal(c: np.ndarray, y: np.ndarray) -> np.ndarray:
    """It leaves a point as soon as that escapes. The threads take rows in turn, which evens out the work."""
    threads = numba.get_num_threads()
    for first in numba.prange(threads):
        for i in range(first, len(c), threads):
            for j in range(c.shape[1]):
                re, im, count = np.float32(0), np.float32(0), 0
                while count < STEPS and re * re + im * im <= np.float32(4):
                    re, im = re * re - im * im + c[i, j].real, np.float32(2) * re * im + c[i, j].imag
                    count += 1
                y[i, j] = count
    return y


def _on_xla(function: Callable[[Any], Any], x: np.ndarray) -> Callable[[], Any]:
    compiled, array = jax.jit(function), jax.numpy.asarray(x)
    return lambda: compiled(array).block_until_ready()


def _softmax(x: np.ndarray, y: np.ndarray) -> Peers:
    tensor, out = torch.from_numpy(x), torch.from_numpy(y)
    return {
        "PyTorch": lambda: torch.softmax(tensor, -1, out=out),
        "XLA": _on_xla(jax.nn.softmax, x),
        "Halide": halide_loops.softmax(x, y),
    }


def _transpose(x: np.ndarray, y: np.ndarray) -> Peers:
    tensor, out = torch.from_numpy(x), torch.from_numpy(y)
    return {
        "PyTorch": lambda: out.copy_(tensor.T),
        "XLA": _on_xla(jax.numpy.transpose, x),
        "OpenCV": lambda: cv2.transpose(x, y),
        "Halide": halide_loops.transpose(x, y),
        "Numba": lambda: _numba_transpose(x, y),
    }


def _blur(x: np.ndarray, y: np.ndarray) -> Peers:
    return {
        "OpenCV": lambda: cv2.sepFilter2D(x, -1, BELL, BELL, y, borderType=cv2.BORDER_REPLICATE),
        "Halide": halide_loops.blur(x, y, BELL),
    }


def _fractal(c: np.ndarray, y: np.ndarray) -> Peers:
    def step(_: int, state: Any) -> Any:
        z, count, offset = state
        inside = z.real**2 + z.imag**2 <= 4
        return jax.numpy.where(inside, z * z + offset, z), count + inside, offset

    return {
        "XLA": _on_xla(lambda c: jax.lax.fori_loop(0, STEPS, step, (0 * c, 0 * c.real, c))[1], c),
        "Halide": halide_loops.fractal(c, y, STEPS),
        "Numba": lambda: _numba_fractal(c, y),
    }


def _repeated(run: Callable[[], Any], times: int) -> Callable[[], Any]:
    return lambda: [run() for _ in range(times)][-1]


def results() -> Iterator[Result]:
    scenes, random = kairo_tool.compile(SOURCE, device="cpu"), np.random.default_rng(0)
    workloads = {"Softmax": _softmax, "Transpose": _transpose, "Blur": _blur, "Fractal": _fractal}
    for name, peers_for in workloads.items():
        for rows, columns in ((256, 512), (1000, 1500), (4096, 4096)):
            x, times = (
                3 * random.standard_normal((rows, columns), np.float32),
                LEAST_VALUES // (rows * columns),
            )
            if name == "Fractal":
                rows, columns, times = rows // 2, columns // 2, max(times // 8, 1)
                x = np.add.outer(np.linspace(-1.2j, 1.2j, rows), np.linspace(-2, 0.6, columns)).astype(
                    np.complex64
                )
            y = np.empty(x.T.shape if name == "Transpose" else x.shape, np.float32)
            peers = {peer: _repeated(run, times) for peer, run in peers_for(x, y).items()}
            ours = _repeated(lambda scene=scenes[name], x=x, y=y: scene(x=x, out={"y": y})["y"], times)
            # An orbit near the set's border is chaotic, so its count depends on rounding.
            tolerance = 3e-2 if name == "Fractal" else 1e-4
            yield race(f"{name.lower()} of {rows} x {columns}, {times} times", ours, peers, TARGET, tolerance)
