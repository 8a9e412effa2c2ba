"""Ops on the axes of any kind of value."""

from collections.abc import Iterable

from kairo_plugins.ops.shape.add_at import AddAt
from kairo_plugins.ops.shape.cuts import SliceStart
from kairo_plugins.ops.shape.lists import MakeList
from kairo_plugins.ops.shape.measures import Index, SampleRate, SizeOf, Zeros
from kairo_plugins.ops.shape.reduce import Reduce
from kairo_plugins.ops.shape.subscript import Subscript, Take
from kairo_tool.api import Op, hookimpl


@hookimpl
def kairo_ops() -> Iterable[Op]:
    return (
        MakeList(),
        Reduce(),
        Subscript(),
        Take(),
        SliceStart(),
        SizeOf(),
        Index(),
        SampleRate(),
        Zeros(),
        AddAt(),
    )
