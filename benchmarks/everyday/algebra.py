"""Products of matrices and vectors, as in PolyBench."""

import numba
import numpy as np

from everyday.program import frameworks, noise, parallel, plain, program

SIZES = ((300, 400), (4000, 5000))
MATRIX = "in a: tensor<f32>[M, N]\n"


@program(
    MATRIX + "in x: tensor<f32>[N]; out y = a @ x",
    MATRIX + "in x: tensor<f32>[N]; out y[i] = sum[j](a[i, j] * x[j])",
    MATRIX + 'in x: tensor<f32>[N]; out y = reduce(a * x, "sum", axis=1)',
    sizes=SIZES,
)
def matrix_vector(m, n):
    return {"a": noise(m, n), "x": noise(n)}, frameworks(lambda _, a, x: a @ x)


@program(MATRIX + "in x: tensor<f32>[M]; out y = x @ a", sizes=SIZES)
def vector_matrix(m, n):
    return {"a": noise(m, n), "x": noise(m)}, frameworks(lambda _, a, x: x @ a)


@program(MATRIX + "in x: tensor<f32>[N]; out y = transpose(a) @ (a @ x)", sizes=SIZES)
def atax(m, n):
    return {"a": noise(m, n), "x": noise(n)}, frameworks(lambda _, a, x: a.T @ (a @ x))


@program(
    MATRIX + "in u: tensor<f32>[M]; in v: tensor<f32>[N]\n"
    "let b = a + u[:, none] * v; out y = b @ (v + 1.2 * (u @ b))",
    sizes=SIZES,
)
def gemver(m, n):
    def updated(_, a, u, v):
        b = a + u[:, None] * v
        return b @ (v + 1.2 * (u @ b))

    return {"a": noise(m, n), "u": noise(m), "v": noise(n)}, frameworks(updated)


@program(
    MATRIX + "in b: tensor<f32>[N, K]; in c: tensor<f32>[K, N]; out y = 1.5 * a @ b @ c + 1.2 * a",
    sizes=((100, 120, 110), (1500, 1700, 1100)),
)
def two_products(m, n, k):
    inputs = {"a": noise(m, n), "b": noise(n, k), "c": noise(k, n)}
    return inputs, frameworks(lambda _, a, b, c: 1.5 * a @ b @ c + 1.2 * a)


@program(
    MATRIX + 'let c = a - reduce(a, "mean", axis=0); out y = transpose(c) @ c / (M - 1)',
    sizes=((600, 100), (6000, 1000)),
)
def covariance(m, n):
    def moments(_, a):
        centred = a - a.mean(0)
        return centred.T @ centred / (m - 1)

    return {"a": noise(m, n)}, frameworks(moments)


@program(
    "in a: tensor<f32>[R, Q, S]; in c: tensor<f32>[S, P]; out y[r, q, p] = sum[s](a[r, q, s] * c[s, p])",
    sizes=((30, 40, 50), (250, 220, 270)),
)
def doitgen(r, q, p):
    return {"a": noise(r, q, p), "c": noise(p, p)}, frameworks(
        lambda _, a, c: (a.reshape(-1, p) @ c).reshape(a.shape)
    )


@parallel
def _tiny(a, b):
    y = np.empty_like(a)
    for n in numba.prange(len(a)):
        for i in range(4):
            for j in range(4):
                total = np.float32(0)
                for k in range(4):
                    total += a[n, i, k] * b[n, k, j]
                y[n, i, j] = total
    return y


@program(
    "in a: tensor<f32>[4, 4]; in b: tensor<f32>[4, 4]; out y = a @ b",
    "in a: tensor<f32>[B, 4, 4]; in b: tensor<f32>[B, 4, 4]; out y = a @ b",
    sizes=((4000,), (1000000,)),
)
def tiny_products(n):
    peers = frameworks(lambda _, a, b: a @ b) | {"Numba": plain(_tiny)}
    return {"a": noise(n, 4, 4), "b": noise(n, 4, 4, seed=1)}, peers


@program(
    "in a: tensor<f32>[B, M, M]; in b: tensor<f32>[B, M, M]; out y = a @ b", sizes=((100, 24), (20000, 24))
)
def small_products(count, n):
    return {"a": noise(count, n, n), "b": noise(count, n, n, seed=1)}, frameworks(lambda _, a, b: a @ b)


@parallel
def _distances(p, q):
    y = np.empty((len(p), len(q)), np.float32)
    for i in numba.prange(len(p)):
        for j in range(len(q)):
            total = np.float32(0)
            for k in range(p.shape[1]):
                total += (p[i, k] - q[j, k]) ** 2
            y[i, j] = np.sqrt(total)
    return y


@program(
    "in p: tensor<f32>[M, D]; in q: tensor<f32>[N, D]; out y[i, j] = sqrt(sum[k]((p[i, k] - q[j, k]) ** 2))",
    sizes=((200, 300, 16), (3000, 2000, 64)),
)
def distances(m, n, depth):
    peers = frameworks(lambda xp, p, q: xp.sqrt(((p[:, None] - q) ** 2).sum(-1)))
    return {"p": noise(m, depth), "q": noise(n, depth)}, {"XLA": peers["XLA"], "Numba": plain(_distances)}
