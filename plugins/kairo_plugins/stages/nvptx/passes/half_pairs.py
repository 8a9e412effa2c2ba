"""Splits and joins the halves of a 32-bit word as a vector of two, which is one `mov.b32` in PTX.

LLVM writes the arrays of halves in a loaded `int4` with shifts, at up to four instructions a pair.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule, LlvmValue


def run(module: LlvmModule) -> None:
    has_changed = False
    for function in module.definitions:
        if " to i16" not in (text := str(function)) and "zext i16" not in text:
            continue  # far quicker than looking at each instruction
        instructions = list(function.instructions())
        splits = sum(_split(module, each) for each in instructions if each.opcode == "lshr")
        joins = sum(_join(module, each) for each in instructions if each.opcode == "or")
        if splits or joins:
            module.remark(f"split {splits} words and joined {joins} in {function.name}")
            has_changed = True
    if has_changed:
        module.optimise("function(dce)")


def _cuts(word: LlvmValue) -> list[LlvmValue]:
    return [user for user in word.users if user.opcode == "trunc" and str(user.type) == "i16"]


def _split(module: LlvmModule, shift: LlvmValue) -> bool:
    word, places = shift.operands
    lows, highs = [cut for cut in _cuts(word) if cut.block == shift.block], _cuts(shift)
    if str(word.type) != "i32" or places.integer != 16 or not lows or highs != shift.users:
        return False
    for lane, cuts in enumerate((lows, highs)):
        for cut in cuts:
            builder = module.before(cut)
            cut.replace_with(builder.lane(builder.bits_as(word, cut.type.vector(2)), lane))
    return True


def _half_in(word: LlvmValue) -> LlvmValue | None:
    return word.operands[0] if word.opcode == "zext" and str(word.operands[0].type) == "i16" else None


def _join(module: LlvmModule, union: LlvmValue) -> bool:
    for shifted, other in (union.operands, union.operands[::-1]) if str(union.type) == "i32" else ():
        is_high = shifted.opcode == "shl" and shifted.operands[1].integer == 16
        if is_high and (high := _half_in(shifted.operands[0])) and (low := _half_in(other)):
            builder = module.before(union)
            union.replace_with(builder.bits_as(builder.vector([low, high]), union.type))
            return True
    return False
