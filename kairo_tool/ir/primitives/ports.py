"""Where values enter a scene, and where they leave it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kairo_tool.ir.dtype import F64, I64
from kairo_tool.ir.maps import Identity
from kairo_tool.ir.node import Node
from kairo_tool.ir.primitive import Call, Port, Primitive
from kairo_tool.ir.size import Size


@dataclass(frozen=True)
class Input(Primitive):
    """One real `part` of an input whose elements have `width` of them."""

    input: str
    part: int = 0
    width: int = 1
    arity, is_given = 0, True

    @property
    def argument(self) -> str:
        return self.input

    def port(self, value: Node) -> Port:
        return Port(self.input, self.part, self.width)

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return call.arguments[self.input][..., self.part]


@dataclass(frozen=True)
class Param(Primitive):
    """A param, in f64."""

    param: str
    arity, follows_events, varies_by_instance = 0, True, True

    @property
    def argument(self) -> str:
        return self.param

    def verify(self, value: Node) -> None:
        self.require(value.dtype is F64 and not value.space, "a param is an f64 scalar")

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return call.arguments[self.param][:, 0]


@dataclass(frozen=True)
class Table(Primitive):
    """A constant array. Its bytes are in the program's `tables`."""

    table: str
    arity, is_given = 0, True

    @property
    def tables(self) -> tuple[str, ...]:
        return (self.table,)

    def values(self, value: Node, tables: Mapping[str, bytes]) -> np.ndarray:
        shape = [n for n in value.space if isinstance(n, int)]
        return np.frombuffer(tables[self.table], value.dtype.numpy).reshape(shape)

    def verify(self, value: Node) -> None:
        self.require(all(isinstance(n, int) for n in value.space), "a table has a fixed shape")

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return self.values(value, call.tables)[None]


@dataclass(frozen=True)
class Index(Primitive):
    """Each point's position along an axis."""

    axis: int
    arity = 0

    def verify(self, value: Node) -> None:
        self.require(value.dtype is I64 and 0 <= self.axis < len(value.space), "it counts along an own axis")

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return call.indices(value)[self.axis][None]


@dataclass(frozen=True)
class Instance(Primitive):
    """The position in the batch."""

    arity, varies_by_instance = 0, True

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return np.arange(call.instances)


@dataclass(frozen=True)
class Extent(Primitive):
    """A size as a number. One that `is_time` is known only once the streams have ended."""

    size: Size
    is_time: bool = False
    arity = 0

    def needs_whole_signal(self, value: Node) -> bool:
        return self.is_time

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return call.size(self.size)


@dataclass(frozen=True)
class Output(Identity):
    """The operands are the real parts of its elements."""

    output: str
    arity, is_sink = None, True

    @property
    def argument(self) -> str:
        return self.output

    def port(self, value: Node) -> Port:
        return Port(f"out.{self.output}", width=len(value.operands))

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return operands


@dataclass(frozen=True)
class Check(Identity):
    """Refuses the call unless its operand is `NO_OFFENCE`. The caller may turn a promise's check off."""

    message: str
    shown: tuple[Size, ...]
    is_promise: bool
    is_sink = True

    def verify(self, value: Node) -> None:
        self.require(value.operands[0].dtype is value.dtype is I64, "an offence is an i64")
