"""Ops that lanes of a warp do together.

Lanes gather first, perhaps from different branches, so each reads the operands of its own op.
"""

from enum import IntEnum

from kairo_tool.sim.jit.primitives import call_action, lowest_one, ones
from kairo_tool.sim.machine.lanes import hold, wake
from kairo_tool.sim.machine.races import order_lanes
from kairo_tool.sim.machine.state import ALL_LANES, WARP_SIZE, Fault, Machine, Op, Warp, fail

# The operands of a collective. Only a shuffle has the last two.
MEMBERS, RESULT, FLAG, VALUE, SOURCE, CLAMP = range(6)

WORD = (1 << 32) - 1
UNDEFINED = -1


class Shuffle(IntEnum):
    UP = 0
    DOWN = 1
    BFLY = 2
    IDX = 3


class Vote(IntEnum):
    ALL = 0
    ANY = 1
    UNI = 2
    BALLOT = 3


class Reduction(IntEnum):
    ADD = 0
    MIN = 1
    MAX = 2
    AND = 3
    OR = 4
    XOR = 5


def gather(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    """Wait for the lanes that the first operand names, then do `op.collective`."""
    for lane in ones(lanes):
        members = warp.registers[op.operands[MEMBERS] + lane] & ALL_LANES
        if not members >> lane & 1:
            fail(machine, warp, lane, Fault.NOT_A_MEMBER, members)
            return
        warp.members[lane] = members
    hold(warp, lanes)
    warp.gathering |= lanes
    run_complete_groups(machine, warp)


def run_complete_groups(machine: Machine, warp: Warp) -> None:
    unchecked = warp.gathering
    while unchecked:
        leader = lowest_one(unchecked)
        op = _op_of(machine, warp, leader)
        members = warp.members[leader] & warp.live
        group = 0
        for lane in ones(unchecked & members):
            other = _op_of(machine, warp, lane)
            is_alike = other.collective == op.collective and other.mode == op.mode
            if is_alike and warp.members[lane] & warp.live == members:
                group |= 1 << lane
        unchecked &= ~group
        if group == members:
            call_action(op.collective, machine, warp, op, group)
            warp.gathering &= ~group
            wake(warp, group)


def _op_of(machine: Machine, warp: Warp, lane: int) -> Op:
    return machine.code[warp.positions[lane] - 1]


def _read(machine: Machine, warp: Warp, lane: int, operand: int) -> int:
    return warp.registers[_op_of(machine, warp, lane).operands[operand] + lane]


def _write(machine: Machine, warp: Warp, lane: int, operand: int, value: int) -> None:
    warp.registers[_op_of(machine, warp, lane).operands[operand] + lane] = value


def synchronise(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    order_lanes(machine, warp, lanes)


def active_mask(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    for lane in ones(lanes):
        warp.registers[op.operands[0] + lane] = lanes


def shuffle(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    values = machine.scratch
    for lane in range(WARP_SIZE):
        values[lane] = _read(machine, warp, lane, VALUE) if lanes >> lane & 1 else UNDEFINED
    for lane in ones(lanes):
        operand = _read(machine, warp, lane, SOURCE) & 31
        clamp = _read(machine, warp, lane, CLAMP)
        segment = clamp >> 8 & 31
        limit = lane & segment | clamp & 31 & ~segment
        if op.mode == Shuffle.UP:
            source = lane - operand
        elif op.mode == Shuffle.DOWN:
            source = lane + operand
        elif op.mode == Shuffle.BFLY:
            source = lane ^ operand
        else:
            source = lane & segment | operand & ~segment
        in_range = source >= limit if op.mode == Shuffle.UP else source <= limit
        _write(machine, warp, lane, RESULT, values[source if in_range else lane])
        _write(machine, warp, lane, FLAG, in_range)


def vote(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    ballot = 0
    for lane in ones(lanes):
        ballot |= (_read(machine, warp, lane, VALUE) & 1) << lane
    result = ballot
    if op.mode == Vote.ALL:
        result = ballot == lanes
    elif op.mode == Vote.ANY:
        result = ballot != 0
    elif op.mode == Vote.UNI:
        result = ballot == lanes or not ballot
    for lane in ones(lanes):
        _write(machine, warp, lane, RESULT, result)


def match_values(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    """Find the lanes whose values are equal. `mode` is `Vote.ALL` or `Vote.ANY`."""
    values = machine.scratch
    for lane in ones(lanes):
        values[lane] = _read(machine, warp, lane, VALUE)
    for lane in ones(lanes):
        equals = 0
        for other in ones(lanes):
            equals |= (values[other] == values[lane]) << other
        _write(machine, warp, lane, RESULT, equals if op.mode == Vote.ANY or equals == lanes else 0)
        _write(machine, warp, lane, FLAG, equals == lanes)


def reduce_values(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    """Combine values that have been extended to 64 bits."""
    total = _read(machine, warp, lowest_one(lanes), VALUE)
    for lane in ones(lanes & lanes - 1):
        total = _combine(op.mode, total, _read(machine, warp, lane, VALUE))
    for lane in ones(lanes):
        _write(machine, warp, lane, RESULT, total & WORD)


def _combine(reduction: int, a: int, b: int) -> int:
    if reduction == Reduction.ADD:
        return a + b
    if reduction == Reduction.MIN:
        return min(a, b)
    if reduction == Reduction.MAX:
        return max(a, b)
    if reduction == Reduction.AND:
        return a & b
    if reduction == Reduction.OR:
        return a | b
    return a ^ b
