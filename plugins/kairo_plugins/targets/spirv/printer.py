"""Prints a kernel for Vulkan, which has no pointers, and lets a driver rewrite float arithmetic.

All buffers lie in one heap, seen as an array of each type, and an address is a number of bytes into it.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kairo_tool.api import (
    F16,
    F32,
    F64,
    I32,
    I64,
    ROUTINES,
    DType,
    InstructionPrinter,
    Legaliser,
    Node,
    Store,
    constant,
    exact_quotient,
    instructions,
    node,
    vectors,
)
from kairo_tool.api import primitives as p

HEAP = "%heap"
FAULTS = {"sin": 1, "cos": 1, "tan": 1, "fmod": 2}
"""What the heap's first word becomes where the CPU would call the C library. `vulkan` has their messages."""
_BITS = {F32: I32, F64: I64}
_REORDERED = tuple(map(p.Apply, ("add", "sub", "mul", "mul_add")))


class _Legaliser(Legaliser):
    routines = ROUTINES

    def expand(self, value: Node, operands: Sequence[Node]) -> Node | None:
        match value.primitive:
            case instructions.Extract(lane) if operands[0].is_a(instructions.Load):
                return vectors.part_of_load(operands[0], lane)
            case instructions.Extract(lane) if operands[0].is_a(instructions.Pack):
                return operands[0].operands[lane]
            case instructions.Load() if value.space:
                return None
            case p.Apply("div"):
                return exact_quotient(*operands)
            case p.Apply("copysign"):
                magnitude, sign = (operand.bitcast(_BITS[value.dtype]) for operand in operands)
                top = 1 << value.dtype.bits - 1
                return ((magnitude & (top - 1)) | (sign & top)).bitcast(value.dtype)
            case p.Apply("ne") if operands[0].dtype.is_float:
                return operands[0].equal(operands[1]) ^ True
            case p.Constant(number) if value.dtype is F16 and not math.isfinite(number):
                return node(p.Cast(), F16, (), constant(number, F32))
        return super().expand(value, operands)

    def legal_stores(self, store: Store) -> list[Store]:
        """A shader has no vectors."""
        singles = (
            replace(
                store,
                offset=store.offset + k,
                parts=tuple(vectors.extract(x, k) for x in store.parts),
                lanes=1,
            )
            for k in range(store.lanes)
        )
        return [legal for single in singles for legal in Legaliser.legal_stores(self, single)]

    def pieces(self, parts: Sequence[Node], aligned: bool) -> list[Node]:
        return list(parts)


class ShaderPrinter(InstructionPrinter):
    legaliser = _Legaliser
    barrier = "spirv.ControlBarrier <Workgroup>, <Workgroup>, <AcquireRelease|UniformMemory|WorkgroupMemory>"

    @functools.cached_property
    def views(self) -> dict[str, set[DType]]:
        """The arrays that the kernel reaches, with the types that it sees them as. The template defines
        them."""
        return {HEAP: {I32}}

    def memref_type(self, pointer: str, dtype: DType | None = None) -> str:
        if pointer == HEAP or dtype is None:
            return f"memref<?x{dtype}, #spirv.storage_class<StorageBuffer>>"
        return f"memref<{self.arrays[pointer] // dtype.size}x{dtype}, #spirv.storage_class<Workgroup>>"

    def value(self, value: Node, names: Sequence[str]) -> str:
        dtype, emit = value.dtype, self.emit
        match value.primitive:
            case instructions.RareCall(function):
                fault = emit(f"arith.constant {FAULTS[function.removesuffix('f')]} : i32")
                first = self._element(HEAP, emit("arith.constant 0 : i64"), I32)
                self.scopes.line(
                    f"scf.if {self._is_finite(names[0], names[2], dtype)} {{ memref.store {fault}, {first} }}"
                )
                return names[1]
            case instructions.InexactQuotient():
                return emit(f"arith.divf {', '.join(names)} : {dtype}")
            case p.Cast() if dtype is I64 and value.operands[0].dtype is I32:
                # Mesa 22 compares a widened number with a constant wrongly.
                return emit(f"arith.xori {super().value(value, names)}, %nothing_i64 : i64")
            case p.Constant(number) if dtype in _BITS and (number == 0 or not math.isfinite(number)):
                # A driver may take `0 * x` for 0, and assume that nothing is infinite.
                return self._from_bits(super().value(value.bitcast(_BITS[dtype]), names), dtype)
            case p.Apply("eq") if (
                value.operands[0] is value.operands[1] and (own := value.operands[0].dtype) in _BITS
            ):
                return emit(f"arith.cmpf oeq, {names[0]}, {self._hidden(names[0], own)} : {own}")
            case p.Apply("mul_add"):
                name = emit(f"math.fma {', '.join(names)} : {dtype}")
            case _:
                name = super().value(value, names)
        return self._hidden(name, dtype) if value.primitive in _REORDERED and dtype in _BITS else name

    def load(self, value: Node, names: Sequence[str]) -> str:
        if isinstance(load := value.primitive, instructions.Load):
            return self.read(f"memref.load {self._element(load.pointer, names[0], value.dtype)}")
        pointers = instructions.LoadEither.of(value).pointers
        a, b = (self._in_heap(base, at, value.dtype) for base, at in zip(pointers, names[1:], strict=True))
        chosen = self.emit(f"arith.select {names[0]}, {a}, {b} : i64")
        return self.read(f"memref.load {self._element(HEAP, chosen, value.dtype)}")

    def store(self, store: Store, names: Mapping[Node, str]) -> str:
        element = self._element(store.buffer.address, names[store.offset], store.buffer.dtype)
        return f"memref.store {names[store.parts[0]]}, {element}"

    def _hidden(self, name: str, dtype: DType) -> str:
        """The same number, which a driver cannot see through to turn `(a + b) - b` into `a`."""
        return self._from_bits(self.emit(f"arith.bitcast {name} : {dtype} to {_BITS[dtype]}"), dtype)

    def _from_bits(self, bits: str, dtype: DType) -> str:
        same = self.emit(f"arith.xori {bits}, %nothing_{_BITS[dtype]} : {_BITS[dtype]}")
        return self.emit(f"arith.bitcast {same} : {_BITS[dtype]} to {dtype}")

    def _is_finite(self, also: str, name: str, dtype: DType) -> str:
        most = self.emit(f"arith.constant {np.finfo(dtype.numpy).max:.17e} : {dtype}")
        finite = self.emit(f"arith.cmpf ole, {self.emit(f'math.absf {name} : {dtype}')}, {most} : {dtype}")
        return self.emit(f"arith.andi {also}, {finite} : i1")

    def _element(self, pointer: str, offset: str, dtype: DType) -> str:
        if pointer != HEAP and pointer not in self.arrays:
            pointer, offset = HEAP, self._in_heap(pointer, offset, dtype)
        self.views.setdefault(pointer, set()).add(dtype)
        return f"{pointer}_{dtype}[{self.index(offset)}] : {self.memref_type(pointer, dtype)}"

    def _in_heap(self, address: str, offset: str, dtype: DType) -> str:
        shift = self.emit(f"arith.constant {dtype.size.bit_length() - 1} : i64", 0)
        return self.emit(
            f"arith.addi {self.emit(f'arith.shrui {address}, {shift} : i64', 0)}, {offset} : i64"
        )
