"""Running a scene block by block. A plain call is a stream of one block."""

import bisect
import math
import os
import threading
import warnings
import weakref
from collections.abc import Mapping
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kairo_tool.errors import KairoError, suggest
from kairo_tool.runtime import arguments, channels, foreign
from kairo_tool.runtime.arguments import DEFAULT_OPTIONS, CallOptions, Shape
from kairo_tool.runtime.cpu import CpuInstance
from kairo_tool.runtime.device_call import DeviceCall, has_device_array, run_on_device
from kairo_tool.runtime.executor import Array, Block, Event, Instance
from kairo_tool.runtime.fast_path import FastBlocks
from kairo_tool.runtime.signature import Port

if TYPE_CHECKING:
    from kairo_tool.runtime.scene import Scene

_sample_of = itemgetter(0)
_FRAMES_TO_CALLER = 6


class _Controls(NamedTuple):
    """The keywords of a call that are neither inputs nor params, as the caller gave them."""

    samples: Any
    events: Any
    out: Any
    options: Any


class Stream:
    """A scene in progress. Its batch shape is that of its first block. Threads that share it take turns."""

    # Streams that were pickled in format 1 lack these.
    _opening_options = _options = DEFAULT_OPTIONS
    _sample_shapes: Mapping[str, Shape] = {}
    _unfinished = False
    """Set while a block changes the state, so that it stays set if anything stops the block."""

    def __init__(
        self, scene: "Scene", given: Mapping[str, Any], options: CallOptions = DEFAULT_OPTIONS
    ) -> None:
        self._scene, self._signature, self._opening_options = scene, scene._signature, options
        self._turn = threading.RLock()
        if given and scene.device == "cuda":
            with DeviceCall(scene._executor, given, scene.params, None, options.stream) as call:
                self._opened_with = self._copies(call.arguments)
        else:
            self._opened_with = self._copies(given)
        self.reset()

    @property
    def latency(self) -> int:
        """The most samples, at the scene's rate, by which the outputs lag behind the inputs."""
        return self._signature.latency

    def reset(self) -> None:
        """Start again, as just after `open`."""
        with self._turn:
            self._instance: Instance | None = None
            self._steady: FastBlocks | None = None
            self._batch: Shape = ()
            self._options = self._opening_options
            self._position = 0
            self._ended = self._unfinished = False
            self._gives_device_arrays = False
            self._pending: list[Event] = []
            self._kept = dict(self._opened_with)
            """Inputs that are not streams, and params that no block has taken yet."""

    def process(self, /, *positional: Any, **given: Any) -> dict[str, np.ndarray]:
        """The next block. It takes the keywords of a call; a param keeps its last value."""
        with self._turn:
            steady = self._steady
            if steady and not (positional or self._pending or self._ended or self._unfinished):
                self._unfinished = True
                result = steady.call(given)
                if isinstance(result, int):
                    error = steady.instance.failure(result, steady.words, final=False)
                    self._unfinished = steady.instance.has_changed or not isinstance(error, KairoError)
                    raise error
                if result is not None:
                    self._position += steady.words[steady.length_word]
                    self._unfinished = False
                    return result
                self._unfinished = False
            outputs = self._run(positional, given, final=False)
            self._steady = self._steady or self._fast_path()
            return outputs

    def flush(self) -> dict[str, np.ndarray]:
        """End the streams, and give what look-ahead held back of each."""
        signature = self._signature
        nothing: dict[str, Any] = {"samples": 0} if signature.generates else {}
        for name in signature.stream_inputs:
            port = signature.inputs[name]
            fixed = tuple(n if isinstance(n, int) else 0 for n in port.shape[1:])
            nothing[name] = np.empty(
                (0, *self._sample_shapes.get(name, (*fixed, *port.component_axis))), port.dtype
            )
        with self._turn:
            outputs = self._run((), nothing, final=True, flushing=True)
        return {name: array for name, array in outputs.items() if signature.outputs[name].is_timed}

    def __getstate__(self) -> dict[str, Any]:
        with self._turn:
            saved = self._instance.save() if self._instance else None
            return self.__dict__ | {"_instance": saved, "_steady": None, "_turn": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _turn=threading.RLock())
        OPEN_STREAMS.add(self)
        if state["_instance"] is not None:
            self._instance = self._scene._executor.open(math.prod(self._batch))
            self._instance.restore(state["_instance"])

    def _fast_path(self) -> FastBlocks | None:
        moves_channels = self._batch and self._options.channels == "last"
        if type(self._instance) is CpuInstance and self._signature.only_streams and not moves_channels:
            return FastBlocks(self._instance, self._signature, self._batch, self._options)
        return None

    def _copies(self, given: Mapping[str, Any]) -> dict[str, Array]:
        return {name: self._converted(name, value).copy() for name, value in given.items()}

    def _converted(self, name: str, value: Any) -> Array:
        scene = self._scene
        if name in scene.inputs:
            return arguments.input_array(name, scene.inputs[name], value, scene.device)
        return arguments.param_array(name, scene.params[name], value)

    def _run(
        self, positional: tuple[Any, ...], given: dict[str, Any], final: bool, flushing: bool = False
    ) -> dict[str, np.ndarray]:
        scene = self._scene
        controls = _Controls(*(given.pop(keyword, None) for keyword in _Controls._fields))
        self._check_keywords(positional, given)
        options = arguments.checked_options(controls.options, scene.device, self._options)
        out = arguments.checked_out(controls.out, scene.outputs)
        if scene.device != "cuda":
            return self._run_block(given, controls, arguments.out_views(out), options, final) | out
        with DeviceCall(scene._executor, given, scene.params, out, options.stream) as call:
            if not flushing:
                self._gives_device_arrays = call.is_on_device or has_device_array(self._kept | call.arguments)
            outputs = self._run_block(call.arguments, controls, call.out, options, final)
        # The caller gets its own objects back, not our views of them.
        return outputs | out

    def _run_block(
        self,
        given: Mapping[str, Any],
        controls: _Controls,
        out: Mapping[str, Any],
        options: CallOptions,
        final: bool,
    ) -> dict[str, np.ndarray]:
        scene = self._scene
        arrays = self._arrays(given, options)
        batch = self._batch_of(arrays)
        count = self._count(arrays, controls.samples)
        pending = self._pending if controls.events is None else self._with_events(controls.events, batch)
        due = bisect.bisect_left(pending, self._position + count, key=_sample_of)
        # Copied before the block runs, as `out` may overwrite them.
        lasting = () if final else self._signature.lasting_inputs
        kept = {name: arrays[name] for name in lasting}
        kept |= {
            name: array.copy()
            for name, array in kept.items()
            if name in given or array is not self._kept[name]
        }
        inputs, params = arguments.all_as_rows(arrays, self._signature, batch)
        if self._signature.reduces_batch:
            arguments.check_groups(arrays, pending, self._signature, batch)
        # What a stream keeps from block to block is checked once.
        is_new = not self._instance or any(name in given for name in self._signature.lasting_inputs)
        checked = options.check_promises and (is_new or self._signature.checks_each_block)
        group = math.prod(batch[-1:])
        block = Block(inputs, params, count, pending[:due], final, options.threads, group, given, checked)

        instance = self._instance or scene._executor.open(math.prod(batch))
        shapes = instance.measure(block)
        run = partial(run_on_device, scene._executor) if self._gives_device_arrays else _run_on_host
        last = channels.LastOutputs(scene.outputs, batch, shapes) if options.channels == "last" else None
        destinations = last.destinations(out) if last else out
        self._unfinished = True
        try:
            outputs = run(instance, block, scene.outputs, batch, shapes, destinations)
        except KairoError:
            self._unfinished = instance.has_changed
            raise
        outputs = last.results(outputs, out) if last else outputs

        # Only now that the block has run does anything change.
        self._instance, self._batch, self._kept = instance, batch, kept
        self._pending, self._ended = pending[due:], final
        self._position += count
        self._sample_shapes = {
            name: array.shape[2:] for name, array in zip(scene.inputs, inputs, strict=True)
        }
        if not final and not self._options.channels:
            self._options = self._options._replace(channels=options.channels or "first")
        self._unfinished = False
        scene._last_call.counters = instance.counters
        return outputs

    @classmethod
    def shapes(cls, scene: "Scene", given: dict[str, Any]) -> dict[str, Shape]:
        """Of the outputs of a whole call, with the channels first. Nothing is computed."""
        self, samples, outputs = cls(scene, {}), given.pop("samples", None), scene.outputs
        self._check_keywords((), given)
        for name, array in given.items():
            if foreign.is_on_gpu(array):
                given[name] = np.zeros(array.shape, (scene.inputs.get(name) or scene.params[name]).dtype)
        arrays = self._arrays(given, CallOptions(channels="first"))
        batch = self._batch_of(arrays)
        inputs, params = arguments.all_as_rows(arrays, self._signature, batch)
        block = Block(
            inputs, params, self._count(arrays, samples), [], True, 0, math.prod(batch[-1:]), given, False
        )
        shapes = self._scene._executor.open(math.prod(batch)).measure(block)
        ports = zip(outputs.items(), shapes, strict=True)
        return {
            name: (*port.batch_shape(batch), *shape, *port.component_axis) for (name, port), shape in ports
        }

    def _arrays(self, given: Mapping[str, Any], options: CallOptions) -> dict[str, Array]:
        """The block's inputs and params, with their channels first."""
        arrays = self._kept | {name: self._converted(name, value) for name, value in given.items()}
        # Until the first block, what `open` was given is still in the caller's layout.
        for name in given if self._instance else arrays:
            if port := self._scene.inputs.get(name):
                if options.channels == "last":
                    arrays[name] = channels.to_first(arrays[name], port)
                elif not options.channels and not self._instance:
                    channels.refuse_if_in_doubt(name, port, arrays[name].shape)
                arguments.check_axes(name, port, arrays[name])
        return arrays

    def _check_keywords(self, positional: tuple[Any, ...], given: Mapping[str, Any]) -> None:
        scene = self._scene
        if self._unfinished:
            raise KairoError("an earlier block stopped before its end; reset() the stream to start again")
        if self._ended:
            raise KairoError("the stream has been flushed; reset() it to start again")
        unknown = [name for name in given if name not in scene.inputs and name not in scene.params]
        if not positional and not unknown:
            return
        known = [*scene.inputs, *scene.params]
        if self._signature.generates:
            known.append("samples")
        if positional:
            raise KairoError(f"{scene.name} takes keywords only: {', '.join(known) or 'out, options'}")
        raise KairoError(f"{scene.name} has no input or param '{unknown[0]}'; {suggest(unknown[0], known)}")

    def _batch_of(self, arrays: Mapping[str, Array]) -> Shape:
        scene = self._scene
        shapes = {}
        for name, port in scene.inputs.items():
            if name not in arrays:
                raise KairoError(f"{scene.name} needs the input '{name}', a {port.type}")
            shapes[name] = arrays[name].shape[: arrays[name].ndim - port.own_axes]
        for name, param in scene.params.items():
            if name in arrays and arrays[name].ndim:
                self._warn_if_a_stream(name, arrays, shapes)
                shapes[name] = arrays[name].shape
            elif param.default is None and name not in arrays and not self._instance:
                raise KairoError(f"{scene.name} needs the param '{name}', which has no default")
        if not self._instance:
            return arguments.common_batch(shapes)
        batch = self._batch
        for name, shape in shapes.items():
            if shape != batch and arguments.common_batch({"the stream": batch, name: shape}) != batch:
                raise KairoError(f"'{name}' has the batch axes {shape}, but the stream began with {batch}")
        return batch

    def _warn_if_a_stream(self, name: str, arrays: Mapping[str, Array], shapes: Mapping[str, Shape]) -> None:
        length = arrays[name].shape[-1]
        if not self._signature.stream_inputs or length < 2 or length != self._count(arrays, None):
            return
        batches = (self._batch, *(shapes[other] for other in self._scene.inputs))
        if not any(batch[-1:] == (length,) for batch in batches):
            message = (
                f"the param '{name}' is as long as the input stream, and makes a batch of {length} "
                f"instances; to change it over time, declare it as 'in {name}: stream<f32>'"
            )
            warnings.warn(message, stacklevel=_FRAMES_TO_CALLER)

    def _count(self, arrays: Mapping[str, Array], samples: Any) -> int:
        """The block's length at the scene's rate."""
        scene, signature = self._scene, self._signature
        stated = None if samples is None else arguments.whole_number("'samples'", samples)
        if signature.stream_inputs:
            first = signature.stream_inputs[0]
            length: int = arrays[first].shape[scene.inputs[first].time_axis]
            if stated not in (None, length):
                raise KairoError(f"'samples' is {stated}, but '{first}', which sets the length, has {length}")
            return length
        if signature.generates and stated is None:
            raise KairoError(f"{scene.name} has no input stream, so it needs its length: pass 'samples'")
        if not signature.generates and stated is not None:
            raise KairoError(f"{scene.name} has no streams, so it takes no 'samples'")
        return stated or 0

    def _with_events(self, events: Any, batch: Shape) -> list[Event]:
        scene, signature = self._scene, self._signature
        new = arguments.checked_events(events, scene.params, math.prod(batch), self._position)
        if new and not (signature.stream_inputs or signature.generates):
            raise KairoError(f"{scene.name} has no streams, so it takes no 'events'")
        return sorted(self._pending + new, key=_sample_of)


OPEN_STREAMS: weakref.WeakSet[Stream] = weakref.WeakSet()


def _free_turns() -> None:
    """A forked child lacks the threads that were in a block, so it would wait for them for ever."""
    for stream in OPEN_STREAMS:
        if stream._turn.acquire(blocking=False):
            stream._turn.release()
        else:
            stream._turn, stream._unfinished = threading.RLock(), True


os.register_at_fork(after_in_child=_free_turns)


def _run_on_host(
    instance: Instance,
    block: Block,
    ports: Mapping[str, Port],
    batch: Shape,
    shapes: list[Shape],
    out: Mapping[str, Any],
) -> dict[str, np.ndarray]:
    """An array of `out` that the kernels cannot safely write to is filled from a fresh one afterwards."""
    results = {}
    rows: list[np.ndarray] = []
    for (name, port), measured in zip(ports.items(), shapes, strict=True):
        own, leading = measured + port.component_axis, port.batch_shape(batch)
        if name in out:
            arguments.check_destination(name, out[name], leading + own, port.dtype)
        if name in out and arguments.can_write_directly(out[name], (*block.inputs, *rows)):
            results[name] = np.asarray(out[name])
        else:
            results[name] = arguments.new_array(leading + own, port.dtype)
        rows.append(results[name].reshape(math.prod(leading), *own))
    instance.run(block, rows)
    for name, array in out.items():
        if not np.may_share_memory(results[name], array):
            array[...] = results[name]
    return results | dict(out)
