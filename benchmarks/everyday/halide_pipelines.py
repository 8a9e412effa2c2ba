"""Some of the programs in Halide, each with the best of a few schedules."""

import itertools
import time
from collections.abc import Callable, Iterable

import halide as hl
import numpy as np

X, Y, INNER_X, INNER_Y, STRIP = map(hl.Var, ("x", "y", "inner_x", "inner_y", "strip"))
Run = Callable[[], np.ndarray]


def _fastest(pipelines: Iterable[tuple[hl.Func, hl.ImageParam]], x: np.ndarray, y: np.ndarray) -> Run:
    def runner(result: hl.Func, image: hl.ImageParam) -> Run:
        compiled, buffers = result.compile_to_callable([image]), (hl.Buffer(x), hl.Buffer(y))
        return lambda: compiled(*buffers) or y

    def seconds(run: Run) -> float:
        began = time.perf_counter()
        run()
        return time.perf_counter() - began

    return min(itertools.starmap(runner, pipelines), key=lambda run: min(seconds(run) for _ in range(7)))


def softmax(x: np.ndarray, y: np.ndarray) -> Run:
    def pipeline(lanes: int) -> tuple[hl.Func, hl.ImageParam]:
        image, along = hl.ImageParam(hl.Float(32), 2), hl.RDom([(0, x.shape[1])])
        most, e, total, result = (hl.Func() for _ in range(4))
        most[Y] = hl.f32(-np.inf)
        most[Y] = hl.max(most[Y], image[along.x, Y])
        e[X, Y] = hl.exp(image[X, Y] - most[Y])
        total[Y] = hl.f32(0)
        total[Y] += e[along.x, Y]
        result[X, Y] = e[X, Y] * (1 / total[Y])
        result.split(Y, STRIP, Y, 32).parallel(STRIP).vectorize(X, lanes)
        e.compute_at(result, Y).vectorize(X, lanes)
        for reduction in (most, total):
            outer, inner, lane = hl.RVar(), hl.RVar(), hl.Var()
            partial = (
                reduction.compute_at(result, Y)
                .update()
                .split(along.x, outer, inner, lanes)
                .rfactor(inner, lane)
            )
            partial.compute_at(result, Y).vectorize(lane).update().vectorize(lane)
        return result, image

    return _fastest(map(pipeline, (16, 32)), x, y)


def transpose(x: np.ndarray, y: np.ndarray) -> Run:
    def pipeline(side: int, tile: int) -> tuple[hl.Func, hl.ImageParam]:
        image, block, result, column, row = (
            hl.ImageParam(hl.Float(32), 2),
            hl.Func(),
            hl.Func(),
            hl.Var(),
            hl.Var(),
        )
        block[X, Y] = image[X, Y]
        result[X, Y] = block[Y, X]
        result.tile(X, Y, column, row, tile, tile).tile(column, row, INNER_X, INNER_Y, side, side)
        result.vectorize(INNER_X).unroll(INNER_Y).parallel(Y)
        block.compute_at(result, column).vectorize(X).unroll(Y)
        block.in_(result).reorder_storage(Y, X).compute_at(result, column).vectorize(X).unroll(Y)
        return result, image

    return _fastest(itertools.starmap(pipeline, itertools.product((8, 16), (16, 64, 128))), x, y)


def blur(x: np.ndarray, y: np.ndarray, taps: np.ndarray) -> Run:
    def pipeline(width: int, height: int) -> tuple[hl.Func, hl.ImageParam]:
        image, across, result, half = hl.ImageParam(hl.Float(32), 2), hl.Func(), hl.Func(), len(taps) // 2
        clamped = hl.BoundaryConditions.repeat_edge(image, [(0, x.shape[1]), (0, x.shape[0])])

        def filtered(at: Callable[[int], hl.Expr]) -> hl.Expr:
            pairs = (hl.f32(taps[half + k]) * (at(-k) + at(k)) for k in range(1, half + 1))
            return sum(pairs, hl.f32(taps[half]) * at(0))

        across[X, Y] = filtered(lambda k: clamped[X + k, Y])
        result[X, Y] = filtered(lambda k: across[X, Y + k])
        result.bound(X, 0, x.shape[1]).bound(Y, 0, x.shape[0])
        result.tile(X, Y, INNER_X, INNER_Y, min(width, x.shape[1]), height).parallel(Y).vectorize(INNER_X, 16)
        across.store_at(result, X).compute_at(result, INNER_Y).vectorize(X, 16)
        return result, image

    return _fastest(itertools.starmap(pipeline, itertools.product((512, 4096), (64, 128, 256))), x, y)


def harris(x: np.ndarray, y: np.ndarray) -> Run:
    def pipeline(height: int) -> tuple[hl.Func, hl.ImageParam]:
        image, slopes, result = hl.ImageParam(hl.Float(32), 2), hl.Func(), hl.Func()
        bounds = [(0, x.shape[1]), (0, x.shape[0])]
        at, weights = hl.BoundaryConditions.repeat_edge(image, bounds), ((-1, 1), (0, 2), (1, 1))
        dx = sum(w * (at[X + 1, Y + k] - at[X - 1, Y + k]) for k, w in weights)
        dy = sum(w * (at[X + k, Y + 1] - at[X + k, Y - 1]) for k, w in weights)
        slopes[X, Y] = (dx * dx, dy * dy, dx * dy)
        near, around = hl.BoundaryConditions.repeat_edge(slopes, bounds), (-1, 0, 1)
        xx, yy, xy = (sum(near[X + j, Y + i][k] for i in around for j in around) for k in range(3))
        result[X, Y] = xx * yy - xy * xy - hl.f32(0.04) * (xx + yy) * (xx + yy)
        result.bound(X, *bounds[0]).bound(Y, *bounds[1])
        result.split(Y, STRIP, Y, height).parallel(STRIP).vectorize(X, 16)
        slopes.store_at(result, STRIP).compute_at(result, Y).vectorize(X, 16)
        return result, image

    return _fastest(map(pipeline, (32, 128)), x, y)


def fractal(c: np.ndarray, y: np.ndarray, steps: int) -> Run:
    def pipeline(lanes: int) -> tuple[hl.Func, hl.ImageParam]:
        image, state, result, turns = (
            hl.ImageParam(hl.Float(32), 2),
            hl.Func(),
            hl.Func(),
            hl.RDom([(0, steps)]),
        )
        offset = hl.Func()
        offset[X, Y] = (image[2 * X, Y], image[2 * X + 1, Y])
        state[X, Y] = (hl.f32(0),) * 3
        re, im, count = (state[X, Y][k] for k in range(3))
        inside = (re * re + im * im <= 4) & (turns.x >= 0)
        following = (re * re - im * im + offset[X, Y][0], 2 * re * im + offset[X, Y][1], count + 1)
        state[X, Y] = tuple(
            hl.select(inside, new, old) for new, old in zip(following, (re, im, count), strict=True)
        )
        result[X, Y] = state[X, Y][2]
        result.split(X, X, INNER_X, lanes).vectorize(INNER_X).parallel(Y, 8)
        offset.compute_at(result, X).vectorize(X)
        state.compute_at(result, X).vectorize(X).update().vectorize(X)
        return result, image

    return _fastest(map(pipeline, (16, 32, 64)), c.view(np.float32), y)
