"""The loop of a `flow`. Its body is all that depends on its `Step` or its `Carried` variables."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from kairo_tool.ir.maps import Copy, Identity
from kairo_tool.ir.node import Node
from kairo_tool.ir.primitive import Call, Port, Primitive
from kairo_tool.ir.program import Loop
from kairo_tool.ir.size import Size

_TWINS = 1 << 16
"""A flow has fewer variables of its own."""


@dataclass(frozen=True)
class Step(Primitive):
    """How many steps the flow has taken."""

    loop: int
    arity = 0

    def scope(self, inherited: int | None, loops: Sequence[Loop]) -> int:
        return self.loop

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return call.steps[self.loop]


@dataclass(frozen=True)
class _OfVariable(Identity):
    loop: int
    index: int

    def scope(self, inherited: int | None, loops: Sequence[Loop]) -> int | None:
        return self.loop

    def twin(self, number: int) -> Self:
        return replace(self, index=self.index + number * _TWINS)


@dataclass(frozen=True)
class Initial(_OfVariable, Copy):
    """A variable's value before the first step."""

    is_sink = may_alias = True

    def scope(self, inherited: int | None, loops: Sequence[Loop]) -> int | None:
        return inherited


@dataclass(frozen=True)
class Carried(_OfVariable):
    """A variable at the start of a step. Its operand is an `Initial`, and its update a `Next`."""

    stops: bool = False
    is_given = varies_by_instance = True

    @property
    def stops_flow(self) -> bool:
        return self.stops

    def port(self, value: Node) -> Port:
        return Port(f"$flow{self.loop}.{self.index}")

    def partners(self, value: Node) -> Hashable:
        return Carried, self.loop, self.index


@dataclass(frozen=True)
class Next(_OfVariable):
    """A variable at the end of a step."""

    is_sink = True

    def port(self, value: Node) -> Port:
        return Port(f"$flow{self.loop}.{self.index}.next")

    def partners(self, value: Node) -> Hashable:
        return Carried, self.loop, self.index


@dataclass(frozen=True)
class Record(_OfVariable):
    """The operand, which is kept at the last of `every` so many steps."""

    every: Size

    def port(self, value: Node) -> Port:
        return Port(f"$flow{self.loop}.kept{self.index}")


@dataclass(frozen=True)
class Result(Identity):
    """After the flow: a `Carried` variable, or all of a `Record` on a new first axis."""

    loop: int
    every: Size | None = None
    """That of a record."""
    is_given = True

    @property
    def awaited_loop(self) -> int:
        return self.loop

    def scope(self, inherited: int | None, loops: Sequence[Loop]) -> int | None:
        return loops[self.loop].parent

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        """After the batch, the operand has an axis over the steps; a variable has only its last value
        there."""
        (history,) = operands
        if self.every is None:
            return history[:, -1]
        return history[:, call.size(self.every) - 1 :: call.size(self.every)]
