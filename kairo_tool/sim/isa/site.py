"""What the translation of one instruction works with: its operands as slots, and ways to emit ops."""

from collections.abc import Callable, Sequence

from kairo_tool.runtime.ptx_declarations import Variable
from kairo_tool.sim.isa.datatypes import TYPES, DataType, Modifiers, literal_bits
from kairo_tool.sim.isa.special import SPECIAL_REGISTERS
from kairo_tool.sim.isa.units import unit_of
from kairo_tool.sim.jit.formulas import Formula, Results
from kairo_tool.sim.jit.records import integers, wrapped
from kairo_tool.sim.jit.vectors import BOOL, U64, Scalar
from kairo_tool.sim.machine import state
from kairo_tool.sim.machine.code import Action, address_of
from kairo_tool.sim.machine.control import read_clock
from kairo_tool.sim.machine.state import Access, Op, Space
from kairo_tool.sim.program import Frame, Program, Special, Symbol
from kairo_tool.sim.syntax import Address, Group, Instruction, Literal, Name, Negated, Operand, PtxError

PRED = TYPES["pred"]

# What is added to an address in a state space to make it generic.
WINDOW_STARTS = {
    Space.GENERIC: 0,
    Space.GLOBAL: 0,
    Space.CONST: state.CONSTANT_WINDOW << state.WINDOW_BITS,
    Space.SHARED: state.SHARED_WINDOW << state.WINDOW_BITS,
    Space.LOCAL: state.LOCAL_WINDOW << state.WINDOW_BITS,
    Space.PARAM: state.PARAMETER_WINDOW << state.WINDOW_BITS,
}

_BLOCK_INDICES = {"%ctaid.x": state.BLOCK_X, "%ctaid.y": state.BLOCK_Y, "%ctaid.z": state.BLOCK_Z}
_CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")


class Site:
    def __init__(
        self, program: Program, frame: Frame, instruction: Instruction, modifiers: Modifiers
    ) -> None:
        self.program = program
        self.frame = frame
        self.instruction = instruction
        self.modifiers = modifiers
        self._first_op = len(program.ops)
        self._temporaries = 0
        self._guard: dict[str, int] = {}
        if isinstance(guard := instruction.guard, Negated):
            self._guard = {"guard": self.source(guard.predicate, PRED), "guard_flip": state.ALL_LANES}
        elif guard:
            self._guard = {"guard": self.source(guard, PRED)}

    def unsupported(self) -> PtxError:
        return PtxError(f"unsupported instruction '{self.instruction.mnemonic}'")

    # Operands

    def operands(self, count: int, optional: int = 0) -> tuple[Operand, ...]:
        operands = self.instruction.operands
        if not count <= len(operands) <= count + optional:
            wanted = f"{count} to {count + optional}" if optional else count
            raise PtxError(f"'{self.instruction.mnemonic}' takes {wanted} operand(s), not {len(operands)}")
        return operands

    def elements(self, operand: Operand, count: int) -> tuple[Operand, ...]:
        """The parts of `{a, b}`. A single one needs no braces."""
        items = operand.items if isinstance(operand, Group) else (operand,)
        if len(items) != count:
            raise PtxError(f"expected a vector of {count}, not {len(items)}")
        return items

    def pair(self, operand: Operand) -> tuple[Operand, ...]:
        """The parts of `a|b`, where `|b` may be left out."""
        return self.elements(operand, 2) if isinstance(operand, Group) else (operand, Name("_"))

    def immediate(self, operand: Operand, allowed: range | Sequence[int]) -> int:
        if not isinstance(operand, int) or operand not in allowed:
            choices = f"from {allowed[0]} to {allowed[-1]}" if isinstance(allowed, range) else f"in {allowed}"
            raise PtxError(f"expected a constant {choices}")
        return operand

    def variable(self, operand: Operand) -> Variable | None:
        symbol = self.instruction.scope.find(operand.text) if isinstance(operand, Name) else None
        return symbol if isinstance(symbol, Variable) else None

    def constant(self, value: int) -> int:
        return self.program.preset(value)

    def function_address(self, name: str) -> int:
        return self.program.preset(Symbol(self.program.module.functions[name]))

    def temporary(self) -> int:
        self._temporaries += 1
        return self.program.temporary(self._temporaries - 1)

    def source(self, operand: Operand, data_type: DataType) -> int:
        """The slot that holds an operand's value."""
        if isinstance(operand, Literal):
            return self.constant(literal_bits(operand, data_type))
        if isinstance(operand, Negated) and data_type == PRED:
            return self.derive("not", [(self.source(operand.predicate, PRED), BOOL)], lambda flag: ~flag)
        if not isinstance(operand, Name):
            raise PtxError("expected a register or a constant")
        variable = self.variable(operand)
        if variable is None:
            return self._builtin(operand)
        if variable.storage.space == "reg":
            slot, offset = self._register(variable, data_type), operand.offset
        else:
            _, slot, offset = self._address_of(variable, operand.offset)
        if offset:
            return self.derive("add", [(slot, U64), (self.constant(offset), U64)], lambda a, b: a + b)
        return slot

    def target(self, operand: Operand, data_type: DataType) -> int:
        if operand == Name("_"):
            return state.SINK
        variable = self.variable(operand)
        if variable is None and isinstance(operand, Name):
            raise PtxError(f"'{operand.text}' is not a declared register")
        if variable is None or variable.storage.space != "reg" or operand != Name(variable.name):
            raise PtxError("expected a register for the result")
        return self._register(variable, data_type)

    def access(self, operand: Operand, space: Space, size: int, **fields: object) -> Access:
        """How to reach `size` bytes at an operand in brackets."""
        if not isinstance(operand, Address):
            raise PtxError("expected an address in brackets")
        if space == Space.PARAM:
            fields["may_be_unwritten"] = True  # padding is copied too
        variable = self.variable(Name(operand.base)) if operand.base else None
        offset, mask = operand.offset, -1
        if operand.base is None:
            slot = self.constant(0)
        elif variable is None:
            raise PtxError(f"'{operand.base}' is not declared")
        elif variable.storage.space == "reg":
            slot = self._register(variable, TYPES["u64" if variable.size == 8 else "u32"])
            mask = wrapped((1 << 8 * variable.size) - 1)
            if space == Space.PARAM and not self.frame.function.is_kernel:
                space = Space.LOCAL
        else:
            declared = variable.storage.space
            if space not in (Space.GENERIC, Space[declared.upper()]):
                raise PtxError(f"'{variable.name}' is in .{declared}, not .{space.name.lower()}")
            space, slot, offset = self._address_of(variable, offset)
        window = WINDOW_STARTS[space]
        return Access(
            register=slot, offset=wrapped(offset), mask=mask, window=window, space=space, size=size, **fields
        )

    def _register(self, variable: Variable, data_type: DataType) -> int:
        declared = variable.storage.type
        if variable.shape or variable.storage.vector > 1 or variable.size > 8:
            raise PtxError(f"unsupported register '{variable.name}': it is not a scalar of up to 64 bits")
        # Only moves to and from memory, and conversions, take registers wider than their type.
        may_be_wider = self.instruction.opcode in ("ld", "ldu", "st", "cvt", "suld", "sust")
        surplus = 8 * variable.size - data_type.scalar.bits
        if (declared == "pred") != (data_type == PRED) or surplus < 0:
            raise PtxError(f"'{variable.name}' is a .{declared}, which cannot be used as .{data_type.name}")
        if surplus and not may_be_wider and data_type != PRED:
            raise PtxError(f"'{variable.name}' is a .{declared}, which is too wide for .{data_type.name}")
        return self.program.register(self.frame, variable)

    def _builtin(self, name: Name) -> int:
        if name.text in self.program.module.functions and not name.offset:
            return self.function_address(name.text)
        if name.text in _BLOCK_INDICES and not name.offset:
            return _BLOCK_INDICES[name.text]
        if name.text in SPECIAL_REGISTERS and not name.offset:
            return self.program.preset(Special(name.text))
        if name.text in _CLOCKS and not name.offset:
            self.act(read_clock, [slot := self.temporary()])
            return slot
        raise PtxError(f"'{name.text}' is not declared, nor a special register that is supported")

    def _address_of(self, variable: Variable, offset: int) -> tuple[Space, int, int]:
        """A variable's state space, and a slot and an offset that add up to its address there."""
        program = self.program
        if variable in self.frame.offsets:
            return Space.LOCAL, state.FRAME, self.frame.offsets[variable] + offset
        if variable in program.parameter_offsets:
            return Space.PARAM, self.constant(program.parameter_offsets[variable] + offset), 0
        if variable.storage.space == "shared":
            number = program.shared.setdefault(variable if variable.size else None, len(program.shared))
            return Space.SHARED, self.constant((number << state.VARIABLE_BITS) + offset), 0
        return Space[variable.storage.space.upper()], program.preset(Symbol(variable, offset)), 0

    # Ops

    def act(self, action: Action, operands: Sequence[int] = (), **fields: object) -> None:
        self._emit(Op(action=address_of(action), operands=integers(operands), **fields))

    def formula_op(
        self,
        sources: Sequence[tuple[int, Scalar]],
        targets: Sequence[int],
        compute: Callable[..., Results],
        step: str = "",
    ) -> Op:
        """`compute` may depend on the mnemonic, the sources' types and `step`, and on nothing else."""
        key = f"{self.instruction.mnemonic} {step}"
        formula = Formula(key, tuple(scalar for _, scalar in sources), compute, self.modifiers.rounding)
        return self.program.formula_op(formula, [*(slot for slot, _ in sources), *targets])

    def compute(
        self,
        sources: Sequence[tuple[int, Scalar]],
        targets: Sequence[int],
        compute: Callable[..., Results],
        step: str = "",
        flops: int = 0,
    ) -> None:
        op = self.formula_op(sources, targets, compute, step)
        op.flops = flops
        self._emit(op)

    def derive(
        self, step: str, sources: Sequence[tuple[int, Scalar]], compute: Callable[..., Results]
    ) -> int:
        """Compute a temporary."""
        slot = self.temporary()
        self.compute(sources, [slot], compute, step)
        return slot

    def sources(self, operands: Sequence[Operand], types: Sequence[DataType]) -> list[tuple[int, Scalar]]:
        return [
            (self.source(operand, kind), kind.scalar) for operand, kind in zip(operands, types, strict=True)
        ]

    def compute_operands(
        self, types: Sequence[DataType], compute: Callable[..., Results], flops: int = 0
    ) -> None:
        """Compute the first operand from the others."""
        result, *operands = self.operands(len(types))
        self.compute(self.sources(operands, types[1:]), [self.target(result, types[0])], compute, flops=flops)

    def _emit(self, op: Op) -> None:
        if len(self.program.ops) == self._first_op:
            op.instructions, op.unit = 1, unit_of(self.instruction.mnemonic)
        for name, value in self._guard.items():
            setattr(op, name, value)
        self.program.ops.append(op)
        self.program.lines.append(self.instruction.line)
