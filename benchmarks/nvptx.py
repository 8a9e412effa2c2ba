"""On `sim`: what each NVPTX pass changes, and Kairo's kernels beside nvcc's. It needs nvcc on the path."""

import json
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from harness import Result
from kairo_tool import runtime

HERE = Path(__file__).parent
KERNELS = HERE.parent / "tests/stages/nvptx/kernels"
SIZE, MATRIX = 4096, 512
SCENES = """
scene Saturate { in x: stream<f32>; param drive: f32 = 2; out y = tanh(x * drive) + 0.5 * x }
scene Heat { in x: field<f32, 2>; out y = x + 0.2 * laplacian(x) }
scene Product { in x: tensor<f32>[512, 512]; in b: tensor<f32>[512, 512]; out y = x @ b }
"""


def _built(root: Path, name: str, source: str) -> dict:
    (root / name).write_text(source)
    (root / "toolchain.toml").write_text(f'[project]\nname = "b"\nsources = ["{name}"]\n')
    command = [sys.executable, "-m", "kairo_tool", "build", "--target", "ptx"]
    subprocess.run(command, cwd=root, check=True, capture_output=True)
    scenes = json.loads((root / "build/manifest.json").read_text())["scenes"]
    return {name: scene["targets"]["ptx"]["modules"]["sm_80"] for name, scene in scenes.items()}


def _cost(root: Path, launch: Callable[[Any], Any], flags: Sequence[str]) -> tuple[float, int, int]:
    """Instructions that a thread executes, registers, and bytes of stack."""
    command = [sys.executable, "-m", "kairo_tool", "build", "passes", "--out", root / "passes", *flags]
    subprocess.run(command, cwd=KERNELS, check=True, capture_output=True)
    counters = launch(runtime.load(root / "passes", device="sim")["passes"]).counters
    entry = json.loads((root / "passes/manifest.json").read_text())["scenes"]["passes"]
    usage = entry["targets"]["ptx"]["modules"]["sm_80"]["kernels"][launch.__name__]
    return counters["instructions"] / counters["threads"], usage["registers"], usage["stack"]


def _passes(root: Path) -> Iterator[Result]:
    for launch in runpy.run_path(str(KERNELS / "launches.py"))["BY_MODULE"]["passes"]:
        name = launch.__name__.replace("_", "-")
        without, with_it = (_cost(root, launch, flags) for flags in (["--skip-pass", name], []))
        costs = zip(("instructions", "registers", "stack"), without, with_it, strict=True)
        detail = ", ".join(f"{what} {a:.3g} to {b:.3g}" for what, a, b in costs)
        yield Result(
            f"{name}: instructions over those without", with_it[0] / without[0], "x", 1, True, detail
        )


def _beside_nvcc(root: Path) -> Iterator[Result]:
    subprocess.run(["nvcc", "-arch=sm_80", "-ptx", HERE / "nvptx.cu", "-o", root / "peer.ptx"], check=True)
    peer, built = runtime.load_ptx(root / "peer.ptx", device="sim"), _built(root, "k.kairo", SCENES)
    ours = runtime.load(root / "build", device="sim")
    x = np.random.default_rng(0).standard_normal((SIZE, SIZE), np.float32)
    (a, b), quads = x.ravel()[: 2 * MATRIX**2].reshape(2, MATRIX, MATRIX), x.size // 4
    y, c = np.empty_like(x), np.empty_like(a)
    for scene, inputs, kernel, arguments, grid, block in (
        ("Saturate", {"x": x.ravel()}, "saturate_all", (x, y, 2.0, quads), quads // 256, 256),
        ("Heat", {"x": x}, "heat", (x, y, SIZE, SIZE), (SIZE // 128, SIZE // 8), (32, 8)),
        ("Product", {"x": a, "b": b}, "product", (a, b, c, MATRIX), (MATRIX // 64,) * 2, 256),
    ):
        peer[kernel](*arguments, grid=grid, block=block)
        expected = c if scene == "Product" else y
        np.testing.assert_allclose(ours[scene](**inputs)["y"].ravel(), expected.ravel(), atol=1e-3)
        counts = ours[scene].counters["instructions"], peer[kernel].counters["instructions"]
        (usage,) = built[scene]["kernels"].values()
        detail = (
            f"for each value, Kairo {counts[0] / expected.size:.1f}, nvcc {counts[1] / expected.size:.1f}; "
            f"{usage['registers']} registers, {usage['spilled']} bytes spilled"
        )
        yield Result(f"{scene}: instructions over nvcc's", counts[0] / counts[1], "x", 1.15, True, detail)


def results() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _passes(Path(folder))
        yield from _beside_nvcc(Path(folder))
