"""Times this folder's scenes on a GPU beside their peers, and prints the table of docs/gpu.md.

It needs PyCUDA, PyTorch, torchaudio, Triton, CuPy and SciPy, and no compiler.
"""

import argparse
import statistics
import time
import traceback
from collections.abc import Callable
from functools import partial

import torch
from workloads import WORKLOADS, Workload, noise

from kairo_tool import runtime
from kairo_tool.runtime import cuda

PEERS = ("PyTorch", "Triton", "CuPy")
SECONDS_EACH = 0.3
LEAST_CALLS = 3


def call_time(call: Callable[[], object]) -> float:
    """The median, in ms, from the call until the GPU has finished."""
    times: list[float] = []
    while len(times) < LEAST_CALLS or sum(times) < SECONDS_EACH:
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def kernel_times(call: Callable[[], object]) -> dict[str, tuple[int, float]]:
    """The launches of each kernel or copy in one call, and the ms that the GPU spent in them."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        call()
        torch.cuda.synchronize()
    events = [event for event in profile.key_averages() if event.self_device_time_total]
    return {event.key: (event.count, event.self_device_time_total / 1e3) for event in events}


def row(scene: runtime.Scene, workload: Workload, show_kernels: bool) -> str:
    ours = partial(scene, **workload.inputs)
    result, times = torch.from_dlpack(ours()["y"]), {}
    for name, peer in workload.peers.items():
        call = partial(peer, *workload.inputs.values())
        try:
            difference = (torch.from_dlpack(call()) - result).abs().double()
        except Exception:  # time on a GPU is dear, so the other contenders go on
            traceback.print_exc(limit=-2)
            continue
        if not (error := difference.norm() / result.abs().double().norm()) < workload.tolerance:
            print(f"{scene.name}: Kairo and {name} differ by {error:.1e}")
        times[name] = call_time(call)
    total, kernels = call_time(ours), kernel_times(ours)
    if show_kernels:
        print(*(f"    {name[:20]} x{count} {ms:.3f}" for name, (count, ms) in kernels.items()), sep="")
    cells = [total, sum(ms for _, ms in kernels.values()), *map(times.get, PEERS)]
    ratio = min(times.values(), default=0) / total
    return f"| {workload.title} | {' | '.join(f'{ms:.3g}' if ms else '' for ms in cells)} | {ratio:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", help="this folder's project, built")
    parser.add_argument("scenes", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--kernels", action="store_true", help="also the time of each of Kairo's kernels")
    options = parser.parse_args()

    torch.backends.cudnn.allow_tf32 = False  # every contender keeps the precision of f32
    torch.backends.cudnn.benchmark = True
    x, y = noise(1 << 28), noise(1 << 28)
    bundle = runtime.load(options.bundle, device="cuda")
    print(f"{cuda.describe()}; a copy moves {2 * x.nbytes / call_time(partial(y.copy_, x)) / 1e9:.2f} TB/s")
    block, stream = noise(64), bundle["Biquads"].open()
    for title, call in {
        "a call on 64 values": partial(bundle["Chain"], x=block),
        "a 64-sample block of 8 biquads": partial(stream.process, x=block),
    }.items():
        print(f"{title}: {1e3 * call_time(call):.0f} us")
    print(f"| workload | Kairo | in kernels | {' | '.join(PEERS)} | ratio |\n{'| --- ' * 7}|")
    for name in options.scenes:
        try:
            print(row(bundle[name], WORKLOADS[name](), options.kernels), flush=True)
        except Exception:
            traceback.print_exc(limit=-2)
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
