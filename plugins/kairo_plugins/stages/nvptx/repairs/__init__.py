"""Scripts that mend what clang makes of CUDA C++. They run before any pass, and cannot be turned off."""
