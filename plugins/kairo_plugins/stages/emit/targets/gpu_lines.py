"""Lines on a GPU: all phases in one kernel, with the tile in shared memory. If a line does not fit
there, the tile is in global memory and holds all lines, and each piece of work is a launch."""

from collections.abc import Sequence

from kairo_plugins.stages.emit.fourier.algorithm import Fourier
from kairo_plugins.stages.emit.fourier.lines import Group, Lines, strip
from kairo_plugins.stages.emit.fourier.tile import BANKS, Tile
from kairo_plugins.stages.emit.kernel.work import Work
from kairo_plugins.stages.emit.schedule import plan
from kairo_plugins.stages.emit.schedule.plan import Step
from kairo_plugins.stages.emit.schedule.storage import Buffer
from kairo_plugins.stages.emit.targets.gpu_block import BLOCK, BlockProgram
from kairo_plugins.stages.emit.targets.kernels import Kernels
from kairo_tool.api import Size, size

BLOCK_VALUES = 2048
"""Enough for a butterfly of radix 8 on each thread."""


def gpu_lines(kernels: Kernels, fourier: Fourier, job: Lines) -> Sequence[Step]:
    storage = fourier.storage
    pitch = storage.prepared(size.round_up(fourier.room(job), BANKS))
    fits = 0 if job.is_rare else size.less(pitch, kernels.shared_bytes // (4 * job.dtype.size) + 1)
    # Lines that overlap are shared out among several launches.
    colour = storage.fresh_name() if job.overlap > 1 else 0
    lines = Group(
        colour, size.ceil_divide(size.subtract(job.sheets, colour), job.overlap), job.overlap, 0, job.width
    )
    steps: list[Step] = []
    if fits != 0:
        steps += plan.only_if(fits, [_in_shared_memory(kernels, fourier, job, lines, pitch)])
    if fits != 1:
        steps += plan.only_if(
            size.negate(fits), _in_global_memory(fourier, job, lines, pitch, size.negate(fits))
        )
    return [plan.Loop(colour, job.overlap, tuple(steps))] if isinstance(colour, str) else steps


def _in_shared_memory(kernels: Kernels, fourier: Fourier, job: Lines, lines: Group, pitch: Size) -> Step:
    storage, capacity = fourier.storage, kernels.shared_bytes // (4 * job.dtype.size)
    wanted = capacity if job.across else min(capacity, BLOCK_VALUES)
    slots, name = storage.prepared(size.maximum(size.floor_divide(wanted, pitch), 1)), storage.fresh_name()
    if job.across:
        group, blocks = (
            strip(job, BLOCK, slots),
            size.multiply(job.sheets, size.ceil_divide(job.width, slots)),
        )
    else:
        earlier = size.multiply(BLOCK, slots)
        first = size.add(lines.first, size.multiply(earlier, lines.step))
        group = Group(first, size.minimum(size.subtract(lines.count, earlier), slots), lines.step)
        blocks = size.ceil_divide(lines.count, slots)
    tile, program = (
        Tile(Buffer("%tile", 0, job.dtype), pitch, slots, f"{name}.side", banked=True),
        BlockProgram(kernels),
    )
    shared = tile.elements * job.dtype.size if isinstance(tile.elements, int) else kernels.shared_bytes
    naming, group = group.named(name)
    return program.launch(
        storage, [*naming, *fourier.steps(job, tile, group, program.sweep)], blocks, {"%tile": shared}
    )


def _in_global_memory(fourier: Fourier, job: Lines, lines: Group, pitch: Size, when: Size) -> Sequence[Step]:
    storage = fourier.storage
    most = size.multiply(storage.in_any_segment(size.ceil_divide(job.sheets, job.overlap)), job.width)
    memory = storage.reserve(size.multiply(4, pitch, most, when), job.dtype, 1)

    def run(work: Work) -> Sequence[Step]:
        work.vectorises = False
        return fourier.machine.map(work)

    tile = Tile(memory, pitch, most, storage.fresh_name())
    return plan.only_if(size.less(0, lines.lines), fourier.steps(job, tile, lines, run))
