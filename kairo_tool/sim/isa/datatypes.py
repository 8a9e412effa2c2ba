"""PTX's types, and the modifiers that name them."""

import struct
from dataclasses import dataclass

from kairo_tool.sim.isa.minifloats import BF16, E4M3, E5M2, F16, TF32, Minifloat
from kairo_tool.sim.jit.vectors import BOOL, F32, F64, Scalar
from kairo_tool.sim.syntax import FloatBits, Literal, PtxError


@dataclass(frozen=True)
class DataType:
    name: str
    scalar: Scalar  # as a formula receives it; a minifloat or a pair arrives as bits
    minifloat: Minifloat | None = None
    count: int = 1

    @property
    def is_float(self) -> bool:
        return self.name.startswith("f") or self.minifloat is not None


_ALL_TYPES = [
    DataType("pred", BOOL),
    *(DataType(f"{kind}{bits}", Scalar(kind, bits)) for kind in "us" for bits in (4, 8, 16, 32, 64)),
    *(DataType(f"b{bits}", Scalar("u", bits)) for bits in (8, 16, 32, 64)),
    *(DataType(f"{kind}16x2", Scalar("u", 32), count=2) for kind in "us"),
    DataType("f32", F32),
    DataType("f32x2", Scalar("u", 64), count=2),
    DataType("f64", F64),
    *(
        DataType(name + "x2" * (count - 1), Scalar("u", count * minifloat.bits), minifloat, count)
        for name, minifloat in {"f16": F16, "bf16": BF16, "e4m3": E4M3, "e5m2": E5M2}.items()
        for count in (1, 2)
    ),
    DataType("tf32", Scalar("u", 32), TF32),
]
TYPES = {data_type.name: data_type for data_type in _ALL_TYPES}

# Choices for the patterns of the table.
SIGNED = "s16|s32|s64"
INTEGER = f"{SIGNED}|u16|u32|u64"
BITS = "b16|b32|b64"
HALF = "f16|f16x2"
BRAIN = "bf16|bf16x2"
ROUNDING = "rn|rz|rm|rp"


class Modifiers(tuple[str, ...]):
    """The words that follow an opcode."""

    @property
    def types(self) -> list[DataType]:
        return [TYPES[word] for word in self if word in TYPES]

    @property
    def type(self) -> DataType:
        return self.types[-1]

    @property
    def rounding(self) -> str:
        return self.among(f"{ROUNDING}|rna") or "rn"

    def among(self, choices: str) -> str:
        """The first that is one of `a|b|c`, or else ""."""
        return next((word for word in self if word in choices.split("|")), "")


def literal_bits(literal: Literal, data_type: DataType) -> int:
    """How a constant is stored as a type."""
    scalar = data_type.scalar
    if isinstance(literal, FloatBits):
        if literal.width == scalar.bits:
            return literal.bits
        format_code = "<f" if literal.width == 32 else "<d"
        literal = struct.unpack(format_code, literal.bits.to_bytes(literal.width // 8, "little"))[0]
    if isinstance(literal, int) and scalar.kind != "f":
        return int(literal != 0) if scalar == BOOL else literal % (1 << scalar.bits)
    if scalar.kind != "f":
        raise PtxError(f"a floating-point constant cannot be a .{data_type.name}")
    try:
        return int.from_bytes(struct.pack("<f" if scalar == F32 else "<d", literal), "little")
    except OverflowError:
        raise PtxError(f"{literal} is too large for .{data_type.name}") from None
