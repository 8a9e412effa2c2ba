"""How far each stream has got, at any moment of a call.

When the scene has been given N samples at its own rate, a stream at the rate r has been computed up
to `ceil(N r / scene rate) + lead`. A negative lead is latency. A positive one lets a generator run
ahead of an op that interpolates it. Every buffer's history, and the alignment of branches, follow
from these constant leads. What needs a whole signal has a lead of minus infinity: it waits for the flush.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from kairo_tool.codegen.holding import hold_params
from kairo_tool.ir import size
from kairo_tool.ir.access import SAME_POINT, Access, Past, Window
from kairo_tool.ir.lengths import stream_lengths
from kairo_tool.ir.node import Node, walk
from kairo_tool.ir.program import Program, Requirement
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Rate, clock_of, rate_of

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
    program: Program
    timings: dict[Node, Timing]
    late: set[Node]
    """The values that only a call's last segment needs."""


def time_streams(program: Program) -> Timed:
    program = hold_params(program, _furthest_leads(program))
    furthest, lengths = _furthest_leads(program), stream_lengths(program)
    timings: dict[Node, Timing] = {}
    late: set[Node] = set()
    demands: defaultdict[Node, list[float]] = defaultdict(list)
    # Each value that events give a check is checked.
    demands.update({check: [0] for check in program.checks if furthest[check] == 0 and not check.space})
    for cycle in reversed(program.components):
        wanted = [lead for member in cycle for lead in demands[member]]
        sources = [(member, source) for member in cycle for source in program.dependencies[member]]
        streams, can_wait = [member for member in cycle if member in lengths], all(x == _LAST for x in wanted)
        if not streams:
            late.update(cycle if can_wait else ())
            for _, source in sources:
                demands[source].append(_LAST if can_wait else 0)
            continue
        # A stream lags by choice only to join what waits for all of it, and only if no event can change it.
        follows_events = any(source not in lengths and furthest[source] == 0 for _, source in sources)
        is_whole = furthest[cycle[0]] == _LAST or (bool(wanted) and can_wait and not follows_events)
        late.update(cycle if is_whole else ())
        for member in streams:
            lead = int(max([0 if is_whole else min(furthest[member], 0), *wanted]))
            timings[member] = Timing(rate_of(member.space), lead, lengths[member], is_whole)
        for member, source in sources:
            demands[source].append(_demand(member, timings[member], source) if member in timings else _LAST)

    # A flow's variable passes from one buffer to the next, so they must all be laid out alike.
    timings |= {v.operands[0]: timings[v] for v in program.variables() if v in timings}
    timings |= {v: timings[v.operands[0]] for v in timings if v.primitive.awaited_loop is not None}
    requirements = tuple(dict.fromkeys((*program.requirements, *_coverage(program, timings))))
    return Timed(replace(program, requirements=requirements), timings, late)


def signature_with_latency(program: Program, timings: Mapping[Node, Timing] | None = None) -> dict[str, Any]:
    """As a bundle has it. The latency is in samples at the scene's own rate."""
    if timings is None:
        timed = time_streams(program)
        program, timings = timed.program, timed.timings
    streams = (timings[output] for output in program.outputs if output in timings)
    lags = (size.rescale(-timing.lead, timing.rate, program.rate) for timing in streams)
    return {**program.signature, "latency": functools.reduce(size.maximum, [0, *lags])}


def history(access: Access, at: Timing, source: Timing) -> int:
    """How many of its source's samples from before a call a reader may need."""
    match access:
        case Window(earliest, _):
            lagging = -(min(at.lead, 0) * source.rate // at.rate)
            return max(source.lead + 2 + lagging - earliest, source.lead + 1, 1)
        case Past(_, most):
            # A reader that runs ahead still starts at 0, where it reads the zeros before the stream.
            return max(source.lead - at.lead, 0) + most
    return 0 if at.whole else source.lead - at.lead


def _access(reader: Node, source: Node) -> Access:
    """Where it reads a source in two ways, or as its update, it needs the present sample."""
    accesses = {access for operand, access in reader.reads if operand is source}
    return accesses.pop() if len(accesses) == 1 and clock_of(source.space) else SAME_POINT


def _furthest_leads(program: Program) -> dict[Node, float]:
    """The greatest lead that each value can have. That of a scalar is 0 if an event can change it.

    A step of a flow overwrites the step before, so what changes in it has no history. Its streams therefore
    all lag as much as the latest that enters it, and wait for the whole signal if anything in it does.
    """
    flows = {
        value: min(program.enclosing(loop)) for value, loop in program.scopes.items() if loop is not None
    }
    clocks = {value: clock for value in flows if (clock := clock_of(value.space))}
    entering = [(flows[v], source) for v in flows for source in v.operands if source not in flows]
    limits: dict[Node, float] = {}
    while True:
        furthest = _propagated_leads(program, limits)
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


def _propagated_leads(program: Program, limits: Mapping[Node, float]) -> dict[Node, float]:
    furthest: dict[Node, float] = {}
    framed: set[Node] = set()
    for cycle in program.components:
        framed.update(cycle if any(_ends_with_frames(member, framed) for member in cycle) else ())
        leads = [
            _lead_from(member, source, furthest[source], is_sure_to_last=member not in framed)
            for member in cycle
            for source in program.dependencies[member]
            if source in furthest and furthest[source] != math.inf
        ]
        # Whether a stream that has an end goes on is known no sooner than for the inputs.
        ends = any(clock and clock.length is not None for clock in (clock_of(v.space) for v in cycle))
        leads += [0] * (ends or cycle[0].primitive.follows_events) + [_LAST] * any(
            map(program.waits_for_the_end, cycle)
        )
        leads += [limits[value] for value in cycle if value in limits]
        furthest.update(dict.fromkeys(cycle, min(leads, default=math.inf)))
    return furthest


def _ends_with_frames(value: Node, framed: Container[Node]) -> bool:
    """Whether it lasts as long as whole frames do, which may be less than the inputs' time."""
    clock = clock_of(value.space)
    if not clock or not isinstance(clock.length, size.Formula):
        return False
    is_framing = len(value.space) > 1 and any(isinstance(access, Window) for _, access in value.reads)
    return is_framing or any(operand in framed for operand in value.operands)


def _lead_from(reader: Node, source: Node, lead: float, is_sure_to_last: bool) -> float:
    match _access(reader, source):
        case Window(_, latest) if lead != _LAST:
            return int((lead - latest) * rate_of(reader.space) // rate_of(source.space))
        case Past(least, _):
            return lead + least * is_sure_to_last
    return lead + reader.primitive.lag


def _demand(reader: Node, timing: Timing, source: Node) -> float:
    """The lead that `reader` needs of `source`."""
    match _access(reader, source):
        case _ if timing.whole:
            return _LAST
        case Window(_, latest):
            return latest + math.ceil(timing.lead * Fraction(rate_of(source.space), timing.rate))
        case Past(least, _):
            return timing.lead - least
    return timing.lead


def _coverage(program: Program, timings: Mapping[Node, Timing]) -> Iterator[Requirement]:
    """An input that was resampled to fit another stream must last about as long as that does."""
    for value, timing in timings.items():
        for operand in (operand for operand, access in value.reads if isinstance(access, Window)):
            own, source = clock_of(value.space), clock_of(operand.space)
            if not own or not source or own.length is not None or source.length is None:
                continue
            if set(size.variables(source.length)) != set(size.variables(timing.end)):
                streams = (each for each in walk([operand], program.inputs_of) if each in timings)
                name = next(filter(None, (each.primitive.argument for each in streams)))
                needed = size.rescale(timing.end, timing.rate, source.rate)
                lasts = size.add(size.rescale(source.length, source.rate, timing.rate), 3)
                holds = size.both(size.less(timing.end, lasts), size.less(source.length, size.add(needed, 3)))
                message = (
                    f"'{name}' has %ld samples at {source.rate} Hz, "
                    "but the stream that it meets lasts for %ld"
                )
                yield Requirement(holds, message, (source.length, needed))
