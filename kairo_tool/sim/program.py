"""A kernel, with the functions that it calls, in the form that the machine runs."""

from dataclasses import dataclass, field

from kairo_tool.runtime.ptx_declarations import Variable, lay_out
from kairo_tool.sim.jit.formulas import Formula
from kairo_tool.sim.jit.records import Array, integers
from kairo_tool.sim.machine.state import FIXED_REGISTERS, WARP_SIZE, Op, Routine, Values
from kairo_tool.sim.syntax import Function, Module


@dataclass(frozen=True)
class Special:
    """A register such as %tid.x."""

    name: str


@dataclass(frozen=True)
class Argument:
    """Some bytes of the kernel's parameters."""

    offset: int
    size: int
    is_signed: bool


@dataclass(frozen=True)
class Symbol:
    """The address of a global variable or a function."""

    target: Variable | Function
    offset: int = 0


# What a register holds throughout a launch.
Preset = int | Symbol | Special | Argument


@dataclass
class Frame:
    """A function's part of the program."""

    function: Function
    offsets: dict[Variable, int]
    size: int
    alignment: int
    routine: Routine = field(default_factory=Routine)
    registers: dict[Variable, int] = field(default_factory=dict)
    jumps: list[Array[int]] = field(default_factory=list)  # positions in the body, until they become pcs

    @classmethod
    def of(cls, function: Function) -> "Frame":
        variables = [] if function.is_kernel else function.results + function.parameters
        variables += function.variables
        # Arrays go last, so that running past their end leaves the frame and is caught.
        in_frame = [v for space in ("param", "local") for v in variables if v.storage.space == space]
        alignment = max((variable.storage.alignment for variable in in_frame), default=1)
        return cls(function, *lay_out(in_frame), alignment)


class Program:
    """It holds no address, so every load of the same PTX shares it."""

    def __init__(self, module: Module, kernel: Function) -> None:
        self.module = module
        self.kernel = kernel
        self.parameter_offsets, self.parameter_size = lay_out(kernel.parameters)
        self.frames: dict[Function, Frame] = {}
        self.ops: list[Op] = []
        self.lines: list[int] = []  # of each op
        self.code: Array[Op] | None = None
        self.formulas: list[tuple[Op, Formula]] = []
        self.register_count = FIXED_REGISTERS
        self.presets: dict[Preset, int] = {}
        self.shared: dict[Variable | None, int] = {}  # numbers the variables; None is dynamic memory
        self.stack_size = 0
        self.call_stack_words = 0
        self.largest_transfer = 0  # in bytes, of the arguments or results of a call
        self.barrier_count = 0
        self.copies_asynchronously = False
        self._temporaries: list[int] = []

    def new_register(self) -> int:
        self.register_count += 1
        return (self.register_count - 1) * WARP_SIZE

    def register(self, frame: Frame, variable: Variable) -> int:
        if variable not in frame.registers:
            frame.registers[variable] = self.new_register()
        return frame.registers[variable]

    def preset(self, value: Preset) -> int:
        if value not in self.presets:
            self.presets[value] = self.new_register()
        return self.presets[value]

    def temporary(self, number: int) -> int:
        """Registers that every instruction may use between its own steps."""
        while len(self._temporaries) <= number:
            self._temporaries.append(self.new_register())
        return self._temporaries[number]

    def formula_op(self, formula: Formula, slots: list[int]) -> Op:
        op = Op(operands=integers(slots))
        self.formulas.append((op, formula))
        return op

    def values(self, frame: Frame, variables: list[Variable]) -> Values:
        """Where the arguments or results of a call are: in the frame, or else in registers."""
        in_register = [variable not in frame.offsets for variable in variables]
        places = [frame.offsets[v] if v in frame.offsets else self.register(frame, v) for v in variables]
        sizes = [v.size if v in frame.offsets else min(v.size, 8) for v in variables]
        self.largest_transfer = max(self.largest_transfer, sum(sizes))
        return Values(
            count=len(variables),
            in_register=integers(in_register),
            places=integers(places),
            sizes=integers(sizes),
        )
