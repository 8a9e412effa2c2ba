"""Integer arithmetic."""

from collections.abc import Callable

from kairo_tool.sim.isa.datatypes import INTEGER, SIGNED, Modifiers
from kairo_tool.sim.isa.site import Site
from kairo_tool.sim.isa.table import form, lanewise
from kairo_tool.sim.jit.vectors import BOOL, S32, Scalar, Vector, where
from kairo_tool.sim.machine.state import CARRY, SINK

NARROW = "s16|s32|u16|u32"
WIDE = "s32|s64|u32|u64"


def _product(modifiers: Modifiers, a: Vector, b: Vector) -> Vector:
    if "lo" in modifiers:
        return a * b
    product = a.to(a.type.doubled) * b
    return product if "wide" in modifiers else (product >> a.type.bits).to(a.type)


def _product24(modifiers: Modifiers, a: Vector, b: Vector) -> Vector:
    product = (a << 8 >> 8).to(a.type.doubled) * (b << 8 >> 8)
    return (product >> (16 if "hi" in modifiers else 0)).to(a.type)


def _sum(modifiers: Modifiers, a: Vector, b: Vector) -> Vector:
    return a.intrinsic("sadd.sat", b) if "sat" in modifiers else a + b


def _quotient(a: Vector, b: Vector) -> Vector:
    """PTX leaves x / 0 and x % 0 unspecified; a GPU sets all bits. The host sees neither, nor MIN / -1."""
    negates = b.equals(-1) & (b < 0)
    quotient = a / where(b.equals(0) | negates, 1, b)
    return where(b.equals(0), -1, where(negates, -a, quotient))


def _extreme(choose: Callable[[Vector, Vector], Vector]) -> Callable[..., Vector]:
    return lambda modifiers, a, b: choose(a, b).at_least(0) if "relu" in modifiers else choose(a, b)


def _on_halves(operation: Callable[..., Vector]) -> Callable[..., Vector]:
    def compute(modifiers: Modifiers, a: Vector, b: Vector) -> Vector:
        half = Scalar(modifiers.type.name[0], 16)
        low, high = (operation(modifiers, (a >> at).to(half), (b >> at).to(half)).bits() for at in (0, 16))
        return high.to(a.type) << 16 | low

    return compute


def _dot_product(modifiers: Modifiers, a: Vector, b: Vector, total: Vector, terms: int) -> Vector:
    if "hi" in modifiers:
        b >>= 16
    width = 32 // terms
    for term in range(terms):
        left = (a >> term * width).to(Scalar(a.type.kind, width))
        right = (b >> term * 8).to(Scalar(b.type.kind, 8))
        total += left.to(S32) * right
    return total


lanewise("add", INTEGER, "T T T", lambda _, a, b: a + b)
lanewise("add", "sat s32", "T T T", _sum)
lanewise("sub", INTEGER, "T T T", lambda _, a, b: a - b)
lanewise("sub", "sat s32", "T T T", lambda _, a, b: a.intrinsic("ssub.sat", b))
lanewise("mul", f"lo|hi {INTEGER}", "T T T", _product)
lanewise("mul", f"wide {NARROW}", "W T T", _product)
lanewise("mad", f"lo|hi {INTEGER}", "T T T T", lambda m, a, b, c: _product(m, a, b) + c)
lanewise("mad", f"wide {NARROW}", "W T T W", lambda m, a, b, c: _product(m, a, b) + c)
lanewise("mad", "hi sat s32", "T T T T", lambda m, a, b, c: _sum(m, _product(m, a, b), c))
lanewise("mul24", "lo|hi s32|u32", "T T T", _product24)
lanewise("mad24", "lo|hi s32|u32", "T T T T", lambda m, a, b, c: _product24(m, a, b) + c)
lanewise("mad24", "hi sat s32", "T T T T", lambda m, a, b, c: _sum(m, _product24(m, a, b), c))
lanewise("sad", INTEGER, "T T T T", lambda _, a, b, c: c + where(a < b, b - a, a - b))
lanewise("div", INTEGER, "T T T", lambda _, a, b: _quotient(a, b))
lanewise("rem", INTEGER, "T T T", lambda _, a, b: where(b.equals(0), -1, a - _quotient(a, b) * b))
lanewise("abs", SIGNED, "T T", lambda _, a: abs(a))
lanewise("neg", SIGNED, "T T", lambda _, a: -a)
lanewise("min", INTEGER, "T T T", _extreme(Vector.at_most))
lanewise("min", "relu s32", "T T T", _extreme(Vector.at_most))
lanewise("max", INTEGER, "T T T", _extreme(Vector.at_least))
lanewise("max", "relu s32", "T T T", _extreme(Vector.at_least))
lanewise("add", "s16x2|u16x2", "T T T", _on_halves(_sum))
lanewise("min", "relu? s16x2|u16x2", "T T T", _on_halves(_extreme(Vector.at_most)))
lanewise("max", "relu? s16x2|u16x2", "T T T", _on_halves(_extreme(Vector.at_least)))
lanewise("dp4a", "s32|u32 s32|u32", "s32 D T s32", lambda m, a, b, c: _dot_product(m, a, b, c, terms=4))
lanewise("dp2a", "lo|hi s32|u32 s32|u32", "s32 D T s32", lambda m, a, b, c: _dot_product(m, a, b, c, terms=2))


@form("add|sub", f"cc {WIDE}")
@form("addc|subc", f"cc? {WIDE}")
@form("mad", f"lo|hi cc {WIDE}")
@form("madc", f"lo|hi cc? {WIDE}")
def _with_carry(site: Site) -> None:
    """A GPU subtracts as a + ~b + 1 and keeps the carry of that sum, so the flag is 0 after a borrow."""
    modifiers, opcode = site.modifiers, site.instruction.opcode
    result, *operands = site.operands(4 if opcode.startswith("mad") else 3)

    def compute(carry: Vector, *values: Vector) -> tuple[Vector, Vector]:
        a = (_product(modifiers, *values[:2]) if len(values) == 3 else values[0]).bits()
        b = values[-1].bits()
        if opcode.startswith("sub"):
            b = ~b
        total = a + b + carry
        return total, (total < a) | (total.equals(a) & carry)

    carry_in = CARRY if opcode.endswith("c") else site.constant(int(opcode == "sub"))
    sources = [(carry_in, BOOL), *site.sources(operands, [modifiers.type] * len(operands))]
    carry_out = CARRY if "cc" in modifiers else SINK
    site.compute(sources, [site.target(result, modifiers.type), carry_out], compute)
