"""Lines on a CPU. Each thread takes a few at a time through all phases, in a tile of its own."""

from collections.abc import Iterator, Sequence

from kairo_plugins.kernels.fft.algorithm import Fourier
from kairo_plugins.kernels.fft.lines import LineGroup, Lines, strip
from kairo_plugins.kernels.fft.passes import OVERRUN
from kairo_plugins.kernels.fft.tile import Tile
from kairo_tool.api import Buffer, CpuEmitter, Size, plan, size

STRIP = 16
"""Lines that run across the rows are taken a cache line at a time."""
TASK_VALUES = 1 << 15


def cpu_lines(emitter: CpuEmitter, fourier: Fourier, job: Lines) -> Sequence[plan.Step]:
    storage, name = fourier.storage, fourier.storage.fresh_name()
    # An odd number of cache lines, so that the planes do not compete for the same sets.
    pitch = storage.prepared(size.add(size.round_up(fourier.room(job), 32), OVERRUN + 16))
    # The four planes of all lines in a tile leave room in the first-level cache for twiddles.
    plane_bytes = emitter.costs.first_level_bytes * 5 // 32
    fitting = size.maximum(size.floor_divide(plane_bytes // job.dtype.size, pitch), 1)
    slots = storage.prepared(size.minimum(STRIP, job.width) if job.across else fitting)
    wanted = size.ceil_divide(TASK_VALUES, size.multiply(pitch, slots))
    turns = storage.prepared(size.maximum(wanted, size.ceil_divide(job.overlap, slots)))

    colour, turn, number = (f"{name}.{part}" for part in ("colour", "turn", "number"))
    if job.across:
        groups = size.multiply(job.sheets, size.ceil_divide(job.width, slots))
        naming, group = strip(job, number, slots).named(name)
    else:
        groups, first = size.ceil_divide(job.sheets, slots), size.multiply(number, slots)
        naming, group = LineGroup(first, size.minimum(size.subtract(job.sheets, first), slots)).named(name)
    buffer = Buffer(f"{name}.tile", 0, job.dtype)
    upcoming = [
        plan.Set(f"{name}.upcoming{k}", at) for k, at in enumerate(_upcoming(job, group, buffer.address))
    ]
    tile = Tile(buffer, pitch, slots, f"{name}.side", upcoming=[step.variable for step in upcoming])
    tasks = size.ceil_divide(groups, turns)
    memory = storage.reserve(
        tile.elements, job.dtype, size.minimum(plan.WORKERS, storage.in_any_segment(tasks))
    )

    # Where neighbouring tasks would add to the same memory, the even ones go first, and then the odd ones.
    colours = min(job.overlap, 2)
    earlier = size.multiply(size.add(size.multiply(plan.TASK, colours), colour), turns)
    body: list[plan.Step] = [plan.Set(number, size.add(earlier, turn)), *naming, *upcoming]
    body += fourier.steps(job, tile, group, emitter.map)
    task = (
        plan.Set(
            buffer.address,
            size.add(memory.address, size.multiply(plan.WORKER, memory.stride, job.dtype.size)),
        ),
        plan.Loop(turn, size.minimum(turns, size.subtract(groups, earlier)), tuple(body)),
    )
    return [
        plan.Loop(
            colour, colours, (plan.Team(size.ceil_divide(size.subtract(tasks, colour), colours), task),)
        )
    ]


def _upcoming(job: Lines, group: LineGroup, otherwise: Size) -> Iterator[Size]:
    """Where the next group's input starts, and this group's output, if the instances lie end to end.
    There are always two, so that all jobs can share the kernels of their passes."""
    ends = (
        (job.reads, job.phases[0], size.add(group.first, group.count)),
        (job.writes, job.phases[-1], group.first),
    )
    for buffer, phase, row in ends:
        if buffer and buffer.stride != 0:
            yield size.add(
                buffer.address, size.multiply(row, phase.columns, buffer.width * buffer.dtype.size)
            )
        else:
            yield otherwise
