"""What a plugin says about its kernels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from kairo_tool.errors import KairoError

if TYPE_CHECKING:
    from kairo_tool.codegen.emitter import Emitter
    from kairo_tool.codegen.flows import Flow
    from kairo_tool.codegen.fusion import Fusion
    from kairo_tool.codegen.groups import Group, Placement, Schedule
    from kairo_tool.codegen.plan import Step
    from kairo_tool.codegen.point import Point
    from kairo_tool.codegen.storage import Storage
    from kairo_tool.ir.node import Node
    from kairo_tool.ir.primitive import Primitive
    from kairo_tool.ir.size import Size

E = TypeVar("E", bound="Emitter")


class Kernel(Generic[E]):
    """Computes some primitives on some kinds of processor. An instance is made for each scene.

    The plainest has only `primitives`, `processors` and `steps`. Its operands are then in memory, and its
    steps leave the result there.
    """

    primitives: ClassVar[tuple[type[Primitive], ...]] = ()
    processors: ClassVar[tuple[str, ...]] = ("cpu", "gpu")
    priority: ClassVar[int] = 0
    """The highest is asked first whether it claims a group. Among equals, another plugin's goes before
    Kairo's."""
    is_standalone: ClassVar[bool] = True
    """If not, its values are computed inside other work, by `value` or as that of an epilogue."""
    prologue: ClassVar[tuple[int, ...]] = ()
    """The positions of the operands that it computes by itself, as it needs them."""
    rereads_prologue: ClassVar[bool] = False
    """Whether it needs each of their values many times, so that costly ones are better stored."""
    may_take_no_steps: ClassVar[bool] = False
    """Whether its `flow_steps` give the results of a flow of no steps too."""

    def prologue_of(self, value: Node) -> Sequence[int]:
        return self.prologue

    def claims(self, emitter: E, group: Group) -> Size:
        """The condition on a call's sizes under which it computes the group."""
        return int(group.anchor is not None and group.anchor.is_a(*self.primitives))

    def steps(self, emitter: E, group: Group) -> Sequence[Step]:
        """The plan's steps for a group that it has claimed."""
        raise NotImplementedError

    def value(self, point: Point, value: Node, operands: Sequence[Node]) -> Node:
        """A node's code at a point, from that of the operands which it reads at that same point."""
        raise NotImplementedError

    def place(self, fusion: Fusion, cycle: Sequence[Node], earliest: Placement) -> Placement | None:
        """For a specialist with an epilogue: when it computes a value, or a cycle, whose inputs are all there
        by `earliest`. What follows from the value at the same points joins it there."""
        return None

    def merge(self, storage: Storage, schedule: Schedule) -> Schedule:
        """The same work, with groups that it can take together made the `parts` of one."""
        return schedule

    def flow_steps(self, emitter: E, flow: Flow) -> Sequence[Step] | None:
        """All steps of a flow, if it has a better way than one after another."""
        return None

    def carry_over(self, emitter: E) -> None:
        """Add to the plan what keeps its own state for the next segment or call."""

    def history(self, value: Node) -> int:
        """How many samples of a stream it reads before the window that the primitive states."""
        return 0

    def overrun(self, value: Node) -> int:
        """How many elements it writes past the end of the result."""
        return 0

    def needs_buffer(self, value: Node) -> bool:
        """Whether a value that is stored needs memory from the plan."""
        return True


class Kernels:
    """Those of one scene on one kind of processor, in the order in which they are asked."""

    def __init__(self, classes: Iterable[type[Kernel[Any]]], processor: str) -> None:
        fitting = [each() for each in classes if processor in each.processors]
        self.all: list[Kernel[Any]] = sorted(fitting, key=lambda kernel: kernel.priority)[::-1]
        self._processor = processor
        self._by_primitive: Mapping[type[Primitive], Kernel[Any]] = {
            primitive: kernel for kernel in reversed(self.all) for primitive in kernel.primitives
        }

    def of(self, value: Node) -> Kernel[Any]:
        """The one that says how a value is fused."""
        if kernel := self._by_primitive.get(type(value.primitive)):
            return kernel
        raise KairoError(
            f"no plugin has a {self._processor} kernel for the primitive '{value.primitive.name}'"
        )
