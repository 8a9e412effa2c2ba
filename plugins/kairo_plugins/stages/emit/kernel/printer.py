"""Prints a kernel's code as MLIR, with all that its innermost loop leaves unchanged lifted out of it."""

import itertools
import math
import struct
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace

from kairo_plugins.stages.emit.kernel import code
from kairo_plugins.stages.emit.kernel.code import lanes_of
from kairo_plugins.stages.emit.kernel.locations import op_mark
from kairo_tool.api import BOOL, F16, F32, F64, I64, DType, Node, apply, node, select, walk

_FLOAT_OPS = {
    "add": "arith.addf", "sub": "arith.subf", "mul": "arith.mulf", "div": "arith.divf", "neg": "arith.negf",
    "lt": "arith.cmpf olt,", "le": "arith.cmpf ole,", "eq": "arith.cmpf oeq,", "ne": "arith.cmpf une,",
    "sin": "math.sin", "cos": "math.cos", "tan": "math.tan", "tanh": "math.tanh", "erf": "math.erf",
    "exp": "math.exp", "expm1": "math.expm1", "log": "math.log", "log1p": "math.log1p", "log10": "math.log10",
    "pow": "math.powf", "atan2": "math.atan2", "fmod": "arith.remf",
}  # fmt: skip
_INTEGER_OPS = {
    "add": "arith.addi", "sub": "arith.subi", "mul": "arith.muli", "min": "arith.minsi", "max": "arith.maxsi",
    "quotient": "arith.divsi", "remainder": "arith.remsi",
    "and": "arith.andi", "or": "arith.ori", "xor": "arith.xori",
    "shift_left": "arith.shli", "shift_right": "arith.shrsi", "shift_right_unsigned": "arith.shrui",
    "lt": "arith.cmpi slt,", "le": "arith.cmpi sle,", "eq": "arith.cmpi eq,", "ne": "arith.cmpi ne,",
}  # fmt: skip
# Called by name, because MLIR would send these to libdevice, whose square root is approximate.
_INTRINSICS = {"mul_add": "fmuladd", "abs": "fabs", "floor": "floor", "sqrt": "sqrt", "copysign": "copysign"}
_PACKING = {F16: "e", F32: "f", F64: "d"}

Routines = Mapping[str, Callable[..., Node]]


@dataclass(frozen=True)
class Block:
    text: str
    results: list[str]
    cost: int
    """About how many instructions it is."""


def type_name(dtype: DType, lanes: int = 1) -> str:
    return f"vector<{lanes}x{dtype}>" if lanes > 1 else str(dtype)


def _type(value: Node) -> str:
    return type_name(value.dtype, lanes_of(value))


class Printer:
    """Prints the blocks of one kernel. They share `prologue`, which must come before them."""

    has_vectors = True

    def __init__(
        self, arguments: code.Arguments, routines: Routines, parent: "Printer | None" = None
    ) -> None:
        """With a `parent`, it prints another part of the same kernel, which has a prologue of its own."""
        self.arguments, self.routines = arguments, routines
        self.library_calls: dict[str, tuple[DType, int]] = parent.library_calls if parent else {}
        self.views: dict[str, set[DType]] | None = parent.views if parent else None
        """For a target without pointers: the arrays that the kernel reaches, with the types that it sees."""
        self._serial: Iterator[int] = parent._serial if parent else itertools.count()
        self._prologue: list[str] = []
        self._legal: dict[Node, Node] = {}
        self._hoisted: dict[Node, str] = {}
        self._names: MutableMapping[Node, str] = self._hoisted
        self._lines = self._prologue
        self._mark = ""

    @property
    def prologue(self) -> str:
        return "\n".join(self._prologue)

    def block(self, stores: Sequence[code.Store] = (), results: Sequence[Node] = ()) -> Block:
        """Code is printed in the order of `results`, then of `stores`."""
        lines: list[str] = []
        inner: dict[Node, str] = {}
        self._names = ChainMap(inner, self._hoisted)
        results = [self._legalise(result) for result in results]
        starts = [0, *(k for k, store in enumerate(stores) if k and store.waits), len(stores)]
        for start, stop in itertools.pairwise(starts):
            batch = [self._legal_store(store) for store in stores[start:stop]]
            parts = (part for store in batch for part in store.parts)
            places = (place for store in batch for place in (store.offset, store.when) if place is not None)
            for value in walk([*results, *parts, *places]):
                if value not in self._names:
                    is_variable = value.op == "variable"
                    varies = value.attributes[1] if is_variable else any(o in inner for o in value.operands)
                    self._lines = lines if varies else self._prologue
                    self._mark = op_mark(self.arguments.places, value)
                    (inner if varies else self._hoisted)[value] = self._print(value)
            self._lines = lines
            for store in batch:
                self._mark = ""
                self._store(store)
        return Block("\n".join(lines), [self._names[result] for result in results], len(lines))

    def _legal_store(self, store: code.Store) -> code.Store:
        """Its offset counts real numbers."""
        return replace(
            store,
            parts=tuple(code.splat(self._legalise(part), store.lanes) for part in store.parts),
            offset=self._legalise(store.offset * store.buffer.width),
            when=None if store.when is None else self._legalise(store.when),
        )

    def _legalise(self, root: Node) -> Node:
        """Expand what this target has no instruction for, and make scalars that meet vectors into vectors."""
        for value in walk([root], lambda v: () if v in self._legal else v.operands):
            if value not in self._legal:
                operands = [self._legal[operand] for operand in value.operands]
                expanded = self._expand(value, operands)
                if expanded is None:
                    is_run = value.op == "load_either" and not any(operand.space for operand in operands)
                    if value.op not in ("load", "pack", "splat", "shuffle", "mma") and not is_run:
                        operands = [code.splat(operand, lanes_of(value)) for operand in operands]
                    expanded = node(
                        value.op, value.dtype, value.space, *operands, attributes=value.attributes
                    )
                    self._legal[expanded] = expanded
                self.arguments.credit(expanded, (self.arguments.places or {}).get(value))
                self._legal[value] = self._legalise(expanded)
        return self._legal[root]

    def _expand(self, value: Node, operands: list[Node]) -> Node | None:
        if value.op == "broadcast":
            return code.splat(operands[0], lanes_of(value))
        if value.op in self.routines:
            return self.routines[value.op](*operands)
        if value.op in ("min", "max") and value.dtype.is_float:
            a, b = sorted(operands, key=lambda operand: operand.value is not None)
            b_wins = a < b if value.op == "max" else b < a
            # A comparison with NaN fails, which passes `a` on; against a constant this is one instruction.
            return select(
                b_wins if b.value is not None and b.value == b.value else b_wins | b.differs(b), b, a
            )
        if value.op == "neg" and not value.dtype.is_float:
            return 0 - operands[0]
        if value.op == "floor_quotient":
            a, b = select(operands[1] < 0, -operands[0], operands[0]), apply("max", abs(operands[1]), 1)
            return apply("quotient", a, b) - (apply("remainder", a, b) < 0).cast(value.dtype)
        if value.op == "abs" and not value.dtype.is_float:
            return apply("max", operands[0], -operands[0])
        if value.op in ("load", "gather") and value.attributes[2] > 1:
            return _deinterleave(value, operands[0])
        return None

    def _emit(self, text: str) -> str:
        name = f"%v{next(self._serial)}"
        self._lines.append(f"{self._mark}{name} = {text}")
        return name

    def _print(self, value: Node) -> str:
        names, result = [self._names[operand] for operand in value.operands], _type(value)
        listed, operand = ", ".join(names), _type(value.operands[-1]) if names else ""
        match value.op:
            case "argument":
                return f"%a{value.attributes[0]}"
            case "variable":
                return f"%{value.attributes[0]}"
            case "constant":
                return self._emit(f"arith.constant {_literal(value)}")
            case "lane":
                return self._emit(f"arith.constant dense<{list(range(lanes_of(value)))}> : {result}")
            case "splat":
                return self._emit(f"vector.broadcast {listed} : {operand} to {result}")
            case "extract":
                return self._emit(f"vector.extract {listed}[{value.attributes[0]}] : {result} from {operand}")
            case "pack":
                return self._emit(f"vector.from_elements {listed} : {result}")
            case "shuffle":
                return self._emit(
                    f"vector.shuffle {names[0]}, {names[-1]} {list(value.attributes)} : {operand}, {operand}"
                )
            case "select":
                condition = f"{_type(value.operands[0])}, " if value.space else ""
                return self._emit(f"arith.select {listed} : {condition}{result}")
            case "bitcast":
                return self._emit(f"arith.bitcast {listed} : {operand} to {result}")
            case "cast":
                return self._emit(
                    f"{_cast(value.operands[0].dtype, value.dtype)} {listed} : {operand} to {result}"
                )
            case "load" | "gather":
                pointer = self._pointer(value.attributes[0], value.operands[0], value.dtype)
                return self._load(pointer, value, scattered=value.op == "gather")
            case "load_either":
                a, b = (
                    self._pointer(k, o, value.dtype)
                    for k, o in zip(value.attributes, value.operands[1:], strict=True)
                )
                first = value.operands[0]
                chosen = self._emit(f"llvm.select {names[0]}, {a}, {b} : {_type(first)}, {_pointers(first)}")
                return self._load(chosen, value, scattered=bool(first.space))
            case "permute":
                lanes = [
                    self._emit(f"vector.extract {names[1]}[{k}] : i32 from {operand}")
                    for k in range(lanes_of(value))
                ]
                places = (f"{names[0]}[{lane} : i32]" for lane in lanes)
                parts = [self._emit(f"llvm.extractelement {place} : {result}") for place in places]
                return self._emit(f"vector.from_elements {', '.join(parts)} : {result}")
            case "mma":
                return self._mma(value, names)
            case "rarely":
                return self._rarely(value, names)
        if value.op in _INTRINSICS:
            signature = f"({', '.join([result] * len(names))}) -> {result}"
            return self._emit(f'llvm.call_intrinsic "llvm.{_INTRINSICS[value.op]}"({listed}) : {signature}')
        table = _FLOAT_OPS if value.operands[0].dtype.is_float else _INTEGER_OPS
        return self._emit(f"{table[value.op]} {listed} : {operand}")

    def _pointer(self, base: str, offset: Node, dtype: DType) -> str:
        types = f"(!llvm.ptr, {_type(offset)}) -> {_pointers(offset)}, {dtype}"
        return self._emit(f"llvm.getelementptr {base}[{self._names[offset]}] : {types}")

    def _load(self, pointer: str, value: Node, scattered: bool) -> str:
        lanes, result = lanes_of(value), _type(value)
        if scattered:
            everywhere = self._emit(f"arith.constant dense<true> : {type_name(BOOL, lanes)}")
            types = f"({_pointers(value)}, {type_name(BOOL, lanes)}) -> {result}"
            alignment = f"{{alignment = {value.dtype.size} : i32}}"
            return self._emit(f"llvm.intr.masked.gather {pointer}, {everywhere} {alignment} : {types}")
        aligned = value.op == "load" and value.attributes[3]
        return self._emit(
            f"llvm.load {pointer} {_alignment(value.dtype, lanes, aligned)} : !llvm.ptr -> {result}"
        )

    def _store(self, store: code.Store) -> None:
        parts = store.parts
        dtype, lanes, count = store.buffer.dtype, store.lanes, store.lanes * len(parts)
        pointer = self._pointer(self.arguments.pointer(store.buffer), store.offset, dtype)
        if not parts:
            hints = "{rw = 0 : i32, hint = 2 : i32, cache = 1 : i32}"
            self._lines.append(f'"llvm.intr.prefetch"({pointer}) <{hints}> : (!llvm.ptr) -> ()')
            return
        names = [self._names[part] for part in parts]
        if lanes == 1 and count > 1:
            names = [self._emit(f"vector.from_elements {', '.join(names)} : {type_name(dtype, count)}")]
        joined, length = names[0], lanes
        for k, name in enumerate(names[1:], start=1):
            # After each turn the vector holds the first k + 1 parts of every element.
            order = [length + i if part == k else i * k + part for i in range(lanes) for part in range(k + 1)]
            types = f"{type_name(dtype, length)}, {type_name(dtype, lanes)}"
            joined = self._emit(f"vector.shuffle {joined}, {name} {order} : {types}")
            length += lanes
        alignment = _alignment(dtype, count, store.aligned)
        text = f"llvm.store {joined}, {pointer} {alignment} : {type_name(dtype, count)}, !llvm.ptr"
        self._lines.append(text if store.when is None else f"scf.if {self._names[store.when]} {{ {text} }}")

    def _mma(self, value: Node, names: list[str]) -> str:
        """LLVM 21 has no intrinsic for the sparse one, so both are inline assembly."""
        outputs, kinds = lanes_of(value), [str(operand.dtype) for operand in value.operands]
        constraints = ",".join(["=f"] * outputs + ["f" if kind == "f32" else "r" for kind in kinds])
        struct = f"!llvm.struct<({', '.join(['f32'] * outputs)})>"
        call = f'"{value.attributes[0]}", "{constraints}" {", ".join(names)}'
        result = self._emit(f"llvm.inline_asm has_side_effects {call} : ({', '.join(kinds)}) -> {struct}")
        parts = [self._emit(f"llvm.extractvalue {result}[{k}] : {struct}") for k in range(outputs)]
        return self._emit(f"vector.from_elements {', '.join(parts)} : {_type(value)}")

    def _rarely(self, value: Node, names: list[str]) -> str:
        """Calls the C library, lane by lane, only if some lane's condition holds."""
        (function,), (condition, usual, *arguments) = value.attributes, names
        dtype, lanes, result = value.dtype, lanes_of(value), _type(value)
        self.library_calls[function] = (dtype, len(arguments))
        flags = type_name(BOOL, lanes)
        needed = (
            self._emit(f"vector.reduction <or>, {condition} : {flags} into i1") if lanes > 1 else condition
        )
        name = self._emit(f"scf.if {needed} -> {result} {{")
        exact = []
        for k in range(lanes):
            scalars = [
                self._emit(f"vector.extract {a}[{k}] : {dtype} from {result}") if lanes > 1 else a
                for a in arguments
            ]
            types = ", ".join([dtype] * len(scalars))
            exact.append(self._emit(f"func.call @{function}({', '.join(scalars)}) : ({types}) -> {dtype}"))
        if lanes > 1:
            packed = self._emit(f"vector.from_elements {', '.join(exact)} : {result}")
            exact = [self._emit(f"arith.select {condition}, {packed}, {usual} : {flags}, {result}")]
        self._lines += [f"scf.yield {exact[0]} : {result}", "} else {", f"scf.yield {usual} : {result}", "}"]
        return name


def _deinterleave(load: Node, offset: Node) -> Node:
    """One part of several elements. All parts share one load of whole elements."""
    (pointer, part, width, *aligned), lanes = load.attributes, lanes_of(load)
    if load.op == "gather" or lanes == 1:
        return node(
            load.op, load.dtype, load.space, offset * width + part, attributes=(pointer, 0, 1, *aligned)
        )
    whole = node("load", load.dtype, (lanes * width,), offset * width, attributes=(pointer, 0, 1, *aligned))
    return node("shuffle", load.dtype, load.space, whole, attributes=tuple(range(part, lanes * width, width)))


def _pointers(like: Node) -> str:
    return f"vector<{lanes_of(like)}x!llvm.ptr>" if like.space else "!llvm.ptr"


def _alignment(dtype: DType, count: int, aligned: bool) -> str:
    return f"{{alignment = {math.gcd(16, count * dtype.size) if aligned else dtype.size} : i64}}"


def _literal(value: Node) -> str:
    if value.dtype is BOOL:
        return "true" if value.value else "false"
    if value.dtype.is_float:
        return f"0x{struct.pack('>' + _PACKING[value.dtype], value.value).hex().upper()} : {value.dtype}"
    return f"{value.value} : {value.dtype}"


def _cast(source: DType, to: DType) -> str:
    if source is BOOL:
        return "arith.uitofp" if to.is_float else "arith.extui"
    if source.is_float != to.is_float:
        return "arith.fptosi" if source.is_float else "arith.sitofp"
    if source.is_float:
        return "arith.extf" if to.bits > source.bits else "arith.truncf"
    return "arith.extsi" if to is I64 else "arith.trunci"
