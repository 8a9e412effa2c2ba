"""Times contenders side by side."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

THREADS = len(os.sched_getaffinity(0))
_POOL = ThreadPoolExecutor(THREADS)


@dataclass(frozen=True)
class Result:
    workload: str
    figure: float
    unit: str
    target: float | None
    lower_is_better: bool = False
    detail: str = ""

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        return self.figure < self.target if self.lower_is_better else self.figure >= self.target


def best_times(contenders: Mapping[str, Callable[[], object]], rounds: int = 7) -> dict[str, float]:
    """They take turns, so that a noisy spell of the machine hits them all. A short run is repeated within
    its turn, and one that is far behind after two turns gets no more."""
    best = dict.fromkeys(contenders, np.inf)
    for turn in range(rounds):
        for position, (name, run) in enumerate(contenders.items()):
            if turn > 1 and position and best[name] > 3 * min(list(best.values())[1:]):
                continue
            time.sleep(0.25)  # until the last contender's threads have stopped spinning
            end = time.perf_counter() + 0.02
            while (start := time.perf_counter()) < end:
                run()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def race(
    workload: str,
    kairo: Callable[[], np.ndarray],
    peers: Mapping[str, Callable[[], np.ndarray]],
    target: float | None,
    tolerance: float = 1e-4,
    rounds: int = 7,
) -> Result:
    """The fastest peer's time over Kairo's, once all have been seen to compute the same."""
    ours = np.array(kairo())
    for name, peer in peers.items():
        error = np.linalg.norm(np.asarray(peer()) - ours) / np.linalg.norm(ours)
        if not error < tolerance:
            raise SystemExit(f"{workload}: Kairo and {name} differ by {error:.1e}")
    times = best_times({"Kairo": kairo, **peers}, rounds)
    detail = ", ".join(f"{name} {seconds * 1e3:.3g} ms" for name, seconds in times.items())
    return Result(workload, min(times[name] for name in peers) / times["Kairo"], "x", target, detail=detail)


def threaded(work: Callable[[int], np.ndarray], count: int) -> Sequence[np.ndarray]:
    """`work` for each channel, on all processors."""
    return list(_POOL.map(work, range(count)))
