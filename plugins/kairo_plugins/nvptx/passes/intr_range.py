"""Bounds the thread and block indices by the launch bounds, and folds what then cannot vary.

LLVM's `nvvm-intr-range` does the first. `sccp` does the second, which the warp's size needs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule

_REGISTER = "llvm.nvvm.read.ptx.sreg."
_RESULT = 0


def run(module: LlvmModule) -> None:
    module.optimise("function(nvvm-intr-range)")
    for function in module.definitions:
        reads = [call for call in function.instructions() if call.callee.startswith(_REGISTER)]
        bounded = {call.callee.removeprefix(_REGISTER) for call in reads if call.attribute(_RESULT, "range")}
        bounds = function.setting("nvvm.reqntid") or function.setting("nvvm.maxntid")
        if bounded and bounds:
            module.remark(f"bounded {', '.join(sorted(bounded))} in {function.name} by its {bounds} threads")
        elif reads:
            module.remark(
                f"left {function.name} with the hardware's own bounds: it has no tighter ones that apply"
            )
    module.optimise("function(sccp)")
