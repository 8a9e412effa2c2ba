"""A PTX module on a simulated device: its globals, and its kernels as they are first launched."""

from functools import lru_cache

import numpy as np

from kairo_tool.errors import KairoError, suggest
from kairo_tool.runtime.driver import Dim3
from kairo_tool.runtime.ptx_declarations import Variable
from kairo_tool.sim.assembler import assemble
from kairo_tool.sim.heap import Allocation, Block, Heap
from kairo_tool.sim.isa.datatypes import TYPES, literal_bits
from kairo_tool.sim.isa.site import WINDOW_STARTS
from kairo_tool.sim.isa.special import Geometry
from kairo_tool.sim.jit.engine import compiling
from kairo_tool.sim.launch import Launch
from kairo_tool.sim.limits import check_limits, most_shared_bytes
from kairo_tool.sim.machine.calls import FIRST_FUNCTION_ADDRESS, FUNCTION_SPACING
from kairo_tool.sim.machine.state import VARIABLE_BITS, WINDOW_BITS, Space
from kairo_tool.sim.parser import parse
from kairo_tool.sim.program import Program
from kairo_tool.sim.syntax import Function, Literal, Module, Pointer, PtxError

_CACHED_MODULES = 64


@lru_cache(_CACHED_MODULES)
def _parsed(ptx: str, name: str) -> tuple[Module, dict[str, Program]]:
    """A module, and those of its kernels that have been assembled."""
    return parse(ptx, name), {}


class LoadedModule:
    def __init__(self, heap: Heap, ptx: str, name: str) -> None:
        self._heap = heap
        self._syntax, self._programs = _parsed(ptx, name)
        self.most_shared_bytes = most_shared_bytes(self._syntax.architecture)
        self._kernels = {
            name: function
            for name, function in self._syntax.functions.items()
            if function.is_kernel and function.body
        }
        self._globals: dict[Variable, Allocation] = {
            variable: heap.allocate(variable.size, Space[variable.storage.space.upper()], variable.name)
            for variable in self._syntax.data
        }
        self._addresses: dict[Variable | Function, int] = {
            variable: allocation.address for variable, allocation in self._globals.items()
        }
        # Constants have addresses of their own, which fit in 32 bits as they do on a GPU.
        self._constants: list[Block] = []
        for number, variable in enumerate(each for each in self._globals if each.storage.space == "const"):
            block = heap.blocks[self._addresses[variable] >> WINDOW_BITS]
            self._addresses[variable] = number << VARIABLE_BITS
            self._constants.append(block.seen_at(WINDOW_STARTS[Space.CONST] + self._addresses[variable]))
        for number, function in enumerate(self._syntax.functions.values()):
            self._addresses[function] = FIRST_FUNCTION_ADDRESS + number * FUNCTION_SPACING
        for variable, values in self._syntax.data.items():
            self._initialise(variable, values)

    def launch(self, kernel: str, arguments: bytes, grid: Dim3, block: Dim3, shared: int) -> dict[str, int]:
        program = self._program(kernel)
        geometry = Geometry(grid, block, shared)
        check_limits(program, geometry, len(arguments))
        with self._heap.exclusive():
            try:
                return Launch(
                    program, self._heap, self._addresses, self._constants, geometry, arguments
                ).run()
            except MemoryError:
                raise KairoError(f"out of memory: the simulator cannot launch kernel '{kernel}'") from None

    def variable(self, symbol: str) -> tuple[int, int]:
        return next((held.address, each.size) for each, held in self._globals.items() if each.name == symbol)

    def unload(self) -> None:
        self._kernels = {}
        self._globals, self._constants = {}, []

    def _program(self, kernel: str) -> Program:
        if kernel not in self._kernels:
            raise KairoError(
                f"{self._syntax.name} has no kernel '{kernel}'; {suggest(kernel, self._kernels)}"
            )
        with compiling:
            if kernel not in self._programs:
                self._programs[kernel] = assemble(self._syntax, self._kernels[kernel])
            return self._programs[kernel]

    def _initialise(self, variable: Variable, values: dict[int, Literal | Pointer]) -> None:
        size = variable.storage.type_size
        image = bytearray(variable.size)
        try:
            for index, value in values.items():
                if (index + 1) * size > len(image):
                    raise PtxError("too many initial values")
                bits = self._initial_bits(variable, value) % (1 << 8 * size)
                image[index * size : (index + 1) * size] = bits.to_bytes(size, "little")
        except PtxError as error:
            raise KairoError(f"{self._syntax.name}:{variable.line}: '{variable.name}': {error}") from None
        self._heap.write(self._globals[variable].address, np.frombuffer(image, np.uint8))

    def _initial_bits(self, variable: Variable, value: Literal | Pointer) -> int:
        if variable.storage.type not in TYPES:
            raise PtxError(f"unsupported initialiser for .{variable.storage.type}")
        if not isinstance(value, Pointer):
            return literal_bits(value, TYPES[variable.storage.type])
        name = value.target.text
        target = self._syntax.functions.get(name) or self._syntax.scope.find(name)
        if not isinstance(target, Variable | Function) or target not in self._addresses:
            raise PtxError(f"'{name}' is not a global variable or a function")
        address = self._addresses[target] + value.target.offset
        if value.is_generic and isinstance(target, Variable):
            address += WINDOW_STARTS[Space[target.storage.space.upper()]]
        return address if value.shift is None else address >> value.shift & 0xFF
