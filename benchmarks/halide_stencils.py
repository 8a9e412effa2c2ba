"""Time stepping in Halide, with several steps fused into one pass if that is faster."""

import time
from collections.abc import Callable, Sequence

import halide as hl
import numpy as np

Step = Callable[[Sequence[hl.Expr], Sequence[hl.Expr]], Sequence[hl.Expr]]
"""The fields' next values, from their present ones and their Laplacians."""

X, Y = hl.Var("x"), hl.Var("y")
SCHEDULES = ((1, 32), (2, 64), (4, 128), (5, 128), (10, 256))
"""The steps in a pass, and the rows in a strip."""


def _pipeline(step: Step, count: int, shape: tuple[int, ...], depth: int, rows: int) -> hl.Callable:
    """Each strip slides a window of rows through all steps, and computes its margins again. The borders are
    clamped; Halide splits the loops so that the interior tests for none."""
    images = [hl.ImageParam(hl.Float(32), 2) for _ in range(count)]
    bounds = [(0, shape[1]), (0, shape[0])]
    stages, current = [], [hl.BoundaryConditions.repeat_edge(image, bounds) for image in images]
    for _ in range(depth):
        values = [u[X, Y] for u in current]
        laplacians = [u[X - 1, Y] + u[X + 1, Y] + u[X, Y - 1] + u[X, Y + 1] - 4 * u[X, Y] for u in current]
        stage = hl.Func()
        stage[X, Y] = tuple(step(values, laplacians))
        stages.append(stage)
        clamped, current = hl.BoundaryConditions.repeat_edge(stage, bounds), [hl.Func() for _ in images]
        for k, u in enumerate(current):
            u[X, Y] = clamped[X, Y][k] if count > 1 else clamped[X, Y]
    *inner, last = stages
    strip = hl.Var("strip")
    last.bound(X, 0, shape[1]).bound(Y, 0, shape[0]).split(Y, strip, Y, rows).parallel(strip).vectorize(X, 16)
    for stage in inner:
        stage.store_at(last, strip).compute_at(last, Y).vectorize(X, 16)
    return last.compile_to_callable(images)


def fastest(step: Step, start: Sequence[np.ndarray], steps: int) -> Callable[[], Sequence[np.ndarray]]:
    """The run with the best of `SCHEDULES`."""
    buffers = [[np.empty_like(u) for u in start] for _ in range(2)]

    def runner(depth: int, rows: int) -> Callable[[], Sequence[np.ndarray]]:
        advance = _pipeline(step, len(start), start[0].shape, depth, rows)

        def run() -> Sequence[np.ndarray]:
            fields = start
            for k in range(steps // depth):
                advance(*fields, *(fields := buffers[k % 2]))
            return fields

        return run

    def seconds(run: Callable[[], object]) -> float:
        began = time.perf_counter()
        run()
        return time.perf_counter() - began

    return min(
        (runner(*schedule) for schedule in SCHEDULES), key=lambda run: min(seconds(run) for _ in range(3))
    )
