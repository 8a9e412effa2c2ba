"""`wmma`. PTX keeps the layout of its fragments secret, so elements are simply dealt to the lanes."""

import re
from dataclasses import dataclass
from functools import partial

from kairo_tool.sim.isa.datatypes import TYPES, DataType, Modifiers
from kairo_tool.sim.isa.matrix import emit_product, narrow, per_register, register_type, widen
from kairo_tool.sim.isa.memory import SHARED, space_of
from kairo_tool.sim.isa.moves import join
from kairo_tool.sim.isa.site import Site
from kairo_tool.sim.isa.synchronisation import together
from kairo_tool.sim.isa.table import form
from kairo_tool.sim.jit.vectors import U32, U64, Vector
from kairo_tool.sim.machine import collectives, memory
from kairo_tool.sim.machine.state import ALL_LANES, WARP_SIZE
from kairo_tool.sim.syntax import Name

_DEPTH_16 = "m16n16k16|m8n32k16|m32n8k16"
_SHAPES = f"{_DEPTH_16}|m16n16k8|m8n8k4"
_MOVE = f"sync aligned row|col global|{SHARED}?"
_MULTIPLY = "mma sync aligned row|col row|col"
_ACCUMULATORS = [f"{_DEPTH_16} f16|f32|s32", "m16n16k8 f32", "m8n8k4 f64"]
_FACTORS = [f"{_DEPTH_16} f16|bf16|s8|u8", "m16n16k8 tf32", "m8n8k4 f64"]


@dataclass(frozen=True)
class _Matrix:
    rows: int
    columns: int
    element: DataType
    per_lane: int

    @classmethod
    def of(cls, modifiers: Modifiers, role: str, element: DataType) -> "_Matrix":
        m, n, k = map(int, re.findall(r"\d+", modifiers.among(_SHAPES)))
        rows, columns = {"a": (m, k), "b": (k, n)}.get(role, (m, n))
        is_padded = element.name == "f16" and role in "ab"  # to eight registers, whatever the shape
        return cls(rows, columns, element, 16 if is_padded else rows * columns // WARP_SIZE)

    def places(self, slots: list[int]) -> list[int]:
        return [slots[index // WARP_SIZE] + index % WARP_SIZE for index in range(self.rows * self.columns)]


@form("wmma", *(f"load a|b {_MOVE} {factor}" for factor in _FACTORS))
@form("wmma", *(f"{move} {_MOVE} {kind}" for move in ("load c", "store d") for kind in _ACCUMULATORS))
def _move_fragment(site: Site) -> None:
    modifiers, loads = site.modifiers, "load" in site.modifiers
    matrix = _Matrix.of(modifiers, modifiers.among("a|b|c|d"), modifiers.type)
    first, second, *given_stride = site.operands(2, optional=1)
    fragment, address = (first, second) if loads else (second, first)
    tight_stride = matrix.columns if "row" in modifiers else matrix.rows
    stride = site.source(given_stride[0] if given_stride else tight_stride, TYPES["u32"])
    element, count = matrix.element.scalar.unsigned, per_register(matrix.element)
    lane = site.source(Name("%laneid"), TYPES["u32"])

    def element_address(base: Vector, stride: Vector, lane: Vector, turn: Vector) -> Vector:
        index = (turn * WARP_SIZE + lane) & matrix.rows * matrix.columns - 1
        row, column = index / matrix.columns, index & matrix.columns - 1
        major, minor = (row, column) if "row" in modifiers else (column, row)
        return base + (major.to(U64) * stride + minor) * (element.bits // 8)

    def move_element(turn: int, slot: int) -> None:
        access = site.access(address, space_of(modifiers), element.bits // 8, reads=loads, writes=not loads)
        sources = [(access.register, U64), (stride, U32), (lane, U32), (site.constant(turn), U32)]
        access.register = site.derive("address", sources, element_address)
        site.act(memory.load if loads else memory.store, [slot], access=access, count=1)

    # The accesses belong to the whole warp, and not to the lanes that happen to make them.
    synchronise = partial(together, site, collectives.synchronise, ALL_LANES, [])
    synchronise()
    kind = register_type(matrix.element)
    for number, register in enumerate(site.elements(fragment, matrix.per_lane // count)):
        parts = [site.temporary() for _ in range(count)]
        if not loads:
            sources = [(site.source(register, kind), U64)]
            site.compute(
                sources, parts, lambda word: [word >> at * element.bits for at in range(count)], "split"
            )
        for index, part in enumerate(parts):
            move_element(number * count + index, part)
        if loads:
            site.compute([(part, element) for part in parts], [site.target(register, kind)], join, "join")
    synchronise()


@form(
    "wmma",
    f"{_MULTIPLY} {_DEPTH_16} f16|f32 f16|f32",
    f"{_MULTIPLY} {_DEPTH_16} f32 bf16 bf16 f32",
    f"{_MULTIPLY} {_DEPTH_16} satfinite? s32 s8|u8 s8|u8 s32",
    f"{_MULTIPLY} m16n16k8 f32 tf32 tf32 f32",
    f"{_MULTIPLY} m8n8k4 rn? f64 f64 f64 f64",
)
def _multiply(site: Site) -> None:
    d_type, *factor_types, c_type = site.modifiers.types
    types = [*(factor_types or [TYPES["f16"]] * 2), c_type]
    a, b, c = (_Matrix.of(site.modifiers, role, kind) for role, kind in zip("abc", types, strict=True))
    result, *operands = site.operands(4)
    slots = [
        widen(site, operand, matrix.element, matrix.per_lane * WARP_SIZE).slots
        for matrix, operand in zip((a, b, c), operands, strict=True)
    ]
    sections = [a.places(slots[0]), b.places(slots[1]), c.places(slots[2]), []]
    emit_product(site, (c.rows, c.columns, a.columns), a.element, sections)
    narrow(site, result, d_type, slots[2])
