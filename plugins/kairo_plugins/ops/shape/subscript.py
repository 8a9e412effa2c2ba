"""`x[a:b:c, i]`, and `take`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from kairo_plugins.ops.shape.cuts import cuts_of
from kairo_plugins.ops.shape.measures import ARRAYS, check_axis
from kairo_plugins.ops.shape.positions import Indexing
from kairo_tool.api import (
    I32,
    I64,
    PLACE,
    Attribute,
    Builder,
    Clock,
    Element,
    Field,
    Mismatch,
    Node,
    Op,
    Operand,
    Pace,
    Run,
    Scalar,
    Site,
    Size,
    Space,
    Stream,
    Strength,
    Tensor,
    Type,
    Value,
    as_size,
    broadcast,
    clock_of,
    common_space,
    common_type,
    shape_of,
    size,
)

T = TypeVar("T")


@dataclass(frozen=True)
class _Slice(Generic[T]):
    start: T | None = None
    stop: T | None = None
    step: T | None = None

    @property
    def is_everything(self) -> bool:
        return self.start is None and self.stop is None and self.step is None


def _parsed(form: str, given: Sequence[T] | None, rank: int) -> list[T | _Slice[T]]:
    """A subscript for each axis."""
    values, words = list(given or ()), form.split(",")
    if form.count("_") != len(values) or not all(re.fullmatch(r"_|_?:_?(:_?)?", word) for word in words):
        raise Mismatch(f"'{form}' is no form for {len(values)} subscripts", argument="form")
    subscripts: list[T | _Slice[T]] = [
        _Slice(*(values.pop(0) if part else None for part in word.split(":")))
        if ":" in word
        else values.pop(0)
        for word in words
    ]
    return subscripts + [_Slice()] * (rank - len(subscripts))


def _place_of_picked(subscripts: Sequence[Any]) -> int:
    """Where the axes of the index tensors go: in their own place if they stand together, else first."""
    axes = [k for k, subscript in enumerate(subscripts) if not isinstance(subscript, _Slice)]
    return axes[0] if axes and axes[-1] - axes[0] == len(axes) - 1 else 0


def _whole(value: Value | None) -> int | None:
    return None if value is None or value.constant is None else int(value.constant)


class Subscript(Op):
    """NumPy's indexing. `form` has a `_` for each subscript that is given, as in "_:,_"."""

    name: str | None = None
    label = "indexing"
    qualified_name = "kairo.subscript"
    signature: tuple[Operand | Attribute, ...] = (
        Operand("x", ARRAYS),
        Attribute("form", str),
        Operand("subscripts", (Scalar, Tensor), default=None, real=True, variadic=True),
        Attribute("line", str, default=PLACE, internal=True),
    )
    custom_form: tuple[str, ...] = ("x", "form", "subscripts")
    takes_frames = True
    foldable = True

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        """Only indices from the call need the line."""
        subscripts = given.get("subscripts") or ()
        is_fixed = all(not isinstance(value, Value) or value.constant is not None for value in subscripts)
        return self, given | {"line": None} if is_fixed else given

    def as_subscripts(self, site: Site, *arguments: Any) -> tuple[str, Any, Indexing]:
        """From the arguments after `x`: the form, its subscripts, and how indices are taken."""
        form, given, line = arguments
        return form, given, Indexing("[]", "error", line, "take has a 'mode' for such indices")

    def infer(self, site: Site, x: Value, *arguments: Any) -> Type:
        form, given, indexing = self.as_subscripts(site, *arguments)
        source, subscripts = x.type, _parsed(form, given, x.type.rank)
        if len(subscripts) > source.rank:
            raise Mismatch(f"a {source} cannot take {len(subscripts)} subscripts", "the batch does not count")
        for value in given or ():
            is_whole = (
                value.constant is not None
                and (abs(value.constant) < 2**62).all()
                and not (value.constant % 1).any()
            )
            if value.type.element != Element(I32) and not is_whole:
                found = value.type if value.constant is None or value.type.rank else f"{value.constant:.15g}"
                is_huge = value.constant is not None and (abs(value.constant) >= 2**62).any()
                hint = "its limit is 2^62" if is_huge else "floor_div divides whole numbers"
                raise Mismatch(f"an index is a whole number, not {found}", hint)

        shape, picking = [], []
        for subscript, length in zip(subscripts, shape_of(source), strict=True):
            if isinstance(subscript, _Slice):
                shape.append(_sliced_length(subscript, length))
                continue
            picking.append(subscript.type.of(Element(I32)))
            if subscript.constant is not None and isinstance(length, int):
                indexing.check(subscript.constant, length)

        # A table that is read where a call says is no constant, but still takes the precision that it meets.
        varies = any(value.constant is None for value in given or ())
        strength = max(source.strength, Strength.PARAM) if varies else source.strength
        element = common_type(
            [replace(source, strength=strength), Scalar(Element(I32), strength=strength)]
        ).element
        element = source.element if source.strength is not Strength.LITERAL else element
        if not picking and isinstance(source, Stream | Field):
            return _sliced_type(site, x, subscripts)
        place = _place_of_picked(subscripts)
        shape[place:place] = shape_of(common_type(picking)) if picking else ()
        if not shape:
            return Scalar(element, strength=strength)
        result = Tensor(element, tuple(shape), strength=strength)
        return _with_frames(result, source, subscripts) if isinstance(source, Tensor) else result

    def reference(self, run: Run | None, site: Site, x: np.ndarray, *arguments: Any) -> np.ndarray:
        (form, given, indexing), source = self.as_subscripts(site, *arguments), site.types["x"]
        x, count = run.ended(x, source) if run else x, max(len(array) for array in (x, *(given or ())))
        own = ([a[k % len(a)].astype(np.int64) for a in given or ()] for k in range(count))
        parsed = (_parsed(form, at, source.rank) for at in own)
        return np.array([_indexed(x[k % len(x)], each, indexing) for k, each in enumerate(parsed)])

    def expand(self, builder: Builder, site: Site, x: Node, *arguments: Any) -> Node:
        form, given, indexing = self.as_subscripts(site, *arguments)
        subscripts = _parsed(form, [value.cast(I64) for value in given or ()], len(x.space))
        if all(isinstance(s, _Slice) and s.is_everything for s in subscripts):
            return x
        x = builder.ended(x)
        if all(isinstance(s, Node) and not s.space for s in subscripts):
            return builder.entry(
                x,
                *(
                    indexing.position(builder, x, k, s)
                    for k, s in enumerate(subscripts)
                    if isinstance(s, Node)
                ),
            )
        return _gathered(builder, site.result, x, subscripts, indexing)


class Take(Subscript):
    """`numpy.take`. An index out of range is an error, unless `mode` says otherwise: with "zero" it reads 0,
    and so does a negative one; "clamp" is NumPy's `clip`; "wrap" goes round."""

    name = "take"
    label = "take"
    qualified_name = "kairo.take"
    signature = (
        Operand("x", ARRAYS),
        Operand("indices", (Scalar, Tensor), real=True),
        Attribute("axis", int, default=0),
        Attribute("mode", str, default="error", choices=("error", "zero", "clamp", "wrap")),
        Attribute("line", str, default=PLACE, internal=True),
    )

    custom_form = ("x", "indices", "axis", "mode")

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        return self, given if given.get("mode", "error") == "error" else given | {"line": None}

    def as_subscripts(self, site: Site, *arguments: Any) -> tuple[str, Any, Indexing]:
        (indices, axis, mode, line), source = arguments, site.types["x"]
        check_axis(source, axis)
        indexing = Indexing("take", mode, line, 'to allow that, give it a mode, such as "zero"')
        return ":," * (axis % source.rank) + "_", (indices,), indexing


def _sliced_length(cut: _Slice[Value], length: int | str | None) -> int | str | None:
    if any(bound and bound.type.rank for bound in (cut.start, cut.stop, cut.step)):
        raise Mismatch("the bounds of a slice are single numbers")
    if cut.step and not _whole(cut.step):
        raise Mismatch("the step of a slice must be a constant, and not 0")
    if cut.is_everything:
        return length
    if not isinstance(length, int) or any(
        bound and bound.constant is None for bound in (cut.start, cut.stop)
    ):
        return None
    return len(range(length)[_whole(cut.start) : _whole(cut.stop) : _whole(cut.step)])


def _sliced_type(site: Site, x: Value, slices: Sequence[Any]) -> Type:
    """A part of a spectrum is no longer a real signal's."""
    source = site.types["x"]
    if all(cut.is_everything for cut in slices):
        return x.type
    spectrum = source.spectrum and replace(source.spectrum, is_real=False, signal=None)
    if isinstance(source, Field):
        cuts = cuts_of(site, x, [(cut.start, _whole(cut.step) or 1) for cut in slices])
        return replace(source, spectrum=spectrum, cuts=cuts)
    assert isinstance(source, Stream)
    step = abs(_whole(slices[0].step) or 1)
    if source.sample_rate % step and source.domain == "time":
        message = f"a step of {step} does not divide the stream's rate, {source.sample_rate} Hz"
        raise Mismatch(message, "a rate is a whole number of Hz: choose one, with resample")
    # The bins of a spectrum have no rate that means anything.
    rate = max(round(source.sample_rate / step), 1)
    return replace(source, sample_rate=rate, endless=False, has_tail=False, spectrum=spectrum)


def _with_frames(result: Tensor, source: Tensor, subscripts: Sequence[Any]) -> Tensor:
    """All frames stay frames, and all bins stay a spectrum."""
    first, last = (isinstance(s, _Slice) and s.is_everything for s in (subscripts[0], subscripts[-1]))
    stays_first = _place_of_picked(subscripts) or all(isinstance(s, _Slice) for s in subscripts)
    keeps_frames = first and stays_first and result.rank > 1
    spectrum = source.spectrum if last else None
    if spectrum and not keeps_frames:
        spectrum = replace(spectrum, signal=None)
    return replace(result, frame_rate=source.frame_rate if keeps_frames else None, spectrum=spectrum)


def _indexed(x: np.ndarray, subscripts: Sequence[Any], indexing: Indexing) -> np.ndarray:
    """An entry that leads nowhere is sent to a zero that is put behind its axis."""
    key: list[Any] = []
    for axis, subscript in enumerate(subscripts):
        if isinstance(subscript, _Slice):
            key.append(slice(*(None if n is None else int(n) for n in vars(subscript).values())))
            continue
        key.append(indexing.reference(np.asarray(subscript), x.shape[axis]))
        if np.any(key[-1] == x.shape[axis]):
            x = np.pad(x, [(0, k == axis) for k in range(x.ndim)])
    return np.asarray(x[tuple(key)])


def _run(builder: Builder, cut: _Slice[Node], length: Size) -> tuple[Size, Size, int]:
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
    span = size.subtract(stop, start) if step > 0 else size.subtract(start, stop)
    count = length if cut.is_everything else size.ceil_divide(size.maximum(span, 0), abs(step))
    # Stating the bound lets the axis be broadcast.
    return start, size.minimum(count, 1) if _picks_one(cut, step) else count, step


def _picks_one(cut: _Slice[Node], step: int) -> bool:
    """Whether a slice gives one position at most, however long the axis."""
    start = (0 if step > 0 else -1) if cut.start is None else as_size(cut.start, "")
    if cut.stop is None:
        return isinstance(start, int) and (start < 0) == (step > 0) and -abs(step) <= start < abs(step)
    stop = as_size(cut.stop, "")
    if isinstance(start, int) and isinstance(stop, int):
        return (start < 0) == (stop < 0) and len(range(start, stop, step)) <= 1
    return stop == size.add(start, 1 if step > 0 else -1)


def _gathered(
    builder: Builder, result: Type, x: Node, subscripts: Sequence[Node | _Slice[Node]], indexing: Indexing
) -> Node:
    runs = {
        k: _run(builder, s, builder.length(x, k)) for k, s in enumerate(subscripts) if isinstance(s, _Slice)
    }
    picking = {k: builder.untimed(s) for k, s in enumerate(subscripts) if isinstance(s, Node)}
    picked, place = common_space(index.space for index in picking.values()), _place_of_picked(subscripts)
    lengths: Space = tuple(length for _, length, _ in runs.values())
    space, clock = lengths[:place] + picked + lengths[place:], clock_of(x.space)
    keeps_frames = isinstance(result, Tensor) and result.frame_rate is not None and clock is not None
    if keeps_frames:
        space = (x.space[0], *space[1:])
    elif isinstance(result, Stream) and clock:
        space = (Clock(result.sample_rate, runs[0][1], max(clock.pace, Pace.WHOLE)),)

    indices = {}
    for number, (axis, (start, _, step)) in enumerate(runs.items()):
        position = builder.index(space, number + len(picked) * (number >= place))
        indices[axis] = position * step + builder.number(start, is_time=clock is not None and axis == 0)
    for axis, index in picking.items():
        if index.space:
            # Its own axes are aligned at the last of those that are picked, which need not be the result's.
            first = place + len(picked) - len(index.space)
            own = [builder.index(space, first + k) * int(n != 1) for k, n in enumerate(index.space)]
            is_aligned = place + len(picked) == len(space)
            index = index if is_aligned else builder.take(index, own, "inside")
        indices[axis] = indexing.position(builder, x, axis, index)
    ordered = [indices[axis] for axis in range(keeps_frames, len(x.space))]
    ordered[-1] = broadcast(ordered[-1], (1,) * len(space))
    return broadcast(builder.take(x, ordered, "zero" if picking else "inside"), space)
