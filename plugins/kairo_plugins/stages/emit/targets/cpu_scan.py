"""A scan on the CPU: instances, and stretches of each one's time, are the lanes of a vector.

With enough instances, each is one stretch. Otherwise a first pass finds what each stretch does to
the states, a join gives each its true start, and a second pass computes the outputs. A filter that
forgets needs only the end of each stretch in the first pass, so it costs hardly more than one.
A recurrence that is not linear has only its instances for lanes.
"""

import functools
from collections.abc import Sequence
from typing import Any

from kairo_plugins.stages.emit.kernel import code, joining
from kairo_plugins.stages.emit.kernel.joining import Matrices, Records
from kairo_plugins.stages.emit.kernel.linear_system import LinearSystem
from kairo_plugins.stages.emit.kernel.phases import Phase, split_into_phases
from kairo_plugins.stages.emit.kernel.point import Point
from kairo_plugins.stages.emit.kernel.tiles import Tiles
from kairo_plugins.stages.emit.kernel.work import Compute
from kairo_plugins.stages.emit.schedule.plan import BATCH, Level, Set, Step
from kairo_plugins.stages.emit.schedule.planner import Target
from kairo_plugins.stages.emit.schedule.storage import Buffer
from kairo_plugins.stages.emit.targets.kernels import COLUMN, Draft, Kernels
from kairo_tool.api import F64, I64, Node, Size, apply, constant, select, size

TILE = 256
"""Samples of each lane at a time."""
PITCH = TILE + 16
STEP = 4
"""Samples that are transposed at once."""
PHASE_STATES = 4
MOST_LANES = 128
"""In all, which gives as many as 16 threads a task each."""
ENOUGH_INSTANCES = 32
LEVELS = 48
_STRETCH, _LANE, _PLACE, _FIRST_LANE, _DONE = map(
    code.variable, ("stretch", "lane", "place", "first_lane", "done")
)
_WORDS = Buffer("%words", 0, F64)


class CpuScan:
    def __init__(self, target: Target, kernels: Kernels, job: Compute, lanes: int) -> None:
        self.target, self.kernels, self.job, self.lanes = target, kernels, job, lanes
        self.system = LinearSystem(job)
        self.tiles = Tiles(self.system, share=False)
        storage, order = job.storage, len(self.system.states)

        self.splits = size.less(BATCH, ENOUGH_INSTANCES) if self.system.joinable else 0
        self.most = size.select(self.splits, size.floor_divide(MOST_LANES, size.maximum(BATCH, 1)), 1)
        self.count, self.length = storage.fresh_name(), storage.fresh_name()
        """The stretches of each instance, 0 if the work is too small for lanes; and their length."""
        self.joins = size.less(1, self.count)
        self.starts, self.ends = (Records.reserve(storage, self.most, order) for _ in range(2))
        self.memory, self.settled = (Records.reserve(storage, 1, 1) for _ in range(2))

    def steps(self) -> Sequence[Step]:
        job, storage, sequential = self.job, self.job.storage, self.target.sequential
        return [
            *self._cut(),
            *(self._find_starts() if self.system.joinable else ()),
            self._pass(self.ends, final=True),
            *sequential(joining.Settle(storage, self.system, self.count, self.ends, self.settled)),
            *sequential(joining.Resume(storage, job.kernel, self.settled, self.count, self.length)),
        ]

    def _cut(self) -> Sequence[Step]:
        columns = self.job.columns
        # A stretch must be long enough to pay for the powers of the matrix.
        shortest = max(TILE, len(self.system.states) ** 3 // 2)
        possible = size.maximum(size.minimum(self.most, size.floor_divide(columns, shortest)), 1)
        whole_vectors = size.subtract(possible, size.remainder(possible, self.lanes))
        count = size.select(whole_vectors, whole_vectors, possible)
        worthwhile = size.both(size.less(2, size.multiply(BATCH, count)), size.less(4 * STEP, columns))
        steps = size.floor_divide(columns, size.multiply(size.maximum(self.count, 1), STEP))
        return [
            Set(self.count, size.select(worthwhile, count, 0)),
            Set(self.length, size.multiply(steps, STEP)),
        ]

    def _find_starts(self) -> Sequence[Step]:
        system, storage, sequential = self.system, self.job.storage, self.target.sequential
        summaries = Records.reserve(
            storage, size.multiply(self.splits, self.most), len(system.empty_summary())
        )
        steps: list[Step] = []
        transition = None
        if not system.varying:
            area, length, joins = len(system.states) ** 2, self.length, self.joins
            powers = Matrices.reserve(storage, size.multiply(self.splits, LEVELS), area)
            transition = Matrices.reserve(storage, self.splits, area)
            levels = storage.name(size.ceil_log2(size.add(length, 1), LEVELS))
            steps = [
                levels,
                *self.target.map(joining.Seed(storage, system, powers, when=joins)),
                *sequential(joining.Square(storage, system, powers, levels.variable, when=joins)),
                *sequential(
                    joining.Raise(storage, system, powers, levels.variable, length, transition, when=joins)
                ),
                *sequential(
                    joining.Forget(storage, system, powers, levels.variable, length, self.memory, when=joins)
                ),
            ]
        join = joining.Join(storage, system, self.count, summaries, transition, self.starts, when=self.joins)
        return [*steps, self._pass(summaries, final=False), *sequential(join)]

    def _pass(self, records: Records, final: bool) -> Step:
        system, tiles, lanes = self.system, self.tiles, self.lanes
        self.job.versions = tuple(Level)
        draft = self.kernels.draft(self.job)
        point, entering, leaving = draft.point(), draft.part(), draft.part()
        carried = system.filled([None] * len(system.states)) if final else system.empty_summary()

        # Each lane's states and scalars pass between scalar and vector code through %words.
        scalars = self.job.evaluate(point, system.scalars)
        initial, skipped = self._start(point, carried, final)
        numbers = [*initial, *(scalars[value] for value in system.scalars)]
        enter = entering.block([_put(_LANE + k * lanes, value) for k, value in enumerate(numbers)], [skipped])
        results = [_get(draft, _LANE + k * lanes, like) for k, like in enumerate(carried)]
        leave = leaving.block(records.stores(point, _STRETCH, results))

        vectors = [_get(draft, _late(k * lanes), like, lanes) for k, like in enumerate(numbers)]
        phases = split_into_phases(system, PHASE_STATES, len(carried))
        # Straight from memory, a long cascade computes while it waits. A short one would only have
        # all its lanes' rows, in and out, compete for the same cache sets.
        core = _Core(self, draft, vectors, final, direct=len(phases) > 1)
        between = {
            _between(array).address: 8 * lanes * TILE for phase in phases for array in phase.gives.values()
        }
        values: dict[str, Any] = {
            "enter": f"{entering.prologue}\n{enter.text}",
            "skipped": enter.results[0],
            "phases": [core.loop(number, phase) for number, phase in enumerate(phases)],
            "leave": f"{leaving.prologue}\n{leave.text}",
            "tiles": tiles.sizes(lanes * PITCH, final) | between | {_WORDS.address: 8 * lanes * len(numbers)},
        }
        place = _PLACE + COLUMN
        values["feed"] = not core.reads and draft.run(lambda p: tiles.feed(p, place), draft.point(lanes))
        drains = final and not core.writes
        values["drain"] = drains and draft.run(lambda p: tiles.drain(p, place), draft.point(lanes))

        total = size.multiply(BATCH, self.count)
        tasks = size.select(1 if final else self.joins, size.ceil_divide(total, lanes), 0)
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


class _Core:
    """The loops that go through a tile in order, with a stretch in each lane."""

    def __init__(self, scan: CpuScan, draft: Draft, vectors: list[Node], final: bool, direct: bool) -> None:
        self.system, self.tiles, self.draft, self.final, self.lanes = (
            scan.system,
            scan.tiles,
            draft,
            final,
            scan.lanes,
        )
        job, storage, count = scan.job, scan.job.storage, len(vectors) - len(scan.system.scalars)
        self.summary, self.scalars = (
            vectors[:count],
            dict(zip(scan.system.scalars, vectors[count:], strict=True)),
        )

        def is_plain(value: Node) -> bool:
            return storage.homes[value].width == 1 and storage.window(value) == job.window

        self.reads = direct and all(
            storage.is_loaded(v, job.kernel) and is_plain(v) for v in self.system.inputs
        )
        parts = {value: value.operands[0] if value.op == "output" else value for value in job.kernel.stored}
        self.writes = direct and all(is_plain(v) and part in self.system.outputs for v, part in parts.items())
        self.stored = parts

        size_of, self.points = draft.arguments.size, []
        for lane in range(self.lanes):
            number = apply("min", _FIRST_LANE + lane, size_of(BATCH) * size_of(scan.count) - 1)
            instance, stretch = (apply(op, number, size_of(scan.count)) for op in ("quotient", "remainder"))
            start = size_of(job.first) + stretch * size_of(scan.length) + _DONE
            self.points.append(job.point(draft.arguments, instance, start + COLUMN, STEP))

    def loop(self, number: int, phase: Phase) -> dict[str, Any]:
        printer, initial = self.draft.part(), [self.summary[k] for k in phase.states]
        loop = self.draft.loop(f"phase{number}_", initial, functools.partial(self._advance, phase), printer)
        kept = zip(phase.states, loop.results, strict=True)
        keep = printer.block([_put(constant(k * self.lanes, I64), value) for k, value in kept])
        return {"prologue": printer.prologue, "along": loop, "keep": keep}

    def _advance(self, phase: Phase, own: list[Node]) -> tuple[list[code.Store], list[Node]]:
        """`own` is the phase's part of the summary. Code that needs any other part is never printed."""
        lanes, load = self.lanes, self.draft.arguments.load
        columns = {
            value: _transpose([self._read(value, k) for k in range(lanes)]) for value in self.system.inputs
        }
        stores, results = [], []
        for step in range(STEP):
            place = (COLUMN + step) * lanes
            given = self.scalars | {
                value: samples[step].cast(value.dtype) for value, samples in columns.items()
            }
            given |= {
                v: load(_between(array), place, 0, lanes).cast(v.dtype) for v, array in phase.takes.items()
            }
            summary = dict(enumerate(self.summary)) | dict(zip(phase.states, own, strict=True))
            following, values = self.system.extend(list(summary.values()), given)
            own = [following[k] for k in phase.states]
            stores += [
                code.Store(_between(k), place, (values[v].cast(F64),), lanes) for v, k in phase.gives.items()
            ]
            results.append(values)
        for value in phase.outputs if self.final else ():
            for lane, row in enumerate(
                _transpose_back([code.splat(values[value], lanes) for values in results])
            ):
                stores += self._write(value, lane, row)
        return stores, own

    def _read(self, value: Node, lane: int) -> Node:
        if self.reads:
            return self.points[lane].read(value)
        return self.draft.arguments.load(self.tiles.inputs[value], COLUMN + lane * PITCH, 0, STEP)

    def _write(self, value: Node, lane: int, row: Node) -> list[code.Store]:
        if not self.writes:
            tile = self.tiles.outputs[value]
            return [code.Store(tile, COLUMN + lane * PITCH, (row.cast(tile.dtype),), STEP)]
        job, homes = self.system.job, self.system.job.storage.homes
        return [
            self.points[lane].store(homes[v], v.space, job.window, [row])
            for v, part in self.stored.items()
            if part is value
        ]


def _put(offset: Node, value: Node) -> code.Store:
    return code.Store(_WORDS, offset, (joining.to_word(value),), code.lanes_of(value))


def _get(draft: Draft, offset: Node, like: Node, lanes: int = 1) -> Node:
    return joining.from_word(draft.arguments.load(_WORDS, offset, 0, lanes), like)


def _between(array: int) -> Buffer:
    return Buffer(f"%between{array}", 0, F64)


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
