"""Logic, shifts and bit fields."""

from kairo_tool.sim.isa.datatypes import BITS, INTEGER, TYPES, Modifiers
from kairo_tool.sim.isa.site import Site
from kairo_tool.sim.isa.table import form, lanewise
from kairo_tool.sim.jit.vectors import U32, U64, Scalar, Vector, where

# For each mode of `prmt`, the default mode's selector for each value of the low two bits.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}
_PERMUTE_MODES = "|".join(_PERMUTATIONS)


def _shift_left(a: Vector, amount: Vector) -> Vector:
    return where(amount < a.type.bits, a << (amount & a.type.bits - 1), 0)


def _shift_right(a: Vector, amount: Vector) -> Vector:
    shifted = a >> amount.at_most(a.type.bits - 1)
    return shifted if a.type.kind == "s" else where(amount < a.type.bits, shifted, 0)


def _low_mask(model: Vector, length: Vector) -> Vector:
    return ~_shift_left(model.like(-1), length)


def _limited(modifiers: Modifiers, amount: Vector) -> Vector:
    return amount.at_most(32) if "clamp" in modifiers else amount & 31


def _joined(low: Vector, high: Vector) -> Vector:
    return high.to(U64) << 32 | low


def _funnel_shift(modifiers: Modifiers, low: Vector, high: Vector, amount: Vector) -> Vector:
    both, amount = _joined(low, high), _limited(modifiers, amount)
    return (both << amount >> 32 if "l" in modifiers else both >> amount).to(U32)


def _leading_zeros(a: Vector) -> Vector:
    return a.intrinsic("ctlz", "i1 false").to(U32)


def _find_highest(modifiers: Modifiers, a: Vector) -> Vector:
    significant = where(a < 0, ~a, a)
    zeros = _leading_zeros(significant)
    found = zeros if "shiftamt" in modifiers else -zeros + (a.type.bits - 1)
    return where(significant.equals(0), -1, found)


def _field(a: Vector, *place: Vector) -> list[Vector]:
    """A position and a length. The ISA takes the low byte of each, but for 64 bits a GPU takes them whole."""
    return [each & 255 if a.type.bits == 32 else each for each in place]


def _extract(a: Vector, position: Vector, length: Vector) -> Vector:
    field, mask = _shift_right(a, position), _low_mask(a, length)
    if a.type.kind == "u":
        return field & mask
    is_negative = length.differs(0) & (_shift_right(field, length - 1) & 1).equals(1)
    return where(is_negative, field | ~mask, field & mask)


def _insert(field: Vector, into: Vector, position: Vector, length: Vector) -> Vector:
    mask = _shift_left(_low_mask(into, length), position)
    return into & ~mask | _shift_left(field, position) & mask


def _mask(modifiers: Modifiers, position: Vector, length: Vector) -> Vector:
    return _shift_left(_low_mask(length, _limited(modifiers, length)), _limited(modifiers, position))


def _permute(modifiers: Modifiers, low: Vector, high: Vector, selector: Vector) -> Vector:
    both = _joined(low, high)
    if mode := modifiers.among(_PERMUTE_MODES):
        selectors = sum(choice << 16 * index for index, choice in enumerate(_PERMUTATIONS[mode]))
        selector = (both.like(selectors) >> (selector & 3) * 16).to(U32)
    result = low.like(0)
    for position in range(4):
        choice = selector >> 4 * position
        byte = (both >> (choice & 7) * 8).to(Scalar("s", 8))
        byte = where((choice & 8).equals(0), byte, byte >> 7)
        result |= byte.bits().to(U32) << 8 * position
    return result


lanewise("and", f"pred|{BITS}", "T T T", lambda _, a, b: a & b)
lanewise("or", f"pred|{BITS}", "T T T", lambda _, a, b: a | b)
lanewise("xor", f"pred|{BITS}", "T T T", lambda _, a, b: a ^ b)
lanewise("not", f"pred|{BITS}", "T T", lambda _, a: ~a)
lanewise("cnot", BITS, "T T", lambda _, a: a.equals(0))
lanewise("shl", BITS, "T T u32", lambda _, a, amount: _shift_left(a, amount))
lanewise("shr", f"{BITS}|{INTEGER}", "T T u32", lambda _, a, amount: _shift_right(a, amount))
lanewise("shf", "l|r clamp|wrap b32", "T T T u32", _funnel_shift)
lanewise("popc", "b32|b64", "u32 T", lambda _, a: a.intrinsic("ctpop"))
lanewise("clz", "b32|b64", "u32 T", lambda _, a: _leading_zeros(a))
lanewise("brev", "b32|b64", "T T", lambda _, a: a.intrinsic("bitreverse"))
lanewise("bfind", "shiftamt? s32|s64|u32|u64", "u32 T", _find_highest)
lanewise("bfe", "s32|s64|u32|u64", "T T u32 u32", lambda _, a, at, n: _extract(a, *_field(a, at, n)))
lanewise("bfi", "b32|b64", "T T T u32 u32", lambda _, a, b, at, n: _insert(a, b, *_field(a, at, n)))
lanewise("szext", "clamp|wrap s32|u32", "T T u32", lambda m, a, n: _extract(a, n.like(0), _limited(m, n)))
lanewise("bmsk", "clamp|wrap b32", "T T T", _mask)
lanewise("prmt", f"b32 {_PERMUTE_MODES}?", "T T T T", _permute)


@form("lop3", "b32")
def _look_up_table(site: Site) -> None:
    def compute(a: Vector, b: Vector, c: Vector, table: Vector) -> Vector:
        result = a.like(0)
        for row in range(8):
            matches = (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
            result |= matches & -(table >> row & 1)
        return result

    site.immediate(site.operands(5)[-1], range(256))
    site.compute_operands([TYPES["b32"]] * 5, compute)
