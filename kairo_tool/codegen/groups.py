"""What fusion makes of a program: groups of values, each of which one family of kernels computes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kairo_tool.codegen.timing import Timing
from kairo_tool.ir.node import Node
from kairo_tool.ir.size import Size
from kairo_tool.ir.space import Space


@dataclass(frozen=True, order=True)
class Placement:
    """When a value is computed. Groups run in this order."""

    level: int = 0
    """All that earlier levels store can be read anywhere."""
    rank: int = 0
    """0 for plain loops. Each specialist has ranks of its own."""
    serial: int = 0
    """If it is not 0, it names one group."""
    link: int = 0
    """The body's number within such a group."""
    anchor: Node | None = field(default=None, compare=False)
    """The value that the specialist came for."""
    is_serial: bool = field(default=False, compare=False)
    """Whether its kernel goes through the points in order, so that other work is better done elsewhere."""
    is_closed: bool = field(default=False, compare=False)
    """Whether it is for one cycle alone, whose values are linked in the order in which they are needed."""

    def after(self) -> "Placement":
        """The first at which all that this one stores can be read."""
        return Placement(self.level + 1)


class Domain(NamedTuple):
    """The points that a kernel goes over. Values that it stores together have the same."""

    timing: Timing | None
    sizes: tuple[Size, ...]
    late: bool
    """Whether only a call's last segment computes them."""
    by_groups: bool
    """Whether they come after a reduction over the batch."""


@dataclass(eq=False)
class Body:
    """Work at each point of a domain. What its values need, and is not in memory, it computes too."""

    space: Space
    domain: Domain
    stored: list[Node] = field(default_factory=list)
    states: list[Node] = field(default_factory=list)
    operand: Node | None = None
    """In a prologue: the value that it gives to the specialist."""
    in_place: bool = False
    """Whether it writes over an array that it reads."""

    @property
    def timing(self) -> Timing | None:
        return self.domain.timing


@dataclass(eq=False)
class Group:
    """Values that fusion has put together, for one kernel to compute."""

    domain: Domain
    placement: Placement
    anchor: Node | None = None
    """The value that needs a specialist; None for plain loops."""
    prologue: list[Body] = field(default_factory=list)
    """It computes operands of the anchor as they are needed."""
    bodies: list[Body] = field(default_factory=list)
    """Plain loops, or a specialist's epilogue."""
    parts: list["Group"] = field(default_factory=list)
    """The groups that it was merged from. They run one by one in calls for which no kernel claims it."""

    @property
    def is_plain(self) -> bool:
        return self.anchor is None and not self.parts

    @property
    def is_idle(self) -> bool:
        """Whether all that it was to store is somewhere else already."""
        return self.is_plain and not self.bodies[0].stored


@dataclass(eq=False)
class Repeat:
    """A flow."""

    loop: int
    body: "Schedule"


Schedule = list[Group | Repeat]
"""Groups and flows, in the order in which they run."""


def groups_in(schedule: Schedule) -> Iterator[Group]:
    for item in schedule:
        yield from groups_in(item.body) if isinstance(item, Repeat) else item.parts or [item]


def bodies_in(schedule: Schedule) -> Iterator[Body]:
    return (body for group in groups_in(schedule) for body in (*group.prologue, *group.bodies))
