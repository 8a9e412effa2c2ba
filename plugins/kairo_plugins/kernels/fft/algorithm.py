"""The steps that take a group of lines through a chain, and those that make the tables for it."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from kairo_plugins.kernels.fft import bluestein, real, weaving
from kairo_plugins.kernels.fft.butterflies import RADICES
from kairo_plugins.kernels.fft.lines import LineGroup, Lines, Phase, Transform
from kairo_plugins.kernels.fft.passes import OVERRUN, MakeTwiddles, Pass, ThreadPass, VectorPass
from kairo_plugins.kernels.fft.tile import Tile
from kairo_tool.api import Buffer, CpuEmitter, DType, Emitter, Level, Size, Storage, Work, plan, size

Launcher = Callable[[Work], Sequence[plan.Step]]


@dataclass(frozen=True)
class _Size:
    """How lines of one length are transformed."""

    padded: Size
    """The length that the passes go over."""
    is_hard: Size
    """Whether that is not the lines' own, so that the chirp is needed."""
    chirp: bluestein.Chirp | None
    twiddles: Buffer | None
    lanes: int
    """The radix of a first pass that transposes, or 0 if there is never one."""

    @property
    def transposes(self) -> Size:
        is_long = size.less(weaving.LONGEST_ALWAYS, self.padded)
        return size.both(size.divides(self.lanes, self.padded), is_long) if self.lanes else 0


@dataclass
class Fourier:
    """The transforms of one scene on one kind of processor. Those of the same length share their tables."""

    emitter: Emitter
    vector_bytes: int
    """0 if a thread takes one butterfly at a time, and needs no table of twiddles."""
    share_out: Callable[["Fourier", Lines], Sequence[plan.Step]]
    """Gives a chain's lines to the processor's threads."""
    _sizes: dict[tuple[Size, DType, bool], _Size] = field(default_factory=dict)
    _root_tables: dict[tuple[Size, DType], Buffer] = field(default_factory=dict)

    @property
    def storage(self) -> Storage:
        return self.emitter.storage

    def lines(self, chain: Lines) -> Sequence[plan.Step]:
        return self.share_out(self, chain)

    def room(self, chain: Lines) -> Size:
        """The most values that one of its lines has in a plane of the tile."""
        rooms = (
            size.maximum(
                self._size(t, chain).padded, t.length if t.is_whole else size.add(t.count, t.is_paired)
            )
            for t in chain.transforms
        )
        return functools.reduce(size.maximum, [1, *rooms])

    def may_weave(self, chain: Lines) -> Size:
        """Whether some of its transforms do so, given enough lines."""
        return functools.reduce(size.maximum, [0, *(self._weaves(t, chain) for t in chain.transforms)])

    def _weaves(self, transform: Transform, chain: Lines) -> Size:
        sized = self._size(transform, chain)
        if not sized.lanes or chain.is_rare or size.less(chain.sheets, weaving.FEWEST) == 1:
            return 0
        is_short = size.both(size.less(1, sized.padded), size.less(sized.padded, weaving.LONGEST + 1))
        return self.storage.prepared(size.both(size.negate(sized.transposes), is_short))

    def steps(self, chain: Lines, tile: Tile, group: LineGroup, run: Launcher) -> list[plan.Step]:
        steps, slots = [tile.begin()], group.lines if tile.weave == 1 else group.count
        for number in range(len(chain.phases)):
            steps += run(Phase(self.storage, chain, number, tile, group))
            if number < len(chain.transforms):
                steps += [tile.flip(), *self._transform(chain.transforms[number], chain, tile, slots, run)]
        return steps

    def _transform(
        self, transform: Transform, chain: Lines, tile: Tile, lines: Size, run: Launcher
    ) -> Iterator[plan.Step]:
        storage, is_paired, sized = self.storage, transform.is_paired, self._size(transform, chain)
        half = storage.prepared(size.floor_divide(transform.length, 2)) if is_paired != 0 else 0
        roots = self._roots(half, chain.dtype) if is_paired != 0 else None

        def only_if(when: Size, work: Work) -> list[plan.Step]:
            return plan.only_if(when, [*run(work), tile.flip()]) if when != 0 else []

        if transform.kind == "to_real":
            yield from only_if(is_paired, real.Tangle(storage, tile, lines, half, roots))
            yield from only_if(size.negate(is_paired), real.Complete(storage, tile, lines, transform.length))

        passes = self._woven_passes(sized, tile, lines, run, self._weaves(transform, chain))
        if sized.chirp:
            round_ = storage.fresh_name()
            modulate = only_if(sized.is_hard, bluestein.Modulate(storage, tile, lines, sized.chirp, round_))
            body = [*modulate, *plan.only_if(size.less(round_, 2), passes)]
            yield plan.Loop(round_, size.select(sized.is_hard, bluestein.ROUNDS, 1), tuple(body))
        else:
            yield from passes

        if transform.kind == "from_real":
            yield from only_if(
                is_paired, real.Untangle(storage, tile, lines, half, roots, transform.is_whole)
            )

    def _woven_passes(
        self, sized: _Size, tile: Tile, lines: Size, run: Launcher, may_weave: Size
    ) -> list[plan.Step]:
        if may_weave == 0:
            return self._passes(sized, tile, lines, run)
        name, lanes = self.storage.name, sized.lanes
        weaves = name(size.both(may_weave, size.less(weaving.FEWEST - 1, lines)))
        woven = tile.woven(size.round_up(lines, lanes), weaves.variable)
        named = [
            name(x) for x in (woven.pitch, woven.slots, woven.weave, size.select(weaves.variable, 1, lines))
        ]
        pitch, slots, weave, count = (step.variable for step in named)
        before, after = (
            plan.only_if(weaves.variable, weaving.weave(self.emitter, tile, lines, sized.padded, lanes, back))
            for back in (False, True)
        )
        passes = self._passes(sized, replace(tile, pitch=pitch, slots=slots, weave=weave), count, run)
        return [weaves, *named, *before, *passes, *after]

    def _passes(self, sized: _Size, tile: Tile, lines: Size, run: Launcher) -> list[plan.Step]:
        storage, length, emitter = self.storage, sized.padded, self.emitter
        lanes = self.vector_bytes // tile.buffer.dtype.size

        def launch(step: Pass, when: Size = 1) -> Sequence[plan.Step]:
            if not (twiddles := sized.twiddles):
                return run(ThreadPass(storage, tile, lines, step, when=when))

            def in_vectors(levels: tuple[Level, ...], lanes: int, in_halves: bool) -> list[plan.Step]:
                work = VectorPass(storage, tile, lines, step, twiddles, lanes, in_halves)
                work.versions = levels
                return [*emitter.sequential(work), *work.move_on()]

            def at_levels(levels: tuple[Level, ...]) -> Sequence[plan.Step]:
                if Level.AVX512 in levels:
                    return in_vectors(levels, 2 * lanes, False)
                in_halves = size.both(int(step.radix == 8), size.less(lanes - 1, run_length))
                return plan.either(in_halves, lambda holds: in_vectors(levels, lanes, holds))

            assert isinstance(emitter, CpuEmitter)
            run_length = size.multiply(step.stride, tile.weave)
            is_wide = 0 if step.transposes else size.less(2 * lanes - 1, run_length)
            return plan.only_if(when, emitter.by_level(is_wide, at_levels))

        def one_pass(stride: Size, radix: Size, transposes: Size) -> list[plan.Step]:
            if isinstance(radix, int):
                is_last = size.multiply(stride, radix) == length and not transposes
                return [*launch(Pass(length, radix, stride, bool(transposes), is_last)), tile.flip()]
            steps = list(launch(Pass(length, lanes, 1, transposes=True), transposes)) if sized.lanes else []
            for own in RADICES:
                steps += launch(
                    Pass(length, own, stride), size.both(size.equal(radix, own), size.negate(transposes))
                )
            return [*steps, tile.flip()]

        return self._each_pass(sized, one_pass)

    def _each_pass(
        self, sized: _Size, body: Callable[[Size, Size, Size], Sequence[plan.Step]]
    ) -> list[plan.Step]:
        """`body` takes the stride, the radix, and whether the pass transposes."""
        length = sized.padded

        def choose(stride: Size) -> tuple[Size, Size]:
            rest = size.floor_divide(length, stride)
            radix: Size = RADICES[-1]
            for candidate in reversed(RADICES[:-1]):
                radix = size.select(size.divides(candidate, rest), candidate, radix)
            transposes = size.both(size.equal(stride, 1), sized.transposes)
            return size.select(transposes, sized.lanes, radix), transposes

        steps: list[plan.Step] = []
        if isinstance(length, int):
            fixed: Size = 1
            while fixed != length:
                steps += body(fixed, *choose(fixed))
                fixed = size.multiply(fixed, choose(fixed)[0])
            return steps
        stride, radix = self.storage.fresh_name(), self.storage.fresh_name()
        chosen, transposes = choose(stride)
        steps = [
            plan.Set(radix, chosen),
            *body(stride, radix, transposes),
            plan.Set(stride, size.multiply(stride, radix)),
        ]
        return [plan.Set(stride, 1), plan.While(size.less(stride, length), tuple(steps))]

    def _size(self, transform: Transform, chain: Lines) -> _Size:
        key = self.storage.prepared(transform.count), chain.dtype, chain.across and self.vector_bytes > 0
        if key not in self._sizes:
            with self._tables(key[0]) as steps:
                self._sizes[key] = self._plan_size(*key, transform.is_easy, steps)
        return self._sizes[key]

    def _plan_size(
        self, length: Size, dtype: DType, is_woven: bool, is_easy: bool, steps: list[plan.Step]
    ) -> _Size:
        storage, twiddles = self.storage, None
        is_hard = 0 if is_easy else self.has_large_factor(length)
        padded = storage.prepared(size.select(is_hard, self._easy_length(size.multiply(length, 2)), length))
        if self.vector_bytes:
            twiddles = storage.reserve(size.multiply(2, size.add(padded, OVERRUN)), dtype, 1, lasts=True)
        sized = _Size(padded, 0, None, twiddles, 0 if is_woven else self.vector_bytes // dtype.size)
        if twiddles:
            stride, radix, block = (storage.fresh_name() for _ in range(3))
            launch = self.emitter.map(MakeTwiddles(storage, padded, radix, stride, block, twiddles))

            def one_pass(own_stride: Size, own_radix: Size, transposes: Size) -> list[plan.Step]:
                values = (own_stride, own_radix, size.select(transposes, sized.lanes, 1))
                return [*map(plan.Set, (stride, radix, block), values), *launch]

            steps += self._each_pass(sized, one_pass)
        if is_hard != 0:
            table = storage.reserve(size.multiply(4, padded, is_hard), dtype, 1, lasts=True)
            chirp, known = bluestein.Chirp(length, padded, table), self._sizes
            self._sizes = {(padded, dtype, False): sized}
            phases = [bluestein.MakeChirp(storage, chirp), bluestein.KeepSpectrum(storage, chirp)]
            transforms = [Transform("complex", padded, is_easy=True)]
            steps += self.lines(Lines(phases, transforms, dtype, when=is_hard, is_rare=True))
            self._sizes, sized = known, replace(sized, is_hard=is_hard, chirp=chirp)
        return sized

    @contextmanager
    def _tables(self, length: Size) -> Iterator[list[plan.Step]]:
        """The steps that make what is reserved within. They run when a call first needs them, and again when
        the length changes."""
        storage, made_for, steps = self.storage, self.storage.fresh_name(), list[plan.Step]()
        storage.plan.caches.append(made_for)
        # Growing a buffer loses what it held, and the call may yet fail for want of memory.
        storage.plan.prepare.append(plan.Set(made_for, size.multiply(made_for, size.equal(made_for, length))))
        yield steps
        storage.plan.prepare += plan.only_if(size.equal(made_for, 0), [*steps, plan.Set(made_for, length)])

    def has_large_factor(self, length: Size) -> Size:
        """A length that has none divides a high power of the small primes' product."""
        rest = size.remainder(2 * 3 * 5 * 7, length)
        for _ in range(5):
            rest = self.storage.prepared(size.remainder(size.multiply(rest, rest), length))
        return self.storage.prepared(size.less(0, rest))

    def _easy_length(self, least: Size) -> Size:
        """A power of two, or 5 or 6 eighths of one."""
        eighth = self.storage.prepared(size.maximum(size.floor_divide(size.power_of_two(least), 8), 1))
        return size.multiply(
            eighth,
            size.select(
                size.less(size.multiply(eighth, 5), least),
                size.select(size.less(size.multiply(eighth, 6), least), 8, 6),
                5,
            ),
        )

    def _roots(self, half: Size, dtype: DType) -> Buffer | None:
        if self.vector_bytes and (half, dtype) not in self._root_tables:
            with self._tables(count := size.add(half, 1)) as steps:
                roots = self.storage.reserve(size.multiply(2, count), dtype, 1, lasts=True)
                steps += self.emitter.map(real.MakeRoots(self.storage, half, roots))
            self._root_tables[half, dtype] = roots
        return self._root_tables.get((half, dtype))
