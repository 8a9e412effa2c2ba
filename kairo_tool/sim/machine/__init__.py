"""The machine that runs ops. Its functions are native: see `jit.native` for what they may use.

An *action* is a function `(machine, warp, op, lanes)` that does an op for the lanes in a mask.
"""
