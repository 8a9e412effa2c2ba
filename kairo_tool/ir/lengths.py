"""How many samples of each stream a whole call computes. An endless one lasts for as long as it is read."""

import functools
from collections import defaultdict
from fractions import Fraction

from kairo_tool.ir import size
from kairo_tool.ir.access import Window
from kairo_tool.ir.node import Node
from kairo_tool.ir.program import Program
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import clock_of, rate_of
from kairo_tool.ir.variables import SAMPLES


def stream_lengths(program: Program) -> dict[Node, Size]:
    lengths: dict[Node, Size] = {}
    demands: defaultdict[Node, set[Size]] = defaultdict(set)
    for group in reversed(program.components):
        clocks = {member: clock for member in group if (clock := clock_of(member.space))}
        stated = {c.rate: c.length for c in reversed(clocks.values()) if c.length is not None}
        wanted = sorted({end for member in group for end in demands[member]}, key=str)
        for member, clock in clocks.items():
            of_scene = size.rescale(SAMPLES, program.rate, clock.rate)
            known = stated.get(clock.rate) if clock.length is None else clock.length
            lengths[member] = functools.reduce(size.maximum, wanted or [of_scene]) if known is None else known
        for member in group:
            windows = {source: access for source, access in member.reads if isinstance(access, Window)}
            for source in program.dependencies[member]:
                end = lengths.get(member, 0)
                if source in windows and clock_of(source.space):
                    end = windows[source].reached(end, Fraction(rate_of(source.space), rate_of(member.space)))
                demands[source].add(end)
    # A flow's variable passes from one buffer to the next, so they must all be laid out alike.
    for variable in (value for value in program.variables() if value in lengths):
        lengths[variable.operands[0]] = lengths[variable]
    return lengths | {v: lengths[v.operands[0]] for v in lengths if v.primitive.awaited_loop is not None}
