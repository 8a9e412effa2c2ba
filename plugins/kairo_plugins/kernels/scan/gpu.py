"""A scan on the GPU, as a block scan.

A block takes a tile of one row into shared memory, and each thread summarises its own short stretch.
The block joins those in a few doubling steps. One launch does that to summarise each tile, and a second
joins the tiles of each row in the same way. A third joins the stretches' summaries again, from each tile's
true start, and then computes the outputs. So the input is read twice and the output written once.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from kairo_plugins.kernels.scan import joining, tensor_cycles
from kairo_plugins.kernels.scan.joining import Matrices, Records
from kairo_plugins.kernels.scan.linear_system import LinearSystem, Matrix
from kairo_plugins.kernels.scan.recurrences import Method, Recurrence, Recurrences
from kairo_plugins.kernels.scan.tiles import Tiles
from kairo_tool.api import (
    BLOCK,
    F64,
    I64,
    THREAD,
    Code,
    GpuEmitter,
    Group,
    Node,
    Point,
    Store,
    apply,
    constant,
    divided_in_32_bits,
    plan,
    select,
    share,
    size,
)

TILE_BITS, JOIN_BITS = 6, 8
"""Of the threads in a block."""
LONGEST_BITS = 6
"""Of a thread's stretch."""
MOST_ROUND_BITS = 32
SHORTEST_ROW = 256


class GpuRecurrences(Recurrences[GpuEmitter]):
    processors = ("gpu",)

    def of_tensors(self, emitter: GpuEmitter, group: Group) -> Sequence[plan.Step]:
        return tensor_cycles.on_gpu(emitter, group)

    def with_states(self, emitter: GpuEmitter, work: Recurrence) -> Sequence[plan.Step]:
        return emitter.sequential(work) if work.method is Method.SEQUENTIAL else _Scan(emitter, work).steps()


class _Scan:
    def __init__(self, emitter: GpuEmitter, recurrence: Recurrence) -> None:
        self.emitter, self.recurrence, self.system = emitter, recurrence, LinearSystem(recurrence)
        self.summary = self.system.empty_summary()
        self.order = len(self.system.states)
        self.bits = next((bits for bits in range(LONGEST_BITS, 0, -1) if self._fits(bits)), 0)
        self.tile = 1 << self.bits + TILE_BITS

    def _tiles(self, code: Code, bits: int, final: bool) -> Tiles:
        """A thread's row of a tile is one longer than its stretch, which spreads a warp over all banks."""
        return Tiles(code, self.system, (2**bits + 1) << TILE_BITS, outputs=final, share=True)

    @property
    def _staged_entries(self) -> int:
        """Of the powers that join a tile's stretches, if there is room for them in shared memory."""
        count = TILE_BITS * self.order**2
        return 0 if self.system.varying or F64.size * count > self.emitter.costs.shared_bytes // 3 else count

    def _fits(self, bits: int) -> bool:
        self._tiles(code := self.emitter.code(), bits, final=True)
        exchange = F64.size * len(self.summary) << TILE_BITS
        return (
            sum(code.arrays.values()) + exchange + F64.size * self._staged_entries
            <= self.emitter.costs.shared_bytes
        )

    def steps(self) -> Sequence[plan.Step]:
        recurrence, system, storage, positions = (
            self.recurrence,
            self.system,
            self.recurrence.storage,
            self.recurrence.positions,
        )
        assert positions
        # With more, a thread for each instance keeps the GPU busy, and does far less arithmetic.
        few = size.less(plan.BATCH, self.emitter.costs.threads_to_fill // 16)
        parallel = size.both(few, size.less(SHORTEST_ROW, recurrence.columns))
        self.count = size.ceil_divide(recurrence.columns, self.tile)
        round_bits = storage.name(
            size.ceil_log2(size.ceil_divide(self.count, 1 << JOIN_BITS), MOST_ROUND_BITS)
        )
        self.round_bits = round_bits.variable
        most = size.multiply(few, size.ceil_divide(size.subtract(positions.end, positions.origin), self.tile))
        self.summaries = Records.reserve(storage, most, len(self.summary))
        self.stretches = Records.reserve(storage, most, len(self.summary) << TILE_BITS)
        self.starts = Records.reserve(storage, most, self.order)

        steps: list[plan.Step] = [round_bits]
        if not system.varying:
            tile_levels = self.bits + TILE_BITS
            self.powers = Matrices.reserve(
                storage, size.multiply(few, tile_levels + MOST_ROUND_BITS + JOIN_BITS), self.order**2
            )
            levels = size.add(
                size.select(size.less(1, self.count), size.add(self.round_bits, JOIN_BITS), 0), tile_levels
            )
            steps += self.emitter.map(joining.Seed(storage, system, self.powers, when=parallel))
            steps += self.emitter.window(
                joining.Square(storage, system, self.powers, levels, when=parallel), self.order
            )
        self.recurrence = replace(recurrence, when=parallel)
        steps += [self._pass(final=False), self._join(), self._pass(final=True)]
        return [*steps, *self.emitter.sequential(replace(recurrence, when=size.subtract(1, parallel)))]

    def _pass(self, final: bool) -> plan.Step:
        """Over one tile. Threads lie side by side to read and write memory, and each has a stretch of its own
        in between. Unless it is `final`, it only summarises the tile."""
        system, recurrence, code, threads = self.system, self.recurrence, self.emitter.code(), 1 << TILE_BITS
        tiles, count = self._tiles(code, self.bits, final), self.count
        row, tile = divided_in_32_bits(BLOCK, code.size(count))
        left, right = share(code, tile, self.tile, recurrence.first, recurrence.last)
        point, own_start = recurrence.point(code, row, left), left + (THREAD << self.bits)
        steps = apply("min", right - own_start, 2**self.bits)

        def side_by_side(stores: Callable[[Point, Node], list[Store]]) -> None:
            with code.loop(left + THREAD, right, threads) as column:
                code.store(
                    *stores(
                        recurrence.point(code, row, column), (column - left) + ((column - left) >> self.bits)
                    )
                )

        def advance(summary: list[Node], store: bool) -> None:
            with code.loop(0, steps) as step:
                place = THREAD * (2**self.bits + 1) + step
                given = {v: code.load(each, place).cast(v.dtype) for v, each in tiles.inputs.items()}
                following, values = system.extend(summary, recurrence.evaluate(point, system.scalars) | given)
                stores = [
                    Store(each, place, (values[v].cast(each.dtype),))
                    for v, each in tiles.outputs.items()
                    if store
                ]
                code.assign(summary, following, stores)

        def summarise(start: Sequence[Node] | None) -> list[Node]:
            places = [
                self.stretches.offset(point, tile) + THREAD + k * threads for k in range(len(self.summary))
            ]
            if not start:
                advance(own := code.variables(self.summary), False)
                words = zip(places, map(joining.to_word, own), strict=True)
                code.store(*(Store(self.stretches.buffer, at, (word,)) for at, word in words))
                return own
            kept = (code.load(self.stretches.buffer, at) for at in places)
            own = code.variables(map(joining.from_word, kept, self.summary))
            with code.when(THREAD.equal(0)):
                code.assign(own, system.combine(system.empty_summary(start), own, matrix(own, code.size(0))))
            return own

        side_by_side(tiles.feed)
        matrix = self._tile_matrices(point)
        code.barrier()
        start = self.starts.load(point, tile, self.summary[: self.order]) if final else None
        results = self._block_scan(code, summarise(start), start, advance, TILE_BITS, matrix)
        # One thread ends the tile, if it is summarised, or the whole row.
        with code.when(
            (steps > 0) & (own_start + steps).equal(code.size(recurrence.last) if final else right)
        ):
            code.store(
                *(
                    joining.final_stores(system, point, results)
                    if final
                    else self.summaries.stores(point, tile, results)
                )
            )
        if final:
            code.barrier()
            side_by_side(tiles.drain)
        return self.emitter.launch(
            code, "scan" if final else "summarise", size.multiply(plan.BATCH, count), threads, recurrence
        )

    def _join(self) -> plan.Step:
        """From the summaries of a row's tiles to the states that each starts with. A thread's stretch is now
        a run of tiles."""
        system, code = self.system, self.emitter.code()
        point, level = (
            self.recurrence.point(code, BLOCK, code.size(self.recurrence.first)),
            constant(self.bits + TILE_BITS, I64),
        )
        round_bits, summaries = code.size(self.round_bits), code.size(size.subtract(self.count, 1))
        first = THREAD << round_bits

        def advance(summary: list[Node], store: bool) -> None:
            with code.loop(0, apply("min", summaries - first, apply("shift_left", 1, round_bits))) as step:
                later = self.summaries.load(point, first + step, self.summary)
                following = system.combine(
                    summary, later, self._matrix(point, later, level + joining.unhoistable(step))
                )
                code.assign(
                    summary,
                    following,
                    self.starts.stores(point, first + step + 1, following) if store else [],
                )

        start = joining.initial_states(system, point)
        with code.when(THREAD.equal(0)):
            code.store(*self.starts.stores(point, 0, start))
        with code.when(summaries > 0):
            own = code.variables(system.empty_summary([select(THREAD.equal(0), x, 0) for x in start]))
            advance(own, False)
            self._block_scan(
                code,
                own,
                start,
                advance,
                JOIN_BITS,
                lambda x, k: self._matrix(point, x, level + round_bits + k),
            )
        return self.emitter.launch(code, "join", plan.BATCH, 1 << JOIN_BITS, self.recurrence)

    def _matrix(self, point: Point, summary: Sequence[Node], level: Node) -> Matrix:
        """That of a stretch of `2 ** level` samples which has this summary."""
        return (
            self.system.split(summary)[1]
            if self.system.varying
            else self.powers.matrix(self.system, point, level)
        )

    def _tile_matrices(self, point: Point) -> Callable[[Sequence[Node], Node], Matrix]:
        """Gives that of `2 ** k` stretches. All threads read the same, which shared memory serves at once."""
        code, system, order = point.code, self.system, self.order
        if not self._staged_entries:
            return lambda summary, k: self._matrix(point, summary, k + self.bits)
        staged, first = code.array(F64, self._staged_entries), self.powers.offset(point, self.bits)
        with code.loop(THREAD, self._staged_entries, 1 << TILE_BITS) as place:
            column, row = divided_in_32_bits(
                divided_in_32_bits(place, code.size(order**2))[1], code.size(order)
            )
            with code.when(column - row <= max((j - i for i, j in system.entries), default=0)):
                code.store(Store(staged, place, (code.load(self.powers.buffer, first + place),)))
        return lambda _, k: {
            (i, j): code.load(staged, k * order**2 + (j * order + i)) for i, j in system.entries
        }

    def _block_scan(
        self,
        code: Code,
        own: list[Node],
        start: Sequence[Node] | None,
        advance: Callable[[list[Node], bool], None],
        thread_bits: int,
        matrix: Callable[[Sequence[Node], Node], Matrix],
    ) -> list[Node]:
        """The block joins its threads' `own` summaries. With a `start`, which the first one's includes,
        each then goes through its stretch from its true states. Gives what it has in the end."""
        threads, is_first = 1 << thread_bits, THREAD.equal(0)
        exchange = code.array(F64, len(self.summary) * threads)

        def publish() -> None:
            code.store(
                *(Store(exchange, THREAD + k * threads, (joining.to_word(v),)) for k, v in enumerate(own))
            )
            code.barrier()

        def published_by(thread: Node) -> list[Node]:
            words = (code.load(exchange, apply("max", thread, 0) + k * threads) for k in range(len(own)))
            return list(map(joining.from_word, words, self.summary))

        with code.loop(0, thread_bits) as doubling:
            publish()
            earlier = THREAD - apply("shift_left", 1, doubling)
            combined = self.system.combine(published_by(earlier), own, matrix(own, doubling))
            code.assign(own, [select(earlier >= 0, new, old) for new, old in zip(combined, own, strict=True)])
            code.barrier()
        if not start:
            return own
        publish()
        states = code.variables(
            select(is_first, a, b) for a, b in zip(start, published_by(THREAD - 1), strict=False)
        )
        advance(states, True)
        return states
