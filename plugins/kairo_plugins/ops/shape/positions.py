"""Indices: where they lead, and what becomes of those that are out of range."""

from dataclasses import dataclass

import numpy as np

from kairo_tool.api import I64, Builder, Mismatch, Node, Size, apply, select, size


@dataclass(frozen=True)
class Indexing:
    """How one use of an op takes its indices."""

    op: str
    mode: str
    """A negative index counts from the end with "error" and "skip", but not with "zero" or "clamp"."""
    line: str | None
    hint: str

    def refusal(self, index: object, length: object) -> str:
        return f"the index {index} is out of range for an axis of {length} in {self.op}"

    def check(self, indices: np.ndarray, length: int) -> None:
        outside = indices[(indices < -length) | (indices >= length)]
        if outside.size and (self.mode == "error" or (self.mode in ("clamp", "wrap") and not length)):
            raise Mismatch(self.refusal(int(outside.flat[0]), length), self.hint)

    def reference(self, indices: np.ndarray, length: int) -> np.ndarray:
        """From the axis's start. `length` stands for all that lead nowhere."""
        self.check(indices, length)
        if self.mode == "clamp":
            return np.asarray(indices.clip(0, length - 1))
        if self.mode == "wrap":
            return np.asarray(indices % max(length, 1))
        at = indices if self.mode == "zero" else np.where(indices < 0, indices + length, indices)
        return np.where((at >= 0) & (at < length), at, length)

    def position(self, builder: Builder, x: Node, axis: int, index: Node) -> Node:
        """From the start of that axis of `x`. It may lie outside, even in a call that is refused for that."""
        extent = builder.extent(x, axis)
        if self.mode == "error":
            self._require_within(builder, index, builder.length(x, axis), extent)
        elif self.mode in ("clamp", "wrap"):
            count = size.multiply(*(builder.length(index, k) for k in range(len(index.space))))
            has_values = size.select(count, size.less(0, builder.length(x, axis)), 1)
            builder.require(has_values, f"{self.op} cannot read from an empty axis")
        if self.mode == "clamp":
            return apply("max", apply("min", index, extent - 1), 0)
        if self.mode == "wrap":
            index = apply("remainder", index, apply("max", extent, 1))
        return index if self.mode == "zero" else select(index < 0, index + extent, index)

    def _require_within(self, builder: Builder, index: Node, length: Size, extent: Node) -> None:
        """From the call's sizes alone where they decide it, so that no kernel is needed."""
        message = self.refusal("%ld", "%ld")
        if self.line:
            message = f"{self.line.replace('%', '%%')}: {message}"
        if (extremes := _extremes(builder, index)) is None:
            builder.refuse((index < -extent) | (index >= extent), f"{message}; {self.hint}", index, length)
        for at in dict.fromkeys(extremes or ()):
            fits = size.both(size.less(at, length), size.less(size.subtract(-1, length), at))
            builder.require(size.select(builder.is_reached, fits, 1), message, at, length)


def _extremes(builder: Builder, index: Node) -> tuple[Size, ...] | None:
    if not index.space:
        return builder.range_of(index)
    if (values := builder.table_values(index)) is None or index.dtype is not I64:
        return None
    return (int(values.min()), int(values.max())) if values.size else ()
