"""Turns what callers pass into the arrays that devices take. The caller's own are never changed."""

import ctypes
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from kairo_tool.errors import KairoError, suggest
from kairo_tool.runtime.conversion import as_numbers, as_numpy, has_masked_values
from kairo_tool.runtime.device_array import DeviceArray
from kairo_tool.runtime.executor import Array, Event
from kairo_tool.runtime.foreign import NEEDS_CUDA, is_on_gpu
from kairo_tool.runtime.signature import Param, Port, Signature

Shape = tuple[int, ...]
LONGEST = 2**62
"""A bound on lengths and positions, so that sums of two fit in 64 bits."""
LARGEST_F32 = float(np.finfo(np.float32).max)
_CACHE_LINE = 64
LARGE_BYTES = 1 << 16
_first_byte: Callable[[Any], ctypes.c_char] = ctypes.c_char.from_buffer
_EVENT_FORMS = "(sample, param, value) or (sample, param, value, instance)"


def input_array(name: str, port: Port, value: Any, device: str) -> Array:
    array: Array
    if type(value) is np.ndarray and value.dtype == port.dtype:
        array = value
    elif type(value) is not DeviceArray or device != "cuda":
        array = as_numbers(name, value, port.dtype)
    elif value.dtype != port.dtype:
        array = DeviceArray.from_host(as_numbers(name, value.to_host(), port.dtype), value.driver)
    else:
        array = value
    if array.ndim < port.own_axes:
        check_axes(name, port, array)
    return array


def check_axes(name: str, port: Port, array: Array) -> None:
    if array.ndim < port.own_axes or (port.components and array.shape[-1] != port.components):
        raise KairoError(
            f"'{name}' is a {port.type}, so its shape must be {_wanted_shape(port)}, not {array.shape}"
        )


def _wanted_shape(port: Port) -> str:
    sizes = [f"n{axis}" if size is None else str(size) for axis, size in enumerate(port.shape)]
    axes = ["samples", *sizes[1:]] if port.kind == "stream" else sizes
    return f"({', '.join(['...', *axes, *map(str, port.component_axis)])})"


def param_array(name: str, param: Param, value: Any) -> np.ndarray:
    """As f64, which keeps a coefficient's digits, but within the range of the param's own type."""
    if param.dtype.kind != "i":
        if type(value) is float and abs(value) <= LARGEST_F32:
            return np.array(value)
        array = as_numbers(name, value, np.dtype(float))
        as_numbers(name, array, param.dtype)
        return array
    array = as_numbers(name, value, param.dtype)
    if array.ndim:
        raise KairoError(f"'{name}' is an i32, and cannot be an array; only float params make a batch")
    return array.astype(float)


def common_batch(shapes: Mapping[str, Shape]) -> Shape:
    batch: Shape = ()
    for name, shape in shapes.items():
        if shape and shape != batch:
            try:
                batch = np.broadcast_shapes(batch, shape)
            except ValueError:
                others = ", ".join(f"'{other}' {s}" for other, s in shapes.items() if s and other != name)
                raise KairoError(
                    f"the batch axes of '{name}', {shape}, do not broadcast with those of {others}"
                ) from None
    return batch


def has_dense_rows(rows: np.ndarray, components: int | None) -> bool:
    if rows.flags.c_contiguous:
        return rows.flags.aligned
    whole_elements = rows.strides[0] % (rows.itemsize * (components or 1)) == 0
    return rows.flags.aligned and rows.strides[0] >= 0 and whole_elements and rows[:1].flags.c_contiguous


def as_rows(array: Array, own: int, batch: Shape, components: int | None = None) -> Array:
    """With one batch axis, as `Block` wants it. It is copied only if it has to be."""
    if type(array) is DeviceArray:
        return array.as_rows(own, batch, components)
    split = array.ndim - own
    if split != 1 or (len(array) != 1 and array.shape[:1] != batch):
        shape = array.shape[split:]
        if math.prod(array.shape[:split]) == 1:
            array = array.reshape(1, *shape)
        else:
            array = np.broadcast_to(array, batch + shape).reshape(math.prod(batch), *shape)
    return array if has_dense_rows(array, components) else np.array(array, order="C")


def all_as_rows(
    arrays: Mapping[str, Array], signature: Signature, batch: Shape
) -> tuple[list[Array], list[Array | None]]:
    """The inputs and the params of a `Block`."""
    try:
        inputs = [
            as_rows(arrays[name], port.own_axes, batch, port.components)
            for name, port in signature.inputs.items()
        ]
        params = [as_rows(arrays[name], 0, batch) if name in arrays else None for name in signature.params]
    except (MemoryError, ValueError):
        names = ", ".join(f"'{name}'" for name in arrays)
        raise KairoError(f"out of memory: {names} cannot be laid out as a batch of shape {batch}") from None
    return inputs, params


def address_of(array: np.ndarray) -> int:
    """`array.ctypes` takes a microsecond, which is much for a small block. A writable buffer is quicker."""
    try:
        return ctypes.addressof(_first_byte(array))
    except (TypeError, ValueError):
        return array.ctypes.data


def new_array(shape: Shape, dtype: np.dtype) -> np.ndarray:
    """A large one starts on a cache line, so that no vector store straddles two."""
    size = math.prod(shape) * dtype.itemsize
    try:
        if size < LARGE_BYTES:
            return np.empty(shape, dtype)
        memory = np.empty(size + _CACHE_LINE, np.uint8)
    except (MemoryError, ValueError):
        raise KairoError(f"out of memory: an output of shape {shape} needs {size:,} bytes") from None
    return np.ndarray(shape, dtype, memory, -address_of(memory) % _CACHE_LINE)


def checked_out(out: Any, outputs: Mapping[str, Port]) -> dict[str, Any]:
    """Without the entries that are None."""
    if out is None:
        return {}
    if not isinstance(out, Mapping):
        raise KairoError("'out' must be a dict from outputs' names to arrays")
    for name in out:
        if name not in outputs:
            raise KairoError(f"'out' names '{name}', which is not an output; {suggest(str(name), outputs)}")
    return {name: array for name, array in out.items() if array is not None}


def out_views(out: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return {name: as_numpy(array) for name, array in out.items()}
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise KairoError(f"'out' holds an array that cannot be shared: {error}") from None


def can_write_directly(array: np.ndarray, in_use: Iterable[np.ndarray]) -> bool:
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned and flags.writeable and array.dtype.isnative):
        return False
    return not any(np.may_share_memory(array, other) for other in in_use)


def check_destination(name: str, array: Any, shape: Shape, dtype: np.dtype) -> None:
    if not isinstance(array, np.ndarray) or not array.flags.writeable:
        problem = NEEDS_CUDA if is_on_gpu(array) else "must be a NumPy array that can be written to"
        raise KairoError(f"out['{name}'] {problem}")
    if has_masked_values(array):
        raise KairoError(f"out['{name}'] has masked values, which would hide a part of the result")
    check_layout(name, array, shape, dtype)


def check_layout(name: str, array: Array, shape: Shape, dtype: np.dtype) -> None:
    if array.shape != shape or array.dtype.newbyteorder("=") != dtype:
        raise KairoError(
            f"out['{name}'] must be {dtype} of shape {shape}, not {array.dtype} of shape {array.shape}"
        )


def whole_number(what: str, value: Any, least: int = 0) -> int:
    is_number = isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
    if not is_number or not least <= value < LONGEST or value % 1:
        raise KairoError(f"{what} must be a whole number, {least} or more, not {value!r}")
    return int(value)


class CallOptions(NamedTuple):
    threads: int = 0
    """0 for the default."""
    stream: Any = None
    check_promises: bool = True
    channels: Literal["first", "last"] | None = None


DEFAULT_OPTIONS = CallOptions()


def checked_options(options: Any, device: str, standing: CallOptions = DEFAULT_OPTIONS) -> CallOptions:
    """What `options` leaves out is as in `standing`, a stream's own."""
    if options is None:
        return standing
    if not isinstance(options, Mapping):
        raise KairoError("'options' must be a dict, such as {\"threads\": 1}")
    for name in options:
        if name not in CallOptions._fields:
            raise KairoError(f"'options' has no '{name}'; {suggest(str(name), CallOptions._fields)}")
    if options.get("stream") is not None and device != "cuda":
        raise KairoError(f"the option 'stream' is for the device 'cuda', not '{device}'")
    if "threads" in options:
        options = {**options, "threads": whole_number("the option 'threads'", options["threads"], 1)}
    if not isinstance(check := options.get("check_promises", True), bool | np.bool_):
        raise KairoError(f"the option 'check_promises' is True or False, not {check!r}")
    channels = options.get("channels", standing.channels)
    if "channels" in options and not (isinstance(channels, str) and channels in ("first", "last")):
        raise KairoError(f'the option \'channels\' is "first" or "last", not {channels!r}')
    if standing.channels not in (None, channels):
        raise KairoError(
            f"the option 'channels' is \"{channels}\", but the stream has them {standing.channels}"
        )
    return standing._replace(**options)


def check_groups(
    arrays: Mapping[str, Array], events: Sequence[Event], signature: Signature, batch: Shape
) -> None:
    """For a scene that reduces over the last batch axis."""
    if batch[-1:] == (0,):
        raise KairoError("the last batch axis is empty, and the scene reduces over it")
    for_one = {list(signature.params)[param] for _, param, instance, _ in events if instance >= 0}
    for name in signature.shared:
        shape = arrays[name].shape if name in arrays else ()
        own = signature.inputs[name].own_axes if name in signature.inputs else 0
        if name in for_one or shape[: len(shape) - own][-1:] not in ((), (1,)):
            raise KairoError(
                f"'{name}' is used after the reduction over the last batch axis, so it cannot differ along it"
            )


def checked_events(given: Any, params: Mapping[str, Param], instances: int, position: int) -> list[Event]:
    try:
        entries = iter(given)
    except TypeError:
        raise KairoError(f"'events' must be a list of {_EVENT_FORMS}") from None
    return [
        _checked_event(f"events[{index}]", event, params, instances, position)
        for index, event in enumerate(entries)
    ]


def _checked_event(
    where: str, event: Any, params: Mapping[str, Param], instances: int, position: int
) -> Event:
    if not isinstance(event, tuple | list) or len(event) not in (3, 4):
        raise KairoError(f"{where} must be {_EVENT_FORMS}, not {event!r}")
    sample, name = whole_number(f"the sample of {where}", event[0]), event[1]
    if sample < position:
        raise KairoError(
            f"{where} is at sample {sample}, but the stream, counted from its start, is at {position}"
        )
    if not isinstance(name, str) or name not in params:
        raise KairoError(f"{where} names '{name}', which is not a param; {suggest(str(name), params)}")
    if params[name].sets_size:
        raise KairoError(f"{where} names '{name}', which sets a size, so no event can change it")
    if params[name].is_steady:
        raise KairoError(
            f"{where} names '{name}', on which a gradient over time depends; make it an input stream"
        )
    try:
        value = param_array(name, params[name], event[2])
    except KairoError as error:
        raise KairoError(f"{where}: {error}") from None
    if value.ndim:
        raise KairoError(f"the value of {where} must be one number")
    instance = -1
    if len(event) == 4 and event[3] is not None:
        instance = whole_number(f"the instance of {where}", event[3])
        if params[name].dtype.kind == "i":
            raise KairoError(f"{where} names an instance, but the i32 '{name}' is the same for all")
        if instance >= instances:
            raise KairoError(f"{where} is for instance {instance}, but the batch has {instances}")
    return sample, list(params).index(name), instance, float(value)
