"""Has each device function copy its `byval` parameters as it starts.

With 32-bit pointers to the stack, LLVM 21 and 22 stop on any other use of such a parameter's address.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule


def run(module: LlvmModule) -> None:
    has_changed = False
    for function in (function for function in module.definitions if not function.is_kernel):
        for place, parameter in enumerate(function.parameters, start=1):
            if type_ := function.by_value_type(place):
                alignment = function.attribute_number(place, "align") or module.alignment_of(type_)
                words = module.words_of(type_)  # a long memcpy would become a loop
                builder = module.before(function.blocks[0][0])
                parameter.replace_with(copy := builder.alloca(type_, alignment))
                builder.store(builder.load(words, parameter, alignment), copy, alignment)
                has_changed = True
    if has_changed:
        module.optimise("function(sroa)")
