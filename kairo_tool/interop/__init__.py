"""Scenes as differentiable functions of PyTorch and JAX. Each is imported only when it is asked for."""

from collections.abc import Callable
from typing import Any

from kairo_tool.runtime import Scene

__all__ = ["jax_function", "torch_function"]


def torch_function(scene: Scene) -> Callable[..., dict[str, Any]]:
    """From keywords of tensors to a dict of tensors. It works with autograd and with `torch.compile`."""
    from kairo_tool.interop import pytorch

    return pytorch.function(scene)


def jax_function(scene: Scene) -> Callable[..., dict[str, Any]]:
    """From keywords of arrays to a dict of arrays. It works under `jax.jit`, `jax.grad` and `jax.vmap`."""
    from kairo_tool.interop import jax_callback

    return jax_callback.function(scene)
