"""Between the spectrum of a real line and the complex transform that computes it.

A line of even length is transformed as half as many complex numbers, each a pair of its values.
"""

from dataclasses import dataclass, replace

from kairo_plugins.kernels.fft import butterflies
from kairo_plugins.kernels.fft.butterflies import Z
from kairo_plugins.kernels.fft.tile import TileWork
from kairo_tool.api import (
    F64,
    Buffer,
    Level,
    Point,
    Size,
    Store,
    Work,
    apply,
    select,
    size,
    vectors,
)


@dataclass
class _Mirrored(TileWork):
    """Each value comes of those at `k` and at `half - k`."""

    half: Size
    roots: Buffer | None
    """A plane of `half + 1` for each part of `exp(-pi i k / half)`; or else they are computed."""

    def operands(self, point: Point, period: Size) -> tuple[Z, Z, Z]:
        """The value at `k`, the conjugate of the opposite one, and the root. Indices wrap at `period`."""
        k, lanes, half = point.coordinates[-1], point.lanes, point.size(self.half)
        point.lowest.append(1)
        point.limits.append(self.half)
        places = [k, half - k - (lanes - 1)]
        own, far = (
            self.tile.load(point, at if lanes > 1 else select(at < point.size(period), at, 0), lanes)
            for at in places
        )
        if self.roots:
            root = Z(*(point.code.load(self.roots, k + part * (half + 1), 0, lanes) for part in (0, 1)))
        else:
            root = butterflies.root(point.index(-1), 2 * half, self.tile.buffer.dtype)
        return own, Z(vectors.reverse(far.real), -vectors.reverse(far.imag)), root


@dataclass
class Untangle(_Mirrored):
    """After the transform of the pairs."""

    is_whole: bool
    """Whether it also stores the bins beyond the middle."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.last = "untangle", size.add(self.half, 1)

    def stores(self, point: Point) -> list[Store]:
        own, opposite, root = self.operands(point, self.half)
        z, _ = (own + opposite).plus_turned((own - opposite) * root)
        k, lanes, z = point.coordinates[-1], point.lanes, z.scaled(0.5)
        stores = self.tile.store(point, k, z, lanes)
        if self.is_whole:
            half, mirrored = point.size(self.half), Z(vectors.reverse(z.real), -vectors.reverse(z.imag))
            is_inner = (k > 0) & (k < half) if lanes == 1 else None
            stores += (
                replace(x, when=is_inner)
                for x in self.tile.store(point, 2 * half - k - (lanes - 1), mirrored, lanes)
            )
        return stores


class Tangle(_Mirrored):
    """Before their inverse, for which it swaps the parts. The first bin and the last count as real."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.last = "tangle", self.half

    def stores(self, point: Point) -> list[Store]:
        k, (own, opposite, root) = point.coordinates[-1], self.operands(point, size.add(self.half, 1))
        if point.lanes == 1:
            own, opposite = (Z(z.real, select(k > 0, z.imag, 0)) for z in (own, opposite))
        _, z = (own + opposite).plus_turned((own - opposite) * root.conjugate())
        return self.tile.store(point, k, z.swapped(), point.lanes)


@dataclass
class Complete(TileWork):
    """Before the inverse of an odd length: adds the bins that the first half implies, and swaps the parts."""

    length: Size

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.last, self.vectorises = "complete", self.length, False

    def stores(self, point: Point) -> list[Store]:
        k, length = point.coordinates[-1], point.size(self.length)
        z = self.tile.load(point, apply("min", k, length - k))
        imag = select(2 * k > length, -z.imag, select(k > 0, z.imag, 0))
        return self.tile.store(point, k, Z(imag, z.real))


@dataclass
class MakeRoots(Work):
    half: Size
    roots: Buffer

    def __post_init__(self) -> None:
        self.name, self.versions = "roots", (Level.BASELINE,)
        self.instances, self.last = 1, size.add(self.half, 1)

    def stores(self, point: Point) -> list[Store]:
        k, half = point.coordinates[-1], point.size(self.half)
        w = butterflies.root(k, 2 * half, F64)
        parts = enumerate((w.real, w.imag))
        return [Store(self.roots, k + part * (half + 1), (x.cast(self.roots.dtype),)) for part, x in parts]
