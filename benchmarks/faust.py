"""Programs of one input and one output, as Faust compiles them."""

import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

_WRAPPER = """
#include <faust/gui/CInterface.h>
#define max(a, b) ((a) > (b) ? (a) : (b))
#define min(a, b) ((a) < (b) ? (a) : (b))
#include "process.c"
void run(float *x, float *y, int count) {
  mydsp *dsp = newmydsp();
  initmydsp(dsp, 48000);
  computemydsp(dsp, count, &x, &y);
  deletemydsp(dsp);
}
"""

VARIANTS = {
    "Faust": ("tf2", []),
    "Faust transposed": ("tf22t", []),
    "Faust -vec": ("tf2", ["-vec", "-vs", "16"]),
}
"""All in single precision, which is Faust's default and its fastest."""


def compile_cascade(sos: np.ndarray, variant: str) -> Callable[[np.ndarray, np.ndarray], None]:
    form, flags = VARIANTS[variant]
    sections = " : ".join(
        f"fi.{form}({b0}, {b1}, {b2}, {a1}, {a2})" for b0, b1, b2, _, a1, a2 in sos.tolist()
    )
    return compile_process(sections, flags)


def compile_process(process: str, flags: list[str]) -> Callable[[np.ndarray, np.ndarray], None]:
    if not shutil.which("faust"):
        raise SystemExit("this benchmark needs Faust and a C compiler: apt-get install faust gcc")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "process.dsp").write_text(f'import("stdfaust.lib");\nprocess = {process};\n')
        Path(folder, "run.c").write_text(_WRAPPER)
        subprocess.run(
            ["faust", "-lang", "c", *flags, "process.dsp", "-o", "process.c"], cwd=folder, check=True
        )
        optimise = ["-O3", "-march=native", "-ffast-math"]
        subprocess.run(["cc", *optimise, "-fPIC", "-c", "run.c"], cwd=folder, check=True)
        subprocess.run(["cc", "-shared", "run.o", "-lm", "-o", "run.so"], cwd=folder, check=True)
        run = ctypes.CDLL(str(Path(folder, "run.so"))).run
    run.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int]
    return lambda x, y: run(x.ctypes.data, y.ctypes.data, len(x))
