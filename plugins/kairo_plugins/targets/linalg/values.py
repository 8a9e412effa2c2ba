"""The values of the function that is written: tensors, and scalars as nodes with these leaves."""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_tool.api import (
    F64,
    ROUTINES,
    DType,
    InstructionPrinter,
    Legaliser,
    Node,
    Primitive,
    Size,
    node,
)
from kairo_tool.api import primitives as p

_COMPLEX_PARTS = ("complex.re", "complex.im")


@dataclass(frozen=True)
class Array:
    """A value of a tensor type."""

    name: str
    element: str
    shape: tuple[Size, ...]

    @property
    def type(self) -> str:
        return f"tensor<{''.join(f'{n}x' if isinstance(n, int) else '?x' for n in self.shape)}{self.element}>"

    @property
    def dtype(self) -> DType:
        """Of an element's real parts."""
        return DType(self.element.removeprefix("complex<").removesuffix(">"))

    def at(self, *indices: Node, part: int | None = None) -> Node:
        """An element, or a `part` of a complex one."""
        return node(Read(self, part), self.dtype, (), *indices)


@dataclass(frozen=True)
class Named(Primitive):
    """A scalar that has been defined already. It is an i64 if it `is_index` in MLIR."""

    ssa: str
    is_index: bool = False


@dataclass(frozen=True)
class Coordinate(Primitive):
    """That of a loop of the `linalg.generic` around it."""

    loop: int


@dataclass(frozen=True)
class Read(Primitive):
    array: Array
    part: int | None


class _Legaliser(Legaliser):
    def expand(self, value: Node, operands: Sequence[Node]) -> Node | None:
        if value.primitive == p.Apply("erf") and value.dtype is F64:
            return ROUTINES["erf"](*operands)  # IREE lowers math.erf only for narrower types
        is_upstream = value.primitive in (p.Apply("min"), p.Apply("max"))
        return None if is_upstream else super().expand(value, operands)


class ScalarPrinter(InstructionPrinter):
    legaliser = _Legaliser

    def value(self, value: Node, names: Sequence[str]) -> str:
        match value.primitive:
            case Named(name, is_index):
                return self.emit(f"arith.index_cast {name} : index to i64") if is_index else name
            case Coordinate(loop):
                return self.emit(
                    f"arith.index_cast {self.emit(f'linalg.index {loop} : index')} : index to i64"
                )
            case Read(array, part):
                place = f"{array.name}[{', '.join(map(self.index, names))}]"
                return self.part(self.emit(f"tensor.extract {place} : {array.type}"), array, part)
            case p.Apply("min" | "max" as function) if value.dtype.is_float:
                return self.emit(f"arith.{function}imumf {', '.join(names)} : {value.dtype}")
            case p.Apply("mul_add"):
                return self.emit(f"math.fma {', '.join(names)} : {value.dtype}")
        return super().value(value, names)

    def part(self, element: str, array: Array, part: int | None) -> str:
        return element if part is None else self.emit(f"{_COMPLEX_PARTS[part]} {element} : {array.element}")
