"""The steps that take a group of lines through a chain, and those that make the tables for it."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from kairo_plugins.kernels.fft import bluestein, real
from kairo_plugins.kernels.fft.butterflies import RADICES
from kairo_plugins.kernels.fft.lines import LineGroup, Lines, Phase, Transform
from kairo_plugins.kernels.fft.passes import OVERRUN, MakeTwiddles, Pass, ThreadPass, VectorPass
from kairo_plugins.kernels.fft.tile import Tile
from kairo_tool.api import Buffer, DType, Emitter, Size, Storage, Work, plan, size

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


@dataclass
class Fourier:
    """The transforms of one scene on one kind of processor. Those of the same length share their tables."""

    emitter: Emitter
    vector_bytes: int
    """0 if a thread takes one butterfly at a time, and needs no table of twiddles."""
    share_out: Callable[["Fourier", Lines], Sequence[plan.Step]]
    """Gives a chain's lines to the processor's threads."""
    _sizes: dict[tuple[Size, DType], _Size] = field(default_factory=dict)

    @property
    def storage(self) -> Storage:
        return self.emitter.storage

    def lines(self, chain: Lines) -> Sequence[plan.Step]:
        return self.share_out(self, chain)

    def room(self, chain: Lines) -> Size:
        """The most values that one of its lines has in a plane of the tile."""
        rooms = (
            size.maximum(self._size(t, chain.dtype).padded, t.half + 1 if t.half else 1)
            for t in chain.transforms
        )
        return functools.reduce(size.maximum, [1, *rooms])

    def steps(self, chain: Lines, tile: Tile, group: LineGroup, run: Launcher) -> list[plan.Step]:
        steps = [tile.begin()]
        for number in range(len(chain.phases)):
            steps += run(Phase(self.storage, chain, number, tile, group))
            if number < len(chain.transforms):
                steps += [tile.flip(), *self._transform(chain.transforms[number], tile, group.lines, run)]
        return steps

    def _transform(self, transform: Transform, tile: Tile, lines: Size, run: Launcher) -> Iterator[plan.Step]:
        storage, half, dtype = self.storage, transform.half, tile.buffer.dtype
        sized, roots = self._size(transform, dtype), self._roots(half, dtype) if half else None
        if transform.kind == "to_real":
            assert isinstance(transform.length, int)
            yield from run(
                real.Tangle(storage, tile, lines, half, roots)
                if half
                else real.Complete(storage, tile, lines, transform.length)
            )
            yield tile.flip()

        passes = self._passes(sized, tile, lines, run)
        if sized.chirp:
            round_ = storage.fresh_name()
            modulate = [*run(bluestein.Modulate(storage, tile, lines, sized.chirp, round_)), tile.flip()]
            body = [*plan.only_if(sized.is_hard, modulate), *plan.only_if(size.less(round_, 2), passes)]
            yield plan.Loop(round_, size.select(sized.is_hard, bluestein.ROUNDS, 1), tuple(body))
        else:
            yield from passes

        if transform.kind == "from_real" and half:
            yield from run(real.Untangle(storage, tile, lines, half, roots))
            yield tile.flip()

    def _passes(self, sized: _Size, tile: Tile, lines: Size, run: Launcher) -> list[plan.Step]:
        storage, length, lanes = self.storage, sized.padded, self._lanes(tile.buffer.dtype)

        def launch(step: Pass, when: Size = 1) -> Sequence[plan.Step]:
            if not sized.twiddles:
                return run(ThreadPass(storage, tile, lines, step, when=when))
            chain = VectorPass(storage, tile, lines, step, sized.twiddles, lanes)
            return plan.only_if(when, [*self.emitter.sequential(chain), *chain.move_on()])

        def one_pass(stride: Size, radix: Size, transposes: Size) -> list[plan.Step]:
            if isinstance(radix, int):
                is_last = size.multiply(stride, radix) == length and not transposes
                return [*launch(Pass(length, radix, stride, bool(transposes), is_last)), tile.flip()]
            steps = list(launch(Pass(length, lanes, 1, transposes=True), transposes)) if lanes else []
            for own in RADICES:
                steps += launch(
                    Pass(length, own, stride), size.both(size.equal(radix, own), size.negate(transposes))
                )
            return [*steps, tile.flip()]

        return self._each_pass(length, lanes, one_pass)

    def _each_pass(
        self, length: Size, lanes: int, body: Callable[[Size, Size, Size], Sequence[plan.Step]]
    ) -> list[plan.Step]:
        """`body` takes the stride, the radix, and whether the pass transposes."""

        def choose(stride: Size) -> tuple[Size, Size]:
            rest = size.floor_divide(length, stride)
            radix: Size = RADICES[-1]
            for candidate in reversed(RADICES[:-1]):
                radix = size.select(size.divides(candidate, rest), candidate, radix)
            transposes = size.both(size.equal(stride, 1), size.divides(lanes, length)) if lanes else 0
            return size.select(transposes, lanes, radix), transposes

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

    def _lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.size

    def _size(self, transform: Transform, dtype: DType) -> _Size:
        length = self.storage.prepared(transform.half or transform.length)
        if (length, dtype) not in self._sizes:
            self._plan_size(length, dtype, transform.is_easy)
        return self._sizes[length, dtype]

    def _plan_size(self, length: Size, dtype: DType, is_easy: bool) -> None:
        """Tables are made when a call first needs them, and kept until the length changes."""
        storage, lanes = self.storage, self._lanes(dtype)
        is_hard = 0 if is_easy else self._has_large_factor(length)
        padded = storage.prepared(size.select(is_hard, self._easy_length(size.multiply(length, 2)), length))
        made_for = storage.fresh_name()
        storage.plan.caches.append(made_for)
        # Growing a buffer loses what it held, and the call may yet fail for want of memory.
        storage.plan.prepare.append(plan.Set(made_for, size.multiply(made_for, size.equal(made_for, length))))

        steps: list[plan.Step] = []
        twiddles = chirp = None
        if lanes:
            twiddles = table = storage.reserve(
                size.multiply(2, size.add(padded, OVERRUN)), dtype, 1, lasts=True
            )
            stride, radix, block = (storage.fresh_name() for _ in range(3))
            launch = self.emitter.map(MakeTwiddles(storage, padded, radix, stride, block, table))
            steps += self._each_pass(
                padded,
                lanes,
                lambda s, r, t: [
                    plan.Set(stride, s),
                    plan.Set(radix, r),
                    plan.Set(block, size.select(t, lanes, 1)),
                    *launch,
                ],
            )
        if is_hard != 0:
            table = storage.reserve(size.multiply(4, padded, is_hard), dtype, 1, lasts=True)
            chirp = bluestein.Chirp(length, padded, table)
            self._sizes[padded, dtype] = _Size(padded, 0, None, twiddles)
            phases = [bluestein.MakeChirp(storage, chirp), bluestein.KeepSpectrum(storage, chirp)]
            chain = Lines(
                phases, [Transform("complex", padded, is_easy=True)], dtype, when=is_hard, is_rare=True
            )
            steps += self.lines(chain)
            del self._sizes[padded, dtype]
        storage.plan.prepare += plan.only_if(size.equal(made_for, 0), [*steps, plan.Set(made_for, length)])
        self._sizes[length, dtype] = _Size(padded, is_hard, chirp, twiddles)

    def _has_large_factor(self, length: Size) -> Size:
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

    def _roots(self, half: int, dtype: DType) -> Buffer | None:
        if not self.vector_bytes:
            return None
        roots = np.exp(-1j * np.pi * np.arange(half + 1) / half)
        data = np.array([roots.real, roots.imag], dtype.numpy).tobytes()
        return self.storage.table(f"roots_{half}_{dtype}", data, dtype)
