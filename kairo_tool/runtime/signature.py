"""What a scene takes and gives."""

from collections.abc import Mapping
from dataclasses import dataclass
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
    sample_rate: int | None
    type: str
    """As a source would spell it."""

    @property
    def component_axis(self) -> tuple[int, ...]:
        return (self.components,) if self.components else ()

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Port":
        dtype, shape = np.dtype(data["dtype"]), tuple(data["shape"])
        return cls(data["kind"], dtype, shape, data["components"], data["sample_rate"], data["type"])


@dataclass(frozen=True)
class Param:
    dtype: np.dtype
    default: float | None
    unit: str | None
    """"Hz", "s", "samples" or "rad"."""


@dataclass(frozen=True)
class Signature:
    inputs: Mapping[str, Port]
    params: Mapping[str, Param]
    outputs: Mapping[str, Port]
    sample_rate: int
    """The rate at which `samples` and events count."""
    latency: int
    """How many of those samples an open stream's outputs may lag behind."""

    @cached_property
    def stream_inputs(self) -> list[str]:
        return [name for name, port in self.inputs.items() if port.kind == "stream"]

    @cached_property
    def lasting_inputs(self) -> list[str]:
        """Those that are not streams, which an open stream keeps from block to block."""
        return [name for name, port in self.inputs.items() if port.kind != "stream"]

    @cached_property
    def generates(self) -> bool:
        """Whether it gives a stream and takes none, so that the caller states the length."""
        return not self.stream_inputs and any(port.kind == "stream" for port in self.outputs.values())

    @cached_property
    def only_streams(self) -> bool:
        return not self.lasting_inputs and all(port.kind == "stream" for port in self.outputs.values())

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Signature":
        inputs = {entry["name"]: Port.from_json(entry) for entry in data["inputs"]}
        outputs = {entry["name"]: Port.from_json(entry) for entry in data["outputs"]}
        params = {
            entry["name"]: Param(np.dtype(entry["dtype"]), entry["default"], entry["unit"])
            for entry in data["params"]
        }
        return cls(inputs, params, outputs, data["sample_rate"], data["latency"])
