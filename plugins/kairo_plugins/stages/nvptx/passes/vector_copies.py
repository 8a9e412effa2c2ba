"""Copies and clears a small struct in the widest pieces that its alignment allows.

For `y[k] = x[k]` of `float4`, clang writes a `memcpy`. llc would move 8 bytes at a time, and from 128 bytes
on, single bytes in a loop.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule, LlvmValue

_VECTOR, _WORD = 16, 4
_LOOPED, _LARGEST = 128, 256
"""Bytes. All of a copy is in registers at once."""


def run(module: LlvmModule) -> None:
    for intrinsic in module.functions:
        if intrinsic.name.startswith(("llvm.memcpy.", "llvm.memmove.", "llvm.memset.")):
            for call in intrinsic.users:
                _widen(module, call)


def _widen(module: LlvmModule, call: LlvmValue) -> None:
    to, source, count, is_volatile, _ = call.operands
    size, clears = count.integer, source.type.kind != "pointer"
    if not size or size > _LARGEST or is_volatile.integer or (clears and source.integer != 0):
        return
    alignments = [call.attribute_number(place, "align") or 1 for place in ((1,) if clears else (1, 2))]
    piece = math.gcd(size, _VECTOR, *alignments)
    if piece < (_WORD if size >= _LOOPED else _VECTOR):
        return
    builder, pieces = module.before(call), module.pieces(size, piece)
    builder.store(module.zero(pieces) if clears else builder.load(pieces, source, piece), to, piece)
    module.remark(f"moved {size} bytes in pieces of {piece} in {call.function.name}")
    call.erase()
