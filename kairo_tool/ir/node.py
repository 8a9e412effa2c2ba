"""The graph of primitives that ops expand into.

A node is a whole array of real numbers: one for each point of its space, in each instance of the
batch. Vectors and complex numbers are several nodes. Nodes are immutable and interned, so equal
expressions are the same object, and operators on them build the map primitive.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kairo_tool import graph
from kairo_tool.ir.access import Access
from kairo_tool.ir.dtype import BOOL, DType
from kairo_tool.ir.functions import FUNCTIONS
from kairo_tool.ir.maps import Apply, Bitcast, Broadcast, Cast, Constant, Select
from kairo_tool.ir.primitive import Primitive
from kairo_tool.ir.space import Space, common_space

Operand: TypeAlias = "Node | float"
"""A Python number takes the type of the node that it meets."""


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """Make one with `node`, never directly. `==` is identity: compare elements with `equal`."""

    primitive: Primitive
    dtype: DType
    space: Space
    operands: tuple[Node, ...]

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to the operators below

    def __repr__(self) -> str:
        return f"<{self.primitive} {self.dtype}>"

    def __bool__(self) -> bool:
        raise TypeError("a node has no truth value at build time; use select()")

    def __add__(self, other: Operand) -> Node:
        return apply("add", self, other)

    def __radd__(self, other: float) -> Node:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Node:
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> Node:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Node:
        return apply("mul", self, other)

    def __rmul__(self, other: float) -> Node:
        return apply("mul", self, other)

    def __truediv__(self, other: Operand) -> Node:
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> Node:
        return apply("div", other, self)

    def __neg__(self) -> Node:
        return apply("neg", self)

    def __abs__(self) -> Node:
        return apply("abs", self)

    def __lt__(self, other: Operand) -> Node:
        return apply("lt", self, other)

    def __le__(self, other: Operand) -> Node:
        return apply("le", self, other)

    def __gt__(self, other: Operand) -> Node:
        return apply("lt", other, self)

    def __ge__(self, other: Operand) -> Node:
        return apply("le", other, self)

    def __and__(self, other: Operand) -> Node:
        return apply("and", self, other)

    def __or__(self, other: Operand) -> Node:
        return apply("or", self, other)

    def __xor__(self, other: Operand) -> Node:
        return apply("xor", self, other)

    def __invert__(self) -> Node:
        return apply("xor", self, -1)

    def __lshift__(self, other: Operand) -> Node:
        return apply("shift_left", self, other)

    def __rshift__(self, other: Operand) -> Node:
        return apply("shift_right", self, other)

    def equal(self, other: Operand) -> Node:
        return apply("eq", self, other)

    def is_finite(self) -> Node:
        return abs(self) < float("inf")

    def differs(self, other: Operand) -> Node:
        return apply("ne", self, other)

    def cast(self, dtype: DType) -> Node:
        """Convert the value. A float is cut towards zero to an integer, which it must fit."""
        if dtype is self.dtype:
            return self
        if self.is_a(Cast) and self.operands[0].dtype is BOOL:
            return self.operands[0].cast(dtype)
        if dtype is BOOL:
            return self.differs(0)
        if self.value is not None and not self.space:
            return constant(self.value, dtype)
        return node(Cast(), dtype, self.space, self)

    def bitcast(self, dtype: DType) -> Node:
        """The same bits as another type of the same width."""
        if dtype.bits != self.dtype.bits:
            raise TypeError(f"cannot read {self.dtype} as {dtype}")
        if self.value is not None and not self.space:
            return constant(self.dtype.numpy.type(self.value).view(dtype.numpy), dtype)
        return node(Bitcast(), dtype, self.space, self)

    @property
    def value(self) -> Any:
        """The Python number if this is a constant, else None."""
        return self.primitive.value if isinstance(self.primitive, Constant) else None

    @cached_property
    def reads(self) -> tuple[tuple[Node, Access], ...]:
        """Each operand, and how it is read."""
        return tuple(zip(self.operands, self.primitive.reads(self), strict=True))

    def is_a(self, *classes: type[Primitive]) -> bool:
        return isinstance(self.primitive, classes)

    def with_operands(self, operands: Iterable[Node]) -> Node:
        return node(self.primitive, self.dtype, self.space, *operands)


_interned: weakref.WeakValueDictionary[tuple[Any, ...], Node] = weakref.WeakValueDictionary()
_interning = threading.Lock()


def node(primitive: Primitive, dtype: DType, space: Space, *operands: Node) -> Node:
    """A primitive applied to operands, with the type and the space of its result."""
    key = (primitive, dtype, space, tuple(map(id, operands)))
    with _interning:
        if (found := _interned.get(key)) is None:
            found = _interned[key] = Node(primitive, dtype, space, operands)
        return found


def constant(value: Any, dtype: DType) -> Node:
    """A scalar. Floats are rounded to `dtype`; integers wrap, so masks can be written unsigned."""
    if dtype is BOOL:
        value = bool(value)
    elif dtype.is_float:
        with np.errstate(over="ignore"):
            value = float(dtype.numpy.type(value))
    else:
        half = 1 << (dtype.bits - 1)
        value = (int(value) + half) % (2 * half) - half
    return node(Constant(value), dtype, ())


def _as_nodes(operands: Iterable[Operand]) -> list[Node]:
    operands = list(operands)
    dtypes = {operand.dtype for operand in operands if isinstance(operand, Node)}
    if len(dtypes) != 1:
        raise TypeError(f"operands must be of one type, not {sorted(dtypes)}")
    (dtype,) = dtypes
    return [operand if isinstance(operand, Node) else constant(operand, dtype) for operand in operands]


def apply(name: str, *operands: Operand) -> Node:
    """The map primitive: a function of `FUNCTIONS` at every point."""
    function, nodes = FUNCTIONS[name], _as_nodes(operands)
    dtype = nodes[0].dtype
    if len(nodes) != function.arity or not function.accepts(dtype):
        raise TypeError(f"{name} does not take {len(nodes)} operands of type {dtype}")
    result = BOOL if function.gives_bool else dtype
    if function.folds and all(operand.value is not None for operand in nodes):
        with np.errstate(all="ignore"):
            return constant(function.compute(*(dtype.numpy.type(operand.value) for operand in nodes)), result)
    if _is_neutral(name, nodes[-1]):
        return nodes[0]
    if name in ("add", "mul", "and", "or") and _is_neutral(name, nodes[0]):
        return nodes[1]
    return node(Apply(name), result, common_space(operand.space for operand in nodes), *nodes)


def _is_neutral(name: str, operand: Node) -> bool:
    if name in ("mul", "div", "quotient"):
        return bool(operand.value == 1)
    if name == "and":
        return operand.value is True
    # Adding a float zero is not neutral: it turns -0.0 into 0.0.
    return name in ("add", "sub", "or") and not operand.dtype.is_float and operand.value == 0


def select(condition: Node, if_true: Operand, if_false: Operand) -> Node:
    """One of two values at every point. Both are computed."""
    if condition.dtype is not BOOL:
        raise TypeError(f"a condition must be {BOOL}, not {condition.dtype}")
    a, b = _as_nodes((if_true, if_false))
    space = common_space((condition.space, a.space, b.space))
    if condition.value is not None or a is b:
        return broadcast(b if condition.value is False else a, space)
    return node(Select(), a.dtype, space, condition, a, b)


def broadcast(value: Node, space: Space) -> Node:
    """`value` at every point of a larger space."""
    space = common_space((value.space, space))
    return value if space == value.space else node(Broadcast(), value.dtype, space, value)


def mul_add(a: Operand, b: Operand, c: Operand) -> Node:
    """`a * b + c`, rounded once where the processor can."""
    return apply("mul_add", a, b, c)


def interpolate(a: Node, b: Node, fraction: Node) -> Node:
    """From `a` towards `b`, by a fraction in [0, 1). At 0, `b` takes no part, even if it is not finite."""
    between = mul_add(b - a, fraction, a)
    return select(between.equal(between), between, select(fraction.equal(0), a, a + b + fraction))


def polynomial(x: Node, coefficients: Iterable[float]) -> Node:
    """The sum of `coefficients[k] * x ** k`, by Horner's rule."""
    *lower, highest = coefficients
    total = constant(highest, x.dtype)
    for coefficient in reversed(lower):
        total = mul_add(total, x, coefficient)
    return total


def walk(roots: Iterable[Node], inputs: Callable[[Node], Iterable[Node]] | None = None) -> Iterator[Node]:
    """Each node that `roots` reach, once, after its inputs: by default, its operands."""
    return graph.walk(roots, inputs or attrgetter("operands"))


class Complex(NamedTuple):
    """A complex value, as the nodes of its two parts."""

    real: Node
    imag: Node


class Vector(tuple[Node, ...]):
    """The components of a vector value."""
