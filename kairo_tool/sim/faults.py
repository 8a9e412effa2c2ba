"""Says what stopped a launch."""

from dataclasses import dataclass

from kairo_tool.errors import KairoError
from kairo_tool.runtime.driver import Dim3
from kairo_tool.sim.heap import Block
from kairo_tool.sim.isa.special import Geometry
from kairo_tool.sim.machine.races import THREAD_MASK, TIME_SHIFT
from kairo_tool.sim.machine.state import (
    LOCAL_WINDOW,
    VARIABLE_BITS,
    WINDOW_BITS,
    Fault,
    Machine,
    Space,
)
from kairo_tool.sim.program import Program

_MESSAGES = {
    Fault.OUT_OF_BOUNDS: "out-of-bounds {access}",
    Fault.MISALIGNED: "misaligned {access}",
    Fault.WRONG_SPACE: "the instruction names another state space than that of its {access}",
    Fault.READ_ONLY: "{access}, which is read-only",
    Fault.UNINITIALISED: "uninitialised {access}",
    Fault.RACE_WITH_WRITE: "data race: {access}, which {rival} wrote with no barrier between",
    Fault.RACE_WITH_READ: "data race: {access}, which {rival} read with no barrier between",
    Fault.DEADLOCK: "deadlock at a divergent barrier or warp operation: the threads it waits for never come",
    Fault.BARRIER_AFTER_EXIT: "divergent barrier: the thread exited, but others of its block wait here",
    Fault.BARRIER_ELSEWHERE: "divergent barrier: other threads of the block wait at line {other_line}",
    Fault.BAD_BARRIER: "a barrier's number must be below 16, and its thread count a multiple of 32",
    Fault.NOT_A_MEMBER: "the thread's own lane is not in the member mask {value:#010x}",
    Fault.PARTIAL_WARP: "the instruction needs a whole warp, but only lanes {value:#010x} are there",
    Fault.STACK_OVERFLOW: "stack overflow: calls are nested too deeply",
    Fault.BAD_CALLEE: "indirect call to {value:#x}, which is not a device function",
    Fault.WRONG_SIGNATURE: "the call's arguments or results do not match the function that it reaches",
    Fault.BAD_BRANCH_INDEX: "branch index {value} is out of range",
    Fault.BAD_METADATA: "invalid sparsity metadata {value:#06b}",
    Fault.BAD_COPY_SIZE: "the source size {value} exceeds the size of the copy",
    Fault.TRAP: "the kernel trapped",
    Fault.ASSERTION: "an assertion failed",
    Fault.STALE_READ: "non-coherent {access}, which this launch has written: a GPU may give the old value",
    Fault.NOT_LINEAR_MEMORY: "tex1Dfetch needs a texture over linear memory: make it with memory='linear'",
    Fault.NOT_AN_ARRAY: "only tex1Dfetch reads a texture over linear memory: make it with memory='array'",
    Fault.BAD_PRINT: "printf reads out of bounds",
}


@dataclass(frozen=True)
class FaultReport:
    program: Program
    machine: Machine
    geometry: Geometry
    blocks: list[Block]

    def error(self) -> KairoError:
        machine, module = self.machine, self.program.module
        fault = Fault(machine.fault)
        line = self.program.lines[machine.fault_pc]
        message = _MESSAGES[fault].format(
            access=self._access(),
            rival=self._rival(),
            value=machine.fault_value % (1 << 64),
            other_line=self.program.lines[machine.fault_value] if fault == Fault.BARRIER_ELSEWHERE else None,
        )
        thread = _coordinates(machine.fault_thread, self.geometry.block)
        block = _coordinates(machine.started_blocks - 1, self.geometry.grid)
        return KairoError(
            f"{module.name}:{line}: kernel '{self.program.kernel.name}', thread {thread} of block {block}: "
            f"{message}\n    {module.source_line(line)}"
        )

    def _access(self) -> str:
        size = self.machine.fault_size
        action = "write" if self.machine.fault_writes else "read"
        return f"{action} of {size} byte{'s' * (size != 1)} at {self._place(self.machine.fault_value)}"

    def _place(self, address: int) -> str:
        local_offset = address - (LOCAL_WINDOW << WINDOW_BITS)
        if abs(local_offset) < 1 << 32:
            return f"offset {local_offset} of local memory"
        block = min(self.blocks, key=lambda block: abs(address - block.region.start))
        offset, space = address - block.region.start, Space(block.region.space)
        if abs(offset) >= 1 << (VARIABLE_BITS if space in (Space.SHARED, Space.CONST) else WINDOW_BITS - 1):
            return f"{address % (1 << 64):#x}, in no allocation"
        unnamed = {Space.SHARED: "dynamic shared memory", Space.PARAM: "the parameters"}
        name = f"the {space.name.lower()} variable '{block.name}'" if block.name else unnamed.get(space)
        return f"offset {offset} of {name or 'a global allocation'} ({block.data.size} bytes)"

    def _rival(self) -> str:
        stamp = self.machine.fault_rival
        thread = f"thread {_coordinates(stamp & THREAD_MASK, self.geometry.block)}"
        return f"{thread} of another block" if stamp >> TIME_SHIFT < self.machine.block_time else thread


def _coordinates(number: int, sizes: Dim3) -> Dim3:
    return number % sizes[0], number // sizes[0] % sizes[1], number // (sizes[0] * sizes[1])
