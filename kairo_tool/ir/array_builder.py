"""The primitives on arrays: constants, sizes, gathers and reductions."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kairo_tool.ir import size
from kairo_tool.ir.dtype import F64, I32, I64, DType
from kairo_tool.ir.node import Node, apply, broadcast, constant, node, select, walk
from kairo_tool.ir.primitives import (
    BOUNDARIES,
    Apply,
    Broadcast,
    Cast,
    Constant,
    Extent,
    Index,
    Instance,
    Param,
    Reduce,
    ReduceBatch,
    Regroup,
    Select,
    Table,
    Take,
)
from kairo_tool.ir.program import Requirement
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Clock, Pace, Space, clock_of, common_space
from kairo_tool.ir.types import Mismatch
from kairo_tool.ir.variables import GROUP, SAMPLES, param_variable

REDUCTIONS = ("sum", "prod", "max", "min")
SIZE_OPERATIONS: dict[str, Callable[[Size, Size], Size]] = {
    "add": size.add,
    "sub": size.subtract,
    "mul": size.multiply,
    "min": size.minimum,
    "max": size.maximum,
    "floor_quotient": size.floor_quotient,
}


class ArrayBuilder:
    def __init__(self, sample_rate: int = 1) -> None:
        self.sample_rate = sample_rate
        self.requirements: list[Requirement] = []
        self.tables: dict[str, bytes] = {}
        self.sizing: set[str] = set()
        """The params that set a size, which no event may then change."""

    def param(self, name: str) -> Node:
        """A param of the scene, in full precision."""
        return node(Param(name), F64, ())

    def table(self, values: np.ndarray, dtype: DType) -> Node:
        """A constant array."""
        data = np.ascontiguousarray(values, dtype.numpy).tobytes()
        name = "table_" + hashlib.sha256(data + dtype.encode()).hexdigest()[:16]
        self.tables[name] = data
        return node(Table(name), dtype, values.shape)

    def table_values(self, x: Node) -> np.ndarray | None:
        """Those of a constant array; None for any other."""
        return Table.of(x).values(x, self.tables) if x.is_a(Table) else None

    def index(self, space: Space, axis: int) -> Node:
        """Each point's position along an axis."""
        return node(Index(axis % len(space)), I64, space)

    def instance(self) -> Node:
        """The position in the batch, counted in C order."""
        return node(Instance(), I64, ())

    def require(self, condition: Size, message: str, *values: Size) -> None:
        """Refuse calls whose sizes make `condition` 0. Each "%ld" of the message shows one of `values`."""
        if condition == 0 and all(isinstance(value, int) for value in values):
            raise Mismatch(message % values)
        if condition != 1:
            self.requirements.append(Requirement(condition, message, values))

    def length(self, x: Node, axis: int) -> Size:
        """Of an axis. That of an endless stream is the scene's."""
        own = self.ended(x).space[axis]
        length = own.length if isinstance(own, Clock) else own
        assert length is not None
        return length

    def extent(self, x: Node, axis: int) -> Node:
        """The same as an i64 scalar."""
        return self.number(self.length(x, axis), isinstance(x.space[axis], Clock))

    def number(self, value: Size, is_time: bool = False) -> Node:
        """A size as an i64 scalar. Say if it `is_time`: known only once the streams have ended."""
        if isinstance(value, int):
            return constant(value, I64)
        return node(Extent(value, is_time), I64, ())

    def group_size(self) -> Node:
        """The length of the last batch axis."""
        return node(Extent(GROUP), I64, ())

    def size_of(self, number: Node, what: str) -> Size:
        """An integer scalar as the length of an axis. `what` names it, in case it cannot be one."""
        result = as_size(number, what)
        self.sizing |= {Param.of(value).param for value in walk([number]) if value.is_a(Param)}
        return result

    def ended(self, x: Node) -> Node:
        """An endless stream, cut to the scene's length. Anything else stays as it is."""
        clock = clock_of(x.space)
        if not clock or clock.length is not None:
            return x
        length = size.rescale(SAMPLES, self.sample_rate, clock.rate)
        return broadcast(x, (replace(clock, length=length), *x.space[1:]))

    def whole(self, x: Node) -> Node:
        """A stream or its frames, computed all at once. A scene that needs this cannot run in blocks."""
        x = self.ended(x)
        clock = clock_of(x.space)
        return broadcast(x, (replace(clock, pace=Pace.WHOLE), *x.space[1:])) if clock else x

    def untimed(self, x: Node) -> Node:
        """The same values on an axis like any other, in place of their clock."""
        if not clock_of(x.space):
            return x
        space = (self.length(x, 0), *x.space[1:])
        return self.take(x, [self.index(space, axis) for axis in range(len(space))], "inside")

    def take(self, source: Node, indices: Sequence[Node], boundary: str = "zero") -> Node:
        """`source[..., *indices]`, where the axes that have no index stay the result's first.

        Indices are i32 or i64. The boundary is one of `shift`'s; or "inside", if the caller has made
        sure that they are in range. Only "zero" can read from an empty array.
        """
        kept = len(source.space) - len(indices)
        if kept < 0 or not indices or boundary not in (*BOUNDARIES, "inside"):
            raise TypeError(f"cannot take {len(indices)} indices of {source} with the boundary {boundary}")
        if any(index.dtype not in (I32, I64) for index in indices):
            raise TypeError("an index is an integer")
        source, space = source if kept else self.ended(source), common_space(index.space for index in indices)
        if kept:
            space = common_space((source.space[:kept] + (1,) * (len(space) - kept), space))
        if boundary == "inside" and not kept and (moved := _through(source, indices)):
            return broadcast(self.take(source.operands[0], moved, boundary), space)
        return node(Take(boundary), source.dtype, space, source, *indices)

    def entry(self, array: Node, *position: int | Node) -> Node:
        """One value, as a scalar; 0 beyond the array. A constant or a list gives it up at build time."""
        indices = [index if isinstance(index, Node) else constant(index, I64) for index in position]
        places = list(zip(array.space, (index.value for index in indices), strict=True))
        if not all(isinstance(n, int) and at is not None and 0 <= at < n for n, at in places):
            return self.take(array, indices)

        def transparent(value: Node) -> bool:
            return bool(value.space) and value.is_a(Apply, Select, Cast, Broadcast)

        scalars: dict[Node, Node] = {}
        for value in walk([array], lambda value: value.operands if transparent(value) else ()):
            own = [0 if n == 1 else at for n, (_, at) in zip(value.space[::-1], places[::-1], strict=False)]
            if transparent(value):
                scalars[value] = _applied(value, [scalars[operand] for operand in value.operands])
            else:
                scalars[value] = self._leaf_entry(value, own[::-1])
        return scalars[array]

    def _leaf_entry(self, value: Node, position: Sequence[int]) -> Node:
        if not value.space:
            return value
        if value.is_a(Index):
            return constant(position[Index.of(value).axis], I64)
        if (values := self.table_values(value)) is None:
            return self.take(value, [constant(index, I64) for index in position], "inside")
        return constant(values[tuple(position)], value.dtype)

    def reduce(
        self, x: Node, operation: str, axis: int | None = None, keep: bool = False, count: int = 1
    ) -> Node:
        """The "sum", "prod", "max" or "min" over `count` axes from `axis` on, or else over all, in the type
        of `x`. The order of a sum depends only on the shape. If `keep`, the axes stay, with a length of 1."""
        if operation not in REDUCTIONS or not x.space:
            raise TypeError(f"cannot take the {operation} of {x}")
        gone = range(len(x.space)) if axis is None else range(axis % len(x.space), len(x.space))[:count]
        if 0 in gone:
            x = self.whole(x)
        space = tuple(1 if k in gone else n for k, n in enumerate(x.space) if keep or k not in gone)
        primitive = (
            Reduce(operation, None) if len(gone) == len(x.space) else Reduce(operation, gone[0], count)
        )
        return node(primitive, x.dtype, space, x)

    def reduce_batch(self, x: Node, operation: str) -> Node:
        """The same over the last batch axis. What follows from it is computed once for each group."""
        if operation not in REDUCTIONS:
            raise TypeError(f"cannot take the {operation} of {x}")
        return node(ReduceBatch(operation), x.dtype, x.space, x)

    def regroup(self, x: Node, reduced: bool) -> Node:
        """A group's value for each of its instances; or if `reduced`, its first instance's for the group."""
        return node(Regroup(reduced), x.dtype, x.space, x)

    def at_first_of_group(self, x: Node) -> Node:
        """A group's value for its first instance, and 0 for the others."""
        is_first = apply("remainder", self.instance(), self.group_size()).equal(0)
        return select(is_first, self.regroup(x, reduced=False), 0)


def as_size(number: Node, what: str) -> Size:
    """An integer scalar as a plan's expression."""
    if number.value is not None and float(number.value).is_integer():
        return int(number.value)
    match number.primitive:
        case Extent(extent):
            return extent
        case Cast() if number.operands[0].is_a(Param) and not number.dtype.is_float:
            return param_variable(Param.of(number.operands[0]).param)
        case Apply("neg"):
            return size.subtract(0, as_size(number.operands[0], what))
        case Apply(function) if function in SIZE_OPERATIONS:
            return SIZE_OPERATIONS[function](*(as_size(operand, what) for operand in number.operands))
    raise Mismatch(
        f"{what} may only apply +, -, *, floor_div and % by a constant to sizes, i32 params and constants"
    )


def _through(inner: Node, indices: Sequence[Node]) -> list[Node] | None:
    """If `inner` only rearranges an array: where in that array these indices lead."""
    if inner.primitive != Take("inside") or len(inner.operands) != 1 + len(inner.operands[0].space):
        return None
    moved: dict[Node, Node] = {}
    for value in walk(inner.operands[1:]):
        match value.primitive:
            case Index(axis) if len(value.space) == len(indices):
                moved[value] = indices[axis].cast(I64)
            case Constant() | Extent():
                moved[value] = value
            case Apply("add" | "mul") | Broadcast():
                moved[value] = _applied(value, [moved[operand] for operand in value.operands])
            case _:
                return None
    return [moved[index] for index in inner.operands[1:]]


def _applied(like: Node, operands: Sequence[Node]) -> Node:
    if like.is_a(Select):
        return select(*operands)
    return apply(Apply.of(like).function, *operands) if like.is_a(Apply) else operands[0].cast(like.dtype)
