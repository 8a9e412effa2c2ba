"""Cuts each cycle of feedback at its delays, which leaves a graph whose operands form none."""

import functools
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


def close_cycles(program: primitives.Program, builder: Builder) -> primitives.Program:
    """A delay of one sample becomes a state, which stays in a register. A longer one reads a `loopback`."""
    dependencies = program.dependencies()
    cycle = {
        value: k
        for k, group in enumerate(graph.components(program.outputs, dependencies.__getitem__))
        for value in group
    }
    later: dict[Node, Node] = {}
    """What each new state and loopback stands for, as a node of the old graph."""

    def closes(value: Node) -> bool:
        return (
            value.op in ("shift", "tap", "polyphase")
            and cycle[value] == cycle[value.operands[0]]
            and bool(clock_of(value.space))
        )

    def inputs(value: Node) -> tuple[Node, ...]:
        if value.op == "feedback":
            return (program.updates[value],)
        only_past = closes(value) and (
            value.attributes[2] + value.attributes[1] <= 0
            if value.op == "polyphase"
            else primitives.delay_range(value)[0] > 0
        )
        return value.operands[only_past:]

    @functools.cache
    def previous(source: Node) -> Node:
        (state,) = builder.states(1, source.dtype, source.space)
        later[state] = source
        return state

    @functools.cache
    def loopback(source: Node) -> Node:
        line = node("loopback", source.dtype, source.space, attributes=(len(later),))
        later[line] = source
        return line

    def past(source: Node, samples: int) -> Node:
        return (
            new[source]
            if samples == 0
            else previous(source)
            if samples == 1
            else builder.delay(loopback(source), samples)
        )

    def cut(gather: Node) -> Node:
        source = gather.operands[0]
        if gather.op == "shift":
            return past(source, primitives.delay_range(gather)[0])
        if gather.op == "tap":
            (least, most), delay = gather.attributes, new[gather.operands[1]]
            earlier = builder.tap(loopback(source), apply("max", delay, 1), max(least, 1), max(most, 1))
            return earlier if least else select(delay.equal(0), new[source], earlier)
        name, count, start = gather.attributes
        if count > MOST_TAPS_IN_A_CYCLE:
            raise CompileError.at(
                0, f"a filter inside a cycle has {count} taps, and the limit is {MOST_TAPS_IN_A_CYCLE}"
            )
        first, *taps = np.frombuffer(program.tables[name], source.dtype.numpy).tolist()
        total = past(source, -start) * first
        for k, tap in enumerate(taps, start=1):
            total = mul_add(past(source, -start - k), tap, total)
        return total

    new: dict[Node, Node] = {}
    for value in walk(dependencies, inputs):
        if value.op == "feedback":
            new[value] = new[program.updates[value]]
        else:
            new[value] = (
                cut(value)
                if closes(value)
                else primitives.with_operands(value, tuple(new[o] for o in value.operands))
            )
    updates = {
        new[v]: new[update] for v, update in program.updates.items() if v in new and v.op != "feedback"
    }
    updates |= {value: new[source] for value, source in later.items()}
    return replace(program, outputs=tuple(new[output] for output in program.outputs), updates=updates)
