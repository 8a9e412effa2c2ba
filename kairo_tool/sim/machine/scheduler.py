"""Runs the blocks of a grid in order, and the warps of a block in turns."""

from kairo_tool.sim.jit.primitives import call_action, call_formula, count_ones, low_bits, lowest_one, ones
from kairo_tool.sim.machine.calls import open_frame
from kairo_tool.sim.machine.lanes import NOWHERE, regroup
from kairo_tool.sim.machine.memory import poison
from kairo_tool.sim.machine.races import tick
from kairo_tool.sim.machine.state import (
    BLOCK_X,
    BLOCK_Y,
    BLOCK_Z,
    STACK_TOP,
    WARP_SIZE,
    Fault,
    Machine,
    Warp,
    fail,
)

OPS_IN_A_TURN = 4096
OPS_IN_A_SLICE = 1 << 16


def run_slice(machine: Machine) -> bool:
    """Run for a moment, so that Python can see Ctrl-C. Returns whether the launch is over."""
    ops = 0
    while ops < OPS_IN_A_SLICE:
        if not machine.live_warps:
            if machine.started_blocks == machine.block_count:
                return True
            _start_block(machine)
        ops_before = ops
        for index in range(machine.warp_count):
            ops += _run_turn(machine, machine.warps[index])
            if machine.fault:
                return True
        if ops == ops_before:
            _report_deadlock(machine)
            return True
    return False


def _start_block(machine: Machine) -> None:
    block = machine.started_blocks
    machine.started_blocks += 1
    machine.live_warps = machine.warp_count
    machine.block_time = tick(machine)
    machine.barrier_time = machine.block_time
    machine.acquire_time = machine.launch_time
    for index in range(machine.shared_count):
        poison(machine.shared[index], 0, machine.shared[index].size)

    x = block % machine.grid_x
    y = block // machine.grid_x % machine.grid_y
    z = block // machine.grid_x // machine.grid_y
    for index in range(machine.warp_count):
        warp = machine.warps[index]
        warp.live = warp.present
        warp.active = warp.present
        warp.pc = machine.kernel.entry
        warp.meeting = NOWHERE
        registers = warp.registers
        for lane in range(WARP_SIZE):
            registers[BLOCK_X + lane] = x
            registers[BLOCK_Y + lane] = y
            registers[BLOCK_Z + lane] = z
        if machine.stack_size:
            for lane in ones(warp.present):
                registers[STACK_TOP + lane] = 0
                warp.call_depths[lane] = 0
                open_frame(machine, warp, lane, machine.kernel)


def _run_turn(machine: Machine, warp: Warp) -> int:
    """Run a warp until all of it waits or its turn is over. Returns the number of ops done."""
    code = machine.code
    registers = warp.registers
    warp.has_polled = False
    for ops in range(OPS_IN_A_TURN):
        if not warp.active or warp.pc >= warp.meeting:
            regroup(warp)
            if not warp.active:
                return ops
        op = code[warp.pc]
        warp.pc += 1
        lanes = warp.active
        machine.instructions += op.instructions * count_ones(lanes)
        machine.issued[op.unit] += op.instructions
        if lanes != warp.live:
            machine.divergent += op.instructions
        if op.guard:
            lanes &= low_bits(registers, op.guard) ^ op.guard_flip
            if not lanes:
                continue
        machine.flops += op.flops * count_ones(lanes)
        if op.formula:
            call_formula(op.formula, registers, op.operands, lanes)
        else:
            call_action(op.action, machine, warp, op, lanes)
            if machine.fault:
                return ops

    # These lanes may be spinning on a lock that another lane of their own warp holds.
    if warp.has_polled:
        warp.resting |= warp.active
        warp.meeting = 0
    return OPS_IN_A_TURN


def _report_deadlock(machine: Machine) -> None:
    for index in range(machine.warp_count):
        warp = machine.warps[index]
        if warp.live:
            fail(machine, warp, lowest_one(warp.live), Fault.DEADLOCK, 0)
