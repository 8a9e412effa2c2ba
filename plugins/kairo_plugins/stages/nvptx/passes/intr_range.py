"""Bounds the thread indices by the launch bounds, and folds what then cannot vary.

LLVM's `nvvm-intr-range` does the first, but only for the reads in a kernel itself, and before any inlining.
In CUDA C++ there are none: `threadIdx.x` is a call. So this pass also bounds those of each device function
that only bounded kernels reach. `sccp` then folds, which the warp's size needs.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmFunction, LlvmModule

_REGISTER = "llvm.nvvm.read.ptx.sreg."
_RESULT = 0
_MOST_THREADS = 1024


def run(module: LlvmModule) -> None:
    if any(function.is_kernel and _threads(function) < _MOST_THREADS for function in module.definitions):
        module.optimise("always-inline")
    module.optimise("function(nvvm-intr-range)")
    most = _most_threads(module)
    for function in module.definitions:
        reads = [call for call in function.instructions("call") if call.callee.startswith(_REGISTER)]
        bounded = [call for call in reads if call.callee.removeprefix(_REGISTER)[:-2] in ("tid", "ntid")]
        if bounded and most[function] < _MOST_THREADS:
            for call in () if function.is_kernel else bounded:
                least = int(".ntid." in call.callee)
                call.add_attribute(_RESULT, module.range(least, least + most[function]))
            names = ", ".join(sorted({call.callee.removeprefix(_REGISTER) for call in bounded}))
            module.remark(f"bounded {names} in {function.name} by its {most[function]} threads")
        elif reads and function.is_kernel:
            module.remark(
                f"left {function.name} with the hardware's own bounds: it has no tighter ones that apply"
            )
    module.optimise("function(sccp)")


def _threads(kernel: LlvmFunction) -> int:
    bounds = kernel.setting("nvvm.reqntid") or kernel.setting("nvvm.maxntid") or str(_MOST_THREADS)
    return math.prod(map(int, bounds.split(",")))


def _most_threads(module: LlvmModule) -> dict[LlvmFunction, int]:
    """In any block that runs each function. One that others can call may be in a block of any size."""
    most = {function: _threads(function) if function.is_kernel else 0 for function in module.definitions}
    for function in (function for function in most if not function.is_kernel):
        is_called_only = all(
            user.callee == function.name and function not in user.operands[:-1] for user in function.users
        )
        if function.linkage not in ("internal", "private") or not is_called_only:
            most[function] = _MOST_THREADS
    calls = [(user.function, callee) for callee in most for user in callee.users if user.callee]
    while raised := [(caller, callee) for caller, callee in calls if most[callee] < most[caller]]:
        for caller, callee in raised:
            most[callee] = max(most[callee], most[caller])
    return {function: threads or _MOST_THREADS for function, threads in most.items()}
