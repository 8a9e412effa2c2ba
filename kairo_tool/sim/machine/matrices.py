"""Collectives on matrices that are spread over a whole warp. `isa.matrix` knows the layouts."""

from kairo_tool.sim.jit.primitives import as_bits, as_float, lowest_one, multiply_add, peek, poke
from kairo_tool.sim.machine.memory import locate
from kairo_tool.sim.machine.races import order_lanes
from kairo_tool.sim.machine.state import ALL_LANES, WARP_SIZE, Fault, Machine, Op, Warp, fail

# The table of `multiply` starts with these, and then has the sections that they point to.
ROWS, COLUMNS, DEPTH, KEPT, A_PLACES, B_PLACES, C_PLACES, METADATA_PLACES = range(8)
HEADER_WORDS = 8


def multiply(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    """C += A B, on doubles. The table says which register of which lane holds each element.

    A has DEPTH stored columns. If it is sparse, they are KEPT out of every 2 KEPT, and the table
    also gives the bit of the register file where the index of each stored element starts.
    """
    if not _is_whole(machine, warp, lanes):
        return
    table = op.table
    columns = table[COLUMNS]
    registers = warp.registers
    for row in range(table[ROWS]):
        for stored in range(table[DEPTH]):
            element = row * table[DEPTH] + stored
            a = as_float(registers[table[table[A_PLACES] + element]])
            k = _sparse_column(machine, warp, op, element) if table[KEPT] else stored
            for column in range(columns):
                b = as_float(registers[table[table[B_PLACES] + k * columns + column]])
                place = table[table[C_PLACES] + row * columns + column]
                registers[place] = as_bits(multiply_add(a, b, as_float(registers[place])))


def _sparse_column(machine: Machine, warp: Warp, op: Op, element: int) -> int:
    """The column of a stored element. `count` is whether the metadata must be in order."""
    kept = op.table[KEPT]
    bit = op.table[op.table[METADATA_PLACES] + element]
    word = warp.registers[bit // 64]
    pair = word >> (bit & 60) & 15
    low = pair & 3
    high = pair >> 2
    # An element of 32 bits is named by both of its halves.
    is_valid = low != high and (low < high or not op.count) if kept == 2 else high == low + 1 and low != 1
    if not is_valid:
        fail(machine, warp, bit // 64 % WARP_SIZE, Fault.BAD_METADATA, pair)
    index = word >> bit % 64 & 3
    return element % op.table[DEPTH] // kept * 2 * kept + index * kept // 2


def load_matrices(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    """Load `count` 8x8 matrices, whose rows the first lanes point to, to operands 1 and on."""
    if _locate_rows(machine, warp, op, lanes):
        for matrix in range(op.count):
            for lane in range(WARP_SIZE):
                low = peek(_element_place(machine, op, matrix, 2 * lane), 2)
                high = peek(_element_place(machine, op, matrix, 2 * lane + 1), 2)
                warp.registers[op.operands[1 + matrix] + lane] = high << 16 | low


def store_matrices(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    if _locate_rows(machine, warp, op, lanes):
        for matrix in range(op.count):
            for lane in range(WARP_SIZE):
                pair = warp.registers[op.operands[1 + matrix] + lane]
                poke(_element_place(machine, op, matrix, 2 * lane), 2, pair)
                poke(_element_place(machine, op, matrix, 2 * lane + 1), 2, pair >> 16)


def _locate_rows(machine: Machine, warp: Warp, op: Op, lanes: int) -> bool:
    # The access belongs to the whole warp, and not to the lane that gave the address.
    order_lanes(machine, warp, lanes)
    located = _is_whole(machine, warp, lanes) and locate(machine, warp, op.access, (1 << 8 * op.count) - 1)
    order_lanes(machine, warp, lanes)
    return located


def _element_place(machine: Machine, op: Op, matrix: int, element: int) -> int:
    """`table` says which element in memory each element of a fragment is."""
    stored = op.table[element]
    return machine.places[8 * matrix + stored // 8] + 2 * (stored % 8)


def _is_whole(machine: Machine, warp: Warp, lanes: int) -> bool:
    if lanes != ALL_LANES:
        fail(machine, warp, lowest_one(lanes), Fault.PARTIAL_WARP, lanes)
    return lanes == ALL_LANES
