"""Lists of sizes, as shapes are given: of constants, sizes and i32 params."""

from typing import Any

from kairo_tool.ir import scenes, size
from kairo_tool.ir.builder import Builder
from kairo_tool.ir.dtype import I32
from kairo_tool.ir.node import Node
from kairo_tool.ir.scenes import Value
from kairo_tool.ir.size import Size
from kairo_tool.ir.types import Mismatch, Type, shape_of

MOST_AXES = 8


def stated_sizes(shape: Value, least: int = 0, of: Value | None = None) -> list[int | str | None]:
    """As far as types tell them. An axis of `of` that has no name gets its number for one, as in "0"."""
    items: list[Any] = [None] * n if isinstance(n := shape_of(shape.type)[0], int) else []
    if shape.constant is not None:
        items = shape.constant.tolist()
    elif isinstance(shape, scenes.Call) and shape.op.qualified_name == scenes.LIST:
        items = [_stated_size(item, of) for item in shape.operands]
    are_whole = shape.constant is not None or shape.type.element.dtype is I32
    if (
        shape.type.rank > 1
        or not 1 <= len(items) <= MOST_AXES
        or not are_whole
        or not all(item % 1 == 0 and least <= item < 2**62 for item in items if isinstance(item, int | float))
    ):
        message = f"a shape is a list of 1 to {MOST_AXES} whole numbers"
        raise Mismatch(message, "such as [n, 128]", "shape", mlir_hint="such as {shape = [64, 128]}")
    return [int(item) if isinstance(item, float) else item for item in items]


def _stated_size(item: Value, of: Value | None) -> int | str | None:
    if item.constant is not None and not item.type.rank:
        return int(item.constant)
    if not isinstance(item, scenes.Call) or item.op.qualified_name != scenes.SIZE:
        return None
    (source,), axis = item.operands, int(item.arguments[1])
    return axis_names(source.type)[axis] if source is of else shape_of(source.type)[axis]


def axis_names(type_: Type) -> list[int | str]:
    return [str(axis) if length is None else length for axis, length in enumerate(shape_of(type_))]


def sizes_in(builder: Builder, shape: Node, count: int, least: int = 0) -> list[Size]:
    sizes = [builder.size_of(builder.entry(shape, k), "a shape") for k in range(count)]
    for length in sizes:
        builder.require(size.less(least - 1, length), "a tensor's size cannot be %ld", length)
    return sizes


def whole_size(count: Value, what: str, argument: str) -> int | str | None:
    """Of a single one."""
    is_whole = count.type.element.dtype is I32 if count.constant is None else count.constant % 1 == 0
    if not is_whole:
        found = count.type if count.constant is None else f"{count.constant:.15g}"
        raise Mismatch(
            f"{what} must be a whole number, not {found}", "floor_div divides whole numbers", argument
        )
    return _stated_size(count, None)
