"""Passes the members of a small aggregate one by one, to a device function whose callers are all known.

A member that is unused, or the same constant in every call, then drops out. A kernel's parameters are its
interface, and llc lowers them itself.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmBuilder, LlvmFunction, LlvmModule, LlvmType, LlvmValue

_MOST_MEMBERS, _MOST_BYTES = 8, 64
_FUNCTION, _RESULT = -1, 0


def run(module: LlvmModule) -> None:
    has_changed = False
    for function in module.definitions:
        flattened = {}
        for place, parameter in enumerate(function.parameters, start=1):
            type_ = function.by_value_type(place) or parameter.type
            if type_.kind not in ("struct", "array"):
                continue
            reason = _obstacle(function) or _obstacle_in(module, type_, type_ != parameter.type)
            if reason := reason or _loss(module, type_, parameter):
                module.remark(f"left parameter {place} of {function.name}: {reason}")
            else:
                flattened[place] = type_
                module.remark(f"split parameter {place} of {function.name} into {len(_leaves(type_))}")
        if flattened:
            _flatten(module, function, flattened)
            has_changed = True
    if has_changed:
        module.optimise("function(sroa,instsimplify),ipsccp,deadargelim,function(instcombine,dce)")


def _obstacle(function: LlvmFunction) -> str:
    if function.is_kernel:
        return "a kernel's parameters are its interface"
    if function.linkage not in ("internal", "private"):
        return "other modules may call it"
    if not all(_is_plain_call(user, function) for user in function.users):
        return "it is not only called directly"
    if any(instruction.is_bound_to_signature for instruction in function.instructions()):
        return "it makes a call that must be a tail call"
    return ""


def _is_plain_call(user: LlvmValue, function: LlvmFunction) -> bool:
    if user.opcode != "call" or user.operands[-1] != function or function in user.operands[:-1]:
        return False
    return (
        user.called_type == function.stored_type
        and not function.is_variadic
        and not user.is_bound_to_signature
    )


def _obstacle_in(module: LlvmModule, type_: LlvmType, is_in_memory: bool) -> str:
    size = module.size_of(type_)
    if size > _MOST_BYTES or len(_leaves(type_)) > _MOST_MEMBERS:
        return f"it has more than {_MOST_MEMBERS} members or {_MOST_BYTES} bytes"
    if is_in_memory and size != sum(map(module.size_of, _leaves(type_))):
        return "its padding may hold another member of a union"
    return ""


def _loss(module: LlvmModule, type_: LlvmType, parameter: LlvmValue) -> str:
    leaves = _leaves(type_)
    is_vector = len(leaves) in (2, 4) and len(set(leaves)) == 1 and module.size_of(type_) <= 16
    is_all_used = len(parameter.users) >= len(leaves) or not all(
        user.is_a("ExtractValueInst") for user in parameter.users
    )
    return "it is passed as one vector, all of which is used" if is_vector and is_all_used else ""


def _leaves(type_: LlvmType) -> list[LlvmType]:
    return (
        [leaf for member in type_.members for leaf in _leaves(member)]
        if type_.kind in ("struct", "array")
        else [type_]
    )


def _flatten(module: LlvmModule, old: LlvmFunction, flattened: dict[int, LlvmType]) -> None:
    places = list(enumerate(old.parameters, start=1))
    origins = [
        (k, leaf) for k, p in places for leaf in (_leaves(flattened[k]) if k in flattened else [p.type])
    ]
    alignments = {
        place: old.attribute_number(place, "align") or module.alignment_of(type_)
        for place, type_ in flattened.items()
        if old.by_value_type(place)
    }

    def carry_attributes(source: LlvmValue, to: LlvmValue) -> None:
        for new_place, (place, _) in enumerate(origins, start=1):
            for attribute in () if place in flattened else source.attributes(place):
                to.add_attribute(new_place, attribute)

    new = module.retyped(old, [type_ for _, type_ in origins])
    carry_attributes(old, new)
    builder, given = module.before(new.blocks[0][0]), new.parameters
    for place, parameter in places:
        value = _joined(builder, flattened[place], given) if place in flattened else given.pop(0)
        if place in alignments:
            whole, value = value, builder.alloca(value.type, alignments[place])
            builder.store(whole, value, alignments[place])
        parameter.replace_with(value)
    for call in old.users:
        builder, arguments = module.before(call), list["LlvmValue"]()
        for place, argument in enumerate(call.operands[:-1], start=1):
            value = (
                builder.load(flattened[place], argument, alignments[place])
                if place in alignments
                else argument
            )
            arguments += _split(builder, value) if place in flattened else [value]
        replacement = builder.call(new, arguments)
        carry_attributes(call, replacement)
        for place in (_FUNCTION, _RESULT):
            for attribute in call.attributes(place):
                replacement.add_attribute(place, attribute)
        call.replace_with(replacement)
        call.erase()
    module.supersede(old, new)


def _joined(builder: LlvmBuilder, type_: LlvmType, leaves: list[LlvmValue]) -> LlvmValue:
    """It takes its leaves off the list."""
    if type_.kind not in ("struct", "array"):
        return leaves.pop(0)
    return builder.aggregate(type_, [_joined(builder, member, leaves) for member in type_.members])


def _split(builder: LlvmBuilder, value: LlvmValue) -> list[LlvmValue]:
    if value.type.kind not in ("struct", "array"):
        return [value]
    return [
        leaf for k in range(len(value.type.members)) for leaf in _split(builder, builder.extract(value, k))
    ]
