"""Gives signed types to the instructions that depend on signs.

SPIR-V needs none, and MLIR writes none. But wgpu translates a module again, and takes signs from the types.
It also shifts only by 32-bit amounts.
"""

from kairo_plugins.targets.spirv.binary import Instruction, Module, Op

_SHIFTS = (Op.SHIFT_LEFT, Op.SHIFT_RIGHT, Op.SHIFT_RIGHT_SIGNED)
_SIGNED = (
    Op.FLOAT_TO_SIGNED, Op.SIGNED_TO_FLOAT, Op.SIGNED_CONVERT, Op.NEGATE, Op.SIGNED_DIVIDE,
    Op.SIGNED_REMAINDER, Op.GREATER, Op.GREATER_OR_EQUAL, Op.LESS, Op.LESS_OR_EQUAL, Op.SHIFT_RIGHT_SIGNED,
)  # fmt: skip
_SIGNED_OF_GLSL = (5, 39, 42)
"""SAbs, SMin and SMax."""


def state_signs(module: Module) -> None:
    widths = {words[0]: words[1] for words in module.words_of(Op.TYPE_INT)}
    signed, word = {unsigned: module.new_id() for unsigned in widths}, min(widths, key=widths.__getitem__)
    type_of = {w[1]: w[0] for op, w in module.instructions if _may_give_a_value(op) and w and w[0] in widths}
    mended: list[Instruction] = []

    def made(op: int, type_: int, *operands: int) -> int:
        mended.append(Instruction(op, (type_, result := module.new_id(), *operands)))
        return result

    for op, words in module.instructions:
        if op in _SHIFTS and type_of[words[3]] != word:
            words = (*words[:3], made(Op.UNSIGNED_CONVERT, word, words[3]))
        if op in _SIGNED or (op == Op.EXTENDED and words[3] in _SIGNED_OF_GLSL):
            type_, result, *operands = words
            for k in range(2 * (op == Op.EXTENDED), len(operands) - (op in _SHIFTS)):
                if operands[k] in type_of:
                    operands[k] = made(Op.BITCAST, signed[type_of[operands[k]]], operands[k])
            words = (type_, result, *operands)
            if type_ in signed:
                op, words = Op.BITCAST, (type_, result, made(op, signed[type_], *operands))
        mended.append(Instruction(op, words))
        if op == Op.TYPE_INT:
            mended.append(Instruction(op, (signed[words[0]], words[1], 1)))
    module.instructions = mended


def _may_give_a_value(op: int) -> bool:
    """Of the others, some begin with a type too, or with a number that could be taken for one."""
    return op in (Op.UNDEFINED, Op.EXTENDED) or (op >= Op.CONSTANT and op != Op.DECORATE)
