"""A scene's vector-Jacobian product. It is a scene too, which gives each instance's gradients."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kairo_tool.errors import KairoError, suggest
from kairo_tool.runtime.arguments import (
    check_destination,
    check_groups,
    checked_options,
    checked_out,
    common_batch,
    out_views,
)
from kairo_tool.runtime.device_array import DeviceArray
from kairo_tool.runtime.signature import Port, Signature

VJP_SUFFIX = "_vjp"


def vjp(
    signature: Signature, adjoint: Any, cotangents: Any, wrt: Any, given: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """`signature` is the forward scene's, and `adjoint` the scene that is its product."""
    floats = {name: port for name, port in signature.outputs.items() if port.dtype.kind in "fc"}
    if not isinstance(cotangents, Mapping):
        raise KairoError(f"vjp takes a dict of cotangents by output first, not {type(cotangents).__name__}")
    wanted = list(adjoint.outputs) if wrt is None else [wrt] if isinstance(wrt, str) else list(wrt)
    given, into = dict(given), checked_out(given.get("out"), adjoint.outputs)
    if checked_options(given.get("options"), adjoint.device).channels == "last":
        raise KairoError("vjp takes and gives its arrays with the channels first")
    _check_names(cotangents, floats, "the cotangents name", "a float output")
    _check_names(wanted, adjoint.outputs, "'wrt' names", "a float input or param")
    _check_names(into, wanted, "'out' names", "a gradient that is asked for")

    batches = {
        name: _batch_of(signature, name, value)
        for name, value in given.items()
        if name in (*signature.inputs, *signature.params)
    }
    batch = common_batch(batches)
    if signature.reduces_batch:
        check_groups(
            {name: np.broadcast_to(0, np.shape(given[name])) for name in signature.shared if name in given},
            [],
            signature,
            batch,
        )
    for own, (name, port) in zip(list(adjoint.inputs)[len(signature.inputs) :], floats.items(), strict=True):
        given[own] = _as_input(name, port, cotangents.get(name), batch)
    given["out"] = {name: array for name, array in into.items() if batches.get(name, ()) == batch}
    found = adjoint(**given)
    return {name: _summed(found[name], batch, batches.get(name, ()), into.get(name), name) for name in wanted}


def _check_names(names: Any, known: Any, subject: str, what: str) -> None:
    for name in names:
        if name not in known:
            raise KairoError(f"{subject} '{name}', which is not {what}; {suggest(str(name), known)}")


def _batch_of(signature: Signature, name: str, value: Any) -> tuple[int, ...]:
    shape = tuple(np.shape(value))
    return (
        shape[: max(len(shape) - signature.inputs[name].own_axes, 0)] if name in signature.inputs else shape
    )


def _as_input(name: str, port: Port, cotangent: Any, batch: tuple[int, ...]) -> Any:
    """An empty array counts as zeros. A scalar's gains an axis of 1, and one for a reduced batch axis."""
    if cotangent is None:
        return np.zeros((0,) * max(len(port.shape), 1) + port.component_axis, port.dtype)
    shape, wanted = tuple(np.shape(cotangent)), port.batch_shape(batch)
    own = shape[: len(shape) - port.own_axes]
    fits = len(shape) >= port.own_axes and len(own) <= len(wanted)
    if not fits or any(n not in (1, m) for n, m in zip(own[::-1], wanted[::-1], strict=False)):
        axes = f"the batch axes {wanted} and {port.own_axes} more"
        raise KairoError(f"the cotangent of '{name}' has the shape {shape}, but that output has {axes}")
    added = (port.last_batch_axis == "removed" and bool(batch)) + (not port.shape)
    array = cotangent if hasattr(cotangent, "reshape") else np.asarray(cotangent)
    return array.reshape((*own, *[1] * added, *shape[len(own) :])) if added else array


def _summed(gradient: Any, batch: tuple[int, ...], own: tuple[int, ...], into: Any, name: str) -> Any:
    """Over the instances that shared the argument."""
    if own == batch:
        return gradient
    gradient = gradient.to_host() if isinstance(gradient, DeviceArray) else gradient
    extra = len(batch) - len(own)
    axes = tuple(k for k in range(len(batch)) if k < extra or own[k - extra] == 1)
    total = gradient.sum(axes, np.result_type(gradient, float)).reshape(own + gradient.shape[len(batch) :])
    if into is None:
        return np.asarray(total, gradient.dtype)
    view = out_views({name: into})[name]
    check_destination(name, view, total.shape, gradient.dtype)
    view[...] = total
    return into
