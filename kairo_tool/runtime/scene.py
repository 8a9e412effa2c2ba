"""A scene, loaded for one device."""

import threading
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from kairo_tool.errors import KairoError, suggest
from kairo_tool.runtime.arguments import checked_options
from kairo_tool.runtime.cpu import CpuExecutor
from kairo_tool.runtime.cuda_library import CudaLibraryExecutor
from kairo_tool.runtime.devices import open_device
from kairo_tool.runtime.executor import Executor, SceneFiles
from kairo_tool.runtime.fast_path import FastCalls
from kairo_tool.runtime.gpu import GpuExecutor
from kairo_tool.runtime.signature import Signature
from kairo_tool.runtime.stream import OPEN_STREAMS, Stream
from kairo_tool.runtime.vjp import Vjp


class Scene:
    """Call it with inputs and params as keywords; it gives a dict of arrays. Threads may share it."""

    def __init__(
        self, files: SceneFiles, device: str, sanitize: bool, adjoint: "Scene | None" = None
    ) -> None:
        signature = Signature.from_json(files.signature)
        self.name, self.device, self.sample_rate = files.name, device, signature.sample_rate
        self.inputs, self.params, self.outputs = signature.inputs, signature.params, signature.outputs
        self._recipe = (files, device, sanitize, adjoint)
        self._vjp = Vjp(signature, adjoint) if adjoint else None
        self._signature = signature
        self._last_call = threading.local()
        self._executor: Executor
        if device == "cpu":
            self._executor = CpuExecutor(files, signature)
        elif "library" in files.target and device == "cuda":
            self._executor = CudaLibraryExecutor(files, signature)
        else:
            self._executor = GpuExecutor(files, signature, *open_device(device, sanitize))
        self._fast_path = None
        if device == "cpu" and not signature.reduces_batch:
            assert isinstance(self._executor, CpuExecutor)
            self._fast_path = FastCalls(self._executor, signature)

    def __call__(self, /, *positional: Any, **given: Any) -> dict[str, np.ndarray]:
        if self._fast_path and not positional and (outputs := self._fast_path.call(given)) is not None:
            return outputs
        outputs = (stream := Stream(self, {}))._run(positional, given, final=True)
        if self.device == "cuda":
            cast(Any, self._executor).retire(stream._instance)
        return outputs

    def vjp(
        self, cotangents: Mapping[str, Any], wanted: Any = None, /, **given: Any
    ) -> dict[str, np.ndarray]:
        """The gradient of the sum of each output times its cotangent, by each float input and param, or by
        those that `wrt` names. It takes the keywords of a call."""
        if wanted is None and "wrt" not in self.inputs and "wrt" not in self.params:
            wanted = given.pop("wrt", None)
        return self._product()(self, cotangents, wanted, given)

    @property
    def has_gradients(self) -> bool:
        return self._vjp is not None

    @property
    def adjoint(self) -> "Scene":
        """The scene behind `vjp`."""
        return self._product().adjoint

    def _product(self) -> Vjp:
        if self._vjp is None:
            remedy = f'put gradients = ["{self.name}"] under [project], or give gradients=True to compile'
            raise KairoError(
                f"{self.name} was built without gradients; {remedy}. It needs a float output too"
            )
        return self._vjp

    def open(self, /, *positional: Any, **given: Any) -> Stream:
        """A stream that keeps its state between blocks. It takes params, inputs that are not streams, and
        options for all its blocks."""
        if op := self._signature.whole:
            raise KairoError(
                f"{self.name} cannot run in blocks: {op} needs the whole signal; call it instead"
            )
        known = [*self._signature.lasting_inputs, *self.params]
        if positional:
            raise KairoError(f"open() takes keywords only: {', '.join(known) or 'and this scene has none'}")
        options = checked_options(given.pop("options", None), self.device)
        for name in given:
            if name not in known:
                raise KairoError(f"open() does not take '{name}'; {suggest(name, known)}")
        stream = Stream(self, given, options)
        OPEN_STREAMS.add(stream)
        return stream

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
