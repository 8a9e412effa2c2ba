"""The hardware run: compares its folder's recordings with a GPU, times the benchmarks, and writes report.md.

A fault on a GPU spoils its process, so the work is done in others, and a new one goes on after the fault.
"""

import argparse
import contextlib
import functools
import json
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path

HERE = Path(__file__).resolve().parent
SECONDS, SECONDS_A_JOB = 450, 60
SHARES = {"PyCUDA": 0.25, "library": 0.5, "speed": 1}
"""By when each part must have ended."""
MARK = "result: "


def jobs_of(part):
    if part != "speed":
        return [f"{path.parent.name}/{path.stem}" for path in sorted(HERE.glob("*/*.pickle"))]
    from workloads import WORKLOADS

    built = json.loads((HERE / "benchmarks/manifest.json").read_text())["scenes"]
    return ["overheads", *(name for name in WORKLOADS if name in built)]


def work(part, jobs, is_rehearsal):
    """Prints a line for each job, and ends after one that has raised."""
    sys.path.append(str(HERE / "site"))
    warnings.filterwarnings("ignore", "the param")
    with contextlib.suppress(*[] if part == "PyCUDA" else [ImportError]):
        import pycuda.driver  # noqa: F401
    if part == "library" or "pycuda.driver" not in sys.modules:
        sys.modules["pycuda"] = None
    import recordings
    import timing

    from kairo_tool import runtime

    @functools.cache
    def bundle_of(folder):
        if not folder:
            return runtime.load(HERE / "benchmarks", device="cuda")
        with tempfile.TemporaryDirectory() as unpacked:
            shutil.unpack_archive(HERE / folder / "bundle.zip", unpacked)
            return runtime.load(unpacked, device="cuda")

    for job in jobs:
        folder, _, name = job.rpartition("/")
        bundle = bundle_of(folder)
        if folder:
            result = "", list(recordings.differences(bundle[name], HERE / f"{job}.pickle"))
        else:
            result = (
                (timing.overheads(bundle), [])
                if job == "overheads"
                else timing.row(bundle[job], is_rehearsal)
            )
        print(MARK + json.dumps(result), flush=True)


def supervise(part, deadline, flags):
    """Gives each job with its text and its faults."""
    waiting = jobs_of(part)
    while waiting and time.monotonic() < deadline:
        command = [sys.executable, __file__, *flags, "--work", part, *waiting]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        ) as worker:
            lines, last = queue.Queue(), "it ended without a word"
            threading.Thread(target=forward, args=(worker.stdout, lines), daemon=True).start()
            try:
                while line := lines.get(timeout=max(min(deadline - time.monotonic(), SECONDS_A_JOB), 0)):
                    if line.startswith(MARK):
                        yield waiting.pop(0), *json.loads(line.removeprefix(MARK))
                    last = line.strip() or last
            except queue.Empty:
                last = "it took too long"
            worker.kill()
        if waiting:
            yield waiting.pop(0), "", [last]
    for job in waiting:
        yield job, "", ["there was no time left for it"]


def forward(output, lines):
    with contextlib.suppress(ValueError):  # closed, after the worker was stopped
        for line in output:
            lines.put(line)
    lines.put("")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="time tiny inputs, and no peers")
    parser.add_argument("--work", nargs="+", help=argparse.SUPPRESS)
    options, start = parser.parse_args(), time.monotonic()
    if options.work:
        return work(options.work[0], options.work[1:], options.rehearse)
    found = subprocess.run([sys.executable, "-c", DESCRIBE], cwd=HERE, capture_output=True, text=True)
    if found.returncode:
        return found.stderr.strip().splitlines()[-1]
    import timing

    has_failed = False
    with (HERE / "report.md").open("w", encoding="utf-8") as report:

        def say(text):
            for file in sys.stdout, report:
                print(text, file=file, flush=True)

        say(found.stdout)
        for part, share in SHARES.items():
            faults, passed = [], 0
            for job, text, own in supervise(part, start + share * SECONDS, ["--rehearse"] * options.rehearse):
                faults += [f"- {part}, {job}: {fault}" for fault in own[:3]]
                passed += not own
                if job == "overheads" or text:
                    say(f"{text}\n\n{timing.HEADING}" if job == "overheads" else text)
            say("\n".join([f"\n{part}: {passed} of {len(jobs_of(part))} passed.", *faults, ""]))
            has_failed |= bool(faults)
    return int(has_failed)


DESCRIBE = (
    "import sys; sys.modules['pycuda'] = None; from kairo_tool.runtime import cuda; print(cuda.describe())"
)

if __name__ == "__main__":
    sys.exit(main())
