"""Lines on a CPU. Each thread takes a few at a time through all phases, in a tile of its own."""

from collections.abc import Iterator, Sequence

from kairo_plugins.stages.emit.fourier.algorithm import Fourier
from kairo_plugins.stages.emit.fourier.lines import Group, Lines, strip
from kairo_plugins.stages.emit.fourier.passes import OVERRUN
from kairo_plugins.stages.emit.fourier.tile import Tile
from kairo_plugins.stages.emit.schedule import plan
from kairo_plugins.stages.emit.schedule.plan import TASK, Set, Step
from kairo_plugins.stages.emit.schedule.storage import Buffer
from kairo_tool.api import Size, size

PLANE_BYTES = 5 * 1024
"""Of all lines in a tile together, so that its four planes fit the first-level cache."""
STRIP = 16
"""Lines that run across the rows are taken a cache line at a time."""
TASK_VALUES = 1 << 15


def cpu_lines(fourier: Fourier, job: Lines) -> Sequence[Step]:
    storage, name = fourier.storage, fourier.storage.fresh_name()
    # An odd number of cache lines, so that the planes do not compete for the same sets.
    pitch = storage.prepared(size.add(size.round_up(fourier.room(job), 32), OVERRUN + 16))
    fitting = size.maximum(size.floor_divide(PLANE_BYTES // job.dtype.size, pitch), 1)
    slots = storage.prepared(size.minimum(STRIP, job.width) if job.across else fitting)
    wanted = size.ceil_divide(TASK_VALUES, size.multiply(pitch, slots))
    turns = storage.prepared(size.maximum(wanted, size.ceil_divide(job.overlap, slots)))

    colour, turn, number = (f"{name}.{part}" for part in ("colour", "turn", "number"))
    if job.across:
        groups = size.multiply(job.sheets, size.ceil_divide(job.width, slots))
        naming, group = strip(job, number, slots).named(name)
    else:
        groups, first = size.ceil_divide(job.sheets, slots), size.multiply(number, slots)
        naming, group = Group(first, size.minimum(size.subtract(job.sheets, first), slots)).named(name)
    buffer = Buffer(f"{name}.tile", 0, job.dtype)
    upcoming = [Set(f"{name}.upcoming{k}", at) for k, at in enumerate(_upcoming(job, group, buffer.address))]
    tile = Tile(buffer, pitch, slots, f"{name}.side", upcoming=[step.variable for step in upcoming])
    tasks = size.ceil_divide(groups, turns)
    memory = storage.reserve(
        tile.elements, job.dtype, size.minimum(plan.WORKERS, storage.in_any_segment(tasks))
    )

    # Where neighbouring tasks would add to the same memory, the even ones go first, and then the odd ones.
    colours = min(job.overlap, 2)
    earlier = size.multiply(size.add(size.multiply(TASK, colours), colour), turns)
    body: list[Step] = [Set(number, size.add(earlier, turn)), *naming, *upcoming]
    body += fourier.steps(job, tile, group, fourier.machine.map)
    task = (
        Set(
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


def _upcoming(job: Lines, group: Group, otherwise: Size) -> Iterator[Size]:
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
