"""Writes a kernel's statements, in order."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from kairo_tool.codegen.buffer import Buffer
from kairo_tool.codegen.loops import vectors
from kairo_tool.codegen.loops.instructions import Argument, Builtin, Load, LoadEither
from kairo_tool.codegen.loops.statements import (
    Barrier,
    Choose,
    Define,
    For,
    If,
    Statement,
    Store,
    Update,
    While,
    argument_pointer,
)
from kairo_tool.ir import size
from kairo_tool.ir.dtype import I32, I64, DType
from kairo_tool.ir.node import Node, apply, constant, node, select, walk
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import common_space

TASK, WORKER, THREAD, BLOCK, ARCHITECTURE = (
    node(Builtin(name), I64, ()) for name in ("task", "worker", "thread", "block", "architecture")
)
"""Where a kernel's code runs: the numbers of the task and of its thread on a CPU, and of the thread and its
block on a GPU."""
_FUNCTIONS = {"+": "add", "-": "sub", "*": "mul", "min": "min", "max": "max", "<": "lt", "==": "eq"}


class Code:
    """One kernel in the making. Where it takes a size for a value, that becomes an argument from the plan."""

    def __init__(self, has_lines: bool = False) -> None:
        self.statements: list[Statement] = []
        self.arguments: dict[Size, int] = {}
        self.arrays: dict[str, int] = {}
        self.places: dict[Node, int] = {}
        self.bound: dict[str, Node] = {}
        """The plan's variables that the kernel sets by itself. Sizes of those are computed in it."""
        self._has_lines, self._serial = has_lines, itertools.count()
        self._pointers: dict[str, str] = {}

    # Values.

    def size(self, value: Size | Node) -> Node:
        if isinstance(value, Node):
            return value
        if isinstance(value, int):
            return constant(value, I64)
        if self.bound.keys().isdisjoint(size.variables(value)):
            return node(Argument(self.arguments.setdefault(value, len(self.arguments))), I64, ())
        if isinstance(value, str):
            return self.bound[value]
        a, b, *rest = map(self.size, value.operands)
        if value.op == "select":
            return select(a.differs(0), b, rest[0])
        if value.op in _FUNCTIONS:
            return apply(_FUNCTIONS[value.op], a, b).cast(I64)
        return divided_in_32_bits(a, b)[value.op == "%"]

    def pointer(self, buffer: Buffer) -> str:
        if buffer.is_local or buffer.address in self._pointers:
            return self._pointers.get(buffer.address, buffer.address)
        return argument_pointer(self.arguments.setdefault(buffer.address, len(self.arguments)))

    def address(self, pointer: str) -> Size | None:
        """The plan's variable for a pointer, if it is one of the kernel's arguments."""
        return next(
            (name for name, number in self.arguments.items() if argument_pointer(number) == pointer), None
        )

    def load(
        self, buffer: Buffer, offset: Node, part: int = 0, lanes: int = 1, aligned: bool = False
    ) -> Node:
        """`lanes` consecutive elements; or if the offset is a vector, one for each of its lanes."""
        load = Load(self.pointer(buffer), part, buffer.width, aligned)
        return node(load, buffer.dtype, offset.space or vectors.vector_space(lanes), offset)

    def load_either(
        self, first: Node, a: Buffer, a_offset: Node, b: Buffer, b_offset: Node, lanes: int = 1
    ) -> Node:
        """From `a` where `first` holds, else from `b`. The other is not touched, unless its offset is a
        constant. Offsets count real numbers. If all three are scalars, it gives `lanes` consecutive ones."""
        space = common_space((first.space, a_offset.space, b_offset.space)) or vectors.vector_space(lanes)
        return node(LoadEither(self.pointer(a), self.pointer(b)), a.dtype, space, first, a_offset, b_offset)

    def array(self, dtype: DType, count: int) -> Buffer:
        """Memory of the kernel's own: on a CPU's stack, or shared by a GPU's block."""
        self.arrays[pointer := f"%array{len(self.arrays)}"] = count * dtype.size
        return Buffer(pointer, 0, dtype)

    def attribute(self, value: Node, place: int | None) -> None:
        """Count a value, and all that it is the first to need, to an op."""
        if self._has_lines and place:
            for made in walk([value], lambda v: () if v in self.places else v.operands):
                self.places.setdefault(made, place)

    # Statements.

    def variable(self, value: Node, lanes: int | None = None) -> Node:
        """A new one, which starts as `value`."""
        variable = vectors.variable(f"v{next(self._serial)}", value.dtype, lanes or vectors.lanes_of(value))
        self.define(variable, value)
        return variable

    def variables(self, values: Iterable[Node]) -> list[Node]:
        return [self.variable(value) for value in values]

    def define(self, variable: Node, value: Node) -> None:
        """For a variable that code has been written in terms of beforehand."""
        self.statements.append(Define(variable, vectors.splat(value, vectors.lanes_of(variable))))

    def store(self, *stores: Store, follows_loads: bool = False) -> None:
        self.assign((), (), stores, follows_loads)

    def assign(
        self,
        variables: Sequence[Node],
        values: Sequence[Node],
        stores: Iterable[Store] = (),
        follows_loads: bool = False,
    ) -> None:
        """All at once, so that each value is computed from what the variables and the memory were before."""
        pairs = zip(variables, values, strict=True)
        assignments = tuple((old, vectors.splat(new, vectors.lanes_of(old))) for old, new in pairs)
        own = (replace(s, buffer=replace(s.buffer, address=self.pointer(s.buffer), stride=0)) for s in stores)
        self.statements.append(Update(tuple(own), assignments, follows_loads))

    def chosen(self, condition: Node, if_true: Buffer, if_false: Buffer) -> Buffer:
        """One of two buffers of the plan, to the end of the block."""
        pointer = f"%chosen{next(self._serial)}"
        self.statements.append(Choose(pointer, condition, self.pointer(if_true), self.pointer(if_false)))
        self.bound[f"{pointer}.stride"] = select(
            condition, self.size(if_true.stride), self.size(if_false.stride)
        )
        return replace(if_true, address=pointer, stride=f"{pointer}.stride")

    def rebind(self, buffer: Buffer, other: Buffer) -> None:
        """From here on, a buffer of the plan stands for another."""
        self._pointers[buffer.address], self.bound[str(buffer.stride)] = (
            self.pointer(other),
            self.size(other.stride),
        )

    def barrier(self) -> None:
        self.statements.append(Barrier())

    @contextmanager
    def aside(self) -> Iterator[list[Statement]]:
        """Collects statements, which `extend` can then put in their place."""
        outer, self.statements = self.statements, []
        yield self.statements
        self.statements = outer

    def extend(self, statements: Iterable[Statement]) -> None:
        self.statements += statements

    @contextmanager
    def loop(
        self,
        start: Size | Node,
        stop: Size | Node,
        step: Size | Node = 1,
        counter: Node | None = None,
        unroll: int | None = None,
    ) -> Iterator[Node]:
        """As Python's `range`, with a step above 0. What does not change in it is computed before it."""
        counter = vectors.variable(f"i{next(self._serial)}") if counter is None else counter
        first, last, stride = map(self.size, (start, stop, step))
        with self.aside() as body:
            yield counter
        self.statements.append(For(counter, first, last, stride, tuple(body), unroll))

    @contextmanager
    def repeat_while(self, condition: Node) -> Iterator[None]:
        with self.aside() as body:
            yield
        self.statements.append(While(condition, tuple(body)))

    @contextmanager
    def when(self, condition: Node, guards: bool = True) -> Iterator[None]:
        """Unless it `guards` them, values may be computed before it if all their variables are there."""
        with self.aside() as body:
            yield
        self.statements.append(If(condition, tuple(body), guards=guards))

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        with self.aside() as body:
            yield
        branch = self.statements.pop()
        assert isinstance(branch, If)
        self.statements.append(replace(branch, otherwise=tuple(body)))


def share(code: Code, number: Node, length: Size, first: Size, last: Size) -> tuple[Node, Node]:
    """Where that one starts and stops, of the pieces of a range."""
    start = code.size(first) + number * code.size(length)
    return start, apply("min", start + code.size(length), code.size(last))


def divided(number: Node, divisor: Node) -> tuple[Node, Node]:
    """The quotient and the remainder, of a number that is not negative."""
    if divisor.value == 1:
        return number, constant(0, number.dtype)
    return apply("quotient", number, divisor), apply("remainder", number, divisor)


def divided_in_32_bits(number: Node, divisor: Node) -> tuple[Node, Node]:
    """For counts of blocks and lengths of lines. On a GPU that is far cheaper."""
    quotient, remainder = divided(number.cast(I32), divisor.cast(I32))
    return quotient.cast(I64), remainder.cast(I64)


def unravelled(code: Code, number: Node, extents: Sequence[Size]) -> list[Node]:
    """The coordinates of a position in C order."""
    coordinates = [number] * bool(extents)
    for extent in reversed(extents[1:]):
        coordinates[:1] = divided(coordinates[0], code.size(extent))
    return coordinates
