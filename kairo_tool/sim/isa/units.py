"""Which of a multiprocessor's units an instruction is issued to."""

from enum import IntEnum


class Unit(IntEnum):
    F32 = 0
    F64 = 1
    INTEGER = 2
    """Also moves, logic, comparisons and control."""
    TENSOR = 3
    MEMORY = 4
    SPECIAL = 5


_OF_OPCODES = {
    **dict.fromkeys(("mma", "wmma"), Unit.TENSOR),
    **dict.fromkeys(
        ("ld", "ldu", "st", "atom", "red", "cp", "prefetch", "ldmatrix", "stmatrix"), Unit.MEMORY
    ),
    **dict.fromkeys(("shfl", "tex", "suld", "sust"), Unit.MEMORY),
    **dict.fromkeys(("rcp", "sqrt", "rsqrt", "sin", "cos", "lg2", "ex2", "tanh"), Unit.SPECIAL),
}
_ARITHMETIC = ("add", "sub", "mul", "fma", "mad")


def unit_of(mnemonic: str) -> Unit:
    opcode, *words = mnemonic.split(".")
    is_float = any(word.startswith(("f16", "bf16", "f32", "f64")) for word in words)
    if opcode == "wmma" and "mma" not in words:
        return Unit.MEMORY
    if opcode == "ld" and "param" in words:  # an operand, to the hardware
        return Unit.INTEGER
    if opcode in _OF_OPCODES or not is_float:
        return _OF_OPCODES.get(opcode, Unit.INTEGER)
    if "f64" in words and opcode in (*_ARITHMETIC, "div", "cvt"):
        return Unit.F64
    return Unit.F32 if opcode in _ARITHMETIC else Unit.SPECIAL if opcode == "div" else Unit.INTEGER
