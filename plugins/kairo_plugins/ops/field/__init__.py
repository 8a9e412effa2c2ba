"""`kairo.field`: ops on grids."""

from collections.abc import Iterable

from kairo_plugins.ops.field.advection import Advect
from kairo_plugins.ops.field.differences import Divergence, Gradient, Laplacian
from kairo_plugins.ops.field.grids import Coords, Create, Spacing
from kairo_plugins.ops.field.neighbours import WithBoundary
from kairo_plugins.ops.field.stencil import Stencil
from kairo_tool.api import Op, hookimpl


@hookimpl
def kairo_ops() -> Iterable[Op]:
    return (
        Create(),
        Coords(),
        Spacing(),
        WithBoundary(),
        Stencil(),
        Laplacian(),
        Gradient(),
        Divergence(),
        Advect(),
    )
