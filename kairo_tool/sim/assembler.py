"""Turns a kernel, and the functions that it can reach, into a `Program`."""

from kairo_tool.errors import KairoError
from kairo_tool.graph import components
from kairo_tool.sim import isa
from kairo_tool.sim.isa.site import Site
from kairo_tool.sim.jit.formulas import compile_formulas
from kairo_tool.sim.jit.records import integers, records
from kairo_tool.sim.machine.calls import LINK_WORDS
from kairo_tool.sim.machine.code import address_of
from kairo_tool.sim.machine.control import branch
from kairo_tool.sim.machine.state import Op
from kairo_tool.sim.ordering import falls_through, ordered_blocks
from kairo_tool.sim.program import Frame, Program
from kairo_tool.sim.syntax import Function, Module, PtxError

MAX_LOCAL_BYTES = 512 << 10
RECURSION_BYTES = 64 << 10  # of local memory for each thread, and as much again for saved registers


def assemble(module: Module, kernel: Function) -> Program:
    program = Program(module, kernel)
    # Callees come before their callers, so that lanes in a call catch up with those that skipped it.
    for group in components([kernel], lambda function: _callees(module, function)):
        for function in group:
            _assemble_function(program, function)
        frames = [program.frames[function] for function in group]
        _reserve_stack(program, frames, is_recursive=len(group) > 1 or group[0] in _callees(module, group[0]))

    addresses = compile_formulas([formula for _, formula in program.formulas])
    for (op, _), address in zip(program.formulas, addresses, strict=True):
        op.formula = address
    program.code = records(program.ops)
    return program


def _callees(module: Module, function: Function) -> list[Function]:
    calls = (instruction for instruction in function.body if instruction.opcode == "call")
    return [callee for call in calls for callee in isa.possible_callees(module, call)]


def _assemble_function(program: Program, function: Function) -> None:
    frame = program.frames[function] = Frame.of(function)
    if frame.size + frame.alignment - 1 > MAX_LOCAL_BYTES:
        raise KairoError(
            f"{program.module.name}:{function.line}: '{function.name}' needs more than "
            f"the {MAX_LOCAL_BYTES} bytes of local memory that a thread can have"
        )
    blocks = ordered_blocks(function.body)
    pcs = {}
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        pcs[block.start] = len(program.ops)
        for position in block:
            _translate(program, frame, position)
        last = function.body[block[-1]]
        if falls_through(last) and (following is None or following.start != block.stop):
            frame.jumps.append(integers([block.stop]))
            program.ops.append(Op(action=address_of(branch), table=frame.jumps[-1]))
            program.lines.append(last.line)
    for jump in frame.jumps:
        jump.words[:] = [pcs[position] for position in jump.words]

    routine = frame.routine
    routine.entry = pcs[0]
    routine.frame_size = frame.size
    routine.frame_alignment = frame.alignment
    if not function.is_kernel:
        routine.parameters = program.values(frame, function.parameters)
        routine.results = program.values(frame, function.results)


def _translate(program: Program, frame: Frame, position: int) -> None:
    instruction = frame.function.body[position]
    try:
        translate, modifiers = isa.look_up(instruction.mnemonic)
        translate(Site(program, frame, instruction, modifiers))
    except PtxError as error:
        module = program.module
        raise KairoError(
            f"{module.name}:{instruction.line}: kernel '{program.kernel.name}': {error}\n"
            f"    {module.source_line(instruction.line)}"
        ) from None


def _reserve_stack(program: Program, frames: list[Frame], is_recursive: bool) -> None:
    for frame in frames:
        program.stack_size += frame.size + frame.alignment - 1
        if not frame.function.is_kernel:
            program.call_stack_words += LINK_WORDS
        if is_recursive:
            frame.routine.saved = integers(list(frame.registers.values()))
            frame.routine.saved_count = len(frame.registers)
            program.call_stack_words += len(frame.registers)
    if is_recursive:
        program.stack_size += RECURSION_BYTES
        program.call_stack_words += RECURSION_BYTES // 4
    if program.call_stack_words:
        program.stack_size = max(program.stack_size, 1)  # frames are only kept up if there is a stack
