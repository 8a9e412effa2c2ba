"""`x[a:b:c, i]`, and `take`."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from kairo_plugins.ops.shape.cuts import cuts_of
from kairo_plugins.ops.shape.positions import Indexing
from kairo_plugins.ops.shape.slices import (
    Slice,
    checked,
    constant_of,
    numpy_slice,
    parsed,
    sliced_length,
    sliced_run,
)
from kairo_tool.api import (
    ARRAYS,
    I32,
    I64,
    PLACE,
    Attribute,
    Builder,
    Clock,
    Element,
    Field,
    Mismatch,
    Movement,
    Moving,
    Node,
    Op,
    Operand,
    Pace,
    Run,
    Scalar,
    Site,
    Space,
    Stream,
    Tensor,
    Type,
    Value,
    as_rate,
    as_varying,
    check_axis,
    clock_of,
    common_space,
    common_type,
    is_timed,
    masks,
    reshaped,
    shape_of,
    stream_of,
)


def _place_of_picked(subscripts: Sequence[Any]) -> int:
    """Where the axes of the index tensors go: in their own place if they stand together, else first."""
    axes = [k for k, subscript in enumerate(subscripts) if not isinstance(subscript, Slice)]
    return axes[0] if axes and axes[-1] - axes[0] == len(axes) - 1 else 0


class Subscript(Moving):
    """NumPy's indexing. `form` has a `_` for each subscript that is given, as in "_:,_"."""

    name: str | None = None
    label = "indexing"
    qualified_name = "kairo.subscript"
    signature: tuple[Operand | Attribute, ...] = (
        Operand("x", ARRAYS, meets=False),
        Attribute("form", str),
        Operand("subscripts", default=None, real=True, variadic=True),
        Attribute("line", str, default=PLACE, internal=True),
    )
    custom_form: tuple[str, ...] = ("x", "form", "subscripts")
    looks_up = True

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
        source, subscripts = x.type, checked(x.type, form, given, indexing)
        cuts = zip(subscripts, shape_of(source), strict=True)
        shape = [sliced_length(cut, length) for cut, length in cuts if isinstance(cut, Slice)]
        picking = [index.type.of(Element(I32)) for index in subscripts if isinstance(index, Value)]
        if not picking and isinstance(source, Stream | Field):
            return _sliced_type(site, x, subscripts)
        values = source if all(value.constant is not None for value in given or ()) else as_varying(source)
        place, picked = (
            _place_of_picked(subscripts),
            common_type(picking) if picking else Scalar(Element(I32)),
        )
        shape[place:place] = shape_of(picked)
        picked = replace(picked, element=values.element, strength=values.strength, spectrum=None)
        if isinstance(picked, Field) and picked.rank == len(shape):
            return picked
        if is_timed(picked) and not place:
            return reshaped(picked, shape, keeps_time=True)
        result = reshaped(picked, shape)
        return _with_frames(result, source, subscripts) if isinstance(source, Tensor) and shape else result

    def movement(self, site: Site, *arguments: Any) -> Movement:
        form, given, _ = self.as_subscripts(site, *arguments)
        source, subscripts = site.types["x"], parsed(form, given, site.types["x"].rank)
        cuts = [(axis, cut) for axis, cut in enumerate(subscripts) if isinstance(cut, Slice)]
        place, picked = _place_of_picked(subscripts), site.result.rank - len(cuts)
        axes: list[int | None] = [None] * site.result.rank
        positions = {}
        for number, (axis, cut) in enumerate(cuts):
            own, length = number + picked * (number >= place), masks.spelled_length(shape_of(source)[axis])
            if cut.is_everything:
                axes[own] = axis
            elif length and isinstance(shape_of(site.result)[own], int) and shape_of(site.result)[own]:
                bounds = Slice(*(bound and bound.constant for bound in vars(cut).values()))
                axes[own], positions[own] = axis, np.arange(length)[numpy_slice(bounds)]
        return Movement(source, site.result, axes, positions)

    def reference(self, run: Run | None, site: Site, x: np.ndarray, *arguments: Any) -> np.ndarray:
        (form, given, indexing), source = self.as_subscripts(site, *arguments), site.types["x"]
        x = run.ended(x, source) if run and not _keeps_time(site, form) else x
        count = max(len(array) for array in (x, *(given or ())))
        own = ([a[k % len(a)].astype(np.int64) for a in given or ()] for k in range(count))
        return np.array(
            [_indexed(x[k % len(x)], parsed(form, at, source.rank), indexing) for k, at in enumerate(own)]
        )

    def expand(self, builder: Builder, site: Site, x: Node, *arguments: Any) -> Node:
        form, given, indexing = self.as_subscripts(site, *arguments)
        subscripts = parsed(form, [value.cast(I64) for value in given or ()], len(x.space))
        if all(isinstance(s, Slice) and s.is_everything for s in subscripts):
            return x
        if all(isinstance(s, Node) and not s.space for s in subscripts):
            return builder.entry(
                builder.ended(x),
                *(
                    indexing.position(builder, x, k, s)
                    for k, s in enumerate(subscripts)
                    if isinstance(s, Node)
                ),
            )
        return _gathered(builder, site.result, x, subscripts, indexing, _keeps_time(site, form))


class Take(Subscript):
    """`numpy.take`. An index out of range is an error, unless `mode` says otherwise: with "zero" it reads 0,
    and so does a negative one; "clamp" is NumPy's `clip`; "wrap" goes round."""

    name = "take"
    label = "take"
    qualified_name = "kairo.take"
    signature = (
        Operand("x", ARRAYS, meets=False),
        Operand("indices", real=True),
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


def _sliced_type(site: Site, x: Value, slices: Sequence[Any]) -> Type:
    """A part of a spectrum is no longer a real signal's."""
    source = site.types["x"]
    if all(cut.is_everything for cut in slices):
        return x.type
    spectrum = source.spectrum and replace(source.spectrum, is_real=False, signal=None)
    if isinstance(source, Field):
        cuts = cuts_of(site, x, [(cut.start, constant_of(cut.step) or 1) for cut in slices])
        return replace(source, spectrum=spectrum, cuts=cuts)
    assert isinstance(source, Stream)
    step = abs(constant_of(slices[0].step) or 1)
    if isinstance(source.sample_rate, int) and source.sample_rate % step and source.domain == "time":
        message = f"a step of {step} does not divide the stream's rate, {source.sample_rate} Hz"
        raise Mismatch(message, "a rate is a whole number of Hz: choose one, with resample")
    # The bins of a spectrum have no rate that means anything.
    rate = (
        max(round(source.sample_rate / step), 1)
        if source.domain != "time"
        else as_rate(Fraction(source.sample_rate, step))
    )
    return replace(source, sample_rate=rate, endless=False, has_tail=False, spectrum=spectrum)


def _with_frames(result: Type, source: Tensor, subscripts: Sequence[Any]) -> Type:
    """All frames stay frames, a slice of a stream stays a stream, and all bins stay a spectrum."""
    first, last = (isinstance(s, Slice) and s.is_everything for s in (subscripts[0], subscripts[-1]))
    stays_first = isinstance(subscripts[0], Slice) and (
        _place_of_picked(subscripts) or all(isinstance(s, Slice) for s in subscripts)
    )
    spectrum = source.spectrum if last and source.spectrum and source.spectrum.axes == (-1,) else None
    if spectrum and not (first and stays_first):
        spectrum = replace(spectrum, signal=None)
    if stays_first and source.frame_rate and (first or source.is_stream):
        rate = source.frame_rate / abs(constant_of(subscripts[0].step) or 1)
        timed = source if first else replace(source, frame_rate=rate, endless=False, has_tail=False)
        result = reshaped(
            replace(timed, element=result.element, strength=result.strength), shape_of(result), True
        )
    return replace(result, spectrum=spectrum)


def _keeps_time(site: Site, form: str) -> bool:
    """Whether the result goes along with all of the operand's time."""
    return is_timed(site.types["x"]) and is_timed(site.result) and form.split(",")[0] in (":", "::")


def _indexed(x: np.ndarray, subscripts: Sequence[Any], indexing: Indexing) -> np.ndarray:
    """An entry that leads nowhere is sent to a zero that is put behind its axis."""
    key: list[Any] = []
    for axis, subscript in enumerate(subscripts):
        if isinstance(subscript, Slice):
            key.append(numpy_slice(subscript))
            continue
        key.append(indexing.reference(np.asarray(subscript), x.shape[axis]))
        if np.any(key[-1] == x.shape[axis]):
            x = np.pad(x, [(0, k == axis) for k in range(x.ndim)])
    return np.asarray(x[tuple(key)])


def _gathered(
    builder: Builder,
    result: Type,
    x: Node,
    subscripts: Sequence[Node | Slice[Node]],
    indexing: Indexing,
    keeps_time: bool,
) -> Node:
    runs = {
        k: sliced_run(builder, s, builder.length(x, k))
        for k, s in enumerate(subscripts)
        if isinstance(s, Slice)
    }
    place = _place_of_picked(subscripts)
    picking = {k: s for k, s in enumerate(subscripts) if isinstance(s, Node)}
    # A stream of indices gives the result its time.
    in_time = is_timed(result) and not place and any(clock_of(index.space) for index in picking.values())
    picking = picking if in_time else {k: builder.untimed(index) for k, index in picking.items()}
    picked, clock = common_space(index.space for index in picking.values()), clock_of(x.space)
    lengths: Space = tuple(length for _, length, _ in runs.values())
    space, keeps_frames = lengths[:place] + picked + lengths[place:], keeps_time and not in_time
    if keeps_frames:
        space = (x.space[0], *space[1:])
    elif (stream := stream_of(result)) and clock and not in_time:
        space = (Clock(stream.sample_rate, runs[0][1], max(clock.pace, Pace.WHOLE)), *space[1:])

    indices = {}
    for number, (axis, (start, _, step)) in enumerate(runs.items()):
        position = builder.index(space, number + len(picked) * (number >= place))
        indices[axis] = position * step + builder.number(start, is_time=clock is not None and axis == 0)
    for axis, index in picking.items():
        # Its own axes are aligned at the last of those that are picked, which need not be the result's.
        index = builder.with_axes(index, len(space) - place - len(picked))
        indices[axis] = indexing.position(builder, x, axis, index)
    ordered = [indices[axis] for axis in range(keeps_frames, len(x.space))]
    is_inside = all(indexing.is_settled_by_sizes(builder, index) for index in picking.values())
    return builder.gather(x, ordered, space, "inside" if is_inside else "zero")
