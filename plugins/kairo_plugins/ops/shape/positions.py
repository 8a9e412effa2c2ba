"""Indices: where they lead, and what becomes of those that are out of range."""

from dataclasses import dataclass

import numpy as np

from kairo_tool.api import I64, Builder, Mismatch, Node, Size, apply, select, size, sizes_of


@dataclass(frozen=True)
class Indexing:
    """How one use of an op takes its indices."""

    op: str
    mode: str
    """A negative index counts from the end with "error" and "skip", but not with "zero" or "clamp". With
    "strict" it is an error."""
    line: str | None
    hint: str

    def refusal(self, index: object, length: object) -> str:
        return f"the index {index} is out of range for an axis of {length} in {self.op}"

    def check(self, indices: np.ndarray, length: int) -> None:
        outside = indices[(indices < (0 if self.mode == "strict" else -length)) | (indices >= length)]
        if outside.size and (
            self.mode in ("error", "strict") or (self.mode in ("clamp", "wrap") and not length)
        ):
            raise Mismatch(self.refusal(int(outside.flat[0]), length), self.hint)

    def reference(self, indices: np.ndarray, length: int) -> np.ndarray:
        """From the axis's start. `length` stands for all that lead nowhere."""
        self.check(indices, length)
        if self.mode == "clamp":
            return np.asarray(indices.clip(0, length - 1))
        if self.mode == "wrap":
            return np.asarray(indices % max(length, 1))
        at = indices if self.mode in ("zero", "strict") else np.where(indices < 0, indices + length, indices)
        return np.where((at >= 0) & (at < length), at, length)

    def position(self, builder: Builder, x: Node, axis: int, index: Node) -> Node:
        """From the start of that axis of `x`. It may lie outside, even in a call that is refused for that."""
        extent = builder.extent(x, axis)
        if self.mode == "error":
            self.require_within(builder, x, axis, index)
        elif self.mode in ("clamp", "wrap"):
            count = size.multiply(*(builder.length(index, k) for k in range(len(index.space))))
            has_values = size.select(count, size.less(0, builder.length(x, axis)), 1)
            builder.require(has_values, f"{self.op} cannot read from an empty axis")
        if self.mode == "clamp":
            return apply("max", apply("min", index, extent - 1), 0)
        if self.mode == "wrap":
            index = apply("remainder", index, apply("max", extent, 1))
        return index if self.mode == "zero" else select(index < 0, index + extent, index)

    def is_settled_by_sizes(self, builder: Builder, index: Node) -> bool:
        """Whether a call in which it lies outside is refused before any kernel runs."""
        return self.mode == "error" and builder.is_reached == 1 and _extremes(builder, index) is not None

    def require_within(
        self, builder: Builder, x: Node, axis: int, index: Node, guard: Node | None = None
    ) -> bool:
        """Only where the guard holds. It goes by the call's sizes alone where they decide it, so that no
        kernel is needed, and then gives True: no index lies outside in a call that runs."""
        message, length = self.refusal("%ld", "%ld"), builder.length(x, axis)
        if self.line:
            message = f"{self.line.replace('%', '%%')}: {message}"
        least = 0 if self.mode == "strict" else size.subtract(0, length)
        extremes = _extremes(builder, index)
        fits = {
            at: size.both(size.less(at, length), size.negate(size.less(at, least))) for at in extremes or ()
        }
        if extremes is None or (guard is not None and set(fits.values()) != {1}):
            extent = builder.extent(x, axis)
            is_outside = (index < (0 if self.mode == "strict" else -extent)) | (index >= extent)
            builder.refuse(
                is_outside if guard is None else is_outside & guard, f"{message}; {self.hint}", index, length
            )
            return False
        is_read = size.both(builder.is_reached, *(size.less(0, n) for n in sizes_of(index.space)))
        for at, holds in fits.items():
            if (is_right := size.select(is_read, holds, 1)) == 0 and {type(at), type(length)} == {int}:
                raise Mismatch(self.refusal(at, length), self.hint)
            builder.require(is_right, message, at, length)
        # What stays the same through a flow is read before it, even if it has no step.
        return builder.is_reached == 1 or set(fits.values()) <= {1}


def _extremes(builder: Builder, index: Node) -> tuple[Size, ...] | None:
    if (values := builder.table_values(index)) is None or index.dtype is not I64:
        return builder.range_of(index)
    return (int(values.min()), int(values.max())) if values.size else ()
