"""Values that stand for one number in each of several lanes. Computing with them writes LLVM IR."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from kairo_tool.sim.jit.engine import FunctionText

WIDTH = 8


@dataclass(frozen=True)
class Scalar:
    kind: str  # "u" for unsigned, "s" for signed or "f" for float
    bits: int

    @property
    def element(self) -> str:
        return f"i{self.bits}" if self.kind != "f" else {32: "float", 64: "double"}[self.bits]

    @property
    def vector(self) -> str:
        return f"<{WIDTH} x {self.element}>"

    @property
    def lowest(self) -> int:
        return -(1 << (self.bits - 1)) if self.kind == "s" else 0

    @property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1

    @property
    def doubled(self) -> "Scalar":
        return Scalar(self.kind, 2 * self.bits)

    @property
    def unsigned(self) -> "Scalar":
        return Scalar("u", self.bits)


BOOL = Scalar("u", 1)
U32, U64 = Scalar("u", 32), Scalar("u", 64)
S32, S64 = Scalar("s", 32), Scalar("s", 64)
F32, F64 = Scalar("f", 32), Scalar("f", 64)

Like: TypeAlias = "Vector | int | float"


def _operator(unsigned: str, signed: str = "", real: str = "") -> Callable[["Vector", Like], "Vector"]:
    def apply(left: "Vector", right: Like) -> "Vector":
        instruction = {"u": unsigned, "s": signed or unsigned, "f": real}[left.type.kind]
        result = BOOL if "cmp" in instruction else left.type
        return left.derive(result, f"{instruction} {left}, {left.like(right).name}")

    return apply


class Vector:
    """Operators follow the type of their left side. Shifts and divisions must be in range."""

    def __init__(self, text: FunctionText, scalar: Scalar, name: str) -> None:
        self.text = text
        self.type = scalar
        self.name = name

    def __str__(self) -> str:
        return f"{self.type.vector} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("lanes may differ: use `where`")

    __add__ = _operator("add", real="fadd")
    __sub__ = _operator("sub", real="fsub")
    __mul__ = _operator("mul", real="fmul")
    __truediv__ = _operator("udiv", "sdiv", "fdiv")
    __and__ = _operator("and")
    __or__ = _operator("or")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("lshr", "ashr")
    __lt__ = _operator("icmp ult", "icmp slt", "fcmp olt")
    __le__ = _operator("icmp ule", "icmp sle", "fcmp ole")
    __gt__ = _operator("icmp ugt", "icmp sgt", "fcmp ogt")
    __ge__ = _operator("icmp uge", "icmp sge", "fcmp oge")
    equals = _operator("icmp eq", real="fcmp oeq")
    differs = _operator("icmp ne", real="fcmp one")

    def __invert__(self) -> "Vector":
        return self ^ -1

    def __neg__(self) -> "Vector":
        return self.derive(self.type, f"fneg {self}") if self.type.kind == "f" else self.like(0) - self

    def __abs__(self) -> "Vector":
        return self.intrinsic("fabs") if self.type.kind == "f" else where(self < 0, -self, self)

    def is_nan(self) -> "Vector":
        return ~self.equals(self)

    def at_most(self, limit: Like) -> "Vector":
        return where(self > limit, limit, self)

    def at_least(self, limit: Like) -> "Vector":
        return where(self < limit, limit, self)

    def derive(self, scalar: Scalar, instruction: str) -> "Vector":
        return Vector(self.text, scalar, self.text.value(instruction))

    def like(self, value: Like) -> "Vector":
        """A value converted to this one's type."""
        if isinstance(value, Vector):
            return value.to(self.type)
        if self.type.kind == "f":
            literal = "0x" + struct.pack(">d", value).hex()
        else:
            literal = str(int(value) % (1 << self.type.bits))
        return Vector(self.text, self.type, f"splat ({self.type.element} {literal})")

    def to(self, scalar: Scalar) -> "Vector":
        """Convert the number. Integers wrap; a float is truncated and clamped to an integer."""
        source, signed = self.type, self.type.kind == "s"
        if source.element == scalar.element:
            return Vector(self.text, scalar, self.name)
        if source.kind == "f" and scalar.kind != "f":
            return self.derive(scalar, f"call {scalar.vector} @llvm.fpto{scalar.kind}i.sat({self})")
        if source.kind == "f":
            cast = "fpext" if scalar.bits > source.bits else "fptrunc"
        elif scalar.kind == "f":
            cast = "sitofp" if signed else "uitofp"
        else:
            cast = "trunc" if scalar.bits < source.bits else "sext" if signed else "zext"
        return self.derive(scalar, f"{cast} {self} to {scalar.vector}")

    def view(self, scalar: Scalar) -> "Vector":
        """The same bits as another type."""
        return self.derive(scalar, f"bitcast {self} to {scalar.vector}")

    def bits(self) -> "Vector":
        return self.view(self.type.unsigned)

    def intrinsic(self, name: str, *others: "Like | str") -> "Vector":
        """Call `llvm.<name>` on this value and others like it. A string is passed as it is."""
        arguments = [other if isinstance(other, str) else str(self.like(other)) for other in (self, *others)]
        return self.derive(self.type, f"call {self.type.vector} @llvm.{name}({', '.join(arguments)})")


def where(condition: Vector, chosen: Like, otherwise: Like) -> Vector:
    """Choose in each lane. At least one of the choices must be a vector."""
    model = chosen if isinstance(chosen, Vector) else otherwise
    assert isinstance(model, Vector)
    return model.derive(model.type, f"select {condition}, {model.like(chosen)}, {model.like(otherwise)}")
