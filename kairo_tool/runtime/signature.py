"""What a scene takes and gives."""

from collections.abc import Mapping
from dataclasses import dataclass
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

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Signature":
        def ports(entries: list[dict[str, Any]]) -> dict[str, Port]:
            return {
                e["name"]: Port(
                    e["kind"],
                    np.dtype(e["dtype"]),
                    tuple(e["shape"]),
                    e["components"],
                    e["sample_rate"],
                    e["type"],
                )
                for e in entries
            }

        params = {e["name"]: Param(np.dtype(e["dtype"]), e["default"], e["unit"]) for e in data["params"]}
        return cls(
            ports(data["inputs"]), params, ports(data["outputs"]), data["sample_rate"], data["latency"]
        )
