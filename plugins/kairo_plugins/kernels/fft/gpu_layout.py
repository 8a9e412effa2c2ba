"""How lines lie in a block's shared memory while they are transformed in place."""

import functools
import itertools
from dataclasses import dataclass

from kairo_plugins.kernels.fft.algorithm import Fourier
from kairo_plugins.kernels.fft.lines import Lines
from kairo_tool.api import I32, I64, Code, GpuCosts, Node, Size, plan, size

VALUES_A_THREAD = 16
_BLOCK_BYTES = 32 * 1024
_FEWEST_VALUES = 4


@dataclass(frozen=True)
class Layout:
    """A slot holds a line's complex values, or its real ones in order. After every 16 complex values it has a
    gap of two, which spreads a pass's strides over the banks."""

    pitch: Size
    """In real numbers, as is `words`, the room for all slots."""
    slots: Size
    words: int
    threads: int
    serves: Size
    """The condition on the call, and on the GPU."""

    @classmethod
    def of(cls, fourier: Fourier, chain: Lines, costs: GpuCosts, spare_bytes: int = 0) -> "Layout | None":
        """With as many slots as fit, but at least one. None if the chain never runs in place."""
        transforms, name, item = chain.transforms, fourier.storage.prepared, chain.dtype.size
        middles = itertools.pairwise(transforms)
        if (
            chain.is_rare
            or not transforms
            or any((a.kind == "to_real") != (b.kind == "from_real") for a, b in middles)
        ):
            return None
        longest = functools.reduce(size.maximum, (t.count for t in transforms))
        rooms = (
            size.add(size.multiply(t.count, 1 + t.is_whole), int(t.kind != "complex")) for t in transforms
        )
        # An odd number of 16 bytes.
        pitch = name(
            size.add(size.multiply(size.ceil_divide(padded(functools.reduce(size.maximum, rooms)), 4), 8), 4)
        )
        values, words = _BLOCK_BYTES // (2 * item), (costs.shared_bytes - spare_bytes) // item
        slots = name(
            size.maximum(
                size.minimum(
                    size.floor_divide(values, size.maximum(longest, 1)), size.floor_divide(words, pitch)
                ),
                1,
            )
        )
        serves = size.both(
            *(
                size.both(size.less(_FEWEST_VALUES - 1, t.count), 1 if t.kind == "complex" else t.is_paired)
                for t in transforms
            )
        )
        if isinstance(longest, int) and isinstance(slots, int) and isinstance(pitch, int):
            if slots * pitch > words:
                may_ask = not spare_bytes and slots * pitch * item <= costs.most_shared_bytes
                serves = size.both(serves, int(may_ask), size.less(slots * pitch * item - 1, plan.SHARED))
            values, words = slots * longest, slots * pitch
        else:
            serves = size.both(serves, size.less(longest, values + 1), size.less(pitch, words + 1))
        if serves != 0:
            serves = name(
                size.both(serves, *(size.negate(fourier.has_large_factor(t.count)) for t in transforms))
            )
        threads = -(-values // (costs.warp * VALUES_A_THREAD)) * costs.warp
        return None if serves == 0 else cls(pitch, slots, words, threads, serves)

    def offset(self, code: Code, slot: Node, word: Node) -> Node:
        """Of a line's real number."""
        word = word.cast(I32)
        return (slot.cast(I32) * code.size(self.pitch).cast(I32) + word + ((word >> 5) << 2)).cast(I64)


def padded(index: Size) -> Size:
    """Where a complex value lies."""
    return size.add(index, size.multiply(2, size.floor_divide(index, 16)))
