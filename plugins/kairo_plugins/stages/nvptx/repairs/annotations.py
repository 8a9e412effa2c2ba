"""Acts on the marks that the prelude puts on variables and kernels.

A `const` table moves to global memory, where nvcc has it, unless it is `__constant__`: clang puts them all in
the constant bank, which holds 64 KB. A mark that starts with "nvvm." becomes an attribute of its kernel.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule, LlvmValue

_GLOBAL, _SHARED, _CONSTANT = 1, 3, 4


def run(module: LlvmModule) -> None:
    constants: set[LlvmValue] = set()
    for marks in (variable for variable in module.variables if variable.name == "llvm.global.annotations"):
        for entry in marks.initializer.operands:
            marked, label, *_, arguments = (operand.objects().pop() for operand in entry.operands)
            key = label.initializer.string
            if key == "constant":
                constants.add(marked)
            elif key.startswith("nvvm.") and arguments.is_a("GlobalVariable"):
                numbers = (str(number.integer) for number in arguments.initializer.operands)
                module.set_setting(marked, key, ",".join(numbers))
        module.remove(marks)
    for variable in module.variables:
        is_in_bank = variable.type.address_space == _CONSTANT and not variable.is_declaration
        if is_in_bank and variable not in constants:
            module.move(variable, _GLOBAL)
        elif variable.type.address_space == _SHARED and variable.is_declaration:
            # Sources cast dynamic shared memory to vectors, since nvcc aligns it for them.
            variable.alignment = max(variable.alignment, 16)
