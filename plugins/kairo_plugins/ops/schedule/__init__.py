"""`kairo.schedule`: changes of rate."""

from collections.abc import Iterable

from kairo_plugins.ops.schedule.position import Position
from kairo_plugins.ops.schedule.resample import Resample
from kairo_tool.api import Op, hookimpl


@hookimpl
def kairo_ops() -> Iterable[Op]:
    return (Resample(), Position())
