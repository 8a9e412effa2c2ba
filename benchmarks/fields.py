"""Stencils, against Numba."""

from collections.abc import Iterator

import numba
import numpy as np

import kairo_tool
from harness import Result, race

HEAT = """
scene Heat {
  in u0: field<f32, 2>
  param steps: i32 = 100
  var u = u0
  flow(steps=steps) { u = u + 0.2 * laplacian(u) }
  out u = u
}
"""


@numba.njit(parallel=True, fastmath=True)
def heat_step(u: np.ndarray, following: np.ndarray) -> None:
    """Row by row with the borders peeled, so that the inner loop is vectorised."""
    rows, columns = u.shape
    rate, four = np.float32(0.2), np.float32(4)
    for i in numba.prange(rows):
        above, row, below, new = u[max(i - 1, 0)], u[i], u[min(i + 1, rows - 1)], following[i]
        for j in range(columns - 2):
            centre = row[j + 1]
            new[j + 1] = centre + rate * (above[j + 1] + below[j + 1] + row[j] + row[j + 2] - four * centre)
        for j, inner in ((0, 1), (columns - 1, columns - 2)):
            new[j] = row[j] + rate * (above[j] + below[j] + row[j] + row[inner] - four * row[j])


def results() -> Iterator[Result]:
    start = np.random.default_rng(0).random((2048, 2048), np.float32)
    buffers = [np.empty_like(start) for _ in range(3)]
    heat = kairo_tool.compile(HEAT, device="cpu")["Heat"]

    def with_numba() -> np.ndarray:
        u = start
        for step in range(100):
            heat_step(u, u := buffers[step % 2])
        return u

    yield race(
        "heat, 2048 x 2048, 100 steps",
        lambda: heat(u0=start, out={"u": buffers[2]})["u"],
        {"Numba": with_numba},
        0.9,
    )
