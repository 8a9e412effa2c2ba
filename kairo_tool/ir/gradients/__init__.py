"""Reverse-mode derivatives of a graph of primitives. Each primitive's own rule is its `adjoint`."""
