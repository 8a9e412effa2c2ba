"""A scene and its vector-Jacobian product as two callbacks of JAX."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kairo_tool.interop.calling import Calling
from kairo_tool.runtime import Scene

Arrays = list[jax.Array]
_OPTIONS = {"channels": "first"}


def function(scene: Scene) -> Callable[..., dict[str, Any]]:
    calling = Calling(scene)
    # `vmap` adds a batch axis, which a scene that reduces over its batch must not see.
    method = "sequential" if scene._signature.reduces_batch else "broadcast_all"

    def on_host(
        compute: Callable[..., dict[str, Any]], types: dict[str, Any], *arguments: Any
    ) -> dict[str, Any]:
        def typed(*values: Any) -> dict[str, np.ndarray]:
            found = compute(*jax.tree.map(np.asarray, values))
            return {name: np.asarray(found[name], type_.dtype) for name, type_ in types.items()}

        return dict(jax.pure_callback(typed, types, *arguments, vmap_method=method))

    @partial(jax.custom_vjp, nondiff_argnums=(0,))
    def forward(integers: Sequence[int], arrays: Arrays) -> dict[str, jax.Array]:
        types = {
            name: jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(scene.outputs[name].dtype))
            for name, shape in calling.shapes([x.shape for x in arrays], integers).items()
        }
        return on_host(lambda xs: scene(**calling.keywords(xs, integers), options=_OPTIONS), types, arrays)

    def backward(integers: Sequence[int], arrays: Arrays, cotangents: dict[str, jax.Array]) -> tuple[Any]:
        named = zip(calling.arrays, arrays, strict=True)
        types = {name: jax.ShapeDtypeStruct(x.shape, x.dtype) for name, x in named if name in calling.varied}
        found = on_host(
            lambda given, xs: scene.vjp(given, **calling.keywords(xs, integers), options=_OPTIONS),
            types,
            {name: cotangents[name] for name in calling.floats},
            arrays,
        )
        return ([found.get(name) for name in calling.arrays],)

    forward.defvjp(lambda integers, arrays: (forward(integers, arrays), arrays), backward)

    def call(**given: Any) -> dict[str, jax.Array]:
        values, integers = calling.split(given)
        arrays = [jnp.asarray(x) for x in values]
        arrays = [
            x.astype(float) if name in calling.varied and not jnp.issubdtype(x.dtype, jnp.inexact) else x
            for name, x in zip(calling.arrays, arrays, strict=True)
        ]
        # With equally many batch axes, the one that `vmap` adds is the same one for all.
        own = (scene.inputs[name].own_axes if name in scene.inputs else 0 for name in calling.arrays)
        ranks = [x.ndim - axes for x, axes in zip(arrays, own, strict=True)]
        aligned = [
            x.reshape((1,) * (max(ranks) - rank) * (rank >= 0) + x.shape)
            for x, rank in zip(arrays, ranks, strict=True)
        ]
        return dict(forward(tuple(integers), aligned))

    return call
