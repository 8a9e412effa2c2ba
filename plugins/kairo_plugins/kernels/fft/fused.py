"""A scene's own chains of transforms as jobs."""

from collections.abc import Mapping

from kairo_plugins.kernels.fft.lines import Lines, Transform
from kairo_tool.api import Compute, Group, Node, Point, Storage, Store, primitives


class Link(Compute):
    adds = True
    """If not, it leaves a frame that is to be added up in its line."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name = "transform"

    def store(self, point: Point, value: Node, values: Mapping[Node, Node]) -> list[Store]:
        if value.is_a(primitives.FftInput):
            assert point.line
            parts = self.evaluate(point, value.operands, values)
            return point.line.write([parts[operand] for operand in value.operands])
        if not value.is_a(primitives.Addend):
            return super().store(point, value, values)
        if point.line and not self.adds:
            return point.line.write([values[value]])
        total = sum_of(self.storage, value)
        home, (frame, column) = self.storage.homes[total], point.coordinates
        offset = (
            point.start(home)
            + frame * primitives.Addend.of(value).hop
            - point.size(self.storage.positions(total).origin)
            + column
        )
        return [
            Store(
                home,
                offset,
                (point.code.load(home, offset, 0, point.lanes) + values[value],),
                point.lanes,
            )
        ]


def sum_of(storage: Storage, addend: Node) -> Node:
    return next(total for total in storage.program.nodes if addend in total.operands)


def chain_job(storage: Storage, chain: Group) -> tuple[Lines, Node | None]:
    """With the overlap-add that it ends in, if any."""
    phases = [Link(storage, body) for body in chain.bodies]
    feeds = [value for body in chain.bodies for value in body.stored if value.is_a(primitives.FftInput)]
    transforms = [
        Transform(feed.kind, feed.length, is_whole=feed.is_whole)
        for feed in map(primitives.FftInput.of, feeds)
    ]
    total = next(
        (sum_of(storage, value) for value in chain.bodies[-1].stored if value.is_a(primitives.Addend)), None
    )
    if total is None and primitives.FftInput.of(feeds[0]).axis == -2:
        return Lines(phases, transforms, feeds[0].dtype, across=True), None
    if total is None:
        first, last = phases[0], phases[-1]
        loaded = (
            v
            for v in first.nodes
            if storage.fusion.is_loaded(v, first.body) and len(v.space) == len(first.body.space)
        )
        reads, writes = (
            next((storage.homes[v] for v in values), None) for values in (loaded, last.body.stored)
        )
        return Lines(phases, transforms, feeds[0].dtype, reads=reads, writes=writes), None
    adding = primitives.OverlapAdd.of(total)
    phases[-1].repeatable = False
    return Lines(phases, transforms, total.dtype, overlap=-(-adding.length // adding.hop)), total
