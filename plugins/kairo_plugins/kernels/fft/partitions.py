"""Which FIR filters go through the Fourier transform, and in blocks of what length."""

from kairo_tool.api import MOST_DIRECT_TAPS, Node, Size, clock_of, primitives, size, sizes_of

SHORTEST_BLOCK, LONGEST_BLOCK = 512, 16384
PARTITIONS = 6
"""Fewer make a long call faster. More make a short one so, since it transforms a whole block anyway."""
MOST_PARTITIONS = 32
GPU_BLOCK_BYTES = 16 * 1024
"""Two blocks fit in shared memory. A filter of one partition never leaves that."""


def block_length(value: Node, is_gpu: bool) -> int | None:
    """None unless the value is such a filter."""
    if (
        not value.is_a(primitives.Polyphase)
        or (taps := primitives.Polyphase.of(value).length) <= MOST_DIRECT_TAPS
    ):
        return None
    own, source = clock_of(value.space), clock_of(value.operands[0].space)
    if not own or not source or own.rate != source.rate:
        return None
    best = (
        min(taps, GPU_BLOCK_BYTES // value.dtype.size) if is_gpu else min(taps // PARTITIONS, LONGEST_BLOCK)
    )
    wanted = max(best, SHORTEST_BLOCK, taps // MOST_PARTITIONS)
    return 1 << (wanted - 1).bit_length()


def is_short(convolution: Node) -> Size:
    """For taps that come at run time: whether they are few enough to be applied directly."""
    (taps,) = sizes_of(convolution.operands[1].space)
    return size.less(taps, MOST_DIRECT_TAPS + 1)


def given_blocks(convolution: Node) -> dict[int, Size]:
    """If they are not: the lengths of block that may serve, each with its condition."""
    (taps,) = sizes_of(convolution.operands[1].space)
    is_long = size.less(LONGEST_BLOCK, taps)
    choices = {
        2 * SHORTEST_BLOCK: size.negate(size.add(is_long, is_short(convolution))),
        LONGEST_BLOCK: is_long,
    }
    return {block: condition for block, condition in choices.items() if condition != 0}


def extra_history(value: Node, is_gpu: bool) -> int:
    """What transforming two blocks again needs of the source, beyond the filter's own reach."""
    if value.is_a(primitives.Convolution):
        return 2 * max(given_blocks(value), default=0)
    block = block_length(value, is_gpu)
    return max(2 * block - primitives.Polyphase.of(value).length, 0) if block else 0
