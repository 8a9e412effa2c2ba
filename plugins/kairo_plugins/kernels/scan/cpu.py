"""A scan on the CPU: instances, and stretches of each one's time, are the lanes of a vector.

With enough instances, each is one stretch. Otherwise a first pass finds what each stretch does to
the states, a join gives each its true start, and a second pass computes the outputs. A filter that
forgets needs only the end of each stretch in the first pass, so it costs hardly more than one.
A recurrence that is not linear has only its instances for lanes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kairo_plugins.kernels.scan import joining, tensor_cycles
from kairo_plugins.kernels.scan.joining import Matrices, Records
from kairo_plugins.kernels.scan.linear_system import LinearSystem
from kairo_plugins.kernels.scan.phases import Phase, split_into_phases
from kairo_plugins.kernels.scan.recurrences import Method, Recurrence, Recurrences, shortest_delay
from kairo_plugins.kernels.scan.tiles import Tiles
from kairo_tool.api import (
    F64,
    I64,
    TASK,
    CpuEmitter,
    Group,
    Level,
    Node,
    Point,
    Store,
    Work,
    apply,
    constant,
    divided,
    plan,
    primitives,
    select,
    size,
    vectors,
)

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
SLOWEST_RATE_FOR_LANES = 4000


class CpuRecurrences(Recurrences[CpuEmitter]):
    processors = ("cpu",)

    def of_tensors(self, emitter: CpuEmitter, group: Group) -> Sequence[plan.Step]:
        return tensor_cycles.on_cpu(emitter, group)

    def with_states(self, emitter: CpuEmitter, work: Recurrence) -> Sequence[plan.Step]:
        """Instances can be lanes if all that they carry is in registers. At a slow rate it does not pay."""
        reads_own_past = (
            any(value.is_a(primitives.Tap) for value in work.nodes) or shortest_delay(work.nodes) > 0
        )
        is_slow = not work.positions or work.positions.timing.rate < SLOWEST_RATE_FOR_LANES
        if work.method is Method.SEQUENTIAL and (reads_own_past or is_slow):
            return emitter.sequential(work)
        return _Scan(emitter, work).steps()


class _Scan:
    def __init__(self, emitter: CpuEmitter, recurrence: Recurrence) -> None:
        self.emitter, self.recurrence, self.lanes, self.system = (
            emitter,
            recurrence,
            emitter.costs.lanes,
            LinearSystem(recurrence),
        )
        storage, order = recurrence.storage, len(self.system.states)

        self.splits = size.less(plan.BATCH, ENOUGH_INSTANCES) if self.system.joinable else 0
        self.most = size.select(self.splits, size.floor_divide(MOST_LANES, size.maximum(plan.BATCH, 1)), 1)
        self.count, self.length = storage.fresh_name(), storage.fresh_name()
        """The stretches of each instance, 0 if the work is too small for lanes; and their length."""
        self.joins = size.less(1, self.count)
        self.starts, self.ends = (Records.reserve(storage, self.most, order) for _ in range(2))
        self.memory, self.settled = (Records.reserve(storage, 1, 1) for _ in range(2))

    def steps(self) -> Sequence[plan.Step]:
        recurrence, storage, sequential = self.recurrence, self.recurrence.storage, self.emitter.sequential
        return [
            *self._cut(),
            *(self._find_starts() if self.system.joinable else ()),
            _Pass(self, self.ends, final=True).launch(),
            *sequential(joining.Settle(storage, self.system, self.count, self.ends, self.settled)),
            *sequential(
                joining.Resume(
                    storage, recurrence.body, recurrence.method, self.settled, self.count, self.length
                )
            ),
        ]

    def _cut(self) -> Sequence[plan.Step]:
        columns = self.recurrence.columns
        # A stretch must be long enough to pay for the powers of the matrix.
        shortest = max(TILE, len(self.system.states) ** 3 // 2)
        possible = size.maximum(size.minimum(self.most, size.floor_divide(columns, shortest)), 1)
        whole_vectors = size.subtract(possible, size.remainder(possible, self.lanes))
        count = size.select(whole_vectors, whole_vectors, possible)
        worthwhile = size.both(size.less(2, size.multiply(plan.BATCH, count)), size.less(4 * STEP, columns))
        steps = size.floor_divide(columns, size.multiply(size.maximum(self.count, 1), STEP))
        return [
            plan.Set(self.count, size.select(worthwhile, count, 0)),
            plan.Set(self.length, size.multiply(steps, STEP)),
        ]

    def _find_starts(self) -> Sequence[plan.Step]:
        system, storage, sequential = self.system, self.recurrence.storage, self.emitter.sequential
        summaries = Records.reserve(
            storage, size.multiply(self.splits, self.most), len(system.empty_summary())
        )
        steps: list[plan.Step] = []
        transition = None
        if not system.varying:
            area, length, joins = len(system.states) ** 2, self.length, self.joins
            powers = Matrices.reserve(storage, size.multiply(self.splits, LEVELS), area)
            transition = Matrices.reserve(storage, self.splits, area)
            levels = storage.name(size.ceil_log2(size.add(length, 1), LEVELS))
            steps = [
                levels,
                *self.emitter.map(joining.Seed(storage, system, powers, when=joins)),
                *sequential(joining.Square(storage, system, powers, levels.variable, when=joins)),
                *sequential(
                    joining.Raise(storage, system, powers, levels.variable, length, transition, when=joins)
                ),
                *sequential(
                    joining.Forget(storage, system, powers, levels.variable, length, self.memory, when=joins)
                ),
            ]
        join = joining.Join(storage, system, self.count, summaries, transition, self.starts, when=self.joins)
        return [*steps, _Pass(self, summaries, final=False).launch(), *sequential(join)]


@dataclass
class _AlongTime(Work):
    """What feeds the core, or what is made of its results, in one lane's tile."""

    recurrence: Recurrence
    at: Callable[[Point], list[Store]]

    def __post_init__(self) -> None:
        self.first, self.last, self.vectorises = (
            self.recurrence.first,
            self.recurrence.last,
            self.recurrence.vectorises,
        )

    def stores(self, point: Point) -> list[Store]:
        return self.at(point)


class _Pass:
    """A task has a stretch of some row in each lane, and goes through them a tile at a time: each lane's
    inputs, vectorised along time; the core, vectorised across the lanes; each lane's outputs."""

    def __init__(self, scan: _Scan, records: Records, final: bool) -> None:
        self.scan, self.records, self.final = scan, records, final
        self.recurrence, self.system, self.lanes, self.code = (
            scan.recurrence,
            scan.system,
            scan.lanes,
            scan.emitter.code(),
        )
        system, recurrence, storage = self.system, self.recurrence, self.recurrence.storage
        self.carried = system.filled([None] * len(system.states)) if final else system.empty_summary()
        self.phases = split_into_phases(system, PHASE_STATES, len(self.carried))
        self.tiles = Tiles(self.code, system, self.lanes * PITCH, outputs=final, share=False)
        arrays = sorted({array for phase in self.phases for array in phase.gives.values()})
        self.between = {array: self.code.array(F64, self.lanes * TILE) for array in arrays}
        self.words = self.code.array(F64, self.lanes * (len(self.carried) + len(system.scalars)))
        """Each lane's states and scalars pass between scalar and vector code through it."""

        def is_plain(value: Node) -> bool:
            return storage.homes[value].width == 1 and storage.positions(value) == recurrence.positions

        # Straight from memory, a long cascade computes while it waits. A short one would only have
        # all its lanes' rows, in and out, compete for the same cache sets.
        direct = len(self.phases) > 1
        self.stored = {v: v.operands[0] if v.is_a(primitives.Output) else v for v in recurrence.body.stored}
        self.reads = direct and all(
            storage.fusion.is_loaded(v, recurrence.body) and is_plain(v) for v in system.inputs
        )
        self.writes = direct and all(
            is_plain(v) and part in system.outputs for v, part in self.stored.items()
        )

    def launch(self) -> plan.Step:
        scan, code, emitter = self.scan, self.code, self.scan.emitter
        skipped = self._enter()
        with (
            emitter.stretches(code, skipped, code.size(scan.length)) as bounds,
            code.loop(*bounds, TILE) as done,
        ):
            samples = apply("min", code.size(scan.length) - done, TILE)
            if not self.reads:
                self._each_lane(self.tiles.feed, done, samples)
            for phase in self.phases:
                self._core(phase, done, samples)
            if self.final and not self.writes:
                self._each_lane(self.tiles.drain, done, samples)
        with code.loop(0, self.lanes) as lane:
            point, stretch = self._locate(lane)
            results = [self._word(lane + k * self.lanes, like) for k, like in enumerate(self.carried)]
            code.store(*self.records.stores(point, stretch, results))
        self.recurrence.versions = tuple(Level)
        tasks = size.ceil_divide(size.multiply(plan.BATCH, scan.count), self.lanes)
        name, when = ("scan", 1) if self.final else ("summarise", scan.joins)
        return emitter.launch(code, name, size.select(when, tasks, 0), like=self.recurrence)

    def _locate(self, lane: Node | int, ahead: Node | int = 0, lanes: int = 1) -> tuple[Point, Node]:
        """A point so far into a lane's stretch, and the stretch's number. Spare lanes of the last task repeat
        the last stretch, and so store nothing new."""
        code, count = self.code, self.code.size(self.scan.count)
        row, stretch = divided(
            apply("min", TASK * self.lanes + lane, code.size(plan.BATCH) * count - 1), count
        )
        start = code.size(self.recurrence.first) + stretch * code.size(self.scan.length)
        return self.recurrence.point(code, row, start + ahead, lanes), stretch

    def _enter(self) -> Node:
        """Sets what each lane starts with, and gives how many samples all of them may skip."""
        scan, code, nothing = self.scan, self.code, constant(0, I64)
        skipped = code.variable(code.size(scan.length))
        with code.loop(0, self.lanes) as lane:
            (point, stretch), initial, forgotten = self._locate(lane), self.carried, nothing
            if self.final:
                pairs = zip(
                    scan.starts.load(point, stretch, initial),
                    joining.initial_states(self.system, point),
                    strict=True,
                )
                initial = [select(point.size(scan.count) > 1, start, own) for start, own in pairs]
            elif not self.system.varying:
                forgotten = (point.size(scan.length) - scan.memory.load(point, 0, [nothing])[0]) & -STEP
            scalars = self.recurrence.evaluate(point, self.system.scalars)
            numbers = [*initial, *(scalars[value] for value in self.system.scalars)]
            stores = (self._put(lane + k * self.lanes, value) for k, value in enumerate(numbers))
            code.assign([skipped], [apply("min", skipped, forgotten)], stores)
        return skipped

    def _each_lane(self, stores: Callable[[Point, Node], list[Store]], done: Node, samples: Node) -> None:
        with self.code.loop(0, self.lanes) as lane:
            point, _ = self._locate(lane, done)
            left = point.coordinates[-1]
            work = _AlongTime(
                self.recurrence.storage,
                self.recurrence,
                lambda p: stores(p, (lane * PITCH - left) + p.coordinates[-1]),
            )
            self.scan.emitter.row(self.code, work, point.instance, left, left + samples, self.lanes)

    def _core(self, phase: Phase, done: Node, samples: Node) -> None:
        """Goes through a tile in order. Code that needs another phase's part of the summary is never
        printed."""
        code, lanes, count = self.code, self.lanes, len(self.carried)
        words = [
            self._word(code.size(k * lanes), like, lanes)
            for k, like in enumerate((*self.carried, *self.system.scalars))
        ]
        scalars = dict(zip(self.system.scalars, code.variables(words[count:]), strict=True))
        states = code.variables(words[k] for k in phase.states)
        with code.loop(0, samples, STEP) as column:
            points = [self._locate(lane, done + column, STEP)[0] for lane in range(lanes)]
            inputs = {
                v: _transpose([self._read(v, points[k], column + k * PITCH) for k in range(lanes)])
                for v in self.system.inputs
            }
            own, stores, results = states, list[Store](), []
            for step in range(STEP):
                place = (column + step) * lanes
                given = scalars | {value: each[step].cast(value.dtype) for value, each in inputs.items()}
                given |= {
                    v: code.load(self.between[k], place, 0, lanes).cast(v.dtype)
                    for v, k in phase.takes.items()
                }
                summary = dict(enumerate(words[:count])) | dict(zip(phase.states, own, strict=True))
                following, values = self.system.extend(list(summary.values()), given)
                own = [following[k] for k in phase.states]
                stores += [
                    Store(self.between[k], place, (values[v].cast(F64),), lanes)
                    for v, k in phase.gives.items()
                ]
                results.append(values)
            for value in phase.outputs if self.final else ():
                for k, row in enumerate(
                    _transpose_back([vectors.splat(values[value], lanes) for values in results])
                ):
                    stores += self._write(value, points[k], column + k * PITCH, row)
            code.assign(states, own, stores)
        code.store(
            *(self._put(code.size(k * lanes), value) for k, value in zip(phase.states, states, strict=True))
        )

    def _read(self, value: Node, point: Point, in_tile: Node) -> Node:
        return point.read(value) if self.reads else self.code.load(self.tiles.inputs[value], in_tile, 0, STEP)

    def _write(self, value: Node, point: Point, in_tile: Node, row: Node) -> list[Store]:
        if not self.writes:
            return [
                Store(self.tiles.outputs[value], in_tile, (row.cast(self.tiles.outputs[value].dtype),), STEP)
            ]
        homes = self.recurrence.storage.homes
        return [
            point.store(homes[v], v.space, self.recurrence.positions, [row])
            for v, part in self.stored.items()
            if part is value
        ]

    def _put(self, offset: Node, value: Node) -> Store:
        return Store(self.words, offset, (joining.to_word(value),), vectors.lanes_of(value))

    def _word(self, offset: Node, like: Node, lanes: int = 1) -> Node:
        return joining.from_word(self.code.load(self.words, offset, 0, lanes), like)


def _transpose_halves(rows: Sequence[Node]) -> list[Node]:
    """Four vectors of eight are two 4x4 matrices side by side. Within each, x86 has single shuffles."""

    def weave(a: Node, b: Node, order: Sequence[int]) -> Node:
        return vectors.shuffle(a, b, [*order, *(k + 4 for k in order)])

    pairs = [
        [weave(a, b, order) for a, b in (rows[:2], rows[2:])] for order in ((0, 8, 1, 9), (2, 10, 3, 11))
    ]
    return [weave(a, b, order) for a, b in pairs for order in ((0, 1, 8, 9), (2, 3, 10, 11))]


def _transpose(rows: Sequence[Node]) -> list[Node]:
    """From four samples of each of eight lanes, to a vector for each sample."""
    return _transpose_halves([vectors.shuffle(rows[k], rows[k + 4], range(8)) for k in range(4)])


def _transpose_back(samples: Sequence[Node]) -> list[Node]:
    pairs = _transpose_halves(samples)
    return [vectors.shuffle(pair, pair, range(start, start + 4)) for start in (0, 4) for pair in pairs]
