"""Arrays that are put together, padded or turned round."""

import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.shape.cuts import cuts_of_padded
from kairo_plugins.ops.shape.lists import MakeList
from kairo_tool.api import (
    ARRAYS,
    I32,
    I64,
    Attribute,
    Builder,
    Clock,
    Complex,
    Field,
    Mismatch,
    Movement,
    Moving,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Size,
    Sparsity,
    Spread,
    Tensor,
    Type,
    Unit,
    Value,
    along,
    as_varying,
    by_parts,
    check_axis,
    clock_of,
    common_type,
    construct,
    holding,
    is_timed,
    reshaped,
    resized,
    same_unit,
    scenes,
    select,
    shape_of,
    size,
    stream_of,
    whole_size,
    within,
)

_PADDINGS = {
    "zero": ("zero", "constant"), "edge": ("clamp", "edge"),
    "reflect": ("mirror", "reflect"), "wrap": ("periodic", "wrap"),
}  # fmt: skip
"""Each mode's boundary, and its name in NumPy."""
_LONGEST_SHIFT = 8
"""A roll up to this is a stencil."""


class Concat(Op):
    """`numpy.concatenate`. A field has the attributes of the first. Streams stay in blocks unless the axis is
    their time."""

    name: str | None = "concat"
    label = "concat"
    qualified_name = "kairo.concat"
    signature = (Operand("parts", variadic=True), Attribute("axis", int, default=0))
    custom_form = ("parts",)
    spread = Spread.COMPONENTS
    takes_frames = takes_planes = foldable = True

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        axis, parts = construct.whole_number(given.get("axis", 0)), given.get("parts", ())
        streams = [part.type for part in parts if isinstance(part, Value) and is_timed(part.type)]
        return Sequel() if any(axis in (0, -stream.rank) for stream in streams) else self, given

    def unit(self, units: Sequence[Unit | None]) -> Unit | None:
        return same_unit(units)

    def pieces(self, site: Site, axis: int) -> list[Type]:
        """The parts' types, with the axis along which they are joined."""
        return list(site.types["parts"])

    def infer(self, site: Site, parts: tuple[Value, ...], axis: int) -> Type:
        first, *others = pieces = self.pieces(site, axis)
        check_axis(first, axis)
        axis, shapes = axis % first.rank, list(map(shape_of, pieces))
        for other, piece in zip(parts[1:], others, strict=True):
            pairs = (
                pair for k, pair in enumerate(zip(shapes[0], shape_of(piece), strict=False)) if k != axis
            )
            if piece.rank != first.rank or any(
                isinstance(m, int) and isinstance(n, int) and m != n for m, n in pairs
            ):
                raise Mismatch(
                    f"{self.label} cannot join a {parts[0].type} and a {other.type} along axis {axis}"
                )
        shape = [
            max(sizes, key=lambda n: (isinstance(n, int), n is not None))
            for sizes in zip(*shapes, strict=True)
        ]
        lengths = [n for own in shapes if isinstance(n := own[axis], int)]
        shape[axis] = sum(lengths) if len(lengths) == len(shapes) else None
        # Streams bring their time, and must agree in it.
        streams = [
            reshaped(piece, [None] * piece.rank, keeps_time=True) for piece in pieces if is_timed(piece)
        ]
        carrier = common_type(streams) if streams and not isinstance(first, Field) else first
        return resized(holding(carrier, pieces), shape, [axis] if len(streams) == len(pieces) else [0])

    def movements(self, site: Site, axis: int) -> list[Movement]:
        axis, total = axis % site.result.rank, shape_of(site.result)[axis]
        movements, start = [], 0
        for piece in self.pieces(site, axis):
            placed = functools.partial(_placed, start, total)
            movements.append(along(piece, site.result, {axis: placed}))
            start += n if isinstance(n := shape_of(piece)[axis], int) else 0
        return movements

    def sparsity(self, site: Site, parts: Sequence[Sparsity], axis: int) -> Sparsity:
        return functools.reduce(operator.or_, map(Movement.zeros, self.movements(site, axis), parts))

    def liveness(self, site: Site, parts: Sequence[Sparsity], axis: int) -> list[Sparsity]:
        return [movement.needed(site.known.live) for movement in self.movements(site, axis)]

    def reference(self, run: Run | None, site: Site, parts: Sequence[np.ndarray], axis: int) -> np.ndarray:
        stream, components = stream_of(site.result), site.result.element.components
        arrays, count = [], max(map(len, parts))
        for array, type_ in zip(parts, site.types["parts"], strict=True):
            array = (
                run.ended(array, type_) if run and not ((stream and stream.endless) or self.meets) else array
            )
            array = (
                array[..., None].repeat(components, -1)
                if components and not type_.element.components
                else array
            )
            array = (
                array
                if type_.rank == site.result.rank
                else np.expand_dims(array, 1 + axis % site.result.rank)
            )
            arrays.append(np.broadcast_to(array, (count, *array.shape[1:])))
        try:
            return np.concatenate(arrays, 1 + axis % site.result.rank)
        except ValueError:
            raise Mismatch(f"the parts of {self.label} differ in their other axes") from None

    def expand(
        self, builder: Builder, site: Site, parts: Sequence[Node | Complex], axis: int
    ) -> Node | Complex:
        rank = site.result.rank
        axis %= rank

        def joined(*pieces: Node) -> Node:
            with_axis = [*range(axis), None, *range(axis, rank - 1)]
            pieces = tuple(x if len(x.space) == rank else builder.transpose(x, with_axis) for x in pieces)
            for piece, k in itertools.product(pieces[1:], range(rank)):
                if (
                    k != axis
                    and not isinstance(piece.space[k], Clock)
                    and not isinstance(pieces[0].space[k], Clock)
                ):
                    a, b = builder.length(pieces[0], k), builder.length(piece, k)
                    builder.require(
                        size.equal(a, b), f"the parts of {self.label} are %ld and %ld long on axis {k}", a, b
                    )
            return builder.concatenate(pieces, axis)

        return by_parts(site.result, joined, *parts)


def _placed(start: int, total: Any, positions: np.ndarray) -> np.ndarray:
    return np.pad(positions, (start, total - start - len(positions)), constant_values=-1)


class Sequel(Concat):
    """`concat` along time, where streams follow each other and do not meet."""

    name = None
    qualified_name = "kairo.sequel"
    meets = False

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        return self, given


class Stack(Concat):
    """`numpy.stack`. It gives a tensor, or with an `axis` after time, a stream of tensors."""

    name = label = "stack"
    qualified_name = "kairo.stack"

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        return self, given

    def pieces(self, site: Site, axis: int) -> list[Type]:
        pieces = []
        for type_ in site.types["parts"]:
            at, shape = axis % (type_.rank + 1), shape_of(type_)
            pieces.append(reshaped(type_, (*shape[:at], 1, *shape[at:]), keeps_time=at > 0))
        return pieces

    def movements(self, site: Site, axis: int) -> list[Movement]:
        rank, axis = site.result.rank, axis % site.result.rank
        axes = [*range(axis), None, *range(axis, rank - 1)]
        return [Movement(type_, site.result, axes) for type_ in site.types["parts"]]


class Pad(Moving):
    """`numpy.pad`, with a `[before, after]` for each axis, or one pair or number for all. A field's origin
    moves, so that its points keep their `coords`."""

    name = "pad"
    qualified_name = "kairo.pad"
    signature = (
        Operand("x", ARRAYS),
        Operand("widths", (Tensor, Scalar), real=True),
        Attribute("mode", str, default="zero", choices=tuple(_PADDINGS)),
    )

    def infer(self, site: Site, x: Value, widths: Value, mode: str) -> Type:
        rank = x.type.rank
        if shape_of(widths.type) not in ((), (2,), (rank, 2)) or widths.type.element.dtype is not I32:
            hint = f"such as [{', '.join(['[1, 2]'] * rank)}]"
            raise Mismatch(
                f"pad takes a [before, after] of whole numbers for each axis of a {x.type}", hint, "widths"
            )
        pairs = np.broadcast_to(_entries(widths), (rank, 2)).tolist()
        if any(isinstance(width, int) and width < 0 for pair in pairs for width in pair):
            raise Mismatch("the widths of pad cannot be negative", "a slice cuts an array", "widths")
        padded = [axis for axis, pair in enumerate(pairs) if pair != [0, 0]]
        shape = list(shape_of(x.type))
        for axis in padded:
            terms: list[Any] = [shape[axis], *pairs[axis]]
            shape[axis] = sum(terms) if all(isinstance(term, int) for term in terms) else None
        result = resized(x.type, shape, padded) if padded else x.type
        return (
            replace(result, cuts=cuts_of_padded(site, x, [a for a, _ in pairs]))
            if isinstance(result, Field)
            else result
        )

    def from_types(self, site: Site, x: Value, widths: Value, mode: str) -> Value | None:
        return x if widths.constant is not None and not widths.constant.any() else None

    def movement(self, site: Site, widths: Sparsity, mode: str) -> Movement:
        source = site.types["x"]
        if widths.constant is None:
            return along(source, site.result, dict.fromkeys(range(source.rank)))
        pairs = enumerate(np.broadcast_to(widths.constant, (source.rank, 2)))
        moved = {k: functools.partial(_padded_positions, pair, mode) for k, pair in pairs if pair.any()}
        return along(source, site.result, moved)

    def reference(
        self, run: Run | None, site: Site, x: np.ndarray, widths: np.ndarray, mode: str
    ) -> np.ndarray:
        rank, stream = site.result.rank, stream_of(site.result)
        x = run.ended(x, site.types["x"]) if run and not (stream and stream.endless) else x
        pairs = [(0, 0), *np.broadcast_to(widths[0], (rank, 2)).tolist(), *[(0, 0)] * (x.ndim - 1 - rank)]
        numpy_mode: Any = _PADDINGS[mode][1]
        try:
            return np.pad(x, pairs, numpy_mode)
        except ValueError as error:
            raise Mismatch(f"pad: {error}") from None

    def expand(self, builder: Builder, site: Site, x: Node, widths: Node, mode: str) -> Node:
        def width(axis: int, side: int) -> Size:
            entry = builder.entry(widths, *(axis, side)[2 - len(widths.space) :]) if widths.space else widths
            given = builder.size_of(entry, "a width of pad")
            builder.require(size.less(-1, given), "a width of pad cannot be %ld", given)
            return given

        pairs = [(width(axis, 0), width(axis, 1)) for axis in range(len(x.space))]
        x = x if pairs[0] == (0, 0) else builder.untimed(x)
        space, moves = list(x.space), {}
        for axis, (before, after) in enumerate(pairs):
            if (before, after) != (0, 0):
                length, moves[axis] = builder.length(x, axis), builder.number(before)
                space[axis] = total = size.add(length, size.add(before, after))
                is_possible = size.select(size.less(0, length), 1, size.equal(total, 0))
                builder.require(
                    mode == "zero" or is_possible, f'pad cannot extend an empty axis with "{mode}"'
                )
        indices = [at - moves.get(axis, 0) for axis, at in enumerate(builder.positions(tuple(space)))]
        return builder.gather(x, indices[min(moves, default=len(space)) :], tuple(space), _PADDINGS[mode][0])


def _entries(widths: Value) -> np.ndarray:
    """Each is a whole number, or else a value."""
    if widths.constant is not None:
        return widths.constant.astype(object)
    if isinstance(widths, scenes.Call) and isinstance(widths.op, MakeList):
        return np.array([_entries(item).tolist() for item in widths.operands], object)
    if widths.type.rank:
        raise Mismatch("the widths of pad are constants, sizes and i32 params", argument="widths")
    return np.array(widths, object)


def _padded_positions(pair: np.ndarray, mode: str, positions: np.ndarray) -> np.ndarray:
    numpy_mode: Any = _PADDINGS[mode][1]
    return np.asarray(np.pad(positions + 1, pair, numpy_mode) - 1)


class Roll(Moving):
    """`numpy.roll` along one axis. `by` is any `i32` scalar."""

    name = "roll"
    qualified_name = "kairo.roll"
    signature = (Operand("x", ARRAYS), Operand("by", (Scalar,), real=True), Attribute("axis", int, default=0))

    def infer(self, site: Site, x: Value, by: Value, axis: int) -> Type:
        check_axis(x.type, axis)
        whole_size(by, "'by' of roll", "by")
        result = resized(x.type, shape_of(x.type), [axis % x.type.rank])
        return result if by.constant is not None else as_varying(result)

    def movement(self, site: Site, by: Sparsity, axis: int) -> Movement:
        rolled = None if by.constant is None else functools.partial(np.roll, shift=int(by.constant))
        return along(site.types["x"], site.result, {axis % site.result.rank: rolled})

    def reference(self, run: Run | None, site: Site, x: np.ndarray, by: np.ndarray, axis: int) -> np.ndarray:
        axis %= site.result.rank
        x = run.ended(x, site.types["x"]) if run and not axis else x
        length, by = x.shape[1 + axis], by.astype(int).reshape(by.shape + (1,) * (x.ndim - by.ndim))
        positions = (np.arange(length).reshape(-1, *[1] * (x.ndim - 2 - axis)) - by) % max(length, 1)
        x, positions = np.broadcast_arrays(x, positions)
        return np.take_along_axis(x, positions, 1 + axis)

    def expand(self, builder: Builder, site: Site, x: Node, by: Node, axis: int) -> Node:
        axis %= len(x.space)
        x, by = x if axis else builder.untimed(x), by.cast(I64)
        if by.value is not None and abs(by.value) <= _LONGEST_SHIFT and not clock_of(x.space):
            return builder.shift(x, [-by.value * (k == axis) for k in range(len(x.space))], "periodic")
        length, indices = builder.extent(x, axis), builder.positions(x.space)
        earlier = indices[axis] - within(by, length, "periodic")
        indices[axis] = select(earlier < 0, earlier + length, earlier)
        return builder.gather(x, indices[axis:], x.space)
