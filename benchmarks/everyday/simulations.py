"""Flows over fields and particles."""

import jax.numpy as jnp
import numba
import numpy as np

from everyday import halide_pipelines
from everyday.program import frameworks, noise, parallel, plain, program, repeated, xla

STEPS = 20
SIZES = ((200, 300), (2000, 3000))


@parallel
def _escape(c):
    """It leaves a point as soon as that escapes. The threads take rows in turn, which evens out the work."""
    y, threads = np.empty(c.shape, np.float32), numba.get_num_threads()
    for first in numba.prange(threads):
        for i in range(first, len(c), threads):
            for j in range(c.shape[1]):
                re, im, count = np.float32(0), np.float32(0), 0
                while count < 200 and re * re + im * im <= np.float32(4):
                    re, im = re * re - im * im + c[i, j].real, np.float32(2) * re * im + c[i, j].imag
                    count += 1
                y[i, j] = count
    return y


@program(
    """in c: field<complex<f32>, 2>
    var z = 0 * c; var count = 0 * real(c)
    flow(steps=200) {
      let inside = real(z) ** 2 + imag(z) ** 2 <= 4
      z = if inside then z * z + c else z
      count = count + inside
    }
    out y = count""",
    sizes=((128, 256), (2048, 2048)),
    tolerance=3e-2,  # an orbit near the set's border is chaotic
)
def fractal(m, n):
    c = np.add.outer(np.linspace(-1.2j, 1.2j, m), np.linspace(-2, 0.6, n)).astype(np.complex64)
    in_halide = lambda c: halide_pipelines.fractal(c, np.empty(c.shape, np.float32), 200)  # noqa: E731
    return {"c": c}, {"Halide": in_halide, "Numba": plain(_escape)}


@parallel
def _jacobi(x):
    a, b = x.copy(), x.copy()
    for _ in range(STEPS):
        for i in numba.prange(1, len(a) - 1):
            above, row, below, to = a[i - 1], a[i], a[i + 1], b[i]
            for j in range(len(row) - 2):
                to[j + 1] = np.float32(0.2) * (row[j + 1] + row[j] + row[j + 2] + above[j + 1] + below[j + 1])
        a, b = b, a
    return a


@program(
    f"""in x: tensor<f32>[M, N]; var a = x
    flow(steps={STEPS}) {{
      a[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1])
    }}
    out y = a""",
    f"""in x: field<f32, 2>; var a = x
    let inside = (index(x, 0) > 0 and index(x, 0) < size(x, 0) - 1 and
      index(x, 1) > 0 and index(x, 1) < size(x, 1) - 1)
    flow(steps={STEPS}) {{ a = if inside then a + 0.2 * laplacian(a) else a }}
    out y = a""",
    sizes=SIZES,
)
def jacobi(m, n):
    def step(a):
        total = a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1]
        return a.at[1:-1, 1:-1].set(0.2 * total)

    return {"x": noise(m, n)}, {"XLA": xla(lambda x: repeated(step, STEPS, x)), "Numba": plain(_jacobi)}


@parallel
def _maxwell(x):
    hz, ex, ey, (m, n) = x.copy(), np.zeros_like(x), np.zeros_like(x), x.shape
    for _ in range(STEPS):
        for i in numba.prange(m):
            row, above, across, down = hz[i], hz[max(i - 1, 0)], ex[i], ey[i]
            for j in range(n):
                down[j] -= np.float32(0.5) * (row[j] - above[j])
            for j in range(n - 1):
                across[j + 1] -= np.float32(0.5) * (row[j + 1] - row[j])
        for i in numba.prange(m - 1):
            row, across, down, below = hz[i], ex[i], ey[i], ey[i + 1]
            for j in range(n - 1):
                row[j] -= np.float32(0.7) * (across[j + 1] - across[j] + below[j] - down[j])
    return hz


@program(
    f"""in x: tensor<f32>[M, N]; var hz = x; var ex = 0 * x; var ey = 0 * x
    flow(steps={STEPS}) {{
      ey[1:] = ey[1:] - 0.5 * (hz[1:] - hz[:-1])
      ex[:, 1:] = ex[:, 1:] - 0.5 * (hz[:, 1:] - hz[:, :-1])
      hz[:-1, :-1] = hz[:-1, :-1] - 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    }}
    out y = hz""",
    sizes=SIZES,
)
def maxwell(m, n):
    def step(state):
        hz, ex, ey = state
        ey, ex = ey.at[1:].add(-0.5 * (hz[1:] - hz[:-1])), ex.at[:, 1:].add(-0.5 * (hz[:, 1:] - hz[:, :-1]))
        return hz.at[:-1, :-1].add(-0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])), ex, ey

    in_xla = xla(lambda x: repeated(step, STEPS, (x, 0 * x, 0 * x))[0])
    return {"x": noise(m, n)}, {"XLA": in_xla, "Numba": plain(_maxwell)}


@parallel
def _water(x):
    h, u, v, (m, n), rate = x.copy(), np.zeros_like(x), np.zeros_like(x), x.shape, np.float32(0.3)
    for _ in range(STEPS):
        for i in numba.prange(m):
            row, below, across, down = h[i], h[min(i + 1, m - 1)], u[i], v[i]
            for j in range(n - 1):
                across[j] -= rate * (row[j + 1] - row[j])
            for j in range(n):
                down[j] -= rate * (below[j] - row[j])
        for i in numba.prange(m):
            row, across, down, above = h[i], u[i], v[i], v[max(i - 1, 0)]
            row[0] -= rate * (down[0] - above[0])
            for j in range(n - 1):
                row[j + 1] -= rate * (across[j + 1] - across[j] + down[j + 1] - above[j + 1])
    return h


@program(
    f"""in x: field<f32, 2>; var h = x; var u = 0 * x; var v = 0 * x
    flow(steps={STEPS}) {{
      u = u - 0.3 * stencil(h, [[0, -1, 1]])
      v = v - 0.3 * stencil(h, [[0], [-1], [1]])
      h = h - 0.3 * (stencil(u, [[-1, 1, 0]]) + stencil(v, [[-1], [1], [0]]))
    }}
    out y = h""",
    sizes=SIZES,
)
def shallow_water(m, n):
    return {"x": noise(m, n)}, {"Numba": plain(_water)}


@parallel
def _life(x):
    a, b, (m, n) = x.copy(), np.empty_like(x), x.shape
    for _ in range(STEPS):
        for i in numba.prange(m):
            sums, row, to = np.empty(n + 2, np.float32), a[i], b[i]
            above, below = a[(i + m - 1) % m], a[(i + 1) % m]
            for j in range(n):
                sums[j + 1] = above[j] + row[j] + below[j]
            sums[0], sums[n + 1] = sums[n], sums[1]
            for j in range(n):
                near = sums[j] + sums[j + 1] + sums[j + 2] - row[j]
                to[j] = (near == np.float32(3)) | ((near == np.float32(2)) & (row[j] > 0))
        a, b = b, a
    return a


@program(
    f"""in x: tensor<f32>[M, N]; var a = x
    flow(steps={STEPS}) {{
      let rows = a + roll(a, 1) + roll(a, -1)
      let near = rows + roll(rows, 1, axis=1) + roll(rows, -1, axis=1) - a
      a = near == 3 or near == 2 and a
    }}
    out y = a""",
    f"""in x: field<f32, 2>(boundary="periodic"); var a = x
    flow(steps={STEPS}) {{
      let near = stencil(a, [[1, 1, 1], [1, 0, 1], [1, 1, 1]])
      a = near == 3 or near == 2 and a
    }}
    out y = a""",
    sizes=SIZES,
)
def life(m, n):
    def step(a):
        rows = a + jnp.roll(a, 1, 0) + jnp.roll(a, -1, 0)
        near = rows + jnp.roll(rows, 1, 1) + jnp.roll(rows, -1, 1) - a
        return ((near == 3) | ((near == 2) & (a > 0))).astype(np.float32)

    peers = {"XLA": xla(lambda x: repeated(step, STEPS, x)), "Numba": plain(_life)}
    return {"x": np.float32(noise(m, n) > 0.5)}, peers


@program(
    """in x: tensor<f32>[I, J, K]
    let lap = 4 * x[1:-1, 1:-1] - (x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2])
    let down = lap[1:, 1:-1] - lap[:-1, 1:-1]; let across = lap[1:-1, 1:] - lap[1:-1, :-1]
    let fx = if down * (x[2:-1, 2:-2] - x[1:-2, 2:-2]) > 0 then 0 else down
    let fy = if across * (x[2:-2, 2:-1] - x[2:-2, 1:-2]) > 0 then 0 else across
    out y = x[2:-2, 2:-2] - 0.1 * (fx[1:] - fx[:-1] + fy[:, 1:] - fy[:, :-1])""",
    sizes=((44, 44, 60), (260, 260, 160)),
    tolerance=1e-2,  # rounding may move a flux across its limit
)
def limited_diffusion(*shape):
    def diffused(xp, x):
        lap = 4 * x[1:-1, 1:-1] - (x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2])
        down, across = lap[1:, 1:-1] - lap[:-1, 1:-1], lap[1:-1, 1:] - lap[1:-1, :-1]
        fx = xp.where(down * (x[2:-1, 2:-2] - x[1:-2, 2:-2]) > 0, 0, down)
        fy = xp.where(across * (x[2:-2, 2:-1] - x[2:-2, 1:-2]) > 0, 0, across)
        return x[2:-2, 2:-2] - 0.1 * (fx[1:] - fx[:-1] + fy[:, 1:] - fy[:, :-1])

    return {"x": noise(*shape)}, frameworks(diffused)


@parallel
def _attraction(p):
    y, xs, ys, zs = np.empty_like(p), p[:, 0].copy(), p[:, 1].copy(), p[:, 2].copy()
    for i in numba.prange(len(p)):
        ax, ay, az = np.float32(0), np.float32(0), np.float32(0)
        for j in range(len(p)):
            dx, dy, dz = xs[j] - xs[i], ys[j] - ys[i], zs[j] - zs[i]
            square = np.float32(0.01) + dx * dx + dy * dy + dz * dz
            weight = np.float32(1) / (square * np.sqrt(square))
            ax, ay, az = ax + weight * dx, ay + weight * dy, az + weight * dz
        y[i, 0], y[i, 1], y[i, 2] = ax, ay, az
    return y


@program(
    """in p: tensor<f32>[N, 3]
    out y[i, c] = sum[j]((p[j, c] - p[i, c]) * (0.01 + sum[k]((p[j, k] - p[i, k]) ** 2)) ** -1.5)""",
    """in p: tensor<f32>[N, 3]; let d = p[none] - p[:, none]
    out y = reduce(d * (0.01 + reduce(d ** 2, "sum", axis=2, keepdims=true)) ** -1.5, "sum", axis=1)""",
    sizes=((500,), (8000,)),
)
def bodies(n):
    def pull(p):
        d = p[None] - p[:, None]
        return (d * (0.01 + (d**2).sum(2, keepdims=True)) ** -1.5).sum(1)

    return {"p": noise(n, 3)}, {"XLA": xla(pull), "Numba": plain(_attraction)}


@parallel
def _paths(x):
    d = x.copy()
    for k in range(len(d)):
        through = d[k].copy()
        for i in numba.prange(len(d)):
            row, first = d[i], d[i, k]
            for j in range(len(d)):
                row[j] = min(row[j], first + through[j])
    return d


@program(
    """in x: tensor<f32>[N, N]; var d = x
    flow(steps=N) { d = min(d, d[:, step][:, none] + d[step]) }
    out y = d""",
    sizes=((200,), (1200,)),
)
def shortest_paths(n):
    return {"x": abs(noise(n, n))}, {"Numba": plain(_paths)}
