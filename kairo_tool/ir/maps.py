"""The primitives that compute each point from their operands at that point. Kernels are made of them too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kairo_tool.ir.dtype import BOOL
from kairo_tool.ir.functions import FUNCTIONS
from kairo_tool.ir.primitive import Call, NoDerivativeError, Primitive

if TYPE_CHECKING:
    from kairo_tool.ir.gradients.tape import Tape
    from kairo_tool.ir.node import Node

_THROUGH_AN_INTEGER = "it takes a value through an integer"


@dataclass(frozen=True)
class Constant(Primitive):
    """A scalar."""

    value: bool | int | float
    arity = 0

    @property
    def label(self) -> str:
        return repr(self.value)

    # repr tells 0.0 from -0.0 and finds NaN again, which == does not.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(repr(self.value))

    def verify(self, value: Node) -> None:
        self.require(not value.space, "a constant is a scalar")

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return self.value


@dataclass(frozen=True)
class Apply(Primitive):
    """One of `FUNCTIONS`."""

    function: str
    arity, is_map = None, True

    @property
    def label(self) -> str:
        return self.function

    @property
    def is_costly(self) -> bool:
        return FUNCTIONS[self.function].costly

    def verify(self, value: Node) -> None:
        function, (dtype, *others) = FUNCTIONS[self.function], {x.dtype for x in value.operands}
        self.require(len(value.operands) == function.arity, f"it takes {function.arity} operands")
        self.require(not others and function.accepts(dtype), "it does not take operands of these types")
        self.require(value.dtype is (BOOL if function.gives_bool else dtype), "it has the wrong type")

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return FUNCTIONS[self.function].compute(*operands)

    def sources(self, value: Node) -> Sequence[Node]:
        return () if value.dtype is BOOL or self.function == "floor" else value.operands

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node | None:
        return tape.through_function(value, cotangent, position)


COMPARISONS = tuple(Apply(name) for name, function in FUNCTIONS.items() if function.gives_bool)


@dataclass(frozen=True)
class Cast(Primitive):
    """The same number in another type. A float is cut towards zero to an integer."""

    for_a_sum: bool = False
    """Whether it only keeps a long sum's error from growing, so that a few terms may be added before it."""
    is_map = True

    def verify(self, value: Node) -> None:
        self.require(value.dtype is not BOOL, "a truth value comes of a comparison")

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return operands[0]

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        if not value.operands[0].dtype.is_float:
            raise NoDerivativeError(_THROUGH_AN_INTEGER)
        return cotangent


@dataclass(frozen=True)
class Bitcast(Primitive):
    """The same bits as another type."""

    is_map = True

    def verify(self, value: Node) -> None:
        self.require(value.dtype.bits == value.operands[0].dtype.bits, "it keeps the number of bits")

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return operands[0].copy().view(value.dtype.numpy)

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        raise NoDerivativeError(_THROUGH_AN_INTEGER)


@dataclass(frozen=True)
class Select(Primitive):
    """The second operand where the first holds, and else the third."""

    arity, is_map = 3, True

    def verify(self, value: Node) -> None:
        dtypes = [operand.dtype for operand in value.operands]
        self.require(dtypes == [BOOL, value.dtype, value.dtype], "it takes a truth value and two of its type")

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return np.where(*operands)

    def sources(self, value: Node) -> Sequence[Node]:
        return value.operands[1:]

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        return tape.chosen(~value.operands[0] if position else value.operands[0], cotangent)


@dataclass(frozen=True)
class Identity(Primitive):
    """The base of those whose values are their operand's."""

    def verify(self, value: Node) -> None:
        self.require(all(x.dtype is value.dtype for x in value.operands), "it has its operand's type")

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return operands[0]


@dataclass(frozen=True)
class Copy(Identity):
    """The base of those that also leave each value at its point."""

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        return cotangent


@dataclass(frozen=True)
class Broadcast(Copy):
    """The operand at every point of a larger space."""

    is_map = True


@dataclass(frozen=True)
class Keep(Copy):
    """The operand, which is to be stored sooner than computed twice."""

    is_map = True

    @property
    def is_costly(self) -> bool:
        return True
