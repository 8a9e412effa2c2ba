"""Lets a hot spot spread over a plate. It needs the PTX and PyCUDA, and nothing of Kairo's."""

import sys
from pathlib import Path

import numpy as np
import pycuda.autoinit  # noqa: F401 - it makes the context
from pycuda import driver

BLOCK, SIZE, STEPS = 128, 64, 20

folder = Path(sys.argv[1]) / "ptx/sm_80"
plate, statistics = (driver.module_from_file(str(folder / name)) for name in ("plate.ptx", "statistics.ptx"))
diffuse, total = plate.get_function("diffuse"), statistics.get_function("total")
driver.memcpy_htod(plate.get_global("conductivity")[0], np.float32([0.2]))

heat = np.zeros((SIZE, SIZE), np.float32)
heat[0, 0] = 100
now, following = driver.to_device(heat), driver.mem_alloc(heat.nbytes)
for _ in range(STEPS):
    diffuse(following, now, np.int32(SIZE), grid=(-(-SIZE // BLOCK), SIZE), block=(BLOCK, 1, 1))
    now, following = following, now

kept = np.zeros(1, np.float32)
total(driver.InOut(kept), now, np.int32(heat.size), grid=(-(-heat.size // BLOCK), 1), block=(BLOCK, 1, 1))
print(f"peak {driver.from_device_like(now, heat).max():.2f}, total {kept[0]:.2f}")
