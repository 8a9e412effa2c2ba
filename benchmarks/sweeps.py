"""Looks for cliffs: steps in a size at which the time for each unit of work doubles."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

import kairo_tool
from harness import Result, best_times

VALUES = 1 << 19
LENGTHS = (
    1,
    2,
    3,
    4,
    6,
    8,
    12,
    15,
    16,
    17,
    24,
    31,
    32,
    33,
    48,
    63,
    64,
    65,
    100,
    128,
    129,
    256,
    257,
    1000,
    1024,
)
MATRIX = "in x: tensor<f32>[M, N]"
Case = tuple[Callable[[], object], float]
"""A run, and its units of work."""


def _scene(statements: str) -> Callable[..., object]:
    return kairo_tool.compile(f'import "std/nn"\nscene S {{ {statements} }}', device="cpu")["S"]


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _steepest(name: str, sizes: Sequence[int], case: Callable[[int], Case]) -> Result:
    cases = {size: case(size) for size in sizes}
    costs = {
        size: best_times({"Kairo": run}, rounds=2)["Kairo"] / units for size, (run, units) in cases.items()
    }
    rise, before, after = max((costs[b] / costs[a], a, b) for a, b in itertools.pairwise(sizes))
    return Result(f"{name}: the steepest step", rise, "times", 2, True, f"from {before} to {after}")


def results() -> Iterator[Result]:
    for name, body in {
        "a softmax": "softmax(x)",
        "sums of rows": 'reduce(x, "sum", axis=1)',
        "sums of columns": 'reduce(x, "sum", axis=0)',
        "a row added to each": "x + x[0]",
        "a transpose": "transpose(x)",
    }.items():
        scene = _scene(f"{MATRIX}; out y = {body}")
        case = lambda n, scene=scene: (partial(scene, x=_noise(VALUES // n, n)), VALUES // n * n)  # noqa: E731
        yield _steepest(f"{name}, by columns", LENGTHS, case)

    product, w = _scene(f"{MATRIX}; in w: tensor<f32>[N, K]; out y = x @ w"), _noise(700, 700)
    yield _steepest("a product, by rows", LENGTHS, lambda m: (partial(product, x=_noise(m, 700), w=w), m))

    fir, x = _scene("in x: stream<f32>; in h: tensor<f32>[N]; out y = filter(x, h)"), _noise(VALUES)
    yield _steepest("a filter, by taps", LENGTHS, lambda n: (partial(fir, x=x, h=_noise(n)), n))

    def blur(side: int) -> Case:
        scene = _scene(f"in x: field<f32, 2>; out y = stencil(x, {_noise(side, side).tolist()})")
        return partial(scene, x=_noise(512, 1024)), side**2

    yield _steepest("a stencil, by its side", (3, 5, 7, 9, 11, 13, 15, 21), blur)

    lowpass = _scene("in x: stream<f32>; out y = lpf(tanh(x), 1kHz)")
    yield _steepest("a biquad, by batch", LENGTHS[:18], lambda n: (partial(lowpass, x=_noise(n, 20000)), n))

    fft = _scene(f"{MATRIX}; out y = fft(x)")
    yield _steepest(
        "a transform, by powers of two",
        [1 << k for k in range(3, 20)],
        lambda n: (partial(fft, x=_noise(VALUES // n, n)), np.log2(n)),
    )
