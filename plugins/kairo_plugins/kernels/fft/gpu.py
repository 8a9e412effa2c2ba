"""Lines on a GPU: all phases in one kernel, with the lines in shared memory. Those that cannot be transformed
in place have a tile of two sides there. If a line does not fit, the tile is in global memory and holds all
lines, and each piece of work is a launch."""

from collections.abc import Sequence

from kairo_plugins.kernels.fft.algorithm import Fourier
from kairo_plugins.kernels.fft.gpu_block import BLOCK_NUMBER, BlockProgram
from kairo_plugins.kernels.fft.gpu_layout import Layout
from kairo_plugins.kernels.fft.gpu_resident import Resident
from kairo_plugins.kernels.fft.lines import LineGroup, Lines, strip
from kairo_plugins.kernels.fft.tile import BANKS, Tile
from kairo_tool.api import BLOCK, GpuEmitter, Size, Work, plan, size


def gpu_lines(emitter: GpuEmitter, fourier: Fourier, chain: Lines) -> Sequence[plan.Step]:
    storage = fourier.storage
    # Lines that overlap are shared out among several launches.
    colour = storage.fresh_name() if chain.overlap > 1 else 0
    lines = LineGroup(
        colour,
        size.ceil_divide(size.subtract(chain.sheets, colour), chain.overlap),
        chain.overlap,
        0,
        chain.width,
    )
    costs, layout = emitter.costs, Layout.of(fourier, chain, emitter.costs)
    is_resident = layout.serves if layout else 0

    def steps_for(resides: bool) -> Sequence[plan.Step]:
        if layout and resides:
            return [_resident(emitter, chain, lines, layout)]
        pitch = storage.prepared(size.round_up(fourier.room(chain), BANKS))
        fits = 0 if chain.is_rare else size.less(pitch, costs.shared_bytes // (4 * chain.dtype.size) + 1)
        when = size.both(size.negate(fits), size.negate(is_resident))
        return plan.either(
            fits,
            lambda holds: (
                [_in_shared_memory(emitter, fourier, chain, lines, pitch)]
                if holds
                else _in_global_memory(fourier, chain, lines, pitch, when)
            ),
        )

    steps = plan.either(is_resident, steps_for)
    return [plan.Loop(colour, chain.overlap, tuple(steps))] if isinstance(colour, str) else steps


def _of_a_block(chain: Lines, lines: LineGroup, slots: Size) -> tuple[LineGroup, Size]:
    """Its lines, and how many blocks there are."""
    if chain.across:
        blocks = size.multiply(chain.sheets, size.ceil_divide(chain.width, slots))
        return strip(chain, BLOCK_NUMBER, slots), blocks
    earlier = size.multiply(BLOCK_NUMBER, slots)
    first = size.add(lines.first, size.multiply(earlier, lines.step))
    group = LineGroup(first, size.minimum(size.subtract(lines.count, earlier), slots), lines.step)
    return group, size.ceil_divide(lines.count, slots)


def _resident(emitter: GpuEmitter, chain: Lines, lines: LineGroup, layout: Layout) -> plan.Step:
    resident, (group, blocks) = Resident(emitter, chain, layout), _of_a_block(chain, lines, layout.slots)
    resident.code.bound[BLOCK_NUMBER] = BLOCK
    resident.run(group)
    return emitter.launch(resident.code, "transform", blocks, layout.threads)


def _in_shared_memory(
    emitter: GpuEmitter, fourier: Fourier, chain: Lines, lines: LineGroup, pitch: Size
) -> plan.Step:
    storage, capacity = fourier.storage, emitter.costs.shared_bytes // (4 * chain.dtype.size)
    # Enough for a butterfly of radix 8 on each thread.
    wanted = capacity if chain.across else min(capacity, 8 * emitter.costs.threads)
    slots, name = storage.prepared(size.maximum(size.floor_divide(wanted, pitch), 1)), storage.fresh_name()
    group, blocks = _of_a_block(chain, lines, slots)
    program, elements = BlockProgram(emitter), size.multiply(4, pitch, slots)
    shared = program.code.array(chain.dtype, elements if isinstance(elements, int) else 4 * capacity)
    tile, (naming, group) = Tile(shared, pitch, slots, f"{name}.side", banked=True), group.named(name)
    return program.launch([*naming, *fourier.steps(chain, tile, group, program.sweep)], blocks)


def _in_global_memory(
    fourier: Fourier, chain: Lines, lines: LineGroup, pitch: Size, when: Size
) -> Sequence[plan.Step]:
    storage = fourier.storage
    most = size.multiply(storage.in_any_segment(size.ceil_divide(chain.sheets, chain.overlap)), chain.width)
    memory = storage.reserve(size.multiply(4, pitch, most, when), chain.dtype, 1)

    def run(work: Work) -> Sequence[plan.Step]:
        work.vectorises = False
        return fourier.emitter.map(work)

    tile = Tile(memory, pitch, most, storage.fresh_name())
    return plan.only_if(size.less(0, lines.lines), fourier.steps(chain, tile, lines, run))
