"""Device calls.

A function's variables and parameters are in a frame of local memory. The way back, and the
registers of a recursive function, are on a separate call stack that no kernel can address.
"""

from kairo_tool.sim.jit.primitives import copy, fill, lowest_one, ones
from kairo_tool.sim.machine.lanes import send
from kairo_tool.sim.machine.memory import poison
from kairo_tool.sim.machine.state import (
    FRAME,
    FUNCTION_WINDOW,
    STACK_TOP,
    WINDOW_BITS,
    Fault,
    Machine,
    Op,
    Routine,
    Values,
    Warp,
    fail,
    thread_of,
)

FIRST_FUNCTION_ADDRESS = FUNCTION_WINDOW << WINDOW_BITS
FUNCTION_SPACING = 16
LINK_WORDS = 4  # the caller's pc, frame and stack top, and the callee's number


def open_frame(machine: Machine, warp: Warp, lane: int, routine: Routine) -> None:
    frame = _next_frame(warp, lane, routine)
    warp.registers[FRAME + lane] = frame
    warp.registers[STACK_TOP + lane] = frame + routine.frame_size
    poison(machine.local, thread_of(warp, lane) * machine.stack_size + frame, routine.frame_size)


def _next_frame(warp: Warp, lane: int, routine: Routine) -> int:
    return (warp.registers[STACK_TOP + lane] + routine.frame_alignment - 1) & -routine.frame_alignment


def call(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    """Call the function whose address is the operand."""
    for lane in ones(lanes):
        address = warp.registers[op.operands[0] + lane]
        number = (address - FIRST_FUNCTION_ADDRESS) // FUNCTION_SPACING
        if address % FUNCTION_SPACING or number >= machine.routine_count or not machine.routines[number]:
            fail(machine, warp, lane, Fault.BAD_CALLEE, address)
            return
        callee = machine.routines[number]
        if not _agree(op.arguments, callee.parameters) or not _agree(op.results, callee.results):
            fail(machine, warp, lane, Fault.WRONG_SIGNATURE, address)
            return
        depth = warp.call_depths[lane] + callee.saved_count + LINK_WORDS
        top = _next_frame(warp, lane, callee) + callee.frame_size
        if depth > machine.call_stack_words or top > machine.stack_size:
            fail(machine, warp, lane, Fault.STACK_OVERFLOW, 0)
            return

        for index in range(callee.saved_count):
            _push(machine, warp, lane, warp.registers[callee.saved[index] + lane])
        _push(machine, warp, lane, warp.pc)
        _push(machine, warp, lane, warp.registers[FRAME + lane])
        _push(machine, warp, lane, warp.registers[STACK_TOP + lane])
        _push(machine, warp, lane, number)
        _collect(machine, warp, lane, op.arguments)
        open_frame(machine, warp, lane, callee)
        _deliver(machine, warp, lane, callee.parameters)
        send(warp, 1 << lane, callee.entry)


def return_to_caller(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    for lane in ones(lanes):
        callee = machine.routines[_pop(machine, warp, lane)]
        _collect(machine, warp, lane, callee.results)
        warp.registers[STACK_TOP + lane] = _pop(machine, warp, lane)
        warp.registers[FRAME + lane] = _pop(machine, warp, lane)
        pc = _pop(machine, warp, lane)
        for index in range(callee.saved_count):
            warp.registers[callee.saved[callee.saved_count - 1 - index] + lane] = _pop(machine, warp, lane)
        _deliver(machine, warp, lane, machine.code[pc - 1].results)
        send(warp, 1 << lane, pc)


def request_print(machine: Machine, warp: Warp, op: Op, lanes: int) -> None:
    """Pause, with each lane's two arguments to `vprintf` in `addresses` and `places`."""
    for lane in ones(lanes):
        _collect(machine, warp, lane, op.arguments)
        machine.addresses[lane] = machine.scratch[0]
        machine.places[lane] = machine.scratch[1]
        machine.scratch[0] = 0
        _deliver(machine, warp, lane, op.results)
    fail(machine, warp, lowest_one(lanes), Fault.PRINT, lanes)


def _agree(given: Values, expected: Values) -> bool:
    if given.count != expected.count:
        return False
    differences = 0
    for index in range(given.count):
        differences |= given.sizes[index] ^ expected.sizes[index]
    return not differences


def _push(machine: Machine, warp: Warp, lane: int, word: int) -> None:
    machine.call_stacks[thread_of(warp, lane) * machine.call_stack_words + warp.call_depths[lane]] = word
    warp.call_depths[lane] += 1


def _pop(machine: Machine, warp: Warp, lane: int) -> int:
    warp.call_depths[lane] -= 1
    return machine.call_stacks[thread_of(warp, lane) * machine.call_stack_words + warp.call_depths[lane]]


def _frame_offset(machine: Machine, warp: Warp, lane: int) -> int:
    return thread_of(warp, lane) * machine.stack_size + warp.registers[FRAME + lane]


def _host_address(machine: Machine, warp: Warp, lane: int, values: Values, index: int) -> int:
    if values.in_register[index]:
        return warp.registers.address + 8 * (values.places[index] + lane)
    return machine.local.host + _frame_offset(machine, warp, lane) + values.places[index]


def _collect(machine: Machine, warp: Warp, lane: int, values: Values) -> None:
    """Copy values to the scratch area, where they are safe while frames and registers change."""
    cursor = machine.scratch.address
    for index in range(values.count):
        copy(cursor, _host_address(machine, warp, lane, values, index), values.sizes[index])
        cursor += values.sizes[index]


def _deliver(machine: Machine, warp: Warp, lane: int, values: Values) -> None:
    cursor = machine.scratch.address
    for index in range(values.count):
        size = values.sizes[index]
        copy(_host_address(machine, warp, lane, values, index), cursor, size)
        cursor += size
        if machine.sanitize and not values.in_register[index]:
            fill(machine.local.written + _frame_offset(machine, warp, lane) + values.places[index], size, 1)
