"""How far each stream has got, at any moment of a call.

When the scene has been given N samples at its own rate, a stream at the rate r has been computed up
to `ceil(N r / scene rate) + lead`. A negative lead is latency. A positive one lets a generator run
ahead of an op that interpolates it. Every buffer's history, and the alignment of branches, follow
from these constant leads.
"""

import functools
import math
from collections import defaultdict
from dataclasses import dataclass, replace

from kairo_tool.api import Clock, Node, Size, broadcast, clock_of, graph, primitives, size, walk

_OTHER_RATE = ("tick", "polyphase")


@dataclass(frozen=True)
class Timing:
    rate: int
    lead: int
    end: Size
    """Where it stops once the scene is flushed."""


def time_streams(program: primitives.Program) -> tuple[primitives.Program, dict[Node, Timing]]:
    program = _hold_params(program)
    dependencies = program.dependencies()
    groups = graph.components(program.outputs, dependencies.__getitem__)
    furthest = _furthest_leads(groups, dependencies)

    timings: dict[Node, Timing] = {}
    demands: defaultdict[Node, list[tuple[int, Size]]] = defaultdict(list)
    for group in reversed(groups):
        if clock := clock_of(group[0].space):
            wanted: list[tuple[float, Size]] = [demand for member in group for demand in demands[member]]
            if not wanted:
                wanted = [
                    (min(furthest[group[0]], 0), size.rescale(primitives.SAMPLES, _rate(program), clock.rate))
                ]
            # No stream lags by choice, as a param is cheapest to read at the present moment.
            lead = int(max(min(furthest[group[0]], 0), *(lead for lead, _ in wanted)))
            lengths = [c.length for member in group if (c := clock_of(member.space)) and c.length is not None]
            ends = sorted({end for _, end in wanted}, key=repr)
            timing = Timing(clock.rate, lead, lengths[0] if lengths else functools.reduce(size.maximum, ends))
            for member in group:
                timings[member] = timing
                for source in dependencies[member]:
                    demands[source].append(_demand(member, timing, source))

    for value in timings:
        # A flow's variable passes from one buffer to the next, so they must all be laid out alike.
        if value.op == "carried":
            timings[value.operands[0]] = timings[value]
        elif value.op == "result":
            timings[value] = timings[value.operands[0]]
    requirements = tuple(dict.fromkeys((*program.requirements, *_coverage(program, timings))))
    return replace(program, requirements=requirements), timings


def history(reader: Node | None, at: Timing, source: Timing) -> int:
    """How many of its source's samples from before a call a gather, or else a plain read, may need."""
    if reader is None:
        return source.lead - at.lead
    if reader.op in _OTHER_RATE:
        earliest = reader.attributes[-1]
        return max(source.lead + 2 - min(at.lead, 0) * source.rate // at.rate - earliest, source.lead + 1, 1)
    # A reader that runs ahead still starts at 0, where it reads the zeros before the stream.
    return max(source.lead - at.lead, 0) + primitives.delay_range(reader)[1]


def _furthest_offset(reader: Node) -> int:
    return int(reader.attributes[-1] + (reader.attributes[1] - 1 if reader.op == "polyphase" else 0))


def _delay(reader: Node, source: Node) -> int:
    """The least by which it lags behind that operand."""
    delays = reader.op in ("shift", "tap") and source not in reader.operands[1:]
    return primitives.delay_range(reader)[0] if delays else 0


def _rate(program: primitives.Program) -> int:
    return int(program.signature["sample_rate"])


def _furthest_leads(
    groups: list[list[Node]], dependencies: dict[Node, tuple[Node, ...]]
) -> dict[Node, float]:
    """The greatest lead that each value can have. That of a scalar is 0 if an event can change it."""
    furthest: dict[Node, float] = {}
    for group in groups:
        leads = [
            _lead_from(member, source, furthest[source])
            for member in group
            for source in dependencies[member]
            if source in furthest and furthest[source] != math.inf
        ]
        # Whether a stream that has an end goes on is known no sooner than for the inputs.
        ends = (clock := clock_of(group[0].space)) is not None and clock.length is not None
        leads += [0] * (ends or group[0].op == "param")
        furthest.update(dict.fromkeys(group, min(leads, default=math.inf)))
    return furthest


def _lead_from(reader: Node, source: Node, lead: float) -> float:
    to, origin = clock_of(reader.space), clock_of(source.space)
    if reader.op in _OTHER_RATE and to and origin:
        return int((lead - _furthest_offset(reader)) * to.rate // origin.rate)
    if reader.op == "ramp":
        return lead + 1
    return lead + _delay(reader, source) if origin else lead


def _demand(reader: Node, timing: Timing, source: Node) -> tuple[int, Size]:
    """The lead and the end that `reader` needs of `source`."""
    origin = clock_of(source.space)
    if reader.op not in _OTHER_RATE or not origin:
        return timing.lead - _delay(reader, source), timing.end
    common, offset = math.gcd(origin.rate, timing.rate), _furthest_offset(reader)
    last = size.floor_divide(
        size.multiply(size.add(timing.end, -1), origin.rate // common), timing.rate // common
    )
    return offset - (-timing.lead * origin.rate // timing.rate), size.add(last, offset + 1)


def _hold_params(program: primitives.Program) -> primitives.Program:
    """A stream that lags needs a param as it was then. Made a stream, the param gets a history."""
    dependencies = program.dependencies()
    furthest = _furthest_leads(graph.components(program.outputs, dependencies.__getitem__), dependencies)

    def rule(old: Node, operands: tuple[Node, ...]) -> Node:
        if (clock := clock_of(old.space)) and furthest[old] < 0:
            operands = tuple(
                broadcast(new, (Clock(clock.rate),)) if not new.space and furthest[operand] == 0 else new
                for operand, new in zip(old.operands, operands, strict=True)
            )
        return primitives.with_operands(old, operands)

    return program.rewrite(rule)


def _coverage(program: primitives.Program, timings: dict[Node, Timing]) -> list[primitives.Requirement]:
    """An input that was resampled to fit another stream must last about as long as that does."""
    requirements = []
    for value, timing in timings.items():
        if value.op != "tick":
            continue
        own, source = clock_of(value.space), clock_of(value.operands[0].space)
        if not own or not source or own.length is not None or source.length is None:
            continue
        if set(size.variables(source.length)) != set(size.variables(timing.end)):
            name = next(
                n.attributes[0]
                for n in walk(value.operands, program.inputs_of)
                if n.op == "input" and n in timings
            )
            needed = size.rescale(timing.end, timing.rate, source.rate)
            covers = size.less(timing.end, size.add(size.rescale(source.length, source.rate, timing.rate), 3))
            message = (
                f"'{name}' has %ld samples at {source.rate} Hz, but the stream that it meets lasts for %ld"
            )
            condition = size.both(covers, size.less(source.length, size.add(needed, 3)))
            requirements.append(primitives.Requirement(condition, message, (source.length, needed)))
    return requirements
