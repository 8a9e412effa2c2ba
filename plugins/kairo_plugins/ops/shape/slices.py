"""Subscripts as an op is given them, and the positions that a slice takes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from kairo_plugins.ops.shape.positions import Indexing
from kairo_tool.api import I32, Builder, Element, Mismatch, Node, Size, Type, Value, as_size, shape_of, size

T = TypeVar("T")


@dataclass(frozen=True)
class Slice(Generic[T]):
    start: T | None = None
    stop: T | None = None
    step: T | None = None

    @property
    def is_everything(self) -> bool:
        return self.start is None and self.stop is None and self.step is None


def parsed(form: str, given: Sequence[T] | None, rank: int) -> list[T | Slice[T]]:
    """A subscript for each axis."""
    values, words = list(given or ()), form.split(",")
    if form.count("_") != len(values) or not all(re.fullmatch(r"_|_?:_?(:_?)?", word) for word in words):
        raise Mismatch(f"'{form}' is no form for {len(values)} subscripts", argument="form")
    subscripts: list[T | Slice[T]] = [
        Slice(*(values.pop(0) if part else None for part in word.split(":")))
        if ":" in word
        else values.pop(0)
        for word in words
    ]
    return subscripts + [Slice()] * (rank - len(subscripts))


def constant_of(value: Value | None) -> int | None:
    return None if value is None or value.constant is None else int(value.constant)


def sliced_length(cut: Slice[Value], length: int | str | None) -> int | str | None:
    if any(bound and bound.type.rank for bound in (cut.start, cut.stop, cut.step)):
        raise Mismatch("the bounds of a slice are single numbers")
    if cut.step and not constant_of(cut.step):
        raise Mismatch("the step of a slice must be a constant, and not 0")
    if cut.is_everything:
        return length
    if not isinstance(length, int) or any(
        bound and bound.constant is None for bound in (cut.start, cut.stop)
    ):
        return None
    return len(range(length)[constant_of(cut.start) : constant_of(cut.stop) : constant_of(cut.step)])


def sliced_run(builder: Builder, cut: Slice[Node], length: Size) -> tuple[Size, Size, int]:
    """A slice's first position, length and step."""
    step = 1 if cut.step is None else int(cut.step.value)
    least, most = (0, length) if step > 0 else (-1, size.add(length, -1))

    def bound(given: Node | None, default: Size) -> Size:
        if given is None:
            return default
        at = builder.size_of(given, "the bound of a slice")
        counted_back = size.maximum(size.add(length, at), least)
        return size.select(size.less(at, 0), counted_back, size.minimum(at, most))

    start, stop = map(bound, (cut.start, cut.stop), (least, most) if step > 0 else (most, least))
    # Beyond the axis these give no position anyway. Left as they are, `[2:]` and `[1:-1]` have one length.
    if step > 0 and cut.start is not None and (cut.start.value or 0) > 0 and not isinstance(length, int):
        start = int(cut.start.value)
    if step > 0 and cut.stop is not None and (cut.stop.value or 0) < 0:
        stop = size.add(length, int(cut.stop.value))
    span = size.subtract(stop, start) if step > 0 else size.subtract(start, stop)
    count = length if cut.is_everything else size.ceil_divide(size.maximum(span, 0), abs(step))
    # Stating the bound lets the axis be broadcast.
    return start, size.minimum(count, 1) if _picks_one(cut, step) else count, step


def _picks_one(cut: Slice[Node], step: int) -> bool:
    """Whether a slice gives one position at most, however long the axis."""
    start = (0 if step > 0 else -1) if cut.start is None else as_size(cut.start, "")
    if cut.stop is None:
        return isinstance(start, int) and (start < 0) == (step > 0) and -abs(step) <= start < abs(step)
    stop = as_size(cut.stop, "")
    if isinstance(start, int) and isinstance(stop, int):
        return (start < 0) == (stop < 0) and len(range(start, stop, step)) <= 1
    return stop == size.add(start, 1 if step > 0 else -1)


def check_whole(value: Value) -> None:
    known = value.constant
    is_whole = known is not None and (abs(known) < 2**62).all() and not (known % 1).any()
    if value.type.element != Element(I32) and not is_whole:
        found = value.type if known is None or value.type.rank else f"{known:.15g}"
        is_huge = known is not None and (abs(known) >= 2**62).any()
        hint = (
            "its limit is 2^62"
            if is_huge
            else "floor_div divides whole numbers, and i32(x) cuts a number to one"
        )
        raise Mismatch(f"an index is a whole number, not {found}", hint)


def checked(
    source: Type, form: str, given: Sequence[Value] | None, indexing: Indexing
) -> list[Value | Slice[Value]]:
    """A subscript for each axis."""
    subscripts = parsed(form, given, source.rank)
    if len(subscripts) > source.rank:
        raise Mismatch(f"a {source} cannot take {len(subscripts)} subscripts", "the batch does not count")
    for value in given or ():
        check_whole(value)
    for subscript, length in zip(subscripts, shape_of(source), strict=True):
        if isinstance(subscript, Value) and subscript.constant is not None and isinstance(length, int):
            indexing.check(subscript.constant, length)
    return subscripts


def numpy_slice(cut: Slice[Any]) -> slice:
    return slice(*(None if bound is None else int(bound) for bound in vars(cut).values()))
