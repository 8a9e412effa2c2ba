"""How a slice lies in shared memory, and how a warp multiplies its 16 near lines with the 64 far ones.

The fragments of `mma` and the metadata of `mma.sp` are laid out as the PTX ISA describes them, for the
shapes m16n8k16 and m16n8k32 in f16.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from kairo_tool.api import (
    ARCHITECTURE,
    F16,
    F32,
    I32,
    I64,
    THREAD,
    Buffer,
    Code,
    Node,
    Store,
    constant,
    instructions,
    mul_add,
    node,
    vectors,
)

SIDE, THREADS = 64, 128
WARP_NUMBER = THREAD >> 5
GROUP, MEMBER = (THREAD >> 2) & 7, THREAD & 3
"""A warp is 8 groups of 4 threads."""
_FIRST_LINE = WARP_NUMBER * 16


def mma(a: Sequence[Node], b: Sequence[Node], c: Sequence[Node], *metadata: Node) -> Node:
    """Of a thread's fragments. With metadata, `a` is compressed."""
    numbers = itertools.count()
    fragments = ", ".join("{" + ", ".join(f"${next(numbers)}" for _ in part) + "}" for part in (c, a, b, c))
    name, rest = ("mma.sp::ordered_metadata", f", ${next(numbers)}, 0") if metadata else ("mma", "")
    assembly = f"{name}.sync.aligned.m16n8k{8 * len(b)}.row.col.f32.f16.f16.f32 {fragments}{rest};"
    return node(instructions.Mma(assembly), F32, (4,), *a, *b, *c, *metadata)


class Warps(Protocol):
    @property
    def depth(self) -> int:
        """Of a slice."""

    def zeros(self) -> list[Node]:
        """A thread's sums, alone or in vectors."""

    def places(self) -> list[tuple[Node, Node]]:
        """The near and the far line of each."""

    def put(self, is_near: bool, line: Node, inner: Node, value: Node) -> Store: ...

    def multiply(self, sums: Sequence[Node]) -> None:
        """Add the products of a slice to these variables."""


@dataclass
class Cores:
    """Each thread has 4 near lines and 8 far ones, which it reads as three vectors at each inner position."""

    code: Code
    tile: Buffer
    depth, unrolled = 16, 8
    pitch = SIDE + 4

    def zeros(self) -> list[Node]:
        # As vectors, LLVM would pack them in pairs at every step.
        return [constant(0, self.tile.dtype)] * 32

    def places(self) -> list[tuple[Node, Node]]:
        return [
            (_FIRST_LINE + 4 * MEMBER + y, 4 * GROUP + (far + x))
            for y in range(4)
            for far in (0, 32)
            for x in range(4)
        ]

    def put(self, is_near: bool, line: Node, inner: Node, value: Node) -> Store:
        return Store(self.tile, self._offset(is_near, line, inner), (value.cast(self.tile.dtype),))

    def multiply(self, sums: Sequence[Node]) -> None:
        with self.code.loop(0, self.depth, self.unrolled) as first:
            self.code.assign(sums, self._added(sums, first))

    def _added(self, sums: Sequence[Node], first: Node) -> Sequence[Node]:
        def four(is_near: bool, line: Node, inner: Node) -> list[Node]:
            loaded = self.code.load(self.tile, self._offset(is_near, line, inner), 0, 4, True)
            return [vectors.extract(loaded, k) for k in range(4)]

        for inner in (first + k for k in range(self.unrolled)):
            near = four(True, _FIRST_LINE + 4 * MEMBER, inner)
            far = four(False, 4 * GROUP, inner) + four(False, 4 * GROUP + 32, inner)
            pairs = itertools.product(near, far)
            sums = [vectors.multiply_add(*pair, total) for pair, total in zip(pairs, sums, strict=True)]
        return sums

    def _offset(self, is_near: bool, line: Node, inner: Node) -> Node:
        return (inner + (0 if is_near else self.depth)) * self.pitch + line


@dataclass
class TensorCores:
    """Eight tiles of 16 by 8, side by side. A near line has 16 values in a slice, after compression if
    `is_sparse`. Before sm_80, plain multiply-adds fill the same fragments."""

    code: Code
    tile: Buffer
    is_sparse: bool

    _NEAR_PITCH = 24
    """Halves. With 8 to spare, the 8 lines that a warp reads at once lie in different banks."""
    _METADATA = 8
    """The word of a near line's spare room at which its two words of positions start."""

    def __post_init__(self) -> None:
        self.halves, self.words = (replace(self.tile, dtype=dtype) for dtype in (F16, I32))

    @property
    def depth(self) -> int:
        return 32 if self.is_sparse else 16

    def zeros(self) -> list[Node]:
        return [vectors.splat(constant(0, F32), 4)] * 8

    def places(self) -> list[tuple[Node, Node]]:
        return [
            (_FIRST_LINE + GROUP + y, 2 * MEMBER + (tile + x))
            for tile in range(0, SIDE, 8)
            for y in (0, 8)
            for x in (0, 1)
        ]

    def put(self, is_near: bool, line: Node, inner: Node, value: Node) -> Store:
        return Store(self.halves, self._start(is_near, line) + inner, (value,))

    def put_compressed(self, line: Node, half: Node, kept: Sequence[Node], positions: Node) -> list[Store]:
        stores = [self.put(True, line, half * len(kept) + k, value) for k, value in enumerate(kept)]
        return [*stores, Store(self.words, self._word(True, line, half + self._METADATA), (positions,))]

    def multiply(self, sums: Sequence[Node]) -> None:
        # LLVM folds the question, so that a GPU never sees an instruction that it lacks.
        with self.code.when(ARCHITECTURE >= 800):
            self.code.assign(sums, self._mma(sums))
        with self.code.otherwise(), self.code.loop(0, 16) as turn:
            self.code.assign(sums, self._multiply_add(sums, turn))

    def _mma(self, sums: Sequence[Node]) -> list[Node]:
        def word(is_near: bool, line: Node, number: Node) -> Node:
            return self.code.load(self.words, self._word(is_near, line, number))

        lines = [_FIRST_LINE + GROUP + y for y in (0, 8)]
        a = [word(True, line, MEMBER + k) for k in (0, 4) for line in lines]
        # A group's first two members give the positions of its two lines, each for one half of the slice.
        low, high = (word(True, line, (MEMBER & 1) + self._METADATA) for line in lines)
        metadata, results = [low | high << 16] * self.is_sparse, []
        for tile, total in enumerate(sums):
            b = [word(False, GROUP + 8 * tile, MEMBER + k) for k in range(0, self.depth // 2, 4)]
            c = [vectors.extract(total, k) for k in range(4)]
            results.append(mma(a, b, c, *metadata))
        return results

    def _multiply_add(self, sums: Sequence[Node], turn: Node) -> list[Node]:
        def value(is_near: bool, line: Node, inner: Node) -> Node:
            return self.code.load(self.halves, self._start(is_near, line) + inner).cast(F32)

        def partner(line: Node) -> Node:
            """The inner position of a near line's value."""
            if not self.is_sparse:
                return turn
            positions = self.code.load(self.words, self._word(True, line, (turn >> 3) + self._METADATA))
            return (turn >> 1) * 4 + ((positions.cast(I64) >> (turn & 7) * 2) & 3)

        terms = [(value(True, near, turn), value(False, far, partner(near))) for near, far in self.places()]
        return [
            vectors.pack([mul_add(*terms[4 * tile + k], vectors.extract(total, k)) for k in range(4)])
            for tile, total in enumerate(sums)
        ]

    def _start(self, is_near: bool, line: Node) -> Node:
        return line * self._NEAR_PITCH if is_near else line * (self.depth + 8) + SIDE * self._NEAR_PITCH

    def _word(self, is_near: bool, line: Node, number: Node) -> Node:
        return (self._start(is_near, line) >> 1) + number
