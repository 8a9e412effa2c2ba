"""Primitives that stand in a graph only while it is differentiated. No finished program has one."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kairo_tool.ir.access import Access, Along
from kairo_tool.ir.maps import Copy
from kairo_tool.ir.node import Node, Operand, broadcast, node, select
from kairo_tool.ir.primitive import Primitive
from kairo_tool.ir.space import common_space

if TYPE_CHECKING:
    from kairo_tool.ir.builder import Builder
    from kairo_tool.ir.gradients.tape import Tape

Slopes = Callable[..., Sequence[Operand]]
"""From the values that a result depends on, its derivative by each."""
Pullback = Callable[..., Sequence[Node]]
"""From the tape, a result's cotangent, that result and the values that it depends on, the term for each."""

_is_differentiating: ContextVar[bool] = ContextVar("is_differentiating", default=False)


@contextmanager
def differentiating(is_on: bool) -> Iterator[None]:
    """Outside it, a stated derivative leaves no trace, so that no rewrite has to look past one."""
    token = _is_differentiating.set(is_on)
    try:
        yield
    finally:
        _is_differentiating.reset(token)


@dataclass(frozen=True)
class Mark(Primitive):
    def erased(self, builder: "Builder", value: Node) -> Node:
        """The same value in ordinary primitives."""
        raise NotImplementedError


@dataclass(frozen=True)
class _OfSources(Mark):
    """Its first operand, which is taken to depend on the others alone."""

    arity = None

    def erased(self, builder: "Builder", value: Node) -> Node:
        return value.operands[0]

    def sources(self, value: Node) -> Sequence[Node]:
        return value.operands[1:]


@dataclass(frozen=True)
class Stated(_OfSources):
    """With these slopes."""

    slopes: Slopes
    is_map = True

    def adjoint(self, tape: "Tape", value: Node, cotangent: Node, position: int) -> Node:
        return tape.scaled(cotangent, self.slopes(*self.sources(value))[position])


@dataclass(frozen=True)
class Pulled(_OfSources):
    """With this backward pass."""

    pullback: Pullback

    def adjoint(self, tape: "Tape", value: Node, cotangent: Node, position: int) -> Node:
        return tape.once(self.pullback, cotangent, value, *self.sources(value))[position]


@dataclass(frozen=True, eq=False)
class Watched(Mark, Copy):
    """Its operand, as a variable to differentiate by. It equals no other, and is no map, which the builder
    might compute anew at other positions."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def erased(self, builder: "Builder", value: Node) -> Node:
        return value.operands[0]


@dataclass(frozen=True)
class Passed(Mark):
    """A param as the call passes it, which no fence changes."""

    param: str
    arity, varies_by_instance = 0, True

    def erased(self, builder: "Builder", value: Node) -> Node:
        return builder.param(self.param)


@dataclass(frozen=True)
class Scaled(Mark):
    """A cotangent times a slope. Where the cotangent is 0 so is this, even if the slope is not finite."""

    arity, is_map = 2, True

    def erased(self, builder: "Builder", value: Node) -> Node:
        cotangent, slope = value.operands
        return select(cotangent.equal(0), 0, cotangent * slope)

    def adjoint(self, tape: "Tape", value: Node, cotangent: Node, position: int) -> Node:
        return tape.scaled(cotangent, value.operands[1 - position])


@dataclass(frozen=True)
class Reversed(Mark):
    """A whole stream, from its end to its start, after `delay` zeros."""

    delay: int = 0

    def reads(self, value: Node) -> Sequence[Access]:
        return [Along((0,))]

    def erased(self, builder: "Builder", value: Node) -> Node:
        now = builder.positions(value.space)[0]
        time = builder.extent(value, 0) + (self.delay - 1) - now
        return builder.samples_at(value.operands[0], time, value.space, may_miss=self.delay > 0)

    def adjoint(self, tape: "Tape", value: Node, cotangent: Node, position: int) -> Node:
        return tape.builder.delay(tape.reversed(cotangent), self.delay)


def with_slopes(value: Node, sources: Sequence[Node], slopes: Slopes) -> Node:
    """`value`, whose derivative by each of `sources`, point by point, is what `slopes` gives for them. How
    the value was computed no longer counts."""
    if not _is_differentiating.get() or all(each.value is not None for each in (value, *sources)):
        return value
    space = common_space(each.space for each in (value, *sources))
    return node(Stated(slopes), value.dtype, space, broadcast(value, space), *sources)


def with_pullback(value: Node, sources: Sequence[Node], pullback: Pullback) -> Node:
    """`value`, with a backward pass of its own. `pullback(tape, cotangent, value, *sources)` gives what is
    added to the cotangent of each source. Unlike slopes, it may read other points."""
    if not _is_differentiating.get():
        return value
    return node(Pulled(pullback), value.dtype, value.space, value, *sources)


def stating(slopes: Slopes) -> Callable[[Callable[..., Node]], Callable[..., Node]]:
    """For a function of nodes: `with_slopes`, by its arguments."""

    def decorate(function: Callable[..., Node]) -> Callable[..., Node]:
        return functools.wraps(function)(lambda *sources: with_slopes(function(*sources), sources, slopes))

    return decorate


def differentiated_as(value: Node, other: Node) -> Node:
    """`value`, with the derivative of `other`."""
    return with_slopes(value, [other], _unit_slope)


def stop_gradient(value: Node) -> Node:
    """The same value, with the derivative 0."""
    return with_slopes(value, [], _unit_slope)


def watched(value: Node) -> Node:
    """A node of its own for the value, so that its uses can be told from those of an equal one."""
    return node(Watched(), value.dtype, value.space, value)


def as_passed(param: Node) -> Node:
    assert param.primitive.argument
    return node(Passed(param.primitive.argument), param.dtype, param.space)


def _unit_slope(*sources: Node) -> list[float]:
    return [1] * len(sources)
