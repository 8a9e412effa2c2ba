"""Gives a kernel a copy of each `byval` parameter that it writes to, or whose address escapes.

The parameter stays `byval`, since that is how callers pass it. Made this early, the copy can be broken up
into registers. LLVM's `nvptx-copy-byval-args` would not do: llc then copies its copy.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule, LlvmValue


def run(module: LlvmModule) -> None:
    for function in module.definitions:
        for place, parameter in enumerate(function.parameters, start=1):
            if not (type_ := function.by_value_type(place)):
                continue
            subject = f"parameter {place} of {function.name}"
            if not function.is_kernel:
                module.remark(f"left {subject}: each call of a device function passes a copy")
            elif function.setting("nvvm.grid_constant", place) is not None:
                module.remark(f"left {subject}: it is a grid constant")
            elif not (reason := _reason_to_copy(parameter)):
                module.remark(f"left {subject}: it is only read")
            else:
                alignment = function.attribute_number(place, "align") or module.alignment_of(type_)
                builder = module.before(function.blocks[0][0])
                copy = builder.alloca(type_, alignment)
                parameter.replace_with(copy)
                builder.copy(copy, parameter, module.size_of(type_), alignment)
                module.remark(f"copied {subject}: {reason}")


def _reason_to_copy(pointer: LlvmValue) -> str:
    for user in pointer.users:
        if user.opcode in ("getelementptr", "bitcast", "addrspacecast"):
            if reason := _reason_to_copy(user):
                return reason
        elif user.opcode == "store" and user.operands[0] != pointer:
            return "it is written"
        elif user.is_a("MemIntrinsic"):
            if user.operands[0] == pointer:
                return "it is written"
        elif user.opcode != "load":
            return "its address escapes"
    return ""
