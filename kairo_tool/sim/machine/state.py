"""The machine's data: a kernel's ops, memory, and the state of the block that is running."""

from enum import IntEnum

from kairo_tool.sim.jit.records import Array, Record

WARP_SIZE = 32
ALL_LANES = (1 << WARP_SIZE) - 1
BARRIERS = 16
SECTOR = 32
POISON = 0xFF  # as a float of any size, these bytes are a NaN

# A register is one word for each lane; its slot is the index of the first. These are always there.
FRAME = 0 * WARP_SIZE  # the local address of the running function's variables
STACK_TOP = 1 * WARP_SIZE  # and of their end
BLOCK_X = 2 * WARP_SIZE
BLOCK_Y = 3 * WARP_SIZE
BLOCK_Z = 4 * WARP_SIZE
CARRY = 5 * WARP_SIZE
SINK = 6 * WARP_SIZE
FIXED_REGISTERS = 7

# The top of a generic address picks a window, which holds one allocation. No kernel sees a host
# address, and neighbours are too far apart for a wrong index to reach.
WINDOW_BITS = 40
WINDOWS = 1 << 18
SHARED_WINDOW = 1
LOCAL_WINDOW = 2
PARAMETER_WINDOW = 3
FUNCTION_WINDOW = 4
CONSTANT_WINDOW = 5
FIRST_HEAP_WINDOW = 16
VARIABLE_BITS = 20  # the shared and the constant window are divided likewise among the variables


class Space(IntEnum):
    GENERIC = 0
    GLOBAL = 1
    CONST = 2
    SHARED = 3
    LOCAL = 4
    PARAM = 5


class Fault(IntEnum):
    NONE = 0
    OUT_OF_BOUNDS = 1
    MISALIGNED = 2
    WRONG_SPACE = 3
    READ_ONLY = 4
    UNINITIALISED = 5
    RACE_WITH_WRITE = 6
    RACE_WITH_READ = 7
    DEADLOCK = 8
    BARRIER_AFTER_EXIT = 9
    BARRIER_ELSEWHERE = 10
    BAD_BARRIER = 11
    NOT_A_MEMBER = 12
    PARTIAL_WARP = 13
    STACK_OVERFLOW = 14
    BAD_CALLEE = 15
    WRONG_SIGNATURE = 16
    BAD_BRANCH_INDEX = 17
    BAD_METADATA = 18
    BAD_COPY_SIZE = 19
    TRAP = 20
    ASSERTION = 21
    BAD_PRINT = 22
    STALE_READ = 23
    NOT_LINEAR_MEMORY = 24
    NOT_AN_ARRAY = 25
    PRINT = 26  # only a pause: the launch goes on once Python has printed


class Region(Record):
    """An allocation, or a shared variable, or the local memory of all threads."""

    space: int
    start: int  # generic address
    size: int
    host: int
    read_marks: Array[int]  # see `traffic`
    write_marks: Array[int]
    last_writer: int  # the number of the last launch that wrote to it
    written: int  # when sanitizing, the host address of a flag for each byte
    word_history: Array[int]  # see `races`
    byte_history: Array[int]


class Access(Record):
    """How an op reaches memory: at `window + (register + offset & mask)`."""

    register: int
    offset: int
    mask: int
    window: int
    space: int
    size: int
    reads: int
    writes: int
    is_strong: int  # atomic or volatile: such accesses do not race with one another
    may_be_unwritten: int
    is_non_coherent: int  # through the read-only cache, which does not see the kernel's own writes


class Values(Record):
    """Where the arguments or the results of a call are."""

    count: int
    in_register: Array[int]
    places: Array[int]  # a slot, or an offset in the frame
    sizes: Array[int]


class Routine(Record):
    entry: int
    frame_size: int
    frame_alignment: int
    parameters: Values
    results: Values
    saved_count: int  # the registers that a call must preserve, if it may be recursive
    saved: Array[int]


class Op(Record):
    """An instruction, or one step of it."""

    formula: int  # the code of a formula, or 0 for an action
    action: int
    operands: Array[int]  # slots
    guard: int  # a slot, or 0
    guard_flip: int
    instructions: int  # 1 for an instruction's first step
    unit: int
    flops: int
    count: int  # this and the next two mean what the action says
    mode: int
    table: Array[int]
    collective: int  # the action that follows once the lanes have gathered
    access: Access
    source: Access
    update: "Op"  # an atomic's formula
    arguments: Values
    results: Values


class Warp(Record):
    """Its lanes each have their own position. Those at the lowest run together."""

    index: int
    registers: Array[int]
    present: int  # the lanes that exist
    live: int  # and have not exited
    active: int  # running, at `pc`
    ready: int  # able to run, at their `positions`
    gathering: int  # waiting for other lanes
    resting: int  # ready, but letting others go first
    pc: int  # of the next op
    meeting: int  # the pc at which to look for other lanes
    has_polled: int
    positions: Array[int]
    members: Array[int]  # whom each gathering lane waits for
    call_depths: Array[int]  # words in use on each lane's call stack
    copy_counts: Array[int]  # of each lane's asynchronous copies
    warps_seen: Array[int]  # see `races`
    lanes_seen: Array[int]


class Barrier(Record):
    expected: int  # threads, or 0 for the whole block
    pc: int
    arrived: Array[int]  # lanes of each warp
    waiting: Array[int]
    votes: int
    voters: int
    warps_seen: Array[int]


class Machine(Record):
    """One launch. Blocks run one after another."""

    code: Array[Op]
    kernel: Routine
    routines: Array[Routine]
    routine_count: int

    grid_x: int
    grid_y: int
    block_count: int
    started_blocks: int
    warps: Array[Warp]
    warp_count: int
    live_warps: int
    barriers: Array[Barrier]
    open_barriers: int  # a mask

    heap: Array[Region]  # by window
    parameters: Region
    shared: Array[Region]
    shared_count: int
    constants: Array[Region]
    constant_count: int
    local: Region
    stack_size: int  # bytes of local memory for each thread
    call_stacks: Array[int]
    call_stack_words: int
    copies: Array[int]

    # Of the memory access in progress, by lane.
    addresses: Array[int]
    places: Array[int]  # host addresses
    scratch: Array[int]

    sanitize: int
    launch_number: int
    time: int
    launch_time: int
    block_time: int
    barrier_time: int
    release_time: int
    acquire_time: int

    instructions: int
    flops: int
    issued: Array[int]  # warp-wide instructions, by unit
    divergent: int
    local_bytes: int
    dram_sectors: int
    sectors: int
    shared_accesses: int
    bank_conflicts: int

    fault: int
    fault_thread: int
    fault_pc: int
    fault_value: int  # the address, or whatever else was wrong
    fault_size: int
    fault_writes: int
    fault_rival: int  # the stamp of the other access in a race


def thread_of(warp: Warp, lane: int) -> int:
    return warp.index * WARP_SIZE + lane


def fail(machine: Machine, warp: Warp, lane: int, fault: int, value: int) -> None:
    """Stop the launch after the present op. The first fault is the one that is reported."""
    if not machine.fault:
        machine.fault = fault
        machine.fault_thread = thread_of(warp, lane)
        machine.fault_pc = (warp.pc if warp.active >> lane & 1 else warp.positions[lane]) - 1
        machine.fault_value = value


def fail_access(machine: Machine, warp: Warp, lane: int, fault: int, access: Access) -> None:
    if not machine.fault:
        machine.fault_size = access.size
        machine.fault_writes = access.writes
        fail(machine, warp, lane, fault, machine.addresses[lane])
