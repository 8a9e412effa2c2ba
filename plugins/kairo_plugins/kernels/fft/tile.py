"""The memory in which a group of lines goes through its transforms."""

from collections.abc import Sequence
from dataclasses import dataclass

from kairo_plugins.kernels.fft.butterflies import Z
from kairo_tool.api import (
    I32,
    I64,
    Buffer,
    GpuCosts,
    Node,
    Point,
    Size,
    Store,
    Work,
    constant,
    plan,
    size,
    vectors,
)

BANKS = GpuCosts.banks


@dataclass(frozen=True)
class Tile:
    """It has two sides: each piece of work reads one and writes the other, and then they change places.
    A side has a slot for each line, and a slot a plane of `pitch` numbers for each of the two parts."""

    buffer: Buffer
    pitch: Size
    slots: Size
    side: str
    """The variable that holds where the side to be read starts."""
    banked: bool = False
    """Whether it is shared memory. The pitch is then a multiple of `BANKS`."""
    upcoming: Sequence[str] = ()
    """Variables with addresses that the phases will soon read or write, for the passes to prefetch."""

    @property
    def elements(self) -> Size:
        return size.multiply(4, self.pitch, self.slots)

    def begin(self) -> plan.Step:
        return plan.Set(self.side, 0)

    def flip(self) -> plan.Step:
        return plan.Set(self.side, self._other_side)

    @property
    def _other_side(self) -> Size:
        return size.subtract(size.multiply(2, self.pitch, self.slots), self.side)

    def offset(self, point: Point, slot: Node, part: Node | int, index: Node, writing: bool = False) -> Node:
        pitch = point.size(self.pitch)
        start = point.size(self._other_side if writing else self.side) + slot * (2 * pitch) + part * pitch
        if not self.banked:
            return start + index
        # The threads of a warp meet no conflict, whether their places lie 1, 2 or 8 apart, or in runs of 8.
        index, skew = index.cast(I32), (slot * 4 + part * 16).cast(I32)
        return (start.cast(I32) + (index ^ (((index >> 3) ^ skew) & (BANKS - 1)))).cast(I64)

    def load(self, point: Point, index: Node, lanes: int = 1) -> Z:
        """From the line whose slot is the point's instance."""
        offsets = (self.offset(point, point.instance, part, index) for part in range(2))
        return Z(*(point.code.load(self.buffer, offset, 0, lanes) for offset in offsets))

    def store(self, point: Point, index: Node, z: Z, lanes: int = 1) -> list[Store]:
        return [
            Store(self.buffer, self.offset(point, point.instance, part, index, writing=True), (value,), lanes)
            for part, value in enumerate((z.real, z.imag))
        ]


@dataclass
class TileWork(Work):
    """It goes from one side of a tile to the other, with a row for each of `lines` slots."""

    tile: Tile
    lines: Size

    def __post_init__(self) -> None:
        self.instances, self.vectorises = self.lines, True


@dataclass(frozen=True)
class Packing:
    """How a line's values lie in its slot."""

    parts: Sequence[int] = (0, 1)
    """The plane of each part. If `paired`, those of a real line's even values and of its odd ones."""
    paired: bool = False


@dataclass(frozen=True)
class Place:
    """Where in a tile a phase finds the values of one point, and leaves its own."""

    tile: Tile
    point: Point
    slot: Node
    index: Node
    across: bool
    """Whether the lanes are neighbouring lines, and not neighbours in one."""
    incoming: Packing
    outgoing: Packing

    def read(self, part: int) -> Node:
        lanes, load, buffer = self.point.lanes, self.point.code.load, self.tile.buffer
        if self.incoming.paired:
            runs = [
                load(buffer, offset, 0, max(lanes // 2, 1)) for offset in self._halves(self.incoming, False)
            ]
            order = [k // 2 + k % 2 * lanes // 2 for k in range(lanes)]
            return vectors.shuffle(runs[0], runs[1], order) if lanes > 1 else runs[0]
        plane = self.incoming.parts[part]
        if self.across:
            return load(
                buffer, self.tile.offset(self.point, self.slot + vectors.lane(lanes), plane, self.index)
            )
        return load(buffer, self.tile.offset(self.point, self.slot, plane, self.index), 0, lanes)

    def write(self, parts: Sequence[Node]) -> list[Store]:
        lanes, buffer = self.point.lanes, self.tile.buffer
        values = [vectors.splat(part, lanes) for part in parts]
        if self.outgoing.paired:
            halves = (
                [vectors.shuffle(values[0], values[0], range(k, lanes, 2)) for k in (0, 1)]
                if lanes > 1
                else values
            )
            places = zip(self._halves(self.outgoing, True), halves, strict=True)
            return [Store(buffer, offset, (half,), max(lanes // 2, 1)) for offset, half in places]

        def offset(plane: int, lane: int = 0) -> Node:
            return self.tile.offset(self.point, self.slot + lane, plane, self.index, writing=True)

        planes = list(enumerate([*values, vectors.splat(constant(0, buffer.dtype), lanes)][:2]))
        if self.across:
            return [
                Store(buffer, offset(p, k), (vectors.extract(v, k),)) for p, v in planes for k in range(lanes)
            ]
        return [Store(buffer, offset(plane), (value,), lanes) for plane, value in planes]

    def _halves(self, packing: Packing, writing: bool) -> list[Node]:
        """Where a paired line has the value at this index, and if there are lanes, the next."""
        indices = (self.index + k for k in range(min(self.point.lanes, 2)))
        return [
            self.tile.offset(self.point, self.slot, (i + packing.parts[0]) & 1, i >> 1, writing)
            for i in indices
        ]
