"""The passes of Stockham's algorithm, which leaves the result in order without a permutation.

A pass of radix `r` at the stride `s` over a line of `n` values has a butterfly for each run `p` and each
place `q < s` in it. That takes the values at `s p + q + j n / r`, and stores its result `k`, turned by
`exp(-2 pi i s p k / n)`, at `s (r p + k) + q`. The next pass has the stride `s r`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_plugins.emit.fourier import butterflies
from kairo_plugins.emit.fourier.butterflies import Z
from kairo_plugins.emit.fourier.tile import TileWork
from kairo_plugins.emit.kernel import code
from kairo_plugins.emit.kernel.point import Point
from kairo_plugins.emit.kernel.work import Work
from kairo_plugins.emit.schedule.storage import Buffer
from kairo_tool.api import F64, I32, I64, Node, Size, apply, constant, select, size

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


def _turned(results: Sequence[Z], twiddles: Sequence[Z]) -> list[Z]:
    return [results[0], *(z * w for z, w in zip(results[1:], twiddles, strict=True))]


@dataclass
class ThreadPass(TileWork):
    """A butterfly to a thread, which computes its own twiddles: a GPU does that faster than it loads them."""

    step: Pass

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.last, self.vectorises = f"radix{self.step.radix}_", self.step.butterflies, False

    def stores(self, point: Point) -> list[code.Store]:
        step, number = self.step, point.coordinates[-1]
        apart, stride = point.size(step.butterflies), point.size(step.stride)
        place = apply("remainder", number.cast(I32), stride.cast(I32)).cast(I64)
        results = butterflies.transform(
            [self.tile.load(point, number + j * apart) for j in range(step.radix)]
        )
        if not step.is_last:
            turn = butterflies.root(number - place, point.size(step.length), self.tile.buffer.dtype)
            results = _turned(results, butterflies.powers(turn, step.radix - 1))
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

    def __post_init__(self) -> None:
        super().__post_init__()
        step, self.name = self.step, f"radix{self.step.radix}_"
        along, across = (step.runs, 1) if step.transposes else (step.stride, step.runs)
        self.last = size.multiply(size.ceil_divide(along, self.lanes), across)

    def begin(self, point: Point) -> list[Node]:
        """Where the run starts, the place in it, and where its twiddles are."""
        return [constant(0, I64), constant(0, I64), point.size(self.step.first_twiddle)]

    def advance(self, point: Point, states: Sequence[Node]) -> tuple[list[code.Store], list[Node]]:
        step, lanes, (run, wanted, twiddle) = self.step, self.lanes, states
        stride, block = point.size(step.stride), lanes if step.transposes else 1
        place = apply("min", wanted, apply("max", stride - lanes, 0))
        apart = point.size(step.butterflies)
        results = butterflies.transform(
            [self.tile.load(point, run + place + j * apart, lanes) for j in range(step.radix)]
        )
        if not step.is_last:
            numbers = [
                point.arguments.load(self.twiddles, twiddle + k * block, 0, block)
                for k in range(2 * step.radix - 2)
            ]
            results = _turned(results, list(map(Z, numbers[::2], numbers[1::2])))
        following = twiddle + 2 * (step.radix - 1) * block

        if step.transposes:
            rows = map(
                Z, code.transposed([z.real for z in results]), code.transposed([z.imag for z in results])
            )
            stores = (self.tile.store(point, run * lanes + k * lanes, z, lanes) for k, z in enumerate(rows))
            return [store for pair in stores for store in pair], [run + lanes, wanted, following]
        first = run * step.radix + place
        stores = (self.tile.store(point, first + k * stride, z, lanes) for k, z in enumerate(results))
        goes_on = wanted + lanes < stride
        return [store for pair in stores for store in pair], [
            select(goes_on, run, run + stride),
            select(goes_on, wanted + lanes, 0),
            select(goes_on, twiddle, following),
        ]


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

    def stores(self, point: Point) -> list[code.Store]:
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
                    code.Store(
                        self.twiddles,
                        offset + part * block,
                        (code.extract(value.cast(self.twiddles.dtype), lane),),
                    )
                )
        return stores
