"""Sets up the machine for one launch, and runs it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from kairo_tool.float_mode import default_float_mode
from kairo_tool.runtime.ptx_declarations import Variable
from kairo_tool.sim.faults import FaultReport
from kairo_tool.sim.heap import Block, Heap, sparse_words
from kairo_tool.sim.isa.special import SPECIAL_REGISTERS, Geometry
from kairo_tool.sim.isa.units import Unit
from kairo_tool.sim.jit.primitives import ones
from kairo_tool.sim.jit.records import Array, records, wrapped, zeros
from kairo_tool.sim.machine import code
from kairo_tool.sim.machine.async_copies import COPY_WORDS, QUEUE_LENGTH
from kairo_tool.sim.machine.state import (
    LOCAL_WINDOW,
    PARAMETER_WINDOW,
    SECTOR,
    SHARED_WINDOW,
    VARIABLE_BITS,
    WARP_SIZE,
    WINDOW_BITS,
    Barrier,
    Fault,
    Machine,
    Space,
    Warp,
)
from kairo_tool.sim.printing import print_formatted
from kairo_tool.sim.program import Argument, Preset, Program, Special, Symbol
from kairo_tool.sim.syntax import Function


class Launch:
    def __init__(
        self,
        program: Program,
        heap: Heap,
        addresses: Mapping[Variable | Function, int],
        constants: Sequence[Block],
        geometry: Geometry,
        arguments: bytes,
    ) -> None:
        self._program = program
        self._heap = heap
        self._addresses = addresses
        self._constants = constants
        self._geometry = geometry
        self._arguments = bytes(arguments[: program.parameter_size])

        self._parameters = Block(Space.PARAM, PARAMETER_WINDOW << WINDOW_BITS, program.parameter_size, False)
        self._parameters.data[:] = np.frombuffer(self._arguments, np.uint8)
        stacks = geometry.threads * program.stack_size
        self._local = Block(Space.LOCAL, LOCAL_WINDOW << WINDOW_BITS, stacks, heap.sanitize)
        self._shared = self._shared_blocks()
        self._machine = self._new_machine()

    @default_float_mode()
    def run(self) -> dict[str, int]:
        machine = self._machine
        try:
            code.run(machine)
            while machine.fault == Fault.PRINT:
                machine.fault = self._print()
                if not machine.fault:
                    code.run(machine)
        finally:
            self._heap.time = machine.time
        if machine.fault:
            raise FaultReport(self._program, machine, self._geometry, self._blocks()).error()

        counters = {
            "launches": 1,
            "threads": machine.block_count * self._geometry.threads,
            "instructions": machine.instructions,
            "flops": machine.flops,
            "dram_bytes": machine.dram_sectors * SECTOR,
            "local_bytes": machine.local_bytes,
            **{f"issued_{unit.name.lower()}": int(machine.issued.words[unit]) for unit in Unit},
            "divergent": machine.divergent,
        }
        if self._heap.sanitize:
            counters["shared_accesses"] = machine.shared_accesses
            counters["sectors"] = machine.sectors
            counters["bank_conflicts"] = machine.bank_conflicts
        return counters

    def _blocks(self) -> list[Block]:
        return [self._parameters, *self._shared, *self._constants, *self._heap.blocks.values()]

    def _print(self) -> Fault:
        machine = self._machine
        first_thread = machine.fault_thread - machine.fault_thread % WARP_SIZE
        for lane in ones(machine.fault_value):
            machine.fault_thread = first_thread + lane
            try:
                print_formatted(
                    self._read, int(machine.addresses.words[lane]), int(machine.places.words[lane])
                )
            except IndexError:
                return Fault.BAD_PRINT
        return Fault.NONE

    def _read(self, address: int, size: int) -> bytes:
        """Memory as the paused thread sees it."""
        stack_size = self._program.stack_size
        stack = self._local.data[self._machine.fault_thread * stack_size :][:stack_size]
        spans = [(self._local.region.start, stack), *((b.region.start, b.data) for b in self._blocks())]
        for start, data in spans:
            if 0 <= address - start <= data.size - size:
                return data[address - start :][:size].tobytes()
        raise IndexError(address)

    def _shared_blocks(self) -> list[Block]:
        return [
            Block(
                Space.SHARED,
                (SHARED_WINDOW << WINDOW_BITS) + (number << VARIABLE_BITS),
                variable.size if variable else self._geometry.shared,
                self._heap.sanitize,
                variable.name if variable else "",
            )
            for variable, number in self._program.shared.items()
        ]

    def _new_machine(self) -> Machine:
        program, geometry = self._program, self._geometry
        frames = [program.frames.get(function) for function in program.module.functions.values()]
        routines = [frame.routine if frame and not frame.function.is_kernel else None for frame in frames]
        warps = self._new_warps()
        now = self._heap.time + 1
        copy_words = geometry.threads * QUEUE_LENGTH * COPY_WORDS
        return Machine(
            code=program.code,
            kernel=program.frames[program.kernel].routine,
            routines=records(routines),
            routine_count=len(routines),
            grid_x=geometry.grid[0],
            grid_y=geometry.grid[1],
            block_count=math.prod(geometry.grid),
            warps=records(warps),
            warp_count=len(warps),
            barriers=records([_new_barrier() for _ in range(program.barrier_count)]),
            heap=self._heap.regions,
            parameters=self._parameters.region,
            shared=records([*(block.region for block in self._shared), None]),
            shared_count=len(self._shared),
            constants=records([*(block.region for block in self._constants), None]),
            constant_count=len(self._constants),
            local=self._local.region,
            stack_size=program.stack_size,
            call_stacks=sparse_words(geometry.threads * program.call_stack_words),
            call_stack_words=program.call_stack_words,
            copies=sparse_words(copy_words) if program.copies_asynchronously else 0,
            issued=zeros(len(Unit)),
            addresses=zeros(WARP_SIZE),
            places=zeros(WARP_SIZE),
            scratch=zeros(WARP_SIZE + program.largest_transfer // 8),
            sanitize=bool(self._heap.sanitize),
            launch_number=next(self._heap.launch_numbers),
            time=now,
            launch_time=now,
            release_time=now,
        )

    def _new_warps(self) -> list[Warp]:
        threads = self._geometry.threads
        thread_numbers = np.arange(-(-threads // WARP_SIZE) * WARP_SIZE).reshape(-1, WARP_SIZE)
        registers = np.full((len(thread_numbers), self._program.register_count, WARP_SIZE), -1, np.int64)
        for preset, slot in self._program.presets.items():
            registers[:, slot // WARP_SIZE] = self._value_of(preset, thread_numbers)
        return [
            Warp(
                index=index,
                registers=Array(registers[index]),
                present=(1 << min(threads - index * WARP_SIZE, WARP_SIZE)) - 1,
                positions=zeros(WARP_SIZE),
                members=zeros(WARP_SIZE),
                call_depths=zeros(WARP_SIZE),
                copy_counts=zeros(WARP_SIZE),
                warps_seen=zeros(WARP_SIZE),
                lanes_seen=zeros(WARP_SIZE * WARP_SIZE),
            )
            for index in range(len(registers))
        ]

    def _value_of(self, preset: Preset, thread_numbers: np.ndarray) -> np.ndarray | int:
        match preset:
            case Special(name):
                return SPECIAL_REGISTERS[name](self._geometry, thread_numbers)
            case Symbol(target, offset):
                return wrapped(self._addresses[target] + offset)
            case Argument(offset, size, is_signed):
                return wrapped(
                    int.from_bytes(self._arguments[offset : offset + size], "little", signed=is_signed)
                )
        return wrapped(preset)


def _new_barrier() -> Barrier:
    return Barrier(arrived=zeros(WARP_SIZE), waiting=zeros(WARP_SIZE), warps_seen=zeros(WARP_SIZE))
