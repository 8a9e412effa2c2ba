"""Work on the rows and columns of tables: moves, sums, orders and counts."""

import cv2
import jax
import numba
import numpy as np
import torch
from scipy import special

from everyday import halide_pipelines
from everyday.program import frameworks, noise, parallel, plain, program, pytorch, serial, xla

SIZES = ((256, 512), (4000, 4000))
TABLE = "in x: tensor<f32>[M, N]\n"


@program(TABLE + "out y = transpose(x)", TABLE + "out y[j, i] = x[i, j]", sizes=SIZES)
def transpose(m, n):
    peers = {
        "PyTorch": pytorch(lambda x: x.T.contiguous()),
        "XLA": xla(jax.numpy.transpose),
        "OpenCV": plain(cv2.transpose),
        "Halide": lambda x: halide_pipelines.transpose(x, np.empty((n, m), np.float32)),
    }
    return {"x": noise(m, n)}, peers


@program(TABLE + 'out y = reduce(x, "sum", axis=0)', TABLE + "out y[j] = sum[i](x[i, j])", sizes=SIZES)
def column_sums(m, n):
    return {"x": noise(m, n)}, frameworks(lambda _, x: x.sum(0))


@program(TABLE + 'out y = sqrt(reduce(x ** 2, "sum", axis=1))', sizes=((20000, 8), (2000000, 8)))
def short_rows(m, n):
    peers = frameworks(lambda xp, x: xp.sqrt((x**2).sum(1)))
    return {"x": noise(m, n)}, peers | {"PyTorch's norm": pytorch(lambda x: x.norm(dim=1))}


@program(
    TABLE + 'let c = x - reduce(x, "mean", axis=0); out y = c / sqrt(reduce(c ** 2, "mean", axis=0))',
    sizes=SIZES,
)
def standardise(m, n):
    def scores(xp, x):
        centred = x - x.mean(0)
        return centred / xp.sqrt((centred**2).mean(0))

    return {"x": noise(m, n)}, frameworks(scores)


@program(TABLE + "out y = argmax(x)", sizes=SIZES)
def argmax(m, n):
    return {"x": noise(m, n)}, frameworks(lambda _, x: x.argmax(1))


@program(TABLE + "out y = sort(x)", sizes=((100, 500), (1000, 5000)))
def sort(m, n):
    return {"x": noise(m, n)}, {"NumPy": plain(np.sort), "PyTorch": pytorch(lambda x: x.sort().values)}


@serial
def _counts(x):
    counts = np.zeros(256, np.float32)
    for value in x:
        counts[min(max(np.int32(value * np.float32(32) + np.float32(128)), 0), 255)] += 1
    return counts


@program(
    "in x: tensor<f32>[N]; out y = add_at(zeros([256]), clamp(i32(32 * x + 128), 0, 255)[:, none], 1)",
    sizes=((100000,), (16000000,)),
    tolerance=1e-3,
)
def histogram(n):
    in_torch = pytorch(lambda x: torch.histc(x.clamp(-4, 4), 256, -4, 4))
    return {"x": noise(n)}, {"PyTorch": in_torch, "Numba": plain(_counts)}


@program(TABLE + "in ids: tensor<i32>[K]; out y = x[ids]", sizes=((1000, 64, 2000), (100000, 128, 100000)))
def rows_by_number(m, n, count):
    ids = np.random.default_rng(0).integers(0, m, count, np.int32)
    peers = {
        "NumPy": plain(lambda x, ids: x.take(ids, 0)),
        "PyTorch": pytorch(lambda x, ids: x.index_select(0, ids)),
        "XLA": xla(lambda x, ids: x[ids]),
    }
    return {"x": noise(m, n), "ids": ids}, peers


@parallel
def _nearest(x, centres):
    y = np.empty(len(x), np.int32)
    for i in numba.prange(len(x)):
        least = np.float32(1e30)
        for c in range(len(centres)):
            total = np.float32(0)
            for k in range(x.shape[1]):
                total += (x[i, k] - centres[c, k]) ** 2
            if total < least:
                least, y[i] = total, c
    return y


@program(
    TABLE + "in centres: tensor<f32>[K, N]; out y[i] = argmin[c](sum[k]((x[i, k] - centres[c, k]) ** 2))",
    sizes=((4000, 8, 16), (300000, 32, 40)),
    tolerance=1e-2,
)
def nearest_centre(m, n, count):
    in_xla = xla(lambda x, centres: ((x[:, None] - centres) ** 2).sum(-1).argmin(1))
    return {"x": noise(m, n), "centres": noise(count, n)}, {"XLA": in_xla, "Numba": plain(_nearest)}


@program(
    """in price: tensor<f32>[N]; in years: tensor<f32>[N]
    let spread = 0.3 * sqrt(years); let d = (log(price) + 0.065 * years) / spread
    out y = price * (1 + erf(d / sqrt(2))) / 2 -
      exp(-0.02 * years) * (1 + erf((d - spread) / sqrt(2))) / 2""",
    sizes=((50000,), (8000000,)),
)
def black_scholes(n):
    def value(xp, price, years):
        erf = {np: special.erf, torch: torch.erf, jax.numpy: jax.lax.erf}[xp]
        spread = 0.3 * xp.sqrt(years)
        d = (xp.log(price) + 0.065 * years) / spread
        return (
            price * (1 + erf(d / 2**0.5)) / 2 - xp.exp(-0.02 * years) * (1 + erf((d - spread) / 2**0.5)) / 2
        )

    return {"price": np.exp(noise(n) / 4), "years": 0.1 + abs(noise(n, seed=1))}, frameworks(value)


@program(
    """in a: tensor<f32>[N]; in b: tensor<f32>[N]; in turn: tensor<f32>[N]
    let h = sin((b - a) / 2) ** 2 + cos(a) * cos(b) * sin(turn / 2) ** 2
    out y = 2 * atan2(sqrt(h), sqrt(1 - h))""",
    sizes=((50000,), (8000000,)),
)
def arc_distance(n):
    def arc(xp, a, b, turn):
        h = xp.sin((b - a) / 2) ** 2 + xp.cos(a) * xp.cos(b) * xp.sin(turn / 2) ** 2
        return 2 * xp.arctan2(xp.sqrt(h), xp.sqrt(1 - h))

    return dict(zip(("a", "b", "turn"), np.tanh(noise(3, n)), strict=True)), frameworks(arc)
