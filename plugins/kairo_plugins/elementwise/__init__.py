"""Element-wise ops, on every kind of value."""

from collections.abc import Iterable

from kairo_plugins.elementwise import arithmetic, elements, functions, logic
from kairo_tool.api import Op, hookimpl


@hookimpl
def kairo_ops() -> Iterable[Op]:
    return (*arithmetic.OPS, *logic.OPS, *functions.OPS, *elements.OPS)
