"""Gives a kernel a copy of each `byval` parameter that it writes to, or whose address escapes.

The parameter stays `byval`, since that is how callers pass it. Made this early, the copy can be broken up
into registers. One that cannot is left to llc, as the writes may be gone by then. LLVM's
`nvptx-copy-byval-args` would not do: llc then copies its copy.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import starmap
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule, LlvmValue

_DERIVING = ("getelementptr", "bitcast", "addrspacecast")


def run(module: LlvmModule) -> None:
    for function in module.definitions:
        for place, parameter in enumerate(function.parameters, start=1):
            if not (type_ := function.by_value_type(place)):
                continue
            subject, uses = f"parameter {place} of {function.name}", list(_uses(parameter, set()))
            if not function.is_kernel:
                module.remark(f"left {subject}: each call of a device function passes a copy")
            elif function.setting("nvvm.grid_constant", place) is not None:
                module.remark(f"left {subject}: it is a grid constant")
            elif not (reason := next(filter(None, starmap(_reason_to_copy, uses)), "")):
                module.remark(f"left {subject}: it is only read")
            elif any(_is_indexing(user) for user, _ in uses):
                module.remark(f"left {subject}: a variable indexes it, which would keep a copy on the stack")
            else:
                alignment = function.attribute_number(place, "align") or module.alignment_of(type_)
                builder = module.before(function.blocks[0][0])
                copy = builder.alloca(type_, alignment)
                parameter.replace_with(copy)
                builder.copy(copy, parameter, module.size_of(type_), alignment)
                module.remark(f"copied {subject}: {reason}")


def _uses(pointer: LlvmValue, seen: set[LlvmValue]) -> Iterator[tuple[LlvmValue, LlvmValue]]:
    """Each user of a pointer or of one made from it, with that pointer.

    It follows calls, since a copy for a method that only reads would put a whole table on the stack.
    """
    if pointer in seen:
        return
    seen.add(pointer)
    for user in pointer.users:
        if (aliases := _passed_on(user, pointer)) is None:
            yield user, pointer
            aliases = [user] if user.opcode in _DERIVING else []
        for alias in aliases:
            yield from _uses(alias, seen)


def _passed_on(user: LlvmValue, pointer: LlvmValue) -> list[LlvmValue] | None:
    """What the pointer becomes, if `user` only hands it to a function, or to a variable of clang's."""
    if (callee := user.called_definition) and not callee.is_variadic:
        pairs = enumerate(zip(user.operands, callee.parameters, strict=False), start=1)
        return [own for k, (value, own) in pairs if value == pointer and not callee.by_value_type(k)]
    if user.opcode == "store" and user.operands[0] == pointer and user.operands[1].opcode == "alloca":
        loads = [other for other in user.operands[1].users if other != user]
        return loads if all(load.opcode == "load" for load in loads) else None
    return None


def _reason_to_copy(user: LlvmValue, pointer: LlvmValue) -> str:
    if user.is_a("MemIntrinsic"):
        return "it is written" if user.operands[0] == pointer else ""
    if user.opcode == "store" and user.operands[0] != pointer:
        return "it is written"
    return "" if user.opcode in ("load", *_DERIVING) else "its address escapes"


def _is_indexing(user: LlvmValue) -> bool:
    return user.opcode == "getelementptr" and any(index.integer is None for index in user.operands[1:])
