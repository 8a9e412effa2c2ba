"""Stencils on volumes, whose planes are too large for the cache, and whose rows are too short to make up for
much work at their start."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kairo_plugins.stages.emit.kernel import code
from kairo_plugins.stages.emit.kernel.point import Point
from kairo_plugins.stages.emit.kernel.work import Compute, Work
from kairo_plugins.stages.emit.schedule.plan import Level, Step
from kairo_plugins.stages.emit.targets.kernels import Kernels
from kairo_tool.api import Node, Size, size

LANES = 16
STRIP_BYTES = 224 * 1024
"""Of all planes within reach. The other arrays pass through the cache too."""
PLANES_A_REACH = 32
"""A task goes through so many, which makes up for those that it reads beyond its ends."""
LEAST_TASK_POINTS = 1 << 15


def reach_of(job: Work, axis: int = 0) -> int:
    """0 for all other work."""
    if not isinstance(job, Compute) or len(job.outer) != 2 or job.window or not job.vectorises:
        return 0
    shifts = (value.attributes[0] for value in job.nodes if value.op == "shift" and len(value.space) == 3)
    return max((abs(offsets[axis]) for offsets in shifts), default=0)


@dataclass
class _Volume(Compute):
    is_inner: bool = False

    def point(
        self, arguments: code.Arguments, row: Node, column: Node, lanes: int = 1, aligned: bool = False
    ) -> Point:
        instance, plane, line = map(code.variable, ("instance", "plane", "line"))
        return Point(
            self.storage, arguments, instance, [plane, line, column], lanes, in_inner_row=self.is_inner
        )


def volume_steps(kernels: Kernels, work: Compute) -> Sequence[Step]:
    job = _Volume(work.storage, work.kernel)
    job.name, job.versions = "volume", tuple(Level)
    draft, runs = kernels.draft(job), dict[str, Any]()
    for name, job.is_inner in (("inner", True), ("outer", False)):
        runs[name] = draft.run(job.stores, draft.point(LANES), ends=True)

    (planes, lines), reach, columns = job.outer, reach_of(job), size.maximum(job.columns, 1)
    fitting = size.add(size.floor_divide(STRIP_BYTES // (4 * (2 * reach + 1)), columns), -2 * reach)
    strip = _evenly(lines, size.maximum(size.minimum(fitting, size.ceil_divide(lines, 2)), 2 * reach))
    least = size.ceil_divide(LEAST_TASK_POINTS, size.multiply(strip, columns))
    depth = _evenly(planes, size.maximum(least, PLANES_A_REACH * reach))
    strips, layers = size.ceil_divide(lines, strip), size.ceil_divide(planes, depth)
    sizes: dict[str, Size] = {"planes": planes, "lines": lines, "strip": strip, "strips": strips}
    sizes |= {"depth": depth, "layers": layers, "plane_reach": reach, "line_reach": reach_of(job, 1)}
    return [draft.launch("volume", size.multiply(job.instances, strips, layers), sizes, lanes=LANES, **runs)]


def _evenly(total: Size, most: Size) -> Size:
    """The length of equal parts, none longer than `most`."""
    return size.maximum(size.ceil_divide(total, size.maximum(size.ceil_divide(total, most), 1)), 1)
