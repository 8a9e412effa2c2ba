"""Turns streams round in time. An adjoint goes backwards, so turned round it is a plain stream program."""

from collections.abc import Sequence

from kairo_tool.ir.gradients.marks import Reversed
from kairo_tool.ir.node import Node, node, walk
from kairo_tool.ir.primitives import Broadcast, Index
from kairo_tool.ir.space import Clock, Space, clock_of


class Reversal:
    """A reversal moves up through what takes each sample alone, wherever it then cancels another. That
    leaves a chain of filters one pass, and a cycle of feedback with no reversal in it."""

    def __init__(self) -> None:
        self._varies: dict[Node, bool] = {}
        self._cancels: dict[Node, bool] = {}

    def cancels(self, x: Node) -> bool:
        """Whether it is made, sample by sample, of something that is reversed."""
        for value in walk([x], lambda v: () if v in self._cancels else _in_step(v) or ()):
            if value in self._cancels:
                continue
            operands = _in_step(value)
            self._cancels[value] = value.primitive == Reversed() or any(
                self._cancels[x] for x in operands or ()
            )
            if operands is None:
                self._varies[value] = not value.is_a(Index) or Index.of(value).axis == 0
            else:
                self._varies[value] = any(self._varies[x] for x in operands)
        return self._cancels[x]

    def of(self, x: Node) -> Node:
        clock, new = clock_of(x.space), dict[Node, Node]()
        assert clock
        for value in walk([x], lambda v: (self.cancels(v) and _in_step(v)) or ()):
            if value.primitive == Reversed():
                new[value] = value.operands[0]
            elif self._cancels[value]:
                moved = _in_step(value) or ()
                new[value] = value.with_operands(new[x] if x in moved else x for x in value.operands)
            else:
                new[value] = turned(on_clock(value, clock)) if self._varies[value] else value
        return new[x]


def turned(x: Node) -> Node:
    return node(Reversed(), x.dtype, x.space, x)


def on_clock(x: Node, clock: Clock) -> Node:
    return on_space(x, (clock, *x.space[1:]))


def on_space(x: Node, space: Space) -> Node:
    """`broadcast`, with the sizes named as the space names them."""
    return x if x.space == space else node(Broadcast(), x.dtype, space, x)


def _in_step(value: Node) -> Sequence[Node] | None:
    """The operands whose samples it follows one for one; None if it does more than that."""
    primitive = value.primitive
    if not clock_of(value.space) or not (primitive.is_map or primitive.per_sample(value) is not None):
        return None
    rank = len(value.space)
    return [
        x
        for x, access in value.reads
        if (len(x.space) == rank and x.space[0] != 1 if access.aligns else clock_of(x.space))
    ]
