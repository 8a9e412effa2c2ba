"""Prints a kernel's values and stores. A target overrides what it spells otherwise."""

import struct
from collections.abc import Mapping, Sequence

from kairo_tool.codegen.loops.instructions import (
    Argument,
    Builtin,
    Extract,
    Lane,
    Load,
    LoadEither,
    Pack,
    Permute,
    Shuffle,
    Splat,
)
from kairo_tool.codegen.loops.statements import Function, Store
from kairo_tool.codegen.loops.vectors import lanes_of
from kairo_tool.codegen.mlir.legalise import Legaliser
from kairo_tool.codegen.mlir.scopes import Scopes
from kairo_tool.ir.dtype import BOOL, F16, F32, F64, I64, DType
from kairo_tool.ir.maps import Apply, Bitcast, Cast, Constant, Select
from kairo_tool.ir.node import Node

FLOAT_OPS = {
    "add": "arith.addf", "sub": "arith.subf", "mul": "arith.mulf", "div": "arith.divf", "neg": "arith.negf",
    "lt": "arith.cmpf olt,", "le": "arith.cmpf ole,", "eq": "arith.cmpf oeq,", "ne": "arith.cmpf une,",
    "abs": "math.absf", "floor": "math.floor", "sqrt": "math.sqrt", "copysign": "math.copysign",
    "sin": "math.sin", "cos": "math.cos", "tan": "math.tan", "tanh": "math.tanh", "erf": "math.erf",
    "exp": "math.exp", "expm1": "math.expm1", "log": "math.log", "log1p": "math.log1p", "log10": "math.log10",
    "pow": "math.powf", "atan2": "math.atan2", "fmod": "arith.remf", "mul_add": "math.fma",
}  # fmt: skip
INTEGER_OPS = {
    "add": "arith.addi", "sub": "arith.subi", "mul": "arith.muli", "min": "arith.minsi", "max": "arith.maxsi",
    "quotient": "arith.divsi", "remainder": "arith.remsi",
    "and": "arith.andi", "or": "arith.ori", "xor": "arith.xori",
    "shift_left": "arith.shli", "shift_right": "arith.shrsi", "shift_right_unsigned": "arith.shrui",
    "lt": "arith.cmpi slt,", "le": "arith.cmpi sle,", "eq": "arith.cmpi eq,", "ne": "arith.cmpi ne,",
}  # fmt: skip
_ENDLESS = 2**62
_PACKING = {F16: "e", F32: "f", F64: "d"}


def type_name(dtype: DType, lanes: int = 1) -> str:
    return f"vector<{lanes}x{dtype}>" if lanes > 1 else str(dtype)


def type_of(value: Node) -> str:
    return type_name(value.dtype, lanes_of(value))


class InstructionPrinter:
    """A pointer is a memref of bytes, which is viewed as each type that is read through it. The module's
    template names the types of those from the plan, which have no end: `!bytes`, `!f32`, ..."""

    legaliser = Legaliser
    local_space = ""
    """The memory space of a kernel's own arrays, as a memref's type ends with it."""
    barrier = "gpu.barrier"
    await_copies: str

    def __init__(self, function: Function, scopes: Scopes) -> None:
        self.function, self.scopes, self.emit = function, scopes, scopes.value
        self.arrays = dict(function.arrays)
        self.pointers: dict[str, tuple[str, int]] = {}
        """The name of each that a statement has chosen, and the level of its scope."""
        self.is_volatile = False
        """Whether the value at hand reads memory that the kernel writes."""
        self._terms: dict[str, Sequence[str]] = {}
        """Of each sum that may be an offset: its last two terms, and the constants after them."""
        self.declarations: dict[str, None] = {}
        """What the module needs for it."""

    def value(self, value: Node, names: Sequence[str]) -> str:
        """The name of a legal value, given those of its operands."""
        emit, result, listed = self.emit, type_of(value), ", ".join(names)
        types = [type_of(operand) for operand in value.operands]
        match value.primitive:
            case Argument(number):
                return f"%a{number}"
            case Builtin(name):
                return f"%{name}"
            case Constant():
                return emit(f"arith.constant {literal(value)}", level=0)
            case Lane():
                return emit(f"arith.constant dense<{list(range(lanes_of(value)))}> : {result}", level=0)
            case Splat():
                return emit(f"vector.broadcast {listed} : {types[0]} to {result}")
            case Extract(lane):
                return emit(f"vector.extract {listed}[{lane}] : {result} from {types[0]}")
            case Pack():
                return emit(f"vector.from_elements {listed} : {result}")
            case Shuffle(order):
                return emit(f"vector.shuffle {listed} {list(order)} : {', '.join(types)}")
            case Permute():
                lanes = (
                    emit(f"vector.extract {names[1]}[{k}] : i32 from {types[1]}")
                    for k in range(lanes_of(value))
                )
                places = [f"{names[0]}[{self.index(lane, 'i32')}]" for lane in lanes]
                parts = [emit(f"vector.extract {place} : {value.dtype} from {result}") for place in places]
                return emit(f"vector.from_elements {', '.join(parts)} : {result}")
            case Select():
                return emit(
                    f"arith.select {listed} : {f'{types[0]}, ' if value.operands[0].space else ''}{result}"
                )
            case Bitcast():
                return emit(f"arith.bitcast {listed} : {types[0]} to {result}")
            case Cast():
                return emit(
                    f"{cast_op(value.operands[0].dtype, value.dtype)} {listed} : {types[0]} to {result}"
                )
            case Load() | LoadEither():
                return self.load(value, names)
            case Apply("mul_add"):
                # math.fma would call the C library on a processor that has no such instruction.
                return (
                    emit(f"vector.fma {listed} : {result}")
                    if value.space
                    else self.intrinsic("fmuladd", value, names)
                )
            case Apply("add") if value.dtype is I64 and not value.space:
                rest = names[:1] if value.operands[1].value is None else self._terms.get(names[0], names[:1])
                self._terms[total := emit(f"arith.addi {listed} : i64")] = [*rest, names[1]]
                return total
            case Apply(function):
                ops = FLOAT_OPS if value.operands[0].dtype.is_float else INTEGER_OPS
                return emit(f"{ops[function]} {listed} : {types[0]}")
        raise TypeError(f"this target's kernels have no instruction for {value}")

    def intrinsic(self, name: str, value: Node, names: Sequence[str]) -> str:
        signature = f"({', '.join([type_of(value)] * len(names))}) -> {type_of(value)}"
        return self.emit(f'llvm.call_intrinsic "llvm.{name}"({", ".join(names)}) : {signature}')

    def index(self, name: str, dtype: str = "i64") -> str:
        return self.emit(f"arith.index_cast {name} : {dtype} to index")

    def memref_type(self, pointer: str, dtype: DType | None = None) -> str:
        """With no dtype, that of its bytes."""
        if pointer not in self.arrays:
            return f"!{dtype or 'bytes'}"
        count = self.arrays[pointer] // (dtype.size if dtype else 1)
        return f"memref<{count}x{dtype or 'i8'}{self.local_space}>"

    def view(self, pointer: str, dtype: DType) -> str:
        name, level = self.pointers.get(pointer, (pointer, 0))
        start, types = (
            self.emit("arith.constant 0 : index", 0),
            f"{self.memref_type(pointer)} to {self.memref_type(pointer, dtype)}",
        )
        return self.emit(f"memref.view {name}[{start}][] : {types}", level)

    def load(self, value: Node, names: Sequence[str]) -> str:
        dtype, primitive = value.dtype, value.primitive
        if isinstance(primitive, Load) and value.operands[0].space:
            return self._gather(value, primitive.pointer, names[0], self._everywhere(value))
        if isinstance(primitive, Load):
            dialect, place = self._place(primitive.pointer, names[0], value, primitive.aligned)
            return self.read(f"{dialect}.load {place}")
        assert isinstance(primitive, LoadEither)
        if any(operand.space for operand in value.operands):
            return self._gather_either(value, primitive, names)
        first, second = (self.view(pointer, dtype) for pointer in primitive.pointers)
        chosen = self.emit(f"arith.select {names[0]}, {first}, {second} : !{dtype}")
        offset = self.index(self.emit(f"arith.select {', '.join(names)} : i64"))
        if value.space:
            return self.read(f"vector.load {chosen}[{offset}] : !{dtype}, {type_of(value)}")
        return self.read(f"memref.load {chosen}[{offset}] : !{dtype}")

    def store(self, store: Store, names: Mapping[Node, str]) -> str:
        """The op for a legal one, apart from its condition."""
        pointer, dtype, offset = store.buffer.address, store.buffer.dtype, names[store.offset]
        if not store.parts:
            place = f"{self.view(pointer, dtype)}[{self.index(offset)}]"
            return f"memref.prefetch {place}, read, locality<2>, data : {self.memref_type(pointer, dtype)}"
        dialect, place = self._place(pointer, offset, store.parts[0], store.aligned)
        return f"{dialect}.store {names[store.parts[0]]}, {place}"

    def copy(self, copy: Store, to: str, source: str) -> str:
        """The op for an `AsyncCopy`, given the names of its two offsets."""
        raise TypeError("this target's kernels have no asynchronous copies")

    def _place(self, pointer: str, offset: str, value: Node, aligned: bool) -> tuple[str, str]:
        """The dialect that loads or stores the value there, and the op's operands and types."""
        dtype, vector = value.dtype, type_of(value)
        if aligned and value.space:
            return "memref", self._aligned_place(pointer, offset, value)
        place = f"{self.view(pointer, dtype)}[{self.index(offset)}] : {self.memref_type(pointer, dtype)}"
        return ("vector", f"{place}, {vector}") if value.space else ("memref", place)

    def _aligned_place(self, pointer: str, offset: str, vector: Node) -> str:
        """LLVM 21's vector.load cannot state an alignment, but a memref of one vector implies it."""
        view, source = self.shifted(pointer, vector.dtype, self.terms(offset), type_of(vector))
        return f"{view}[] : {source}"

    def terms(self, offset: str) -> Sequence[str]:
        return self._terms.get(offset, [offset])

    def shifted(self, pointer: str, dtype: DType, terms: Sequence[str], last_shape: str) -> tuple[str, str]:
        """A view from an offset on, and its type. Each term of the offset gets a view of its own, as LLVM
        would not hoist a part of a scaled sum."""
        (view, _), source = self.pointers.get(pointer, (pointer, 0)), self.memref_type(pointer)
        width, terms = (
            self.emit(f"arith.constant {dtype.size} : i64", 0),
            terms or [self.emit("arith.constant 0 : i64", 0)],
        )
        # No two have one type, or MLIR 21 would drop the second with its shift.
        shapes = [*(f"{_ENDLESS - k}xi8" for k in range(1, len(terms))), last_shape]
        for term, shape in zip(terms, shapes, strict=True):
            shift = self.index(self.emit(f"arith.muli {term}, {width} : i64"))
            result = f"memref<{shape}{self.local_space * (pointer in self.arrays)}>"
            view, source = self.emit(f"memref.view {view}[{shift}][] : {source} to {result}"), result
        return view, source

    def read(self, op: str) -> str:
        return self.scopes.effect(op) if self.is_volatile else self.emit(op)

    def _everywhere(self, like: Node) -> str:
        return self.emit(f"arith.constant dense<true> : {type_name(BOOL, lanes_of(like))}", 0)

    def _gather(self, value: Node, pointer: str, offsets: str, mask: str, others: str | None = None) -> str:
        lanes, result = lanes_of(value), type_of(value)
        others = others or self.emit(f"ub.poison : {result}", 0)
        place = f"{self.view(pointer, value.dtype)}[{self.emit('arith.constant 0 : index', 0)}][{offsets}]"
        types = (
            self.memref_type(pointer, value.dtype),
            type_name(I64, lanes),
            type_name(BOOL, lanes),
            result,
        )
        return self.read(f"vector.gather {place}, {mask}, {others} : {', '.join(types)} into {result}")

    def _gather_either(self, value: Node, load: LoadEither, names: Sequence[str]) -> str:
        mask, first, second = (
            name
            if x.space
            else self.emit(f"vector.broadcast {name} : {x.dtype} to {type_name(x.dtype, lanes_of(value))}")
            for name, x in zip(names, value.operands, strict=True)
        )
        if value.operands[2].value is None:
            flags = type_name(BOOL, lanes_of(value))
            rest = self.emit(f"arith.xori {mask}, {self._everywhere(value)} : {flags}")
            others = self._gather(value, load.second, second, rest)
        else:
            place = f"{self.view(load.second, value.dtype)}[{self.index(names[2])}] : !{value.dtype}"
            others = self.emit(
                f"vector.broadcast {self.read(f'memref.load {place}')} : {value.dtype} to {type_of(value)}"
            )
        return self._gather(value, load.first, first, mask, others)


def literal(value: Node) -> str:
    """A constant, with its type."""
    if value.dtype is BOOL:
        return "true" if value.value else "false"
    if value.dtype.is_float:
        return f"0x{struct.pack('>' + _PACKING[value.dtype], value.value).hex().upper()} : {value.dtype}"
    return f"{value.value} : {value.dtype}"


def cast_op(source: DType, to: DType) -> str:
    if source is BOOL:
        return "arith.uitofp" if to.is_float else "arith.extui"
    if source.is_float != to.is_float:
        return "arith.fptosi" if source.is_float else "arith.sitofp"
    if source.is_float:
        return "arith.extf" if to.bits > source.bits else "arith.truncf"
    return "arith.extsi" if to is I64 else "arith.trunci"
