"""Lines on a CPU. Each thread takes a few at a time through all phases, in a tile of its own."""

from collections.abc import Iterator, Sequence

from kairo_plugins.kernels.fft.algorithm import Fourier
from kairo_plugins.kernels.fft.lines import LineGroup, Lines, strip
from kairo_plugins.kernels.fft.passes import OVERRUN
from kairo_plugins.kernels.fft.tile import Tile
from kairo_tool.api import Buffer, CpuEmitter, Size, plan, size


def cpu_lines(emitter: CpuEmitter, fourier: Fourier, chain: Lines) -> Sequence[plan.Step]:
    storage, name = fourier.storage, fourier.storage.fresh_name()
    # An odd number of cache lines, so that the planes do not compete for the same sets.
    pitch = storage.prepared(size.add(size.round_up(fourier.room(chain), 32), OVERRUN + 16))
    # The four planes of all lines in a tile leave room in the first-level cache for twiddles.
    plane_bytes = emitter.costs.first_level_bytes * 5 // 32
    fitting = size.maximum(size.floor_divide(plane_bytes // chain.dtype.size, pitch), 1)
    # Lines that run across the rows are taken a cache line at a time.
    together = emitter.costs.cache_line // 4
    fitting = size.select(fourier.may_weave(chain), size.round_up(fitting, together), fitting)
    slots = storage.prepared(size.minimum(together, chain.width) if chain.across else fitting)
    wanted = size.ceil_divide(emitter.costs.worth_a_task(instructions=32), size.multiply(pitch, slots))
    turns = storage.prepared(size.maximum(wanted, size.ceil_divide(chain.overlap, slots)))

    colour, turn, number = (f"{name}.{part}" for part in ("colour", "turn", "number"))
    if chain.across:
        groups = size.multiply(chain.sheets, size.ceil_divide(chain.width, slots))
        naming, group = strip(chain, number, slots).named(name)
    else:
        groups, first = size.ceil_divide(chain.sheets, slots), size.multiply(number, slots)
        naming, group = LineGroup(first, size.minimum(size.subtract(chain.sheets, first), slots)).named(name)
    buffer = Buffer(f"{name}.tile", 0, chain.dtype)
    fits = size.less(size.multiply(pitch, 4 * chain.dtype.size), emitter.costs.second_level_bytes)
    ends = {f"{name}.upcoming{k}": end for k, end in enumerate(_upcoming(chain, group, buffer.address, fits))}
    upcoming = [plan.Set(variable, address) for variable, (address, _) in ends.items()]
    tile = Tile(
        buffer, pitch, slots, f"{name}.side", upcoming=[(at, width) for at, (_, width) in ends.items()]
    )
    tile = tile.woven(group.width) if chain.across else tile
    tasks = size.ceil_divide(groups, turns)
    memory = storage.reserve(
        tile.elements, chain.dtype, size.minimum(plan.WORKERS, storage.in_any_segment(tasks))
    )

    # Where neighbouring tasks would add to the same memory, the even ones go first, and then the odd ones.
    colours = min(chain.overlap, 2)
    earlier = size.multiply(size.add(size.multiply(plan.TASK, colours), colour), turns)
    body: list[plan.Step] = [plan.Set(number, size.add(earlier, turn)), *naming, *upcoming]
    body += fourier.steps(chain, tile, group, emitter.map)
    task = (
        plan.Set(
            buffer.address,
            size.add(memory.address, size.multiply(plan.WORKER, memory.stride, chain.dtype.size)),
        ),
        plan.Loop(turn, size.minimum(turns, size.subtract(groups, earlier)), tuple(body)),
    )
    return [
        plan.Loop(
            colour, colours, (plan.Team(size.ceil_divide(size.subtract(tasks, colour), colours), task),)
        )
    ]


def _upcoming(chain: Lines, group: LineGroup, otherwise: Size, fits: Size) -> Iterator[tuple[Size, Size]]:
    """Where the next group's input starts, and this group's output, if the instances lie end to end. Each
    has the bytes to fetch of an element. There are always two, so that all jobs can share their passes."""
    ends = (
        (chain.reads, chain.phases[0], size.add(group.first, group.count)),
        (chain.writes, chain.phases[-1], group.first),
    )
    for buffer, phase, row in ends:
        if buffer and buffer.stride != 0:
            # A prefetch beyond the array may meet no page, which is slow.
            row = size.minimum(row, size.subtract(chain.sheets, group.count))
            width = buffer.width * buffer.dtype.size
            yield (
                size.add(buffer.address, size.multiply(row, phase.columns, width)),
                size.multiply(width, fits),
            )
        else:
            yield otherwise, 0
