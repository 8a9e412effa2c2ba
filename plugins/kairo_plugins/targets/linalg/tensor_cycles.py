"""Feedback on streams of tensors: a loop over the samples, in which each tensor gets one more slice."""

from collections.abc import Container, Sequence

from kairo_plugins.targets.linalg.points import Points
from kairo_plugins.targets.linalg.values import Array
from kairo_plugins.targets.linalg.writer import Coordinates
from kairo_tool.api import Node, constant, walk
from kairo_tool.api import primitives as p


def cycle_of_tensors(points: Points, cycle: Sequence[Node], wanted: Container[Node]) -> None:
    """Those of its values that are `wanted` are left as tensors."""
    writer, members = points.writer, set(cycle)
    in_order = walk(cycle, lambda value: [operand for operand in value.operands if operand in members])
    streams = [v for v in in_order if (v in wanted or v.is_a(p.Reduce, p.Matmul)) and not v.is_a(p.DelayLine)]

    def sample(now: Node, so_far: list[Array]) -> list[Array]:
        points.arrays |= zip(streams, so_far, strict=True)
        for value in streams:
            points.arrays[value] = writer.with_slice(_slice(points, value, now), points.arrays[value], now)
        return [points.arrays[value] for value in streams]

    # MLIR may give empty tensors of one shape the same memory.
    initial = [writer.filled(constant(0, value.dtype), points.shape(value)) for value in streams]
    points.arrays |= zip(streams, writer.loop(points.shape(cycle[0])[0], initial, sample), strict=True)


def _slice(points: Points, value: Node, now: Node) -> Array:
    writer, shape = points.writer, points.shape(value)[1:]
    if not value.is_a(p.Reduce, p.Matmul):
        return writer.map(shape, lambda point: points.at([value], [now, *point], unfinished=[value]))[0]
    source, *others = (points.arrays[operand] for operand in value.operands)
    if others:

        def term(point: Coordinates, k: Node) -> Node:
            return source.at(now, *point[:-1], k).cast(value.dtype) * others[0].at(k, point[-1]).cast(
                value.dtype
            )

        return writer.sum(shape, source.shape[-1], term)
    reduce = p.Reduce.of(value)
    (terms,), axes = (
        writer.map(source.shape[1:], lambda point: [source.at(now, *point)]),
        [axis - 1 for axis in reduce.axes(value)],
    )
    result = writer.reduce(terms, axes, reduce.identity(value), reduce.combine)
    if len(result.shape) == len(shape):
        return result
    return writer.map(shape, lambda point: [result.at(*(x for k, x in enumerate(point) if k not in axes))])[0]
