"""Barriers among the warps of a block."""

from enum import IntEnum

from kairo_tool.sim.jit.primitives import count_ones, low_bits, lowest_one, ones
from kairo_tool.sim.machine.lanes import hold, wake
from kairo_tool.sim.machine.races import merge_seen, tick
from kairo_tool.sim.machine.state import (
    ALL_LANES,
    BARRIERS,
    WARP_SIZE,
    Barrier,
    Fault,
    Machine,
    Op,
    Warp,
    fail,
)

# The operands of `arrive`.
NUMBER, THREADS, VOTE, RESULT = range(4)


class Arrival(IntEnum):
    ARRIVE = 0
    SYNC = 1
    POPC = 2
    AND = 3
    OR = 4


def arrive(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    """`mode` is an `Arrival`. `count` is whether the whole block must use this very instruction."""
    lane = lowest_one(lanes)
    number = warp.registers[op.operands[NUMBER] + lane] & ALL_LANES
    expected = warp.registers[op.operands[THREADS] + lane] & ALL_LANES
    if number >= BARRIERS or expected % WARP_SIZE:
        fail(machine, warp, lane, Fault.BAD_BARRIER, number)
        return
    barrier = machine.barriers[number]
    if not machine.open_barriers >> number & 1:
        machine.open_barriers |= 1 << number
        barrier.expected = expected
        barrier.pc = warp.pc - 1
    elif machine.sanitize and op.count and barrier.pc != warp.pc - 1:
        fail(machine, warp, lane, Fault.BARRIER_ELSEWHERE, barrier.pc)
        return

    barrier.arrived[warp.index] |= lanes
    barrier.voters += count_ones(lanes)
    barrier.votes += count_ones(lanes & low_bits(warp.registers, op.operands[VOTE]))
    if machine.sanitize:
        merge_seen(barrier.warps_seen, warp.warps_seen)
        barrier.warps_seen[warp.index] = tick(machine)
    if op.mode != Arrival.ARRIVE:
        barrier.waiting[warp.index] |= lanes
        hold(warp, lanes)
    release_if_complete(machine, number)


def release_if_complete(machine: Machine, number: int) -> None:
    barrier = machine.barriers[number]
    arrived = 0
    for index in range(machine.warp_count):
        live = machine.warps[index].live
        if barrier.arrived[index] and not live & ~barrier.arrived[index] and (live or barrier.expected):
            arrived += 1
    needed = barrier.expected // WARP_SIZE if barrier.expected else machine.live_warps
    if arrived < needed and machine.live_warps:
        return

    if machine.sanitize and not barrier.expected:
        _check_whole_block_came(machine, barrier)
        machine.barrier_time = tick(machine)
    for index in range(machine.warp_count):
        _release_warp(machine, barrier, machine.warps[index])
    machine.open_barriers &= ~(1 << number)
    barrier.votes = 0
    barrier.voters = 0


def _check_whole_block_came(machine: Machine, barrier: Barrier) -> None:
    for index in range(machine.warp_count):
        warp = machine.warps[index]
        absent = warp.present & ~barrier.arrived[index]
        if absent and not machine.fault:
            fail(machine, warp, lowest_one(absent), Fault.BARRIER_AFTER_EXIT, 0)
            machine.fault_pc = barrier.pc


def _release_warp(machine: Machine, barrier: Barrier, warp: Warp) -> None:
    waiting = barrier.waiting[warp.index]
    barrier.arrived[warp.index] = 0
    barrier.waiting[warp.index] = 0
    if not waiting:
        return
    for lane in ones(waiting):
        op = machine.code[warp.positions[lane] - 1]
        if op.mode != Arrival.SYNC:
            warp.registers[op.operands[RESULT] + lane] = _reduction(barrier, op.mode)
    if machine.sanitize:
        merge_seen(warp.warps_seen, barrier.warps_seen)
    wake(warp, waiting)


def _reduction(barrier: Barrier, arrival: int) -> int:
    if arrival == Arrival.AND:
        return barrier.votes == barrier.voters
    if arrival == Arrival.OR:
        return barrier.votes > 0
    return barrier.votes
