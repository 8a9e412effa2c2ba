"""The PTX simulator.

`parser` reads PTX. `assembler` turns a kernel into ops, by the table of instructions in `isa`.
`launch` has `machine` run those ops a warp at a time. `jit` makes native code of the machine and
of each form of instruction, once a process, so a new kernel costs little more than parsing it.
"""
