"""Compares many random programs with the reference: check_random_programs.py 0:2000, or single seeds."""

import argparse
import os
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from random_programs.check import check_gradients_of, check_program
from random_programs.program import Program


def seeds_of(text: str) -> range:
    first, _, stop = text.partition(":")
    return range(int(first), int(stop or int(first) + 1))


def outcome(seed: int, devices: list[str], gradients: bool) -> int | str:
    """How many outputs were compared, or what went wrong."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KAIRO_CACHE_DIR"] = f"{folder}/cache"
        try:
            return (check_gradients_of if gradients else check_program)(
                seed, Path(folder, "project"), devices
            )
        except Exception:
            return traceback.format_exc(limit=-3)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="+", type=seeds_of)
    parser.add_argument("--devices", default="cpu,sim", type=lambda text: text.split(","))
    parser.add_argument("--gradients", action="store_true", help="check their vjp")
    parser.add_argument("--jobs", default=os.cpu_count(), type=int)
    options = parser.parse_args()

    seeds, failed, compared = [seed for each in options.seeds for seed in each], [], []
    with ProcessPoolExecutor(options.jobs) as pool:
        futures = {seed: pool.submit(outcome, seed, options.devices, options.gradients) for seed in seeds}
        for count, (seed, future) in enumerate(futures.items(), start=1):
            try:
                result = future.result()
            except BrokenProcessPool:
                print(f"a process crashed, at seed {seed} or one of the next {options.jobs}")
                return 1
            if isinstance(result, str):
                failed.append(seed)
                print(f"seed {seed}\n{Program(seed).source}{result}", flush=True)
            else:
                compared.append(result)
            if count % 100 == 0:
                print(f"{count} done, {len(failed)} failed", file=sys.stderr, flush=True)
    print(
        f"{len(compared) - compared.count(0)} programs passed, with {sum(compared)} outputs compared;",
        end=" ",
    )
    print(f"{compared.count(0)} were rightly refused for an empty array; {len(failed)} failed", *failed)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
