"""The primitives that need an op, or a loop, of their own."""

from collections.abc import Callable

from kairo_plugins.targets.linalg.points import Points
from kairo_plugins.targets.linalg.values import Array
from kairo_plugins.targets.linalg.writer import Coordinates, listed
from kairo_tool.api import (
    BOOL,
    F64,
    I32,
    I64,
    CompileError,
    Node,
    Size,
    apply,
    constant,
    divided,
    interpolate,
    masks,
    select,
    size,
    within,
)
from kairo_tool.api import primitives as p


def operation(points: Points, value: Node) -> Array:
    """Its operands are tensors already."""
    writer, shape = points.writer, points.shape(value)
    match value.primitive:
        case p.Table() as table:
            return writer.table(table.values(value, points.program.tables), value.dtype)
        case p.Reduce() as reduce:
            axes = reduce.axes(value)
            result = writer.reduce(
                points.arrays[value.operands[0]], axes, reduce.identity(value), reduce.combine
            )
            if len(result.shape) == len(shape):
                return result
            return writer.map(
                shape, lambda point: [result.at(*(x for k, x in enumerate(point) if k not in axes))]
            )[0]
        case p.Matmul():
            return _product(points, value)
        case p.Scatter():
            return _scattered(points, value)
        case p.Overwrite():
            return _overwritten(points, value)
        case p.Cumulative():
            return _cumulated(points, value)
        case p.Sort():
            return _order(points, value)
        case p.Polyphase() | p.Convolution() | p.OverlapAdd():
            depth, term, scale = _SUMS[type(value.primitive)](points, value)
            total = writer.sum(shape, depth, lambda point, k: term(point[0], k).cast(F64))
            return writer.map(shape, lambda point: [scale(point[0], total.at(*point)).cast(value.dtype)])[0]
    message = f"the primitive '{value.primitive.name}' has no form in MLIR's upstream dialects"
    raise CompileError.at(points.program.places.get(value, 0), message, "build this scene for another target")


def _product(points: Points, value: Node) -> Array:
    writer, matmul, shape = points.writer, p.Matmul.of(value), points.shape(value)
    a, b = (points.arrays[operand] for operand in value.operands)
    flags = matmul.tile_flags()
    if len(a.shape) == len(b.shape) == 2 and flags is None:
        start = writer.filled(constant(0, value.dtype), shape)
        return writer.define(
            f"linalg.matmul ins({listed(a, b)}) outs({listed(start)}) -> ", value.dtype, shape
        )
    tiles = None if flags is None else writer.table(flags, I32)

    def term(point: Coordinates, k: Node) -> Node:
        *rows, column = point
        product = a.at(*rows, k).cast(value.dtype) * b.at(*rows[: len(b.shape) - 2], k, column).cast(
            value.dtype
        )
        if tiles is None:
            return product
        line = column if matmul.sparse else rows[-1]
        return select(tiles.at(*(apply("quotient", x, masks.TILE) for x in (line, k))).differs(0), product, 0)

    return writer.sum(shape, a.shape[-1], term)


def _scattered(points: Points, value: Node) -> Array:
    writer, (start, places, addends) = points.writer, (points.arrays[operand] for operand in value.operands)

    def add(k: Node, totals: list[Array]) -> list[Array]:
        (total,), rest, place = totals, apply("max", places.at(k), 0), list[Node]()
        for length in reversed(total.shape):
            rest, index = divided(rest, writer.number(length))
            place.insert(0, index)
        # As a slice, since IREE stores a single element wrongly in a loop.
        before = total.at(*place)
        (sum_,) = writer.map((), lambda _: [select(places.at(k) >= 0, before + addends.at(k), before)])
        return [writer.with_slice(sum_, total, *place)]

    return writer.loop(size.select(size.multiply(*start.shape), places.shape[0], 0), [start], add)[0]


def _overwritten(points: Points, value: Node) -> Array:
    writer, (whole, part, *starts) = points.writer, (points.arrays[operand] for operand in value.operands)
    readable = writer.never_empty(part)

    def at(point: Coordinates) -> list[Node]:
        is_new, place = constant(True, BOOL), []
        for index, start, step, count in zip(
            point, starts, p.Overwrite.of(value).steps, part.shape, strict=True
        ):
            number, rest = divided((index - start.at()) * (1 if step > 0 else -1), constant(abs(step), I64))
            is_own = rest.equal(0) & (number >= 0) & (number < writer.number(count))
            is_new &= is_own
            place.append(select(is_own, number, 0))
        return [select(is_new, readable.at(*place), whole.at(*point))]

    return writer.map(whole.shape, at)[0]


def _cumulated(points: Points, value: Node) -> Array:
    """In each round a sum takes in the one that lies twice as far back."""
    writer, own, source = points.writer, p.Cumulative.of(value), points.arrays[value.operands[0]]

    def doubled(turn: Node, sums: list[Array]) -> list[Array]:
        def at(point: Coordinates) -> list[Node]:
            back = point[own.axis] - apply("shift_left", 1, turn)
            earlier = sums[0].at(*point[: own.axis], apply("max", back, 0), *point[own.axis + 1 :])
            return [select(back >= 0, sums[0].at(*point) + earlier, sums[0].at(*point))]

        return writer.map(source.shape, at)

    wide = writer.map(source.shape, lambda point: [source.at(*point).cast(own.working_dtype(value))])
    (sums,) = writer.loop(size.ceil_log2(source.shape[own.axis], 40), wide, doubled)
    return writer.map(source.shape, lambda point: [sums.at(*point).cast(value.dtype)])[0]


def _order(points: Points, value: Node) -> Array:
    """The dialects have no sort, so each key counts those that come before it."""
    writer, keys = points.writer, points.arrays[value.operands[0]]

    def comes_before(point: Coordinates, k: Node) -> Node:
        other, own = keys.at(*point[:-1], k), keys.at(*point)
        return ((other < own) | (other.equal(own) & (k < point[-1]))).cast(I64)

    ranks = writer.sum(keys.shape, keys.shape[-1], comes_before)

    def if_it_belongs(point: Coordinates, k: Node) -> Node:
        given = k if p.Sort.of(value).gives_positions else keys.at(*point[:-1], k)
        return select(ranks.at(*point[:-1], k).equal(point[-1]), given, 0).cast(value.dtype)

    return writer.sum(keys.shape, keys.shape[-1], if_it_belongs)


_Sum = tuple[Size, Callable[[Node, Node], Node], Callable[[Node, Node], Node]]
"""The number of terms; a sample's term of that number; and what the sample is of their sum."""


def _polyphase(points: Points, value: Node) -> _Sum:
    own = p.Polyphase.of(value)
    values, (advance, period) = own.taps(value, points.program.tables), own.ratio(value)
    taps = points.writer.table(values, value.dtype)

    def term(n: Node, k: Node) -> Node:
        whole, phase = divided(n * advance, constant(period, I64))
        if len(values) == period:
            tap = taps.at(phase, k)
        else:
            row, between = divided(phase * (len(values) - 1), constant(period, I64))
            tap = interpolate(taps.at(row, k), taps.at(row + 1, k), between.cast(value.dtype) * (1 / period))
        return tap * points.gather(value.operands[0], [whole + own.start + k], "zero")

    return own.length, term, lambda n, total: total


def _convolution(points: Points, value: Node) -> _Sum:
    source, taps = value.operands[0], points.arrays[value.operands[1]]
    return (
        taps.shape[0],
        lambda n, k: taps.at(k) * points.gather(source, [n - k], "zero"),
        lambda n, total: total,
    )


def _overlap_add(points: Points, value: Node) -> _Sum:
    own, (rows,) = p.OverlapAdd.of(value), value.operands
    weights, most = points.writer.table(own.weights(points.program.tables), F64), -(-own.length // own.hop)

    def term(n: Node, k: Node) -> Node:
        newest, place = divided(n, constant(own.hop, I64))
        return points.gather(rows, [newest - k, place + k * own.hop], "zero")

    def rescaled(n: Node, total: Node) -> Node:
        newest, place = divided(n, constant(own.hop, I64))
        counts = (newest + 1, newest + 1 - points.writer.number(points.shape(rows)[0]), constant(most, I64))
        reached, passed, steady = (
            weights.at(within(count, constant(most + 1, I64), "clamp"), place) for count in counts
        )
        return select(reached - passed < p.LEAST_WEIGHT, 0, total * (steady / (reached - passed)))

    return most, term, rescaled


_SUMS = {p.Polyphase: _polyphase, p.Convolution: _convolution, p.OverlapAdd: _overlap_add}
