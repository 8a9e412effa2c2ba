"""Jinja templates: kernels by target, the C interface, and the project that `kairo init` writes."""
