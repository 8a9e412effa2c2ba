"""`mma`, dense and sparse, and the loads and stores of its fragments.

A warp is eight groups of four lanes. A group holds rows g and g + 8 of A and C, and column g of B.
`mma` is three steps: each lane widens its elements to f64, the warp multiplies, and each lane narrows.
"""

import math
from dataclasses import dataclass
from itertools import accumulate, chain, product

from kairo_tool.sim.isa.datatypes import TYPES, DataType
from kairo_tool.sim.isa.memory import SHARED, space_of
from kairo_tool.sim.isa.reals import pack, unpack
from kairo_tool.sim.isa.site import Site
from kairo_tool.sim.isa.synchronisation import B32, together
from kairo_tool.sim.isa.table import form
from kairo_tool.sim.jit.records import integers
from kairo_tool.sim.jit.vectors import F64, S32, S64, Vector
from kairo_tool.sim.machine import matrices
from kairo_tool.sim.machine.matrices import HEADER_WORDS
from kairo_tool.sim.machine.state import ALL_LANES, WARP_SIZE
from kairo_tool.sim.syntax import Operand

_GROUP = 4
_COLUMNS = 8  # of B, C and D, in every shape
_DENSE = "sync aligned row col"
_SPARSE = f"sp|sp::ordered_metadata {_DENSE}"
_EIGHT_BIT = "satfinite? s32 s8|u8 s8|u8 s32"
_SHAPES = {f"m{m}n8k{k}": (m, k) for m in (8, 16) for k in (4, 8, 16, 32, 64)}


@dataclass(frozen=True)
class Fragment:
    """A matrix in temporaries, one element to each. The methods say where an element is."""

    slots: list[int]
    per_register: int

    def of_a(self, row: int, column: int, rows: int) -> int:
        block, within = divmod(column, _GROUP * self.per_register)
        member, part = divmod(within, self.per_register)
        register = block * (rows // 8) + row // 8
        return self.slots[register * self.per_register + part] + row % 8 * _GROUP + member

    def of_b(self, k: int, column: int) -> int:
        return self.of_a(column, k, rows=8)

    def of_c(self, row: int, column: int) -> int:
        return self.slots[row // 8 * 2 + column % 2] + row % 8 * _GROUP + column // 2


def per_register(element: DataType) -> int:
    return max(1, 32 // element.scalar.bits)


def register_type(element: DataType) -> DataType:
    return element if element.scalar.kind == "f" else B32


def widen(site: Site, operand: Operand, element: DataType, elements: int) -> Fragment:
    """Unpack the registers of a matrix of `elements` in all to f64 temporaries."""
    count, bits = per_register(element), element.scalar.bits

    def compute(register: Vector) -> list[Vector]:
        parts = [register.bits() >> part * bits for part in range(count)]
        codes = [part.to(element.scalar.unsigned).view(element.scalar) for part in parts]
        return [unpack(code, element)[0].to(F64) for code in codes]

    slots: list[int] = []
    for register in site.elements(operand, elements // WARP_SIZE // count):
        slots += [site.temporary() for _ in range(count)]
        sources = site.sources([register], [register_type(element)])
        site.compute(sources, slots[-count:], compute, step=f"widen {element.name}")
    return Fragment(slots, count)


def narrow(site: Site, operand: Operand, element: DataType, slots: list[int]) -> None:
    count = per_register(element)

    def compute(*numbers: Vector) -> Vector:
        if element.is_float:
            return pack(
                numbers, TYPES["f16x2"] if element.minifloat else element, site.modifiers, flush=False
            )
        return numbers[0].to(S32 if "satfinite" in site.modifiers else S64)

    for index, register in enumerate(site.elements(operand, len(slots) // count)):
        sources = [(slot, F64) for slot in slots[index * count : (index + 1) * count]]
        site.compute(sources, [site.target(register, register_type(element))], compute, step="narrow")


def _metadata_places(
    site: Site, metadata: Operand, selector: Operand, element: DataType, depth: int
) -> list[int]:
    """For each stored element of A, the bit of the register file where its index starts."""
    index_bits = 4 if element.name == "tf32" else 2
    lanes_used = 2 * depth * index_bits // 32
    first = site.immediate(selector, range(_GROUP // lanes_used)) * lanes_used
    slot = site.source(metadata, B32)
    # A group's lanes hold pieces of its two rows in turn: 16 bits at a time, or 32 for 8-bit types.
    piece_bits = 32 if element.scalar.bits == 8 else 16
    places = []
    for row, column in product(range(16), range(depth)):
        piece, within = divmod(column * index_bits, piece_bits)
        member, bit = divmod((2 * piece + row // 8) * piece_bits + within, 32)
        places.append(64 * (slot + row % 8 * _GROUP + first + member) + bit)
    return places


def emit_product(
    site: Site, shape: tuple[int, int, int], element: DataType, sections: list[list[int]]
) -> None:
    """`shape` is rows, columns and stored depth; `sections` are the places of A, B, C and any metadata."""
    kept = 0 if not sections[-1] else 1 if element.name == "tf32" else 2
    starts = accumulate(map(len, sections[:-1]), initial=HEADER_WORDS)
    together(
        site,
        matrices.multiply,
        ALL_LANES,
        [],
        table=integers([*shape, kept, *starts, *chain(*sections)]),
        count="sp::ordered_metadata" in site.modifiers,
        mode=len(site.program.ops),  # lanes must meet at this very instruction
        flops=2 * math.prod(shape) // WARP_SIZE if element.is_float else 0,
    )


@form(
    "mma",
    f"{_DENSE} m16n8k8|m16n8k16 f16|f32 f16 f16 f16|f32",
    f"{_DENSE} m16n8k8|m16n8k16 f32 bf16 bf16 f32",
    f"{_DENSE} m16n8k4|m16n8k8 f32 tf32 tf32 f32",
    f"{_DENSE} m16n8k16|m16n8k32 f16|f32 e4m3|e5m2 e4m3|e5m2 f16|f32",
    f"{_DENSE} m8n8k4|m16n8k4|m16n8k8|m16n8k16 rn? f64 f64 f64 f64",
    f"{_DENSE} m8n8k16|m16n8k16|m16n8k32 {_EIGHT_BIT}",
    f"{_DENSE} m8n8k32|m16n8k32|m16n8k64 satfinite? s32 s4|u4 s4|u4 s32",
    f"{_SPARSE} m16n8k16|m16n8k32 f16|f32 f16 f16 f16|f32",
    f"{_SPARSE} m16n8k16|m16n8k32 f32 bf16 bf16 f32",
    f"{_SPARSE} m16n8k8|m16n8k16 f32 tf32 tf32 f32",
    f"{_SPARSE} m16n8k32|m16n8k64 {_EIGHT_BIT}",
)
def _multiply(site: Site) -> None:
    modifiers = site.modifiers
    if modifiers.among("row|col") != "row":
        raise site.unsupported()
    d_type, a_type, b_type, c_type = modifiers.types
    rows, full_depth = _SHAPES[modifiers.among("|".join(_SHAPES))]
    is_sparse = bool(modifiers.among("sp|sp::ordered_metadata"))
    depth = full_depth // 2 if is_sparse else full_depth
    operands = site.operands(6 if is_sparse else 4)

    a = widen(site, operands[1], a_type, rows * depth)
    b = widen(site, operands[2], b_type, full_depth * _COLUMNS)
    c = widen(site, operands[3], c_type, rows * _COLUMNS)
    sections = [
        [a.of_a(row, column, rows) for row, column in product(range(rows), range(depth))],
        [b.of_b(k, column) for k, column in product(range(full_depth), range(_COLUMNS))],
        [c.of_c(row, column) for row, column in product(range(rows), range(_COLUMNS))],
        _metadata_places(site, operands[4], operands[5], a_type, depth) if is_sparse else [],
    ]
    emit_product(site, (rows, _COLUMNS, depth), a_type, sections)
    narrow(site, operands[0], d_type, c.slots)


@form("ldmatrix|stmatrix", f"sync aligned m8n8 x1|x2|x4 trans? {SHARED}? b16")
def _move_matrices(site: Site) -> None:
    modifiers, loads = site.modifiers, site.instruction.opcode == "ldmatrix"
    count = int(modifiers.among("x1|x2|x4")[1])
    registers, address = site.operands(2) if loads else reversed(site.operands(2))
    slots = [(site.target if loads else site.source)(item, B32) for item in site.elements(registers, count)]
    order = [index % 8 * 8 + index // 8 if "trans" in modifiers else index for index in range(64)]
    together(
        site,
        matrices.load_matrices if loads else matrices.store_matrices,
        ALL_LANES,
        slots,
        access=site.access(address, space_of(modifiers), 16, reads=loads, writes=not loads),
        table=integers(order),
        count=count,
        mode=len(site.program.ops),
    )
