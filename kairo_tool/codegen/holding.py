"""A stream that lags needs a param as it was then. Made a stream, the param gets a history."""

from collections.abc import Mapping
from dataclasses import replace

from kairo_tool.ir.node import Node, broadcast, node, walk
from kairo_tool.ir.program import Program
from kairo_tool.ir.space import Clock, Pace, Space, clock_of, common_space


def hold_params(program: Program, furthest: Mapping[Node, float]) -> Program:
    """`furthest` is each value's greatest lead, which for a scalar is 0 if events can change it."""
    if min(furthest.values()) >= 0:
        return program
    holder = _Holder(program, furthest)
    rewritten = program.rewrite(holder.rule)
    return replace(rewritten, updates={**rewritten.updates, **holder.updates_of_twins()})


class _Holder:
    def __init__(self, program: Program, furthest: Mapping[Node, float]) -> None:
        self.program, self.furthest, self.variables = program, furthest, set(program.variables())
        self.new: dict[Node, Node] = {}
        self.held: dict[tuple[Node, Space], Node] = {}
        self.twins: list[tuple[Node, Space]] = []
        """The scalar variables of flows that are carried as streams too."""

    def rule(self, old: Node, operands: tuple[Node, ...]) -> Node:
        clock = clock_of(old.space)
        if clock and clock.pace is not Pace.TIMELESS and self.furthest[old] < 0 and not old.primitive.lag:
            space: Space = (Clock(clock.rate), *[1] * (len(old.space) - 1))
            pairs = zip(old.operands, operands, strict=True)
            operands = tuple(new if new.space else self._held(operand, space) for operand, new in pairs)
        self.new[old] = old.with_operands(operands)
        return self.new[old]

    def updates_of_twins(self) -> dict[Node, Node]:
        updates = {}
        # One twin's next value may call for another.
        for number, (variable, space) in enumerate(self.twins, start=1):
            update = self.program.updates[variable]
            following = self._held(update.operands[0], space)
            updates[self.held[variable, space]] = node(
                update.primitive.twin(number), update.dtype, space, following
            )
        return updates

    def _held(self, root: Node, space: Space) -> Node:
        for old in walk([root], lambda value: () if (value, space) in self.held else self._parts(value)):
            if (old, space) not in self.held:
                self.held[old, space] = self._from(
                    old, [self.held[part, space] for part in self._parts(old)], space
                )
        return self.held[root, space]

    def _parts(self, old: Node) -> tuple[Node, ...]:
        """What a scalar is computed from again, if it can have no history of its own: because it changes in a
        flow, or also comes of a whole signal."""
        lead = self.furthest[old]
        if old.space or lead > 0 or (lead == 0 and self.program.scopes[old] is None):
            return ()
        if old in self.variables:
            return old.operands[0].operands
        return old.operands if old.primitive.is_map or old.primitive.awaited_loop is not None else ()

    def _from(self, old: Node, parts: list[Node], space: Space) -> Node:
        if not parts:
            has_history = not old.space and self.furthest[old] == 0 and self.program.scopes[old] is None
            return broadcast(self.new[old], space) if has_history else self.new[old]
        if old not in self.variables:
            return node(old.primitive, old.dtype, common_space(part.space for part in parts), *parts)
        self.twins.append((old, space))
        initial = node(old.operands[0].primitive.twin(len(self.twins)), old.dtype, space, parts[0])
        return node(old.primitive.twin(len(self.twins)), old.dtype, space, initial)
