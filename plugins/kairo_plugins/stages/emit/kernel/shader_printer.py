"""Prints a kernel for Vulkan, which has no pointers, and lets a driver rewrite float arithmetic.

All buffers lie in one heap, seen as an array of each type, and an address is a number of bytes into it.
"""

import math

import numpy as np

from kairo_plugins.stages.emit.kernel import code
from kairo_plugins.stages.emit.kernel.printer import Printer, Routines
from kairo_plugins.stages.emit.vector_math.division import divide
from kairo_tool.api import F16, F32, F64, I32, I64, DType, Node, constant, node

HEAP = "%heap"
FAULTS = {"sin": 1, "cos": 1, "tan": 1, "fmod": 2}
"""What the heap's first word becomes where the CPU would call the C library. `vulkan` has their messages."""
_BITS = {F32: I32, F64: I64}
_MATH = {"abs": "math.absf", "sqrt": "math.sqrt", "mul_add": "math.fma", "inexact_div": "arith.divf"}


class ShaderPrinter(Printer):
    has_vectors = False
    views: dict[str, set[DType]]

    def __init__(self, arguments: code.Arguments, routines: Routines, parent: Printer | None = None) -> None:
        super().__init__(arguments, routines, parent)
        self.views = self.views or {HEAP: {I32}}

    def _expand(self, value: Node, operands: list[Node]) -> Node | None:
        if value.op == "extract" and operands[0].op == "load":
            return code.part_of_load(operands[0], value.attributes[0])
        if value.op == "div":
            return divide(*operands)
        if value.op == "copysign":
            magnitude, sign = (operand.bitcast(_BITS[value.dtype]) for operand in operands)
            top = 1 << value.dtype.bits - 1
            return ((magnitude & (top - 1)) | (sign & top)).bitcast(value.dtype)
        if value.op == "ne" and operands[0].dtype.is_float:
            return operands[0].equal(operands[1]) ^ True
        if value.op == "constant" and value.dtype is F16 and not math.isfinite(value.value):
            return node("cast", F16, (), constant(value.value, F32))
        return super()._expand(value, operands)

    def _print(self, value: Node) -> str:
        names, dtype = [self._names[operand] for operand in value.operands], value.dtype
        match value.op:
            case "load" if value.space:
                return ""  # its parts are loaded one by one
            case "load":
                return self._load_from(value.attributes[0], names[0], dtype)
            case "load_either":
                a, b = (
                    self._in_heap(base, at, dtype)
                    for base, at in zip(value.attributes, names[1:], strict=True)
                )
                return self._load_from(HEAP, self._emit(f"arith.select {names[0]}, {a}, {b} : i64"), dtype)
            case "rarely":
                fault = self._emit(f"arith.constant {FAULTS[value.attributes[0].removesuffix('f')]} : i32")
                self._store_to(HEAP, "%c0", fault, I32, self._is_finite(names[0], names[2], dtype))
                return names[1]
            case "cast" if dtype is I64 and value.operands[0].dtype is I32:
                # Mesa 22 compares a widened number with a constant wrongly.
                return self._emit(f"arith.xori {super()._print(value)}, %nothing_i64 : i64")
            case "constant" if dtype in _BITS and (value.value == 0 or not math.isfinite(value.value)):
                # A driver may take `0 * x` for 0, and assume that nothing is infinite.
                bits = value.bitcast(_BITS[dtype])
                return self._from_bits(self._emit(f"arith.constant {bits.value} : {bits.dtype}"), dtype)
            case "eq" if value.operands[0] is value.operands[1] and value.operands[0].dtype in _BITS:
                own = value.operands[0].dtype
                return self._emit(f"arith.cmpf oeq, {names[0]}, {self._hidden(names[0], own)} : {own}")
        if value.op in _MATH:
            name = self._emit(f"{_MATH[value.op]} {', '.join(names)} : {dtype}")
        else:
            name = super()._print(value)
        return (
            self._hidden(name, dtype)
            if value.op in ("add", "sub", "mul", "mul_add") and dtype in _BITS
            else name
        )

    def _hidden(self, name: str, dtype: DType) -> str:
        """The same number, which a driver cannot see through to turn `(a + b) - b` into `a`."""
        return self._from_bits(self._emit(f"arith.bitcast {name} : {dtype} to {_BITS[dtype]}"), dtype)

    def _from_bits(self, bits: str, dtype: DType) -> str:
        same = self._emit(f"arith.xori {bits}, %nothing_{_BITS[dtype]} : {_BITS[dtype]}")
        return self._emit(f"arith.bitcast {same} : {_BITS[dtype]} to {dtype}")

    def _is_finite(self, also: str, name: str, dtype: DType) -> str:
        most = self._emit(f"arith.constant {np.finfo(dtype.numpy).max:.17e} : {dtype}")
        finite = self._emit(f"arith.cmpf ole, {self._emit(f'math.absf {name} : {dtype}')}, {most} : {dtype}")
        return self._emit(f"arith.andi {also}, {finite} : i1")

    def _store(self, store: code.Store) -> None:
        base, offset = self.arguments.pointer(store.buffer), self._names[store.offset]
        when = None if store.when is None else self._names[store.when]
        for k, part in enumerate(store.parts):
            place = self._emit(f"arith.addi {offset}, {self._emit(f'arith.constant {k} : i64')} : i64")
            self._store_to(base, place, self._names[part], store.buffer.dtype, when)

    def _store_to(self, base: str, offset: str, value: str, dtype: DType, when: str | None) -> None:
        text = f"memref.store {value}, {self._element(base, offset, dtype)}"
        self._lines.append(text if when is None else f"scf.if {when} {{ {text} }}")

    def _load_from(self, base: str, offset: str, dtype: DType) -> str:
        return self._emit(f"memref.load {self._element(base, offset, dtype)}")

    def _element(self, base: str, offset: str, dtype: DType) -> str:
        """The template defines each view, and spells out its type."""
        if base[2:].isdecimal():
            base, offset = HEAP, self._in_heap(base, offset, dtype)
        self.views.setdefault(base, set()).add(dtype)
        index = self._emit(f"arith.index_cast {offset} : i64 to index")
        return f"{base}_{dtype}[{index}] : !{base[1:]}_{dtype}"

    def _in_heap(self, address: str, offset: str, dtype: DType) -> str:
        shift = self._emit(f"arith.constant {dtype.size.bit_length() - 1} : i64")
        return self._emit(f"arith.addi {self._emit(f'arith.shrui {address}, {shift} : i64')}, {offset} : i64")
