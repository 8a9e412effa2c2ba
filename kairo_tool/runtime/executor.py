"""What a scene asks of a device."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy array; on `cuda` it may also be a `DeviceArray`."""

MOST_KEPT_BYTES = 64 << 20
"""An instance with less memory serves the next whole call too."""

Event = tuple[int, int, int, float]
"""Sample, the param's number, instance or -1 for all, value."""


@dataclass(frozen=True)
class SceneFiles:
    """One scene's part of a bundle, for one target."""

    name: str
    signature: Mapping[str, Any]
    target: Mapping[str, Any]
    files: Mapping[str, bytes]


@dataclass(slots=True)
class Block:
    """One call, checked and converted. Arrays have one batch axis first, which is 1 long if all
    instances share them, and each instance's part is dense."""

    inputs: Sequence[Array]
    params: Sequence[np.ndarray | None]
    """f64 values; None keeps the last."""
    samples: int
    events: Sequence[Event]
    """Those within the block, in order."""
    final: bool
    threads: int
    group: int
    """The length of the last batch axis."""
    given: Container[str]
    """The keywords of this call. An input that is not among them is as in the block before."""
    checked: bool
    """Whether promises of sparsity are checked."""


class Instance(Protocol):
    """The state of one batch of a scene."""

    @property
    def counters(self) -> Mapping[str, int]: ...

    @property
    def has_changed(self) -> bool:
        """Whether the block that was measured last got past its checks, even if it failed later."""

    def measure(self, block: Block) -> list[tuple[int, ...]]:
        """Check the block's sizes, and give each output's, without the batch or components."""

    def run(self, block: Block, outputs: Sequence[Array]) -> None:
        """Run the block that was measured last."""

    def save(self) -> Any:
        """The state, in a form that pickles."""

    def restore(self, state: Any) -> None: ...


class Executor(Protocol):
    def open(self, batch: int) -> Instance: ...


def row_stride(array: Array, components: int | None) -> int:
    """Elements from one instance to the next."""
    stride: int = array.strides[0] // (array.itemsize * (components or 1)) if len(array) > 1 else 0
    return stride if array.size else 0
