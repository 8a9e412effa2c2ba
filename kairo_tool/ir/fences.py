"""Writes a program's fences into its graph, for those who take a whole call at once and know no events."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace

from kairo_tool.ir import size
from kairo_tool.ir.builder import Builder
from kairo_tool.ir.dtype import F64, I64
from kairo_tool.ir.gradients.marks import Pulled
from kairo_tool.ir.node import Node, broadcast, constant, node, select
from kairo_tool.ir.primitives import Index, Ramp, Toggles
from kairo_tool.ir.program import Program
from kairo_tool.ir.space import Clock, Pace, clock_of, rate_of
from kairo_tool.ir.variables import SAMPLES


def inline_fences(program: Program) -> Program:
    """What fences change, and is no stream, is computed once for each stretch between them. A stream then
    chooses among those by its position. Anything else takes the last."""
    if not program.fences:
        return program
    return FenceInliner(program, Builder(program.rate, first_serial=-len(program.nodes))).inlined()


class FenceInliner:
    """`start` gives a fenced param's value before the first fence."""

    def __init__(
        self, program: Program, builder: Builder, start: Callable[[Node], Node] = lambda x: x
    ) -> None:
        self.program, self.builder, self.start = program, builder, start
        self.moments = list(dict.fromkeys(sample for sample, _, _ in program.fences))
        fenced = {name for _, name, _ in program.fences}
        self.changing: set[Node] = set()
        for group in program.components:
            sources = (source for member in group for source in program.dependencies[member])
            is_fenced = group[0].primitive.follows_events and group[0].primitive.argument in fenced
            if is_fenced or not self.changing.isdisjoint(sources):
                self.changing.update(member for member in group if not _is_in_time(member))
        self.versions: dict[Node, list[Node]] = {}
        """What each node becomes in each stretch."""

    def inlined(self) -> Program:
        program, versions = self.program, self.versions
        for old in program.nodes:
            versions[old] = self._versions(old)
        updates = {
            new: update
            for old in program.nodes
            if old in program.updates
            for new, update in zip(versions[old], versions[program.updates[old]], strict=True)
        }
        inlined = program.replaced(
            {old: each[-1] for old, each in versions.items()}, self.builder.updates | updates
        )
        checks = tuple(dict.fromkeys(new for check in program.checks for new in versions[check]))
        return replace(inlined, checks=checks, fences=())

    def _versions(self, old: Node) -> list[Node]:
        stretches = range(1 + len(self.moments))
        if old.primitive.follows_events and old in self.changing:
            return [self._param(old, stretch) for stretch in stretches]
        operands = [tuple(self.versions[operand][k] for operand in old.operands) for k in stretches]
        if old in self.changing:
            # None may be the old node, whose own update has to stay as it is.
            return [node(old.primitive.twin(k + 1), old.dtype, old.space, *operands[k]) for k in stretches]
        if self.changing.isdisjoint(old.operands):
            return [old.with_operands(operands[0])] * len(stretches)
        return [self._stream(old, operands)] * len(stretches)

    def _param(self, param: Node, stretch: int) -> Node:
        """A fence at or past the call's end changes nothing."""
        value = self.start(param)
        for sample, name, given in self.program.fences:
            if name == param.primitive.argument and sample in self.moments[:stretch]:
                value = select(self.builder.number(SAMPLES) > sample, constant(given, F64), value)
        return value

    def _stream(self, old: Node, operands: list[tuple[Node, ...]]) -> Node:
        clock = Clock(rate_of(old.space))
        if old.is_a(Ramp):
            return broadcast(
                self.builder.running_sum(self._in_turn([x for (x,) in operands], clock), clock), old.space
            )
        if old.is_a(Pulled):
            return operands[0][0]  # its backward pass is for scalars that stay as they are
        if old.is_a(Toggles):
            flags = [constant(False, operands[0][0].dtype), *(flag for (flag,) in operands)]
            changes = [a.differs(b).cast(I64) for a, b in itertools.pairwise(flags)]
            # A fence at the first sample comes before anything has seen the first value.
            changes[:2] = [flags[2].cast(I64), changes[0] * 0] if self.moments[0] == 0 else changes[:2]
            counts = [functools.reduce(Node.__add__, changes[: k + 1]) for k in range(len(changes))]
            return broadcast(self._in_turn(counts, clock), old.space)
        if old.primitive.is_map or old.primitive.is_sink or old.primitive.past_read(old):
            each = zip(*operands, strict=True)
            if not any(operand.space for operand in self.changing.intersection(old.operands)):
                return old.with_operands(tuple(self._in_turn(list(x), clock, len(old.space)) for x in each))
        return self._in_turn(list(map(old.with_operands, operands)), clock, len(old.space))

    def _in_turn(self, versions: list[Node], clock: Clock, rank: int = 1) -> Node:
        position, value = node(Index(0), I64, (clock, *[1] * (rank - 1))), versions[0]
        for moment, version in zip(self.moments, versions[1:], strict=True):
            if version is not value:
                first = size.rescale(moment, self.builder.sample_rate, clock.rate)
                value = select(position >= self.builder.number(first), version, value)
        return value


def _is_in_time(value: Node) -> bool:
    clock = clock_of(value.space)
    return clock is not None and clock.pace is not Pace.TIMELESS
