"""`kairo.field`: ops on grids."""

from collections.abc import Iterable

from kairo_plugins.field.differences import Laplacian
from kairo_plugins.field.neighbours import WithBoundary
from kairo_tool.api import Op, hookimpl


@hookimpl
def kairo_ops() -> Iterable[Op]:
    return (Laplacian(), WithBoundary())
