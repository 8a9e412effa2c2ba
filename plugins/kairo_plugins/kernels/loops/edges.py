"""Comparisons that single out the columns at a row's edge. They are constant in a narrower interior."""

from collections.abc import Sequence

from kairo_tool.api import BOOL, I64, Mismatch, Node, Point, Size, as_size, clock_of, constant, size, sizes_of
from kairo_tool.api import primitives as p

WIDEST_MARGIN = 8
_SHORTEST_ROW, _LONG_ROW = 64, 1 << 20


def in_the_interior(point: Point, comparison: Node, operands: Sequence[Node]) -> Node | None:
    own = [_unwrapped(operand) for operand in comparison.operands]
    side = next((k for k, x in enumerate(own) if x.primitive == p.Index(len(x.space) - 1)), None)
    if side is None or clock_of(own[side].space) or operands[1 - side].space:
        return None
    if _unwrapped(operands[side]) is not point.index(-1) or operands[side].dtype.is_float:
        return None
    if (is_left := _is_at_the_left(own[1 - side], sizes_of(own[side].space)[-1])) is None:
        return None
    bound, function = operands[1 - side].cast(I64), p.Apply.of(comparison).function
    # What it gives for a column beyond the bound, and for one on it.
    beyond = function == "ne" or (function != "eq" and is_left == bool(side))
    is_excluded = beyond != (function in ("le", "eq"))
    if is_left:
        point.lowest.append(bound + int(is_excluded))
    else:
        point.limits.append(bound + int(not is_excluded))
    return constant(beyond, BOOL)


def _unwrapped(value: Node) -> Node:
    while value.is_a(p.Broadcast, p.Cast) and not value.operands[0].dtype.is_float:
        value = value.operands[0]
    return value


def _is_at_the_left(bound: Node, length: Size) -> bool | None:
    """None if it is near neither edge. That is judged for a large array, and only speed depends on it."""
    try:
        at = as_size(bound, "")
    except Mismatch:
        return None
    large: dict[Size, Size] = dict.fromkeys(size.variables(length), _LONG_ROW)
    at, length = (size.substitute(x, large) for x in (at, length))
    if not (isinstance(at, int) and isinstance(length, int)) or length < _SHORTEST_ROW:
        return None
    return True if at <= WIDEST_MARGIN else False if at >= length - WIDEST_MARGIN else None
