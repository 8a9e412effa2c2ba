"""Aligns the module's arrays for vector accesses: to 16 bytes, or to 4 if they are smaller than that."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule, LlvmValue

_VECTOR, _WORD = 16, 4
_CONSTANT_BANK = 4


def run(module: LlvmModule) -> None:
    has_aligned = False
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
            variable.alignment = wanted
            module.remark(f"raised {variable.name} from {own} to {wanted}")
        has_aligned |= variable.alignment > _WORD and variable.type.address_space != _CONSTANT_BANK
    if has_aligned:
        _align_accesses(module)


def _align_accesses(module: LlvmModule) -> None:
    """Each would keep the alignment that it states. LLVM infers a better one only through no cast, and to
    remove the casts this early costs instructions, so that is done in a clone."""
    clone = module.clone()
    clone.optimise("function(infer-address-spaces,infer-alignment)")
    for access, inferred in zip(_accesses(module), _accesses(clone), strict=True):
        access.alignment = inferred.alignment


def _accesses(module: LlvmModule) -> list[LlvmValue]:
    return [each for function in module.definitions for each in function.instructions("load", "store")]


def _obstacle(variable: LlvmValue) -> str:
    if variable.is_declaration:
        return "it is defined elsewhere"
    if variable.type.address_space == _CONSTANT_BANK:
        return "instructions take their operands straight from the constant bank"
    if variable.linkage == "replaceable":
        return "another definition may replace it"
    return "its section fixes its layout" if variable.section else ""
