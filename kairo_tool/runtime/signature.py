"""What a scene takes and gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Port:
    """An input or an output. Its arrays have the axes `(*batch, *shape)`, then `components` if it has any."""

    kind: Literal["scalar", "stream", "field", "tensor"]
    dtype: np.dtype
    shape: tuple[int | str | None, ...]
    """A fixed size, the name of one, or None for any."""
    components: int | None
    sample_rate: float | None
    """A stream's. It is an int, unless the stream is made of frames and its rate is not whole."""
    type: str
    """As a source would spell it."""
    frames: bool = False
    """Whether its first axis counts the frames of a stream, so that blocks hand it over bit by bit."""
    last_batch_axis: Literal["whole", "kept", "removed"] = "whole"
    promises: tuple[Mapping[str, Any], ...] = ()
    """An input's, each with some of "rows", "cols", "nm" and "nm_axis"."""

    @property
    def is_timed(self) -> bool:
        return self.frames or self.kind == "stream"

    @property
    def own_axes(self) -> int:
        """How many of its arrays' axes are not the batch."""
        return len(self.shape) + (self.components is not None)

    @property
    def time_axis(self) -> int:
        """A stream's, from the end of its arrays' axes."""
        return -self.own_axes

    def batch_shape(self, batch: tuple[int, ...]) -> tuple[int, ...]:
        """An output's, in a call with that batch."""
        if self.last_batch_axis == "whole" or not batch:
            return batch
        return (*batch[:-1], 1) if self.last_batch_axis == "kept" else batch[:-1]

    @property
    def component_axis(self) -> tuple[int, ...]:
        return (self.components,) if self.components else ()

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Port":
        dtype, shape = np.dtype(data["dtype"]), tuple(data["shape"])
        others = ("components", "sample_rate", "type", "frames", "last_batch_axis")
        port = cls(data["kind"], dtype, shape, *(data[key] for key in others))
        return replace(port, promises=tuple(data.get("promises", ())))


@dataclass(frozen=True)
class Param:
    dtype: np.dtype
    default: float | None
    unit: str | None
    """"Hz", "s", "samples" or "rad"."""
    sets_size: bool = False
    is_level: bool = False
    """Whether the scene takes it as a level in decibels."""
    min: float | None = None
    max: float | None = None
    """Its range, as far as it has one."""
    is_steady: bool = False
    """Whether a gradient over time depends on it, so that no event may change it."""


@dataclass(frozen=True)
class Signature:
    inputs: Mapping[str, Port]
    params: Mapping[str, Param]
    outputs: Mapping[str, Port]
    sample_rate: int
    """The rate at which `samples` and events count."""
    latency: int
    """How many of those samples an open stream's outputs may lag behind."""
    generates: bool
    """Whether it makes a stream and takes none, so that the caller states the length."""
    whole: str | None
    """An op that needs the whole signal, if there is one, so that the scene cannot run in blocks."""
    shared: Sequence[str]
    """The inputs and params that must be the same all along the last batch axis."""
    checks_each_block: bool = False
    """Whether a promise depends on params or streams, so that one check of the inputs does not settle it."""

    @cached_property
    def stream_inputs(self) -> list[str]:
        return [name for name, port in self.inputs.items() if port.kind == "stream"]

    @cached_property
    def lasting_inputs(self) -> list[str]:
        """Those that are not streams, which an open stream keeps from block to block."""
        return [name for name, port in self.inputs.items() if port.kind != "stream"]

    @cached_property
    def reduces_batch(self) -> bool:
        return any(port.last_batch_axis != "whole" for port in self.outputs.values())

    @cached_property
    def only_streams(self) -> bool:
        streams = all(port.kind == "stream" for port in self.outputs.values())
        return streams and not self.lasting_inputs and not self.reduces_batch

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Signature":
        inputs = {entry["name"]: Port.from_json(entry) for entry in data["inputs"]}
        outputs = {entry["name"]: Port.from_json(entry) for entry in data["outputs"]}
        params = {
            entry["name"]: Param(
                np.dtype(entry["dtype"]),
                entry["default"],
                entry["unit"],
                entry["sets_size"],
                entry.get("is_level", False),
                entry.get("min"),
                entry.get("max"),
                entry.get("is_steady", False),
            )
            for entry in data["params"]
        }
        others = ("sample_rate", "latency", "generates", "whole", "shared")
        signature = cls(inputs, params, outputs, *(data[key] for key in others))
        return replace(signature, checks_each_block=data.get("checks_each_block", False))
