"""Maps on a CPU whose last axis is a few components, as those of a colour or a place are.

The lanes go down the axis before it. Each component is computed by itself, and they are stored together.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from kairo_tool.api import (
    SAME_POINT,
    Anywhere,
    Compute,
    CpuEmitter,
    Group,
    Kernel,
    Node,
    Point,
    Size,
    Store,
    plan,
    size,
    vectors,
)

_MOST_COMPONENTS = 3
"""Four fill a vector of their own."""


class ShortRows(Kernel[CpuEmitter]):
    processors, priority = ("cpu",), 1

    def claims(self, emitter: CpuEmitter, group: Group) -> Size:
        if not group.is_plain or group.domain.timing or len(sizes := group.domain.sizes) < 2:
            return 0
        storage, (body,) = emitter.storage, group.bodies
        if sizes[-1] not in range(2, _MOST_COMPONENTS + 1) or body.in_place:
            return 0
        reads = list(storage.fusion.reads(body))
        is_simple = all(access == SAME_POINT or isinstance(access, Anywhere) for _, access in reads)
        is_simple &= not any(value in storage.fusion.timings for value, _ in reads)
        is_planar = all(storage.homes[value].width == 1 for value in body.stored)
        is_flat = Compute(storage, body, may_flatten=True).flat
        return int(is_simple and is_planar and not is_flat) and size.less(emitter.costs.lanes, sizes[-2])

    def steps(self, emitter: CpuEmitter, group: Group) -> Sequence[plan.Step]:
        return emitter.map(_Components(emitter.storage, group.bodies[0]))


class _Components(Compute):
    def __post_init__(self) -> None:
        super().__post_init__()
        assert isinstance(self.last, int)
        self.name, self.count = "components", self.last
        *self.outer, self.last = self.outer

    def stores(self, point: Point, given: Mapping[Node, Node] = {}) -> list[Store]:
        lanes, count = point.lanes, self.count

        def component(k: int, row: Node) -> list[Store]:
            coordinates = [*point.coordinates[:-1], row, point.size(k)]
            return Compute.stores(self, replace(point, coordinates=coordinates, lanes=1))

        def together(first: Store, *parts: Store) -> Store:
            whole = vectors.concatenate([vectors.splat(each.parts[0], lanes) for each in parts])
            order = [k * lanes + lane for lane in range(lanes) for k in range(count)]
            return replace(first, parts=(vectors.shuffle(whole, whole, order),), lanes=lanes * count)

        components = [component(k, point.index(-1)) for k in range(count)]
        if lanes == 1:
            return [store for stores in components for store in stores]
        return list(map(together, component(0, point.coordinates[-1]), *components))
