"""Cuts each cycle of feedback at its delays, which leaves a graph whose operands form none."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kairo_tool.api import (
    Builder,
    CompileError,
    Node,
    apply,
    clock_of,
    graph,
    mul_add,
    node,
    primitives,
    select,
    walk,
)

MOST_TAPS_IN_A_CYCLE = 1024
_NOT_SAMPLE_BY_SAMPLE = ("take", "reduce", "fft", "frame", "overlap_add", "matmul", "convolution")


def close_cycles(
    program: primitives.Program, builder: Builder, makers: Mapping[Node, str]
) -> primitives.Program:
    """A delay of one sample becomes a state, which stays in a register. A longer one reads a `loopback`."""
    cutter = _Cutter(program, builder)
    cycles = {number for value, number in cutter.cycle_of.items() if value.op == "feedback"}
    for value, number in cutter.cycle_of.items():
        if number in cycles and value.op in _NOT_SAMPLE_BY_SAMPLE:
            raise CompileError.at(
                0, f"{makers[value]} cannot be part of a cycle, which goes sample by sample"
            )
    return cutter.rewritten()


class _Cutter:
    def __init__(self, program: primitives.Program, builder: Builder) -> None:
        self.program, self.builder = program, builder
        self.dependencies = program.dependencies()
        groups = graph.components(program.outputs, self.dependencies.__getitem__)
        self.cycle_of = {value: number for number, group in enumerate(groups) for value in group}
        self.new: dict[Node, Node] = {}
        # Both by the node of the old graph that they stand for.
        self.states: dict[Node, Node] = {}
        self.loopbacks: dict[Node, Node] = {}

    def rewritten(self) -> primitives.Program:
        program, new = self.program, self.new
        for value in walk(self.dependencies, self._present_inputs):
            if value.op == "feedback":
                new[value] = new[program.updates[value]]
            elif self._closes_a_cycle(value):
                new[value] = self._cut(value)
            else:
                new[value] = primitives.with_operands(value, tuple(new[o] for o in value.operands))
        updates = {
            new[v]: new[update] for v, update in program.updates.items() if v in new and v.op != "feedback"
        }
        updates |= {value: new[source] for source, value in (*self.states.items(), *self.loopbacks.items())}
        places = {new[old]: place for old, place in program.places.items() if old in new}
        outputs = tuple(new[output] for output in program.outputs)
        return replace(program, outputs=outputs, updates=updates, places=places)

    def _closes_a_cycle(self, value: Node) -> bool:
        reads_past = value.op in ("shift", "tap", "polyphase") and clock_of(value.space) is not None
        return reads_past and self.cycle_of[value] == self.cycle_of[value.operands[0]]

    def _present_inputs(self, value: Node) -> tuple[Node, ...]:
        """Those that it needs at the same sample."""
        if value.op == "feedback":
            return (self.program.updates[value],)
        if self._closes_a_cycle(value) and primitives.delay_range(value)[0] > 0:
            return value.operands[1:]
        return value.operands

    def _cut(self, gather: Node) -> Node:
        source, (least, most) = gather.operands[0], primitives.delay_range(gather)
        if gather.op == "shift":
            return self._past(source, least)
        if gather.op == "tap":
            delay = self.new[gather.operands[1]]
            earlier = self.builder.tap(
                self._loopback(source), apply("max", delay, 1), max(least, 1), max(most, 1)
            )
            return earlier if least else select(delay.equal(0), self.new[source], earlier)

        oldest, *taps = np.frombuffer(self.program.tables[gather.attributes[0]], source.dtype.numpy).tolist()
        if len(taps) >= MOST_TAPS_IN_A_CYCLE:
            raise CompileError.at(
                0, f"a filter inside a cycle has more taps than the limit of {MOST_TAPS_IN_A_CYCLE}"
            )
        total: Node = self._past(source, most) * oldest
        for newer, tap in enumerate(taps, start=1):
            total = mul_add(self._past(source, most - newer), tap, total)
        return total

    def _past(self, source: Node, samples: int) -> Node:
        if samples == 0:
            return self.new[source]
        if samples > 1:
            return self.builder.delay(self._loopback(source), samples)
        if source not in self.states:
            (self.states[source],) = self.builder.states(1, source.dtype, source.space)
        return self.states[source]

    def _loopback(self, source: Node) -> Node:
        line = node("loopback", source.dtype, source.space, attributes=(len(self.loopbacks),))
        return self.loopbacks.setdefault(source, line)
