"""Everyday programs, each written the obvious way, beside the fastest of their peers."""

import ctypes
import os
import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np

import kairo_tool
from everyday import algebra, images, layers, simulations, sound, spectra, tables  # noqa: F401
from everyday.program import PROGRAMS, Program, noise
from harness import THREADS, Result, best_times, race, threaded

LEAST, MEAN, ROUNDS = 0.95, 1.5, 4
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Every contender allocates its result. Page faults would else hide what they do with it."""
    for option, value in ((_M_TRIM_THRESHOLD, 2**31 - 1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
        ctypes.CDLL(None).mallopt(option, value)


def _machine() -> Iterator[Result]:
    source, square = noise(THREADS, 1 << 25), noise(2048, 2048)
    copy = np.empty_like(source)
    times = best_times(
        {
            "copy": lambda: threaded(lambda k: np.positive(source[k], out=copy[k]), THREADS),
            "product": lambda: square @ square,
        }
    )
    yield Result(
        "the machine: a copy, read and written", 2 * source.nbytes / times["copy"] / 1e9, "GB/s", None
    )
    yield Result("the machine: OpenBLAS's product", 2 * 2048**3 / times["product"] / 1e9, "GFLOP/s", None)


def _races(program: Program) -> Iterator[Result]:
    scenes = [kairo_tool.compile(program.source(k), device="cpu")["S"] for k in range(len(program.spellings))]
    for size in program.sizes:
        inputs, peers = program.setup(*size)
        runs = {name: peer(*inputs.values()) for name, peer in peers.items()}
        ours = [partial(lambda scene, given: scene(**given)["y"], scene, inputs) for scene in scenes]
        label = f"{program.name} {' x '.join(map(str, size))}"
        yield race(label, ours[0], runs, LEAST, program.tolerance, ROUNDS)
        for number, other in enumerate(ours[1:], start=2):
            yield race(f"  spelling {number}", other, {"the first": ours[0]}, 0.8, program.tolerance, ROUNDS)


def results() -> Iterator[Result]:
    """`PROGRAMS` in the environment may name some, with commas between them."""
    keep_freed_memory()
    yield from _machine()
    ratios, names = [], os.environ.get("PROGRAMS", "")
    for program in (each for each in PROGRAMS if not names or each.name in names.split(",")):
        for result in _races(program):
            ratios += [result.figure] * (result.target == LEAST)
            yield result
    yield Result("the geometric mean", statistics.geometric_mean(ratios), "x", MEAN)
    yield Result("the worst", min(ratios), "x", LEAST)
