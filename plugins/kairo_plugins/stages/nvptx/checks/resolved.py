"""Looks at what the optimiser has left. A module is loaded by itself, so nothing is linked to it later."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule

_OF_THE_DRIVER = ("vprintf", "malloc", "free", "__assertfail", "__nvvm_reflect")
_SHARED = 3


def run(module: LlvmModule) -> None:
    functions = [f for f in module.functions if not f.is_intrinsic and f.name not in _OF_THE_DRIVER]
    variables = [variable for variable in module.variables if variable.type.address_space != _SHARED]
    for symbol in (*functions, *variables):
        if symbol.is_declaration and symbol.users:
            module.refuse(
                f"'{symbol.name}' is used, but is not defined in this module or in libdevice", symbol.name
            )
