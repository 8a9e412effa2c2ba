"""Element-wise ops, on every kind of value."""

from collections.abc import Iterable

from kairo_plugins.ops.elementwise import arithmetic, elements, functions, gradients, integers, logic
from kairo_plugins.ops.elementwise.floor_division import FLOOR_DIV
from kairo_plugins.ops.elementwise.precision import CastLike, Widen
from kairo_plugins.ops.elementwise.within import Within
from kairo_tool.api import Op, hookimpl


@hookimpl
def kairo_ops() -> Iterable[Op]:
    return (
        *arithmetic.OPS,
        *logic.OPS,
        *functions.OPS,
        *elements.OPS,
        *integers.OPS,
        *gradients.OPS,
        FLOOR_DIV,
        Widen(),
        CastLike(),
        Within(),
    )
