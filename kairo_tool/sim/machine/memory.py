"""Loads, stores and atomics. Every address that a kernel makes is checked here, by `locate`."""

from kairo_tool.sim.jit.primitives import call_formula, count_ones, fill, lowest_one, ones, peek, poke
from kairo_tool.sim.machine.races import check_races
from kairo_tool.sim.machine.state import (
    CONSTANT_WINDOW,
    LOCAL_WINDOW,
    PARAMETER_WINDOW,
    POISON,
    SHARED_WINDOW,
    STACK_TOP,
    VARIABLE_BITS,
    WINDOW_BITS,
    WINDOWS,
    Access,
    Fault,
    Machine,
    Op,
    Region,
    Space,
    Warp,
    fail_access,
    thread_of,
)
from kairo_tool.sim.machine.traffic import (
    count_bank_conflicts,
    count_dram_reads,
    count_dram_writes,
    count_sectors,
    is_marked,
)

EIGHT_FLAGS = 0x0101010101010101

# The operands of `atomic`.
RESULT, OLD, NEW = range(3)


def load(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    """Load `count` elements to the operands. `mode` is whether they are signed."""
    if not locate(machine, warp, op.access, lanes):
        return
    registers = warp.registers
    places = machine.places
    size = op.access.size // op.count
    sign = op.mode << 8 * size - 1
    for element in range(op.count):
        slot = op.operands[element]
        for lane in ones(lanes):
            registers[slot + lane] = (peek(places[lane] + element * size, size) ^ sign) - sign


def store(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    if not locate(machine, warp, op.access, lanes):
        return
    registers = warp.registers
    places = machine.places
    size = op.access.size // op.count
    for element in range(op.count):
        slot = op.operands[element]
        for lane in ones(lanes):
            poke(places[lane] + element * size, size, registers[slot + lane])


def atomic(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    """One lane after another, have the formula of `update` make the new value from the old."""
    if not locate(machine, warp, op.access, lanes):
        return
    registers = warp.registers
    for lane in ones(lanes):
        old = peek(machine.places[lane], op.access.size)
        registers[op.operands[OLD] + lane] = old
        call_formula(op.update.formula, registers, op.update.operands, 1 << lane)
        poke(machine.places[lane], op.access.size, registers[op.operands[NEW] + lane])
        registers[op.operands[RESULT] + lane] = old


def poison(region: Region, offset: int, size: int) -> None:
    fill(region.host + offset, size, POISON)
    if region.written:
        fill(region.written + offset, size, 0)


def region_at(machine: Machine, address: int) -> Region:
    """The only region that could hold a generic address. It is false if there is none."""
    window = address >> WINDOW_BITS
    if window == SHARED_WINDOW:
        variable = (address - (SHARED_WINDOW << WINDOW_BITS)) >> VARIABLE_BITS
        return machine.shared[min(variable, machine.shared_count)]
    if window == CONSTANT_WINDOW:
        variable = (address - (CONSTANT_WINDOW << WINDOW_BITS)) >> VARIABLE_BITS
        return machine.constants[min(variable, machine.constant_count)]
    if window == LOCAL_WINDOW:
        return machine.local
    if window == PARAMETER_WINDOW:
        return machine.parameters
    return machine.heap[window if window >= 0 and window < WINDOWS else 0]


def locate(machine: Machine, warp: Warp, access: Access, lanes: int) -> bool:
    """Check and count an access, and fill `machine.places`. Returns whether it may go ahead."""
    addresses = machine.addresses
    registers = warp.registers
    register = access.register
    offset = access.offset
    mask = access.mask
    window = access.window
    all_bits = 0
    for lane in ones(lanes):
        address = window + (registers[register + lane] + offset & mask)
        addresses[lane] = address
        all_bits |= address

    global_lanes = 0
    shared_lanes = 0
    rest = lanes
    while rest and not machine.fault:
        region = region_at(machine, addresses[lowest_one(rest)])
        inside = _locate_in(machine, warp, access, region, rest)
        rest &= ~inside
        if inside and region.space == Space.GLOBAL:
            global_lanes |= inside
        elif inside and region.space == Space.SHARED:
            shared_lanes |= inside
        elif inside and region.space == Space.LOCAL:
            machine.local_bytes += access.size * count_ones(inside)
    if all_bits & access.size - 1:
        for lane in ones(lanes):
            if addresses[lane] & access.size - 1:
                fail_access(machine, warp, lane, Fault.MISALIGNED, access)
    if machine.fault:
        return False

    if access.is_strong and access.reads:
        warp.has_polled = True
        machine.acquire_time = machine.release_time
    if machine.sanitize:
        _sanitize(machine, warp, access, lanes)
        count_sectors(machine, global_lanes)
        if shared_lanes:
            count_bank_conflicts(machine, shared_lanes, access.size)
    return not machine.fault


def _locate_in(machine: Machine, warp: Warp, access: Access, region: Region, lanes: int) -> int:
    """Place those of the lanes that are inside a region, and return them. The first one must be."""
    first = lowest_one(lanes)
    inside = 0
    if region and region.space == Space.LOCAL:
        inside = _place_in_stacks(machine, warp, access.size, lanes)
    elif region:
        inside = _place(machine, region, access.size, lanes)

    if not inside >> first & 1:
        fail_access(machine, warp, first, Fault.OUT_OF_BOUNDS, access)
    elif access.space != Space.GENERIC and access.space != region.space:
        fail_access(machine, warp, first, Fault.WRONG_SPACE, access)
    elif access.writes and (region.space == Space.CONST or region.space == Space.PARAM):
        fail_access(machine, warp, first, Fault.READ_ONLY, access)
    elif region.space == Space.GLOBAL:
        if access.reads:
            count_dram_reads(machine, region.read_marks, region.start, inside)
        if access.writes:
            count_dram_writes(machine, region.write_marks, region.start, access.size, inside)
            region.last_writer = machine.launch_number
        if access.is_non_coherent and region.last_writer == machine.launch_number:
            for lane in ones(inside):
                if is_marked(
                    machine, region.write_marks, machine.addresses[lane] - region.start, access.size
                ):
                    fail_access(machine, warp, lane, Fault.STALE_READ, access)
    return inside


def _place(machine: Machine, region: Region, size: int, lanes: int) -> int:
    addresses = machine.addresses
    places = machine.places
    start = region.start
    last = start + region.size - size
    to_host = region.host - start
    outside = 0
    for lane in ones(lanes):
        address = addresses[lane]
        places[lane] = address + to_host
        if address < start or address > last:
            outside |= 1 << lane
    return lanes & ~outside


def _place_in_stacks(machine: Machine, warp: Warp, size: int, lanes: int) -> int:
    """A local address means the thread's own stack, up to the end of its last frame."""
    inside = 0
    for lane in ones(lanes):
        offset = machine.addresses[lane] - machine.local.start
        if offset >= 0 and offset <= warp.registers[STACK_TOP + lane] - size:
            machine.places[lane] = machine.local.host + thread_of(warp, lane) * machine.stack_size + offset
            inside |= 1 << lane
    return inside


def _sanitize(machine: Machine, warp: Warp, access: Access, lanes: int) -> None:
    part = min(access.size, 8)
    all_written = EIGHT_FLAGS >> 64 - 8 * part
    parts = access.size // part
    for lane in ones(lanes):
        region = region_at(machine, machine.addresses[lane])
        if not region.written:
            continue
        offset = machine.places[lane] - region.host
        if region.word_history:
            check_races(machine, warp, lane, region, offset, access)
        for index in range(parts):
            flags = region.written + offset + index * part
            if access.reads and not access.may_be_unwritten and peek(flags, part) != all_written:
                fail_access(machine, warp, lane, Fault.UNINITIALISED, access)
            if access.writes:
                poke(flags, part, all_written)
