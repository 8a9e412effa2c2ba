"""Rewrites that leave slices as index maps, so that a stencil costs the same however it is spelt."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from kairo_plugins.kernels.loops.edges import WIDEST_MARGIN
from kairo_tool.api import (
    BOOL,
    I64,
    Builder,
    Node,
    Program,
    Size,
    Space,
    broadcast,
    clock_of,
    constant,
    node,
    select,
    size,
    sizes_of,
    walk,
)
from kairo_tool.api import primitives as p

_MOST_RECOMPUTED = 48
"""So many operations at each point cost less than storing an array and loading it again."""


class _Line(NamedTuple):
    """The index `step * position + start`, for the position along an axis that is counted from the last."""

    axis: int | None
    step: int
    start: int


def _line(index: Node) -> _Line | None:
    match index.primitive:
        case p.Constant(value):
            return _Line(None, 0, int(value))
        case p.Index(axis):
            return _Line(None, 0, 0) if index.space[axis] == 1 else _Line(axis - len(index.space), 1, 0)
        case p.Broadcast():
            return _line(index.operands[0])
        case p.Apply("add" | "sub" | "mul" as function):
            a, b = map(_line, index.operands)
            a, b = (b, a) if a and not a.step and function != "sub" else (a, b)
            if a and b and not b.step:
                if function == "mul":
                    return _Line(a.axis, a.step * b.start, a.start * b.start)
                return a._replace(start=a.start + (b.start if function == "add" else -b.start))
    return None


def _slice_lines(value: Node) -> list[_Line] | None:
    """For a take that keeps the axes in their order, as a slice or a padding does: a line for each."""
    if not value.is_a(p.Take) or clock_of(value.space) or clock_of(value.operands[0].space):
        return None
    (source, *indices), rank = value.operands, len(value.space)
    kept = enumerate(source.space[: len(source.space) - len(indices)])
    lines = [_Line(None, 0, 0) if n == 1 else _Line(axis - rank, 1, 0) for axis, n in kept]
    lines += filter(None, map(_line, indices))
    is_in_order = len(lines) == len(source.space) == rank and all(
        line.axis in (axis - rank, None) for axis, line in enumerate(lines)
    )
    return lines if is_in_order else None


def _taken(source: Node, lines: Sequence[_Line], space: Space, boundary: str) -> Node:
    """In a normal form, so that equal ones are one node."""
    indices = [
        node(p.Index(len(space) + axis), I64, space) * step + start if axis else constant(start, I64)
        for axis, step, start in lines
    ]
    return node(p.Take(boundary), source.dtype, space, source, *indices)


def _is_array_map(value: Node) -> bool:
    return value.primitive.is_map and bool(value.space) and not value.is_a(p.Index)


def _work_of(value: Node) -> list[Node]:
    """The element-wise work that makes it, and what that reads, operands first."""
    return list(walk([value], lambda each: each.operands if _is_array_map(each) else ()))


def fuse_slices(program: Program) -> Program:
    """A slice of cheap work becomes that work on slices."""
    users: defaultdict[Node, list[Node]] = defaultdict(list)
    for value in program.nodes:
        for operand in value.operands:
            users[operand].append(value)

    def rule(old: Node, operands: tuple[Node, ...]) -> Node:
        new = old.with_operands(operands)
        if old.primitive != p.Take("inside") or not (lines := _slice_lines(new)):
            return new
        readers, source = users[old.operands[0]], operands[0]
        work = _work_of(source)
        arrays = [value for value in work if value.space]
        is_movable = all(_is_array_map(v) or _slice_lines(v) or v.primitive.is_given for v in arrays)
        is_needed_anyway = any(not (v.primitive.is_map or _slice_lines(v)) for v in readers)
        if not is_movable or is_needed_anyway or source.primitive.is_given:
            return new
        cost = sum(_MOST_RECOMPUTED + 1 if value.primitive.is_costly else 1 for value in arrays)
        return _sliced(work, lines, old.space) if cost * (len(readers) - 1) <= _MOST_RECOMPUTED else new

    return program.rewrite(rule) if any(map(_slice_lines, program.nodes)) else program


def _sliced(work: Sequence[Node], lines: Sequence[_Line], space: Space) -> Node:
    new: dict[Node, Node] = {}
    for value in work:
        rank = len(value.space)
        own = [
            _Line(None, 0, 0) if n == 1 else line for line, n in zip(lines[-rank:], value.space, strict=False)
        ]
        if not rank:
            new[value] = value
        elif _is_array_map(value):
            new[value] = node(value.primitive, value.dtype, space, *(new[x] for x in value.operands))
        elif inner := _slice_lines(value):
            composed = [
                _Line(a.axis if b.step else None, a.step * b.step, a.start * b.step + b.start)
                for a, b in zip(own, inner, strict=True)
            ]
            new[value] = _taken(value.operands[0], composed, space, p.Take.of(value).boundary)
        else:
            new[value] = _taken(value, own, space, "inside")
    return broadcast(new[work[-1]], space)


def overwrite_in_passing(program: Program) -> Program:
    """An assignment to a part becomes a choice at every point, if it is to nearly all of the array or if
    that is being computed anyway. Its slices become shifts."""
    uses = Counter(operand for value in program.nodes for operand in program.inputs_of(value))
    builder = Builder()

    def rule(old: Node, operands: tuple[Node, ...]) -> Node:
        if not old.is_a(p.Overwrite) or set(p.Overwrite.of(old).steps) != {1} or clock_of(old.space):
            return old.with_operands(operands)
        fresh, part, *starts = operands
        (whole,) = fresh.operands
        lengths, counts = sizes_of(old.space), sizes_of(part.space)
        is_computed = _is_array_map(whole) and uses[old.operands[0].operands[0]] == 1
        is_nearly_all = all(map(_is_nearly, counts, lengths))
        if (
            not (is_computed or is_nearly_all)
            or (values := _on_whole(builder, part, starts, old.space)) is None
        ):
            return old.with_operands(operands)
        is_new = constant(True, BOOL)
        for position, start, count, length in zip(
            builder.positions(old.space), starts, counts, lengths, strict=True
        ):
            if count != length:
                is_new &= (position >= start) & (position < start + builder.number(count))
        return broadcast(select(is_new, values, whole), old.space)

    return program.rewrite(rule) if any(value.is_a(p.Overwrite) for value in program.nodes) else program


def _is_nearly(count: Size, length: Size) -> bool:
    shorter = (size.maximum(size.subtract(length, k), 0) for k in range(1, WIDEST_MARGIN + 1))
    return count == length or (
        count in shorter and (not isinstance(count, int) or size.less(length, 2 * count) == 1)
    )


def _on_whole(builder: Builder, part: Node, starts: Sequence[Node], space: Space) -> Node | None:
    """The part's values where they belong in the whole array. Elsewhere it has any."""
    new: dict[Node, Node] = {}
    for value in _work_of(part):
        lines = _slice_lines(value) if value.primitive == p.Take("inside") else None
        if not value.space:
            new[value] = value
        elif _is_array_map(value):
            new[value] = node(value.primitive, value.dtype, space, *(new[x] for x in value.operands))
        elif lines and value.operands[0].space == space and value.space == part.space:
            if any(line.step != 1 or start.value is None for line, start in zip(lines, starts, strict=True)):
                return None
            offsets = [line.start - start.value for line, start in zip(lines, starts, strict=True)]
            if max(map(abs, offsets)) > WIDEST_MARGIN:
                return None
            new[value] = builder.shift(value.operands[0], offsets, "clamp")
        else:
            return None
    return new[part]


def keep_reduced_axes(program: Program) -> Program:
    """A row's sum that gets its axis back, as in `total[:, none]`, keeps it. Its readers can then follow it
    while the row is at hand."""

    def rule(old: Node, operands: tuple[Node, ...]) -> Node:
        new = old.with_operands(operands)
        if old.primitive != p.Take("inside") or clock_of(old.space) or old.space != (*operands[0].space, 1):
            return new
        rank, work = len(old.space), _work_of(operands[0])
        arrays = [value for value in work if value.space and not _is_array_map(value)]
        is_in_place = all(_line(x) == (k - len(operands), 1, 0) for k, x in enumerate(operands[1:]))
        if not (is_in_place and arrays and all(_is_along_rows(value, rank) for value in arrays)):
            return new
        kept: dict[Node, Node] = {}
        for value in work:
            inputs = value.operands if value in arrays else [kept[x] for x in value.operands if value.space]
            kept[value] = (
                node(value.primitive, value.dtype, (*value.space, 1), *inputs) if value.space else value
            )
        return kept[operands[0]]

    return program.rewrite(rule)


def _is_along_rows(value: Node, rank: int) -> bool:
    is_reduction = isinstance(own := value.primitive, p.Reduce) and own.axes(value) == (rank - 1,)
    return is_reduction and len(value.operands[0].space) == rank == len(value.space) + 1
