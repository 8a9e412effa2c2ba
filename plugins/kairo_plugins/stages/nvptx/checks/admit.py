"""Looks at a source before any pass does."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmFunction, LlvmModule

_MOST_THREADS, _MOST_BY_AXIS = 1024, (1024, 1024, 64)
_INTEGERS = ("i1", "i8", "i16", "i32", "i64", "i128")


def run(module: LlvmModule) -> None:
    for function in module.functions:
        if function.name.startswith("llvm.") and not function.is_intrinsic:
            module.refuse(f"LLVM has no intrinsic '{function.name}'", function.name)
        if function.setting("kernel") is not None:
            if not str(function.stored_type).startswith("void ") or any(u.callee for u in function.users):
                module.refuse(
                    f"the kernel '{function.name}' must return void, and cannot be called", function.name
                )
            function.make_kernel()
        if function.is_kernel:
            _check_kernel(module, function)


def _check_kernel(module: LlvmModule, kernel: LlvmFunction) -> None:
    for parameter in kernel.parameters:
        if parameter.type.kind == "integer" and str(parameter.type) not in _INTEGERS:
            module.refuse(
                f"the kernel '{kernel.name}' takes an {parameter.type}, which PTX lacks", kernel.name
            )
    most, exactly = (_threads(module, kernel, key) for key in ("maxntid", "reqntid"))
    if most and exactly and exactly > most:
        module.refuse(
            f"the kernel '{kernel.name}' has a reqntid of {exactly} threads, above its maxntid of {most}",
            "reqntid",
        )


def _threads(module: LlvmModule, kernel: LlvmFunction, key: str) -> int | None:
    if (stated := kernel.setting(f"nvvm.{key}")) is None:
        return None
    sizes, total = [int(word) if word.strip().isdecimal() else 0 for word in stated.split(",")], 1
    for size in sizes:
        total *= size
    fits = len(sizes) <= 3 and all(size <= most for size, most in zip(sizes, _MOST_BY_AXIS, strict=False))
    if not (fits and 1 <= total <= _MOST_THREADS):
        message = (
            f"no block can meet the launch bounds of '{kernel.name}', {key} = {stated}: "
            f"a block has from 1 to {_MOST_THREADS} threads, and at most {_MOST_BY_AXIS[2]} along z"
        )
        module.refuse(message, "__launch_bounds__" if module.options["is_cuda"] else key)
    return total
