"""The cost model: a fixed table for each kind of processor, and the choices that follow from it.

Nothing here comes from the building machine, so a build gives the same bytes everywhere.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import ClassVar

from kairo_tool.ir import size
from kairo_tool.ir.size import Size

MOST_DIRECT_TAPS = 256
"""A longer FIR filter is faster through the Fourier transform."""
SUMMED_AT_ONCE = 256
"""A long sum in the precision of its terms is taken in chunks of so many, which keeps its error small."""


class Level(IntEnum):
    """Of x86-64. A kernel runs in the highest of its versions that the processor supports."""

    BASELINE = 0
    AVX2 = 1
    AVX512 = 2

    @property
    def vector_bytes(self) -> int:
        return 16 << self


@dataclass(frozen=True)
class Footprint:
    """What the code at one point takes."""

    values: int
    accesses: int
    """Loads and stores."""
    instructions: int
    """About so many change from column to column."""
    joins_conditions: bool = False
    """Whether it joins two conditions on loaded values, as `and` and `or` do."""


@dataclass(frozen=True)
class CpuCosts:
    """The sizes that kernels for a CPU are tuned by."""

    processor: ClassVar[str] = "cpu"
    """What a `Kernel` names among its `processors`."""
    lanes: int = 8
    """Of f32, at the level AVX2. All levels use the same, so that they give the same results."""
    cache_line: int = 64
    first_level_bytes: int = 32 * 1024
    second_level_bytes: int = 512 * 1024
    last_level_bytes: int = 2 << 20
    """The caches that most processors have for each core."""
    task_instructions: int = 1 << 18
    """Counted as if they were scalar: enough to be worth waking a thread for."""
    tasks_a_thread: int = 2
    """Where work can be cut anywhere, so many even out the threads' speeds."""
    steps_between_polls: int = 1 << 14
    """A task that can take long asks so often whether the call has been stopped."""
    most_doubled: Footprint = Footprint(120, 16, 0)
    """With more, two vectors at a time crowd each other out of the registers."""
    state_bytes: int = 1024
    """The registers that may go to what a loop carries: half of those of AVX-512."""
    row_lanes: int = 32
    """For a pass along a row that is in the cache, where only latency holds it up."""
    transposed_tile: int = 256
    """The side of a task's square in a transposition."""
    reduced_at_once: int = 4096
    """The columns of a reduction's chunk."""
    longest_fused_row: int = 1 << 15
    """A longer row leaves the cache between its passes, and is better shared among threads."""

    @property
    def vector_bytes(self) -> int:
        return 4 * self.lanes

    @property
    def row_overhead(self) -> int:
        """Starting a row costs about as much as so many points."""
        return 4 * self.lanes

    def lanes_for(self, footprint: Footprint) -> int:
        """Two vectors at a time hide each other's latency. But with AVX2, LLVM packs their conditions into
        bytes to join them, and unpacks them again."""
        most = self.most_doubled
        is_small = footprint.values <= most.values and footprint.accesses <= most.accesses
        return self.lanes * (1 + (is_small and not footprint.joins_conditions))

    def lanes_for_steps(self, footprint: Footprint, state_bytes: int) -> int:
        """Each step waits for the one before, so more points go side by side than in a map: as many as have
        room for their states."""
        fitting = 1 << (self.state_bytes // max(state_bytes, 1)).bit_length() >> 1
        is_small = self.lanes_for(replace(footprint, joins_conditions=False)) > self.lanes
        return max(min(fitting, 8 * self.lanes) if is_small else 0, 2 * self.lanes)

    def points_a_task(self, instructions: int) -> int:
        return 1 << max(self.task_instructions // (instructions + 8), 1024).bit_length()

    def worth_a_task(self, instructions: float) -> int:
        """How many units of work, of so many instructions each, are worth waking a thread for."""
        return int(self.task_instructions / instructions)

    def rows_a_task(self, columns: Size, points: Size) -> Size:
        return size.maximum(
            size.floor_divide(points, size.add(size.maximum(columns, 0), self.row_overhead)), 1
        )

    def cached_bytes(self, share: float) -> int:
        """A share of the second-level cache, for what is used again and again."""
        return int(self.second_level_bytes * share)


@dataclass(frozen=True)
class GpuCosts:
    """The sizes that kernels for a GPU are tuned by, and what its architectures offer."""

    processor: ClassVar[str] = "gpu"
    shared_bytes: int = 48 * 1024
    """The most that a block may have on any GPU of the target."""
    most_shared_bytes: int = 0
    """What it may ask for beyond that, where the plan's `SHARED` allows it."""
    lanes: int = 4
    """Elements a thread: 16 bytes of f32. It is 1 where kernels have no vectors."""
    has_tensor_cores: bool = False
    has_pipelines: bool = False
    """Whether every GPU that it builds for has `cp.async`, `ldmatrix` and the `mma` of sm_80."""
    has_shuffles: bool = False
    """Whether a warp is known to be so wide, and its threads can exchange registers."""
    warp: int = 32
    banks: ClassVar[int] = 32
    """Of shared memory."""
    threads: int = 256
    """In a block."""
    threads_to_fill: int = 1 << 18
    """So many keep a whole GPU busy."""
    most_vector_accesses: int = 40
    """With more, a thread's vectors would not fit in its registers."""
    reduced_by_a_thread: int = 16
    """Columns, in one pass of a reduction."""
    most_columns_a_thread: int = 32
    """Of a row that stays in shared memory. One of 1,024 then goes to one warp."""
    most_passes: int = 8
    """A thread takes several stretches of its row, to spread the cost of finding its place."""

    def lanes_for(self, footprint: Footprint) -> int:
        return self.lanes if footprint.accesses <= self.most_vector_accesses else 1

    def bits_a_row(self, columns: Size, most: int) -> Size:
        """The logarithm of the threads that reduce a row together. It has up to a warp if each thread then
        has a vector, and more only if each would else have over `most` columns."""
        return size.maximum(
            size.ceil_log2(size.ceil_divide(columns, 4), self.warp.bit_length() - 1),
            size.ceil_log2(size.ceil_divide(columns, most), self.threads.bit_length() - 1),
        )

    def blocks_for(self, rows: Size, bits: Size) -> Size:
        threads = size.multiply(rows, size.two_to_the(bits, self.threads.bit_length() - 1))
        return size.ceil_divide(threads, self.threads)

    def threads_a_row(self, wanted: Size) -> tuple[Size, Size]:
        """A power of two, and its logarithm."""
        width: Size = self.threads
        bits: Size = self.threads.bit_length() - 1
        for fewer in (6, 5, 3, 0):
            enough = size.less(wanted, 2**fewer + 1)
            width, bits = size.select(enough, 2**fewer, width), size.select(enough, fewer, bits)
        return width, bits
