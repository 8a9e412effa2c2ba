"""The mean and the worst block of a prepared stream, called from C on one thread."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from harness import Result
from kairo_tool.engine.build import build
from kairo_tool.engine.messages import Listener
from kairo_tool.engine.request import Request

BLOCK, BLOCKS, STREAMS = 64, 4000, 5
PROGRAMS = {
    "8 biquads": "x" + "".join(f" |> lpf({khz}kHz)" for khz in range(16, 0, -2)),
    "a feedback comb and two all-passes": "x |> comb(30ms, 0.8, 0.2) |> allpass(5ms) |> allpass(2ms)",
    "STFT and inverse, 1024/256": "istft(stft(x, 1024, 256) * linspace(1, 0, 513), 256)",
    "an FIR of 48,000 taps": 'filter(x, load("taps.npy"))',
}
CALLER = f"""
#include <stdio.h>
#include <time.h>
#include "S.h"
int main(void) {{
  static float x[{BLOCK}] = {{1}}, y[2 * {BLOCK}];
  for (int stream = 0; stream < {STREAMS}; stream++) {{
    kairo_S *handle;
    kairo_S_args args = {{.size = sizeof args, .threads = 1, .in_x = {{x, 0, {{{BLOCK}}}}}, .out_y = {{y}}}};
    if (kairo_S_create(1, &handle) || kairo_S_prepare(handle, {BLOCK})) return 1;
    for (int block = 0; block < {BLOCKS}; block++) {{
      struct timespec start, end;
      clock_gettime(CLOCK_MONOTONIC, &start);
      if (kairo_S_measure(handle, &args, 0) || kairo_S_process(handle, &args)) return 1;
      clock_gettime(CLOCK_MONOTONIC, &end);
      printf("%g\\n", (end.tv_sec - start.tv_sec) * 1e6 + (end.tv_nsec - start.tv_nsec) / 1e3);
    }}
    kairo_S_destroy(handle);
  }}
}}
"""


def results() -> Iterator[Result]:
    """Each block counts at its best of the streams, since the machine interrupts some at random."""
    for name, expression in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            np.save(root / "taps.npy", np.random.default_rng(0).standard_normal(48000, np.float32))
            (root / "main.c").write_text(CALLER)
            source = f'import "std/audio"\nscene S {{ in x: stream<f32>; out y = {expression} }}'
            request = Request(
                root, False, "s.kairo", source, targets=("cpu",), options={"cpu": {"static": True}}
            )
            build(request, root, Listener())
            subprocess.run(
                ["cc", "-O2", "-Iinclude", "main.c", "cpu/libkairo_S.a", "-lm"], cwd=root, check=True
            )
            times = np.loadtxt(subprocess.check_output([root / "a.out"]).split()).reshape(STREAMS, -1).min(0)
        detail = f"the mean is {times.mean():.2f} us, and the first {times[0]:.2f} us"
        yield Result(f"{name}: the worst block", times.max(), "us", 1e6 * BLOCK // 48000, True, detail)
