"""Element-wise work."""

from collections.abc import Sequence

from kairo_plugins.kernels.loops import edges
from kairo_tool.api import (
    F64,
    I64,
    Buffer,
    Compute,
    Emitter,
    Group,
    Kernel,
    Node,
    Point,
    Size,
    constant,
    plan,
    vectors,
)
from kairo_tool.api import primitives as p


class Maps(Kernel[Emitter]):
    primitives = (
        p.Constant, p.Apply, p.Cast, p.Bitcast, p.Select, p.Broadcast, p.Keep, p.Regroup, p.Fresh,
        p.Input, p.Param, p.Table, p.Index, p.Instance, p.Extent, p.Output, p.Check,
        p.Step, p.Initial, p.Carried, p.Next, p.Result,
    )  # fmt: skip
    is_standalone, priority = False, -2

    def claims(self, emitter: Emitter, group: Group) -> Size:
        return int(group.is_plain)

    def steps(self, emitter: Emitter, group: Group) -> Sequence[plan.Step]:
        return emitter.map(Compute(emitter.storage, group.bodies[0], may_flatten=True))

    def value(self, point: Point, value: Node, operands: Sequence[Node]) -> Node:
        match value.primitive:
            case p.Param(name):
                names = [param["name"] for param in point.storage.program.signature["params"]]
                return point.slot(Buffer(plan.PARAMS, 1, F64), names.index(name), value)
            case p.Step(loop):
                return point.size(plan.step_variable(loop))
            case p.Index(axis):
                # An axis of 1 may be stretched over one of the kernel's that is longer.
                return constant(0, I64) if value.space[axis] == 1 else point.index(axis - len(value.space))
            case p.Extent(extent):
                return point.size(extent)
            case p.Instance():
                return point.instance_of(value)
            case own if own in p.COMPARISONS and point.lanes > 1 and not point.side:
                if (known := edges.in_the_interior(point, value, operands)) is not None:
                    return known
        return vectors.mapped(value, operands)
