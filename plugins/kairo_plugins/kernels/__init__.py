"""The families of kernels. Each registers its primitives, and has kernels for CPUs and for GPUs."""
