"""The innermost kernel of a matrix product on a CPU: tiles of the result, with their sums in registers."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from kairo_plugins.kernels.matmul.multiplication import LEFT, RIGHT, Multiplication
from kairo_tool.api import (
    I32,
    I64,
    Buffer,
    Code,
    CpuEmitter,
    Level,
    Node,
    Prefetch,
    Size,
    Store,
    Work,
    apply,
    constant,
    masks,
    plan,
    primitives,
    size,
    vectors,
)

PANEL = masks.TILE
WIDEST = 4 * PANEL
"""Of a tile."""
DEPTH = 256
"""Of a stretch of the inner axis. Each is summed by itself, which also keeps the error of a long sum
small."""
PITCH = DEPTH + PANEL
"""From one packed row to the next."""
_RUNS = 1 + DEPTH // masks.TILE
"""The numbers that describe a stretch's runs of tiles: their count, then each one's start and stop."""


@dataclass(frozen=True)
class Operands:
    rows: Buffer | None
    """None if they are read where they lie."""
    row: Size
    """The first one's number in the factor."""
    panels: Buffer
    sums: Buffer
    """The strides of these two are from panel to panel, and from row to row."""
    height: Size
    width: Size
    depth: Size
    stretch: Size
    first_tile: Size
    """The sparse factor's first row or column here."""


@dataclass(frozen=True)
class _Shape:
    vector_bytes: int
    heights: tuple[int, ...]
    """The tallest serves first, and the others take the rows that are left."""
    vectors: int


def multiply_steps(emitter: CpuEmitter, product: Multiplication, operands: Operands) -> Sequence[plan.Step]:
    is_wide = takes_wide_tiles(product)
    versions = ((size.negate(is_wide), (Level.BASELINE, Level.AVX2)), (is_wide, (Level.AVX512,)))
    steps = []
    for when, levels in versions:
        work = Work(product.storage, when=when)
        work.versions, code = levels, emitter.code()
        _Tiles(code, product, operands, _shape(product, levels[-1])).write()
        steps.append(emitter.launch(code, "product", 1, like=work))
    return steps


def takes_wide_tiles(product: Multiplication) -> Size:
    """Those of AVX-512, unless most of their columns would be spare."""
    return size.both(size.equal(plan.LEVEL, Level.AVX512.value), size.less(WIDEST // 2, product.columns))


def reads_in_place(product: Multiplication) -> bool:
    """Whether the left factor's rows already lie in memory. Few at a time do not crowd a set of the cache."""
    factor = product.value.operands[LEFT]
    is_plain = product.storage.fusion.is_loaded(factor, product.left.body) or (
        factor.is_a(primitives.Take) and not product.gathers_columns(LEFT)
    )
    is_few = product.tiles is None or product.sparse == LEFT
    return (
        is_plain
        and is_few
        and product.constant(LEFT) is None
        and product.factor_dtype is product.dtype
        and not product.left.positions
    )


def _shape(product: Multiplication, level: Level) -> _Shape:
    """Three quarters of the registers hold sums. A tile must lie within one of the sparse factor's."""
    side = None if product.tiles is None else product.sparse
    if level is not Level.AVX512:
        return _Shape(32, (4, 1) if side == LEFT else (6, 4, 1), 2)
    if side == RIGHT and product.dtype.size == 4:
        return _Shape(64, (24, 8, 1), 1)
    if side == RIGHT:
        return _Shape(64, (12, 4, 1), 2)
    return _Shape(64, (4, 1) if side == LEFT else (6, 2, 1), 4)


@dataclass
class _Tiles:
    """Packed rows times panels. Each height of tile takes as many of the rows that are left as it can."""

    code: Code
    product: Multiplication
    operands: Operands
    shape: _Shape

    def write(self) -> None:
        code, self.lanes = self.code, self.shape.vector_bytes // self.product.dtype.size
        top, rows = code.size(0), code.size(self.operands.height)
        for height in self.shape.heights:
            bottom = rows - apply("remainder", rows - top, height)
            with (
                code.loop(top, bottom, height) as row,
                code.loop(0, self.operands.width, self.lanes * self.shape.vectors) as left,
            ):
                self._tile(row, left, height)
            top = bottom

    def _tile(self, row: Node, left: Node, height: int) -> None:
        """The first stretch of the inner axis stores its sums, and the others add."""
        code, operands, lanes = self.code, self.operands, self.lanes
        columns = [left + k * lanes for k in range(self.shape.vectors)]
        panels = [
            (x >> (PANEL.bit_length() - 1)) * code.size(operands.panels.stride) + (x & (PANEL - 1))
            for x in columns
        ]
        places = [(row + y) * code.size(operands.sums.stride) + x for y in range(height) for x in columns]
        code.store(*(Prefetch(operands.sums, place) for place in places))
        sums = [code.variable(constant(0, self.product.dtype), lanes) for _ in places]
        with (
            self._runs(row, left) as (start, stop),
            code.loop(start, stop, unroll=4 if height == self.shape.heights[0] else None) as inner,
        ):
            right = [code.load(operands.panels, panel + inner * PANEL, 0, lanes) for panel in panels]
            pairs = itertools.product([self._left(row, y, inner) for y in range(height)], right)
            code.assign(
                sums, [vectors.multiply_add(*pair, total) for pair, total in zip(pairs, sums, strict=True)]
            )
        with code.when(code.size(operands.stretch).equal(0)):
            for place, total in zip(places, sums, strict=True):
                code.store(Store(operands.sums, place, (total,), lanes))
        with code.otherwise():
            for place, total in zip(places, sums, strict=True):
                code.store(
                    Store(operands.sums, place, (total + code.load(operands.sums, place, 0, lanes),), lanes)
                )

    def _left(self, row: Node, y: int, inner: Node) -> Node:
        code, operands, product = self.code, self.operands, self.product
        if operands.rows:
            return code.load(operands.rows, (row * PITCH + inner) + y * PITCH)
        start = code.size(operands.stretch) * DEPTH
        return product.left.operand(
            product.left_point(code, code.size(operands.row) + row + y, start + inner)
        )

    @contextmanager
    def _runs(self, row: Node, left: Node) -> Iterator[tuple[Node, Node]]:
        """Goes through the runs of inner positions that count for a tile."""
        product, operands, code = self.product, self.operands, self.code
        depth = code.size(operands.depth)
        if product.tiles is None:
            yield code.size(0), depth
            return
        table = _run_table(product.tiles)
        line = (code.size(operands.first_tile) + (row if product.sparse == LEFT else left)) >> (
            masks.TILE.bit_length() - 1
        )
        buffer, entry = (
            product.packed(table, I32),
            (line * table.shape[1] + code.size(operands.stretch)) * _RUNS,
        )
        with code.loop(0, code.load(buffer, entry).cast(I64)) as run:
            start, stop = (code.load(buffer, entry + (2 * run + k)).cast(I64) for k in (1, 2))
            yield start, apply("min", stop, depth)


def _run_table(tiles: np.ndarray) -> np.ndarray:
    each = DEPTH // masks.TILE
    stretches = np.pad(tiles, ((0, 0), (0, -tiles.shape[1] % each))).reshape(len(tiles), -1, each)
    table = np.zeros((*stretches.shape[:2], _RUNS), np.int32)
    for place in np.ndindex(stretches.shape[:2]):
        edges = np.flatnonzero(np.diff(stretches[place], prepend=False, append=False))
        table[place][: 1 + len(edges)] = len(edges) // 2, *edges * masks.TILE
    return table
