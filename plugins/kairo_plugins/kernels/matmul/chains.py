"""Finds two products of halves with only work on rows between them: attention, or two narrow layers."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from kairo_plugins.kernels.matmul.multiplication import Multiplication
from kairo_tool.api import F16, SAME_POINT, Group, Node, Repeat, Schedule, Storage, primitives, walk

WIDEST = 128
"""The first product's inner axis, and the second's columns. A warp keeps 16 rows of both in registers."""
_MOST_PASSES = 3


@dataclass(frozen=True)
class Chain:
    first: Multiplication
    second: Multiplication
    between: list[Node]
    """The first product, and all that follows from it on the way to the second."""
    passes: list[list[Node]]
    """The reductions along rows among those. Each needs only those of earlier passes."""
    groups: list[Group]
    """Those that would compute them."""


def chains_in(storage: Storage, schedule: Schedule) -> Iterator[Chain]:
    taken: list[Group] = []
    for position, group in enumerate(schedule):
        chain = _chain(storage, schedule[:position], group) if _is_dense_product(group) else None
        if chain and not any(each in taken for each in chain.groups):
            taken += [*chain.groups, chain.second.group]
            yield chain


def _is_dense_product(group: Group | Repeat) -> bool:
    if isinstance(group, Repeat) or group.anchor is None or not group.anchor.is_a(primitives.Matmul):
        return False
    own = primitives.Matmul.of(group.anchor)
    is_dense = own.tile_flags() is None and not own.two_of_four
    return is_dense and group.anchor.operands[0].dtype is F16 and not group.domain.timing


def _chain(storage: Storage, earlier: Schedule, group: Group | Repeat) -> Chain | None:
    assert isinstance(group, Group) and group.anchor is not None
    left, right = group.anchor.operands
    reached = list(walk([left], _along_rows))
    products = [value for value in reached if value.is_a(primitives.Matmul) and value.space == left.space]
    if len(products) != 1 or len(left.space) < 2:
        return None
    levels = {products[0]: 0}
    for value in reached:
        if known := [levels[operand] for operand in value.operands if operand in levels]:
            levels[value] = max(known) + value.is_a(primitives.Reduce)
    readers = {value for value in storage.program.nodes if not levels.keys().isdisjoint(value.operands)}
    is_closed = readers <= {*levels, group.anchor} and right not in levels
    is_by_rows = all(_along_rows(v) and v.space[:-1] == left.space[:-1] for v in levels if v not in products)
    groups = [
        each for each in earlier if isinstance(each, Group) and not levels.keys().isdisjoint(_made(each))
    ]
    if not (is_closed and is_by_rows and groups and levels[left] < _MOST_PASSES):
        return None
    if groups[0].anchor is not products[0] or not _is_dense_product(groups[0]):
        return None
    if not all(_may_be_passed(each, each in groups, levels) for each in earlier[earlier.index(groups[0]) :]):
        return None

    first, second, passes = (
        Multiplication(storage, groups[0]),
        Multiplication(storage, group),
        defaultdict(list),
    )
    is_narrow = all(isinstance(n, int) and 0 < n <= WIDEST for n in (first.depth, second.columns))
    is_alike = first.left.outer == second.left.outer == second.result.outer
    if not (is_narrow and is_alike and groups[0].domain.by_groups == group.domain.by_groups):
        return None
    for value in (value for value in levels if value.is_a(primitives.Reduce)):
        passes[levels[value]].append(value)
    return Chain(first, second, list(levels), [passes[k] for k in sorted(passes)], groups)


def _along_rows(value: Node) -> tuple[Node, ...]:
    """Its operands, if each of its rows needs only the same row of them."""
    if value.is_a(primitives.Reduce):
        is_last = primitives.Reduce.of(value).axes(value) == (len(value.operands[0].space) - 1,)
        return value.operands if is_last and len(value.space) == len(value.operands[0].space) else ()
    is_map = value.primitive.is_map and all(access == SAME_POINT for _, access in value.reads)
    return value.operands if is_map else ()


def _made(group: Group) -> list[Node]:
    stored = [value for body in group.bodies for value in body.stored]
    return stored if group.anchor is None else [group.anchor, *stored]


def _may_be_passed(item: Group | Repeat, is_own: bool, between: dict[Node, int]) -> bool:
    """The chain's groups move to its end, past the others. So those must not overwrite anything."""
    if isinstance(item, Repeat) or item.parts:
        return False
    if is_own:
        return all(value in between for value in _made(item))
    return not any(value.is_a(primitives.Scatter, primitives.Overwrite) for value in _made(item))
