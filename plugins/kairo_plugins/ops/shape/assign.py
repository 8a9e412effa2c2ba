"""`u[a:b:c, i] = v`."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kairo_plugins.ops.shape.positions import Indexing
from kairo_plugins.ops.shape.slices import Slice, checked, numpy_slice, parsed, sliced_length, sliced_run
from kairo_tool.api import (
    ARRAYS,
    BOOL,
    I64,
    PLACE,
    Attribute,
    Builder,
    Complex,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Size,
    Space,
    Sparsity,
    Spread,
    Tensor,
    Type,
    Unit,
    Value,
    aligned,
    apply,
    as_varying,
    by_parts,
    common_space,
    common_type,
    constant,
    holding,
    is_timed,
    node,
    primitives,
    reshaped,
    resized,
    same_unit,
    select,
    shape_of,
)


class Assign(Op):
    """`x`, with `values` in the part that NumPy's basic indexing names. `form` is as for a subscript."""

    name = None
    label = "the assignment"
    qualified_name = "kairo.assign"
    signature = (
        Operand("x", ARRAYS),
        Operand("values", meets=False),
        Attribute("form", str),
        Operand("subscripts", (Scalar,), default=None, real=True, variadic=True),
        Attribute("line", str, default=PLACE, internal=True),
    )
    custom_form = ("x", "values", "form", "subscripts")
    spread = Spread.COMPONENTS
    takes_frames = foldable = True

    def unit(self, units: Sequence[Unit | None]) -> Unit | None:
        return same_unit(units[:2])

    def infer(self, site: Site, x: Value, values: Value, form: str, given: Any, line: str | None) -> Type:
        subscripts = checked(x.type, form, given, _indexing(line))
        cuts = zip(subscripts, shape_of(x.type), strict=True)
        part = [sliced_length(cut, length) for cut, length in cuts if isinstance(cut, Slice)]
        own = shape_of(values.type)
        clashes = (
            isinstance(m, int) and isinstance(n, int) and m not in (1, n)
            for m, n in zip(own[::-1], part[::-1], strict=False)
        )
        if len(own) > len(part) or any(clashes):
            spelled = ", ".join("?" if length is None else str(length) for length in part)
            raise Mismatch(f"a {values.type} does not fit a part of the shape [{spelled}]", argument="values")
        result = holding(x.type, [values.type])
        result = (
            result
            if all(value.constant is not None for value in (values, *(given or ())))
            else as_varying(result)
        )
        if _keeps_time(site, form):
            timed = (
                [reshaped(values.type, [None] * result.rank, keeps_time=True)]
                if is_timed(values.type)
                else []
            )
            return replace(common_type([result, *timed]), spectrum=None)
        return resized(result, shape_of(result), [0])

    def sparsity(self, site: Site, x: Sparsity, values: Sparsity, *how: Any) -> Sparsity | None:
        return x if values.is_zero else None

    def reference(
        self,
        run: Run | None,
        site: Site,
        x: np.ndarray,
        values: np.ndarray,
        form: str,
        given: Any,
        line: str | None,
    ) -> np.ndarray:
        source, own, result = site.types["x"], site.types["values"], site.result
        if not _keeps_time(site, form):
            x, values = (run.ended(x, source), run.ended(values, own)) if run else (x, values)
        elif is_timed(own):
            x, values = x[:, : values.shape[1]], values[:, : x.shape[1]]
        values, x = aligned(values, own, own.of(result.element)), aligned(x, source, result)
        count = max(len(array) for array in (x, values, *(given or ())))
        shape = (count, *x.shape[1 : 1 + result.rank], *filter(None, [result.element.components]))
        arrays = np.broadcast_to(x, shape).astype(np.result_type(x, values))
        for k, array in enumerate(arrays):
            subscripts = parsed(form, [at[k % len(at)].flat[-1] for at in given or ()], result.rank)
            key = (
                numpy_slice(s)
                if isinstance(s, Slice)
                else _indexing(line).reference(np.array(int(s)), length)
                for s, length in zip(subscripts, array.shape, strict=False)
            )
            try:
                array[tuple(key)] = values[k % len(values)]
            except ValueError as error:
                raise Mismatch(f"the assignment {error}") from None
        return arrays

    def expand(
        self, builder: Builder, site: Site, x: Any, values: Any, form: str, given: Any, line: str | None
    ) -> Node | Complex:
        subscripts = parsed(form, [at.cast(I64) for at in given or ()], site.result.rank)

        def assigned(array: Node, part: Node) -> Node:
            runs = [
                _Run.of(builder, sliced_run(builder, s, builder.length(array, axis)))
                if isinstance(s, Slice)
                else _Run(_indexing(line).position(builder, array, axis, s), None, 1)
                for axis, s in enumerate(subscripts)
            ]
            return (_in_time if _keeps_time(site, form) else _in_place)(builder, array, part, runs)

        return by_parts(site.result, assigned, x, values)


def _indexing(line: str | None) -> Indexing:
    return Indexing("the assignment", "error", line, "add_at has a 'mode' for such indices")


def _keeps_time(site: Site, form: str) -> bool:
    source = site.types["x"]
    return isinstance(source, Tensor) and is_timed(source) and form.split(",")[0] in (":", "::")


class _Run(NamedTuple):
    """The positions along one axis."""

    start: Node
    length: Size | None
    """None for a single index, for which the values have no axis."""
    step: int

    @classmethod
    def of(cls, builder: Builder, run: tuple[Size, Size, int]) -> "_Run":
        return cls(builder.number(run[0]), *run[1:])


def _stretched(values: Node, space: Space) -> Node:
    """Unlike `broadcast`, it is the values that must fit."""
    return values if values.space == space else node(primitives.Broadcast(), values.dtype, space, values)


def _in_place(builder: Builder, x: Node, values: Node, runs: Sequence[_Run]) -> Node:
    values = _stretched(builder.untimed(values), tuple(run.length for run in runs if run.length is not None))
    numbers = itertools.count()
    values = builder.transpose(values, [None if run.length is None else next(numbers) for run in runs])
    return builder.overwrite(x, values, [run.start for run in runs], [run.step for run in runs])


def _in_time(builder: Builder, x: Node, values: Node, runs: Sequence[_Run]) -> Node:
    """Each sample is made anew, so that it runs in blocks."""
    lengths = tuple(run.length for run in runs[1:] if run.length is not None)
    time = common_space((x.space[:1], values.space[: len(values.space) - len(lengths)]))
    values, space = _stretched(values, (*time, *lengths)), (*time, *x.space[1:])
    is_inside, indices = constant(True, BOOL), []
    for position, (start, length, step) in zip(builder.positions(space)[1:], runs[1:], strict=True):
        distance = (position - start) * (1 if step > 0 else -1)
        index = apply("quotient", distance, abs(step))
        is_inside &= (
            (distance >= 0)
            & (index * abs(step)).equal(distance)
            & (index < builder.number(1 if length is None else length))
        )
        indices += [index] * (length is not None)
    return select(is_inside, builder.gather(values, indices, space, "zero"), x)
