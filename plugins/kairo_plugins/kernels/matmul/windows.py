"""A product with the sliding windows of a picture, as a convolution is, reads the picture itself.

The picture's rows are taken end to end. Each row of the right factor is then one run of them, and is never
stored. The columns whose windows straddle two rows are computed too, and dropped.
"""

from collections.abc import Sequence

from kairo_tool.api import I64, Builder, Node, Program, Size, apply, constant, node, size, sizes_of, walk
from kairo_tool.api import primitives as p

_MOST_DROPPED = 4
"""Columns in each row."""


def slide_windows(program: Program) -> Program:
    builder = Builder()

    def rule(old: Node, operands: tuple[Node, ...]) -> Node:
        is_of_product = old.is_a(p.Reshape) and operands[0].is_a(p.Matmul) and len(operands[0].space) == 2
        slid = _slid(builder, operands[0], sizes_of(old.space)) if is_of_product else None
        return old.with_operands(operands) if slid is None else slid

    return program.rewrite(rule) if any(value.is_a(p.Matmul) for value in program.nodes) else program


def _slid(builder: Builder, product: Node, shape: Sequence[Size]) -> Node | None:
    left, right = product.operands
    if not right.is_a(p.Reshape) or (windows := right.operands[0]).primitive != p.Take("inside"):
        return None
    (source, *indices), extents = windows.operands, sizes_of(windows.space)
    if len(shape) != 3 or tuple(shape[1:]) != extents[-2:] or right.space[-1] != size.multiply(*shape[1:]):
        return None
    (_, height, width), pitch, rank = shape, builder.length(source, -1), len(extents)
    wanted = [*[(0, 0)] * (len(source.space) - 2), (int(height != 1), 0), (0, 1)]
    if [_steps(index) for index in indices] != wanted or not (height == 1 or _is_close(width, pitch)):
        return None

    count = size.select(
        size.multiply(height, width), size.add(size.multiply(size.add(height, -1), pitch), width), 0
    )
    corner = builder.unravelled(builder.index((right.space[0], 1), 0), extents[:-2])
    corner += [constant(0, I64)] * 2
    start = constant(0, I64)
    for axis, index in enumerate(indices):
        start = start * builder.extent(source, axis) + _at(index, corner, rank)
    flat = builder.reshape(source, [size.multiply(*sizes_of(source.space))])
    runs = builder.take(flat, [start + builder.index((1, count), 1)], "inside")
    wide = node(product.primitive, product.dtype, (product.space[0], count), left, runs)
    row, down, across = (builder.index(tuple(shape), axis) for axis in range(3))
    return builder.take(wide, [row, down * builder.number(pitch) + across], "inside")


def _steps(index: Node) -> tuple[int, int] | None:
    """How far an index moves with each of the last two axes, if it is linear in all."""
    match index.primitive:
        case p.Constant() | p.Extent():
            return 0, 0
        case p.Index(axis):
            own = axis - len(index.space) if index.space[axis] != 1 else 0
            return int(own == -2), int(own == -1)
        case p.Broadcast():
            return _steps(index.operands[0])
        case p.Apply("add" | "mul" as function):
            a, b = map(_steps, index.operands)
            if a and b and (function == "add" or a == b == (0, 0)):
                return a[0] + b[0], a[1] + b[1]
    return None


def _at(index: Node, positions: Sequence[Node], rank: int) -> Node:
    new: dict[Node, Node] = {}
    for value in walk([index]):
        operands = [new[operand] for operand in value.operands]
        match value.primitive:
            case p.Index(axis):
                is_long = value.space[axis] != 1
                new[value] = positions[rank - len(value.space) + axis] if is_long else constant(0, I64)
            case p.Apply(function):
                new[value] = apply(function, *operands)
            case _:
                new[value] = operands[0] if operands else value
    return new[index]


def _is_close(width: Size, pitch: Size) -> bool:
    """Whatever the picture's size, if that is large enough for it to matter."""
    dropped = size.subtract(pitch, width)
    samples = [size.substitute(dropped, dict.fromkeys(size.variables(dropped), n)) for n in (1000, 4001)]
    return all(sample in range(_MOST_DROPPED + 1) for sample in samples)
