"""Lines that stay in a GPU's shared memory. Each pass works in place: a thread loads its 16 values, waits for
the others, and stores its butterflies. Where the length is fixed, all distances are constants."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kairo_plugins.kernels.fft import butterflies
from kairo_plugins.kernels.fft.butterflies import Z
from kairo_plugins.kernels.fft.gpu_layout import VALUES_A_THREAD, Layout, padded
from kairo_plugins.kernels.fft.lines import LineGroup, Lines, Phase, Transform
from kairo_plugins.kernels.fft.tile import Packing
from kairo_tool.api import (
    BOOL,
    I32,
    I64,
    THREAD,
    Buffer,
    Code,
    GpuEmitter,
    Node,
    Point,
    Size,
    Store,
    apply,
    constant,
    divided,
    place_in_row,
    select,
    size,
    vectors,
)

_ODD_RADICES = tuple(radix for radix in butterflies.RADICES if radix % 2)


def _radices(count: int) -> list[int]:
    """As few passes as can be, with the powers of two shared out evenly."""
    bits = (count & -count).bit_length() - 1
    passes, rest = -(-bits // 4), count >> bits
    radices = [1 << (bits + k) // passes for k in reversed(range(passes))]
    for prime in _ODD_RADICES:
        while rest % prime == 0:
            radices.append(prime)
            rest //= prime
    return radices


@dataclass(frozen=True)
class _Place:
    code: Code
    buffer: Buffer
    offset: Node
    lanes: int
    is_real: bool

    def read(self, part: int) -> Node:
        count = self.lanes * (1 if self.is_real else 2)
        words = self.code.load(self.buffer, self.offset, 0, count, aligned=count > 1)
        if self.is_real:
            return words
        return vectors.pack([vectors.extract(words, k) for k in range(part, count, 2)])

    def write(self, parts: Sequence[Node]) -> list[Store]:
        parts = [*parts, constant(0, self.buffer.dtype)][: 1 if self.is_real else 2]
        words = [vectors.extract(part, k) for k in range(self.lanes) for part in parts]
        return [Store(self.buffer, self.offset, (vectors.pack(words),), len(words), len(words) > 1)]


class Resident:
    """The code by which a block takes a group of lines through a chain."""

    def __init__(self, emitter: GpuEmitter, chain: Lines, layout: Layout) -> None:
        self.emitter, self.chain, self.layout, self.code = emitter, chain, layout, emitter.code()
        self.buffer = self.code.array(chain.dtype, layout.words)

    def run(self, group: LineGroup) -> None:
        lines = self.code.size(group.lines)
        for number in range(len(self.chain.phases)):
            self._phase(Phase(self.emitter.storage, self.chain, number, self, group))
            if number < len(self.chain.transforms):
                self.code.barrier()
                self._transform(self.chain.transforms[number], lines)

    def place(
        self, point: Point, slot: Node, index: Node, across: bool, incoming: Packing, outgoing: Packing
    ) -> _Place:
        is_real = incoming.paired != 0 or outgoing.paired != 0
        offset = self.layout.offset(self.code, slot, index if is_real else 2 * index)
        return _Place(self.code, self.buffer, offset, point.lanes, is_real)

    def _phase(self, phase: Phase) -> None:
        """A warp or more lies along each row, unless rows are shorter."""
        code, layout, transforms = self.code, self.layout, self.chain.transforms
        packing = transforms[phase.number - 1].gives if phase.number else transforms[0].takes
        lanes, most = (
            1 if self.chain.across else 4 if packing.paired != 0 else 2,
            (layout.threads & -layout.threads).bit_length() - 1,
        )
        if self.chain.across:
            bits = size.ceil_log2(layout.slots, most)
        else:
            shared_out = size.maximum(size.floor_divide(layout.threads, layout.slots), 32)
            bits = size.ceil_log2(size.minimum(size.ceil_divide(phase.columns, lanes), shared_out), most)
        top, x, across = place_in_row(THREAD, code.size(bits))
        with code.loop(top, phase.rows, apply("shift_right", layout.threads, code.size(bits))) as row:
            self.emitter.side_by_side(
                code, phase, row, code.size(phase.first), code.size(phase.last), x, across, lanes
            )

    def _transform(self, transform: Transform, lines: Node) -> None:
        code, count = self.code, transform.count
        if transform.kind == "to_real":
            self._mirror(transform, lines)
        if isinstance(count, int):
            stride = 1
            for radix in _radices(count):
                (self._last_pass if stride * radix == count else self._pass)(
                    lines, count, radix, self._number(stride)
                )
                stride *= radix
        else:
            distance, rest = code.variables([self._number(1), self._number(count)])
            for radix in (16, *_ODD_RADICES):
                with code.repeat_while(apply("remainder", rest, radix).equal(0)):
                    self._pass(lines, count, radix, distance)
                    code.assign([distance, rest], [distance * radix, apply("quotient", rest, radix)])
            for radix in (2, 4, 8):
                with code.when(rest.equal(radix)):
                    self._last_pass(lines, count, radix, distance)
        if transform.kind == "from_real":
            self._mirror(transform, lines)

    def _pass(self, lines: Node, count: Size, radix: int, stride: Node) -> None:
        """As a `ThreadPass`."""
        code, apart, stores = self.code, self._number(size.floor_divide(count, radix)), []
        due, most = lines.cast(I32) * apart, size.multiply(self.layout.slots, count)
        most = most if isinstance(most, int) else VALUES_A_THREAD * self.layout.threads
        for first in range(0, most // radix, self.layout.threads):
            wanted = THREAD.cast(I32) + first
            slot, number = divided(apply("min", wanted, due - 1), apart)
            loaded = (_parts(self._load(at)) for at in self._run(slot, number, apart, radix))
            results = butterflies.transform([Z(*code.variables([z.real, z.imag])) for z in loaded])
            run, place = divided(number, stride)
            turn = self._root(count, size.floor_divide(count, radix), number - place)
            results[1:] = map(operator.mul, results[1:], butterflies.powers(turn, radix - 1))
            places = self._run(slot, run * (stride * radix) + place, stride, radix)
            # Neighbours are stored in pairs, which keeps clear of bank conflicts.
            in_pairs = stride.equal(1) if radix % 2 == 0 else constant(False, BOOL)
            for together, holds in ((2, in_pairs), (1, ~in_pairs)):
                if holds.value is not False and radix % together == 0:
                    own = [
                        self._store(places[k], results[k : k + together]) for k in range(0, radix, together)
                    ]
                    stores.append(((wanted < due) & holds, own))
        code.barrier()
        for is_due, own in stores:
            with code.when(is_due):
                code.store(*own)
        code.barrier()

    def _last_pass(self, lines: Node, count: Size, radix: int, stride: Node) -> None:
        """It has no twiddles, and stores each result where it has loaded from, so it need not wait."""
        code, threads, due = self.code, self.layout.threads, lines.cast(I32) * stride
        turns = size.ceil_divide(size.multiply(self.layout.slots, count), radix * threads)
        with code.loop(0, turns, unroll=turns if isinstance(turns, int) else 1) as turn:
            number = (turn * threads + THREAD).cast(I32)
            places = self._run(*divided(number, stride), stride, radix)
            results = butterflies.transform([_parts(self._load(at)) for at in places])
            with code.when(number < due):
                code.store(*(self._store(at, [z]) for at, z in zip(places, results, strict=True)))
        code.barrier()

    def _mirror(self, transform: Transform, lines: Node) -> None:
        """As `Untangle` or `Tangle`, for the values at `k` and at `half - k` together. For an inverse it
        swaps the two, since that is the forward transform of the values in reverse."""
        code, half, pairs = (
            self.code,
            self._number(transform.count),
            size.add(size.floor_divide(transform.count, 2), 1),
        )
        with code.loop(THREAD, lines * code.size(pairs), self.layout.threads, unroll=1) as number:
            slot, k = divided(number.cast(I32), self._number(pairs))

            def at(index: Node) -> Node:
                return self.layout.offset(code, slot, 2 * index)

            root, opposite = self._root(transform.length, pairs, k), select(k > 0, half - k, 0)
            if transform.kind == "to_real":
                ends = (_parts(self._load(at(index))) for index in (k, half - k))
                own, far = (Z(z.real, select(k > 0, z.imag, 0)) for z in ends)
                high, low = (own + far.conjugate()).plus_turned((own - far.conjugate()) * root.conjugate())
                stores = [self._store(at(k), [high.conjugate()]), self._store(at(opposite), [low])]
            else:
                own, far = (_parts(self._load(at(index))) for index in (k, opposite))
                low, high = (
                    z.scaled(0.5) for z in (own + far.conjugate()).plus_turned((own - far.conjugate()) * root)
                )
                stores = [self._store(at(half - k), [high.conjugate()]), self._store(at(k), [low])]
                if transform.is_whole:
                    beyond = (
                        self._store(at(half + k), [high]),
                        self._store(at(2 * half - k), [low.conjugate()]),
                    )
                    stores += (replace(store, when=k > 0) for store in beyond)
            code.store(*stores)
        code.barrier()

    def _run(self, slot: Node, first: Node, distance: Node, count: int) -> list[Node]:
        """A butterfly's offsets. If the gaps fall alike for all threads, they add constants."""
        offset, fixed = functools.partial(self.layout.offset, self.code, slot), distance.value
        if isinstance(fixed, int) and (fixed % 16 == 0 or (fixed * count).bit_count() == 1):
            return [offset(2 * first) + 2 * self.code.size(padded(k * fixed)) for k in range(count)]
        return [offset(2 * (first + k * distance)) for k in range(count)]

    def _number(self, value: Size) -> Node:
        return self.code.size(value).cast(I32)

    def _load(self, offset: Node) -> Node:
        return self.code.load(self.buffer, offset, 0, 2, aligned=True)

    def _store(self, offset: Node, values: Sequence[Z]) -> Store:
        words = [part for z in values for part in (z.real, z.imag)]
        return Store(self.buffer, offset, (vectors.pack(words),), len(words), aligned=True)

    def _root(self, order: Size, count: Size, power: Node) -> Z:
        """`exp(-2 pi i power / order)`: if the order is fixed, from a table of the first `count`."""
        if not (isinstance(order, int) and isinstance(count, int)):
            return butterflies.root(power, self.code.size(order), self.chain.dtype)
        dtype, roots = self.chain.dtype, np.exp(-2j * np.pi * np.arange(count) / order)
        data = roots.view(float).astype(dtype.numpy).tobytes()
        table = self.emitter.storage.table(f"roots_{count}_of_{order}_{dtype}", data, dtype)
        return _parts(self.code.load(table, (2 * power).cast(I64), 0, 2, aligned=True))


def _parts(pair: Node) -> Z:
    return Z(vectors.extract(pair, 0), vectors.extract(pair, 1))
