"""Times this folder's scenes on a GPU, beside whichever peers are installed and beside a plain copy."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from workloads import WORKLOADS, cupy, torch

from kairo_tool import runtime
from kairo_tool.runtime import cuda
from kairo_tool.runtime.device_array import DeviceArray

PEERS = ("PyTorch", "Triton", "CuPy")
HEADING = f"| workload | Kairo | of a copy | {' | '.join(PEERS)} | ratio |\n{'| --- ' * 7}|"
SECONDS_EACH, LEAST_CALLS, COMPARED = 0.3, 3, 1 << 20
_REHEARSED_EXTENT = 6


def call_time(call: Callable[[], object]) -> float:
    """The median, in ms, from the call until the GPU has finished."""
    driver, times = cuda.driver(), list[float]()
    while len(times) <= LEAST_CALLS or sum(times[1:]) < SECONDS_EACH:
        with driver:
            start = time.perf_counter()
            call()
            driver.context.library.call("cuCtxSynchronize")
            times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:])


def overheads(bundle: runtime.Bundle) -> str:
    block, stream = DeviceArray.from_host(np.ones(64, np.float32)), bundle["Biquads"].open()
    calls = partial(bundle["Chain"], x=block), partial(stream.process, x=block)
    whole, one_block = (1e3 * call_time(call) for call in calls)
    return f"A call on 64 values takes {whole:.0f} µs, and a 64-sample block of 8 biquads {one_block:.0f} µs."


def row(scene: runtime.Scene, is_rehearsal: bool) -> tuple[str, list[str]]:
    """Its line of the table, and what went wrong with peers. A rehearsal has tiny inputs, and no peers."""
    workload, inputs, times, remarks = WORKLOADS[scene.name](), {}, {}, []
    for name, noise in workload.inputs.items():
        stated = (*[None] * len(noise.shape), *scene.inputs[name].shape)[-len(noise.shape) :]
        small = tuple(
            n if n == own else min(n, _REHEARSED_EXTENT) for n, own in zip(noise.shape, stated, strict=True)
        )
        inputs[name] = DeviceArray.from_host(noise.array(small if is_rehearsal else noise.shape))
    result: Any = scene(**inputs)["y"]
    total = call_time(partial(scene, **inputs))
    # A copy of half the bytes that come and go moves as many as the scene must.
    half = sum(array.size * array.itemsize for array in (*inputs.values(), result)) // 2
    source, target = (DeviceArray.empty((half,), np.dtype(np.uint8), cuda.driver()) for _ in range(2))
    copy = call_time(partial(target.assign, source))

    for name, peer in () if is_rehearsal else workload.peers.items():
        try:
            library = cupy if name == "CuPy" else torch
            if library is torch:
                torch.backends.cudnn.allow_tf32 = False  # every contender keeps the precision of f32
                torch.backends.cudnn.benchmark = True
            call = partial(peer, *map(library.from_dlpack, inputs.values()))
            theirs, ours = (_sample(array) for array in (call(), library.from_dlpack(result)))
            if not (error := np.linalg.norm(theirs - ours) / np.linalg.norm(ours)) < workload.tolerance:
                remarks.append(f"Kairo and {name} differ by {error:.1e}")
            times[name] = call_time(call)
        except ModuleNotFoundError:
            continue
        except Exception as error:  # time on a GPU is dear, so the other contenders go on
            remarks.append(f"{name} failed: {error!r:.200}")
    peers = " | ".join(f"{times[name]:.3g}" if name in times else "" for name in PEERS)
    ratio = f"{min(times.values()) / total:.2f}" if times else ""
    return f"| {workload.title} | {total:.3g} | {copy / total:.0%} | {peers} | {ratio} |", remarks


def _sample(array: Any) -> np.ndarray:
    flat = array.reshape(-1)
    some = flat[:: len(flat) // COMPARED | 1]
    return np.asarray(some.get() if hasattr(some, "get") else some.cpu(), complex)
