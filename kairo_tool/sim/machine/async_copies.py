"""`cp.async`. A copy lands only when it is waited for, so a missing wait shows as poison."""

from kairo_tool.sim.jit.primitives import copy, fill, ones
from kairo_tool.sim.machine.memory import locate, poison, region_at
from kairo_tool.sim.machine.races import check_races
from kairo_tool.sim.machine.state import ALL_LANES, Fault, Machine, Op, Warp, fail, thread_of

# A thread's queue holds, for each copy: its op, where it goes, the commits since, and 16 bytes.
PC, DESTINATION, AGE, DATA = range(4)
COPY_WORDS = 5
QUEUE_LENGTH = 128


def start_copy(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    """Read as many bytes from `source` as the operand says; the rest of `access` will be zeros."""
    size = op.access.size
    whole = 0
    for lane in ones(lanes):
        if warp.copy_counts[lane] == QUEUE_LENGTH:
            complete_copies(machine, warp, lane, 1)
        wanted = warp.registers[op.operands[0] + lane] & ALL_LANES
        if wanted > size:
            fail(machine, warp, lane, Fault.BAD_COPY_SIZE, wanted)
            return
        fill(_next_data(machine, warp, lane), size, 0)
        if wanted == size:
            whole |= 1 << lane
        elif wanted:
            _read_part(machine, warp, op, lane, wanted)

    if not locate(machine, warp, op.source, whole):
        return
    for lane in ones(whole):
        copy(_next_data(machine, warp, lane), machine.places[lane], size)

    if not locate(machine, warp, op.access, lanes):
        return
    for lane in ones(lanes):
        address = machine.addresses[lane]
        region = region_at(machine, address)
        poison(region, address - region.start, size)
        entry = _entry(warp, lane, warp.copy_counts[lane])
        machine.copies[entry + PC] = warp.pc - 1
        machine.copies[entry + DESTINATION] = address
        machine.copies[entry + AGE] = 0
        warp.copy_counts[lane] += 1


def _read_part(machine: Machine, warp: Warp, op: Op, lane: int, size: int) -> None:
    """Read byte by byte through `update`, since a short source may end where its allocation does."""
    byte_access = op.update.access
    index_slot = byte_access.register + lane
    start = warp.registers[op.source.register + lane]
    if start + op.source.offset & op.source.size - 1:
        locate(machine, warp, op.source, 1 << lane)  # to report it
    for index in range(size):
        warp.registers[index_slot] = start + index
        if locate(machine, warp, byte_access, 1 << lane):
            copy(_next_data(machine, warp, lane) + index, machine.places[lane], 1)


def commit_copies(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    for lane in ones(lanes):
        for index in range(warp.copy_counts[lane]):
            machine.copies[_entry(warp, lane, index) + AGE] += 1


def wait_for_copies(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    """Complete all committed groups but the newest `count`."""
    for lane in ones(lanes):
        due = 0
        while due < warp.copy_counts[lane] and machine.copies[_entry(warp, lane, due) + AGE] > op.count:
            due += 1
        complete_copies(machine, warp, lane, due)


def complete_copies(machine: Machine, warp: Warp, lane: int, count: int) -> None:
    """Land a thread's oldest copies."""
    for index in range(count):
        entry = _entry(warp, lane, index)
        access = machine.code[machine.copies[entry + PC]].access
        address = machine.copies[entry + DESTINATION]
        region = region_at(machine, address)
        offset = address - region.start
        copy(region.host + offset, _host_address(machine, entry + DATA), access.size)
        if machine.sanitize:
            machine.addresses[lane] = address
            check_races(machine, warp, lane, region, offset, access)
            fill(region.written + offset, access.size, 1)
    warp.copy_counts[lane] -= count
    front = _host_address(machine, _entry(warp, lane, 0))
    copy(front, front + 8 * COPY_WORDS * count, 8 * COPY_WORDS * warp.copy_counts[lane])


def _entry(warp: Warp, lane: int, index: int) -> int:
    return (thread_of(warp, lane) * QUEUE_LENGTH + index) * COPY_WORDS


def _host_address(machine: Machine, word: int) -> int:
    return machine.copies.address + 8 * word


def _next_data(machine: Machine, warp: Warp, lane: int) -> int:
    return _host_address(machine, _entry(warp, lane, warp.copy_counts[lane]) + DATA)
