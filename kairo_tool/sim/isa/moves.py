"""`mov`, and conversions of addresses."""

from kairo_tool.sim.isa.datatypes import BITS, INTEGER, TYPES, DataType, Modifiers
from kairo_tool.sim.isa.memory import SPACES, space_of
from kairo_tool.sim.isa.site import WINDOW_STARTS, Site
from kairo_tool.sim.isa.table import form, lanewise
from kairo_tool.sim.jit.vectors import U64, Vector
from kairo_tool.sim.machine.state import FIRST_HEAP_WINDOW, WINDOW_BITS, Space
from kairo_tool.sim.syntax import Group, PtxError


@form("mov", f"pred|{BITS}|{INTEGER}|f32|f64")
def _move(site: Site) -> None:
    whole = site.modifiers.type
    result, operand = site.operands(2)
    if isinstance(operand, Group):
        parts = [_part_type(whole, operand)] * len(operand.items)
        site.compute(site.sources(operand.items, parts), [site.target(result, whole)], join, step="join")
    elif isinstance(result, Group):
        part, count = _part_type(whole, result), len(result.items)
        site.compute(
            site.sources([operand], [whole]),
            [site.target(item, part) for item in result.items],
            lambda value: [value >> index * part.scalar.bits for index in range(count)],
            step=f"split in {count}",
        )
    else:
        site.compute_operands([whole, whole], lambda value: value)


@form("mov", f"v2|v4 {BITS}|{INTEGER}|f32|f64")
def _move_vector(site: Site) -> None:
    kind, count = site.modifiers.type, 2 if "v2" in site.modifiers else 4
    results, operands = (site.elements(operand, count) for operand in site.operands(2))
    site.compute(
        site.sources(operands, [kind] * count), [site.target(x, kind) for x in results], lambda *x: list(x)
    )


def _part_type(whole: DataType, parts: Group) -> DataType:
    count = len(parts.items)
    if not whole.name.startswith("b") or count not in (1, 2, 4) or whole.scalar.bits < 8 * count:
        raise PtxError(f"a .{whole.name} cannot be made of {count} parts")
    return TYPES[f"b{whole.scalar.bits // count}"]


def join(*parts: Vector) -> Vector:
    result = parts[0].to(U64)
    for index, part in enumerate(parts[1:], start=1):
        result |= part.to(U64) << index * part.type.bits
    return result


def _convert_address(modifiers: Modifiers, address: Vector) -> Vector:
    start = WINDOW_STARTS[space_of(modifiers)]
    return address - start if "to" in modifiers else address + start


def _is_in_space(modifiers: Modifiers, address: Vector) -> Vector:
    space, window = space_of(modifiers), address >> WINDOW_BITS
    if space == Space.GLOBAL:
        return window >= FIRST_HEAP_WINDOW
    return window.equals(WINDOW_STARTS[space] >> WINDOW_BITS)


lanewise("cvta", f"to? {SPACES} u64", "T T", _convert_address)
lanewise("isspacep", "global|const|shared|shared::cta|local|param", "pred u64", _is_in_space)
