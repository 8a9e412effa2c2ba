"""Adds values to an array at places that come from data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kairo_tool.api import (
    I64,
    Buffer,
    Compute,
    Emitter,
    Group,
    Kernel,
    Level,
    Node,
    Point,
    Primitive,
    Store,
    constant,
    hookimpl,
    plan,
)
from kairo_tool.api import primitives as p


class Scatter(Kernel[Emitter]):
    """It goes through the places in order, so that a place which comes twice gets both, the same each
    time."""

    primitives, prologue = (p.Scatter,), (1, 2)

    def steps(self, emitter: Emitter, group: Group) -> Sequence[plan.Step]:
        assert group.anchor is not None
        storage, (places, addends) = emitter.storage, group.prologue
        return emitter.sequential(
            _AddAt(storage, places, Compute(storage, addends), storage.homes[group.anchor])
        )


@dataclass
class _AddAt(Compute):
    addends: Compute
    home: Buffer

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.vectorises, self.versions = "add_at", False, (Level.BASELINE,)

    def stores(self, point: Point, given: Mapping[Node, Node] = {}) -> list[Store]:
        place, zero = self.operand(point), self.storage.table("zero", bytes(8), self.home.dtype)
        offset = point.start(self.home) + place
        before = point.code.load_either(place >= 0, self.home, offset, zero, constant(0, I64))
        return [Store(self.home, offset, (before + self.addends.operand(point),), when=place >= 0)]


@hookimpl
def kairo_primitives() -> Iterable[type[Primitive]]:
    return Scatter.primitives


@hookimpl
def kairo_kernels() -> Iterable[type[Kernel[Any]]]:
    return [Scatter]
