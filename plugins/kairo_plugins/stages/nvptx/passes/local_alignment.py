"""Aligns the arrays on a thread's stack for vector accesses.

Those of more than 64 bytes get 128 only if `local_alignment` asks for it, as that can double a frame.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule

_VECTOR, _LARGE = 16, 64


def run(module: LlvmModule) -> None:
    has_changed = False
    for function in module.definitions:
        for alloca in function.instructions("alloca"):
            count, own = alloca.operands[0].integer, alloca.alignment
            if count == 1 and not alloca.stored_type.holds_array:
                continue
            size = module.size_of(alloca.stored_type) * (count or 0)
            subject = f"{alloca.name or f'{size} bytes'} in {function.name}"
            wanted = module.options["local_alignment"] if size > _LARGE else _VECTOR
            if size < _VECTOR:
                module.remark(
                    f"left {subject}: {'it is smaller than a vector' if count else 'its size varies'}"
                )
            elif own >= wanted:
                module.remark(f"left {subject}: it is aligned to {own} already")
            else:
                alloca.alignment, has_changed = wanted, True
                module.remark(f"raised {subject} from {own} to {wanted}")
    if has_changed:
        module.optimise("function(infer-alignment)")
