"""Runs the benchmarks, or those named, and prints each figure beside its target.

A figure in "x" is the fastest peer's time over Kairo's. Usage: python benchmarks/run.py [NAME...]
"""

import importlib
import sys

NAMES = (
    "fields",
    "transforms",
    "tensors",
    "elementwise",
    "everyday",
    "sweeps",
    "gradients",
    "dtw",
    "streams",
    "programs",
    "models",
    "simulator",
    "nvptx",
    "builds",
    "real_time",
    "editor",
)


def main(names: list[str]) -> None:
    if unknown := set(names) - set(NAMES):
        raise SystemExit(f"there is no benchmark {unknown.pop()}; there are: {', '.join(NAMES)}")
    for name in names or NAMES:
        for result in importlib.import_module(name).results():
            figure = f"{result.figure:,.{2 if result.figure < 100 else 0}f} {result.unit}"
            bound = "under" if result.lower_is_better else "at least"
            target = f"{bound} {result.target:,}" if result.target else ""
            print(
                f"{result.workload:48}{figure:>12}  {target:16}{'' if result.met else 'MISSED'}", flush=True
            )
            if result.detail:
                print(f"    {result.detail}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
