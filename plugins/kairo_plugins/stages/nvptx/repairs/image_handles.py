"""Turns a texture or surface intrinsic into inline assembly, unless its object is a parameter.

LLVM 21 traces the object back to where it came from. For one that was chosen, computed or read through the
read-only cache, it crashes or names another. This runs after every pass, so those still meet the intrinsics.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule, LlvmValue

_INTRINSIC = re.compile(
    r"llvm\.nvvm\.(tex(?=\.unified)|tld4(?=\.unified)|suld|sust)(?:\.unified)?(\.[rgbap])?"
    r"\.([123]d|cube)(\.array)?(\.level|\.grad)?\.(v\d)?(.*)"
)
_CONSTRAINTS = {"i16": "h", "i32": "r", "i64": "l", "float": "f"}


def run(module: LlvmModule) -> None:
    for intrinsic in module.functions:
        for call in intrinsic.users if (name := _INTRINSIC.fullmatch(intrinsic.name)) else ():
            handle = call.operands[0]
            if name and not (handle.is_a("Argument") or handle.callee.startswith("llvm.nvvm.texsurf.")):
                _replace(module, call, name)


def _replace(module: LlvmModule, call: LlvmValue, name: re.Match[str]) -> None:
    opcode, variant, shape, layered, mode, vector, rest = name.groups("")
    arguments = call.operands[:-1]
    results = call.type.members if call.type.kind == "struct" else [call.type] * (call.type.kind != "void")
    names = [f"${number}" for number in range(len(results) + len(arguments))]
    targets, (handle, *given) = names[: len(results)], names[len(results) :]
    axes = 3 if shape == "cube" else int(shape[0])
    coordinates, others = given[: axes + bool(layered)], given[axes + bool(layered) :]

    operands = [_braced(targets)] * bool(targets) + [f"[{handle}, {_braced(coordinates)}]"]
    if mode == ".grad":
        operands += [_braced(others[:axes]), _braced(others[axes:])]
    else:
        operands += [_braced(others)] if opcode == "sust" else others
    words = [
        opcode + (variant or mode or ".b" * (opcode == "suld")),
        "a" * bool(layered) + shape,
        vector,
        rest,
    ]
    text = re.sub(r"\.i(\d)", r".b\1", ".".join(filter(None, words))) + f" {', '.join(operands)};"
    constraints = ["=" + _CONSTRAINTS[str(type_)] for type_ in results]
    constraints += [_CONSTRAINTS[str(argument.type)] for argument in arguments]
    made = module.before(call).assembly(call.called_type, text, ",".join(constraints), arguments)
    if results:
        call.replace_with(made)
    call.erase()


def _braced(names: list[str]) -> str:
    """PTX has no vector of three."""
    return "{" + ", ".join(names + names[-1:] * (len(names) == 3)) + "}"
