"""A parsed PTX module."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from kairo_tool.runtime.ptx_declarations import Variable


class PtxError(Exception):
    """Something is wrong with a statement. Whoever knows its line reports it as a `KairoError`."""


@dataclass(frozen=True)
class Name:
    """A register, variable, label or function, perhaps with an offset added."""

    text: str
    offset: int = 0


@dataclass(frozen=True)
class FloatBits:
    """A float given by its bits, such as 0f3F800000."""

    bits: int
    width: int


@dataclass(frozen=True)
class Negated:
    predicate: Name


@dataclass(frozen=True)
class Address:
    base: str | None
    offset: int


@dataclass(frozen=True)
class Group:
    """Operands in braces or parentheses, or joined by a bar."""

    items: tuple["Operand", ...]


Literal = int | float | FloatBits
Operand = Name | Literal | Negated | Address | Group


@dataclass(frozen=True)
class Pointer:
    """An address in an initialiser, or only the byte of it at `shift`."""

    target: Name
    is_generic: bool
    shift: int | None = None


@dataclass(frozen=True)
class Label:
    position: int  # of the next instruction in its function


@dataclass(frozen=True)
class BranchTargets:
    labels: tuple[str, ...]


Symbol = Variable | Label | BranchTargets

_NUMBERED = re.compile(r"(0|[1-9]\d{0,8})")


@dataclass(eq=False)
class Scope:
    parent: "Scope | None" = None
    symbols: dict[str, Symbol] = field(default_factory=dict)
    families: dict[str, tuple[Variable, int]] = field(default_factory=dict)  # from `%r<12>`

    def find(self, name: str) -> Symbol | None:
        scope: Scope | None = self
        while scope is not None:
            if symbol := scope.symbols.get(name) or scope._family_member(name):
                return symbol
            scope = scope.parent
        return None

    def _family_member(self, name: str) -> Variable | None:
        for prefix, (family, count) in self.families.items():
            number = name[len(prefix) :]
            if name.startswith(prefix) and _NUMBERED.fullmatch(number) and int(number) < count:
                member = self.symbols[name] = Variable(name, family.storage, (), family.line)
                return member
        return None


@dataclass(frozen=True)
class Instruction:
    mnemonic: str  # the opcode with its modifiers
    operands: tuple[Operand, ...]
    guard: Name | Negated | None
    scope: Scope
    line: int

    @property
    def opcode(self) -> str:
        return self.mnemonic.partition(".")[0]


@dataclass(eq=False)
class Function:
    name: str
    is_kernel: bool
    results: list[Variable]
    parameters: list[Variable]
    line: int
    bounds: dict[str, list[int]] = field(default_factory=dict)  # .maxntid and the like
    body: list[Instruction] = field(default_factory=list)  # ends with `ret`; empty if only declared
    variables: list[Variable] = field(default_factory=list)  # of all its scopes, registers aside

    @cached_property
    def swap_operands(self) -> set[Operand]:
        """The addresses and expected values of its `atom.cas` instructions, and what is moved to those."""
        found = {operand for step in self.body if ".cas" in step.mnemonic for operand in step.operands[1:3]}
        for step in reversed(self.body):
            if step.opcode == "mov" and found.intersection(step.operands[:1]):
                found.update(step.operands[1:])
        return found


@dataclass(eq=False)
class Module:
    name: str
    lines: list[str]
    version: float = 0  # of PTX
    architecture: int = 0  # 80 for sm_80
    functions: dict[str, Function] = field(default_factory=dict)
    scope: Scope = field(default_factory=Scope)
    # Every .global and .const variable, with its initial values by element index.
    data: dict[Variable, dict[int, Literal | Pointer]] = field(default_factory=dict)

    def source_line(self, line: int) -> str:
        return " ".join(self.lines[line - 1].split())[:200]

    @cached_property
    def address_taken(self) -> list[Function]:
        """The defined functions that a pointer could refer to."""
        names = {
            value.target.text
            for values in self.data.values()
            for value in values.values()
            if isinstance(value, Pointer)
        }
        names.update(
            operand.text
            for function in self.functions.values()
            for instruction in function.body
            if instruction.opcode != "call"
            for operand in instruction.operands
            if isinstance(operand, Name)
        )
        return [f for name, f in self.functions.items() if name in names and f.body and not f.is_kernel]
