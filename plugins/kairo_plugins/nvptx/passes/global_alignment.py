"""Aligns the module's arrays for vector accesses: to 16 bytes, or to 4 if they are smaller than that."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule, LlvmValue

_VECTOR, _WORD = 16, 4


def run(module: LlvmModule) -> None:
    has_changed = False
    for variable in module.variables:
        if variable.name.startswith("llvm.") or not variable.stored_type.holds_array:
            continue
        size, own = (
            module.size_of(variable.stored_type),
            variable.alignment or module.alignment_of(variable.stored_type),
        )
        wanted = _VECTOR if size >= _VECTOR else _WORD if size >= _WORD else 1
        if reason := _obstacle(variable) or (own >= wanted and f"it is aligned to {own} already"):
            module.remark(f"left {variable.name}: {reason}")
        else:
            variable.alignment, has_changed = wanted, True
            module.remark(f"raised {variable.name} from {own} to {wanted}")
    if has_changed:
        # Without this, each access would keep the alignment that it states.
        module.optimise("function(infer-alignment)")


def _obstacle(variable: LlvmValue) -> str:
    if variable.is_declaration:
        return "it is defined elsewhere"
    if variable.linkage == "replaceable":
        return "another definition may replace it"
    return "its section fixes its layout" if variable.section else ""
