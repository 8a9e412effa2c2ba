"""Stencils on volumes, whose planes are too large for the cache, and whose rows are too short to make up for
much work at their start."""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_plugins.kernels.stencil.neighbours import volume_reach
from kairo_tool.api import (
    BOOL,
    ROW,
    TASK,
    Code,
    Compute,
    CpuEmitter,
    Group,
    Kernel,
    Level,
    Node,
    Point,
    Size,
    constant,
    divided,
    plan,
    share,
    size,
)

PLANES_A_REACH = 32
"""A task goes through so many, which makes up for those that it reads beyond its ends."""


class Volumes(Kernel[CpuEmitter]):
    """A task takes one strip of lines through a layer of planes, so that the planes within reach stay in the
    cache. A row whose neighbours are all inside has code of its own."""

    processors = ("cpu",)

    def claims(self, emitter: CpuEmitter, group: Group) -> Size:
        return int(group.is_plain and volume_reach(Compute(emitter.storage, group.bodies[0])) > 0)

    def steps(self, emitter: CpuEmitter, group: Group) -> Sequence[plan.Step]:
        work, code = _Volume(emitter.storage, group.bodies[0]), emitter.code()
        work.versions = tuple(Level)
        (planes, lines), reach, columns = work.outer, volume_reach(work), size.maximum(work.columns, 1)
        # The other arrays pass through the cache too.
        points = emitter.costs.cached_bytes(7 / 16) // (4 * (2 * reach + 1))
        fitting = size.add(size.floor_divide(points, columns), -2 * reach)
        strip = size.evenly(lines, size.maximum(size.minimum(fitting, size.ceil_divide(lines, 2)), 2 * reach))
        least = size.ceil_divide(emitter.costs.worth_a_task(instructions=32), size.multiply(strip, columns))
        depth = size.evenly(planes, size.maximum(least, PLANES_A_REACH * reach))
        strips, layers = size.ceil_divide(lines, strip), size.ceil_divide(planes, depth)

        rest, strip_number = divided(TASK, code.size(strips))
        instance, layer = divided(rest, code.size(layers))
        with (
            code.loop(*share(code, layer, depth, 0, planes)) as plane,
            code.loop(*share(code, strip_number, strip, 0, lines)) as line,
        ):
            work.place, is_inner = (instance, plane, line), constant(True, BOOL)
            for axis, (at, length) in enumerate(((plane, planes), (line, lines))):
                is_inner &= (at >= volume_reach(work, axis)) & (
                    at < code.size(length) - volume_reach(work, axis)
                )
            for work.is_inner, branch in ((True, code.when(is_inner)), (False, code.otherwise())):
                with branch:
                    emitter.row(
                        code,
                        work,
                        ROW,
                        code.size(0),
                        code.size(work.last),
                        2 * emitter.costs.lanes,
                        ends=True,
                    )
        return [emitter.launch(code, "volume", size.multiply(work.instances, strips, layers), like=work)]


@dataclass
class _Volume(Compute):
    is_inner: bool = False
    place: Sequence[Node] = ()
    """The instance, the plane and the line."""

    def point(self, code: Code, row: Node, column: Node, lanes: int = 1, aligned: bool = False) -> Point:
        instance, *outer = self.place
        return Point(self.storage, code, instance, [*outer, column], lanes, in_inner_row=self.is_inner)
