"""A cascade of biquads as Faust compiles it."""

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
#include "cascade.c"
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
    if not shutil.which("faust"):
        raise SystemExit("this benchmark needs Faust and a C compiler: apt-get install faust gcc")
    form, flags = VARIANTS[variant]
    sections = " : ".join(
        f"fi.{form}({b0}, {b1}, {b2}, {a1}, {a2})" for b0, b1, b2, _, a1, a2 in sos.tolist()
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cascade.dsp").write_text(f'import("stdfaust.lib");\nprocess = {sections};\n')
        Path(folder, "run.c").write_text(_WRAPPER)
        subprocess.run(
            ["faust", "-lang", "c", *flags, "cascade.dsp", "-o", "cascade.c"], cwd=folder, check=True
        )
        optimise = ["-O3", "-march=native", "-ffast-math"]
        subprocess.run(["cc", *optimise, "-fPIC", "-c", "run.c"], cwd=folder, check=True)
        subprocess.run(["cc", "-shared", "run.o", "-o", "run.so"], cwd=folder, check=True)
        run = ctypes.CDLL(str(Path(folder, "run.so"))).run
    run.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int]
    return lambda x, y: run(x.ctypes.data, y.ctypes.data, len(x))
