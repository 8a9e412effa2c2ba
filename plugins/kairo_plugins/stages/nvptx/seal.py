"""A script that runs on a linked module before any pass: nothing more will be linked to it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule


def run(module: LlvmModule) -> None:
    limit = module.options["max_registers"]
    for function in module.definitions:
        if not function.is_kernel and module.options["is_whole"]:
            module.internalise(function)
        if function.is_kernel and limit and function.setting("nvvm.maxnreg") is None:
            module.set_setting(function, "nvvm.maxnreg", str(limit))
    if not module.options["fast_math"]:
        _ask_for_exact_roots(module)


def _ask_for_exact_roots(module: LlvmModule) -> None:
    """libdevice asks how exact its square roots are to be, and LLVM would answer: approximate."""
    for call in (user for f in module.functions if f.name == "__nvvm_reflect" for user in f.users):
        question = call.operands[0].objects().pop()
        if question.is_a("GlobalVariable") and question.initializer.string == "__CUDA_PREC_SQRT":
            call.replace_with(module.integer(call.type, 1))
