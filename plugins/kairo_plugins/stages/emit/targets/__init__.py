"""How each kind of target drives its kernels."""
