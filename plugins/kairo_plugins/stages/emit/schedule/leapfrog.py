"""Finds the flows that keep two generations of a field, as a wave does: `next = f(u, before); before = u`.

If `before` is read only at the point that is being written, the next generation can take its place, and
nothing is copied.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from kairo_plugins.stages.emit.schedule.fusion import GATHERS, Kernel, Repeat
from kairo_plugins.stages.emit.schedule.stages import Driver
from kairo_plugins.stages.emit.schedule.storage import Storage, kernels
from kairo_tool.api import Node


@dataclass(frozen=True)
class Leapfrog:
    older: Node
    newer: Node
    kernel: Kernel
    """It reads the older, and writes over it."""


def find_leapfrogs(storage: Storage, repeat: Repeat) -> Iterator[Leapfrog]:
    fusion, taken = storage.fusion, set[Node]()
    for older in repeat.variables:
        (newer,) = fusion.program.updates[older].operands
        is_pair = newer in repeat.variables and newer is not older and taken.isdisjoint((older, newer))
        alike = is_pair and fusion.points(newer) == fusion.points(older) and older not in fusion.timings
        if alike and older.space and (kernel := _overwriting(storage, repeat, older, newer)):
            taken |= {older, newer}
            yield Leapfrog(older, newer, kernel)


def _overwriting(storage: Storage, repeat: Repeat, older: Node, newer: Node) -> Kernel | None:
    updates = storage.fusion.program.updates
    readers = [value for value in storage.nodes if older in value.operands and value.op != "result"]
    if any(value.op in (*GATHERS, "convolution", "copy") for value in readers):
        return None
    reading = [kernel for kernel in kernels(repeat.body) if older in storage.computed(kernel)]
    if len(reading) != 1 or (kernel := reading[0]) not in repeat.body or kernel.driver is not Driver.MAP:
        return None
    writes = any(storage.homes[value] == storage.homes[updates[newer]] for value in kernel.stored)
    return kernel if writes and updates[older] in storage.fusion.stored else None
