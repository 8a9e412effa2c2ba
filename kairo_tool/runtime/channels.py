"""The option `channels`. With "last", streams and fields have their last batch axis at the very end, as
sound files and pictures do. Kernels always see it before an instance's own axes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.runtime.arguments import Shape, check_layout
from kairo_tool.runtime.device_array import DeviceArray
from kairo_tool.runtime.executor import Array
from kairo_tool.runtime.signature import Port

KINDS = ("stream", "field")
_SOUND_CHANNELS, _FEWEST_SAMPLES = range(1, 9), 256
_PICTURE_CHANNELS, _FEWEST_PIXELS = (3, 4), 32


def refuse_if_in_doubt(name: str, port: Port, shape: Shape) -> None:
    """For a caller that has not said where its channels are."""
    if port.components or len(shape) <= len(port.shape):
        return
    if (
        port.kind == "stream"
        and len(port.shape) == 1
        and shape[-1] in _SOUND_CHANNELS
        and shape[-2] >= _FEWEST_SAMPLES
    ):
        last, first = (f"{a} channels of {b} samples" for a, b in (shape[:-3:-1], shape[-2:]))
    elif port.kind == "field" and len(port.shape) == 2 and _looks_like_a_picture(shape):
        last = f"a picture of {shape[0]} by {shape[1]} with {shape[2]} channels"
        first = f"{shape[0]} fields of {shape[1]} by {shape[2]}"
    else:
        return
    raise KairoError(
        f"'{name}' has the shape {shape}, which can be read in two ways: for {last}, pass "
        f'options={{"channels": "last"}}; for {first}, pass options={{"channels": "first"}}'
    )


def to_first(array: Array, port: Port) -> Array:
    """A view of a channels-last array as the kernels see it."""
    if port.kind not in KINDS or array.ndim <= port.own_axes:
        return array
    order = list(range(array.ndim - 1))
    order.insert(len(order) - port.own_axes, array.ndim - 1)
    return _transposed(array, order)


class LastOutputs:
    """The outputs of one block whose channels go last. One that was reduced over them has none."""

    def __init__(self, ports: Mapping[str, Port], batch: Shape, shapes: Sequence[Shape]) -> None:
        self._ports = ports
        self._shapes = {
            name: (*batch[:-1], *own, *port.component_axis, port.batch_shape(batch)[-1])
            for (name, port), own in zip(ports.items(), shapes, strict=True)
            if batch and port.kind in KINDS and port.last_batch_axis != "removed"
        }

    def destinations(self, out: Mapping[str, Any]) -> dict[str, Any]:
        """Views of the caller's arrays, for the kernels."""
        views = dict(out)
        for name, shape in self._shapes.items():
            if isinstance(out.get(name), np.ndarray | DeviceArray):
                check_layout(name, out[name], shape, self._ports[name].dtype)
                views[name] = to_first(out[name], self._ports[name])
        return views

    def results(self, outputs: Mapping[str, Array], out: Mapping[str, Any]) -> dict[str, Array]:
        """Dense arrays, or the caller's own."""
        results = {**outputs, **out}
        for name in self._shapes.keys() - out.keys():
            order = list(range(outputs[name].ndim))
            order.append(order.pop(-1 - self._ports[name].own_axes))
            results[name] = _transposed(outputs[name], order).copy()
        return results


def _looks_like_a_picture(shape: Shape) -> bool:
    return len(shape) == 3 and shape[2] in _PICTURE_CHANNELS and min(shape[:2]) >= _FEWEST_PIXELS


def _transposed(array: Array, order: Sequence[int]) -> Array:
    if not isinstance(array, DeviceArray):
        return array.transpose(order)
    shape, strides = (tuple(axes[k] for k in order) for axes in (array.shape, array.strides))
    return replace(array, shape=shape, strides=strides)
