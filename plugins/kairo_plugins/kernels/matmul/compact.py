"""Turns `Pick`, `Spread` and `Flags` into gathers, and avoids as many of those as it can.

A pick moves towards the sources of its operand. There it is applied to a constant at build time, or cancels
against a spread, so the hidden layer of a pruned network never has its full width.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kairo_tool.api import (
    I32,
    I64,
    Builder,
    Node,
    Program,
    Size,
    Space,
    apply,
    broadcast,
    constant,
    flagged,
    flags,
    masks,
    node,
    select,
    sizes_of,
    walk,
)
from kairo_tool.api import primitives as p

_AT_HAND = (p.Input, p.Table, p.Index, p.Flags, p.Carried, p.Take)
"""Picking from these needs nothing to be stored that would not be anyway."""


class _Choice(NamedTuple):
    """The flagged positions of an axis, which is counted from the last."""

    axis: int
    pattern: str
    total: Size

    @property
    def mask(self) -> masks.Mask:
        return masks.parse(self.pattern)


def compact(program: Program) -> Program:
    if not any(value.is_a(p.Pick, p.Spread, p.Flags) for value in program.nodes):
        return program
    builder = Builder()
    builder.tables.update(program.tables)
    program = program.rewrite(_Picker(builder).rule)
    program = program.rewrite(lambda old, operands: _gathered(builder, old, operands))
    return replace(program, tables=builder.tables)


class _Picker:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.at_hand: set[Node] = set()
        self.holds_spread: set[Node] = set()
        self.seen: set[Node] = set()
        self.picked: dict[tuple[Node, _Choice], Node] = {}

    def rule(self, old: Node, operands: tuple[Node, ...]) -> Node:
        if not old.is_a(p.Pick):
            return self._remade(old, old.space, operands)
        (value,) = operands
        for axis, pattern in zip((-3, -2, -1), p.Pick.of(old).patterns, strict=True):
            if pattern != "1":
                value = self._pick(value, _Choice(axis, pattern, self.builder.length(old, axis)))
        return value

    def _remade(self, like: Node, space: Space, operands: tuple[Node, ...]) -> Node:
        """With what the masks decide already done."""
        if not like.is_a(p.Select):
            return node(like.primitive, like.dtype, space, *operands)
        condition, kept, other = operands
        if (
            condition.is_a(p.Flags)
            and isinstance(length := condition.space[0], int)
            and (values := self.builder.table_values(kept)) is not None
            and other.value == 0
        ):
            mask = masks.repeated(masks.parse(p.Flags.of(condition).pattern), length)
            values = np.where(mask.reshape(-1, *[1] * (len(condition.space) - 1)), values, 0)
            return broadcast(self.builder.table(values, kept.dtype), space)
        return broadcast(select(condition, kept, other), space)

    def _pick(self, root: Node, choice: _Choice) -> Node:
        for value in walk([root], lambda v: () if v in self.seen else _pointwise_operands(v)):
            self._classify(value)

        def inputs(value: Node) -> tuple[Node, ...]:
            if (value, choice) in self.picked or not _has_axis(value, choice.axis):
                return ()
            passes = value in self.at_hand or value in self.holds_spread
            return value.operands[1:] if value.is_a(p.Take) else _pointwise_operands(value) if passes else ()

        for value in list(walk([root], inputs)):
            if (value, choice) not in self.picked:
                operands = tuple(self.picked[operand, choice] for operand in inputs(value))
                self.picked[value, choice] = self._from(value, operands, choice)
        return self.picked[root, choice]

    def _classify(self, value: Node) -> None:
        self.seen.add(value)
        operands = _pointwise_operands(value)
        if value.is_a(p.Spread) or not self.holds_spread.isdisjoint(operands):
            self.holds_spread.add(value)
        if (
            not value.space
            or value.is_a(*_AT_HAND)
            or (value.primitive.is_map and operands and self.at_hand.issuperset(operands))
        ):
            self.at_hand.add(value)

    def _from(self, value: Node, operands: tuple[Node, ...], choice: _Choice) -> Node:
        """The pick of a value, given that of its operands if it passes to them."""
        axis, builder = choice.axis, self.builder
        if not _has_axis(value, axis):
            return value
        space, length = _with_axis(value.space, axis, choice.total), value.space[axis]
        if value.is_a(p.Take):
            return _taken(builder, value.operands[0], space, choice, operands, p.Take.of(value).boundary)
        if operands:
            return self._remade(value, space, operands)
        if value.is_a(p.Index):
            is_along = p.Index.of(value).axis == len(space) + axis
            return (
                broadcast(_positions(builder, choice).cast(I64), space)
                if is_along
                else builder.index(space, p.Index.of(value).axis)
            )
        if value.is_a(p.Flags):
            own, wanted = _aligned(masks.parse(p.Flags.of(value).pattern), choice.mask, length)
            return flags(space, axis, own[wanted])
        if (
            (values := builder.table_values(value)) is not None
            and isinstance(length, int)
            and isinstance(choice.total, int)
        ):
            return builder.table(
                values.compress(masks.repeated(choice.mask, length), axis),
                value.dtype,
            )
        if value.is_a(p.Spread):
            return self._of_spread(value, space, choice)
        return _taken(builder, value, space, choice, (), "inside")

    def _of_spread(self, spread: Node, space: Space, choice: _Choice) -> Node:
        """What both flag is picked from the spread's source, and spread over what is wanted."""
        axis, (source,) = choice.axis, spread.operands
        length = self.builder.length(spread, axis)
        held, wanted = _aligned(masks.parse(p.Spread.of(spread).patterns[axis]), choice.mask, length)
        common = held & wanted
        if not common.any():
            return broadcast(constant(0, spread.dtype), space)
        if not wanted[held].all():
            count = choice.total if held[wanted].all() else flagged(common, length)
            source = self._pick(source, _Choice(axis, masks.spell(wanted[held]), count))
        patterns = [masks.parse(pattern) for pattern in p.Spread.of(spread).patterns]
        patterns[axis] = held[wanted]
        rows, cols = (1, 1, *sizes_of(space))[-2:]
        return self.builder.spread(source, patterns[-2], patterns[-1], (rows, cols), patterns[-3])


def _taken(
    builder: Builder, source: Node, space: Space, choice: _Choice, indices: tuple[Node, ...], boundary: str
) -> Node:
    """A `take` whose indices have been picked. If the axis is one that it keeps, that gets an index too."""
    added = [
        constant(0, I64)
        if source.space[k] == 1
        else _positions(builder, choice)
        if k == len(space) + choice.axis
        else builder.index(_only(space, k - len(space)), 0)
        for k in range(len(space) + choice.axis, len(source.space) - len(indices))
    ]
    return node(p.Take(boundary), source.dtype, space, source, *added, *indices)


def _positions(builder: Builder, choice: _Choice) -> Node:
    """Where each picked value comes from."""
    mask, space = choice.mask, (choice.total, *[1] * (-1 - choice.axis))
    return _periodic(builder, space, np.flatnonzero(mask), len(mask))


def _periodic(builder: Builder, space: Space, first: np.ndarray, step: int) -> Node:
    """Along the first axis: the numbers `first`, again and again, each time `step` greater."""
    if (length := masks.spelled_length(space[0])) is not None:
        turns, within = np.divmod(np.arange(length), len(first))
        return builder.table((turns * step + first[within]).reshape(length, *space[1:]), I32)
    index = builder.index(space, 0)
    own = builder.take(builder.table(first, I64), [apply("remainder", index, len(first))], "inside")
    return node(p.Keep(), I64, space, apply("quotient", index, len(first)) * step + own) if step else own


def _gathered(builder: Builder, old: Node, operands: tuple[Node, ...]) -> Node:
    if old.is_a(p.Flags):
        return _periodic(builder, old.space, masks.parse(p.Flags.of(old).pattern), 0).differs(0)
    if not old.is_a(p.Spread):
        return old.with_operands(operands)
    patterns = p.Spread.of(old).patterns
    (source,), space, kept, indices = operands, old.space, list[Node](), list[Node]()
    for axis, pattern in zip((-3, -2, -1), patterns, strict=True):
        if pattern != "1":
            mask = masks.parse(pattern)
            kept.insert(0, _periodic(builder, _only(space, axis), mask, 0).differs(0))
            # A zero reads the last value before it, or else the first.
            latest = np.maximum(np.cumsum(mask) - 1, 0)
            indices.append(_periodic(builder, _only(space, axis), latest, int(mask.sum())))
        elif indices:
            indices.append(builder.index(_only(space, axis), 0))
    # Where a mask repeats, that first one may be beyond the end.
    is_spelled = all(space[k] == len(patterns[k]) for k in (-3, -2, -1) if patterns[k] != "1")
    boundary = "inside" if is_spelled else "zero"
    value = node(p.Take(boundary), old.dtype, space, source, *indices)
    for condition in kept:
        value = select(condition, value, 0)
    return value


def _pointwise_operands(value: Node) -> tuple[Node, ...]:
    """A reduction that keeps its axes is pointwise along the others."""
    keeps_axes = value.is_a(p.Reduce) and len(value.space) == len(value.operands[0].space)
    return value.operands if keeps_axes or (value.primitive.is_map and not value.is_a(p.Keep)) else ()


def _has_axis(value: Node, axis: int) -> bool:
    return len(value.space) >= -axis and value.space[axis] != 1


def _with_axis(space: Space, axis: int, length: Size) -> Space:
    return (*space[:axis], length, *space[len(space) + axis + 1 :])


def _only(space: Space, axis: int) -> Space:
    """That axis, to be broadcast along those after it."""
    return (space[axis], *[1] * (-1 - axis))


def _aligned(a: masks.Mask, b: masks.Mask, length: object) -> tuple[masks.Mask, masks.Mask]:
    period = masks.spelled_length(length)
    period = int(np.lcm(len(a), len(b))) if period is None else period
    return masks.repeated(a, period), masks.repeated(b, period)
