"""The innermost kernel of a matrix product on a CPU: tiles of the result, with their sums in registers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kairo_plugins.stages.emit.kernel import code
from kairo_plugins.stages.emit.kernel.products import LEFT, RIGHT, Multiplication
from kairo_plugins.stages.emit.kernel.work import Work
from kairo_plugins.stages.emit.schedule import plan
from kairo_plugins.stages.emit.schedule.plan import Level, Step
from kairo_plugins.stages.emit.schedule.storage import Buffer
from kairo_plugins.stages.emit.targets.kernels import COLUMN, ROW, Draft, Kernels
from kairo_tool.api import I32, I64, Node, Size, apply, constant, masks, size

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
_LEFT_EDGE = code.variable("left")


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


def multiply_steps(kernels: Kernels, job: Multiplication, operands: Operands) -> Sequence[Step]:
    is_wide = takes_wide_tiles(job)
    versions = ((size.negate(is_wide), (Level.BASELINE, Level.AVX2)), (is_wide, (Level.AVX512,)))
    steps = []
    for when, levels in versions:
        work = Work(job.storage, when=when)
        work.name, work.versions = "product", levels
        steps.append(_Tiles(kernels.draft(work), job, operands, _shape(job, levels[-1])).launch())
    return steps


def takes_wide_tiles(job: Multiplication) -> Size:
    """Those of AVX-512, unless most of their columns would be spare."""
    return size.both(size.equal(plan.LEVEL, Level.AVX512.value), size.less(WIDEST // 2, job.columns))


def reads_in_place(job: Multiplication) -> bool:
    """Whether the left factor's rows already lie in memory. Few at a time do not crowd a set of the cache."""
    factor = job.product.value.operands[LEFT]
    is_plain = job.storage.is_loaded(factor, job.left.kernel) or (
        factor.op == "take" and not job.gathers_columns(LEFT)
    )
    is_few = job.tiles is None or job.sparse == LEFT
    return (
        is_plain
        and is_few
        and job.constant(LEFT) is None
        and job.factor_dtype is job.dtype
        and not job.left.window
    )


def _shape(job: Multiplication, level: Level) -> _Shape:
    """Three quarters of the registers hold sums. A tile must lie within one of the sparse factor's."""
    side = None if job.tiles is None else job.sparse
    if level is not Level.AVX512:
        return _Shape(32, (4, 1) if side == LEFT else (6, 4, 1), 2)
    if side == RIGHT and job.dtype.size == 4:
        return _Shape(64, (24, 8, 1), 1)
    if side == RIGHT:
        return _Shape(64, (12, 4, 1), 2)
    return _Shape(64, (4, 1) if side == LEFT else (6, 2, 1), 4)


@dataclass
class _Tiles:
    draft: Draft
    job: Multiplication
    operands: Operands
    shape: _Shape

    def launch(self) -> plan.Launch:
        self.lanes = self.shape.vector_bytes // self.job.dtype.size
        sizes = {
            "height": self.operands.height,
            "width": self.operands.width,
            "step": self.lanes * self.shape.vectors,
        }
        return self.draft.launch(
            "product", 1, sizes, tiles=[self._tile(height) for height in self.shape.heights]
        )

    def _tile(self, height: int) -> dict[str, Any]:
        draft, operands, lanes, printer = self.draft, self.operands, self.lanes, self.draft.part()
        load, named = draft.arguments.load, draft.arguments.size
        columns = [_LEFT_EDGE + k * lanes for k in range(self.shape.vectors)]
        panels = [
            (x >> (PANEL.bit_length() - 1)) * named(operands.panels.stride) + (x & (PANEL - 1))
            for x in columns
        ]
        places = [(ROW + y) * named(operands.sums.stride) + x for y in range(height) for x in columns]

        def advance(sums: list[Node]) -> tuple[list[code.Store], list[Node]]:
            right = [load(operands.panels, panel + COLUMN * PANEL, 0, lanes) for panel in panels]
            left = [self._left(y, COLUMN) for y in range(height)]
            pairs = ((a, b) for a in left for b in right)
            return [], [code.multiply_add(*pair, total) for pair, total in zip(pairs, sums, strict=True)]

        def added(totals: Sequence[Node], to_earlier: bool) -> list[code.Store]:
            return [
                code.Store(
                    operands.sums,
                    place,
                    (total + load(operands.sums, place, 0, lanes) if to_earlier else total,),
                    lanes,
                    waits=True,
                )
                for place, total in zip(places, totals, strict=True)
            ]

        zeros = [code.splat(constant(0, self.job.dtype), lanes)] * len(places)
        carried = [code.variable(f"run{k}", self.job.dtype, lanes, inner=True) for k in range(len(places))]
        count, start, stop = self._runs()
        runs = draft.loop("run", zeros, lambda sums: ([], sums), printer)
        sums = draft.loop("sum", carried, advance, printer)
        pointer = draft.arguments.pointer(operands.sums)
        ahead = printer.block([code.prefetch(pointer, self.job.dtype, place) for place in places])
        values = {
            "count": printer.block(results=[count]).results[0],
            "bounds": printer.block(results=[start, stop]),
            "is_first": printer.block(results=[named(operands.stretch).equal(0)]).results[0],
        }
        saves = [draft.part() for _ in range(2)]
        save, add = ((p.block(added(runs.results, k == 1)).text, p.prologue) for k, p in enumerate(saves))
        return values | {
            "height": height, "prologue": printer.prologue, "ahead": ahead, "runs": runs, "sums": sums,
            "save": f"{save[1]}\n{save[0]}", "add": f"{add[1]}\n{add[0]}",
        }  # fmt: skip

    def _left(self, y: int, inner: Node) -> Node:
        arguments, operands, job = self.draft.arguments, self.operands, self.job
        if operands.rows:
            return arguments.load(operands.rows, (ROW * PITCH + inner) + y * PITCH)
        row, start = arguments.size(operands.row) + ROW + y, arguments.size(operands.stretch) * DEPTH
        return job.left.value(job.left_point(arguments, row, start + inner))

    def _runs(self) -> tuple[Node, Node, Node]:
        """How many runs of inner positions count for a tile, and where the one of the number `%run` lies."""
        job, operands, arguments = self.job, self.operands, self.draft.arguments
        depth = arguments.size(operands.depth)
        if job.tiles is None:
            return constant(1, I64), constant(0, I64), depth
        table = _run_table(job.tiles)
        position = arguments.size(operands.first_tile) + (ROW if job.sparse == LEFT else _LEFT_EDGE)
        line = position >> (masks.TILE.bit_length() - 1)
        entry = (line * table.shape[1] + arguments.size(operands.stretch)) * _RUNS
        buffer, run = job.packed(table, I32), code.variable("number", inner=True)
        count, start, stop = (
            arguments.load(buffer, entry + k).cast(I64) for k in (0, 2 * run + 1, 2 * run + 2)
        )
        return count, start, apply("min", stop, depth)


def _run_table(tiles: np.ndarray) -> np.ndarray:
    each = DEPTH // masks.TILE
    stretches = np.pad(tiles, ((0, 0), (0, -tiles.shape[1] % each))).reshape(len(tiles), -1, each)
    table = np.zeros((*stretches.shape[:2], _RUNS), np.int32)
    for place in np.ndindex(stretches.shape[:2]):
        edges = np.flatnonzero(np.diff(stretches[place], prepend=False, append=False))
        table[place][: 1 + len(edges)] = len(edges) // 2, *edges * masks.TILE
    return table
