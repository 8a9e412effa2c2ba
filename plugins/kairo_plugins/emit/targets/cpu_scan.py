"""A scan on the CPU: instances, and stretches of each one's time, are the lanes of a vector.

With enough instances, each is one stretch. Otherwise a first pass finds what each stretch does to
the states, a join gives each its true start, and a second pass computes the outputs. A filter that
forgets needs only the end of each stretch in the first pass, so it costs hardly more than one.
"""

import functools
from collections.abc import Sequence
from typing import Any

from kairo_plugins.emit.kernel import code, joining
from kairo_plugins.emit.kernel.joining import Matrices, Records
from kairo_plugins.emit.kernel.linear_system import LinearSystem
from kairo_plugins.emit.kernel.point import Point
from kairo_plugins.emit.kernel.tiles import Tiles
from kairo_plugins.emit.kernel.work import Compute
from kairo_plugins.emit.schedule.plan import BATCH, Step
from kairo_plugins.emit.schedule.planner import Target
from kairo_plugins.emit.schedule.storage import Buffer
from kairo_plugins.emit.targets.kernels import COLUMN, Draft, Kernels
from kairo_tool.api import F64, I64, Node, Size, constant, select, size

TILE = 256
"""Samples of each lane at a time."""
PITCH = TILE + 16
STEP = 4
"""Samples that are transposed at once. Each section of a cascade does them all before the next starts."""
MOST_LANES = 128
"""In all, which gives as many as 16 threads a task each."""
ENOUGH_INSTANCES = 32
LEVELS = 48
_STRETCH, _LANE, _PLACE = code.variable("stretch"), code.variable("lane"), code.variable("place")


class CpuScan:
    def __init__(self, target: Target, kernels: Kernels, job: Compute, lanes: int) -> None:
        self.target, self.kernels, self.job, self.lanes = target, kernels, job, lanes
        self.system = system = LinearSystem(job)
        self.tiles = Tiles(system, share=False)
        storage, order = job.storage, len(system.states)

        # A stretch must be long enough to pay for the powers of the matrix.
        shortest = max(TILE, order**3 // 2)
        wanted = size.select(
            size.less(BATCH, ENOUGH_INSTANCES), size.floor_divide(MOST_LANES, size.maximum(BATCH, 1)), 1
        )
        possible = size.minimum(wanted, size.floor_divide(job.columns, shortest))
        count = size.select(
            size.less(possible, lanes),
            size.maximum(possible, 1),
            size.multiply(size.floor_divide(possible, lanes), lanes),
        )
        worthwhile = size.both(size.less(2, size.multiply(BATCH, count)), size.less(4 * STEP, job.columns))
        self.naming = [storage.name(size.select(worthwhile, count, 0))]
        self.count = self.naming[0].variable
        self.naming.append(
            storage.name(
                size.multiply(
                    size.floor_divide(job.columns, size.multiply(size.maximum(self.count, 1), STEP)), STEP
                )
            )
        )
        self.length = self.naming[1].variable

        self.joins = size.less(1, self.count)
        self.room = size.select(size.less(BATCH, ENOUGH_INSTANCES), 1, 0)
        self.summaries = Records.reserve(
            storage, size.multiply(self.room, wanted), len(system.empty_summary())
        )
        self.starts, self.ends = (Records.reserve(storage, wanted, order) for _ in range(2))
        self.memory, self.settled = (Records.reserve(storage, 1, 1) for _ in range(2))

    def steps(self) -> Sequence[Step]:
        job, system, target, storage = self.job, self.system, self.target, self.job.storage
        steps: list[Step] = [*self.naming]
        transition = None
        if not system.varying:
            area = len(system.states) ** 2
            powers, transition = (
                Matrices.reserve(storage, size.multiply(self.room, n), area) for n in (LEVELS, 1)
            )
            steps.append(named := storage.name(size.ceil_log2(size.add(self.length, 1), LEVELS)))
            levels = named.variable
            steps += target.map(joining.Seed(storage, system, powers, when=self.joins))
            for work in (
                joining.Square(storage, system, powers, levels, when=self.joins),
                joining.Raise(storage, system, powers, levels, self.length, transition, when=self.joins),
                joining.Forget(storage, system, powers, levels, self.length, self.memory, when=self.joins),
            ):
                steps += target.sequential(work)
        join = joining.Join(
            storage, system, self.count, self.summaries, transition, self.starts, when=self.joins
        )
        return [
            *steps,
            self._pass(final=False),
            *target.sequential(join),
            self._pass(final=True),
            *target.sequential(joining.Settle(storage, system, self.count, self.ends, self.settled)),
            *target.sequential(joining.Resume(storage, job.kernel, self.settled, self.count, self.length)),
        ]

    def _pass(self, final: bool) -> Step:
        system, tiles, lanes = self.system, self.tiles, self.lanes
        draft = self.kernels.draft(self.job)
        point, printer = draft.point(), draft.part()
        carried = system.filled([None] * len(system.states)) if final else system.empty_summary()

        # Each lane's states and scalars pass between scalar and vector code through %words.
        words = Buffer("%words", 0, F64)
        scalars = self.job.evaluate(point, system.scalars)
        initial, skipped = self._start(point, carried, final)
        entering = [*initial, *(scalars[value] for value in system.scalars)]
        enter = printer.block(
            [
                code.Store(words, _LANE + k * lanes, (joining.to_word(value),))
                for k, value in enumerate(entering)
            ],
            [skipped],
        )
        vectors = [
            joining.from_word(draft.arguments.load(words, _late(k * lanes), 0, lanes), like)
            for k, like in enumerate(entering)
        ]
        given = dict(zip(system.scalars, vectors[len(carried) :], strict=True))
        core = draft.part()
        loop = draft.loop(
            "state", vectors[: len(carried)], functools.partial(self._advance, draft, given, final), core
        )
        keep = core.block(
            [
                code.Store(words, constant(k * lanes, I64), (joining.to_word(v),), lanes)
                for k, v in enumerate(loop.results)
            ]
        )

        leaving = draft.part()
        results = [
            joining.from_word(draft.arguments.load(words, _LANE + k * lanes), like)
            for k, like in enumerate(carried)
        ]
        leave = leaving.block((self.ends if final else self.summaries).stores(point, _STRETCH, results))
        values: dict[str, Any] = {
            "enter": f"{printer.prologue}\n{enter.text}",
            "skipped": enter.results[0],
            "feed": draft.run(lambda p: tiles.feed(p, _PLACE + COLUMN), draft.point(lanes)),
            "drain": draft.run(lambda p: tiles.drain(p, _PLACE + COLUMN), draft.point(lanes))
            if final
            else None,
            "core_prologue": core.prologue,
            "along": loop,
            "keep": keep,
            "leave": f"{leaving.prologue}\n{leave.text}",
            "tiles": tiles.sizes(lanes * PITCH, with_outputs=final) | {"%words": 8 * lanes * len(entering)},
        }
        total = size.multiply(BATCH, self.count)
        tasks = (
            size.ceil_divide(total, lanes)
            if final
            else size.select(self.joins, size.ceil_divide(total, lanes), 0)
        )
        sizes: dict[str, Size] = {"stretches": self.count, "length": self.length, "total": total}
        sizes |= {"lanes": lanes, "tile": TILE, "pitch": PITCH, "step": STEP}
        return draft.launch(
            "scan", tasks, sizes, label="scan" if final else "summarise", lanes=lanes, **values
        )

    def _start(self, point: Point, carried: Sequence[Node], final: bool) -> tuple[Sequence[Node], Node]:
        """What a lane starts with, and how many of its samples it may skip."""
        nothing = constant(0, I64)
        if final:
            joined = point.size(self.count) > 1
            pairs = zip(
                self.starts.load(point, _STRETCH, carried),
                joining.initial_states(self.system, point),
                strict=True,
            )
            return [select(joined, start, own) for start, own in pairs], nothing
        if self.system.varying:
            return carried, nothing
        return carried, (point.size(self.length) - self.memory.load(point, 0, [nothing])[0]) & -STEP

    def _advance(
        self, draft: Draft, scalars: dict[Node, Node], final: bool, summary: list[Node]
    ) -> tuple[list[code.Store], list[Node]]:
        system, lanes = self.system, self.lanes
        columns = {
            value: _transpose(
                [draft.arguments.load(tile, COLUMN + lane * PITCH, 0, STEP) for lane in range(lanes)]
            )
            for value, tile in self.tiles.inputs.items()
        }
        results = []
        for step in range(STEP):
            given = scalars | {value: samples[step].cast(value.dtype) for value, samples in columns.items()}
            summary, values = system.extend(summary, given)
            results.append(values)
        stores = [
            code.Store(tile, COLUMN + lane * PITCH, (row,), STEP)
            for value, tile in (self.tiles.outputs.items() if final else ())
            for lane, row in enumerate(
                _transpose_back([code.splat(values[value], lanes) for values in results])
            )
        ]
        return stores, summary


def _late(offset: int) -> Node:
    """An offset whose load is not lifted out of the loop over tiles, in which the memory changes."""
    return code.variable("c0", inner=True) + offset


def _transpose_halves(rows: Sequence[Node]) -> list[Node]:
    """Four vectors of eight are two 4x4 matrices side by side. Within each, x86 has single shuffles."""

    def weave(a: Node, b: Node, order: Sequence[int]) -> Node:
        return code.shuffle(a, b, [*order, *(k + 4 for k in order)])

    pairs = [
        [weave(a, b, order) for a, b in (rows[:2], rows[2:])] for order in ((0, 8, 1, 9), (2, 10, 3, 11))
    ]
    return [weave(a, b, order) for a, b in pairs for order in ((0, 1, 8, 9), (2, 3, 10, 11))]


def _transpose(rows: Sequence[Node]) -> list[Node]:
    """From four samples of each of eight lanes, to a vector for each sample."""
    return _transpose_halves([code.shuffle(rows[k], rows[k + 4], range(8)) for k in range(4)])


def _transpose_back(samples: Sequence[Node]) -> list[Node]:
    pairs = _transpose_halves(samples)
    return [code.shuffle(pair, pair, range(start, start + 4)) for start in (0, 4) for pair in pairs]
