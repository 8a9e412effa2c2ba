"""Between the spectrum of a real line and the complex transform that computes it.

A line of even length is transformed as half as many complex numbers, each a pair of its values.
"""

from dataclasses import dataclass

from kairo_plugins.kernels.fft import butterflies
from kairo_plugins.kernels.fft.butterflies import Z
from kairo_plugins.kernels.fft.tile import TileWork
from kairo_tool.api import I64, Buffer, Point, Store, apply, constant, select, vectors


@dataclass
class _Mirrored(TileWork):
    """Each value comes of those at `k` and at `half - k`."""

    half: int
    roots: Buffer | None
    """A plane of `half + 1` for each part of `exp(-pi i k / half)`; or else they are computed."""

    def operands(self, point: Point, period: int) -> tuple[Z, Z, Z]:
        """The value at `k`, the conjugate of the opposite one, and the root. Indices wrap at `period`."""
        k, lanes = point.coordinates[-1], point.lanes
        point.lowest.append(1)
        point.limits.append(self.half)
        places = [k, self.half - k - (lanes - 1)]
        own, far = (
            self.tile.load(point, at if lanes > 1 else select(at < period, at, 0), lanes) for at in places
        )
        if self.roots:
            root = Z(*(point.code.load(self.roots, k + part * (self.half + 1), 0, lanes) for part in (0, 1)))
        else:
            root = butterflies.root(point.index(-1), constant(2 * self.half, I64), self.tile.buffer.dtype)
        return own, Z(vectors.reverse(far.real), -vectors.reverse(far.imag)), root


class Untangle(_Mirrored):
    """After the transform of the pairs."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.last = "untangle", self.half + 1

    def stores(self, point: Point) -> list[Store]:
        own, opposite, root = self.operands(point, self.half)
        z, _ = (own + opposite).plus_turned((own - opposite) * root)
        return self.tile.store(point, point.coordinates[-1], z.scaled(0.5), point.lanes)


class Tangle(_Mirrored):
    """Before their inverse, for which it swaps the parts. The first bin and the last count as real."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.last = "tangle", self.half

    def stores(self, point: Point) -> list[Store]:
        k, (own, opposite, root) = point.coordinates[-1], self.operands(point, self.half + 1)
        if point.lanes == 1:
            own, opposite = (Z(z.real, select(k > 0, z.imag, 0)) for z in (own, opposite))
        _, z = (own + opposite).plus_turned((own - opposite) * root.conjugate())
        return self.tile.store(point, k, z.swapped(), point.lanes)


@dataclass
class Complete(TileWork):
    """Before the inverse of an odd length: adds the bins that the first half implies, and swaps the parts."""

    length: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.last, self.vectorises = "complete", self.length, False

    def stores(self, point: Point) -> list[Store]:
        k = point.coordinates[-1]
        z = self.tile.load(point, apply("min", k, self.length - k))
        imag = select(k > self.length // 2, -z.imag, select(k > 0, z.imag, 0))
        return self.tile.store(point, k, Z(imag, z.real))
