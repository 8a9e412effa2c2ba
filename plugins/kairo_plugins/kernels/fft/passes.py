"""The passes of Stockham's algorithm, which leaves the result in order without a permutation.

A pass of radix `r` at the stride `s` over a line of `n` values has a butterfly for each run `p` and each
place `q < s` in it. That takes the values at `s p + q + j n / r`, and stores its result `k`, turned by
`exp(-2 pi i s p k / n)`, at `s (r p + k) + q`. The next pass has the stride `s r`.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kairo_plugins.kernels.fft import butterflies
from kairo_plugins.kernels.fft.butterflies import Z
from kairo_plugins.kernels.fft.tile import TileWork
from kairo_tool.api import (
    F64,
    I32,
    I64,
    Buffer,
    CpuCosts,
    Node,
    Point,
    Prefetch,
    Size,
    Store,
    Work,
    apply,
    constant,
    divided,
    plan,
    select,
    size,
    vectors,
)

CACHE_LINE = CpuCosts.cache_line
PIECES, LONGEST_PIECE = 16, 2048
OVERRUN = 64
"""How far vectors may reach past the end of a line, or of a pass's twiddles."""


@dataclass(frozen=True)
class Pass:
    length: Size
    radix: int
    stride: Size
    transposes: bool = False
    """Whether a vector's lanes are runs, and not places in one: in a first pass whose radix is the lanes."""
    is_last: bool = False
    """Whether it is known to have only one run, whose twiddles are all 1."""

    @property
    def butterflies(self) -> Size:
        return size.floor_divide(self.length, self.radix)

    @property
    def runs(self) -> Size:
        return size.floor_divide(self.butterflies, self.stride)

    @property
    def first_twiddle(self) -> Size:
        """In real numbers. Each pass before has `radix - 1` complex ones for each of its runs."""
        earlier = size.subtract(self.length, size.floor_divide(self.length, self.stride))
        return 0 if self.transposes else size.multiply(2, size.add(earlier, OVERRUN))


@dataclass
class ThreadPass(TileWork):
    """A butterfly to a thread, which computes its own twiddles: a GPU does that faster than it loads them."""

    step: Pass

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.last, self.vectorises = f"radix{self.step.radix}_", self.step.butterflies, False

    def stores(self, point: Point) -> list[Store]:
        step, number = self.step, point.coordinates[-1]
        apart, stride = point.size(step.butterflies), point.size(step.stride)
        place = apply("remainder", number.cast(I32), stride.cast(I32)).cast(I64)
        results = butterflies.transform(
            [self.tile.load(point, number + j * apart) for j in range(step.radix)]
        )
        if not step.is_last:
            turn = butterflies.root(number - place, point.size(step.length), self.tile.buffer.dtype)
            results[1:] = map(operator.mul, results[1:], butterflies.powers(turn, step.radix - 1))
        first = (number - place) * step.radix + place
        return [
            store for k, z in enumerate(results) for store in self.tile.store(point, first + k * stride, z)
        ]


@dataclass
class VectorPass(TileWork):
    """A vector of butterflies to a column. The last vector of a run overlaps the one before. If a run is
    shorter than a vector, the spare lanes store rubbish, which the stores after them overwrite."""

    step: Pass
    twiddles: Buffer
    lanes: int
    in_halves: bool
    """Whether it stores its even results, and loads its values again for the odd ones, which takes fewer
    registers. That needs runs of whole vectors."""

    def __post_init__(self) -> None:
        super().__post_init__()
        step, self.name = self.step, f"radix{self.step.radix}_"
        self.stride, self.apart = (size.multiply(n, self.tile.weave) for n in (step.stride, step.butterflies))
        along, across = (step.runs, 1) if step.transposes else (self.stride, step.runs)
        self.vectors_a_run = size.ceil_divide(along, self.lanes)
        self.vectors = size.multiply(self.vectors_a_run, across)
        # Threads can share a long line, unless its runs are so short that their order matters.
        is_cut = size.both(
            size.less(LONGEST_PIECE, self.vectors),
            size.divides(PIECES, self.vectors),
            size.less(self.lanes - 1, along),
        )
        self.outer = [size.select(is_cut, PIECES, 1)]
        self.last = size.select(is_cut, size.floor_divide(self.vectors, PIECES), self.vectors)

    def begin(self, point: Point) -> list[Node]:
        """Where the run starts, the place in it, and where its twiddles are."""
        step, code, piece = self.step, point.code, point.coordinates[0]
        states = code.variables([constant(0, I64), constant(0, I64), point.size(step.first_twiddle)])
        if self.outer != [1]:
            with code.when(piece > 0):
                earlier = piece * point.size(self.last)
                runs, place = (
                    (earlier * self.lanes, constant(0, I64))
                    if step.transposes
                    else divided(earlier, point.size(self.vectors_a_run))
                )
                twiddle = states[2] + runs * (2 * (step.radix - 1))
                code.assign(states, [runs * point.size(self.stride), place * self.lanes, twiddle])
        return states

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[Store], list[Node]]:
        step, lanes, (run, wanted, twiddle) = self.step, self.lanes, states
        stride, apart = point.size(self.stride), point.size(self.apart)
        place = apply("min", wanted, apply("max", stride - lanes, 0))
        x = [self.tile.load(point, run + place + j * apart, lanes) for j in range(step.radix)]
        following = twiddle + 2 * (step.radix - 1) * (lanes if step.transposes else 1)
        prefetches = self._prefetches(point)
        if step.transposes:
            results = [self._turned(point, z, k, twiddle) for k, z in enumerate(butterflies.transform(x))]
            parts = (
                vectors.transposed([z.real for z in results]),
                vectors.transposed([z.imag for z in results]),
            )
            pairs = (
                self.tile.store(point, (run + k) * lanes, z, lanes) for k, z in enumerate(map(Z, *parts))
            )
            return [*prefetches, *(store for pair in pairs for store in pair)], [
                run + lanes,
                wanted,
                following,
            ]

        batches = [dict(enumerate(butterflies.transform(x)))]
        if self.in_halves:
            again = [Z(vectors.reloaded(z.real), vectors.reloaded(z.imag)) for z in x]
            halves = butterflies.even_results(x), butterflies.odd_results(again)
            batches = [dict(zip(range(k, step.radix, 2), half, strict=True)) for k, half in enumerate(halves)]
        stores = prefetches
        for k, z in (item for batch in batches for item in batch.items()):
            first, second = self.tile.store(
                point, run * step.radix + place + k * stride, self._turned(point, z, k, twiddle), lanes
            )
            stores += [replace(first, waits=True), second]
        goes_on = wanted + lanes < stride
        return stores, [
            select(goes_on, run, run + stride),
            select(goes_on, wanted + lanes, 0),
            select(goes_on, twiddle, following),
        ]

    def _prefetch_steps(self) -> dict[str, Size]:
        """For each of the tile's addresses, the i32 words from one prefetch to the next. All passes together
        then fetch as much as the lines hold there."""
        passes = size.ceil_divide(size.ceil_log2(self.step.length, 15), 3)
        values = self.step.radix * self.lanes // self._prefetches_a_column
        return {
            address: self.storage.prepared(
                size.floor_divide(
                    size.multiply(values, width), size.multiply(I32.size, size.maximum(passes, 2))
                )
            )
            for address, width in self.tile.upcoming
        }

    @property
    def _prefetches_a_column(self) -> int:
        return max(self.step.radix * self.lanes * self.tile.buffer.dtype.size // CACHE_LINE, 1)

    def _prefetches(self, point: Point) -> list[Store]:
        earlier = point.instance * point.size(self.vectors) + point.coordinates[0] * point.size(self.last)
        first = (earlier + point.coordinates[-1]) * self._prefetches_a_column
        return [
            Prefetch(Buffer(address, 0, I32), (first + k) * point.size(step))
            for address, step in self._prefetch_steps().items()
            for k in range(self._prefetches_a_column)
        ]

    def move_on(self) -> list[plan.Set]:
        """After the launch: past what it has prefetched."""
        count = size.multiply(self.lines, self.vectors, self._prefetches_a_column * I32.size)
        steps = self._prefetch_steps().items()
        return [plan.Set(address, size.add(address, size.multiply(count, step))) for address, step in steps]

    def _turned(self, point: Point, z: Z, k: int, twiddle: Node) -> Z:
        if self.step.is_last or not k:
            return z
        block = self.lanes if self.step.transposes else 1
        return z * Z(
            *(
                point.code.load(self.twiddles, twiddle + (2 * k - 2 + part) * block, 0, block)
                for part in (0, 1)
            )
        )


@dataclass
class MakeTwiddles(Work):
    """Those of one `VectorPass`, in the order in which it reads them. They are computed in f64."""

    length: Size
    radix: Size
    stride: Size
    block: Size
    """The runs whose twiddles lie side by side."""
    twiddles: Buffer

    def __post_init__(self) -> None:
        self.name, self.instances, self.outer, self.vectorises = (
            "twiddles",
            1,
            [size.subtract(self.radix, 1)],
            True,
        )
        self.last = size.round_up(
            size.floor_divide(self.length, size.multiply(self.radix, self.stride)), self.block
        )

    def stores(self, point: Point) -> list[Store]:
        k, length, block = point.coordinates[0], point.size(self.length), point.size(self.block)
        power = point.index(-1).cast(I32) * ((k + 1) * point.size(self.stride)).cast(I32)
        w = butterflies.root(apply("min", power, length.cast(I32)), length, F64)
        first = select(block > 1, 0, point.size(Pass(self.length, 1, self.stride).first_twiddle))
        stores = []
        for lane in range(point.lanes):
            run = point.coordinates[-1] + lane
            in_block = run & (block - 1)
            offset = first + 2 * ((run - in_block) * point.size(self.outer[0]) + k * block) + in_block
            for part, value in enumerate((w.real, w.imag)):
                stores.append(
                    Store(
                        self.twiddles,
                        offset + part * block,
                        (vectors.extract(value.cast(self.twiddles.dtype), lane),),
                    )
                )
        return stores
