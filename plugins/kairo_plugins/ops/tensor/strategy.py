"""Chooses how a matrix product is computed, from what is known of its zeros."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kairo_tool.api import F16, Cost, Element, Scalar, Site, Sparsity, Tensor, common_type, masks

Mask = masks.Mask
GATHER = 16
"""What moving one value to another column costs, in multiply-adds."""
COPY = 4
"""The same for a value of a row that moves whole."""
ENTRY = 5
"""What a multiply-add costs whose factor is an entry of a list, and not part of a tile: from 2 with many
rows to 8 with one."""
LINE = 24
"""What such a product pays for each value of the other factor, and of the result."""
ASSUMED_LENGTH = 256
"""Of an axis that is sized at run time."""
MOST_RUNS = 16
"""In a pattern on such an axis. The plan counts each."""
AXES = ("rows", "inner", "columns")


@dataclass(frozen=True)
class Product:
    """`a @ b`, with a `b` of one axis as a column."""

    a: Sparsity
    b: Sparsity

    @classmethod
    def at(cls, site: Site, a: Sparsity, b: Sparsity) -> "Product":
        if min(factor.rank for factor in site.types.values()) == 1:
            a, b = (replace(factor, planes=masks.EVERY) for factor in (a, b))
        return cls(a, b.transposed() if site.types["b"].rank == 1 else b)

    @property
    def lengths(self) -> tuple[int | None, int | None, int | None]:
        (m, k), (depth, n) = self.a.shape, self.b.shape
        return m, depth if k is None else k, n

    def inner(self, wanted: Sparsity) -> Mask:
        """The terms that can add to those rows and columns of the result."""
        a = _only_lines(self.a.transposed(), wanted.rows)
        return masks.both(a, _only_lines(self.b, wanted.cols), self.lengths[1])

    def result(self) -> Sparsity:
        (m, k, n), a, b = self.lengths, self.a, self.b
        inner = masks.both(a.cols, b.rows, k)
        if not inner.any():
            return Sparsity((m, n), masks.NONE, masks.NONE)
        rows, cols, tiles = _only_lines(a, inner), _only_lines(b.transposed(), inner), None
        if m and k and n and not (a.tiles is None and b.tiles is None):
            tiles = a.tile_flags((m, k)).astype(np.float32) @ b.tile_flags((k, n)) > 0
        return Sparsity((m, n), rows, cols, tiles, planes=a.planes & b.planes).normalised()


def _only_lines(factor: Sparsity, cols: Mask) -> Mask:
    """The rows that may not be zero within those columns."""
    (m, n), values = factor.shape, factor.constant
    if cols.all() or not (m and n):
        return factor.rows
    if values is not None and np.atleast_2d(values).shape == (m, n):
        return masks.both(
            factor.rows, (np.atleast_2d(values) != 0)[:, masks.repeated(cols, n)].any(axis=1), m
        )
    if factor.tiles is None:
        return factor.rows
    return masks.both(
        factor.rows, factor.tiles[:, masks.by_tile(cols, n)].any(axis=1).repeat(masks.TILE)[:m], m
    )


def as_matrix(site: Site, result: Sparsity) -> Sparsity:
    """A factor of one axis leaves the result without its rows or its columns. This puts them back."""
    if min(factor.rank for factor in site.types.values()) > 1:
        return result
    row = Sparsity((1, result.shape[1]), result.rows, result.cols).normalised()
    return row.transposed() if site.types["b"].rank == 1 else row


def needed(site: Site) -> tuple[Mask, Mask, Mask]:
    """The rows, inner positions and columns that count."""
    wanted = as_matrix(site, site.known.live & site.known.result)
    return wanted.rows, Product.at(site, *site.known.operands).inner(wanted), wanted.cols


def needed_planes(site: Site) -> Mask:
    """The products of a stack that count."""
    return as_matrix(site, site.known.live & site.known.result).planes


@dataclass(frozen=True)
class Strategy:
    needed: tuple[Mask, Mask, Mask]
    picked: tuple[Mask, Mask, Mask]
    """The rows, inner positions and columns that the kernel gets."""
    sparse: int = 0
    """The factor whose tiles are skipped, or that is 2:4."""
    tiles: np.ndarray | None = None
    two_of_four: bool = False
    is_dot: bool = False
    entries: float | None = None
    """If a CPU goes through the sparse factor entry by entry: the share of those picked that are not zero."""

    @property
    def is_zero(self) -> bool:
        return not all(mask.any() for mask in self.needed)


def choose(site: Site) -> Strategy:
    strategy = _by_pattern(site)
    if strategy.is_dot or strategy.is_zero or is_f16(site) or site.types["b"].rank != 2:
        return strategy
    for side, factor in enumerate(site.known.operands):
        if (
            factor.constant is not None
            and factor.constant.ndim == 2
            and (strategy.tiles is None or side == strategy.sparse)
        ):
            lines = (
                masks.repeated(mask, n)
                for mask, n in zip(strategy.picked[side:], factor.constant.shape, strict=False)
            )
            entries = (factor.constant != 0)[np.ix_(*lines)]
            price = ENTRY * entries.mean() + LINE * sum(1 / max(n, 1) for n in entries.shape)
            if price < (1 if strategy.tiles is None else strategy.tiles.mean()):
                return replace(strategy, sparse=side, entries=float(entries.mean()))
    return strategy


def _by_pattern(site: Site) -> Strategy:
    product, counting = Product.at(site, *site.known.operands), needed(site)
    factors, is_dot = (product.a, product.b), product.b.shape[1] == 1
    tiled = [k for k, factor in enumerate(factors) if factor.tiles is not None]
    if tiled and not is_dot:
        # Whole tiles are picked, so that those which are left stay whole.
        sparse = min(tiled, key=lambda k: factors[k].density)
        coarse = [
            _whole_tiles(mask, n) if k - sparse in (0, 1) else mask
            for k, (mask, n) in enumerate(zip(counting, product.lengths, strict=True))
        ]
        picked, tiles = _worth_picking(site, product, coarse), np.asarray(factors[sparse].tiles)
        for axis in (0, 1):
            tiles = tiles.compress(
                masks.by_tile(picked[sparse + axis], product.lengths[sparse + axis] or 0), axis
            )
        return Strategy(counting, picked, sparse, tiles)
    rows, inner, columns = _worth_picking(site, product, list(counting))
    halves = [k for k, factor in enumerate(factors) if factor.has_two_of_four(1 - k)]
    # Picking inner positions would break the groups up, so it must save at least as much as they do.
    if halves and is_f16(site) and not is_dot and inner.mean() > 0.5:
        return Strategy(counting, (rows, masks.EVERY, columns), halves[0], two_of_four=True)
    return Strategy(counting, (rows, inner, columns), is_dot=is_dot)


def is_f16(site: Site) -> bool:
    return working_element(site).dtype is F16


def working_element(site: Site) -> Element:
    return common_type([Scalar(t.element, strength=t.strength) for t in site.types.values()]).element


def _whole_tiles(mask: Mask, length: int | None) -> Mask:
    assert length
    return masks.fitted(masks.by_tile(mask, length).repeat(masks.TILE)[:length], length)


def _worth_picking(site: Site, product: Product, counting: list[Mask]) -> tuple[Mask, Mask, Mask]:
    """Leaving positions out saves their products, but the factors must be gathered and the result spread."""
    m, k, n = (ASSUMED_LENGTH if length is None else length for length in product.lengths)
    moves_a, moves_b = (factor.constant is None for factor in (product.a, product.b))
    if site.types["b"].rank == 2 and site.types["a"].rank == 1:
        m = ASSUMED_LENGTH  # the instances are its rows
    rows, inner, columns = (float(mask.mean()) for mask in counting)
    gains = (
        (1 - rows) * k - COPY,
        (1 - inner) * n - GATHER * inner * moves_a,
        (1 - columns) * k * m - GATHER * (m + columns * k * moves_b),
    )
    frames = site.types["a"].frame_rate and site.types["a"].rank == 2
    picked = [
        mask if gain > 0 and (length is not None or _runs(mask) <= MOST_RUNS) else masks.EVERY
        for mask, gain, length in zip(counting, gains, product.lengths, strict=True)
    ]
    return masks.EVERY if frames else picked[0], picked[1], picked[2]


def _runs(mask: Mask) -> int:
    return int(np.count_nonzero(np.diff(mask, prepend=False, append=False))) // 2


def cost(site: Site) -> Cost:
    strategy, lengths = choose(site), Product.at(site, *site.known.operands).lengths
    leading = site.result.shape[:-2] if isinstance(site.result, Tensor) else ()
    sizes = [n for n in (*lengths, *leading) if isinstance(n, int)]
    flops = 2 * math.prod(sizes) if len(sizes) == 3 + len(leading) else None
    if strategy.is_zero:
        return Cost("none", "all of it is zero, or not needed", 0.0, flops)
    share, kernels, reasons = math.prod(float(mask.mean()) for mask in strategy.picked), list[str](), []
    for name, counting, picked in zip(AXES, strategy.needed, strategy.picked, strict=True):
        if not picked.all():
            kernels = ["compacted"]
            reasons.append(f"{name}: {picked.mean():.0%} are kept")
        elif not counting.all():
            reasons.append(
                f"{name}: {counting.mean():.0%} are needed, but leaving the others out would not pay"
            )
    if not (planes := needed_planes(site)).all() and not strategy.is_dot:
        share, kernels = share * float(planes.mean()), ["compacted"]
        reasons.append(f"planes: {planes.mean():.0%} are kept")
    factor = ("left", "right")[strategy.sparse]
    if strategy.entries is not None:
        share *= strategy.entries
        kernels.append("entries")
        reasons.append(
            f"{1 - strategy.entries:.0%} of the {factor} factor's values are zero, which a CPU skips"
        )
    elif strategy.tiles is not None:
        share *= float(strategy.tiles.mean())
        kernels.append("tiles")
        reasons.append(f"{1 - strategy.tiles.mean():.0%} of the {factor} factor's 16x16 tiles are zero")
    if strategy.two_of_four:
        share /= 2
        kernels.append("2:4")
        reasons.append(f"the {factor} factor is 2:4, which a GPU uses from sm_80 on")
    elif any(factor.groups for factor in site.known.operands):
        reasons.append("N:M saves work only as 2:4 in f16, along the inner axis")
    kernels += ["dot"] * strategy.is_dot
    return Cost(" + ".join(kernels) or "dense", "; ".join(reasons) or "no zero is proven", share, flops)
