"""Arrays that keep their memory: seen on other axes, or with a part written anew."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kairo_tool.api import BOOL, Compute, Emitter, Group, Kernel, Node, Point, Store, constant, plan
from kairo_tool.api import primitives as p


class Views(Kernel[Emitter]):
    primitives = (p.Reshape,)

    def steps(self, emitter: Emitter, group: Group) -> Sequence[plan.Step]:
        return []


class Overwriting(Kernel[Emitter]):
    """It goes over the part alone."""

    primitives, prologue = (p.Overwrite,), (1,)

    def prologue_of(self, value: Node) -> Sequence[int]:
        return range(1, len(value.operands))

    def steps(self, emitter: Emitter, group: Group) -> Sequence[plan.Step]:
        assert group.anchor is not None
        storage, (part, *starts) = emitter.storage, group.prologue
        return emitter.map(_Part(storage, part, group.anchor, [Compute(storage, body) for body in starts]))


@dataclass
class _Part(Compute):
    whole: Node
    starts: Sequence[Compute]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.steps = "overwrite", p.Overwrite.of(self.whole).steps
        self.vectorises &= self.steps[-1] == 1

    def stores(self, point: Point, given: Mapping[Node, Node] = {}) -> list[Store]:
        storage, whole, inside, place = self.storage, self.whole, constant(True, BOOL), []
        counts, lengths = (
            map(point.size, storage.extents(space, None)) for space in (self.body.space, whole.space)
        )
        for start, step, index, count, length in zip(
            self.starts, self.steps, point.coordinates, counts, lengths, strict=True
        ):
            first = start.operand(point)
            for end in (first, first + (count - 1) * step):
                inside &= (end >= 0) & (end < length)
            place.append(first + index * step)
        there = replace(point, coordinates=place, wants_alignment=False)
        return [
            replace(there.store(storage.homes[whole], whole.space, None, [self.operand(point)]), when=inside)
        ]
