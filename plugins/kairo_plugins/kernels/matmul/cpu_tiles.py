"""The innermost kernel of a matrix product on a CPU: tiles of the result, with their sums in registers."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from kairo_plugins.kernels.matmul.multiplication import LEFT, RIGHT, Multiplication
from kairo_tool.api import (
    BOOL,
    I32,
    I64,
    Buffer,
    Code,
    CpuCosts,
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
    select,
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
ROWS_AT_A_TIME = 48
NARROW_HEIGHT = 8
"""Of the tiles for the last few columns. Where there are fewer rows left, they have spare ones."""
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
    panel_pitch: Size
    """From one row of a panel to the next."""
    last_panel: Size | None
    """The last column at which one may start, if they may be the right factor as it lies in memory."""
    upcoming: Buffer
    """Where the sums or the results go, which is fetched meanwhile. Its stride is from row to row."""


@dataclass(frozen=True)
class _Shape:
    vector_bytes: int
    heights: tuple[int, ...]
    """The tallest serves first, and the others take the rows that are left."""
    vectors: int


def multiply_steps(emitter: CpuEmitter, product: Multiplication, operands: Operands) -> Sequence[plan.Step]:
    def launch(levels: tuple[Level, ...]) -> Sequence[plan.Step]:
        work, code = Work(product.storage), emitter.code()
        work.versions = levels
        _Tiles(code, product, operands, _shape(product, levels[-1])).write()
        return [emitter.launch(code, "product", 1, like=work)]

    return emitter.by_level(1, launch)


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


def is_packed_by_columns(product: Multiplication) -> bool:
    """Whether the left factor is, so that packing reads along the rows of what it is the transpose of."""
    return product.is_transposed(LEFT) and product.constant(LEFT) is None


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
        width, widest = size.round_up(self.operands.width, PANEL), self.lanes * self.shape.vectors
        # Each task starts on a multiple of the widest.
        known = size.round_up(self.product.columns, PANEL)
        is_known = isinstance(known, int) and not self.product.is_symmetric
        if not (is_known and size.less(known, widest) == 1):
            self._wide_tiles(code.size(width) & -widest)
        for count in (self.shape.vectors >> k for k in (1, 2)):
            columns = count * self.lanes
            if columns >= PANEL and not (
                is_known and size.remainder(size.floor_divide(known, columns), 2) == 0
            ):
                with (
                    code.when((code.size(width) & columns).differs(0)),
                    code.loop(0, self.operands.height, NARROW_HEIGHT) as row,
                ):
                    self._tile(row, code.size(width) & (-2 * columns), NARROW_HEIGHT, count)

    def _wide_tiles(self, width: Node) -> None:
        code = self.code
        top, rows = code.size(0), select(width > 0, code.size(self.operands.height), 0)
        for height in self.shape.heights:
            bottom = rows - apply("remainder", rows - top, height)
            with (
                code.loop(top, bottom, height) as row,
                code.loop(0, width, self.lanes * self.shape.vectors) as left,
            ):
                self._tile(row, left, height, self.shape.vectors)
            top = bottom

    def _tile(self, row: Node, left: Node, height: int, count: int) -> None:
        """It is `count` vectors wide. The first stretch of the inner axis stores its sums, and the others
        add."""
        code, operands, lanes = self.code, self.operands, self.lanes
        columns, panels = zip(*(self._vector(left, k * lanes) for k in range(count)), strict=True)
        places = [(row + y) * code.size(operands.sums.stride) + x for y in range(height) for x in columns]
        self._prefetch(row, left, height, count * lanes)
        sums = [code.variable(constant(0, self.product.dtype), lanes) for _ in places]
        with self._runs(row, left) as (start, stop), code.loop(start, stop) as k:
            down = k * code.size(operands.panel_pitch)
            right = [code.load(operands.panels, panel + down, 0, lanes) for panel in panels]
            pairs = itertools.product(self._left(row, height, k, count < self.shape.vectors), right)
            following = [vectors.multiply_add(*pair, total) for pair, total in zip(pairs, sums, strict=True)]
            code.assign(sums, following, self._next_rows(row, height, k))
        with code.when(code.size(operands.stretch) > 0):
            earlier = (code.load(operands.sums, place, 0, lanes) for place in places)
            code.assign(sums, list(map(operator.add, sums, earlier)))
        code.store(*(Store(operands.sums, at, (x,), lanes) for at, x in zip(places, sums, strict=True)))

    def _vector(self, left: Node, further: int) -> tuple[Node, Node]:
        """Its first column, and its offset in the panels."""
        code, operands, within = self.code, self.operands, further % PANEL
        x = left + (further - within)
        if operands.last_panel is not None:
            narrower = max(PANEL - self.lanes * self.shape.vectors, 0)
            x = apply("min", x, code.size(operands.last_panel) + narrower)
        offset = (x >> (PANEL.bit_length() - 1)) * code.size(operands.panels.stride) + (x & (PANEL - 1))
        return x + within, offset + within

    def _prefetch(self, row: Node, left: Node, height: int, width: int) -> None:
        code, line = self.code, CpuCosts.cache_line // self.product.dtype.size
        with code.loop(row, row + height) as y:
            start = y * code.size(self.operands.upcoming.stride) + left
            code.store(*(Prefetch(self.operands.upcoming, start + x) for x in range(0, width, line)))

    def _next_rows(self, row: Node, height: int, inner: Node) -> list[Store]:
        """Constant rows come from memory, so each turn fetches a little of those for the next tile."""
        rows, is_constant = self.operands.rows, self.product.constant(LEFT) is not None
        return [Prefetch(rows, (row + height) * PITCH + inner * (height + 1))] if rows and is_constant else []

    def _left(self, row: Node, height: int, inner: Node, has_spare: bool) -> Iterator[Node]:
        """A spare row repeats the last."""
        code, operands, product = self.code, self.operands, self.product
        last = code.size(operands.height) - 1
        if operands.rows:
            down, along = (1, ROWS_AT_A_TIME) if is_packed_by_columns(product) else (PITCH, 1)
            for y in range(height):
                own = apply("min", last - row, y) if has_spare else y
                yield code.load(operands.rows, (row * down + inner * along) + own * down)
            return
        start = code.size(operands.stretch) * DEPTH
        point = product.left_point(code, code.size(operands.row) + row, start + inner)
        for y in range(height):
            yield product.left.operand(point)
            point = product.left.next_row(point, row + y < last if has_spare else constant(True, BOOL))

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
