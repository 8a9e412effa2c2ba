"""Writes a start for the Heat scene: a hot ring and a cold bar. Usage: python plate.py FILE.npy"""

import sys

import numpy as np

y, x = np.mgrid[:240, :320]
ring = abs(np.hypot(x - 120, y - 120) - 70) < 12
bar = (abs(x - 255) < 14) & (abs(y - 120) < 80)
np.save(sys.argv[1], ring - 0.6 * bar)
