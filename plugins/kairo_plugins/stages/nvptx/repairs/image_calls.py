"""Turns the inline assembly of clang's texture and surface functions into LLVM's intrinsics.

The pass `image` reads only those. And clang does not say that a surface load reads memory, so LLVM would
merge two loads that have a store between them.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmModule, LlvmValue

_INSTRUCTION = re.compile(r"\s*((?:tex|tld4|suld|sust)\.[\w.]+)\s+([^;|]+);\s*")
_SHAPES = {"a1d": "1d.array", "a2d": "2d.array", "acube": "cube.array"}


def run(module: LlvmModule) -> None:
    for function in module.definitions:
        for call in function.instructions():
            if match := _INSTRUCTION.fullmatch(call.assembly):
                _replace(module, call, match[1], match[2])


def _intrinsic_name(mnemonic: str) -> str:
    """Such as `tex.unified.2d.level.v4f32.f32` for `tex.level.2d.v4.f32.f32`."""
    words = [_SHAPES.get(word, word) for word in mnemonic.split(".")]
    match words:
        case "tex", "level" | "grad" as mode, shape, *types:
            words = ["tex.unified", shape, mode, *types]
        case "tex" | "tld4" as opcode, *rest:
            words = [opcode, "unified", *rest]
        case "suld", "b", *rest:
            words = ["suld", *rest]
    return "llvm.nvvm." + re.sub(r"(v\d)\.", r"\1", re.sub(r"\.b(\d)", r".i\1", ".".join(words)))


def _replace(module: LlvmModule, call: LlvmValue, mnemonic: str, operands: str) -> None:
    if not module.has_intrinsic(name := _intrinsic_name(mnemonic)):
        return
    intrinsic, given = module.intrinsic(name), call.operands[:-1]
    results = call.type.members if call.type.kind == "struct" else [call.type] * (call.type.kind != "void")
    # An intrinsic takes its operands in PTX's order, without those that are repeated to fill a vector.
    numbers = [int(number) - len(results) for number in dict.fromkeys(re.findall(r"\$(\d+)", operands))]
    outputs, inputs = numbers[: len(results)], numbers[len(results) :]
    if outputs != list(range(-len(results), 0)) or len(inputs) != len(intrinsic.parameters):
        return
    builder = module.before(call)
    arguments = [builder.bits_as(given[k], p.type) for k, p in zip(inputs, intrinsic.parameters, strict=True)]
    made = builder.call(intrinsic, arguments)
    if call.type.kind == "struct":
        members = [builder.bits_as(builder.extract(made, k), type_) for k, type_ in enumerate(results)]
        call.replace_with(builder.aggregate(call.type, members))
    elif results:
        call.replace_with(builder.bits_as(made, call.type))
    call.erase()
