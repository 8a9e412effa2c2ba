"""Lines of fixed lengths on a GPU. They stay in shared memory, and each pass works in place: a thread loads
its 16 values, waits for the others, and stores its butterflies. All distances are then constants."""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kairo_plugins.kernels.fft import butterflies
from kairo_plugins.kernels.fft.butterflies import Z
from kairo_plugins.kernels.fft.lines import LineGroup, Lines, Phase, Transform
from kairo_plugins.kernels.fft.tile import Packing
from kairo_tool.api import (
    I32,
    I64,
    THREAD,
    Buffer,
    Code,
    GpuEmitter,
    Node,
    Point,
    Store,
    apply,
    constant,
    divided,
    place_in_row,
    select,
    vectors,
)

_VALUES_A_THREAD = 16
_BLOCK_BYTES = 32 * 1024
_FEWEST_VALUES = 4


def _radices(count: int) -> list[int] | None:
    """As few passes as can be, with the powers of two shared out evenly. None for a large prime factor."""
    bits = (count & -count).bit_length() - 1
    passes, rest = -(-bits // 4), count >> bits
    radices = [1 << (bits + k) // passes for k in reversed(range(passes))]
    for prime in (radix for radix in butterflies.RADICES if radix % 2):
        while rest % prime == 0:
            radices.append(prime)
            rest //= prime
    return radices if rest == 1 else None


@dataclass(frozen=True)
class Layout:
    """A slot holds a line's complex values, or its real ones in order. After every 16 complex values it has a
    gap of two, which spreads a pass's strides over the banks."""

    pitch: int
    """In real numbers."""
    slots: int
    threads: int
    bytes: int

    @classmethod
    def of(cls, chain: Lines, most_bytes: int) -> "Layout | None":
        """With as many slots as fit, but at least one. None if the chain cannot run in place."""
        transforms, counts = chain.transforms, [_count(transform) for transform in chain.transforms]
        middles = itertools.pairwise(transforms)
        if not counts or not all(counts) or any(a.gives.paired != b.takes.paired for a, b in middles):
            return None
        room = max(n * (1 + t.is_whole) + (t.is_paired == 1) for n, t in zip(counts, transforms, strict=True))
        pitch = 4 * (-(-padded(room) // 2) | 1)
        wanted = _BLOCK_BYTES // (2 * chain.dtype.size * max(counts))
        slots = max(min(wanted, most_bytes // (pitch * chain.dtype.size)), 1)
        threads = -(-slots * max(counts) // (32 * _VALUES_A_THREAD)) * 32
        return cls(pitch, slots, threads, slots * pitch * chain.dtype.size)

    def offset(self, slot: Node, word: Node) -> Node:
        """Of a line's real number."""
        word = word.cast(I32)
        return (slot.cast(I32) * self.pitch + word + ((word >> 5) << 2)).cast(I64)


def padded(index: int) -> int:
    return index + 2 * (index >> 4)


def _count(transform: Transform) -> int:
    """0 if it is not for here."""
    count = transform.count
    is_complex = transform.kind == "complex" or transform.is_paired == 1
    return (
        count if isinstance(count, int) and count >= _FEWEST_VALUES and is_complex and _radices(count) else 0
    )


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
        self.buffer = self.code.array(chain.dtype, layout.slots * layout.pitch)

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
        is_real = 1 in (incoming.paired, outgoing.paired)
        offset = self.layout.offset(slot, index if is_real else 2 * index)
        return _Place(self.code, self.buffer, offset, point.lanes, is_real)

    def _phase(self, phase: Phase) -> None:
        """A warp or more lies along each row, unless rows are shorter."""
        code, layout, transforms = self.code, self.layout, self.chain.transforms
        packing = transforms[phase.number - 1].gives if phase.number else transforms[0].takes
        lanes = 1 if self.chain.across else 4 if packing.paired else 2
        columns = phase.columns if isinstance(phase.columns, int) else layout.slots
        wanted = layout.slots if self.chain.across else min(-(-columns // lanes), layout.threads)
        most = layout.threads if self.chain.across else max(layout.threads // layout.slots, 32)
        across = min(
            1 << (wanted - 1).bit_length(), 1 << most.bit_length() >> 1, layout.threads & -layout.threads
        )
        top, x, width = place_in_row(THREAD, code.size(across.bit_length() - 1))
        with code.loop(top, phase.rows, layout.threads // across) as row:
            self.emitter.side_by_side(
                code, phase, row, code.size(phase.first), code.size(phase.last), x, width, lanes
            )

    def _transform(self, transform: Transform, lines: Node) -> None:
        count, stride, is_inverse = _count(transform), 1, transform.kind == "to_real"
        if is_inverse:
            self._mirror(transform, lines)
        for radix in _radices(count) or ():
            self._pass(lines, count, radix, stride, swaps=is_inverse and stride * radix == count)
            stride *= radix
        if transform.kind == "from_real":
            self._mirror(transform, lines)

    def _pass(self, lines: Node, count: int, radix: int, stride: int, swaps: bool) -> None:
        """As a `ThreadPass`. The last stores each result where it has loaded from, and so need not wait."""
        code, apart, is_last = self.code, count // radix, stride * radix == count
        due, stores = lines.cast(I32) * apart, list[tuple[Node, list[Store]]]()
        for first in range(0, self.layout.slots * apart, self.layout.threads):
            wanted = THREAD.cast(I32) + first
            slot, number = divided(wanted if is_last else apply("min", wanted, due - 1), constant(apart, I32))
            with code.aside() as loads:
                loaded = (_parts(self._load(at)) for at in self._run(slot, number, apart, radix))
                x = [Z(*code.variables([z.real, z.imag])) for z in loaded]
            results, (run, place) = butterflies.transform(x), divided(number, constant(stride, I32))
            if not is_last:
                turn = self._root(count, apart, number - place)
                results[1:] = map(operator.mul, results[1:], butterflies.powers(turn, radix - 1))
            places = self._run(slot, run * (stride * radix) + place, stride, radix)
            together = 2 if stride == 1 and radix % 2 == 0 else 1
            own = [
                self._store(places[k], [z.swapped() if swaps else z for z in results[k : k + together]])
                for k in range(0, radix, together)
            ]
            if is_last:
                with code.when(wanted < due):
                    code.extend(loads)
                    code.store(*own)
            else:
                code.extend(loads)
                stores.append((wanted < due, own))
        if stores:
            code.barrier()
        for is_due, own in stores:
            with code.when(is_due):
                code.store(*own)
        code.barrier()

    def _mirror(self, transform: Transform, lines: Node) -> None:
        """As `Untangle` or `Tangle`, for the values at `k` and at `half - k` together."""
        code, half, is_inverse = self.code, _count(transform), transform.kind == "to_real"
        with code.loop(THREAD, lines * (half // 2 + 1), self.layout.threads) as number:
            slot, k = divided(number.cast(I32), constant(half // 2 + 1, I32))

            def at(index: Node) -> Node:
                return self.layout.offset(slot, 2 * index)

            opposite = half - k if is_inverse else select(k > 0, half - k, 0)
            own, far = (_parts(self._load(at(index))) for index in (k, opposite))
            root = self._root(2 * half, half // 2 + 1, k)
            if is_inverse:
                own, far = (Z(z.real, select(k > 0, z.imag, 0)) for z in (own, far))
                high, low = (own + far.conjugate()).plus_turned((own - far.conjugate()) * root.conjugate())
                low, high = low.swapped(), high.conjugate().swapped()
            else:
                low, high = (own + far.conjugate()).plus_turned((own - far.conjugate()) * root)
                low, high = low.scaled(0.5), high.scaled(0.5).conjugate()
            stores = [self._store(at(half - k), [high]), self._store(at(k), [low])]
            if transform.is_whole:
                beyond = (
                    self._store(at(half + k), [high.conjugate()]),
                    self._store(at(2 * half - k), [low.conjugate()]),
                )
                stores += (replace(store, when=k > 0) for store in beyond)
            code.store(*stores)
        code.barrier()

    def _run(self, slot: Node, first: Node, distance: int, count: int) -> list[Node]:
        """A butterfly's offsets. If the gaps fall alike for all threads, they add constants."""
        if distance % 16 == 0 or (distance * count).bit_count() == 1:
            start = self.layout.offset(slot, 2 * first)
            return [start + 2 * padded(k * distance) for k in range(count)]
        return [self.layout.offset(slot, 2 * (first + k * distance)) for k in range(count)]

    def _load(self, offset: Node) -> Node:
        return self.code.load(self.buffer, offset, 0, 2, aligned=True)

    def _store(self, offset: Node, values: Sequence[Z]) -> Store:
        words = [part for z in values for part in (z.real, z.imag)]
        return Store(self.buffer, offset, (vectors.pack(words),), len(words), aligned=True)

    def _root(self, order: int, count: int, power: Node) -> Z:
        """`exp(-2 pi i power / order)`, from a table of the first `count`."""
        dtype, roots = self.chain.dtype, np.exp(-2j * np.pi * np.arange(count) / order)
        data = roots.view(float).astype(dtype.numpy).tobytes()
        table = self.emitter.storage.table(f"roots_{count}_of_{order}_{dtype}", data, dtype)
        return _parts(self.code.load(table, (2 * power).cast(I64), 0, 2, aligned=True))


def _parts(pair: Node) -> Z:
    return Z(vectors.extract(pair, 0), vectors.extract(pair, 1))
