"""A scene's vector-Jacobian product. It is a scene too, which gives each instance's gradients."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kairo_tool.errors import KairoError, suggest
from kairo_tool.runtime.arguments import (
    Shape,
    check_destination,
    check_groups,
    checked_options,
    checked_out,
    common_batch,
    out_views,
)
from kairo_tool.runtime.device_array import DeviceArray
from kairo_tool.runtime.signature import Port, Signature
from kairo_tool.runtime.stream import Stream

if TYPE_CHECKING:
    from kairo_tool.runtime.scene import Scene

VJP_SUFFIX = "_vjp"
MOST_SKIPPED = 31
"""The bits of an i32. Later gradients are computed whether they are wanted or not."""


class Vjp:
    def __init__(self, signature: Signature, adjoint: "Scene") -> None:
        """`signature` is the forward scene's."""
        self.adjoint, self._signature = adjoint, signature
        self._floats = {name: port for name, port in signature.outputs.items() if port.dtype.kind in "fc"}
        self._inputs = dict(zip(self._floats, list(adjoint.inputs)[len(signature.inputs) :], strict=True))
        *_, self._skipped = adjoint.params
        self._bits = {name: (1 << k) * (k < MOST_SKIPPED) for k, name in enumerate(adjoint.outputs)}
        self._all_bits = sum(self._bits.values())
        self._is_direct = not signature.reduces_batch and all(port.shape for port in self._floats.values())

    def __call__(self, scene: "Scene", cotangents: Any, wrt: Any, given: dict[str, Any]) -> dict[str, Any]:
        if type(cotangents) is not dict and not isinstance(cotangents, Mapping):
            raise KairoError(
                f"vjp takes a dict of cotangents by output first, not {type(cotangents).__name__}"
            )
        wanted, skipped = list(self._bits), 0
        if wrt is not None:
            wanted = [wrt] if isinstance(wrt, str) else list(wrt)
            _check_names(wanted, self._bits, "'wrt' names", "a float input or param")
            skipped = self._all_bits - sum(self._bits[name] for name in set(wanted))
        given[self._skipped] = skipped
        return self._directly(cotangents, wanted, given) or self._in_general(scene, cotangents, wanted, given)

    def _directly(
        self, cotangents: Any, wanted: Sequence[str], given: dict[str, Any]
    ) -> dict[str, Any] | None:
        """Through the fast path, if every array is ready for it."""
        fast_path = self.adjoint._fast_path
        is_plain = cotangents.keys() == self._inputs.keys() and "out" not in given
        if not (fast_path and self._is_direct and is_plain):
            return None
        try:
            found = fast_path.call(given | {own: cotangents[name] for name, own in self._inputs.items()})
        except KairoError:
            return None  # the general path says it in the caller's terms
        if found is None:
            return None
        for name in wanted:
            if found[name].shape != getattr(given.get(name), "shape", ()):
                batches = self._batches(given)
                for output, port in self._floats.items():
                    _as_input(output, port, cotangents[output], batch := common_batch(batches))
                found[name] = _summed(found[name], batch, batches.get(name, ()), None, name)
        return {name: found[name] for name in wanted}

    def _in_general(
        self, scene: "Scene", cotangents: Any, wanted: Sequence[str], given: dict[str, Any]
    ) -> dict[str, Any]:
        signature, into = self._signature, checked_out(given.pop("out", None), self.adjoint.outputs)
        if checked_options(given.get("options"), scene.device).channels == "last":
            raise KairoError("vjp takes and gives its arrays with the channels first")
        _check_names(cotangents, self._floats, "the cotangents name", "a float output")
        _check_names(into, wanted, "'out' names", "a gradient that is asked for")
        batches = self._batches(given)
        batch = common_batch(batches)
        if signature.reduces_batch:
            shared = {x: np.broadcast_to(0, np.shape(given[x])) for x in signature.shared if x in given}
            check_groups(shared, [], signature, batch)
        if any(cotangents.get(name) is None for name in self._floats):
            cotangents = self._with_zeros(scene, cotangents, given)
        for name, port in self._floats.items():
            given[self._inputs[name]] = _as_input(name, port, cotangents[name], batch)
        out = {name: array for name, array in into.items() if batches.get(name, ()) == batch}
        found = self.adjoint(**given, out=out)
        return {x: _summed(found[x], batch, batches.get(x, ()), into.get(x), x) for x in wanted}

    def _batches(self, given: Mapping[str, Any]) -> dict[str, Shape]:
        inputs, params = self._signature.inputs, self._signature.params
        shapes = {name: tuple(np.shape(x)) for name, x in given.items() if name in inputs or name in params}
        return {
            name: shape[: max(len(shape) - inputs[name].own_axes, 0)] if name in inputs else shape
            for name, shape in shapes.items()
        }

    def _with_zeros(self, scene: "Scene", cotangents: Any, given: Mapping[str, Any]) -> dict[str, Any]:
        """For each output that has no cotangent. All instances share them."""
        known = {*scene.inputs, *scene.params, "samples"}
        shapes = Stream.shapes(scene, {name: x for name, x in given.items() if name in known})
        return {
            name: np.zeros(shapes[name][len(shapes[name]) - port.own_axes :], port.dtype)
            if cotangents.get(name) is None
            else cotangents[name]
            for name, port in self._floats.items()
        }


def _check_names(names: Any, known: Any, subject: str, what: str) -> None:
    for name in names:
        if name not in known:
            raise KairoError(f"{subject} '{name}', which is not {what}; {suggest(str(name), known)}")


def _as_input(name: str, port: Port, cotangent: Any, batch: Shape) -> Any:
    """A scalar's gains an axis of 1, and one for a reduced batch axis."""
    shape, wanted = tuple(np.shape(cotangent)), port.batch_shape(batch)
    own = shape[: len(shape) - port.own_axes]
    fits = len(shape) >= port.own_axes and len(own) <= len(wanted)
    if not fits or any(n not in (1, m) for n, m in zip(own[::-1], wanted[::-1], strict=False)):
        axes = f"the batch axes {wanted} and {port.own_axes} more"
        raise KairoError(f"the cotangent of '{name}' has the shape {shape}, but that output has {axes}")
    added = (port.last_batch_axis == "removed" and bool(batch)) + (not port.shape)
    array = cotangent if hasattr(cotangent, "reshape") else np.asarray(cotangent)
    return array.reshape((*own, *[1] * added, *shape[len(own) :])) if added else array


def _summed(gradient: Any, batch: Shape, own: Shape, into: Any, name: str) -> Any:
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
