"""Unrolls a loop such as `for (int i = thread; i < n; i += threads) sum += x[i]` four times, as nvcc does.

LLVM leaves it, since its number of turns takes a division. Each load then waits for the one before.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule, LlvmValue

_TIMES, _MOST_INSTRUCTIONS, _SHARED = 4, 16, 3
_ONLY_WHERE_ASKED = "no-partial;no-runtime;no-peeling;no-upperbound;full-unroll-max=0"


def run(module: LlvmModule) -> None:
    loops = [block for function in module.definitions for block in function.blocks if _gains(block)]
    for block in loops:
        module.set_loop_hint(block[-1], "llvm.loop.unroll.count", _TIMES)
    if loops:
        module.optimise(f"function(loop-unroll<{_ONLY_WHERE_ASKED}>)")


def _gains(block: list[LlvmValue]) -> bool:
    """Whether it is a whole, short loop with a variable step, which reads global memory and writes none."""
    if len(block) > _MOST_INSTRUCTIONS or block[0].opcode != "phi":
        return False
    if any("unroll" in hint for hint in block[-1].loop_hints) or any(map(_may_write, block)):
        return False
    loads = (each.operands[0] for each in block if each.opcode == "load")
    reads_global = any(source.type.address_space != _SHARED for place in loads for source in place.objects())
    return reads_global and any(_has_variable_step(each, block) for each in block if each.opcode == "phi")


def _may_write(instruction: LlvmValue) -> bool:
    if instruction.opcode == "call":
        return not instruction.callee.startswith(
            ("llvm.fabs", "llvm.fma", "llvm.max", "llvm.min", "llvm.nvvm.f")
        )
    return instruction.opcode in ("store", "atomicrmw", "cmpxchg", "fence")


def _has_variable_step(phi: LlvmValue, block: list[LlvmValue]) -> bool:
    """The turns cannot be counted if the counter may wrap."""
    sums = (
        value.operands
        for value, _ in phi.incoming
        if " = add nsw " in str(value).replace("nuw ", "") and value in block
    )
    return any(
        phi in terms and any(term.integer is None and term not in block for term in terms) for terms in sums
    )
