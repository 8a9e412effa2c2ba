"""Makes a kernel of the constructors, and one of the destructors, which the loader launches once each.

Calling them from each kernel would run them again in every thread. LLVM's own lowering leaves arrays for a
linker.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule

_LISTS = {"llvm.global_ctors": ("nvptx$device$init", 1), "llvm.global_dtors": ("nvptx$device$fini", -1)}


def run(module: LlvmModule) -> None:
    for variable in module.variables:
        if variable.name not in _LISTS:
            continue
        name, direction = _LISTS[variable.name]
        entries = [entry.operands for entry in variable.initializer.operands if entry.operands]
        entries.sort(key=lambda entry: entry[0].integer or 0)
        functions = [function for _, function, *_ in entries[::direction] if function.is_a("Function")]
        module.remove(variable)
        if not functions:
            module.remark(f"made no {name}, as its list is empty")
            continue
        if any(function.name == name for function in module.functions):
            module.refuse(f"the module has a function named {name} already")
        builder = module.new_kernel(name)
        for function in functions:
            builder.call(function)
        module.remark(f"{name} calls {', '.join(function.name for function in functions)}")
