"""Make the folder for the hardware run: bundles, what `sim` gives for seeded inputs, the runtime, and PyCUDA.

Its `run.py` makes the same calls on a real GPU, where it needs only the driver and NumPy.
"""

import argparse
import pickle
import shutil
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import build_pycuda

from kairo_tool import runtime
from kairo_tool.engine.build import build
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request
from kairo_tool.errors import KairoError
from kairo_tool.verify.blocks import can_run_in_blocks, run_in_blocks
from kairo_tool.verify.cases import cases

ROOT = Path(__file__).resolve().parent.parent
PROJECTS = {"corpus": ROOT / "tests" / "corpus", "examples": ROOT}
KERNELS = ROOT / "tests/stages/nvptx/kernels"
COPIED = (
    "tests/hardware/run.py", "tests/hardware/recordings.py", "benchmarks/gpu/timing.py",
    "benchmarks/gpu/workloads.py", "benchmarks/gpu/triton_product.py",
)  # fmt: skip
OF_THE_PACKAGE = ("__init__.py", "errors.py", "verify/__init__.py", "verify/compare.py", "runtime/*.*")

Step = tuple[str, dict[str, Any], dict[str, Any]]
"""A method of a scene or of its stream, its keywords, and its outputs."""
Run = tuple[str, list[Step]]
BYTES_A_SCENE = 500_000


class Recorder:
    """Stands for a scene and for the stream that it opens, and notes each call."""

    def __init__(self, scene: runtime.Scene) -> None:
        self._scene = scene
        self.steps: list[Step] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scene, name)

    def open(self, **keywords: Any) -> "Recorder":
        self._stream = self._scene.open(**keywords)
        self.steps.append(("open", keywords, {}))
        return self

    def process(self, **keywords: Any) -> dict[str, Any]:
        self.steps.append(("process", keywords, self._stream.process(**keywords)))
        return self.steps[-1][2]

    def flush(self) -> dict[str, Any]:
        self.steps.append(("flush", {}, self._stream.flush()))
        return self.steps[-1][2]


def runs_of(scene: runtime.Scene) -> Iterator[Run]:
    for case in cases(scene, seed=0):
        try:
            outputs = scene(**case.arguments)
        except KairoError:  # not every scene takes every size and value
            continue
        yield case.label, [("call", case.arguments, outputs)]
        if can_run_in_blocks(scene, case.arguments):
            recorder = Recorder(scene)
            with warnings.catch_warnings(action="ignore"):
                run_in_blocks(cast(runtime.Scene, recorder), case.arguments)
            yield f"{case.label}, in blocks", recorder.steps


def smallest(runs: Iterable[Run]) -> list[Run]:
    """As many as a scene's share of the folder has room for, and at least one."""
    kept, total = [], 0
    for size, run in sorted(((len(pickle.dumps(run)), run) for run in runs), key=lambda pair: pair[0]):
        if not kept or (total + size) <= BYTES_A_SCENE:
            kept.append(run)
            total += size
    return kept


def prepare(project: Path, scenes: Sequence[str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as built:
        build(Request(project, scenes=tuple(scenes), targets=("ptx", "cuda")), Path(built), Listener())
        shutil.make_archive(str(folder / "bundle"), "zip", built)
        bundle = runtime.load(built, device="sim")
    for stale in folder.glob("*.pickle"):
        stale.unlink()
    for name, scene in bundle.items():
        runs = smallest(runs_of(scene))
        if not runs:
            raise KairoError(f"{name} took none of the seeded inputs")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(runs, protocol=5))
        print(f"{folder.name}/{name}: {len(runs)} runs")


def add_programs(folder: Path, wheel: Path | None) -> None:
    for path in COPIED:
        shutil.copy(ROOT / path, folder)
    for path in (path for pattern in OF_THE_PACKAGE for path in (ROOT / "kairo_tool").glob(pattern)):
        (copy := folder / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    if wheel:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder / "site")
    else:
        print("There is no wheel of PyCUDA, so the run needs the machine's own. See build_pycuda.py.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--project", type=Path, help="record this project instead")
    parser.add_argument("--scene", action="append", default=[], help="only this scene of it; repeatable")
    parser.add_argument("--benchmark", action="append", default=[], help="only this benchmark; repeatable")
    wheel = build_pycuda.find_wheel(build_pycuda.default_folder(), next(iter(build_pycuda.VERSIONS)))
    parser.add_argument("--pycuda", type=Path, default=wheel, help="a wheel for the GPU machine's Python")
    options = parser.parse_args()
    if options.scene and not options.project:
        parser.error("--scene needs --project")

    projects = {options.project.resolve().name: options.project.resolve()} if options.project else PROJECTS
    try:
        for name, project in projects.items():
            prepare(project, options.scene, options.folder.resolve() / name)
        timed = Request(ROOT / "benchmarks/gpu", scenes=tuple(options.benchmark), targets=("ptx",))
        build(timed, options.folder.resolve() / "benchmarks", Listener())
        if not options.project:
            build(Request(KERNELS, targets=("ptx",)), options.folder.resolve() / "kernels", Listener())
        add_programs(options.folder, options.pycuda)
    except (KairoError, OSError, zipfile.BadZipFile) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
