"""Pictures: stencils and their chains."""

import cv2
import jax.numpy as jnp
import numba
import numpy as np
from scipy import signal
from torch.nn import functional

from everyday import halide_pipelines
from everyday.program import frameworks, noise, parallel, plain, program, pytorch, xla

SIZES = ((256, 512), (3000, 4000))
FIELD = "in x: field<f32, 2>\n"
EDGE = {"borderType": cv2.BORDER_REPLICATE}


def bell(taps):
    window = signal.windows.gaussian(taps, taps / 5)
    return np.float32(window / window.sum())


def two_passes(name, taps):
    return f"stencil(stencil({name}, {[taps.tolist()]}), {taps[:, None].tolist()})"


def separable(taps):
    return {
        "OpenCV": plain(lambda x: cv2.sepFilter2D(x, -1, taps, taps, **EDGE)),
        "Halide": lambda x: halide_pipelines.blur(x, np.empty_like(x), taps),
    }


@program(f"{FIELD}out y = {two_passes('x', bell(15))}", sizes=SIZES)
def blur(m, n):
    return {"x": noise(m, n)}, separable(bell(15))


@program(
    FIELD + "let w = exp(-((arange(25) - 12) / 5) ** 2 / 2)\n"
    'out y = stencil(x, w[:, none] * w / reduce(w, "sum") ** 2)',
    f"{FIELD}out y = {two_passes('x', bell(25))}",
    sizes=SIZES,
)
def wide_blur(m, n):
    return {"x": noise(m, n)}, separable(bell(25))


@program(
    FIELD + "out y = stencil(x, (zeros([3, 3]) + 1) / 9)",
    FIELD + "out y[i < size(x, 0), j < size(x, 1)] = mean[p < 3, q < 3](x[i + p - 1, j + q - 1])",
    FIELD + 'let p = pad(x, [[1, 1], [1, 1]], "edge"); let rows = p[:-2] + p[1:-1] + p[2:]\n'
    "out y = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 9",
    sizes=SIZES,
)
def box(m, n):
    return {"x": noise(m, n)}, separable(np.float32([1, 1, 1]) / 3)


@program(FIELD + "in w: tensor<f32>[7, 7]\nout y = stencil(x, w)", sizes=SIZES)
def given_weights(m, n):
    def convolved(x, w):
        return functional.conv2d(functional.pad(x[None, None], [3] * 4, "replicate"), w[None, None])[0, 0]

    peers = {"OpenCV": plain(lambda x, w: cv2.filter2D(x, -1, w, **EDGE)), "PyTorch": pytorch(convolved)}
    return {"x": noise(m, n), "w": noise(7, 7)}, peers


@program(f"{FIELD}out y = x + 1.5 * (x - {two_passes('x', bell(7))})", sizes=SIZES)
def unsharp(m, n):
    def sharpened(x):
        return cv2.addWeighted(x, 2.5, cv2.sepFilter2D(x, -1, bell(7), bell(7), **EDGE), -1.5, 0)

    return {"x": noise(m, n)}, {"OpenCV": plain(sharpened)}


SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
SLOPES = f"let dx = stencil(x, {SOBEL.tolist()}); let dy = stencil(x, {SOBEL.T.tolist()})\n"


def _stencil(x, weights):
    padded, (m, n) = jnp.pad(x, 1, "edge"), x.shape
    return sum(float(w) * padded[i : i + m, j : j + n] for (i, j), w in np.ndenumerate(weights) if w)


@program(FIELD + SLOPES + "out y = sqrt(dx ** 2 + dy ** 2)", sizes=SIZES)
def sobel(m, n):
    def edges(x):
        return cv2.magnitude(cv2.Sobel(x, -1, 1, 0, **EDGE), cv2.Sobel(x, -1, 0, 1, **EDGE))

    in_xla = xla(lambda x: jnp.sqrt(_stencil(x, SOBEL) ** 2 + _stencil(x, SOBEL.T) ** 2))
    return {"x": noise(m, n)}, {"OpenCV": plain(edges), "XLA": in_xla}


@program(
    FIELD + SLOPES + "let box = zeros([3, 3]) + 1\n"
    "let xx = stencil(dx * dx, box); let yy = stencil(dy * dy, box); let xy = stencil(dx * dy, box)\n"
    "out y = xx * yy - xy ** 2 - 0.04 * (xx + yy) ** 2",
    sizes=SIZES,
)
def harris(m, n):
    peers = {
        "OpenCV": plain(lambda x: cv2.cornerHarris(12 * x, 3, 3, 0.04, **EDGE)),
        "Halide": lambda x: halide_pipelines.harris(x, np.empty_like(x)),
    }
    return {"x": noise(m, n)}, peers


@program(
    FIELD + "out y[i < size(x, 0), j < size(x, 1)] = max[p < 5, q < 5](x[i + p - 2, j + q - 2])", sizes=SIZES
)
def dilation(m, n):
    return {"x": noise(m, n)}, {"OpenCV": plain(lambda x: cv2.dilate(x, np.ones((5, 5)), **EDGE))}


@program(
    "in x: tensor<f32>[H, W]\nout y = (x[::2, ::2] + x[1::2, ::2] + x[::2, 1::2] + x[1::2, 1::2]) / 4",
    "in x: tensor<f32>[H, W]\n"
    "out y[i < floor_div(H, 2), j < floor_div(W, 2)] = mean[p < 2, q < 2](x[2 * i + p, 2 * j + q])",
    'in x: tensor<f32>[H, W]\nout y = reduce(reshape(x, [-1, 2, floor_div(W, 2), 2]), "mean", axis=[1, 3])',
    sizes=SIZES,
)
def halving(m, n):
    peers = frameworks(lambda _, x: (x[::2, ::2] + x[1::2, ::2] + x[::2, 1::2] + x[1::2, 1::2]) / 4)
    peers["OpenCV"] = plain(lambda x: cv2.resize(x, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return {"x": noise(m, n)}, peers


@program(
    "in x: tensor<f32>[H, W, 3]\nout y = x @ [0.299, 0.587, 0.114]",
    "in x: tensor<f32>[H, W, 3]\nout y = 0.299 * x[:, :, 0] + 0.587 * x[:, :, 1] + 0.114 * x[:, :, 2]",
    sizes=SIZES,
)
def grey(m, n):
    peers = frameworks(lambda _, x: 0.299 * x[..., 0] + 0.587 * x[..., 1] + 0.114 * x[..., 2])
    return {"x": noise(m, n, 3)}, peers | {"OpenCV": plain(lambda x: cv2.cvtColor(x, cv2.COLOR_RGB2GRAY))}


@parallel
def _bilateral(x):
    y, (m, n) = np.empty_like(x), x.shape
    for i in numba.prange(m):
        total, weights = np.zeros(n, np.float32), np.zeros(n, np.float32)
        for p in range(-2, 3):
            row = x[min(max(i + p, 0), m - 1)]
            for q in range(-2, 3):
                for j in range(n):
                    near = row[min(max(j + q, 0), n - 1)]
                    weight = np.exp(-((near - x[i, j]) ** 2))
                    total[j] += weight * near
                    weights[j] += weight
        y[i] = total / weights
    return y


@program(
    FIELD + "out y[i < size(x, 0), j < size(x, 1)] =\n"
    "sum[p < 5, q < 5](exp(-(x[i + p - 2, j + q - 2] - x[i, j]) ** 2) * x[i + p - 2, j + q - 2]) /\n"
    "sum[p < 5, q < 5](exp(-(x[i + p - 2, j + q - 2] - x[i, j]) ** 2))",
    sizes=((256, 512), (1500, 3000)),
)
def bilateral(m, n):
    def smoothed(x):
        padded = jnp.pad(x, 2, "edge")
        near = [padded[i : i + m, j : j + n] for i, j in np.ndindex(5, 5)]
        weights = [jnp.exp(-((each - x) ** 2)) for each in near]
        return sum(map(jnp.multiply, weights, near)) / sum(weights)

    return {"x": noise(m, n)}, {"XLA": xla(smoothed), "Numba": plain(_bilateral)}


@program(FIELD + "out y = cumsum(cumsum(x, axis=1), axis=0)", sizes=SIZES)
def integral(m, n):
    peers = frameworks(lambda _, x: x.cumsum(1).cumsum(0))
    return {"x": noise(m, n)}, peers | {"OpenCV": plain(lambda x: cv2.integral(x, sdepth=cv2.CV_32F)[1:, 1:])}
