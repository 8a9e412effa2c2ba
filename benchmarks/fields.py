"""Stencils, against Halide and Numba."""

from collections.abc import Iterator, Sequence

import halide as hl
import numba
import numpy as np

import halide_stencils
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
GRAY_SCOTT = """
scene GrayScott {
  in u0: field<f32, 2>
  in v0: field<f32, 2>
  param steps: i32 = 200
  var u = u0
  var v = v0
  flow(steps=steps) {
    let reaction = u * v * v
    u = u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u)
    v = v + 0.08 * laplacian(v) + reaction - 0.095 * v
  }
  out u = u
  out v = v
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


@numba.njit(fastmath=True, inline="always")
def react(u: float, v: float, around_u: float, around_v: float) -> tuple[float, float]:
    """From the sums of the four neighbours."""
    reaction, one, four = u * v * v, np.float32(1), np.float32(4)
    return (
        u + np.float32(0.16) * (around_u - four * u) - reaction + np.float32(0.035) * (one - u),
        v + np.float32(0.08) * (around_v - four * v) + reaction - np.float32(0.095) * v,
    )


@numba.njit(parallel=True, fastmath=True)
def gray_scott_step(u: np.ndarray, v: np.ndarray, next_u: np.ndarray, next_v: np.ndarray) -> None:
    rows, columns = u.shape
    for i in numba.prange(rows):
        up, down = max(i - 1, 0), min(i + 1, rows - 1)
        ua, uc, ub, va, vc, vb, new_u, new_v = (
            u[up],
            u[i],
            u[down],
            v[up],
            v[i],
            v[down],
            next_u[i],
            next_v[i],
        )
        for j in range(columns - 2):
            around_u = ua[j + 1] + ub[j + 1] + uc[j] + uc[j + 2]
            around_v = va[j + 1] + vb[j + 1] + vc[j] + vc[j + 2]
            new_u[j + 1], new_v[j + 1] = react(uc[j + 1], vc[j + 1], around_u, around_v)
        for j, inner in ((0, 1), (columns - 1, columns - 2)):
            around_u, around_v = ua[j] + ub[j] + uc[j] + uc[inner], va[j] + vb[j] + vc[j] + vc[inner]
            new_u[j], new_v[j] = react(uc[j], vc[j], around_u, around_v)


def heat() -> Result:
    start = np.random.default_rng(0).random((2048, 2048), np.float32)
    buffers = [np.empty_like(start) for _ in range(3)]
    scene = kairo_tool.compile(HEAT, device="cpu")["Heat"]
    with_halide = halide_stencils.fastest(lambda u, lap: [u[0] + hl.f32(0.2) * lap[0]], [start], 100)

    def with_numba() -> np.ndarray:
        u = start
        for step in range(100):
            heat_step(u, u := buffers[step % 2])
        return u

    peers = {"Numba": with_numba, "Halide": lambda: with_halide()[0]}
    return race(
        "heat, 2048 x 2048, 100 steps", lambda: scene(u0=start, out={"u": buffers[2]})["u"], peers, 1.3
    )


def gray_scott() -> Result:
    """Nowhere does `v` start near 0, where its decay through the subnormals would slow a contender down."""
    u0, v0 = (
        np.random.default_rng(0)
        .uniform([[[0.4]], [[0.2]]], [[[0.6]], [[0.3]]], (2, 1024, 1024))
        .astype(np.float32)
    )
    buffers = [[np.empty_like(u0), np.empty_like(v0)] for _ in range(3)]
    scene, out = (
        kairo_tool.compile(GRAY_SCOTT, device="cpu")["GrayScott"],
        dict(zip("uv", buffers[2], strict=True)),
    )

    def halide_step(fields: Sequence[hl.Expr], laplacians: Sequence[hl.Expr]) -> list[hl.Expr]:
        (u, v), (lap_u, lap_v) = fields, laplacians
        return [
            u + hl.f32(0.16) * lap_u - u * v * v + hl.f32(0.035) * (1 - u),
            v + hl.f32(0.08) * lap_v + u * v * v - hl.f32(0.095) * v,
        ]

    def with_numba() -> np.ndarray:
        fields = [u0, v0]
        for step in range(200):
            gray_scott_step(*fields, *(fields := buffers[step % 2]))
        return fields[1]

    with_halide = halide_stencils.fastest(halide_step, [u0, v0], 200)
    peers = {"Numba": with_numba, "Halide": lambda: with_halide()[1]}
    return race("Gray-Scott, 1024 x 1024, 200 steps", lambda: scene(u0=u0, v0=v0, out=out)["v"], peers, 1.2)


def results() -> Iterator[Result]:
    yield heat()
    yield gray_scott()
