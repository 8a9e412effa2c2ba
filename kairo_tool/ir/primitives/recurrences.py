"""Streams that depend on their own past. The program's `updates` close the cycles."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kairo_tool.ir.node import Node
from kairo_tool.ir.primitive import Call, Primitive
from kairo_tool.ir.space import clock_of


@dataclass(frozen=True)
class _Stream(Primitive):
    def keeps_state(self, value: Node) -> bool:
        return True

    def verify(self, value: Node) -> None:
        self.require(clock_of(value.space), "only a stream has state")


@dataclass(frozen=True)
class State(_Stream):
    """It starts at 0, and at each later sample is what its update was at the one before. If the updates of
    a `group` are linear and it is `joinable`, stretches of time may run in parallel."""

    group: int
    index: int
    joinable: bool
    arity, varies_by_instance = 0, True

    def partners(self, value: Node) -> Hashable:
        return State, self.group


@dataclass(frozen=True)
class DelayLine(_Stream):
    """Its update as memory, which the update's own cycle reads at delays of 1 or more."""

    serial: int
    arity, is_given = 0, True


@dataclass(frozen=True)
class Feedback(Primitive):
    """Stands for its update while that is being made. No finished program has one."""

    serial: int
    arity = 0

    def keeps_state(self, value: Node) -> bool:
        return True

    def verify(self, value: Node) -> None:
        self.require(False, "a feedback needs an update")


@dataclass(frozen=True)
class Ramp(_Stream):
    """The sum of an i64 scalar over all earlier samples. It wraps."""

    lag = 1

    def keeps_state(self, value: Node) -> bool:
        return value.operands[0].value is None

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return call.indices(value)[0] * operands[0]


@dataclass(frozen=True)
class Toggles(_Stream):
    """How often events have changed a scalar truth value, which starts as false."""

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return operands[0]
