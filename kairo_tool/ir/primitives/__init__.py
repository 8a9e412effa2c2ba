"""The primitives that `Builder` makes. They are a vocabulary that all ops and targets share, and each is
registered by the family of kernels that computes it."""

from kairo_tool.ir.boundaries import BOUNDARIES
from kairo_tool.ir.maps import COMPARISONS, Apply, Bitcast, Broadcast, Cast, Constant, Identity, Keep, Select
from kairo_tool.ir.primitives.filters import Convolution, Polyphase
from kairo_tool.ir.primitives.flows import Carried, Initial, Next, Record, Result, Step
from kairo_tool.ir.primitives.gathers import Delay, Shift, Take, TakeInTime, Tap, Tick, TickFraction
from kairo_tool.ir.primitives.matrices import Flags, Matmul, Pick, SampleMatmul, Spread
from kairo_tool.ir.primitives.ports import Check, Extent, Index, Input, Instance, Output, Param, Table
from kairo_tool.ir.primitives.recurrences import DelayLine, Feedback, Ramp, State, Toggles
from kairo_tool.ir.primitives.reductions import (
    Fresh,
    Reduce,
    ReduceBatch,
    Reduction,
    Regroup,
    SampleReduce,
    Scatter,
)
from kairo_tool.ir.primitives.shapes import Cumulative, Overwrite, Reshape, Sort
from kairo_tool.ir.primitives.transforms import LEAST_WEIGHT, Addend, Fft, FftInput, Frame, OverlapAdd

__all__ = [
    "BOUNDARIES", "COMPARISONS", "LEAST_WEIGHT", "Addend", "Apply", "Bitcast", "Broadcast", "Carried", "Cast",
    "Check", "Constant", "Convolution", "Cumulative", "Delay", "DelayLine", "Extent", "Feedback", "Fft",
    "FftInput", "Flags", "Frame", "Fresh", "Identity", "Index", "Initial", "Input", "Instance", "Keep",
    "Matmul", "Next", "Output", "OverlapAdd", "Overwrite", "Param", "Pick", "Polyphase", "Ramp", "Record",
    "Reduce", "ReduceBatch", "Reduction", "Regroup", "Reshape", "Result", "SampleMatmul", "SampleReduce",
    "Scatter", "Select", "Shift", "Sort", "Spread", "State", "Step", "Table", "Take", "TakeInTime", "Tap",
    "Tick", "TickFraction", "Toggles",
]  # fmt: skip
