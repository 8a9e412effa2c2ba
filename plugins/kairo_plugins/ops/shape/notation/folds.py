"""The reducers of index notation. Their terms are functions of positions, so the loops can be in any
order."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from kairo_plugins.ops.shape.reduce import Reduce
from kairo_tool.api import F16, F32, Builder, Clock, DType, Node, Site, apply, primitives, walk

MOST_UNROLLED = 32
"""So many terms are written out, and summed in their own precision."""
_MOST_UNROLLED_CALLS = 8
"""Of functions such as `sin`, among all those terms."""
_FEWEST_LANES = 8
_FUNCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}


class Fold(Reduce):
    """`reduce`, over the last axes."""

    name = None
    label = "a reducer"
    qualified_name = "kairo.index.fold"
    foldable = False

    def accumulator(self, site: Site, x: Node, op: str) -> DType:
        is_float = site.result.element.dtype.is_float and x.dtype.is_float
        if is_float and _is_unrolled(x, range(site.result.rank, len(x.space))):
            return F32 if x.dtype is F16 else x.dtype
        return super().accumulator(site, x, op)

    def reduced(self, builder: Builder, x: Node, operation: str, gone: Sequence[int], keep: bool) -> Node:
        kept = list(range(gone[0]))
        if keep or len(kept) + len(gone) < len(x.space):
            return super().reduced(builder, x, operation, gone, keep)
        if _is_unrolled(x, gone):
            points = itertools.product(*(range(n) for n in x.space[gone[0] :] if isinstance(n, int)))
            terms = (builder.reindexed(x, kept, dict(zip(gone, point, strict=True))) for point in points)
            return functools.reduce(functools.partial(apply, _FUNCTIONS[operation]), terms)
        if (lanes := _axis_of_lanes(x, kept)) not in kept:
            return super().reduced(builder, x, operation, gone, keep)
        others = [axis for axis in kept if axis != lanes]
        terms_first = builder.reindexed(x, [*others, *gone, lanes])
        result = builder.reduce(terms_first, operation, len(others), count=len(gone))
        return builder.transpose(result, [[*others, lanes].index(axis) for axis in kept])


def _is_unrolled(x: Node, gone: Sequence[int]) -> bool:
    lengths = [n for axis in gone if isinstance(n := x.space[axis], int)]
    if not (len(lengths) == len(gone) < len(x.space) and 0 < math.prod(lengths) <= MOST_UNROLLED):
        return False
    repeated = (v for v in _body(x) if v.primitive.is_map and set(v.space[gone[0] - len(x.space) :]) - {1})
    return sum(value.primitive.is_costly for value in repeated) * math.prod(lengths) <= _MOST_UNROLLED_CALLS


def _body(x: Node) -> Iterator[Node]:
    return walk([x], lambda value: value.operands if value.primitive.is_map else ())


def _axis_of_lanes(x: Node, kept: Sequence[int]) -> int:
    """The long axis along which the fewest reads jump through memory. A read that lacks some of the axes is
    stored in whatever order suits. Among equals the last comes first, whose sums stay in registers."""
    rank, jumps = len(x.space), Counter[int]()
    for read in (value for value in _body(x) if value.space == x.space and not value.primitive.is_map):
        if read.is_a(primitives.Take):
            jumps.update({rank + axis for index in read.operands[1:-1] for axis in _axes_in(index)})
        elif not read.is_a(primitives.Index):
            jumps.update(range(rank - 1))

    def is_long(axis: int) -> bool:
        length = x.space[axis]
        return length >= _FEWEST_LANES if isinstance(length, int) else not isinstance(length, Clock)

    return min(filter(is_long, [rank - 1, *reversed(kept)]), key=jumps.__getitem__, default=rank - 1)


def _axes_in(index: Node) -> set[int]:
    """Those that it depends on, counted from the last."""
    positions = (value for value in walk([index]) if value.is_a(primitives.Index))
    return {primitives.Index.of(position).axis - len(position.space) for position in positions}
