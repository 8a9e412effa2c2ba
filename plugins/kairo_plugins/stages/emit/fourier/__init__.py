"""Kairo's Fourier transform, and the kernels that it is fused into.

A `Lines` job takes each line of an array through phases of element-wise work, with a transform between
one phase and the next. All that while the line stays in a `Tile`: in a core's cache, or in shared memory.
The algorithm is written once, as steps of a plan. A CPU's threads each run those on a few lines at a time;
a GPU runs them inside one kernel, or as launches over all lines if a line does not fit.
"""
