"""Edits LLVM IR through the C API of the toolchain's own libLLVM.

It runs in a child process, so that a fault in LLVM or in a pass ends only that, and so that this LLVM never
meets the simulator's. It imports only the standard library, which lets it start in a few milliseconds.
"""
