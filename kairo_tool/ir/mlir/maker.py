"""Applies Kairo's ops in the place of standard ones, in the element types that the source writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute

from kairo_tool.ir import construct
from kairo_tool.ir.dtype import I32, DType
from kairo_tool.ir.op import Op, Operand
from kairo_tool.ir.scenes import Call, Place, Value
from kairo_tool.ir.types import Stream, Strength, Tensor

FLOATS = ("f16", "f32", "f64")
WIDE_INTEGERS = ("i64", "index")
"""They are held as i32, and a value that does not fit is an error."""
_STRETCH = "kairo.tensor.stretch"


class Unreadable(Exception):  # noqa: N818 - it is no error until the op has to be built
    """Names what Kairo has no counterpart of."""


@dataclass(frozen=True)
class Maker:
    """Applies Kairo's ops at one place."""

    ops: Mapping[str, Op]
    rate: int
    place: Place

    def __call__(self, name: str, *arguments: Any, **named: Any) -> Value:
        op = self.ops[f"kairo.{name}"]
        last = op.signature[-1]
        if isinstance(last, Operand) and last.variadic and last.name not in named:
            arguments = (*arguments[: len(op.signature) - 1], tuple(arguments[len(op.signature) - 1 :]))
        given = dict(zip((parameter.name for parameter in op.signature), arguments, strict=False))
        return construct.call(op, given | named, self.rate, self.place)

    def as_written(self, value: Value, written: Attribute) -> Value:
        """The value in that element type. Kairo's comparisons give numbers as precise as their operands."""
        element, dtype = element_of(written), value.type.element.dtype
        if element == "bf16":
            return self("standard.bf16", value)
        if element in FLOATS:
            return value if is_strong(value) and dtype is DType(element) else self(element, value)
        # A stream of sample indices is exact in f64.
        if element in ("i32", *WIDE_INTEGERS) and not isinstance(value.type, Stream):
            return value if is_strong(value) and dtype is I32 else self("standard.wrap", value)
        return value

    def fitting(self, value: Value, exact: Value) -> Value:
        """An i64 or an index, which is `exact` in f64."""
        return value if isinstance(value.type, Stream) else self("standard.fitting", value, exact)

    def extent(self, tensor: Value, axis: int) -> Value:
        known = (
            tensor.type.shape[axis] if isinstance(tensor.type, Tensor) and axis < tensor.type.rank else None
        )
        return construct.literal(known) if isinstance(known, int) else self("tensor.extent", tensor, axis)

    def stretched(self, value: Value, sizes: Sequence[Value]) -> Value:
        shape = value.type.shape if isinstance(value.type, Tensor) else ()
        fits = (
            own != 1 if n.constant is None else own == n.constant
            for own, n in zip(shape, sizes, strict=False)
        )
        return value if len(shape) == len(sizes) and all(fits) else self("tensor.stretch", value, *sizes)

    def rearranged(self, value: Value, axes: Sequence[int | None]) -> Value:
        if list(axes) == list(range(value.type.rank)) or not value.type.rank:
            return value
        return self("tensor.rearrange", value, " ".join("_" if axis is None else str(axis) for axis in axes))


def scalar_of(value: Value) -> Value:
    """What a tensor is filled with, if it is; else the value itself."""
    is_filled = isinstance(value, Call) and value.op.qualified_name == _STRETCH
    return value.operands[0] if is_filled and not value.operands[0].type.rank else value


def element_of(written: Attribute) -> str:
    return str(written.element_type if isinstance(written, builtin.TensorType) else written)


def is_strong(value: Value) -> bool:
    """Whether it is computed in its own type. Kairo's literals and params keep more digits than that."""
    return value.type.strength is Strength.ARRAY
