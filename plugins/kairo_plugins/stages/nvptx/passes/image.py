"""Saves texture and surface fetches, and reads what a kernel cannot change through the read-only cache.

A fetch is never folded, even at constant coordinates, since texels come at run time.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kairo_tool.api import LlvmFunction, LlvmModule, LlvmValue

_FETCHES = ("llvm.nvvm.tex.", "llvm.nvvm.tld4.")
_SURFACE_LOAD = "llvm.nvvm.suld."
_HARMLESS = (
    *_FETCHES, _SURFACE_LOAD, "llvm.nvvm.sust.", "llvm.lifetime.", "llvm.assume", "llvm.nvvm.barrier",
    "llvm.nvvm.bar.", "llvm.nvvm.shfl.", "llvm.nvvm.vote.", "llvm.experimental.noalias",
)  # fmt: skip
"""They write to no memory that a pointer reaches."""
_FUNCTION, _SHARED, _CONSTANT = -1, 3, 4
_WRITES_ANYWHERE = int("10" * 16, 2)
"""In a `memory` attribute, which has two bits for each kind of place."""


def run(module: LlvmModule) -> None:
    names = [function.name for function in module.functions]
    if any(name.startswith(_FETCHES) for name in names):
        _share_fetches(module)
    has_surface_loads = any(name.startswith(_SURFACE_LOAD) for name in names)
    for function in module.definitions:
        for block in function.blocks if has_surface_loads else ():
            _merge_surface_loads(module, function, block)
        if function.is_kernel:
            _mark_read_only(module, function)


def _fetches(function: LlvmFunction) -> list[tuple[int, LlvmValue]]:
    blocks = enumerate(function.blocks)
    return [(number, call) for number, block in blocks for call in block if call.callee.startswith(_FETCHES)]


def _share_fetches(module: LlvmModule) -> None:
    """A texture cannot change during a kernel. Once LLVM is told so, its own passes do the rest."""
    before = {function: found for function in module.definitions if (found := _fetches(function))}
    for _, call in (fetch for found in before.values() for fetch in found):
        for name in ("memory", "nounwind", "willreturn", "nosync"):
            call.add_attribute(_FUNCTION, module.attribute(name))
        # Clang puts it on every call, but a kernel's fetch does not depend on other threads.
        call.remove_attribute(_FUNCTION, "convergent")
    module.optimise("function(early-cse,loop-simplify,lcssa)")
    merged = {function: _fetches(function) for function in before}
    module.optimise("function(loop-mssa(licm),early-cse)")
    for function, found in before.items():
        left = _fetches(function)
        hoisted = len(set(left) - set(merged[function]))
        subject = f"{len(found)} texture fetches in {function.name}"
        if len(left) < len(found) or hoisted:
            module.remark(f"merged {len(found) - len(left)} of {subject}, and hoisted {hoisted}")
        else:
            module.remark(f"left {subject}: no two are alike, and no loop repeats one")


def _may_write(instruction: LlvmValue) -> bool:
    if instruction.opcode != "call":
        is_ordered = instruction.opcode == "load" and not instruction.is_plain_access
        return is_ordered or instruction.opcode in ("store", "atomicrmw", "cmpxchg", "fence")
    owners = (instruction, instruction.operands[-1]) if instruction.callee else (instruction,)
    effects = (owner.attribute_number(_FUNCTION, "memory") for owner in owners)
    return all(effect is None or effect & _WRITES_ANYWHERE for effect in effects)


def _merge_surface_loads(module: LlvmModule, function: LlvmFunction, block: list[LlvmValue]) -> None:
    """Loads at x, x + 4, x + 8 and x + 12 become one. Only trapping ones then do the same at an edge."""
    runs: list[list[LlvmValue]] = [[]]
    for instruction in block:
        if instruction.callee.startswith(_SURFACE_LOAD):
            runs[-1].append(instruction)
        elif _may_write(instruction) or (
            instruction.opcode == "call" and not instruction.callee.startswith("llvm.")
        ):
            runs.append([])
    count = sum(map(len, runs))
    if count >= 4 and not module.options["merge_surface_loads"]:
        module.remark(f"left {count} surface loads in {function.name}: merge_surface_loads is off")
    elif count >= 4:
        merged = sum(_merge_run(module, loads) for loads in runs)
        if merged:
            module.remark(f"merged {merged} surface loads in {function.name} into {merged // 4}")
        if merged < count:
            reason = "they are not four trapping words from a multiple of 16, with no write between"
            module.remark(f"left {count - merged} surface loads in {function.name}: {reason}")


def _merge_run(module: LlvmModule, loads: list[LlvmValue]) -> int:
    quads: dict[tuple[object, ...], dict[int, LlvmValue]] = {}
    for load in loads:
        position = _position_of_x(load)
        base, offset = _base_and_offset(load.operands[position])
        if load.callee.endswith(".i32.trap") and (base is None or _zero_bits(base) >= 4):
            others = (*load.operands[:position], *load.operands[position + 1 :])
            quads.setdefault((base, offset // 16, *others), {}).setdefault(offset % 16, load)
    whole = [quad for quad in quads.values() if quad.keys() == {0, 4, 8, 12}]
    for quad in whole:
        offset, first = next(iter(quad.items()))
        builder, arguments, position = module.before(first), first.operands[:-1], _position_of_x(first)
        arguments[position] = builder.add(arguments[position], -offset)
        vector = builder.call(module.intrinsic(first.callee.replace(".i32.", ".v4i32.")), arguments)
        for load, word in [(load, builder.extract(vector, byte // 4)) for byte, load in quad.items()]:
            load.replace_with(word)
            load.erase()
    return 4 * len(whole)


def _position_of_x(load: LlvmValue) -> int:
    """It follows the surface, and the layer if there is one."""
    return 1 + (".array." in load.callee)


def _base_and_offset(x: LlvmValue) -> tuple[LlvmValue | None, int]:
    if x.integer is not None:
        return None, x.integer
    if x.is_a("Instruction") and x.is_sum and (added := x.operands[1].integer) is not None:
        base, offset = _base_and_offset(x.operands[0])
        return base, offset + added
    return x, 0


def _zero_bits(x: LlvmValue, depth: int = 8) -> int:
    """How many of its lowest bits are sure to be 0."""
    if x.integer is not None:
        return (x.integer & -x.integer).bit_length() - 1 if x.integer else 32
    if not depth or x.opcode not in ("shl", "mul", "add", "or", "and", "trunc", "zext", "sext"):
        return 0
    bits = [_zero_bits(operand, depth - 1) for operand in x.operands]
    if x.opcode == "shl":
        return bits[0] + (x.operands[1].integer or 0)
    return sum(bits) if x.opcode == "mul" else max(bits) if x.opcode == "and" else min(bits)


def _mark_read_only(module: LlvmModule, kernel: LlvmFunction) -> None:
    """llc does it for `noalias` parameters. The others qualify if all that the kernel writes is `noalias`."""
    numbered = list(enumerate(kernel.parameters, start=1))
    apart = {parameter for place, parameter in numbered if kernel.attribute(place, "noalias")}
    given = {
        p for place, p in numbered if p.type.kind == "pointer" and not kernel.by_value_type(place)
    } - apart
    given |= {
        variable for variable in module.variables if variable.type.address_space not in (_SHARED, _CONSTANT)
    }
    if not given:
        return
    loads = [i for i in kernel.instructions("load") if i.is_plain_access and i.operands[0].objects() <= given]

    def is_elsewhere(write: LlvmValue) -> bool:
        if write.opcode not in ("store", "atomicrmw", "cmpxchg") and not write.is_a("MemIntrinsic"):
            return write.callee.startswith(_HARMLESS)
        targets = write.operands[write.opcode == "store"].objects()
        return all(t in apart or t.opcode == "alloca" or t.type.address_space == _SHARED for t in targets)

    if loads and all(map(is_elsewhere, filter(_may_write, kernel.instructions()))):
        for load in loads:
            module.mark(load, "invariant.load")
        module.remark(f"sent {len(loads)} loads in {kernel.name} through the read-only cache")
    elif loads:
        reason = "it may write to what they read"
        module.remark(f"left {len(loads)} loads in {kernel.name} off the read-only cache: {reason}")
