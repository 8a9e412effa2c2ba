"""Finds, downloads and runs LLVM and `ptxas`. Nothing else in Kairo starts a process."""
