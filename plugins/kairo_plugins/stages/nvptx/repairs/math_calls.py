"""Under `fast_math`, calls libdevice's approximate functions in the places where nvcc does."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule

_WITH_FAST_FORMS = (
    "sinf",
    "cosf",
    "tanf",
    "sincosf",
    "logf",
    "log2f",
    "log10f",
    "expf",
    "exp10f",
    "powf",
    "tanhf",
)


def run(module: LlvmModule) -> None:
    for function in module.functions if module.options["fast_math"] else ():
        if function.is_declaration and (name := function.name.removeprefix("__nv_")) in _WITH_FAST_FORMS:
            function.replace_with(module.declare(f"__nv_fast_{name}", like=function))
