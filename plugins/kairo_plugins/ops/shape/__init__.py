"""Ops on the axes of any kind of value."""

from collections.abc import Iterable

from kairo_plugins.ops.shape import notation
from kairo_plugins.ops.shape.add_at import AddAt
from kairo_plugins.ops.shape.assign import Assign
from kairo_plugins.ops.shape.cuts import SliceStart
from kairo_plugins.ops.shape.joins import Concat, Pad, Roll, Sequel, Stack
from kairo_plugins.ops.shape.kinds import AsField, AsStream, AsTensor
from kairo_plugins.ops.shape.lists import MakeList
from kairo_plugins.ops.shape.measures import Index, Rank, SampleRate, SizeOf
from kairo_plugins.ops.shape.orders import Argsort, Cumsum, Extreme, Sort
from kairo_plugins.ops.shape.reduce import Reduce
from kairo_plugins.ops.shape.reshape import Reshape
from kairo_plugins.ops.shape.subscript import Subscript, Take
from kairo_plugins.ops.shape.tables import Arange, Linspace, Lookup, Zeros
from kairo_plugins.ops.shape.transpose import Rearrange, Transpose
from kairo_tool.api import Op, hookimpl


@hookimpl
def kairo_ops() -> Iterable[Op]:
    return (
        MakeList(), Reduce(), Subscript(), Take(), Assign(), AddAt(), SliceStart(),
        SizeOf(), Rank(), Index(), SampleRate(), Zeros(), Arange(), Linspace(), Lookup(),
        Reshape(), Transpose(), Rearrange(), AsTensor(), AsStream(), AsField(),
        Concat(), Sequel(), Stack(), Pad(), Roll(),
        Cumsum(), Sort(), Argsort(), Extreme("argmax"), Extreme("argmin"), *notation.OPS,
    )  # fmt: skip
