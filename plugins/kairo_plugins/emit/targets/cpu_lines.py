"""Lines on a CPU. Each thread takes a few at a time through all phases, in a tile of its own."""

from collections.abc import Sequence

from kairo_plugins.emit.fourier.algorithm import Fourier
from kairo_plugins.emit.fourier.lines import Group, Lines, strip
from kairo_plugins.emit.fourier.passes import OVERRUN
from kairo_plugins.emit.fourier.tile import Tile
from kairo_plugins.emit.schedule import plan
from kairo_plugins.emit.schedule.plan import TASK, Set, Step
from kairo_plugins.emit.schedule.storage import Buffer
from kairo_tool.api import Size, size

PLANE_BYTES = 5 * 1024
"""Of all lines in a tile together, so that its four planes fit the first-level cache."""
STRIP = 16
"""Lines that run across the rows are taken a cache line at a time."""
TASK_VALUES = 1 << 15


def cpu_lines(fourier: Fourier, job: Lines) -> Sequence[Step]:
    storage = fourier.storage
    # An odd number of cache lines, so that the planes do not compete for the same sets.
    pitch = storage.prepared(size.add(size.round_up(fourier.room(job), 32), OVERRUN + 16))
    slots: Size = (
        STRIP if job.across else size.maximum(size.floor_divide(PLANE_BYTES // job.dtype.size, pitch), 1)
    )
    slots = storage.prepared(size.minimum(slots, job.width) if job.across else slots)
    wanted = size.ceil_divide(TASK_VALUES, size.multiply(pitch, slots))
    turns = storage.prepared(size.maximum(wanted, size.ceil_divide(job.overlap, slots)))

    name = storage.fresh_name()
    tile = Tile(Buffer(f"{name}.tile", 0, job.dtype), pitch, slots, f"{name}.side")
    groups = (
        size.multiply(job.sheets, size.ceil_divide(job.width, slots))
        if job.across
        else size.ceil_divide(job.sheets, slots)
    )
    tasks = size.ceil_divide(groups, turns)
    workers = size.minimum(plan.WORKERS, storage.in_any_segment(tasks))
    memory = storage.reserve(tile.elements, job.dtype, workers)

    # Where neighbouring tasks would add to the same memory, the even ones go first, and then the odd ones.
    colours, colour, turn, number = min(job.overlap, 2), f"{name}.colour", f"{name}.turn", f"{name}.number"
    earlier = size.multiply(size.add(size.multiply(TASK, colours), colour), turns)
    first = size.multiply(number, slots)
    group = (
        strip(job, number, slots)
        if job.across
        else Group(first, size.minimum(size.subtract(job.sheets, first), slots))
    )
    naming, group = group.named(name)
    body = [
        Set(number, size.add(earlier, turn)),
        *naming,
        *fourier.steps(job, tile, group, fourier.machine.map),
    ]
    team = [
        Set(
            tile.buffer.address,
            size.add(memory.address, size.multiply(plan.WORKER, memory.stride, job.dtype.size)),
        ),
        plan.Loop(turn, size.minimum(turns, size.subtract(groups, earlier)), tuple(body)),
    ]
    return [
        plan.Loop(
            colour,
            colours,
            (plan.Team(size.ceil_divide(size.subtract(tasks, colour), colours), tuple(team)),),
        )
    ]
