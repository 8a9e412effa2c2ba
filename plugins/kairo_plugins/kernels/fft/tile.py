"""The memory in which a group of lines goes through its transforms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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
    select,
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
    upcoming: Sequence[tuple[str, Size]] = ()
    """Variables with addresses that the phases will soon read or write, for the passes to prefetch. Each has
    the bytes of an element there."""
    weave: Size = 1
    """So many lines share a slot, and take turns in it value by value. Vectors then go across the lines."""

    @property
    def elements(self) -> Size:
        return size.multiply(4, self.pitch, self.slots)

    def woven(self, lines: Size, when: Size = 1) -> "Tile":
        """The same memory as one slot."""
        return replace(
            self,
            pitch=size.multiply(self.pitch, size.select(when, self.slots, 1)),
            slots=size.select(when, 1, self.slots),
            weave=size.select(when, lines, 1),
        )

    def begin(self) -> plan.Step:
        return plan.Set(self.side, 0)

    def flip(self) -> plan.Step:
        return plan.Set(self.side, self.other_side)

    @property
    def other_side(self) -> Size:
        return size.subtract(size.multiply(2, self.pitch, self.slots), self.side)

    def offset(self, point: Point, slot: Node, part: Node | int, index: Node, writing: bool = False) -> Node:
        pitch = point.size(self.pitch)
        start = point.size(self.other_side if writing else self.side) + slot * (2 * pitch) + part * pitch
        if not self.banked:
            return start + index
        # The threads of a warp meet no conflict, whether their places lie 1, 2 or 8 apart, or in runs of 8.
        index, skew = index.cast(I32), (slot * 4 + part * 16).cast(I32)
        return (start.cast(I32) + (index ^ (((index >> 3) ^ skew) & (BANKS - 1)))).cast(I64)

    def place(
        self, point: Point, slot: Node, index: Node, across: bool, incoming: "Packing", outgoing: "Packing"
    ) -> "Place":
        return Place(self, point, slot, index, across, incoming, outgoing)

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
    paired: Size = 0
    """It may depend on the call."""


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
        if self.incoming.paired == 0:
            return load(buffer, self._offset(self.incoming.parts[part], writing=False), 0, lanes)
        runs = [load(buffer, offset, 0, max(lanes // 2, 1)) for offset in self._halves(self.incoming, False)]
        if lanes == 1:
            return runs[0]
        zipped = vectors.shuffle(runs[0], runs[1], [k // 2 + k % 2 * lanes // 2 for k in range(lanes)])
        return select(self.point.size(self.incoming.paired).differs(0), zipped, vectors.concatenate(runs))

    def write(self, parts: Sequence[Node]) -> list[Store]:
        lanes, buffer, is_paired = (
            self.point.lanes,
            self.tile.buffer,
            self.point.size(self.outgoing.paired).differs(0),
        )
        real, imag, *_ = (vectors.splat(part, lanes) for part in (*parts, constant(0, buffer.dtype)))
        plain = [
            Store(buffer, self._offset(k, writing=True), (x,), lanes) for k, x in enumerate((real, imag))
        ]
        if self.outgoing.paired == 0:
            return plain
        halves, half = [real], max(lanes // 2, 1)
        if lanes > 1:
            orders = ((range(k, lanes, 2), range(k * half, (k + 1) * half)) for k in (0, 1))
            halves = [select(is_paired, *(vectors.shuffle(real, real, x) for x in pair)) for pair in orders]
        places = zip(self._halves(self.outgoing, True), halves, strict=True)
        stores = [Store(buffer, offset, (values,), half) for offset, values in places]
        return stores if self.outgoing.paired == 1 else [*stores, replace(plain[1], when=~is_paired)]

    def _offset(self, plane: int, writing: bool) -> Node:
        if self.across and self.tile.weave != 1:
            index = self.index * self.point.size(self.tile.weave) + self.slot
            return self.tile.offset(self.point, self.point.size(0), plane, index, writing)
        return self.tile.offset(self.point, self.slot, plane, self.index, writing)

    def _halves(self, packing: Packing, writing: bool) -> list[Node]:
        """Where a real line has the value at this index. If there are lanes, also where it has the next, or
        if it is not paired, those of the upper lanes."""
        is_paired, first, offsets = self.point.size(packing.paired).differs(0), packing.parts[0], []
        for k in range(min(self.point.lanes, 2)):
            plane = select(is_paired, (self.index + (k + first)) & 1, first)
            index = select(is_paired, (self.index + k) >> 1, self.index + k * self.point.lanes // 2)
            offsets.append(self.tile.offset(self.point, self.slot, plane, index, writing))
        return offsets
