"""Calling a scene: all at once, or block by block."""

import bisect
import math
import threading
import warnings
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from kairo_tool.errors import KairoError, suggest
from kairo_tool.runtime import arguments
from kairo_tool.runtime.arguments import Shape, own_axes
from kairo_tool.runtime.cpu import CpuExecutor, CpuInstance
from kairo_tool.runtime.device_call import DeviceCall, has_device_array, run_on_device
from kairo_tool.runtime.devices import gpu_driver
from kairo_tool.runtime.executor import Array, Block, Event, Executor, Instance, SceneFiles
from kairo_tool.runtime.gpu import GpuExecutor
from kairo_tool.runtime.signature import Signature
from kairo_tool.runtime.steady import SteadyBlocks

_sample_of = itemgetter(0)


class Scene:
    """Call it with inputs and params as keywords; it gives a dict of arrays. Threads may share it."""

    def __init__(self, files: SceneFiles, device: str, sanitize: bool) -> None:
        self._recipe = (files, device, sanitize)
        signature = Signature.from_json(files.signature)
        self.name, self.device, self.sample_rate = files.name, device, signature.sample_rate
        self.inputs, self.params, self.outputs = signature.inputs, signature.params, signature.outputs
        self._signature = signature
        self._only_streams = all(p.kind == "stream" for p in (*self.inputs.values(), *self.outputs.values()))
        self._streams = [name for name, port in self.inputs.items() if port.kind == "stream"]
        self._generates = not self._streams and any(port.kind == "stream" for port in self.outputs.values())
        self._keywords = {*self.inputs, *self.params, "samples", "events", "out", "options"}
        self._last_call = threading.local()
        self._executor: Executor = (
            CpuExecutor(files, signature)
            if device == "cpu"
            else GpuExecutor(files, signature, gpu_driver(device, sanitize))
        )

    def __call__(self, /, *positional: Any, **given: Any) -> dict[str, np.ndarray]:
        return Stream(self)._run(positional, given, final=True)

    def open(self, /, **given: Any) -> "Stream":
        """A stream that keeps its state between blocks. It takes params, and inputs that are not streams."""
        for name in given:
            if name in self._streams or name not in self.inputs.keys() | self.params.keys():
                known = [key for key in (*self.inputs, *self.params) if key not in self._streams]
                raise KairoError(f"open() does not take '{name}'; {suggest(name, known)}")
        return Stream(self, given)

    @property
    def counters(self) -> Mapping[str, int]:
        """What the device counted during this thread's last call."""
        counted: Mapping[str, int] = getattr(self._last_call, "counters", {})
        return counted

    def __reduce__(self) -> tuple[Any, ...]:
        return Scene, self._recipe

    def __repr__(self) -> str:
        takes = ", ".join([*self.inputs, *self.params])
        return f"<scene {self.name}({takes}) -> {', '.join(self.outputs)} on {self.device}>"


class Stream:
    """A scene in progress. Its batch shape is that of its first block."""

    def __init__(self, scene: Scene, given: Mapping[str, Any] = {}) -> None:
        self._scene = scene
        if given and scene.device == "cuda":
            with DeviceCall(given, scene.params) as call:
                self._opened_with = self._copies(call.arguments)
        else:
            self._opened_with = self._copies(given) if given else {}
        self.reset()

    @property
    def latency(self) -> int:
        """The most samples, at the scene's rate, by which the outputs lag behind the inputs."""
        return self._scene._signature.latency

    def reset(self) -> None:
        """Start again, as just after `open`."""
        self._instance: Instance | None = None
        self._steady: SteadyBlocks | None = None
        self._batch: Shape = ()
        self._position = 0
        self._ended = False
        self._gives_device_arrays = False
        self._pending: list[Event] = []
        self._kept = dict(self._opened_with)
        """Inputs that are not streams, and params that no block has taken yet."""

    def process(self, /, *positional: Any, **given: Any) -> dict[str, np.ndarray]:
        """The next block. It takes the keywords of a call; a param keeps its last value."""
        steady = self._steady
        if steady and not (positional or self._pending or self._ended) and (done := steady.process(given)):
            self._position += done[1]
            return done[0]
        outputs = self._run(positional, given, final=False)
        if not steady and isinstance(self._instance, CpuInstance) and self._scene._only_streams:
            self._steady = SteadyBlocks(self._instance, self._scene._signature, self._batch)
        return outputs

    def flush(self) -> dict[str, np.ndarray]:
        """End the streams, and give what look-ahead held back of each."""
        scene = self._scene
        nothing: dict[str, Any] = {"samples": 0} if scene._generates else {}
        for name in scene._streams:
            port = scene.inputs[name]
            nothing[name] = np.empty((0, port.components) if port.components else 0, port.dtype)
        outputs = self._run((), nothing, final=True, flushing=True)
        return {name: array for name, array in outputs.items() if scene.outputs[name].kind == "stream"}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_instance": self._instance and self._instance.save(), "_steady": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if state["_instance"] is not None:
            self._instance = self._scene._executor.open(math.prod(self._batch))
            self._instance.restore(state["_instance"])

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
        if positional or self._ended or not given.keys() <= scene._keywords:
            raise KairoError(self._refusal(positional, given))
        samples, events, out, options = (
            given.pop(key, None) for key in ("samples", "events", "out", "options")
        )
        threads, cuda_stream = (
            (0, None) if options is None else arguments.checked_options(options, scene.device)
        )
        if scene.device != "cuda":
            return self._run_block(given, samples, events, out, threads, final)
        with DeviceCall(given, scene.params, out, cuda_stream) as call:
            if not flushing:
                self._gives_device_arrays = call.is_on_device or has_device_array(self._kept | call.arguments)
            outputs = self._run_block(call.arguments, samples, events, call.out, threads, final)
        # The caller gets its own objects back, not our views of them.
        return outputs | {name: array for name, array in (out or {}).items() if array is not None}

    def _run_block(
        self, given: Mapping[str, Any], samples: Any, events: Any, out: Any, threads: int, final: bool
    ) -> dict[str, np.ndarray]:
        scene = self._scene
        arrays = self._kept | {name: self._converted(name, value) for name, value in given.items()}
        batch = self._batch_of(arrays)
        count = self._count(arrays, samples)
        pending = self._pending if events is None else self._with_events(events, batch)
        due = bisect.bisect_left(pending, self._position + count, key=_sample_of)
        block = Block(
            [
                arguments.as_rows(arrays[n], own_axes(port), batch, port.components)
                for n, port in scene.inputs.items()
            ],
            [arguments.as_rows(arrays[name], 0, batch) if name in arrays else None for name in scene.params],
            count,
            pending[:due],
            final,
            threads,
            given,
        )

        instance = self._instance or scene._executor.open(math.prod(batch))
        shapes = instance.measure(block)
        outputs = self._run_into(instance, block, batch, shapes, {} if out is None else out)

        # Only now that the block has run does anything change.
        self._instance, self._batch, self._pending, self._ended = instance, batch, pending[due:], final
        self._position += count
        if not final:
            lasting = (name for name in scene.inputs if name not in scene._streams)
            self._kept = {name: arrays[name].copy() if name in given else arrays[name] for name in lasting}
        if instance.counters:
            scene._last_call.counters = instance.counters
        return outputs

    def _refusal(self, positional: tuple[Any, ...], given: Mapping[str, Any]) -> str:
        scene = self._scene
        if self._ended:
            return "the stream has been flushed; reset() it to start again"
        if positional:
            return (
                f"{scene.name} takes keywords only: {', '.join([*scene.inputs, *scene.params]) or 'samples'}"
            )
        name = next(name for name in given if name not in scene._keywords)
        known = [*scene.inputs, *scene.params, *["samples"] * scene._generates]
        return f"{scene.name} has no input or param '{name}'; {suggest(name, known)}"

    def _batch_of(self, arrays: Mapping[str, np.ndarray]) -> Shape:
        scene = self._scene
        shapes = {}
        for name, port in scene.inputs.items():
            if name not in arrays:
                raise KairoError(f"{scene.name} needs the input '{name}', a {port.type}")
            shapes[name] = arrays[name].shape[: arrays[name].ndim - own_axes(port)]
        for name, param in scene.params.items():
            if name in arrays and arrays[name].ndim:
                self._warn_if_a_stream(name, arrays, shapes)
                shapes[name] = arrays[name].shape
            elif param.default is None and name not in arrays and not self._instance:
                raise KairoError(f"{scene.name} needs the param '{name}', which has no default")
        if not self._instance:
            return arguments.common_batch(shapes)
        for name, shape in shapes.items():
            if (
                shape != self._batch
                and arguments.common_batch({"the stream": self._batch, name: shape}) != self._batch
            ):
                raise KairoError(
                    f"'{name}' has the batch axes {shape}, but the stream began with {self._batch}"
                )
        return self._batch

    def _warn_if_a_stream(
        self, name: str, arrays: Mapping[str, np.ndarray], shapes: Mapping[str, Shape]
    ) -> None:
        scene, length = self._scene, arrays[name].shape[-1]
        batches = (self._batch, *(shapes[other] for other in scene.inputs))
        matches_batch = any(batch[-1:] == (length,) for batch in batches)
        if scene._streams and length > 1 and not matches_batch and length == self._count(arrays, None):
            message = (
                f"the param '{name}' is as long as the input stream, and makes a batch of {length} "
                f"instances; to change it over time, declare it as 'in {name}: stream<f32>'"
            )
            warnings.warn(message, stacklevel=6)

    def _count(self, arrays: Mapping[str, np.ndarray], samples: Any) -> int:
        scene = self._scene
        if scene._streams:
            first = scene._streams[0]
            length: int = arrays[first].shape[-own_axes(scene.inputs[first])]
            if samples is not None and arguments.whole_number("'samples'", samples) != length:
                raise KairoError(
                    f"'samples' is {samples}, but '{first}', which sets the length, has {length}"
                )
            return length
        if scene._generates and samples is None:
            raise KairoError(f"{scene.name} has no input stream, so it needs its length: pass 'samples'")
        if samples is not None and not scene._generates:
            raise KairoError(f"{scene.name} has no streams, so it takes no 'samples'")
        return arguments.whole_number("'samples'", samples or 0)

    def _with_events(self, events: Any, batch: Shape) -> list[Event]:
        scene = self._scene
        new = arguments.checked_events(events, scene.params, math.prod(batch), self._position)
        if new and not (scene._streams or scene._generates):
            raise KairoError(f"{scene.name} has no streams, so it takes no 'events'")
        return sorted(self._pending + new, key=_sample_of)

    def _run_into(
        self, instance: Instance, block: Block, batch: Shape, shapes: list[Shape], out: Any
    ) -> dict[str, np.ndarray]:
        scene = self._scene
        if not isinstance(out, Mapping):
            raise KairoError("'out' must be a dict from outputs' names to arrays")
        for name in out.keys() - scene.outputs.keys():
            raise KairoError(
                f"'out' names '{name}', which is not an output; {suggest(str(name), scene.outputs)}"
            )
        if self._gives_device_arrays:
            return run_on_device(instance, block, scene.outputs, batch, shapes, out)
        results = {}
        rows: list[np.ndarray] = []
        for (name, port), own in zip(scene.outputs.items(), shapes, strict=True):
            own = (*own, port.components) if port.components else own
            array = out.get(name)
            if array is not None:
                arguments.check_destination(name, array, batch + own, port.dtype)
                direct = array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative
                if not direct or any(np.may_share_memory(array, other) for other in (*block.inputs, *rows)):
                    array = None
            results[name] = arguments.new_array(batch + own, port.dtype) if array is None else array
            rows.append(results[name].reshape(math.prod(batch), *own))
        instance.run(block, rows)
        for name, array in out.items():
            if array is not None and results[name] is not array:
                array[...] = results[name]
                results[name] = array
        return results
