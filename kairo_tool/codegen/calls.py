"""The steps that every plan has: it reads a call's sizes, finds how far each stream goes, and keeps their
history for the next call."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from kairo_tool.codegen import plan
from kairo_tool.codegen.emitter import Emitter
from kairo_tool.codegen.loops.statements import Store
from kairo_tool.codegen.plan import FINAL, Require, Set, Step, port_variable
from kairo_tool.codegen.point import Point
from kairo_tool.codegen.storage import Storage
from kairo_tool.codegen.work import Clear, Work
from kairo_tool.ir import size
from kairo_tool.ir.node import Node
from kairo_tool.ir.space import sizes_of
from kairo_tool.ir.variables import GROUP, SAMPLES, axis_variable

MOST_SAMPLES = 2**62
"""Of a position times a rate."""


def begin_call(storage: Storage) -> None:
    storage.plan.measure += _sizes(storage)
    _advance_clocks(storage)
    for port, output in zip(storage.program.signature["outputs"], storage.program.outputs, strict=True):
        extents = storage.extents(output.space, storage.fusion.timings.get(output))
        storage.plan.measure += (
            Set(port_variable(f"out.{port['name']}", k), n) for k, n in enumerate(extents)
        )


def start_rings(emitter: Emitter) -> Iterator[Step]:
    """The history of tensors whose sizes come with the first call is cleared then, and the sizes must
    stay."""
    storage = emitter.storage
    for ring in storage.rings.values():
        if ring.in_use:
            is_new, room = size.equal(ring.in_use.variable, 0), ring.in_use.value
            stays = size.select(is_new, 1, size.equal(ring.in_use.variable, room))
            storage.plan.measure.append(
                Require(stays, "a stream of tensors must keep its sizes from block to block", ())
            )
            count = size.multiply(plan.BATCH, ring.buffer.stride)
            yield from emitter.map(Clear(storage, ring.buffer, 0, count, when=is_new))
            yield ring.in_use


def end_call(emitter: Emitter) -> None:
    """What the next call will need. After a flush there is none."""
    storage = emitter.storage
    if storage.program.signature["whole"]:
        return
    for timing, positions in storage.clocks.items():
        for value in (value for value in storage.rings if storage.fusion.timings[value] == timing):
            storage.plan.finish += emitter.map_like(value, _Remember(storage, value, when=size.negate(FINAL)))
        storage.plan.finish.append(Set(positions.origin, positions.end))
    storage.plan.finish.append(Set(plan.SEEN, SAMPLES))


def _sizes(storage: Storage) -> Iterator[Step]:
    """Reads the inputs' sizes, and checks them."""
    program = storage.program
    ports = program.signature["inputs"]
    streams = [port for port in ports if port["kind"] == "stream"]
    count = port_variable(streams[0]["name"], 0) if streams else plan.COUNT
    most = MOST_SAMPLES // max([program.rate, *(math.ceil(timing.rate) for timing in storage.clocks)])
    yield Require(
        size.both(size.less(-1, count), size.less(count, most)), "cannot process %ld samples", (count,)
    )
    yield Set(SAMPLES, size.add(plan.SEEN, count))
    if whole := program.signature["whole"]:
        yield Require(FINAL, f"{whole} needs the whole signal, so the only block must be a flush")
    yield Set(plan.INSTANCES, plan.BATCH)
    if storage.fusion.per_group:
        message = "the batch of %ld instances is no whole number of groups of %ld"
        yield Require(size.divides(GROUP, plan.BATCH), message, (plan.BATCH, GROUP))
        yield Set(plan.GROUPS, size.floor_divide(plan.BATCH, GROUP))

    totals = {SAMPLES}
    for port in ports:
        name = port["name"]
        for axis, declared in enumerate(port["shape"]):
            extent, variable = port_variable(name, axis), axis_variable(name, axis)
            if isinstance(declared, int):
                message = f"axis {axis} of '{name}' must be {declared} long, not %ld"
                yield Require(size.equal(extent, declared), message, (extent,))
            else:
                yield Require(size.less(-1, extent), f"axis {axis} of '{name}' cannot be %ld long", (extent,))
            if axis or port not in streams[1:]:
                yield Set(variable, extent)
                continue
            before, now = (size.rescale(n, program.rate, port["sample_rate"]) for n in (plan.SEEN, SAMPLES))
            leader = streams[0]["name"]
            message = f"'{name}' has %ld samples in this block, but needs %ld to keep up with '{leader}'"
            yield Set(variable, size.add(before, extent))
            yield Require(
                size.select(FINAL, 1, size.equal(variable, now)),
                message,
                (extent, size.subtract(now, before)),
            )
            totals.add(variable)

    for requirement in program.requirements:
        condition = requirement.condition
        if totals.intersection(size.variables(condition)):
            condition = size.select(FINAL, condition, 1)
        yield Require(condition, requirement.message, requirement.values)


def _advance_clocks(storage: Storage) -> None:
    """The range of positions that the call, and each of its segments, computes."""
    steps, rate = storage.plan, storage.program.rate
    steps.counters.append(plan.SEEN)
    for timing, at in storage.clocks.items():
        by_end, by_stop = (
            size.add(size.rescale(n, rate, timing.rate), timing.lead) for n in (SAMPLES, plan.STOP)
        )
        steps.counters.append(at.origin)
        steps.measure.append(Set(at.end, size.maximum(at.origin, size.select(FINAL, timing.end, by_end))))
        # From -1 on, it meets the most partitions of any length.
        most = size.add(size.rescale(plan.COUNT, rate, timing.rate), max(timing.lead, 0))
        steps.stretch += [Set(at.origin, -1), Set(at.end, size.add(most, -1))]
        steps.prepare.append(Set(at.last, at.origin))
        within_call = at.first if timing.whole else size.minimum(size.maximum(by_stop, at.first), at.end)
        steps.segment += [
            Set(at.first, at.last),
            Set(at.last, size.select(plan.CLOSING, at.end, within_call)),
        ]


@dataclass
class _Remember(Work):
    """Moves the end of a call's samples into the stream's history."""

    stream: Node

    def __post_init__(self) -> None:
        at, self.ring = self.storage.positions(self.stream), self.storage.rings[self.stream]
        self.name = "remember"
        oldest = size.maximum(at.origin, size.subtract(at.end, self.ring.length))
        if sizes := sizes_of(self.stream.space):
            self.top, self.outer, self.last = oldest, [size.subtract(at.end, oldest)], size.multiply(*sizes)
        else:
            self.first, self.last = oldest, at.end

    def stores(self, point: Point) -> list[Store]:
        (position, *column), ring, stream = point.coordinates, self.ring, self.stream
        place = position & (ring.length - 1)
        if column:
            home, origin = self.storage.homes[stream], point.size(self.storage.positions(stream).origin)
            port = stream.primitive.port(stream)
            offset = point.start(home) + (position - origin) * point.size(self.last) + column[0]
            sample = point.code.load(home, offset, port.part if port else 0)
            place = place * point.size(self.last) + column[0]
        else:
            sample = point.recent_sample(stream, position)
        return [Store(ring.buffer, point.start(ring.buffer) + place, (sample,))]
