"""Reads and writes a SPIR-V binary. The numbers are those of its specification."""

import struct
from enum import IntEnum
from typing import NamedTuple

_HEADER_WORDS, _BOUND = 5, 3
_WORKGROUP, _LOCAL_SIZE = 4, 17


class Op(IntEnum):
    UNDEFINED = 1
    EXTENDED = 12
    ENTRY_POINT = 15
    EXECUTION_MODE = 16
    TYPE_INT = 21
    TYPE_FLOAT = 22
    TYPE_ARRAY = 28
    TYPE_STRUCT = 30
    TYPE_POINTER = 32
    CONSTANT = 43
    FUNCTION = 54
    VARIABLE = 59
    ACCESS_CHAIN = 65
    DECORATE = 71
    FLOAT_TO_SIGNED = 110
    SIGNED_TO_FLOAT = 111
    UNSIGNED_CONVERT = 113
    SIGNED_CONVERT = 114
    BITCAST = 124
    NEGATE = 126
    SIGNED_DIVIDE = 135
    SIGNED_REMAINDER = 138
    GREATER = 173
    GREATER_OR_EQUAL = 175
    LESS = 177
    LESS_OR_EQUAL = 179
    SHIFT_RIGHT = 194
    SHIFT_RIGHT_SIGNED = 195
    SHIFT_LEFT = 196


class Instruction(NamedTuple):
    op: int
    words: tuple[int, ...]


class Module:
    def __init__(self, binary: bytes) -> None:
        words = struct.unpack(f"<{len(binary) // 4}I", binary)
        self.header: list[int] = list(words[:_HEADER_WORDS])
        self.instructions, at = list[Instruction](), _HEADER_WORDS
        while at < len(words):
            count, op = divmod(words[at], 1 << 16)
            self.instructions.append(Instruction(op, words[at + 1 : at + count]))
            at += count

    def __bytes__(self) -> bytes:
        body = (word for op, words in self.instructions for word in ((len(words) + 1) << 16 | op, *words))
        words = [*self.header, *body]
        return struct.pack(f"<{len(words)}I", *words)

    def types(self) -> list[str]:
        kinds = (("i", Op.TYPE_INT), ("f", Op.TYPE_FLOAT))
        return sorted({f"{letter}{words[1]}" for letter, op in kinds for words in self.words_of(op)})

    def kernels(self) -> dict[str, dict[str, int]]:
        """Each one's threads, and its bytes of workgroup memory."""
        constants = {words[1]: words[2] for words in self.words_of(Op.CONSTANT)}
        threads = {
            words[0]: words[2] for words in self.words_of(Op.EXECUTION_MODE) if words[1] == _LOCAL_SIZE
        }
        sizes, used, function = dict[int, int](), dict[int, set[int]](), 0
        for op, words in self.instructions:
            if op in (Op.TYPE_INT, Op.TYPE_FLOAT):
                sizes[words[0]] = words[1] // 8
            elif op == Op.TYPE_ARRAY:
                sizes[words[0]] = sizes[words[1]] * constants[words[2]]
            elif op == Op.TYPE_STRUCT or (op == Op.TYPE_POINTER and words[1] == _WORKGROUP):
                sizes[words[0]] = sizes.get(words[-1], 0)
            elif op == Op.FUNCTION:
                used[function := words[1]] = set()
            elif op == Op.ACCESS_CHAIN:
                used[function].add(words[2])
        shared = {words[1]: sizes[words[0]] for words in self.words_of(Op.VARIABLE) if words[2] == _WORKGROUP}
        return {
            struct.pack(f"<{len(name)}I", *name).partition(b"\0")[0].decode(): {
                "threads": threads[function],
                "shared": sum(shared.get(variable, 0) for variable in used[function]),
            }
            for _, function, *name in self.words_of(Op.ENTRY_POINT)
        }

    def words_of(self, op: Op) -> list[tuple[int, ...]]:
        return [instruction.words for instruction in self.instructions if instruction.op == op]

    def new_id(self) -> int:
        self.header[_BOUND] += 1
        return self.header[_BOUND] - 1
