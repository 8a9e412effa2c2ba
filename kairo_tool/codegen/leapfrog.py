"""Finds the flows that keep two generations of a field, as a wave does: `next = f(u, before); before = u`.

If `before` is read only at the point that is being written, the next generation can take its place, and
nothing is copied.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from kairo_tool.codegen.groups import Body, Group, Repeat, bodies_in
from kairo_tool.codegen.storage import Storage
from kairo_tool.ir.node import Node


@dataclass(frozen=True)
class Leapfrog:
    older: Node
    newer: Node
    body: Body
    """It reads the older, and writes over it."""


def find_leapfrogs(storage: Storage, repeat: Repeat) -> Iterator[Leapfrog]:
    fusion, variables, taken = storage.fusion, storage.program.variables(repeat.loop), set[Node]()
    for older in variables:
        (newer,) = fusion.program.updates[older].operands
        is_pair = newer in variables and newer is not older and taken.isdisjoint((older, newer))
        alike = is_pair and fusion.domain(newer) == fusion.domain(older) and older not in fusion.timings
        if alike and older.space and (body := _overwriting(storage, repeat, older, newer)):
            taken |= {older, newer}
            yield Leapfrog(older, newer, body)


def _overwriting(storage: Storage, repeat: Repeat, older: Node, newer: Node) -> Body | None:
    fusion, updates = storage.fusion, storage.program.updates
    readers = [v for v in storage.program.nodes if older in v.operands and v.primitive.awaited_loop is None]
    if any(value.primitive.is_sink or any(fusion.gathered(value)) for value in readers):
        return None
    reading = [body for body in bodies_in(repeat.body) if older in fusion.computed(body)]
    plain = [item.bodies[0] for item in repeat.body if isinstance(item, Group) and item.is_plain]
    if len(reading) != 1 or reading[0] not in plain:
        return None
    writes = any(storage.homes[value] == storage.homes[updates[newer]] for value in reading[0].stored)
    return reading[0] if writes and updates[older] in fusion.stored else None
