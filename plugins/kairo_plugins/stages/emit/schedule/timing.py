"""How far each stream has got, at any moment of a call.

When the scene has been given N samples at its own rate, a stream at the rate r has been computed up
to `ceil(N r / scene rate) + lead`. A negative lead is latency. A positive one lets a generator run
ahead of an op that interpolates it. Every buffer's history, and the alignment of branches, follow
from these constant leads. What needs a whole signal has a lead of minus infinity: it waits for the flush.
"""

import functools
import math
from collections import defaultdict
from dataclasses import dataclass, replace
from fractions import Fraction

from kairo_plugins.stages.emit.schedule import partitions
from kairo_plugins.stages.emit.schedule.holding import hold_params
from kairo_tool.api import (
    Clock,
    Node,
    Rate,
    Size,
    clock_of,
    graph,
    primitives,
    size,
    walk,
)

_OTHER_RATE = ("tick", "polyphase", "convolution", "frame", "overlap_add")
_LAST = -math.inf


@dataclass(frozen=True)
class Timing:
    rate: Rate
    lead: int
    end: Size
    """Where it stops once the scene is flushed."""
    whole: bool = False
    """Whether all of it is computed in the flush's last segment."""


@dataclass(frozen=True)
class Timed:
    program: primitives.Program
    timings: dict[Node, Timing]
    late: set[Node]
    """The values that only a call's last segment needs."""


def time_streams(program: primitives.Program) -> Timed:
    program = hold_params(program, _furthest_leads(program, *_ordered(program)))
    groups, dependencies = _ordered(program)
    furthest = _furthest_leads(program, groups, dependencies)

    timings: dict[Node, Timing] = {}
    late: set[Node] = set()
    demands: defaultdict[Node, list[tuple[float, Size]]] = defaultdict(list)
    for group in reversed(groups):
        wanted = [demand for member in group for demand in demands[member]]
        if group[0].op == "check" and furthest[group[0]] == 0 and not group[0].space:
            wanted.append((0, 0))  # each value that events give it is checked
        sources = [(member, source) for member in group for source in dependencies[member]]
        can_wait = all(lead == _LAST for lead, _ in wanted)
        if not any(clock_of(member.space) for member in group):
            late.update(group if can_wait else ())
            for _, source in sources:
                demands[source].append((_LAST if can_wait else 0, 0))
            continue
        # A stream lags by choice only to join what waits for all of it, and only if no event can change it.
        follows_events = any(not clock_of(source.space) and furthest[source] == 0 for _, source in sources)
        is_whole = furthest[group[0]] == _LAST or (bool(wanted) and can_wait and not follows_events)
        late.update(group if is_whole else ())
        for member in group:
            if clock := clock_of(member.space):
                timings[member] = _timing(
                    program, group, clock, wanted, 0 if is_whole else furthest[member], is_whole
                )
        for member, source in sources:
            demands[source].append(
                _demand(member, timings[member], source) if member in timings else (_LAST, 0)
            )

    for value in timings:
        # A flow's variable passes from one buffer to the next, so they must all be laid out alike.
        if value.op == "carried":
            timings[value.operands[0]] = timings[value]
        elif value.op == "result":
            timings[value] = timings[value.operands[0]]
    requirements = tuple(dict.fromkeys((*program.requirements, *_coverage(program, timings))))
    return Timed(replace(program, requirements=requirements), timings, late)


def _timing(
    program: primitives.Program,
    group: list[Node],
    clock: Clock,
    wanted: list[tuple[float, Size]],
    furthest: float,
    whole: bool,
) -> Timing:
    wanted = wanted or [(_LAST, size.rescale(primitives.SAMPLES, _rate(program), clock.rate))]
    lead = int(max(min(furthest, 0), *(lead for lead, _ in wanted)))
    clocks = (clock, *(clock_of(member.space) for member in group))
    lengths = [c.length for c in clocks if c and c.rate == clock.rate and c.length is not None]
    ends = sorted({end for _, end in wanted}, key=repr)
    return Timing(clock.rate, lead, lengths[0] if lengths else functools.reduce(size.maximum, ends), whole)


def history(reader: Node | None, at: Timing, source: Timing) -> int:
    """How many of its source's samples from before a call a gather, or else a plain read, may need."""
    if reader is None or reader.op in ("take", "fft"):
        return 0 if at.whole else source.lead - at.lead
    if reader.op in _OTHER_RATE:
        earliest: int = reader.attributes[-1] - partitions.extra_history(reader)
        return max(source.lead + 2 - min(at.lead, 0) * source.rate // at.rate - earliest, source.lead + 1, 1)
    # A reader that runs ahead still starts at 0, where it reads the zeros before the stream.
    return max(source.lead - at.lead, 0) + primitives.delay_range(reader)[1]


def _furthest_offset(reader: Node) -> int:
    match reader.op, reader.attributes:
        case "tick", (_, offset):
            # The samples before the start stand for the first, which must be there by then.
            return max(int(offset), 0)
        case "frame", ("mirror", length, start):
            return int(max(start + length - 1, -start))
        case "frame" | "polyphase", (_, length, start):
            return int(start + length - 1)
    return 0


def _delay(reader: Node, source: Node) -> int:
    """The least by which it lags behind that operand."""
    delays = reader.op in ("shift", "tap") and source not in reader.operands[1:]
    return primitives.delay_range(reader)[0] if delays else 0


def _rate(program: primitives.Program) -> int:
    return int(program.signature["sample_rate"])


def _ordered(program: primitives.Program) -> tuple[list[list[Node]], dict[Node, tuple[Node, ...]]]:
    """Its values, with those of a cycle in one group, and what each depends on."""
    dependencies = program.dependencies()
    return graph.components(program.outputs, dependencies.__getitem__), dependencies


def _furthest_leads(
    program: primitives.Program, groups: list[list[Node]], dependencies: dict[Node, tuple[Node, ...]]
) -> dict[Node, float]:
    """The greatest lead that each value can have. That of a scalar is 0 if an event can change it.

    A step of a flow overwrites the step before, so what changes in it has no history. Its streams therefore
    all lag as much as the latest that enters it, and wait for the whole signal if anything in it does.
    """
    flows = {value: _outermost(program, loop) for value, loop in program.scopes().items() if loop is not None}
    clocks = {value: clock for value in flows if (clock := clock_of(value.space))}
    entering = [(flows[v], source) for v in flows for source in v.operands if source not in flows]
    limits: dict[Node, float] = {}
    while True:
        furthest = _propagated_leads(groups, dependencies, limits)
        waiting = {flow for value, flow in flows.items() if furthest[value] == _LAST}
        lags: defaultdict[tuple[int, Rate], float] = defaultdict(lambda: math.inf)
        for flow, source in entering:
            if (clock := clock_of(source.space)) and furthest[source] < 0:
                lags[flow, clock.rate] = min(lags[flow, clock.rate], furthest[source])
        found = {
            v: _LAST if flows[v] in waiting else lags[flows[v], clock.rate] for v, clock in clocks.items()
        }
        if found == limits:
            return furthest
        limits = found


def _outermost(program: primitives.Program, loop: int) -> int:
    parent = program.loops[loop].parent
    return loop if parent is None else _outermost(program, parent)


def _propagated_leads(
    groups: list[list[Node]], dependencies: dict[Node, tuple[Node, ...]], limits: dict[Node, float]
) -> dict[Node, float]:
    furthest: dict[Node, float] = {}
    for group in groups:
        leads = [
            _lead_from(member, source, furthest[source])
            for member in group
            for source in dependencies[member]
            if source in furthest and furthest[source] != math.inf
        ]
        # Whether a stream that has an end goes on is known no sooner than for the inputs.
        ends = any(clock and clock.length is not None for clock in (clock_of(v.space) for v in group))
        leads += [0] * (ends or group[0].op == "param") + [_LAST] * any(map(primitives.needs_whole, group))
        leads += [limits[value] for value in group if value in limits]
        furthest.update(dict.fromkeys(group, min(leads, default=math.inf)))
    return furthest


def _lead_from(reader: Node, source: Node, lead: float) -> float:
    to, origin = clock_of(reader.space), clock_of(source.space)
    if reader.op in _OTHER_RATE and to and origin and lead != _LAST:
        return int((lead - _furthest_offset(reader)) * to.rate // origin.rate)
    if reader.op == "ramp":
        return lead + 1
    return lead + _delay(reader, source) if origin else lead


def _demand(reader: Node, timing: Timing, source: Node) -> tuple[float, Size]:
    """The lead and the end that `reader` needs of `source`."""
    origin = clock_of(source.space)
    if reader.op not in _OTHER_RATE or not origin:
        return _LAST if timing.whole else timing.lead - _delay(reader, source), timing.end
    ratio, offset = Fraction(origin.rate, timing.rate), _furthest_offset(reader)
    last = size.floor_divide(size.multiply(size.add(timing.end, -1), ratio.numerator), ratio.denominator)
    return _LAST if timing.whole else offset + math.ceil(timing.lead * ratio), size.add(last, offset + 1)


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
