"""The same values in another shape."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from kairo_tool.api import (
    Builder,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Site,
    Sparsity,
    Tensor,
    Type,
    Value,
    axis_names,
    is_timed,
    masks,
    reshaped,
    shape_of,
    size,
    sizes_in,
    stated_sizes,
)

_MOST_FLAGS = 1 << 22


class Reshape(Op):
    """`numpy.reshape`. `shape` is a list of constants, sizes and `i32` params, of which one may be -1. A
    stream stays one if the first is its `size`, or is -1 while the others hold one sample."""

    name = "reshape"
    qualified_name = "kairo.reshape"
    signature = (Operand("x"), Operand("shape", (Tensor,), real=True))
    takes_frames = takes_planes = foldable = True

    def infer(self, site: Site, x: Value, shape: Value) -> Type:
        own, sizes = axis_names(x.type), stated_sizes(shape, least=-1, of=x)
        if sizes.count(-1) > 1:
            raise Mismatch("only one size of a shape can be -1", argument="shape")
        (held, names), (wanted, given) = (_factors(n for n in each if n != -1) for each in (own, sizes))
        spare, is_known = list((names - given).elements()), None not in sizes and given <= names
        if is_known and not spare and (not wanted or held % wanted if -1 in sizes else held != wanted):
            spelled = ", ".join(map(str, sizes))
            raise Mismatch(
                f"a {x.type} cannot be reshaped to [{spelled}]", "it must keep its number of values", "shape"
            )
        if -1 in sizes:
            is_one_name = is_known and held == wanted and len(spare) == 1
            sizes[sizes.index(-1)] = (
                spare[0] if is_one_name else held // wanted if is_known and not spare else None
            )
        unnamed = [None if isinstance(n, str) and n.isdigit() else n for n in sizes]
        return reshaped(x.type, unnamed, keeps_time=sizes[0] == own[0])

    def sparsity(self, site: Site, x: Sparsity, shape: Sparsity) -> Sparsity:
        return _regrouped(x, site.types["x"], site.result)

    def liveness(self, site: Site, x: Sparsity, shape: Sparsity) -> tuple[Sparsity, Sparsity]:
        return _regrouped(site.known.live, site.result, site.types["x"]), Sparsity(shape.shape)

    def reference(self, run: Run | None, site: Site, x: np.ndarray, shape: np.ndarray) -> np.ndarray:
        rank, sizes = (
            site.types["x"].rank,
            [int(n) for n in shape.reshape(len(shape), -1, shape.shape[-1])[0, 0]],
        )
        sizes[0] = x.shape[1] if is_timed(site.result) else sizes[0]
        stated = [
            n if isinstance(n, int) else own for n, own in zip(shape_of(site.result), sizes, strict=True)
        ]
        try:
            return x.reshape(len(x), *stated, *x.shape[1 + rank :])
        except ValueError:
            raise Mismatch(f"the shape {x.shape[1 : 1 + rank]} cannot be reshaped to {sizes}") from None

    def expand(self, builder: Builder, site: Site, x: Node, shape: Node) -> Node:
        keeps_time = is_timed(site.result)
        held = size.multiply(*(builder.length(x, k) for k in range(keeps_time, len(x.space))))
        sizes = sizes_in(builder, shape, site.result.rank, least=-1)[keeps_time:]
        for length in (length for length in sizes if length != -1):
            builder.require(size.less(-1, length), "a tensor's size cannot be %ld", length)
        wanted = size.multiply(*(length for length in sizes if length != -1))
        if -1 not in sizes:
            builder.require(
                size.equal(held, wanted), "reshape has %ld values, but its shape holds %ld", held, wanted
            )
        else:
            divisor, stated = size.maximum(wanted, 1), shape_of(site.result)[keeps_time + sizes.index(-1)]
            fits = size.both(size.less(0, wanted), size.divides(divisor, held))
            builder.require(fits, "reshape has %ld values, which is no multiple of %ld", held, wanted)
            sizes[sizes.index(-1)] = stated if isinstance(stated, int) else size.floor_divide(held, divisor)
        return builder.reshape(x, sizes, keeps_time)


def _factors(sizes: Iterable[int | str | None]) -> tuple[int, Counter[str]]:
    sizes = list(sizes)
    return math.prod(n for n in sizes if isinstance(n, int)), Counter(n for n in sizes if isinstance(n, str))


def _fixed_end(type_: Type) -> list[int]:
    last = itertools.takewhile(lambda length: isinstance(length, int), reversed(shape_of(type_)))
    return [length for length in last if isinstance(length, int)][::-1]


def _regrouped(x: Sparsity, source: Type, result: Type) -> Sparsity:
    """The masks of the last axes, as far as their lengths are fixed and hold as many values in both."""
    blocks = [_fixed_end(source), _fixed_end(result)]
    count = math.lcm(math.prod(blocks[0]), math.prod(blocks[1]))
    if x.is_dense or not 0 < count <= _MOST_FLAGS:
        return Sparsity.of(result, masks.NONE if x.is_zero else masks.EVERY)
    flags: np.ndarray = np.ones(blocks[0], bool)
    for axis in range(-min(len(blocks[0]), 3), 0):
        flags &= masks.repeated(x.along(axis), flags.shape[axis]).reshape(-1, *[1] * (-1 - axis))
    flags = np.resize(flags, count).reshape(-1, *blocks[1])
    lines = {
        axis: np.asarray(np.moveaxis(flags, axis, 0).reshape(flags.shape[axis], -1).any(axis=1))
        for axis in range(1 - flags.ndim, 0)
    }
    return Sparsity.of(result, *(lines.get(axis, masks.EVERY) for axis in (-2, -1, -3)))
