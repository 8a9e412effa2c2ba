"""A scan on the GPU, as a block scan.

A block takes a tile of one row into shared memory, and each thread summarises its own short stretch.
The block joins those in a few doubling steps. One launch does that to summarise each tile, a second
joins the tiles of each row in the same way, and a third repeats the first from each tile's true start
and then computes the outputs. So the input is read twice and the output written once.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from kairo_plugins.stages.emit.kernel import code, joining
from kairo_plugins.stages.emit.kernel.joining import Matrices, Records
from kairo_plugins.stages.emit.kernel.linear_system import LinearSystem, Matrix
from kairo_plugins.stages.emit.kernel.point import Point
from kairo_plugins.stages.emit.kernel.printer import Printer
from kairo_plugins.stages.emit.kernel.tiles import Tiles
from kairo_plugins.stages.emit.kernel.work import Compute
from kairo_plugins.stages.emit.schedule.plan import BATCH, Step
from kairo_plugins.stages.emit.schedule.planner import Target
from kairo_plugins.stages.emit.schedule.storage import Buffer
from kairo_plugins.stages.emit.targets.kernels import COLUMN, Draft, Kernels
from kairo_tool.api import F64, I64, Node, apply, constant, select, size

TILE_BITS, JOIN_BITS = 6, 8
"""Of the threads in a block."""
LONGEST_BITS = 5
"""Of a thread's stretch."""
MOST_ROUND_BITS = 32
SHORTEST_ROW = 256
ENOUGH_INSTANCES = 1 << 14
"""From here on, a thread for each instance fills the GPU, and does far less arithmetic."""

_THREAD, _TILE, _LEFT = code.variable("thread"), code.variable("tile"), code.variable("left")
_EXCHANGE = Buffer("%exchange", 0, F64)


class GpuScan:
    def __init__(self, target: Target, kernels: Kernels, job: Compute) -> None:
        self.target, self.kernels, self.job = target, kernels, job
        self.system = LinearSystem(job)
        self.tiles = Tiles(self.system, share=True)
        self.summary = self.system.empty_summary()
        self.order = len(self.system.states)
        self.bits = next(
            (b for b in range(LONGEST_BITS, 0, -1) if sum(self._shared(b).values()) <= kernels.shared_bytes),
            0,
        )
        self.tile = 1 << self.bits + TILE_BITS

    def _shared(self, bits: int) -> dict[str, int]:
        """A thread's row of a tile is one longer than its stretch, which spreads a warp over all banks."""
        return self.tiles.sizes((2**bits + 1) << TILE_BITS) | {
            _EXCHANGE.address: 8 * len(self.summary) << TILE_BITS
        }

    def steps(self) -> Sequence[Step]:
        job, system, storage, window = self.job, self.system, self.job.storage, self.job.window
        assert window
        few = size.less(BATCH, ENOUGH_INSTANCES)
        parallel = size.both(few, size.less(SHORTEST_ROW, job.columns))
        self.count = size.ceil_divide(job.columns, self.tile)
        round_bits = storage.name(
            size.ceil_log2(size.ceil_divide(self.count, 1 << JOIN_BITS), MOST_ROUND_BITS)
        )
        self.round_bits = round_bits.variable
        most = size.multiply(few, size.ceil_divide(size.subtract(window.end, window.origin), self.tile))
        self.summaries = Records.reserve(storage, most, len(self.summary))
        self.starts = Records.reserve(storage, most, self.order)

        steps: list[Step] = [round_bits]
        if not system.varying:
            tile_levels = self.bits + TILE_BITS
            self.powers = Matrices.reserve(
                storage, size.multiply(few, tile_levels + MOST_ROUND_BITS + JOIN_BITS), self.order**2
            )
            levels = size.add(
                size.select(size.less(1, self.count), size.add(self.round_bits, JOIN_BITS), 0), tile_levels
            )
            steps += self.target.map(joining.Seed(storage, system, self.powers, when=parallel))
            steps += self.target.window(
                joining.Square(storage, system, self.powers, levels, when=parallel), self.order
            )
        self.job = replace(job, when=parallel)
        steps += [self._pass(final=False), self._join(), self._pass(final=True)]
        return [*steps, *self.target.sequential(replace(job, when=size.subtract(1, parallel)))]

    def _pass(self, final: bool) -> Step:
        system, tiles, draft = self.system, self.tiles, self.kernels.draft(self.job)
        point, printer = draft.point(), draft.part()
        scalars = self.job.evaluate(point, system.scalars)
        place = _THREAD * (2**self.bits + 1) + COLUMN
        spread = (COLUMN - _LEFT) + ((COLUMN - _LEFT) >> self.bits)

        def advance(summary: list[Node], store: bool = False) -> tuple[list[code.Store], list[Node]]:
            given = {v: draft.arguments.load(tile, place).cast(v.dtype) for v, tile in tiles.inputs.items()}
            summary, values = system.extend(summary, scalars | given)
            return [
                code.Store(tile, place, (values[v],)) for v, tile in tiles.outputs.items() if store
            ], summary

        start = self.starts.load(point, _TILE, self.summary[: self.order]) if final else None
        values = self._block_scan(draft, printer, point, start, advance, TILE_BITS, constant(self.bits, I64))
        if start:
            rerun = values["rerun"] = draft.loop(
                "again", values.pop("start"), lambda s: advance(s, store=True), printer
            )
            values["conclude"] = printer.block(joining.final_stores(system, point, rerun.results))
        else:
            values["conclude"] = printer.block(self.summaries.stores(point, _TILE, values["join"].results))
        count = self.count if final else size.subtract(self.count, 1)
        return draft.launch(
            "scan",
            size.multiply(BATCH, count),
            {"tiles": count, "stretch": 2**self.bits},
            1 << TILE_BITS,
            label="scan" if final else "summarise",
            row_prologue=printer.prologue,
            feed=draft.run(lambda p: tiles.feed(p, spread), None),
            drain=draft.run(lambda p: tiles.drain(p, spread), None) if final else None,
            shared=self._shared(self.bits),
            **values,
        )

    def _join(self) -> Step:
        """A thread's stretch is now a run of tiles."""
        system, draft = self.system, self.kernels.draft(self.job)
        point, printer = draft.point(), draft.part()
        level = constant(self.bits + TILE_BITS, I64)
        index = (_THREAD << point.size(self.round_bits)) + COLUMN

        def advance(summary: list[Node], store: bool = False) -> tuple[list[code.Store], list[Node]]:
            later = self.summaries.load(point, index, self.summary)
            summary = system.combine(
                summary, later, self._matrix(point, later, level + joining.unhoistable(COLUMN))
            )
            return self.starts.stores(point, index + 1, summary) if store else [], summary

        start = joining.initial_states(system, point)
        values = self._block_scan(
            draft, printer, point, start, advance, JOIN_BITS, level + point.size(self.round_bits)
        )
        return draft.launch(
            "join",
            BATCH,
            {"summaries": size.subtract(self.count, 1), "round_bits": self.round_bits},
            1 << JOIN_BITS,
            label="join",
            rerun=draft.loop("again", values.pop("start"), lambda s: advance(s, store=True), printer),
            conclude=printer.block(self.starts.stores(point, 0, start)),
            row_prologue=printer.prologue,
            shared={_EXCHANGE.address: 8 * len(self.summary) << JOIN_BITS},
            **values,
        )

    def _matrix(self, point: Point, summary: Sequence[Node], level: Node) -> Matrix:
        """That of a stretch of `2 ** level` samples which has this summary."""
        return (
            self.system.split(summary)[1]
            if self.system.varying
            else self.powers.matrix(self.system, point, level)
        )

    def _block_scan(
        self,
        draft: Draft,
        printer: Printer,
        point: Point,
        start: Sequence[Node] | None,
        advance: Callable[[list[Node]], tuple[list[code.Store], list[Node]]],
        thread_bits: int,
        level: Node,
    ) -> dict[str, Any]:
        """Summarise each thread's stretch of `2 ** level` samples, and then all up to it. The first thread
        starts from `start`, so the states come out true; "start" is then each thread's own."""
        threads, is_first = 1 << thread_bits, _THREAD.equal(0)

        def publish(summary: Sequence[Node]) -> list[code.Store]:
            return [
                code.Store(_EXCHANGE, _THREAD + k * threads, (joining.to_word(v),))
                for k, v in enumerate(summary)
            ]

        def published_by(thread: Node) -> list[Node]:
            words = (
                draft.arguments.load(_EXCHANGE, apply("max", thread, 0) + k * threads)
                for k in range(len(self.summary))
            )
            return list(map(joining.from_word, words, self.summary))

        def double(own: list[Node]) -> tuple[list[code.Store], list[Node]]:
            earlier = _THREAD - (constant(1, I64) << COLUMN)
            combined = self.system.combine(
                published_by(earlier), own, self._matrix(point, own, level + COLUMN)
            )
            return [], [select(earlier >= 0, new, old) for new, old in zip(combined, own, strict=True)]

        first = self.system.empty_summary(start and [select(is_first, value, 0) for value in start])
        own = draft.loop("own", first, advance, printer)
        join = draft.loop("joined", own.results, double, printer)
        current = [
            code.variable(f"joined{k}", value.dtype, inner=True) for k, value in enumerate(self.summary)
        ]
        before = published_by(_THREAD + code.variable("c0", inner=True) - 1)
        return {
            "own": own,
            "join": join,
            "publish": printer.block(publish(current)),
            "publish_all": printer.block(publish(join.results)),
            "doublings": thread_bits,
            "start": [select(is_first, a, b) for a, b in zip(start or (), before, strict=False)],
        }
