"""Ops on the axes of any kind of value."""

from collections.abc import Iterable

from kairo_plugins.shape.lists import MakeList
from kairo_plugins.shape.reduce import Reduce
from kairo_tool.api import Op, hookimpl


@hookimpl
def kairo_ops() -> Iterable[Op]:
    return (MakeList(), Reduce())
