"""Passes and returns as plain words whatever holds a union with padding.

Clang gives a union the type of one member. A call copies only that member's fields, and so would lose what
another member keeps between them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmFunction, LlvmModule, LlvmType, LlvmValue

_FUNCTION = -1


def run(module: LlvmModule) -> None:
    if "union." not in str(module):
        return
    for function in module.definitions:
        for call in function.instructions("call"):
            _pass_words(module, call, len(call.operands) - 1)
            if _loses_bytes(module, call.type) and not call.assembly:
                _receive_words(module, call)
    for function in (function for function in module.functions if not function.is_kernel):
        _pass_words(module, function, len(function.parameters))
        if _loses_bytes(module, function.stored_type.result):
            _return_words(module, function)


def _loses_bytes(module: LlvmModule, type_: LlvmType, is_in_union: bool = False) -> bool:
    if type_.kind not in ("struct", "array"):
        return False
    is_in_union, members = is_in_union or str(type_).startswith(("%union.", '%"union.')), type_.members
    if is_in_union and module.size_of(type_) != sum(map(module.size_of, members)):
        return True
    return any(_loses_bytes(module, member, is_in_union) for member in set(members))


def _pass_words(module: LlvmModule, owner: LlvmValue, count: int) -> None:
    for place in range(1, count + 1):
        if (type_ := owner.by_value_type(place)) and _loses_bytes(module, type_):
            owner.add_attribute(place, module.by_value(module.words_of(type_)))


def _receive_words(module: LlvmModule, call: LlvmValue) -> None:
    """Clang stores the result, whole or member by member."""
    *arguments, callee = call.operands
    builder, alignment = module.before(call), module.alignment_of(call.type)
    new = builder.call(callee, arguments, call.called_type.returning(module.words_of(call.type)))
    _copy_attributes(call, new, _FUNCTION, *range(1, len(arguments) + 1))
    members = [user for user in call.users if user.is_a("ExtractValueInst")]
    for store in [user for value in (call, *members) for user in value.users if user.opcode == "store"]:
        value, place = store.operands
        module.before(store).store(
            new, place if value == call else place.operands[0], min(alignment, store.alignment)
        )
        store.erase()
    for unused in (*members, call):
        unused.erase()


def _return_words(module: LlvmModule, old: LlvmFunction) -> None:
    """Clang returns what it has just loaded."""
    words = module.words_of(old.stored_type.result)
    new = module.retyped(old, [parameter.type for parameter in old.parameters], words)
    _copy_attributes(old, new, *range(1, len(old.parameters) + 1))
    for parameter, own in zip(old.parameters, new.parameters, strict=True):
        parameter.replace_with(own)
    for ending in [each for each in new.instructions() if each.is_a("ReturnInst")]:
        (load,) = ending.operands
        module.before(ending).give(module.before(load).load(words, load.operands[0], load.alignment))
        ending.erase()
    old.replace_with(new)
    module.supersede(old, new)


def _copy_attributes(source: LlvmValue, to: LlvmValue, *places: int) -> None:
    for place in places:
        for attribute in source.attributes(place):
            to.add_attribute(place, attribute)
