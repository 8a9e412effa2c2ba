"""A stream that lags needs a param as it was then. Made a stream, the param gets a history."""

from collections.abc import Mapping
from dataclasses import replace

from kairo_tool.api import (
    FUNCTIONS,
    Clock,
    Node,
    Pace,
    Space,
    broadcast,
    clock_of,
    common_space,
    node,
    primitives,
    walk,
)


def hold_params(program: primitives.Program, furthest: Mapping[Node, float]) -> primitives.Program:
    """`furthest` is each value's greatest lead, which for a scalar is 0 if events can change it."""
    holder = _Holder(program, furthest)
    rewritten = program.rewrite(holder.rule)
    return replace(rewritten, updates={**rewritten.updates, **holder.updates_of_twins()})


class _Holder:
    def __init__(self, program: primitives.Program, furthest: Mapping[Node, float]) -> None:
        self.program, self.furthest, self.scopes = program, furthest, program.scopes()
        self.new: dict[Node, Node] = {}
        self.held: dict[tuple[Node, Space], Node] = {}
        self.twins: list[tuple[Node, Space]] = []
        """The scalar variables of flows that are carried as streams too."""

    def rule(self, old: Node, operands: tuple[Node, ...]) -> Node:
        clock = clock_of(old.space)
        if clock and clock.pace is not Pace.TIMELESS and self.furthest[old] < 0 and old.op != "ramp":
            space: Space = (Clock(clock.rate), *[1] * (len(old.space) - 1))
            operands = tuple(self._held(operand, space) for operand in old.operands)
        self.new[old] = primitives.with_operands(old, operands)
        return self.new[old]

    def updates_of_twins(self) -> dict[Node, Node]:
        updates = {}
        # One twin's next value may call for another.
        for variable, space in self.twins:
            twin, (following,) = self.held[variable, space], self.program.updates[variable].operands
            updates[twin] = _copy(self._held(following, space), space, "following", *twin.attributes)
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
        if old.space or lead > 0 or (lead == 0 and self.scopes[old] is None):
            return ()
        if old.op == "carried":
            return old.operands[0].operands
        is_result = old.op == "result" and old.operands[0].op == "carried"
        return old.operands if is_result or old.op in (*FUNCTIONS, "cast", "bitcast", "select") else ()

    def _from(self, old: Node, parts: list[Node], space: Space) -> Node:
        if not parts:
            has_history = not old.space and self.furthest[old] == 0 and self.scopes[old] is None
            return broadcast(self.new[old], space) if has_history else self.new[old]
        if old.op != "carried":
            return node(old.op, old.dtype, common_space(part.space for part in parts), *parts)
        loop, index = old.attributes
        self.twins.append((old, space))
        attributes = (loop, f"{index}.twin{len(self.twins)}")
        return node(
            "carried", old.dtype, space, _copy(parts[0], space, "initial", *attributes), attributes=attributes
        )


def _copy(value: Node, space: Space, *role: str | int) -> Node:
    return node("copy", value.dtype, space, value, attributes=role)
