"""Forward and backward together, beside PyTorch's and JAX's own gradients."""

import os
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np
import torch
import torchaudio
import torchlpc
from scipy import signal

import kairo_tool
from everyday import keep_freed_memory
from everyday.program import PROGRAMS, noise
from harness import Result, best_times, race
from kairo_tool.errors import KairoError
from kairo_tool.runtime import Scene

CHANNELS, SAMPLES, ORDER = 16, 480_000, 16
WAVE = """scene S {
  in speed: field<f32, 2>(boundary="zero")
  in start: field<f32, 2>(boundary="zero")
  var u = start
  var before = start
  flow(steps=2000) {
    let next = 2 * u - before + speed * speed * laplacian(u)
    before = u
    u = next
  }
  let energy = reduce(u * u, "sum")
  out energy = energy
  out slope = grad(energy, speed)
}"""
POLES = " + ".join(f"a[:, {k}] * delay(y, {k + 1})" for k in range(ORDER))


def built(text: str) -> Scene:
    return kairo_tool.compile(text, "cpu", gradients=True)["S"]


def both_ways(scene: Scene, name: str, **given: np.ndarray) -> np.ndarray:
    """The gradient of half the output's energy."""
    return scene.vjp({"y": scene(**given)["y"]}, **given)[name]


def biquads() -> Result:
    x, sos = (
        noise(CHANNELS, SAMPLES),
        signal.butter(8, [0.1, 0.4], "bandpass", output="sos").astype(np.float32),
    )
    scene = built("scene S { in x: stream<f32>; in sos: tensor<f32>[8, 6]; out y = sosfilt(x, sos) }")

    def peer() -> np.ndarray:
        y, rows = leaves = [torch.from_numpy(each).requires_grad_() for each in (x, sos)]
        for row in rows:
            y = torchaudio.functional.lfilter(y, row[3:], row[:3], clamp=False)
        return torch.autograd.grad(y, leaves, y.detach())[0].numpy()

    ours = partial(both_ways, scene, "x", x=x, sos=sos)
    return race("8 biquads, 16 channels x 10 s", ours, {"torchaudio": peer}, 5, 1e-3, 3)


def all_pole() -> Result:
    x, a = noise(CHANNELS, SAMPLES // 10), 0.03 * noise(CHANNELS, SAMPLES // 10, ORDER)
    scene = built(
        f"scene S {{ in x: stream<f32>; in a: stream<f32>[{ORDER}]\nlet rec y = x - ({POLES})\nout y = y }}"
    )

    def peer() -> np.ndarray:
        leaves = [torch.from_numpy(each).requires_grad_() for each in (x, a)]
        y = torchlpc.sample_wise_lpc(*leaves)
        return torch.autograd.grad(y, leaves, y.detach())[1].numpy()

    ours = partial(both_ways, scene, "a", x=x, a=a)
    return race("16 changing poles, 16 channels x 1 s", ours, {"torchlpc": peer}, 1.5, 1e-3, 3)


def wave() -> Iterator[Result]:
    speed, start = (
        0.5 + 0.01 * noise(512, 512),
        np.outer(*[signal.windows.gaussian(512, 8)] * 2).astype(np.float32),
    )
    scene = kairo_tool.compile(WAVE, "cpu")["S"]

    def energy(speed: jax.Array, start: jax.Array) -> jax.Array:
        def step(state: tuple[jax.Array, jax.Array], _: None) -> tuple[tuple[jax.Array, jax.Array], None]:
            (u, before), p = state, jax.numpy.pad(state[0], 1)
            curvature = p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u
            return (2 * u - before + speed * speed * curvature, u), None

        segment = jax.checkpoint(lambda state, _: jax.lax.scan(step, state, length=50))
        return (jax.lax.scan(segment, (start, start), length=40)[0][0] ** 2).sum()

    peer = jax.jit(jax.value_and_grad(energy))
    before = resident()
    kept = scene(speed=speed, start=start)
    yield Result(
        "a wave, 512 x 512, 2,000 steps: memory", (peak() - before) / 1e6, "MB", 300, lower_is_better=True
    )
    ours = lambda: scene(speed=speed, start=start, out=kept)["slope"]  # noqa: E731
    yield race("  its time", ours, {"JAX": lambda: peer(speed, start)[1].block_until_ready()}, 3, 1e-2, 3)


def _status(key: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(key))


def resident() -> int:
    """It also starts the peak anew."""
    Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


def peak() -> int:
    return _status("VmHWM")


def everyday() -> Iterator[Result]:
    """At the smaller size of each."""
    ratios, names = [], os.environ.get("PROGRAMS", "")
    for program in (each for each in PROGRAMS if not names or each.name in names.split(",")):
        inputs, _ = program.setup(*program.sizes[0])
        try:
            scene = built(program.source())
            y = scene(**inputs)["y"]
            scene.vjp({"y": y}, **inputs)
        except KairoError as error:
            print(f"{program.name} has no gradient: {str(error).splitlines()[0]}")
            continue
        times = best_times(
            {"forward": partial(scene, **inputs), "vjp": partial(scene.vjp, {"y": y}, **inputs)}, 1
        )
        ratios.append(1 + times["vjp"] / times["forward"])
        yield Result(program.name, ratios[-1], "forwards", None)
    yield Result("the geometric mean", statistics.geometric_mean(ratios), "forwards", 4, lower_is_better=True)


def results() -> Iterator[Result]:
    yield from wave()
    keep_freed_memory()
    yield biquads()
    yield all_pole()
    yield from everyday()
