"""Bluestein's algorithm, for a length with a large prime factor: the transform as a convolution with a chirp,
which two transforms of a longer, easier length compute."""

from dataclasses import dataclass

from kairo_plugins.kernels.fft import butterflies
from kairo_plugins.kernels.fft.butterflies import Z
from kairo_plugins.kernels.fft.tile import TileWork
from kairo_tool.api import F64, I32, Buffer, Node, Point, Size, Store, Work, apply, select, size, vectors

ROUNDS = 3


@dataclass(frozen=True)
class Chirp:
    length: Size
    padded: Size
    table: Buffer
    """Four planes of `padded` numbers: the parts of the chirp, and those of its spectrum, both conjugated."""

    def store(self, point: Point, first_plane: int, z: Z) -> list[Store]:
        start = first_plane * point.size(self.padded) + point.coordinates[-1]
        return [
            Store(self.table, start + part * point.size(self.padded), (value,), point.lanes)
            for part, value in enumerate((z.real, z.imag))
        ]


@dataclass
class Modulate(TileWork):
    """Before the first transform, between the two, and after the second. With the conjugates that it
    takes, the second is an inverse."""

    chirp: Chirp
    round: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.is_woven = "modulate", self.tile.weave != 1
        count = size.select(size.equal(self.round, 2), self.chirp.length, self.chirp.padded)
        *self.outer, self.last = (count, self.tile.weave) if self.is_woven else (count,)

    def stores(self, point: Point) -> list[Store]:
        chirp, k, lanes = self.chirp, point.coordinates[0], point.lanes
        along = 1 if self.is_woven else lanes

        def place(index: Node) -> Node:
            return index * point.size(self.tile.weave) + point.coordinates[-1] if self.is_woven else index

        present = point.size(size.select(self.round, chirp.padded, chirp.length))
        z = self.tile.load(point, place(k if along > 1 else apply("min", k, present - 1)), lanes)
        z = Z(z.real, z.imag * point.size(size.select(self.round, -1, 1)).cast(z.imag.dtype))
        start = point.size(size.multiply(size.equal(self.round, 1), 2, chirp.padded)) + k
        planes = (start + part * point.size(chirp.padded) for part in (0, 1))
        z *= Z(*(point.code.load(chirp.table, offset, 0, along) for offset in planes))
        exists = k.cast(I32) + vectors.lane(along, I32) < present.cast(I32)
        return self.tile.store(
            point, place(k), Z(select(exists, z.real, 0), select(exists, z.imag, 0)), lanes
        )


@dataclass
class _ChirpWork(Work):
    chirp: Chirp

    def __post_init__(self) -> None:
        self.name, self.instances, self.last, self.vectorises = "chirp", 1, self.chirp.padded, True


class MakeChirp(_ChirpWork):
    """The phase that stores the chirp, and gives it to the transform wrapped around both ends."""

    def stores(self, point: Point) -> list[Store]:
        assert point.line
        k, length, dtype = point.index(-1), point.size(self.chirp.length), self.chirp.table.dtype
        distance = apply("min", k, point.size(self.chirp.padded) - k)
        w = butterflies.root(apply("remainder", distance * distance, 2 * length), 2 * length, F64)
        real, imag = (select(distance < length, part.cast(dtype), 0) for part in (w.real, w.imag))
        return [*self.chirp.store(point, 0, Z(real, imag)), *point.line.write((real, -imag))]


class KeepSpectrum(_ChirpWork):
    """The phase after it."""

    def stores(self, point: Point) -> list[Store]:
        assert point.line
        spectrum = Z(point.line.read(0), -point.line.read(1))
        scale = (1 / point.size(self.chirp.padded).cast(F64)).cast(self.chirp.table.dtype)
        return self.chirp.store(point, 2, spectrum.scaled(scale))
